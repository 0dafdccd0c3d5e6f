"""Drift and diffusion."""

from noisydyn.langevin.estimate import fit_drift_diffusion
from noisydyn.langevin.fit import DriftDiffusionFit
from noisydyn.langevin.model import FixedPoint, Langevin

__all__ = ["DriftDiffusionFit", "FixedPoint", "Langevin", "fit_drift_diffusion"]
