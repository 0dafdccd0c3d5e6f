"""Error-controlled integration of a state with its sensitivities, laid out as in ``codegen``.

Dormand and Prince's explicit 5(4) pair runs until it detects stiffness. Then the linearly implicit
Euler method, extrapolated to order 6, takes over. The sensitivities share the state's steps.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask

FINISHED, DIVERGED, EXHAUSTED = 0, 1, 2
# What ``memory`` keeps between calls: the next step, the evidence of stiffness, the steps left,
# how far into the current interval the state is, and each state's largest size so far.
STEP, STIFFNESS, BUDGET, ELAPSED, PEAKS = range(5)
_STIFF = 6  # steps at the edge of stability before the implicit method takes over
_ORDER = 6

_NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_TABLEAU = np.zeros((7, 6))
_TABLEAU[1, :1] = 1 / 5
_TABLEAU[2, :2] = 3 / 40, 9 / 40
_TABLEAU[3, :3] = 44 / 45, -56 / 15, 32 / 9
_TABLEAU[4, :4] = 19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729
_TABLEAU[5, :5] = 9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656
_TABLEAU[6, :6] = 35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])

# The rows of the work array: seven stages or extrapolations, then these, the last n times.
_NEW, _ERR, _TRIAL, _RATE, _STATE, _ORDERING, _COLUMN, _MATRIX = range(7, 15)

# Counting references to arrays would take as long as the steps, so these kernels allocate nothing.
kernel = jit(_nrt=False)


def new_work(n: int, width: int) -> Array:
    """Room for the integrator, where generated code reads or writes ``width`` numbers."""
    return np.zeros((_MATRIX + n, width))


@intrinsic
def call(context: Any, address: Any, t: Any, work: Any, source: Any, p: Any, target: Any) -> Any:
    """Run generated code from one row of ``work`` into another.

    A plain address, unlike a function object, costs nothing to pass in from Python.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, constants = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (2, 4)
        )
        width = builder.extract_value(rows.shape, 1)
        z, out = (builder.gep(rows.data, [builder.mul(width, args[i])]) for i in (3, 5))
        kind = ir.FunctionType(ir.VoidType(), [ir.DoubleType(), *[z.type] * 3])
        function = builder.inttoptr(args[0], kind.as_pointer())
        builder.call(function, [args[1], z, constants.data, out])

    return types.void(types.intp, types.float64, work, types.intp, p, types.intp), lower


@jit(inline="always")
def _rates(
    code: int, clock: Any, s: float, inputs: Array, p: Array, work: Array, source: int, target: int
) -> None:
    """The rates at ``s`` into the interval that ``clock`` describes."""
    start, span, margin, stop = clock
    count = inputs.shape[1]
    for i in range(count):
        p[len(p) - count + i] = inputs[stop, i, 0] + s * inputs[stop, i, 1]
    call(code, start + min(max(s, margin), span - margin), work, source, p, target)


@jit(inline="always")
def _explicit_step(
    code: int, clock: Any, s: float, h: float, inputs: Array, p: Array, work: Array, size: int
) -> None:
    """One step from the rates in row 0. Row 6 gets the rates at its end."""
    a = _TABLEAU
    for stage in range(1, 7):
        row = _NEW if stage == 6 else _TRIAL
        b0, b1, b2 = h * a[stage, 0], h * a[stage, 1], h * a[stage, 2]
        b3, b4, b5 = h * a[stage, 3], h * a[stage, 4], h * a[stage, 5]
        if stage < 4:  # the rows not yet written may hold NaN
            one, two = min(1, stage - 1), min(2, stage - 1)
            for i in range(size):
                work[row, i] = work[_STATE, i] + (
                    b0 * work[0, i] + b1 * work[one, i] + b2 * work[two, i]
                )
        else:
            four, five = min(4, stage - 1), stage - 1
            for i in range(size):
                early = b0 * work[0, i] + b1 * work[1, i] + b2 * work[2, i] + b3 * work[3, i]
                work[row, i] = work[_STATE, i] + (early + b4 * work[four, i] + b5 * work[five, i])
        _rates(code, clock, s + h * _NODES[stage], inputs, p, work, row, stage)


