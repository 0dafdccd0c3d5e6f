"""The particle filter's inner loop, with the guide that steers particles to the next observation.

A cloud holds a state per row and a particle per column, so that every loop runs over whole rows.

Where the observation noise is small, few freely moving particles land near the observation. The
guide linearises the model along the likeliest path to it, and draws each sub-step's noise given
the particle's state and that observation. The weights undo this exactly, so a poor guide costs
precision and never correctness.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.gaussian import OBSERVE, cholesky

_REAL = types.float64
_VECTOR, _MATRIX, _STACK = _REAL[::1], _REAL[:, ::1], _REAL[:, :, ::1]
ADVANCE = types.void(_MATRIX, _VECTOR, _REAL, _REAL, _VECTOR)

_SWEEPS = 3  # Gauss–Newton steps towards the likeliest path
_WORTH = 0.35  # how far the guided noise must be from the free one, in nats, to repay its cost
_NUDGE = 1e-3  # the noise's finite-difference step

_loop = jit(_nrt=False)


@_loop
def _absorb(effect: Array, rows: Array, square: Array, root: Array) -> float:
    """Integrate out standard normals that move the whitened misses by ``effect``.

    Whitens ``effect`` and ``rows`` anew, and returns the log of the factor by which they shrink.
    """
    count, shrink = len(effect), 0.0
    for a in range(count):
        for b in range(count):
            square[a, b] = a == b
            for j in range(effect.shape[1]):
                square[a, b] += effect[a, j] * effect[b, j]
    cholesky(count, square, root)
    for a in range(count):
        shrink += math.log(root[a, a])
        for matrix in (effect, rows):
            for j in range(matrix.shape[1]):
                for b in range(a):
                    matrix[a, j] -= root[a, b] * matrix[b, j]
                matrix[a, j] /= root[a, a]
    return shrink


@_loop
def _fan(state: Array, root: Array, points: Array, widths: Array) -> None:
    """Copies of a state, of which column 1 + i is nudged in component i."""
    for i in range(len(state)):
        widths[i] = 1e-7 * abs(state[i]) + 1e-5 * root[i, i] or 1e-9
        for column in range(points.shape[1]):
            points[i, column] = state[i]
        points[i, 1 + i] += widths[i]


@_loop
def _summarize(cloud: Array, mean: Array, covariance: Array, root: Array) -> None:
    """The mean and the Cholesky factor of the cloud, from up to 128 particles across it."""
    n, size = cloud.shape
    stride = 1 + size // 128
    count = len(range(0, size, stride))
    for i in range(n):
        total = 0.0
        for p in range(0, size, stride):
            total += cloud[i, p]
        mean[i] = total / count
        for j in range(i + 1):
            total = 0.0
            for p in range(0, size, stride):
                total += (cloud[i, p] - mean[i]) * (cloud[j, p] - mean[j])
            covariance[i, j] = total / count
    cholesky(n, covariance, root)


@jit
def _plan(
    advance: Any, observe: Any, params: Array, cloud: Array, y: Array, t: float, h: float,
    guide: Array,
) -> bool:  # fmt: skip
    """Fill the guide, and say whether it is worth following.

    In sub-step k, noise j gets the mean ``guide[k, j, :n] @ state + guide[k, j, n]`` and the
    standard deviation ``guide[k, j, n + 1]``.
    """
    (steps, noises, _), n, count = guide.shape, len(cloud), len(y)
    columns = 1 + n + noises
    mean, state, widths, levels = np.empty(n), np.empty(n), np.empty(n), np.empty(count)
    root, points, seen = np.zeros((n, n)), np.empty((n, columns)), np.empty((count, columns))
    draws = np.empty(noises * columns)
    # A sub-step as an affine map: slopes in the state, the constant, and slopes in the noise.
    maps = np.empty((steps, n, columns))
    # The misses of the observation, whitened, as an affine function of the state.
    miss, earlier = np.empty((count, n + 1)), np.empty((count, n + 1))
    effect, spread = np.empty((count, noises)), np.empty((count, n))
    square, factor = np.empty((count, count)), np.empty((count, count))
    _summarize(cloud, mean, np.empty((n, n)), root)
    for sweep in range(_SWEEPS):
        for i in range(n):
            state[i] = mean[i]
        for j in range(n if sweep else 0):
            pull = 0.0
            for a in range(count):
                pull -= spread[a, j] * _affine(miss[a], mean)
            for i in range(n):
                state[i] += root[i, j] * pull
        distance = 0.0
        for k in range(steps):
            _fan(state, root, points, widths)
            for j in range(noises):
                draw = _affine(guide[k, j], state) if sweep else 0.0
                distance += draw * draw / 2
                for column in range(columns):
                    draws[j * columns + column] = draw + _NUDGE * (column == 1 + n + j)
            advance(points, draws, t + k * h, h, params)
            for i in range(n):
                _linearize(points[i], state, widths, maps[k, i])
                for j in range(noises):
                    maps[k, i, n + 1 + j] = (points[i, 1 + n + j] - points[i, 0]) / _NUDGE
                    maps[k, i, n] -= maps[k, i, n + 1 + j] * draws[j * columns]
            for i in range(n):
                state[i] = points[i, 0]
        _fan(state, root, points, widths)
        observe(points, t + steps * h, params, seen, levels)
        for a in range(count):
            _linearize(seen[a], state, widths, miss[a])
            miss[a, n] -= y[a]
            for j in range(n + 1):
                miss[a, j] = 0.0 if math.isnan(y[a]) else miss[a, j] / math.sqrt(levels[a])
        distance += _backward(maps, miss, earlier, effect, square, factor, guide)
        for a in range(count):
            for j in range(n):
                spread[a, j] = 0.0
                for i in range(n):
                    spread[a, j] += miss[a, i] * root[i, j]
        _absorb(spread, miss, square, factor)
        if not (math.isfinite(distance) and distance > _WORTH / (1 if sweep else 8)):
            return False
    return True


@_loop
def _affine(row: Array, state: Array) -> float:
    total = row[len(state)]
    for i in range(len(state)):
        total += row[i] * state[i]
    return total


@_loop
def _linearize(images: Array, state: Array, widths: Array, row: Array) -> None:
    """The affine function through the ``images`` of a fan."""
    row[len(state)] = images[0]
    for i in range(len(state)):
        row[i] = (images[1 + i] - images[0]) / widths[i]
        row[len(state)] -= row[i] * state[i]


@_loop
def _backward(
    maps: Array, miss: Array, earlier: Array, effect: Array, square: Array, root: Array,
    guide: Array,
) -> float:  # fmt: skip
    """Carry the misses back through the sub-steps, and read the guide off them."""
    n, shrink = maps.shape[1], 0.0
    for k in range(len(maps) - 1, -1, -1):
        for a in range(len(miss)):
            for column in range(maps.shape[2]):
                total = miss[a, n] if column == n else 0.0
                for i in range(n):
                    total += miss[a, i] * maps[k, i, column]
                if column <= n:
                    earlier[a, column] = total
                else:
                    effect[a, column - n - 1] = total
            for column in range(n + 1):
                miss[a, column] = earlier[a, column]
        shrink += _absorb(effect, miss, square, root)
        for j in range(effect.shape[1]):
            explained = 0.0
            for a in range(len(miss)):
                explained += effect[a, j] ** 2
            guide[k, j, n + 1] = math.sqrt(max(1 - explained, 1e-12))
            for column in range(n + 1):
                guide[k, j, column] = 0.0
                for a in range(len(miss)):
                    guide[k, j, column] -= effect[a, j] * miss[a, column]
    return shrink


@_loop
def _steer(cloud: Array, rule: Array, normals: Array, draws: Array, logs: Array) -> None:
    """Draw one noise by the guide's rule, and weigh each particle for it."""
    n, size = cloud.shape
    slope, centre, width = rule[0], rule[n], rule[n + 1]
    narrowing = math.log(width)
    for p in range(size):
        draws[p] = centre + width * normals[p] + slope * cloud[0, p]
    for i in range(1, n):
        slope = rule[i]
        for p in range(size):
            draws[p] += slope * cloud[i, p]
    for p in range(size):
        logs[p] += narrowing + 0.5 * (normals[p] - draws[p]) * (normals[p] + draws[p])


