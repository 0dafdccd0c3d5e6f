"""Spectra and tests. None of them knows a model."""

from noisydyn.stats.checks import FeatureCheck, Whiteness, feature_check, normality_p, whiteness
from noisydyn.stats.spectra import NoiseFloor, band_rms, noise_floor, periodogram, welch

__all__ = [
    "FeatureCheck",
    "NoiseFloor",
    "Whiteness",
    "band_rms",
    "feature_check",
    "noise_floor",
    "normality_p",
    "periodogram",
    "welch",
    "whiteness",
]
