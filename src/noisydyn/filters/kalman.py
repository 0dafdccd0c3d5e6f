"""The Kalman filter and smoother of a stationary linear system.

The covariances don't depend on the data, and converge. Once they have, only the means are updated,
until a gap begins or ends. Channels update the state one after the other, so each may have its
own gaps, and no matrix is inverted.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

BLOCK = 2**16  # samples between returns to Python, where Ctrl-C is heard
_LOG_2PI = math.log(2 * math.pi)


class Plant(NamedTuple):
    """x(t) = A·x(t−1) + N(0, Q) and y = C·x + N(0, diag(R)), with x(0) from N(0, P)."""

    A: Array
    Q: Array
    C: Array
    R: Array
    P: Array


class Keep(IntEnum):
    """What a pass records for each sample. Each level includes those before it."""

    NOTHING = 0
    ERRORS = 1  # with their variances
    GAINS = 2
    COVARIANCES = 3


class Filtered(NamedTuple):
    """A pass of the filter. What was not asked for is empty."""

    log_likelihood: float
    state: Array  # predicted for the step after the last
    covariance: Array
    errors: Array  # NaN at gaps
    variances: Array
    gains: Array  # a row for each step at which they changed
    covariances: Array  # of the predicted state, likewise
    rows: np.ndarray  # each step's row in those two


def with_noise_states(A: Array, Q: Array, C: Array, R: Array, P: Array) -> Plant:
    """The plant for a noise covariance matrix R. Correlated noise becomes part of the state."""
    if np.count_nonzero(R) == np.count_nonzero(R.diagonal()):
        return Plant(A, Q, C, R.diagonal().copy(), P)
    from scipy.linalg import block_diag

    loadings = np.hstack([C, np.eye(len(R))])
    return Plant(
        block_diag(A, 0 * R), block_diag(Q, R), loadings, np.zeros(len(R)), block_diag(P, R)
    )


def kalman_filter(plant: Plant, y: Array, mean: Array, keep: Keep = Keep.NOTHING) -> Filtered:
    """Filter ``y − mean``, which has a column per channel."""
    count, (channels, order) = len(y), plant.C.shape
    errors, variances = (np.empty((count * (keep >= Keep.ERRORS), channels)) for _ in range(2))
    # Only the rows that are written take up memory.
    gains = np.empty((count * (keep >= Keep.GAINS), channels, order))
    covariances = np.empty((count * (keep >= Keep.COVARIANCES), order, order))
    rows = np.empty(len(gains), np.int64)
    x, P, total, row = np.zeros(order), plant.P.copy(), 0.0, 0
    for start in range(0, count, BLOCK):
        part = slice(start, start + BLOCK)
        block = np.require(y[part], np.float64, ["C", "W"])
        records = errors[part], variances[part], gains, covariances, rows[part]
        value, row = _filter(*plant, block, mean, x, P, row, *records)
        total += value
    return Filtered(total, x, P, errors, variances, gains[:row], covariances[:row], rows)


def whitened_twice(plant: Plant, run: Filtered) -> Array:
    """Σ⁻¹·y, where Σ is the covariance of all observations; zero at gaps. Uses up ``run.errors``.

    The smoothed value of anything is its covariance with the observations, times this.
    """
    pull, transposed = np.zeros(len(plant.A)), plant.A.T.copy()
    for start in reversed(range(0, len(run.errors), BLOCK)):
        part = slice(start, start + BLOCK)
        records = run.errors[part], run.variances[part], run.gains, run.rows[part]
        _backward(transposed, plant.C, pull, *records)
    return run.errors


def smoothed(plant: Plant, weights: Array, view: Array) -> Array:
    """view·x(t) given all observations, from the result of ``whitened_twice``."""
    A, order = plant.A, len(plant.A)
    # Backwards, the pull of all later data on each step's noise; forwards, that noise's effect.
    pulls = respond(A.T, plant.C.T, np.eye(order), weights[::-1], np.zeros(order))[::-1]
    state = plant.P @ pulls[0]
    return np.concatenate([[view @ state], respond(A, plant.Q, view, pulls[1:], state)])


def respond(A: Array, B: Array, C: Array, u: Array, x: Array) -> Array:
    """C·x(t), where x(t) = A·x(t−1) + B·u(t). The state ``x`` is advanced in place."""
    A, output = np.array(A, order="C"), np.empty((len(u), len(C)))
    for start in range(0, len(u), BLOCK):
        states = np.ascontiguousarray(u[start : start + BLOCK] @ B.T)
        _accumulate(A, states, x)
        output[start : start + BLOCK] = states @ C.T
    return output


def stationary_covariance(A: Array, Q: Array) -> Array:
    """P = A·P·Aᵀ + Q by doubling, for one system or a stack. Not finite if A is unstable."""
    P = Q
    with np.errstate(all="ignore"):
        for _ in range(16):
            for _ in range(4):
                P, A = P + A @ P @ A.mT, A @ A
            if not np.abs(A).max(initial=0) > 1e-12:
                return (P + P.mT) / 2
    return np.full_like(Q, np.nan)


@jit
def _spans(A: Array) -> np.ndarray:
    """Where each row's nonzero entries begin and end. Most transition matrices are sparse."""
    spans = np.empty((len(A), 2), np.uint64)
    for i in range(len(A)):
        first, last = 0, len(A)
        while first < last and A[i, first] == 0:
            first += 1
        while first < last and A[i, last - 1] == 0:
            last -= 1
        spans[i, 0], spans[i, 1] = first, last
    return spans


