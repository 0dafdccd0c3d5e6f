"""The Gaussian distribution, as every family needs it."""

import numpy as np

from noisydyn.core.types import Array

Z95 = 1.959963984540054  # a 95% interval reaches so many standard deviations to either side


def log_density(errors: Array, variances: Array | float) -> Array:
    """The log-density of each error about zero."""
    return -(errors**2 / variances + np.log(2 * np.pi * variances)) / 2


def square_root(covariance: Array) -> Array:
    """A factor of each covariance, which may be singular, whatever the units of its rows."""
    scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(0))[..., None]
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(covariance / divisor / divisor.mT)
    return scale * (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT
