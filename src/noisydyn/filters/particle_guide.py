"""The guide that steers particles to the next observation.

Where the observation noise is small, few freely moving particles land near the observation. The
guide linearises the model along the likeliest path to it, and draws each sub-step's noise given
the particle's state and that observation. The weights undo this exactly, so a poor guide costs
precision and never correctness. Some particles always go free, which bounds the weights where the
linearisation misleads, as in the jump of a relaxation oscillator.

A guide holds a rule for each sub-step, with a row for each noise. With n states, the noises' mean
is ``rule[:, :n] @ state + rule[:, n]``, and ``rule[:, n + 1:]`` is their Cholesky factor.
"""

import math
from typing import Any

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.gaussian import cholesky

FREE = 8  # one particle in so many ignores the guide; a power of two
_SWEEPS = 3  # Gauss–Newton steps towards the likeliest path
_WORTH = 0.35  # how far the guided noise must be from the free one, in nats, to repay its cost
_TIGHT = 0.5
_NUDGE = 1e-3  # the noise's finite-difference step

_loop = jit(_nrt=False)


@jit
def plan(
    advance: Any, observe: Any, params: Array, cloud: Array, y: Array, t: float, h: float,
    guide: Array, pull: Array,
) -> bool:  # fmt: skip
    """Fill the guide, and say whether it is worth following.

    ``pull`` receives how the last sub-step's noises move each observable, in units of its noise.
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
    square, factor = (
        np.empty((count + noises, count + noises)),
        np.empty((count + noises, count + noises)),
    )
    _summarize(cloud, mean, np.empty((n, n)), root)
    for sweep in range(_SWEEPS):
        for i in range(n):
            state[i] = mean[i]
        for j in range(n if sweep else 0):
            shift = 0.0
            for a in range(count):
                shift -= spread[a, j] * _affine(miss[a], mean)
            for i in range(n):
                state[i] += root[i, j] * shift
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
        distance += _backward(maps, miss, earlier, effect, square, factor, guide, pull)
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
def centre(cloud: Array, rule: Array, draws: Array) -> None:
    """Set each particle's draws to their mean under the rule."""
    for j in range(len(draws)):
        constant, slope = rule[j, len(cloud)], rule[j, 0]
        for p in range(cloud.shape[1]):
            draws[j, p] = constant + slope * cloud[0, p]
        for i in range(1, len(cloud)):
            _add(rule[j, i], cloud[i], draws[j])


@_loop
def is_tight(rule: Array) -> bool:
    """Whether the rule leaves some noise so little room that the model's curvature matters."""
    offset, room = rule.shape[1] - len(rule), 1.0
    for j in range(len(rule)):
        room *= rule[j, offset + j]
    return room < _TIGHT


@_loop
def aim(seen: Array, levels: Array, y: Array, pull: Array, rule: Array, draws: Array) -> None:
    """Correct the last sub-step's mean draws, given that they lead to the observables ``seen``."""
    noises, offset = len(rule), rule.shape[1] - len(rule)
    for a in range(len(y)):
        value, sharpness = y[a], 1 / math.sqrt(levels[a])
        for p in range(seen.shape[1]):
            seen[a, p] = 0.0 if math.isnan(value) else (seen[a, p] - value) * sharpness
        for j in range(noises):
            _add(-pull[a, j], draws[j], seen[a])
    for j in range(noises):
        for p in range(seen.shape[1]):
            draws[j, p] = 0.0
        for a in range(len(y)):
            gain = 0.0
            for i in range(noises):
                for k in range(noises):
                    gain += rule[j, offset + k] * rule[i, offset + k] * pull[a, i]
            _add(-gain, seen[a], draws[j])


@_loop
def scatter(rule: Array, normals: Array, turn: int, draws: Array, own: Array, logs: Array) -> None:
    """Spread the draws around their means, except where it is a particle's ``turn`` to go free.

    Adds to ``logs`` how much likelier each draw is when free than when guided. ``own`` is room
    for the normals from which the rule would have made the draws.
    """
    (noises, size), offset = draws.shape, rule.shape[1] - len(rule)
    for j in range(noises):
        for i in range(j):
            _add(rule[j, offset + i], own[i], draws[j])
        given, width = normals[j * size :], rule[j, offset + j]
        narrowing, sharpness = math.log(width), 1 / width
        for p in range(size):
            z, mean, free = given[p], draws[j, p], p & (FREE - 1) == turn
            draw = z if free else mean + width * z
            z = (draw - mean) * sharpness
            draws[j, p], own[j, p] = draw, z
            logs[p] += narrowing + 0.5 * (z - draw) * (z + draw)


@jit(_nrt=False, forceinline=True)
def _add(factor: float, source: Array, target: Array) -> None:
    for p in range(len(target)):
        target[p] += factor * source[p]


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
    guide: Array, pull: Array,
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
                    if k == len(maps) - 1:
                        pull[a, column - n - 1] = total
            for column in range(n + 1):
                miss[a, column] = earlier[a, column]
        shrink += _absorb(effect, miss, square, root)
        _read_rule(effect, miss, square, root, guide[k])
    return shrink


@_loop
def _read_rule(effect: Array, miss: Array, square: Array, root: Array, rule: Array) -> None:
    """The noises' distribution given the observation, from what ``_absorb`` has whitened."""
    noises, offset = len(rule), miss.shape[1]
    for j in range(noises):
        for column in range(offset):
            rule[j, column] = 0.0
            for a in range(len(miss)):
                rule[j, column] -= effect[a, j] * miss[a, column]
        for i in range(j + 1):
            square[j, i] = (i == j) * (1 + 1e-12)
            for a in range(len(miss)):
                square[j, i] -= effect[a, j] * effect[a, i]
    cholesky(noises, square, root)
    for j in range(noises):
        for i in range(noises):
            rule[j, offset + i] = root[j, i] if i <= j else 0.0
