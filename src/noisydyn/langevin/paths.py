"""Euler steps of tabulated coefficients: predictions, and paths that reflect at the ends."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

_DRAWS = 2**16  # per return to Python
_FINE_RATE, _MOST_SUBSTEPS = 0.005, 200


def substep_count(rate: float) -> int:
    """Steps per sample that keep Euler's error below 0.3%, for a relaxation rate per sample."""
    return min(max(math.ceil(rate / _FINE_RATE), 1), _MOST_SUBSTEPS)


def line_paths(
    drift: Array, diffusion: Array, starts: Array, n: int, substeps: int, rng: np.random.Generator
) -> Array:
    """``n`` samples after each start, a column per path. Positions count table rows, and the
    coefficients are per sample."""
    pull, push = drift / substeps, np.sqrt(2 * diffusion / substeps)
    state, paths = starts.copy(), np.empty((n, len(starts)))
    length = max(_DRAWS // (substeps * len(starts)), 1)
    for first in range(0, n, length):
        part = paths[first : first + length]
        _walk_line(pull, push, state, rng.standard_normal((len(part), substeps, len(state))), part)
    return paths


def plane_path(
    table: Array, start: Array, n: int, substeps: int, rng: np.random.Generator
) -> Array:
    """The same for one path in two dimensions. A cell of ``table`` holds D1's two components and
    the three of a lower triangular root of 2·D2."""
    cells = np.ascontiguousarray(table / np.array([substeps] * 2 + [substeps**0.5] * 3))
    state, path, length = start.copy(), np.empty((n, 2)), _DRAWS // (2 * substeps)
    for first in range(0, n, length):
        part = path[first : first + length]
        _walk_plane(cells, state, rng.standard_normal((len(part), substeps, 2)), part)
    return path


@jit
def euler_predictions(values: Array, x: Array, pull: Array, variance: Array) -> Array:
    """Rows of each sample's mean, variance and log-density, given the sample before. The tables
    hold a step's mean and variance at the even points ``x``."""
    rows, last = np.full((3, len(values)), np.nan), len(x) - 1.0
    per_row = last / (x[-1] - x[0])
    for t in range(1, len(values)):
        step = values[t] - values[t - 1]
        if not np.isnan(step):
            position = min(max((values[t - 1] - x[0]) * per_row, 0.0), last)
            mean, square = _look_up(pull, variance, position)
            rows[0, t], rows[1, t] = values[t - 1] + mean, square
            rows[2, t] = -((step - mean) ** 2 / square + math.log(2 * math.pi * square)) / 2
    return rows


@jit(inline="always")
def _look_up(first: Array, second: Array, position: float) -> tuple[float, float]:
    """Two tables between their rows."""
    row = min(int(position), len(first) - 2)
    j, k, part = np.uint64(row), np.uint64(row + 1), position - row
    return first[j] + part * (first[k] - first[j]), second[j] + part * (second[k] - second[j])


@jit(inline="always")
def _reflect(x: float, last: float) -> float:
    return x if 0 <= x <= last else max(last - abs(last - abs(x)), 0.0)


@jit
def _walk_line(pull: Array, push: Array, state: Array, kicks: Array, paths: Array) -> None:
    last = len(pull) - 1.0
    for t in range(len(paths)):
        for path in range(len(state)):
            x = state[path]
            for step in range(kicks.shape[1]):
                mean, spread = _look_up(pull, push, x)
                x = _reflect(x + mean + spread * kicks[t, step, path], last)
            paths[t, path] = state[path] = x


@jit
def _walk_plane(cells: Array, state: Array, kicks: Array, path: Array) -> None:
    x, y, last = state[0], state[1], len(cells) - 1.0
    for t in range(len(path)):
        for step in range(kicks.shape[1]):
            cell = cells[int(x + 0.5), int(y + 0.5)]
            first, second = kicks[t, step, 0], kicks[t, step, 1]
            x = _reflect(x + cell[0] + cell[2] * first, last)
            y = _reflect(y + cell[1] + cell[3] * first + cell[4] * second, last)
        path[t, 0], path[t, 1] = x, y
    state[0], state[1] = x, y
