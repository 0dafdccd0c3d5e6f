"""A system run from stop to stop of its schedule: in one piece, or in segments for shooting."""

import math
from typing import Any

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask
from noisydyn.equations.steppers import (
    ELAPSED,
    FINISHED,
    PEAKS,
    STIFF,
    STIFFNESS,
    advance,
    call,
    inline,
    piece,
    rates,
    unit_slopes,
)
from noisydyn.equations.tableaus import RATE, STATE


@inline
def _cross(
    codes: Any,
    plan: Any,
    stop: int,
    p: Array,
    work: Array,
    memory: Array,
    size: int,
    tolerance: float,
    fresh: bool,
) -> int:
    """From one stop to the next, with the reset on leaving and the dose on arrival."""
    times, inputs, doses, resets, margin = plan
    n, span = doses.shape[1], times[stop + 1] - times[stop]
    for i in range(n):
        fresh = fresh or doses[stop, i] != 0.0
        if resets[stop, i] and memory[ELAPSED] == 0.0:
            for j in range(i, size, n):
                work[STATE, j] = 0.0
    fresh = fresh or margin > 0.0 or inputs.shape[1] > 0
    clock = (times[stop], span, min(margin, span / 2), stop)
    status = advance(codes[0], codes[1], clock, inputs, p, work, memory, n, size, tolerance, fresh)
    for i in range(n if status == FINISHED else 0):
        work[STATE, i] += doses[stop + 1, i]
    return status


@jit(_nrt=False)
def run(
    codes: tuple[int, int],
    plan: tuple[Array, Array, Array, Mask, float],
    stop: int,
    p: Array,
    path: Array,
    memory: Array,
    work: Array,
    tolerance: float,
) -> tuple[int, int]:
    """Fill ``path`` with the state at each stop after ``stop``: the status, and the stop reached.

    When the budget runs out, the next row holds the state half-way and another call goes on.
    """
    n = path.shape[1]
    for i in range(n):
        work[STATE, i] = path[stop + (memory[ELAPSED] > 0.0), i]
    for at in range(stop, len(path) - 1):
        status = _cross(codes, plan, at, p, work, memory, n, tolerance, at == stop)
        for i in range(n):
            path[at + 1, i] = work[STATE, i]
        if status != FINISHED:
            return status, at
    return FINISHED, len(path) - 1


@jit(_nrt=False)
def shoot(
    codes: tuple[int, int],
    plan: tuple[Array, Array, Array, Mask, float],
    node_stops: Array,
    first_sample: Array,
    picks: Array,
    nodes: Array,
    p: Array,
    columns: Array,
    start: Array,
    carried: Mask,
    memory: Array,
    work: Array,
    tolerance: float,
    rows: Array,
    links: Array,
) -> int:
    """Run each segment from its node, and fill the rows and links of a shooting problem.

    ``codes`` give the rates and the outputs, both with sensitivities. Stop i has the rows from
    ``first_sample[i]``, and row r is output ``picks[r]``, or state ``~picks[r]``. ``columns`` says
    where each parameter belongs in θ, or -1. The first segment ignores its node: ``start`` is its
    state, as a link. ``carried`` states take their nodes from the previous segment's end.
    """
    times, inputs, doses, _, margin = plan
    n = nodes.shape[1]
    size = n * (1 + n + len(columns))
    outputs = work.shape[1] // (1 + n + len(columns)) - n
    for k in range(len(nodes)):
        for i in range(n):
            if k == 0 or carried[i]:
                nodes[k, i] = work[STATE, i] if k else start[i, start.shape[1] - 1] + doses[0, i]
            work[STATE, i], memory[PEAKS + i] = nodes[k, i], abs(nodes[k, i])
        unit_slopes(work, STATE, n)
        memory[STIFFNESS] = min(memory[STIFFNESS], STIFF - 2)
        for stop in range(node_stops[k] + (k > 0), node_stops[k + 1] + 1):
            if stop > 0:
                fresh, both = stop == node_stops[k] + 1, (codes[0], codes[0])
                status = _cross(both, plan, stop - 1, p, work, memory, size, tolerance, fresh)
                if status != FINISHED:
                    return status
            if first_sample[stop] < first_sample[stop + 1]:
                clock = (times[stop], math.inf, margin, stop)
                rates(codes[1], clock, 0.0, inputs, p, work, STATE, RATE)
            for r in range(first_sample[stop], first_sample[stop + 1]):
                source = (RATE, picks[r], outputs) if picks[r] >= 0 else (STATE, ~picks[r], n)
                _gather(work, source, columns, start, k == 0, rows[r])
        for i in range(n):
            _gather(work, (STATE, i, n), columns, start, k == 0, links[k, i])
    return FINISHED


@piece
def _gather(
    work: Array, source: Any, columns: Array, start: Array, first: bool, out: Array
) -> None:
    """One quantity's slopes and value, from the integrator's blocks to the solver's columns."""
    row, at, stride = source
    n, last = start.shape[0], start.shape[1] - 1
    for j in range(last):
        out[j] = work[row, at + (1 + j) * stride] if j < n and not first else 0.0
    for j in range(len(columns)):
        if columns[j] >= 0:
            out[n + columns[j]] = work[row, at + (1 + n + j) * stride]
    for i in range(n if first else 0):
        for j in range(n, last):
            if start[i, j] != 0.0:  # the slope by a state that can't move may be infinite
                out[j] += work[row, at + (1 + i) * stride] * start[i, j]
    out[last] = work[row, at]


@jit
def evaluate(code: int, p: Array, width: int) -> Array:
    """The result of generated code that depends on the constants alone."""
    work = np.zeros((2, width))
    call(code, 0.0, work, 0, p, 1)
    return work[1]
