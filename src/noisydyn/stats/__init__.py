"""Spectra and tests. None of them knows a model."""

from noisydyn.stats.changes import change_points
from noisydyn.stats.checks import FeatureCheck, Whiteness, feature_check, normality_p, whiteness
from noisydyn.stats.linearity import Linearity, linearity_test
from noisydyn.stats.spectra import NoiseFloor, noise_floor, periodogram, welch
from noisydyn.stats.stationarity import Stationarity, stationarity_test
from noisydyn.stats.surrogates import match_ends

__all__ = [
    "FeatureCheck",
    "Linearity",
    "NoiseFloor",
    "Stationarity",
    "Whiteness",
    "change_points",
    "feature_check",
    "linearity_test",
    "match_ends",
    "noise_floor",
    "normality_p",
    "periodogram",
    "stationarity_test",
    "welch",
    "whiteness",
]
