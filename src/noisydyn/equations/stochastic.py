"""Simulating a system with process noise, on sub-steps that a pilot run chooses."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types

from noisydyn.core.errors import InputError
from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.equations import stochastic_code, trees
from noisydyn.equations.clock import typical_interval
from noisydyn.equations.fields import evaluate
from noisydyn.equations.system import System

MAX_STEPS = 4 * 10**9  # in one record

_BLOCK = 2**20  # normals between returns to Python, for Ctrl-C
_PILOT = 256  # samples
_FEWEST = 16  # sub-steps a sample: noise that reaches a state through another needs them
_FINEST = 2**14
_RATE_CHANGE, _AMPLITUDE_CHANGE = 0.04, 0.1  # the most that one sub-step may bring, as a share


def simulate_states(
    system: System, values: Mapping[str, float], times: Array, t0: float, rng: np.random.Generator
) -> Array:
    """One path from the initial values in ``values``, a row for each of the sorted ``times``."""
    state = system.initial_state(values)
    step = choose_step(system, values, state, times, t0)
    path = paths(system, values, state[:, None], times, t0, step, rng)[:, :, 0]
    if not np.isfinite(path[-1]).all():
        raise divergence(times[np.isfinite(path).all(axis=1).argmin()])
    return path


def check_undriven(system: System, doses: Any = None) -> None:
    """Refuse what the stochastic sub-step has no place for."""
    if system.inputs or system.accumulators or doses:
        raise InputError(
            "Process noise can't be combined with inputs, doses or accumulate(). Write an input as "
            "a function of t, a dose as an infusion such as 100*pulse(t, 5, 6), and a running "
            "total as a further state."
        )


def divergence(time: float) -> InputError:
    """The error for a path that is not finite from ``time`` on."""
    return InputError(
        f"The simulation diverges, or leaves the range where the equations are defined, by t = "
        f"{time:.4g}. Check the signs of the parameters, the noise and the initial values."
    )


def count_steps(times: Array, t0: float, step: float) -> np.ndarray:
    """How many equal sub-steps, each no longer than about ``step``, lead to each time."""
    spans = np.diff(times, prepend=t0) / step
    if spans.sum() > MAX_STEPS:
        raise InputError(
            f"The record spans {spans.sum():.2g} sub-steps, and the limit is {MAX_STEPS:.0e}. "
            "Split it at its long gaps, or check the units of the times and the rates."
        )
    return np.maximum(np.ceil(spans - 0.01), spans > 0).astype(np.int64)  # the 0.01 is for rounding


def paths(
    system: System,
    values: Mapping[str, float],
    cloud: Array,
    times: Array,
    t0: float,
    step: float,
    rng: np.random.Generator,
) -> Array:
    """Paths (times, states, columns) from the columns of ``cloud``. A diverged one ends in NaN."""
    advance, width = stochastic_code.advance(system), len(system.process_noise) * cloud.shape[1]
    params = np.array([values[name] for name in system.parameters], dtype=float)
    cloud, steps = np.array(cloud, dtype=float, order="C"), count_steps(times, t0, step)
    out, place = np.empty((len(times), *cloud.shape)), np.zeros(2, np.int64)
    left, times = int(steps.sum()), np.concatenate([[t0], times])
    while place[0] < len(out):
        normals = rng.standard_normal((min(left, 1 + _BLOCK // width), width))
        _kernel()(advance, params, normals, times, steps, place, cloud, out)
        left -= len(normals)
    return out


def choose_step(
    system: System, values: Mapping[str, float], state: Array, times: Array, t0: float
) -> float:
    """A sub-step over which the rates and the noise's amplitudes hardly change on a pilot path."""
    end = times[min(len(times), _PILOT) - 1]
    if end == t0:
        return typical_interval(times) / _FINEST if times[-1] > t0 else 1.0
    grid = np.linspace(t0, end, _PILOT + 1)
    step = typical_interval(np.concatenate([[t0], times[:_PILOT]])) / _FEWEST
    step = min(step, grid[1] - t0)
    rng = np.random.default_rng(0)
    while step > (grid[1] - t0) / _FINEST:
        path = paths(system, values, state[:, None], grid, t0, step, rng)[:, :, 0].T
        excess = _excess(system, values, path, grid, step, rng)
        if excess <= 1:
            break
        step /= min(1.2 * excess, 4) if math.isfinite(excess) else 4
    return step


def _excess(
    system: System, values: Mapping[str, float], path: Array, t: Array, h: float, rng: Any
) -> float:
    """By what factor the sub-step h is too long for the states on a path."""

    def change(parts: Sequence[trees.Tree], before: Array, moved: Array) -> float:
        after = np.nan_to_num(evaluate(system, parts, values, moved, t + h))
        size = np.linalg.norm(before, axis=1)
        return float(np.max(np.linalg.norm(after - before, axis=1) / np.where(size, size, np.inf)))

    with np.errstate(all="ignore"):
        rates = evaluate(system, system.rates, values, path, t)
        noise = np.nan_to_num(evaluate(system, system.amplitudes, values, path, t))
        moved = path + h * rates
        kicked = moved + noise * math.sqrt(h) * rng.standard_normal(path.shape)
        drift = change(system.rates, rates, moved) / _RATE_CHANGE
        spread = change(system.amplitudes, noise, kicked) / _AMPLITUDE_CHANGE
    return max(drift, spread**2) if np.isfinite(path).all() else math.inf


def _run(
    advance: Any, params: Array, normals: Array, times: Array, steps: Array, place: Array,
    cloud: Array, out: Array,
) -> None:  # fmt: skip
    """Go on from ``place``, a row and a sub-step, until the normals run out."""
    used = 0
    for row in range(place[0], len(out)):
        h = (times[row + 1] - times[row]) / steps[row]
        for k in range(place[1], steps[row]):
            if used == len(normals):
                place[1] = k
                return
            advance(cloud, normals[used], times[row] + k * h, h, params)
            used += 1
        for i in range(len(cloud)):
            for p in range(cloud.shape[1]):
                out[row, i, p] = cloud[i, p]
        place[0], place[1] = row + 1, 0


@cache
def _kernel() -> Any:
    real, whole = types.float64, types.int64[::1]
    model = types.FunctionType(stochastic_code.ADVANCE), real[::1], real[:, ::1]
    signature = types.void(*model, real[::1], whole, whole, real[:, ::1], real[:, :, ::1])
    return jit(_run, signature=signature, _nrt=False)
