"""Maximising a smooth log-likelihood, with an honest account of whether that worked.

A search that races many starts, and resumes the best, takes ``ascent.Ascent`` instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting.quadratic import bounded_step

# The log-likelihood, its gradient, and a positive semi-definite information matrix.
Score = tuple[float, Array, Array]

_TOLERANCE = 1e-4  # log-likelihood left to gain: about a hundredth of a standard error


class Optimum(NamedTuple):
    """Where a search ended. ``converged`` means that a full Newton step would gain nothing."""

    x: Array
    value: float
    information: Array
    converged: bool
    iterations: int


def maximize(
    score: Callable[[Array], Score],
    start: Array,
    *,
    lower: Array | float = -np.inf,
    upper: Array | float = np.inf,
    iterations: int = 200,
    tolerance: float = _TOLERANCE,
) -> Optimum:
    """Fisher scoring with Levenberg–Marquardt damping, inside bounds.

    Parameters should be of order one. Where the model is invalid, ``score`` gives a value that is
    not finite.
    """
    x = np.clip(start, lower, upper)
    value, gradient, information = score(x)
    damping, iteration = 1e-3, 0
    while iteration < iterations and damping < 1e12 and _is_finite(value, gradient, information):
        gradient, information = np.ascontiguousarray(gradient), np.ascontiguousarray(information)
        model = gradient, information, lower - x, upper - x
        if bounded_step(*model, 1e-9, np.inf)[1] < tolerance:
            return Optimum(x, value, information, True, iteration)
        iteration += 1
        step, promised = bounded_step(*model, damping, np.inf)
        trial = np.minimum(np.maximum(x + step, lower), upper)
        scored = score(trial)
        if _is_finite(*scored) and scored[0] > value:
            ratio = min(float((scored[0] - value) / promised), 1.0) if promised > 0 else 0.5
            damping *= max(0.1, 1 - (2 * ratio - 1) ** 3)
            x, (value, gradient, information) = trial, scored
        else:
            damping = max(5 * damping, 1e-3)
    return Optimum(x, value, information, False, iteration)


def _is_finite(value: float, gradient: Array, information: Array) -> bool:
    return bool(np.isfinite(value + gradient.sum() + information.sum()))


def prediction_score(predict: Callable[[Array], tuple[Array, Array]], x: Array) -> Score:
    """The score of a filter that gives prediction errors and their variances (NaN at gaps).

    First differences of those are enough for the gradient and for Harvey's information matrix.
    """
    step = 1e-6
    errors, variances = predict(x)
    valid = ~np.isnan(errors)
    with np.errstate(all="ignore"):
        scale = np.sqrt(variances[valid])
        z = errors[valid] / scale
        value = -0.5 * (z @ z + np.log(2 * np.pi * scale**2).sum()) if valid.any() else np.nan
        d_error, d_log_variance = np.empty((2, len(x), len(z)))
        for index, shift in enumerate(np.eye(len(x)) * step):
            shifted_errors, shifted_variances = predict(x + shift)
            d_error[index] = (shifted_errors - errors)[valid] / (step * scale)
            d_log_variance[index] = np.log(shifted_variances / variances)[valid] / step
        gradient = d_log_variance @ (z * z - 1) / 2 - d_error @ z
        return value, gradient, d_error @ d_error.T + d_log_variance @ d_log_variance.T / 2