@kernel
def _implicit_step(
    code: int,
    linear: int,
    clock: Any,
    s: float,
    h: float,
    inputs: Array,
    p: Array,
    work: Array,
    n: int,
    size: int,
) -> None:
    """One extrapolated step. Every block of the state shares the state's Jacobian."""
    for i in range(n):
        work[_TRIAL, i] = work[_STATE, i]
    _unit_slopes(work, _TRIAL, n)
    _rates(linear, clock, s, inputs, p, work, _TRIAL, _ERR)
    matrix, order, column = work[_MATRIX:], work[_ORDERING], work[_COLUMN]
    for level in range(_ORDER):
        part = h / (level + 1)
        for i in range(n):
            for j in range(n):
                matrix[i, j] = (i == j) - part * work[_ERR, n + j * n + i]
        _factor(matrix, order, n)
        for i in range(size):
            work[_TRIAL, i], work[level, i] = work[_STATE, i], 0.0
        for substep in range(level + 1):
            _rates(code, clock, s + part * (substep + 1), inputs, p, work, _TRIAL, _RATE)
            for block in range(0, size, n):
                for i in range(n):
                    total = part * work[_RATE, block + int(order[i])]
                    for j in range(i):
                        total -= matrix[i, j] * column[j]
                    column[i] = total
                for i in range(n - 1, -1, -1):
                    total = column[i]
                    for j in range(i + 1, n):
                        total -= matrix[i, j] * column[j]
                    column[i] = total * matrix[i, i]
                    work[level, block + i] += column[i]
                    work[_TRIAL, block + i] += column[i]
        for lower in range(level - 1, -1, -1):  # Aitken and Neville's scheme, in place
            gain = (lower + 1) / (level - lower)
            for i in range(size):
                work[lower, i] = work[lower + 1, i] + gain * (work[lower + 1, i] - work[lower, i])
    for i in range(size):
        work[_NEW, i], work[_ERR, i] = work[_STATE, i] + work[0, i], work[0, i] - work[1, i]


@kernel
def _factor(matrix: Array, order: Array, n: int) -> None:
    """LU with row pivoting, in place, with the diagonal inverted."""
    for i in range(n):
        order[i] = i
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(matrix[i, k]) > abs(matrix[best, k]) else best
        order[k], order[best] = order[best], order[k]
        for j in range(n):
            matrix[k, j], matrix[best, j] = matrix[best, j], matrix[k, j]
        matrix[k, k] = 1.0 / matrix[k, k]
        for i in range(k + 1, n):
            matrix[i, k] *= matrix[k, k]
            for j in range(k + 1, n if matrix[i, k] != 0.0 else 0):
                matrix[i, j] -= matrix[i, k] * matrix[k, j]


@jit(inline="always")
def _judge(work: Array, memory: Array, h: float, n: int, size: int) -> tuple[float, float]:
    """The step's relative error, and the rate of its fastest decay if it was explicit.

    An explicit step also answers for the sensitivities to the start, less strictly: at rest, the
    state alone would allow any step.
    """
    explicit, largest = memory[STIFFNESS] < _STIFF, 1e-290
    for i in range(n):
        largest = max(largest, memory[PEAKS + i], abs(work[_NEW, i]))
    worst = rise = run = 0.0
    for i in range(n):
        error = abs(h * _estimate(work, i) if explicit else work[_ERR, i])
        if not math.isfinite(error + work[_NEW, i]):
            return math.inf, 0.0
        reach = max(abs(work[_STATE, i]), abs(work[_NEW, i]))
        inverse = 1.0 / max(reach, 1e-3 * memory[PEAKS + i], 1e-9 * largest)
        worst = max(worst, error * inverse)
        rise += ((work[6, i] - work[5, i]) * inverse) ** 2
        run += ((work[_NEW, i] - work[_TRIAL, i]) * inverse) ** 2
        if explicit and size > n:
            own = n + i * n + i
            worst = max(
                worst, 0.01 * abs(h * _estimate(work, own)) / max(abs(work[_NEW, own]), 1.0)
            )
    return worst, math.sqrt(rise / run) if explicit and run > 0.0 else 0.0


@jit(inline="always")
def _estimate(work: Array, i: int) -> float:
    total = 0.0
    for stage in range(7):
        total += _ERROR[stage] * work[stage, i]
    return total


@jit(inline="always")
def _unit_slopes(work: Array, row: int, n: int) -> None:
    """Begin the sensitivities: to the state they are the identity, and to parameters zero."""
    for i in range(n, work.shape[1]):
        work[row, i] = 0.0
    for i in range(n):
        work[row, n + i * n + i] = 1.0


