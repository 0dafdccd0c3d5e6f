"""Simulated paths of tabulated coefficients, by Euler steps that reflect at the table's ends."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

_DRAWS = 2**19  # per return to Python


def substep_count(rate: float) -> int:
    """Steps per sample that keep Euler's error below 0.3%, for a relaxation rate per sample."""
    return min(max(math.ceil(rate / 0.005), 1), 200)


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


@jit(inline="always")
def _reflect(x: float, last: float) -> float:
    return max(last - abs(last - abs(x)), 0.0)


@jit
def _walk_line(pull: Array, push: Array, state: Array, kicks: Array, paths: Array) -> None:
    last = len(pull) - 1.0
    for t in range(len(paths)):
        for step in range(kicks.shape[1]):
            for path in range(len(state)):
                j = int(min(state[path], last - 0.5))
                part = state[path] - j
                move = pull[j] + part * (pull[j + 1] - pull[j])
                move += (push[j] + part * (push[j + 1] - push[j])) * kicks[t, step, path]
                paths[t, path] = state[path] = _reflect(state[path] + move, last)


@jit
def _walk_plane(cells: Array, state: Array, kicks: Array, path: Array) -> None:
    x, y, last = state[0], state[1], len(cells) - 1.0
    for t in range(len(path)):
        for step in range(kicks.shape[1]):
            cell, first, second = (
                cells[int(x + 0.5), int(y + 0.5)],
                kicks[t, step, 0],
                kicks[t, step, 1],
            )
            x = _reflect(x + cell[0] + cell[2] * first, last)
            y = _reflect(y + cell[1] + cell[3] * first + cell[4] * second, last)
        path[t, 0], path[t, 1] = x, y
    state[0], state[1] = x, y
