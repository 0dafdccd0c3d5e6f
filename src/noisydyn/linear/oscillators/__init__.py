"""Oscillators and relaxators over a noise floor, fitted to the periodogram."""

from noisydyn.linear.oscillators.estimate import fit_oscillators
from noisydyn.linear.oscillators.fit import OscillatorFit

__all__ = ["OscillatorFit", "fit_oscillators"]
