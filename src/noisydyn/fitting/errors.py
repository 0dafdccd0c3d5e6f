"""Standard errors from the curvature of a log-likelihood."""

from collections.abc import Callable

import numpy as np

from noisydyn.core.types import Array

_FLAT = 1e-10  # the smallest eigenvalue of a unit-diagonal information matrix that is not rounding
STEP = 1e-7  # from a point to its ``neighbours``


def covariance(information: Array) -> Array:
    """The inverse of an information matrix, whatever the parameters' units.

    A direction that the data don't determine gets a huge variance, never a small or negative one.
    """
    if not np.isfinite(information).all():
        return np.full_like(information, np.nan)
    scale = np.sqrt(np.maximum(np.diag(information), 1e-200))
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    root = vectors / np.sqrt(np.maximum(values, _FLAT)) / scale[:, None]
    return root @ root.T


def jacobian(function: Callable[[Array], Array], x: Array, step: float | Array = 1e-6) -> Array:
    """Central differences of a vector function. The default step suits parameters of order one."""
    shifts = np.eye(len(x)) * step
    slopes = [(function(x + h) - function(x - h)) / (2 * h.sum()) for h in shifts]
    return np.stack(slopes, axis=-1)


def propagate(function: Callable[[Array], Array], x: Array, spread: Array) -> Array:
    """Standard errors of ``function(x)`` by the delta method, where x has covariance ``spread``."""
    slopes = jacobian(function, x, np.clip(1e-3 * np.sqrt(np.diag(spread)), 1e-9, 1e-5))
    return np.sqrt(np.einsum("...i,ij,...j->...", slopes, spread, slopes).clip(0))


def neighbours(x: Array) -> Array:
    """Parameters of order one in the first row, and then with each one nudged in turn."""
    return x + STEP * np.eye(len(x) + 1, len(x), -1)


def propagate_stack(figures: Array, spread: Array) -> Array:
    """The same from the figures at x's ``neighbours``, for models that take a stack at once."""
    slopes = (figures[1:] - figures[0]) / STEP
    size = np.abs(slopes).max(axis=0) + 1e-300  # so that squares neither overflow nor vanish
    slopes /= size
    return size * np.sqrt(np.sum(slopes * (spread @ slopes), axis=0).clip(0))
