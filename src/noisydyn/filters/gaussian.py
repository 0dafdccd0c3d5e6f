"""The extended and the unscented Kalman filter and smoother, for any discrete-time model.

A model is two compiled functions that work on all sigma points at once, a point per column.
Column 0 is the mean, and columns 1 + j and 1 + n + j lie either side of it along column j of the
covariance's Cholesky factor.

- ``transition(points, t, h, params, moved, noise)`` writes the points' images after the sub-step
  from t to t + h into ``moved``, and the covariance of that sub-step's noise into ``noise``.
- ``observe(points, t, params, seen, noise)`` writes a row of ``seen`` for each observable, and the
  variance of its noise into ``noise``.

The unscented filter puts the points at ±√3 standard deviations and forms the covariance from their
divided differences (Nørgaard, Poulsen and Ravn), which keeps it positive in any dimension. The
extended filter is the same with the points drawn in close and the curvature left out.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

_REAL = types.float64
_VECTOR, _MATRIX, _STACK = _REAL[::1], _REAL[:, ::1], _REAL[:, :, ::1]
TRANSITION = types.void(_MATRIX, _REAL, _REAL, _VECTOR, _MATRIX, _MATRIX)
OBSERVE = types.void(_MATRIX, _REAL, _VECTOR, _MATRIX, _VECTOR)

UNSCENTED, EXTENDED = math.sqrt(3), 1e-3  # the points' reach, in standard deviations
_ROUNDING = 1e-13  # a pivot below this share of its variance is zero
_BLOCK = 2**20  # sub-steps between returns to Python, for Ctrl-C

# Without reference counts and with constant sizes, these shrink to straight-line code.
_piece = jit(_nrt=False, forceinline=True)


class Filtered(NamedTuple):
    """One pass over a record. If it diverged, the log-likelihood is -inf and the rest is NaN."""

    log_likelihood: float
    errors: Array  # (times, observables), NaN at gaps
    variances: Array  # of the errors, each given the observables before it
    mean: Array  # the last state
    covariance: Array
    # With ``keep``, a row per time:
    means: Array
    covariances: Array
    predicted_means: Array
    predicted_covariances: Array
    crosses: Array  # the covariance of the state before with the predicted one


def gaussian_filter(
    transition: Any,
    observe: Any,
    params: Array,
    y: Array,
    times: Array,
    steps: np.ndarray,
    mean: Array,
    covariance: Array,
    *,
    start: float,
    reach: float = UNSCENTED,
    keep: bool = False,
) -> Filtered:
    """Filter ``y`` (times, observables) from a state of ``mean`` and ``covariance`` at ``start``.

    ``steps[i]`` equal sub-steps lead to ``times[i]``; none do if it is 0. NaN marks a gap.
    """
    n, kept = len(mean), len(y) * keep
    state = np.array(mean, dtype=float), np.array(covariance, dtype=float, order="C")
    scores = [np.full(y.shape, np.nan) for _ in range(2)]
    history = [np.full((kept, *[n] * axes), np.nan) for axes in (1, 2, 1, 2, 2)]
    rows = max(_BLOCK // (n * max(int(steps.max(initial=1)), 1)), 1)
    total = 0.0
    for first in range(0, len(y), rows):
        block = [each[first : first + rows] for each in (y, times, steps, *scores, *history)]
        before = times[first - 1] if first else start
        total += _kernel()(transition, observe, params, reach, before, *state, *block)
        if not math.isfinite(total):
            total, state = -math.inf, (state[0] * np.nan, state[1] * np.nan)
            break
    return Filtered._make((total, *scores, *state, *history))


def gaussian_smoother(run: Filtered) -> tuple[Array, Array]:
    """Means and covariances given the whole record, from a pass with ``keep``."""
    means, covariances = run.means.copy(), run.covariances.copy()
    _backward(means, covariances, run.predicted_means, run.predicted_covariances, run.crosses)
    return means, covariances


@_piece
def cholesky(n: int, covariance: Array, root: Array) -> None:
    """Fill the lower triangle of ``root``. A direction without variance gets a zero column."""
    for j in range(n):
        pivot = covariance[j, j]
        for k in range(j):
            pivot -= root[j, k] ** 2
        flat = pivot <= _ROUNDING * covariance[j, j]
        root[j, j] = 0.0 if flat else math.sqrt(pivot)
        for i in range(j + 1, n):
            rest = covariance[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = 0.0 if flat else rest / root[j, j]


@_piece
def sigma_points(n: int, mean: Array, root: Array, reach: float, points: Array) -> None:
    """The mean, and a pair of points along each column of ``root``."""
    for i in range(n):
        points[i, 0] = mean[i]
        for j in range(n):
            points[i, 1 + j] = mean[i] + reach * root[i, j]
            points[i, 1 + n + j] = mean[i] - reach * root[i, j]


@_piece
def differences(n: int, images: Array, row: int, reach: float) -> None:
    """Turn a row of the points' images into its mean, n slopes and n bends.

    The sum of the products of two rows' slopes and bends is their covariance.
    """
    centre, half = images[row, 0], 0.5 / reach
    curved = 0.0 if reach < 1 else 1 / 6
    mean = centre
    for j in range(n):
        above, below = images[row, 1 + j], images[row, 1 + n + j]
        bend = curved * ((above - centre) + (below - centre))
        images[row, 1 + j], images[row, 1 + n + j] = half * (above - below), math.sqrt(2) * bend
        mean += bend
    images[row, 0] = mean


@_piece
def moments(
    n: int, moved: Array, noise: Array, reach: float, mean: Array, covariance: Array
) -> None:
    """The mean and covariance of the moved points, with the process noise added."""
    for i in range(n):
        differences(n, moved, i, reach)
        mean[i] = moved[i, 0]
        for j in range(i + 1):
            total = noise[i, j]
            for k in range(1, 2 * n + 1):
                total += moved[i, k] * moved[j, k]
            covariance[i, j] = covariance[j, i] = total


@_piece
def update(
    n: int, seen: Array, row: int, error: float, rest: float, root: Array, mean: Array, cov: Array
) -> float:
    """Condition on one observable, given its ``differences``; return the error's variance.

    ``rest`` is the variance of its noise. Potter's form survives a noise near zero. It spoils
    ``root``.
    """
    for j in range(n):
        rest += seen[row, 1 + n + j] ** 2
    variance = rest
    for j in range(n):
        variance += seen[row, 1 + j] ** 2
    shrink = 1 / (variance + math.sqrt(variance * rest))
    for i in range(n):
        shared = 0.0
        for j in range(n):
            shared += root[i, j] * seen[row, 1 + j]
        mean[i] += shared * error / variance
        for j in range(n):
            root[i, j] -= shrink * shared * seen[row, 1 + j]
        for j in range(i + 1):
            total = 0.0
            for k in range(n):
                total += root[i, k] * root[j, k]
            cov[i, j] = cov[j, i] = total
    for i in range(n):
        for j in range(i + 1, n):
            root[i, j] = 0.0
    return variance


@jit(_nrt=False)
def _whiten(root: Array, cross: Array) -> None:
    """Turn covariances with a state into covariances with the coordinates along ``root``."""
    for i in range(len(root)):
        for j in range(len(root)):
            for k in range(j):
                cross[i, j] -= root[j, k] * cross[i, k]
            cross[i, j] = cross[i, j] / root[j, j] if root[j, j] else 0.0


@jit(_nrt=False)
def _carry(root: Array, moved: Array, cross: Array, work: Array) -> None:
    """Take the covariance with an earlier state through one sub-step."""
    _whiten(root, cross)
    for i in range(len(root)):
        for j in range(len(root)):
            work[0, j] = 0.0
            for k in range(len(root)):
                work[0, j] += cross[i, k] * moved[j, 1 + k]
        for j in range(len(root)):
            cross[i, j] = work[0, j]


@jit(_nrt=False)
def _store(mean: Array, covariance: Array, means: Array, covariances: Array, row: int) -> None:
    for i in range(len(mean)):
        means[row, i] = mean[i]
        for j in range(len(mean)):
            covariances[row, i, j] = covariance[i, j]


def _forward(
    transition: Any, observe: Any, params: Array, reach: float, t: float, mean: Array, cov: Array,
    y: Array, times: Array, steps: Array, errors: Array, variances: Array, means: Array,
    covariances: Array, predicted_means: Array, predicted_covariances: Array, crosses: Array,
) -> float:  # fmt: skip
    n, keep, total = len(mean), len(means) > 0, 0.0
    root, noise = np.zeros((n, n)), np.zeros((n, n))
    points, moved = np.zeros((n, 2 * n + 1)), np.zeros((n, 2 * n + 1))
    seen, levels = np.zeros((y.shape[1], 2 * n + 1)), np.zeros(y.shape[1])
    for row in range(len(y)):
        if keep:
            _store(mean, cov, means, crosses, row)
        h = (times[row] - t) / steps[row]
        for step in range(steps[row]):
            _draw(mean, cov, reach, root, points)
            transition(points, t + step * h, h, params, moved, noise)
            _gather(moved, noise, reach, mean, cov)
            if keep:
                _carry(root, moved, crosses[row], points)
        t = times[row]
        if keep:
            _store(mean, cov, predicted_means, predicted_covariances, row)
        for k in range(y.shape[1]):
            if not math.isnan(y[row, k]):
                _draw(mean, cov, reach, root, points)
                observe(points, t, params, seen, levels)
                differences(n, seen, k, reach)
                error = y[row, k] - seen[k, 0]
                variance = update(n, seen, k, error, levels[k], root, mean, cov)
                total -= 0.5 * (math.log(2 * math.pi * variance) + error * error / variance)
                if not math.isfinite(total):
                    return total
                errors[row, k], variances[row, k] = error, variance
        if keep:
            _store(mean, cov, means, covariances, row)
    return total


@_piece
def _draw(mean: Array, covariance: Array, reach: float, root: Array, points: Array) -> None:
    if len(mean) == 2:  # the usual size, as a constant that unrolls every loop
        cholesky(2, covariance, root)
        sigma_points(2, mean, root, reach, points)
    else:
        cholesky(len(mean), covariance, root)
        sigma_points(len(mean), mean, root, reach, points)


@_piece
def _gather(moved: Array, noise: Array, reach: float, mean: Array, covariance: Array) -> None:
    if len(mean) == 2:
        moments(2, moved, noise, reach, mean, covariance)
    else:
        moments(len(mean), moved, noise, reach, mean, covariance)


@cache
def _kernel() -> Any:
    """The filter, compiled once for all models: they come as function pointers."""
    model = types.FunctionType(TRANSITION), types.FunctionType(OBSERVE), _VECTOR
    state = _REAL, _REAL, _VECTOR, _MATRIX
    record = _MATRIX, _VECTOR, types.int64[::1], _MATRIX, _MATRIX
    history = _MATRIX, _STACK, _MATRIX, _STACK, _STACK
    return jit(_forward, signature=_REAL(*model, *state, *record, *history))


@jit
def _backward(means: Array, covs: Array, ahead: Array, ahead_covs: Array, crosses: Array) -> None:
    """Rauch, Tung and Striebel's pass, in place."""
    n = means.shape[1]
    root, gain = np.zeros((n, n)), np.zeros((n, n))
    for row in range(len(means) - 1, 0, -1):
        cholesky(n, ahead_covs[row], root)
        for i in range(n):
            for j in range(n):
                gain[i, j] = crosses[row, i, j]
        _whiten(root, gain)
        for i in range(n):
            for j in range(n - 1, -1, -1):
                for k in range(j + 1, n):
                    gain[i, j] -= root[k, j] * gain[i, k]
                gain[i, j] = gain[i, j] / root[j, j] if root[j, j] else 0.0
        for i in range(n):
            for k in range(n):
                means[row - 1, i] += gain[i, k] * (means[row, k] - ahead[row, k])
                learnt = 0.0
                for j in range(n):
                    learnt += gain[i, j] * (covs[row, j, k] - ahead_covs[row, j, k])
                for j in range(n):
                    covs[row - 1, i, j] += learnt * gain[j, k]
