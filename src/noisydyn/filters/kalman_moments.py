"""The expectation step of EM: second moments of the state, given all observations."""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters import kalman


class Moments(NamedTuple):
    """Expected sums over the record."""

    log_likelihood: float
    earlier: Array  # x(t−1)·x(t−1)ᵀ
    later: Array  # x(t)·x(t)ᵀ
    lagged: Array  # x(t)·x(t−1)ᵀ
    seen: Array  # for each channel, x(t)·x(t)ᵀ where it has a sample
    crossed: Array  # y(t)·x(t)ᵀ


def moments(plant: kalman.Plant, y: Array) -> Moments:
    """The moments for centred ``y``, which has a column per channel."""
    channels, order = plant.C.shape
    run = kalman.kalman_filter(plant, y, np.zeros(channels), kalman.Keep.COVARIANCES)
    x = kalman.smoothed(plant, kalman.whitened_twice(plant, run), np.eye(order))
    sums = np.zeros((4 + channels, order, order))
    _sum_covariances(plant.A, plant.C, run.variances, run.gains, run.covariances, run.rows, sums)
    total, lagged, first, last = sums[:4]
    total, valid = total + x.T @ x, ~np.isnan(y)
    return Moments(
        run.log_likelihood,
        total - last - np.outer(x[-1], x[-1]),
        total - first - np.outer(x[0], x[0]),
        lagged + x[1:].T @ x[:-1],
        sums[4:] + np.array([(x.T * mask) @ x for mask in valid.T]),
        np.where(valid, y, 0.0).T @ x,
    )


@jit
def _product(left: Array, right: Array, flipped: bool) -> Array:
    """left·right, or leftᵀ·right."""
    out = np.empty(right.shape)
    for i in range(len(out)):
        for j in range(len(out)):
            total = 0.0
            for k in range(len(out)):
                total += (left[k, i] if flipped else left[i, k]) * right[k, j]
            out[i, j] = total
    return out


@jit
def _sum_covariances(
    A: Array,
    C: Array,
    variances: Array,
    gains: Array,
    covariances: Array,
    rows: np.ndarray,
    sums: Array,
) -> None:
    """The smoothed covariances' sum, that at lag one, the first, the last, and each channel's sum.

    They are P − P·N·P by Durbin and Koopman's backward recursion for N, which converges too.
    """
    channels, order = C.shape
    N, kept = np.zeros((order, order)), np.zeros((order, order))  # kept is I − P·N
    t = len(rows) - 1
    while t >= 0:
        P, L, later = covariances[rows[t]], A, N
        for j in range(channels - 1, -1, -1):
            L = _past_channel(L, gains[rows[t], j], C[j], variances[t, j])
        lagged = _product(kept, _product(L, P, False), False)
        N = _product(A, _product(N, A, False), True)
        for j in range(channels - 1, -1, -1):
            N = _with_channel(N, gains[rows[t], j], C[j], variances[t, j])
        kept, steady = _product(P, N, False), t + 1 < len(rows) and rows[t] == rows[t + 1]
        for i in range(order):
            steady &= abs(N[i, i] - later[i, i]) <= 1e-12 * N[i, i]
            for k in range(order):
                kept[i, k] = (i == k) - kept[i, k]
        spread = _product(kept, P, False)
        count = 1
        while steady and t >= count and rows[t - count] == rows[t]:
            count += 1
        for i in range(order):
            for k in range(order):
                sums[0, i, k] += count * spread[i, k]
                sums[1, i, k] += count * lagged[i, k]
                sums[2, i, k] = spread[i, k]
                if t == len(rows) - 1:
                    sums[3, i, k] = spread[i, k]
                for j in range(channels):
                    sums[4 + j, i, k] += (
                        0.0 if math.isnan(variances[t, j]) else count * spread[i, k]
                    )
        t -= count


@jit
def _past_channel(M: Array, gain: Array, c: Array, variance: float) -> Array:
    """M·(I − gain·c), or M at a gap."""
    if math.isnan(variance):
        return M
    out = np.empty(M.shape)
    for i in range(len(c)):
        total = 0.0
        for k in range(len(c)):
            total += M[i, k] * gain[k]
        for k in range(len(c)):
            out[i, k] = M[i, k] - total * c[k]
    return out


@jit
def _with_channel(N: Array, gain: Array, c: Array, variance: float) -> Array:
    """cᵀ·c/variance + (I − gain·c)ᵀ·N·(I − gain·c), or N at a gap."""
    out = _past_channel(N, gain, c, variance)
    for k in range(0 if math.isnan(variance) else len(c)):
        total = c[k] / variance
        for i in range(len(c)):
            total -= gain[i] * out[i, k]
        for i in range(len(c)):
            out[i, k] += c[i] * total
    return out
