"""The particle filter's inner loop.

A cloud holds a state per row and a particle per column, so that every loop runs over whole rows.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters import particle_guide
from noisydyn.filters.gaussian import OBSERVE
from noisydyn.filters.particle_guide import FREE

_REAL = types.float64
_VECTOR, _MATRIX, _STACK = _REAL[::1], _REAL[:, ::1], _REAL[:, :, ::1]
ADVANCE = types.void(_MATRIX, _VECTOR, _REAL, _REAL, _VECTOR)

MARK = 5  # rows between the clouds that a rescue can go back to
_AIMS = 3  # corrections of a last sub-step that must hit the observation closely

_loop = jit(_nrt=False)


@_loop
def _weigh(
    seen: Array, levels: Array, y: Array, guided: bool, logs: Array, weights: Array
) -> float:
    """Set the weights, which sum to one, and return the observation's log-density."""
    size, constant, top, total = len(logs), 0.0, -math.inf, 0.0
    for p in range(size):
        weights[p] = 1.0
    for p in range(size * guided):  # the cloud was drawn from a mixture of free and guided paths
        odds, less = logs[p], _exp(-abs(logs[p]))
        weights[p] = FREE / (less + (FREE - 1) if odds < 0 else 1 + (FREE - 1) * less)
        logs[p] = 0.0 if odds > 0 else odds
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
        weights[p] *= _exp(logs[p] - top)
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
def _families(weights: Array, parents: Array) -> float:
    """The effective number of parents behind the weights. Siblings stand side by side."""
    crowding, family = weights[0] ** 2, weights[0]
    for p in range(1, len(weights)):
        family *= parents[p] == parents[p - 1]
        crowding += weights[p] * (2 * family + weights[p])
        family += weights[p]
    return 1 / crowding


@_loop
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for p in range(source.shape[1]):
            target[i, p] = source[i, p]


def _forward(
    advance: Any, observe: Any, params: Array, noises: int, horizon: int, pool: Array,
    uniforms: Array, fewest: float, t: float, cloud: Array, logs: Array, marks: Array, y: Array,
    times: Array, steps: Array, densities: Array, survivors: Array, clouds: Array,
    forecasts: Array, lineage: Array,
) -> int:  # fmt: skip
    """Filter up to the row at which fewer than ``fewest`` families count, and return that row.

    The two ``marks`` take turns at holding the cloud before every ``MARK``-th row. ``clouds``,
    ``forecasts`` and ``lineage`` are filled if ``clouds`` has rows.
    """
    (n, size), keep, used = cloud.shape, len(clouds) > 0, 0
    draws, weights, spare = np.empty((noises, size)), np.empty(size), np.empty(size)
    own = np.empty((noises, size))
    seen, levels = np.empty((y.shape[1], size)), np.empty(y.shape[1])
    guide, pull = np.empty((horizon, noises, n + 1 + noises)), np.empty((y.shape[1], noises))
    steered, trial, free = draws.reshape(-1), np.empty((n, size)), np.empty((n, size * keep))
    for row in range(len(y)):
        if fewest and row % MARK == 0:
            _copy(cloud, marks[row // MARK % 2])
        h, observed = (times[row] - t) / steps[row], False
        for value in y[row]:
            observed |= not math.isnan(value)
        first, guided = max(steps[row] - horizon, 0), False
        turn, shift, used = int(uniforms[used] * FREE), uniforms[used + 1], used + 2
        for k in range(steps[row]):
            now = t + k * h
            if k == first and observed:
                rules = guide[: steps[row] - first]
                guided = particle_guide.plan(
                    advance, observe, params, cloud, y[row], now, h, rules, pull
                )
                if guided and keep:
                    _copy(cloud, free)
            at = int(uniforms[used] * (len(pool) - len(steered)))
            normals, used = pool[at : at + len(steered)], used + 1
            if guided:
                rule = guide[k - first]
                particle_guide.centre(cloud, rule, draws)
                for _ in range(_AIMS * (k == steps[row] - 1 and particle_guide.is_tight(rule))):
                    _copy(cloud, trial)
                    advance(trial, steered, now, h, params)
                    observe(trial, times[row], params, seen, levels)
                    particle_guide.aim(seen, levels, y[row], pull, rule, draws)
                particle_guide.scatter(rule, normals, turn, draws, own, logs)
            advance(cloud, steered if guided else normals, now, h, params)
            if guided and keep:
                advance(free, normals, now, h, params)
        t, parents = times[row], lineage[row * keep]
        if keep:
            observe(free if guided else cloud, t, params, forecasts[row], levels)
        if observed:
            observe(cloud, t, params, seen, levels)
            densities[row] = _weigh(seen, levels, y[row], guided, logs, weights)
            if not math.isfinite(densities[row]):
                densities[row] = -math.inf
                return row
            crowding = 0.0
            for p in range(size):
                crowding += weights[p] ** 2
                logs[p] = 0.0
            survivors[row] = 1 / crowding
            if survivors[row] < 32 * fewest and _families(weights, parents) < fewest:
                return row
            _resample(cloud, weights, shift, parents, spare)
        if keep:
            _copy(cloud, clouds[row])
    return len(y)


@cache
def kernel() -> Any:
    """The filter, compiled once for all models: they come as function pointers."""
    model = types.FunctionType(ADVANCE), types.FunctionType(OBSERVE), _VECTOR
    settings = types.int64, types.int64, _VECTOR, _VECTOR, _REAL
    record = _MATRIX, _VECTOR, types.int64[::1], _VECTOR, _VECTOR
    history = _STACK, _STACK, types.uint32[:, ::1]
    state = _REAL, _MATRIX, _VECTOR, _STACK
    return jit(_forward, signature=types.int64(*model, *settings, *state, *record, *history))


@cache
def caller() -> Any:
    """Calls a compiled ``observe`` from Python, which can't pass arrays to a function pointer."""
    return jit(_call, signature=types.void(types.FunctionType(OBSERVE), *OBSERVE.args))


def _call(observe: Any, cloud: Array, t: float, params: Array, seen: Array, noise: Array) -> None:
    observe(cloud, t, params, seen, noise)
