"""Nonlinear maps on delay vectors, and the exponential autoregression."""

from noisydyn.maps.estimate import fit_map
from noisydyn.maps.expar import expar_features, fit_expar
from noisydyn.maps.expar_fit import SNR, ExpARFit
from noisydyn.maps.exponential import ExpAR
from noisydyn.maps.fit import MapFit
from noisydyn.maps.local import LocalLinearMap
from noisydyn.maps.networks import NetworkMap
from noisydyn.maps.polynomial import PolynomialMap

__all__ = [
    "SNR",
    "ExpAR",
    "ExpARFit",
    "LocalLinearMap",
    "MapFit",
    "NetworkMap",
    "PolynomialMap",
    "expar_features",
    "fit_expar",
    "fit_map",
]