@jit(_nrt=False, forceinline=True)  # an interval is often one step, and a call would add a sixth
def advance(
    code: int,
    linear: int,
    clock: Any,
    inputs: Array,
    p: Array,
    work: Array,
    memory: Array,
    n: int,
    size: int,
    tolerance: float,
    fresh: bool,
) -> int:
    """Carry the state over one interval. Unless ``fresh``, row 0 still holds its rates.

    ``code`` gives the rates of ``size`` numbers, and ``linear`` those with sensitivities.
    """
    span, s = clock[1], memory[ELAPSED]
    if fresh and memory[STIFFNESS] < _STIFF:
        _rates(code, clock, s, inputs, p, work, _STATE, 0)
    while s < span:
        if memory[BUDGET] <= 0:
            memory[ELAPSED] = s
            return EXHAUSTED
        last = 1.05 * memory[STEP] >= span - s
        h = span - s if last else min(memory[STEP], (span - s) / 2)
        explicit = memory[STIFFNESS] < _STIFF
        if explicit:
            _explicit_step(code, clock, s, h, inputs, p, work, size)
        else:
            _implicit_step(code, linear, clock, s, h, inputs, p, work, n, size)
        memory[BUDGET] -= 1 if explicit else 4
        error, decay = _judge(work, memory, h, n, size)
        factor = min(max(0.85 * (error / tolerance + 1e-10) ** -0.2, 0.1), 8.0)
        if error <= tolerance:
            s = span if last else s + h
            for i in range(size):
                work[_STATE, i], work[0, i] = work[_NEW, i], work[6, i]
            for i in range(n):
                memory[PEAKS + i] = max(memory[PEAKS + i], abs(work[_NEW, i]))
            if explicit:
                held_back = h * decay > 1.0 and 12 * h < span
                memory[STIFFNESS] = max(memory[STIFFNESS] + (1.0 if held_back else -0.25), 0.0)
        elif h * factor <= 4e-16 * s or h < 1e-40 * span:
            memory[ELAPSED] = s
            return DIVERGED
        memory[STEP] = max(h * factor, memory[STEP] if factor >= 1 and last else 0.0)
    memory[ELAPSED] = 0.0
    return FINISHED


@jit(inline="always")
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
                work[_STATE, j] = 0.0
    fresh = fresh or margin > 0.0 or inputs.shape[1] > 0
    clock = (times[stop], span, min(margin, span / 2), stop)
    status = advance(codes[0], codes[1], clock, inputs, p, work, memory, n, size, tolerance, fresh)
    for i in range(n if status == FINISHED else 0):
        work[_STATE, i] += doses[stop + 1, i]
    return status


@kernel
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
        work[_STATE, i] = path[stop + (memory[ELAPSED] > 0.0), i]
    for at in range(stop, len(path) - 1):
        status = _cross(codes, plan, at, p, work, memory, n, tolerance, at == stop)
        for i in range(n):
            path[at + 1, i] = work[_STATE, i]
        if status != FINISHED:
            return status, at
    return FINISHED, len(path) - 1


@kernel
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
                nodes[k, i] = work[_STATE, i] if k else start[i, start.shape[1] - 1] + doses[0, i]
            work[_STATE, i], memory[PEAKS + i] = nodes[k, i], abs(nodes[k, i])
        _unit_slopes(work, _STATE, n)
        memory[STIFFNESS] = min(memory[STIFFNESS], _STIFF - 2)
        for stop in range(node_stops[k] + (k > 0), node_stops[k + 1] + 1):
            if stop > 0:
                fresh, both = stop == node_stops[k] + 1, (codes[0], codes[0])
                status = _cross(both, plan, stop - 1, p, work, memory, size, tolerance, fresh)
                if status != FINISHED:
                    return status
            if first_sample[stop] < first_sample[stop + 1]:
                clock = (times[stop], math.inf, margin, stop)
                _rates(codes[1], clock, 0.0, inputs, p, work, _STATE, _RATE)
            for r in range(first_sample[stop], first_sample[stop + 1]):
                source = (_RATE, picks[r], outputs) if picks[r] >= 0 else (_STATE, ~picks[r], n)
                _gather(work, source, columns, start, k == 0, rows[r])
        for i in range(n):
            _gather(work, (_STATE, i, n), columns, start, k == 0, links[k, i])
    return FINISHED


@jit(inline="always")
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
