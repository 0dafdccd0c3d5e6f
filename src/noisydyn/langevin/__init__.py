"""Drift and diffusion."""

from noisydyn.langevin.estimate import fit_drift_diffusion
from noisydyn.langevin.fit import DriftDiffusionFit, Polynomials
from noisydyn.langevin.model import FixedPoint, Langevin
from noisydyn.langevin.plane_fit import PlanarFit
from noisydyn.langevin.plane_model import PlanarLangevin

__all__ = [
    "DriftDiffusionFit",
    "FixedPoint",
    "Langevin",
    "PlanarFit",
    "PlanarLangevin",
    "Polynomials",
    "fit_drift_diffusion",
]