@_loop
def _weigh(seen: Array, levels: Array, y: Array, logs: Array, weights: Array) -> float:
    """Set the weights, which sum to one, and return the observation's log-density."""
    size, constant, top, total = len(logs), 0.0, -math.inf, 0.0
    for a in range(len(y)):
        if not math.isnan(y[a]):
            value, sharpness = y[a], 0.5 / levels[a]
            constant -= 0.5 * math.log(2 * math.pi * levels[a])
            for p in range(size):
                logs[p] -= sharpness * (value - seen[a, p]) ** 2
    for p in range(size):
        if logs[p] > top:
            top = logs[p]
    for p in range(size):
        weights[p] = _exp(logs[p] - top)
        total += weights[p]
    share = 1 / total
    for p in range(size):
        weights[p] *= share
    return constant + top + math.log(total / size)


@jit(_nrt=False, forceinline=True)
def _exp(x: float) -> float:
    """exp(x) for x ≤ 0 in a form that vectorises; 0 below −40, and for NaN (a lost particle)."""
    u = x / 64
    u = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720))))))
    for _ in range(6):
        u *= u
    return u if x > -40 else 0.0


@_loop
def _resample(cloud: Array, weights: Array, shift: float, parents: Array, spare: Array) -> None:
    """Systematic resampling without a branch. ``parents`` has one entry to spare."""
    size = len(weights)
    for p in range(size):
        parents[p] = 0
    for p in range(size):
        parents[np.uint32(min(shift, size))] = p  # the last to claim a place is the one with young
        shift += size * weights[p]
    latest = parents[0]
    for p in range(size):
        latest = max(latest, parents[p])
        parents[p] = latest
    for i in range(len(cloud)):
        for p in range(size):
            spare[p] = cloud[i, parents[p]]
        for p in range(size):
            cloud[i, p] = spare[p]


