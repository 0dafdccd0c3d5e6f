"""The exact log-likelihood with its gradient and information matrix, in one pass.

A system and its neighbours, each with one parameter nudged, are filtered side by side. The
differences of their prediction errors and variances give the gradient and Harvey's information
matrix. Here a matrix is flat and holds many systems: (group, entry, lane).
"""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.kalman import BLOCK
from noisydyn.filters.lanes import WIDTH, lane, load, spread, store


class Systems(NamedTuple):
    """A stack of x(t) = A·x(t−1) + B·u(t) + N(0, Q) and y = C·x + D·u(t) + N(0, diag(R)).

    A is block diagonal, and ``spans`` says where each row's block begins and ends. The state
    starts stationary, with the inputs before the record taken as unit white noise.
    """

    A: Array
    Q: Array
    C: Array
    R: Array
    B: Array
    D: Array
    spans: np.ndarray


def score(systems: Systems, y: Array, u: Array, step: float) -> tuple[float, Array, Array]:
    """The first system's log-likelihood, gradient and information; the others are ``step`` away."""
    count, order = len(systems.A), len(systems.spans)
    A, Q, C, R, B, D = (_in_lanes(matrix.reshape(count, -1)) for matrix in systems[:6])
    P, x = _stationary(A, Q, B, systems.spans), _zeros(len(A), order)
    # Row 0 gathers the gradient, and row k the information's row for the k-th neighbour.
    sums, value = _zeros(count, len(A)), 0.0
    for start in range(0, len(y), BLOCK):
        part = slice(start, start + BLOCK)
        value += _run(A, Q, C, R, B, D, systems.spans, y[part], u[part], x, P, sums)
    table = sums.reshape(count, -1)[:, 1:count]
    return value, table[0] / step, _mirrored(table[1:]) / step**2


def _mirrored(lower: Array) -> Array:
    return lower if len(lower) < WIDTH else np.tril(lower) + np.tril(lower, -1).T