@jit(inline="always")
def _advance(A: Array, spans: np.ndarray, x: Array, out: Array) -> None:
    for i in range(len(x)):
        total = 0.0
        for k in range(spans[i, 0], spans[i, 1]):
            total += A[i, k] * x[k]
        out[i] = total


@jit
def _filter(
    A: Array,
    Q: Array,
    C: Array,
    R: Array,
    initial: Array,
    y: Array,
    mean: Array,
    x: Array,
    P: Array,
    row: int,
    errors: Array,
    variances: Array,
    gains: Array,
    covariances: Array,
    rows: np.ndarray,
) -> tuple[float, int]:
    """Advance x and P over ``y``: the log-likelihood, and the count of rows of gains so far."""
    channels, order = C.shape
    spans, work = _spans(A), np.empty((order + 2, order))
    gain, variance, filtered = np.empty((channels, order)), np.empty(channels), np.empty(order)
    t, steady, constant, total = np.intp(0), False, 0.0, 0.0  # a literal t compiles callees twice
    while t < len(y):
        for j in range(channels):
            steady = steady and math.isnan(y[t, j]) == math.isnan(variance[j])
        if not steady:
            for i in range(order):
                for k in range(order if len(covariances) else 0):
                    covariances[row, i, k] = P[i, k]
            constant = _update(C, R, y, t, P, gain, variance, work)
            steady = _predict(A, spans, Q, initial, P, work)
            for j in range(channels if len(gains) else 0):
                for i in range(order):
                    gains[row, j, i] = gain[j, i]
            row += 1
        elif channels == 1 and 0 < order <= 2 and not math.isnan(variance[0]):
            stop, squares = _steady_pair(A, C, gain, y, mean[0], t, x, errors)
            total += (stop - t) * constant + squares / variance[0]
            for step in range(t, min(stop, len(errors))):
                variances[step, 0] = variance[0]
            for step in range(t, min(stop, len(rows))):
                rows[step] = row - 1
            t = stop
            continue
        total += constant
        for i in range(order):
            filtered[i] = x[i]
        for j in range(channels):
            error = y[t, j] - mean[j]
            if not math.isnan(error):
                for i in range(order):
                    error -= C[j, i] * filtered[i]
                for i in range(order):
                    filtered[i] += gain[j, i] * error
                total += error * error / variance[j]
            if len(errors):
                errors[t, j], variances[t, j] = error, variance[j]
        _advance(A, spans, filtered, x)
        if len(rows):
            rows[t] = row - 1
        t += 1
    return -total / 2, row


