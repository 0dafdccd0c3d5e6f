"""Maximising a smooth log-likelihood, with an honest account of whether that worked.

A search that races many starts, and resumes the best, takes ``ascent.Ascent`` instead.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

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
        room = lower - x, upper - x
        newton = _step(gradient, information, 1e-9, *room)
        if gradient @ newton - newton @ information @ newton / 2 < tolerance:
            return Optimum(x, value, information, True, iteration)
        iteration += 1
        trial = np.clip(x + _step(gradient, information, damping, *room), lower, upper)
        step, scored = trial - x, score(trial)
        promised = gradient @ step - step @ information @ step / 2
        if _is_finite(*scored) and scored[0] > value:
            ratio = min(float((scored[0] - value) / promised), 1.0) if promised > 0 else 0.5
            damping *= max(0.1, 1 - (2 * ratio - 1) ** 3)
            x, (value, gradient, information) = trial, scored
        else:
            damping = max(5 * damping, 1e-3)
    return Optimum(x, value, information, False, iteration)


@jit
def _step(gradient: Array, information: Array, damping: float, low: Array, high: Array) -> Array:
    """The damped Newton step between ``low`` and ``high``, by an active-set method.

    One unit of damping is added so that flat directions stay bounded.
    """
    size = len(gradient)
    matrix, pull, step, held = information.copy(), gradient.copy(), np.zeros(size), np.zeros(size)
    for i in range(size):
        matrix[i, i] += damping * (matrix[i, i] + 1) + 1e-3
        held[i] = (low[i] >= 0 and pull[i] <= 0) or (high[i] <= 0 and pull[i] >= 0)
    for _ in range(3 * size):
        move, share, changed = _solve_free(matrix, pull, held), 1.0, -1
        for i in range(size):
            room = (low[i] if move[i] < 0 else high[i]) - step[i]
            if move[i] != 0 and room / move[i] < share:
                share, changed = room / move[i], i
        for i in range(size):
            step[i] += share * move[i]
            for j in range(size):
                pull[j] -= matrix[i, j] * share * move[i]
        if changed >= 0:
            step[changed] = low[changed] if move[changed] < 0 else high[changed]
        for i in range(size if changed < 0 else 0):  # free one that is pulled off its bound
            if held[i] and (step[i] < high[i] if pull[i] > 0 else step[i] > low[i]) and pull[i]:
                changed = i
        if changed < 0:
            break
        held[changed] = 1 - held[changed]
    return step


@jit
def _solve_free(matrix: Array, right: Array, held: Array) -> Array:
    """Solve for the variables that are not held, by Cholesky's method."""
    size = len(right)
    root, x = np.zeros((size, size)), np.zeros(size)
    for i in range(size):
        if held[i]:
            continue
        for j in range(i + 1):
            if not held[j]:
                rest = matrix[i, j]
                for k in range(j):
                    rest -= root[i, k] * root[j, k]
                rounding = 1e-14 * matrix[i, i]
                root[i, j] = rest / root[j, j] if j < i else math.sqrt(max(rest, rounding))
        x[i] = right[i]
        for k in range(i):
            x[i] -= root[i, k] * x[k]
        x[i] /= root[i, i]
    for i in range(size - 1, -1, -1):
        if not held[i]:
            x[i] /= root[i, i]
            for k in range(i):
                x[k] -= root[i, k] * x[i]
    return x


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