@_loop
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for p in range(source.shape[1]):
            target[i, p] = source[i, p]


def _forward(
    advance: Any, observe: Any, params: Array, noises: int, horizon: int, pool: Array,
    uniforms: Array, t: float, cloud: Array, logs: Array, y: Array, times: Array, steps: Array,
    densities: Array, survivors: Array, clouds: Array, forecasts: Array, lineage: Array,
) -> None:  # fmt: skip
    """Filter a block. ``clouds``, ``forecasts`` and ``lineage`` are filled if they have rows."""
    (n, size), keep, used = cloud.shape, len(clouds) > 0, 0
    draws, weights, spare = np.empty(noises * size), np.empty(size), np.empty(size)
    seen, levels = np.empty((y.shape[1], size)), np.empty(y.shape[1])
    guide, free = np.empty((horizon, noises, n + 2)), np.empty((n, size * keep))
    for row in range(len(y)):
        h, observed = (times[row] - t) / steps[row], False
        for value in y[row]:
            observed |= not math.isnan(value)
        first, guided = max(steps[row] - horizon, 0), False
        for k in range(steps[row]):
            if k == first and observed:
                rules = guide[: steps[row] - first]
                guided = _plan(advance, observe, params, cloud, y[row], t + k * h, h, rules)
                if guided and keep:
                    _copy(cloud, free)
            at = int(uniforms[used] * (len(pool) - len(draws)))
            normals, used = pool[at : at + len(draws)], used + 1
            for j in range(noises * guided):
                part = slice(j * size, (j + 1) * size)
                _steer(cloud, guide[k - first, j], normals[part], draws[part], logs)
            advance(cloud, draws if guided else normals, t + k * h, h, params)
            if guided and keep:
                advance(free, normals, t + k * h, h, params)
        t, parents = times[row], lineage[row * keep]
        if keep:
            observe(free if guided else cloud, t, params, forecasts[row], levels)
        if observed:
            observe(cloud, t, params, seen, levels)
            densities[row] = _weigh(seen, levels, y[row], logs, weights)
            if not math.isfinite(densities[row]):
                densities[row] = -math.inf
                return
            crowding = 0.0
            for p in range(size):
                crowding += weights[p] ** 2
                logs[p] = 0.0
            survivors[row] = 1 / crowding
            _resample(cloud, weights, uniforms[used], parents, spare)
            used += 1
        if keep:
            _copy(cloud, clouds[row])


@cache
def kernel() -> Any:
    """The filter, compiled once for all models: they come as function pointers."""
    model = types.FunctionType(ADVANCE), types.FunctionType(OBSERVE), _VECTOR
    settings = types.int64, types.int64, _VECTOR, _VECTOR
    record = _MATRIX, _VECTOR, types.int64[::1], _VECTOR, _VECTOR
    history = _STACK, _STACK, types.uint32[:, ::1]
    state = _REAL, _MATRIX, _VECTOR
    return jit(_forward, signature=types.void(*model, *settings, *state, *record, *history))


@cache
def caller() -> Any:
    """Calls a compiled ``observe`` from Python, which can't pass arrays to a function pointer."""
    return jit(_call, signature=types.void(types.FunctionType(OBSERVE), *OBSERVE.args))


def _call(observe: Any, cloud: Array, t: float, params: Array, seen: Array, noise: Array) -> None:
    observe(cloud, t, params, seen, noise)