@jit
def _zeros(groups: int, entries: int) -> Array:
    """Lanes that each fill one cache line. Across two, they take twice as long."""
    size = groups * entries * WIDTH
    memory = np.zeros(size + WIDTH)
    skipped = -np.int64(memory.ctypes.data // 8) % WIDTH
    return memory[skipped : skipped + size].reshape(groups, entries, WIDTH)


@jit
def _in_lanes(stack: Array) -> Array:
    """Spare lanes repeat the first system."""
    lanes = _zeros((len(stack) + WIDTH - 1) // WIDTH, stack.shape[1])
    for k in range(len(lanes) * WIDTH):
        for i in range(stack.shape[1]):
            lanes[k // WIDTH, i, k % WIDTH] = stack[k if k < len(stack) else 0, i]
    return lanes


@jit(inline="always")
def _multiply(A: Array, spans: np.ndarray, M: Array, out: Array) -> None:
    """out = A·M"""
    order = len(spans)
    for g in range(len(A)):
        for i in range(order):
            for j in range(order):
                total = spread(0.0)
                for k in range(spans[i, 0], spans[i, 1]):
                    total = total + load(A, g, i * order + k) * load(M, g, k * order + j)
                store(out, g, i * order + j, total)


@jit(forceinline=True)
def _predict(A: Array, spans: np.ndarray, Q: Array, P: Array, work: Array) -> None:
    """P = A·P·Aᵀ + Q, where Q may be P."""
    order = len(spans)
    _multiply(A, spans, P, work)
    for g in range(len(A)):
        for i in range(order):
            for j in range(i + 1):
                total = load(Q, g, i * order + j)
                for k in range(spans[j, 0], spans[j, 1]):
                    total = total + load(work, g, i * order + k) * load(A, g, j * order + k)
                store(P, g, i * order + j, total)
                store(P, g, j * order + i, total)


@jit
def _stationary(A: Array, Q: Array, B: Array, spans: np.ndarray) -> Array:
    """The state's stationary covariance, by doubling."""
    order = len(spans)
    inputs = B.shape[1] // max(order, 1)
    P, power, work = _zeros(len(A), order**2), _zeros(len(A), order**2), _zeros(len(A), order**2)
    for g in range(len(A)):
        for i in range(order):
            for j in range(order):
                total = load(Q, g, i * order + j)
                for k in range(inputs):
                    total = total + load(B, g, i * inputs + k) * load(B, g, j * inputs + k)
                store(P, g, i * order + j, total)
                store(power, g, i * order + j, load(A, g, i * order + j))
    for _ in range(64):
        _predict(power, spans, P, P, work)
        _multiply(power, spans, power, work)
        power, work, size = work, power, 0.0
        for i in range(order * order):
            size += abs(power[0, i, 0])
        if size < 1e-10:
            break
    return P


@jit(inline="always")
def _update(
    C: Array, R: Array, j: int, P: Array, gain: Array, variance: Array, work: Array
) -> None:
    """Condition P on channel j."""
    order = C.shape[1] // R.shape[1]
    for g in range(len(P)):
        size = load(R, g, j)
        for i in range(order):
            total = spread(0.0)
            for k in range(order):
                total = total + load(P, g, i * order + k) * load(C, g, j * order + k)
            store(work, g, i, total)
            size = size + total * load(C, g, j * order + i)
        store(variance, g, j, size)
        inverse = spread(1.0) / size
        for i in range(order):
            share = load(work, g, i) * inverse
            store(gain, g, j * order + i, share)
            for k in range(order):
                store(P, g, i * order + k, load(P, g, i * order + k) - share * load(work, g, k))


@jit(inline="always")
def _gather(slopes: Array, pull: float, weight: float, sums: Array) -> None:
    """Add pull·slopes to the gradient, and weight·slopes·slopesᵀ to the information's rows."""
    for g in range(len(slopes)):
        slope = load(slopes, g, 0)
        store(sums, 0, g, load(sums, 0, g) + slope * pull)
        slope = slope * weight
        for k in range(max(g * WIDTH, 1), len(sums)):
            store(sums, k, g, load(sums, k, g) + slope * lane(slopes, k))


@jit
def _run(
    A: Array,
    Q: Array,
    C: Array,
    R: Array,
    B: Array,
    D: Array,
    spans: np.ndarray,
    y: Array,
    u: Array,
    x: Array,
    P: Array,
    sums: Array,
) -> float:
    """Advance the filtered state x and the predicted covariance P over ``y``."""
    groups, order, channels, inputs = len(A), len(spans), y.shape[1], u.shape[1]
    work, gain = _zeros(groups, order**2), _zeros(groups, channels * order)
    variance, ahead = _zeros(groups, channels), _zeros(groups, order)
    slopes = _zeros(groups, np.int64(1))
    before, squares = np.empty(order), np.empty(channels)
    t, value = 0, 0.0
    while t < len(y):
        for i in range(order):
            before[i] = P[0, i * (order + 1), 0]
        for j in range(channels):
            squares[j] = 0.0
            if not math.isnan(y[t, j]):
                _update(C, R, j, P, gain, variance, work)
        _predict(A, spans, Q, P, work)
        steady, first = True, t
        for i in range(order):
            steady &= abs(P[0, i * (order + 1), 0] - before[i]) <= 1e-8 * before[i] + 1e-30
        while True:  # over the samples that share these gains
            for g in range(groups):
                for i in range(order):
                    total = spread(0.0)
                    for k in range(inputs):
                        total = total + load(B, g, i * inputs + k) * u[t, k]
                    for k in range(spans[i, 0], spans[i, 1]):
                        total = total + load(A, g, i * order + k) * load(x, g, k)
                    store(ahead, g, i, total)
            for j in range(channels):
                if math.isnan(y[t, j]):
                    continue
                base = 0.0
                for g in range(groups):
                    error = spread(y[t, j])
                    for k in range(inputs):
                        error = error - load(D, g, j * inputs + k) * u[t, k]
                    for i in range(order):
                        error = error - load(C, g, j * order + i) * load(ahead, g, i)
                    for i in range(order):
                        store(ahead, g, i, load(ahead, g, i) + load(gain, g, j * order + i) * error)
                    store(slopes, g, 0, error)
                    base = lane(slopes, 0) if g == 0 else base
                    store(slopes, g, 0, error - base)
                precision = 1 / variance[0, j, 0]
                squares[j] += base * base * precision
                _gather(slopes, -base * precision, precision, sums)
            for g in range(groups):
                for i in range(order):
                    store(x, g, i, load(ahead, g, i))
            t += 1
            steady &= t < len(y)
            for j in range(channels):
                steady = steady and math.isnan(y[t, j]) == math.isnan(y[first, j])
            if not steady:
                break
        for j in range(channels):
            if not math.isnan(y[first, j]):
                base, count = variance[0, j, 0], t - first
                for g in range(groups):
                    store(slopes, g, 0, (load(variance, g, j) - base) * (1 / base))
                _gather(slopes, (squares[j] - count) / 2, count / 2, sums)
                value -= (squares[j] + count * math.log(2 * math.pi * base)) / 2
    return value