@jit
def _update(
    C: Array, R: Array, y: Array, t: int, P: Array, gain: Array, variance: Array, work: Array
) -> float:
    """Condition P on the channels that step ``t`` has. Returns Σ ln(2π·variance)."""
    order, constant = len(P), 0.0
    for i in range(order):
        work[order, i] = P[i, i]  # for _predict's test of convergence
    for j in range(len(C)):
        if math.isnan(y[t, j]):
            variance[j] = math.nan
            continue
        spread = R[j]
        for i in range(order):
            total = 0.0
            for k in range(order):
                total += P[i, k] * C[j, k]
            work[order + 1, i] = total
            spread += C[j, i] * total
        for i in range(order):
            gain[j, i] = share = work[order + 1, i] / spread
            for k in range(order):
                P[i, k] -= share * work[order + 1, k]
        variance[j] = spread
        constant += math.log(spread) + _LOG_2PI
    return constant


@jit
def _predict(A: Array, spans: np.ndarray, Q: Array, initial: Array, P: Array, work: Array) -> bool:
    """P becomes A·P·Aᵀ + Q. Returns whether it is back where it was, to rounding."""
    order, steady = len(P), True
    for i in range(order):
        for j in range(order):
            total = 0.0
            for k in range(spans[i, 0], spans[i, 1]):
                total += A[i, k] * P[k, j]
            work[i, j] = total
    for i in range(order):
        for j in range(i + 1):
            total = Q[i, j]
            for k in range(spans[j, 0], spans[j, 1]):
                total += work[i, k] * A[j, k]
            P[i, j] = P[j, i] = total
        steady &= abs(P[i, i] - work[order, i]) <= 1e-13 * P[i, i] + 2e-17 * initial[i, i]
    return steady


@jit
def _steady_pair(
    A: Array, C: Array, gain: Array, y: Array, mean: float, t: int, x: Array, errors: Array
) -> tuple[int, float]:
    """The constant-gain filter of one or two states, held in registers, up to the next gap."""
    last = len(x) - 1  # with one state, the second is a copy that has no weight
    c0, c1, x0, x1 = C[0, 0], C[0, last] * last, x[0], x[last]
    a00, a01, a10, a11 = A[0, 0], A[0, last] * last, A[last, 0], A[last, last] * last
    k0, k1 = a00 * gain[0, 0] + a01 * gain[0, last], a10 * gain[0, 0] + a11 * gain[0, last]
    f00, f01, f10, f11 = a00 - k0 * c0, a01 - k0 * c1, a10 - k1 * c0, a11 - k1 * c1
    squares = 0.0
    while t < len(y) and not math.isnan(y[t, 0]):
        value = y[t, 0] - mean
        error = value - c0 * x0 - c1 * x1
        squares += error * error
        if len(errors):
            errors[t, 0] = error
        x0, x1 = k0 * value + f00 * x0 + f01 * x1, k1 * value + f10 * x0 + f11 * x1
        t += 1
    x[last], x[0] = x1, x0
    return t, squares


@jit
def _backward(
    transposed: Array,
    C: Array,
    pull: Array,
    errors: Array,
    variances: Array,
    gains: Array,
    rows: np.ndarray,
) -> None:
    """De Jong's backward recursion, which turns ``errors`` into Σ⁻¹·y in place."""
    channels, order = C.shape
    spans, later = _spans(transposed), np.empty(order)
    for t in range(len(errors) - 1, -1, -1):
        _advance(transposed, spans, pull, later)
        for j in range(channels - 1, -1, -1):
            weight = 0.0
            if not math.isnan(errors[t, j]):
                weight = errors[t, j] / variances[t, j]
                for i in range(order):
                    weight -= gains[rows[t], j, i] * later[i]
            errors[t, j] = weight
            for i in range(order):
                later[i] = pull[i] = later[i] + C[j, i] * weight


@jit
def _accumulate(A: Array, kicks: Array, x: Array) -> None:
    """Turn ``kicks`` into the states x(t) = A·x(t−1) + kick(t), in place."""
    spans, moved = _spans(A), np.empty(len(x))
    for t in range(len(kicks)):
        _advance(A, spans, x, moved)
        for i in range(len(x)):
            kicks[t, i] = x[i] = moved[i] + kicks[t, i]
