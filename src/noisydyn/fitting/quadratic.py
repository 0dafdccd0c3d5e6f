"""The step that every optimiser takes: the top of a quadratic model, inside a box."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

_RIDGE = 1e-3  # keeps steps bounded in directions that the data don't determine


@jit
def bounded_step(
    gradient: Array, curvature: Array, low: Array, high: Array, damping: float, radius: float
) -> tuple[Array, float]:
    """The Newton step between ``low`` and ``high``, and what the model says that it gains.

    ``damping`` is Marquardt's. A growing ridge keeps each part of the step within ``radius``.
    """
    size, ridge = len(gradient), _RIDGE
    step, matrix = np.zeros(size), curvature.copy()
    for _ in range(40):
        for i in range(size):
            matrix[i, i] = curvature[i, i] + damping * (curvature[i, i] + 1) + ridge
        _active_set(gradient, matrix, low, high, step)
        widest = 0.0
        for i in range(size):
            widest = max(widest, abs(step[i]))
        if widest <= radius:
            break
        ridge *= min(max(widest / radius, 3.0), 30.0)
    gain = 0.0
    for i in range(size):
        gain += gradient[i] * step[i]
        for j in range(size):
            gain -= step[i] * curvature[i, j] * step[j] / 2
    return step, gain


@jit
def _active_set(gradient: Array, matrix: Array, low: Array, high: Array, step: Array) -> None:
    """Walk towards the top. Hold a variable that meets its bound, and free one that is pulled
    off it."""
    size = len(gradient)
    pull, held = np.zeros(size), np.zeros(size)
    for i in range(size):
        step[i], pull[i] = 0.0, gradient[i]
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
        else:
            for i in range(size):
                inward = (pull[i] > 0 and step[i] < high[i]) or (pull[i] < 0 and step[i] > low[i])
                changed = i if held[i] and inward else changed
            if changed < 0:
                return
        held[changed] = 1 - held[changed]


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
