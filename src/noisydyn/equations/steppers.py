"""Error-controlled steps of a state with its sensitivities, laid out as in ``codegen``.

Dormand and Prince's pair of order 5 gives way to that of order 8 where a tight tolerance needs
several steps between stops, and where the system is stiff to the linearly implicit Euler method,
extrapolated to order 6. The sensitivities share the state's steps.

These are compiled into ``integrators``, whose cache misses a change here: touch that file too.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.equations import tableaus
from noisydyn.equations.tableaus import EIGHTH, ERROR, FIFTH, NEW, RATE, STATE, TRIAL

FINISHED, DIVERGED, EXHAUSTED = 0, 1, 2
# What ``memory`` keeps between calls: the next step, the explicit pair, the evidence of stiffness,
# the steps left, how far into the current interval the state is, and each state's peak so far.
STEP, PAIR, STIFFNESS, BUDGET, ELAPSED, PEAKS = range(6)
STIFF = 6  # steps at the edge of stability before the implicit method takes over
_LEVELS = 6  # of its extrapolation
_TIGHT = 1e-7  # the tolerance below which order 8 pays
_STRIDE = 3.0  # how much longer its steps are then

# Counting references to arrays would take as long as the steps, so these kernels allocate nothing.
piece = jit(_nrt=False, forceinline=True)
# Each level of calls is optimised and compiled again, so large parts are joined before that.
inline = jit(inline="always")


def new_work(n: int, width: int) -> Array:
    """Room for the integrator, where generated code reads or writes ``width`` numbers."""
    return np.zeros((tableaus.MATRIX + n, width))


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


@piece
def rates(
    code: int, clock: Any, s: float, inputs: Array, p: Array, work: Array, source: int, target: int
) -> None:
    """The rates at ``s`` into the interval that ``clock`` describes."""
    start, span, margin, stop = clock
    count = inputs.shape[1]
    for i in range(count):
        p[len(p) - count + i] = inputs[stop, i, 0] + s * inputs[stop, i, 1]
    call(code, start + min(max(s, margin), span - margin), work, source, p, target)


@piece
def _explicit_step(
    pair: int, code: int, clock: Any, s: float, h: float, inputs: Array, p: Array, work: Array,
    size: int,
) -> None:  # fmt: skip
    """One step from the rates in row 0. The last stage's row gets the rates at its end."""
    for k in range(tableaus.FIRST_PASS[pair], tableaus.FIRST_PASS[pair + 1]):
        r0, r1, r2, r3, r4, r5, base, target, stage = tableaus.ROUTES[k]
        w0, w1, w2, w3, w4, w5, share = tableaus.SHARES[k]
        for i in range(size):
            early = w0 * work[r0, i] + w1 * work[r1, i] + w2 * work[r2, i]
            late = w3 * work[r3, i] + w4 * work[r4, i] + w5 * work[r5, i]
            work[target, i] = work[base, i] + h * (early + late)
        if stage:
            rates(code, clock, s + h * share, inputs, p, work, np.intp(target), np.intp(stage))


@inline
def _implicit_step(
    code: int, linear: int, clock: Any, s: float, h: float, inputs: Array, p: Array, work: Array,
    n: int, size: int,
) -> None:  # fmt: skip
    """One extrapolated step. Every block of the state shares the state's Jacobian."""
    for i in range(n):
        work[TRIAL, i] = work[STATE, i]
    unit_slopes(work, TRIAL, n)
    rates(linear, clock, s, inputs, p, work, TRIAL, ERROR)
    matrix, order, column = work[tableaus.MATRIX :], work[tableaus.ORDERING], work[tableaus.COLUMN]
    for level in range(_LEVELS):
        part = h / (level + 1)
        for i in range(n):
            for j in range(n):
                matrix[i, j] = (i == j) - part * work[ERROR, n + j * n + i]
        _factor(matrix, order, n)
        for i in range(size):
            work[TRIAL, i], work[level, i] = work[STATE, i], 0.0
        for substep in range(level + 1):
            rates(code, clock, s + part * (substep + 1), inputs, p, work, TRIAL, RATE)
            for block in range(0, size, n):
                for i in range(n):
                    total = part * work[RATE, block + int(order[i])]
                    for j in range(i):
                        total -= matrix[i, j] * column[j]
                    column[i] = total
                for i in range(n - 1, -1, -1):
                    total = column[i]
                    for j in range(i + 1, n):
                        total -= matrix[i, j] * column[j]
                    column[i] = total * matrix[i, i]
                    work[level, block + i] += column[i]
                    work[TRIAL, block + i] += column[i]
        for lower in range(level - 1, -1, -1):  # Aitken and Neville's scheme, in place
            gain = (lower + 1) / (level - lower)
            for i in range(size):
                work[lower, i] = work[lower + 1, i] + gain * (work[lower + 1, i] - work[lower, i])
    for i in range(size):
        work[NEW, i], work[ERROR, i] = work[STATE, i] + work[0, i], work[0, i] - work[1, i]


@inline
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


@piece
def _judge(work: Array, memory: Array, h: float, n: int, size: int) -> tuple[float, float]:
    """The step's relative error, and the rate of its fastest decay if it was explicit.

    An explicit step also answers for the sensitivities to the start, less strictly: at rest, the
    state alone would allow any step.
    """
    explicit, pair, largest = memory[STIFFNESS] < STIFF, int(memory[PAIR]), 1e-290
    for i in range(n):
        largest = max(largest, memory[PEAKS + i], abs(work[NEW, i]))
    worst = rise = run = 0.0
    for i in range(n):
        error = h * _estimate(pair, work, i) if explicit else abs(work[ERROR, i])
        if not math.isfinite(error + work[NEW, i]):
            return math.inf, 0.0
        reach = max(abs(work[STATE, i]), abs(work[NEW, i]))
        inverse = 1.0 / max(reach, 1e-3 * memory[PEAKS + i], 1e-9 * largest)
        worst = max(worst, error * inverse)
        rise += ((work[_last(pair), i] - work[_last(pair) - 1, i]) * inverse) ** 2
        run += ((work[NEW, i] - work[TRIAL, i]) * inverse) ** 2
        if explicit and size > n:
            own = n + i * n + i
            error = 0.01 * h * _estimate(pair, work, own)
            worst = max(worst, error / max(abs(work[NEW, own]), 1.0))
    return worst, math.sqrt(rise / run) if explicit and run > 0.0 else 0.0


@piece
def _last(pair: int) -> int:
    return 6 if pair == FIFTH else 12


@piece
def _estimate(pair: int, work: Array, i: int) -> float:
    """The error per unit of time. Two estimates of low order make one of order 8, after Hairer."""
    fine = coarse = 0.0
    for stage in range(_last(pair) + 1):
        fine += tableaus.ERRORS[pair, 0, stage] * work[stage, i]
        coarse += tableaus.ERRORS[pair, 1, stage] * work[stage, i]
    if pair == FIFTH or fine == 0.0:
        return abs(fine)
    return abs(fine) / math.sqrt(1 + (0.1 * coarse / fine) ** 2)


@piece
def unit_slopes(work: Array, row: int, n: int) -> None:
    """Begin the sensitivities: to the state they are the identity, and to parameters zero."""
    for i in range(n, work.shape[1]):
        work[row, i] = 0.0
    for i in range(n):
        work[row, n + i * n + i] = 1.0


@piece
def _choose_method(memory: Array, h: float, decay: float, span: float, tolerance: float) -> None:
    """After an explicit step. Only order 5 gathers enough evidence to call a system stiff."""
    held_back = h * decay > 1.0 and 12 * h < span
    memory[STIFFNESS] = max(memory[STIFFNESS] + (1.0 if held_back else -0.25), 0.0)
    if memory[PAIR] == FIFTH:
        if tolerance < _TIGHT and memory[STIFFNESS] == 0.0 and 2 * memory[STEP] < span:
            memory[PAIR], memory[STEP] = EIGHTH, memory[STEP] * _STRIDE
    elif held_back or memory[STEP] > 2 * _STRIDE * span:
        memory[PAIR], memory[STEP] = FIFTH, memory[STEP] / _STRIDE


@inline
def advance(
    code: int, linear: int, clock: Any, inputs: Array, p: Array, work: Array, memory: Array,
    n: int, size: int, tolerance: float, fresh: bool,
) -> int:  # fmt: skip
    """Carry the state over one interval. Unless ``fresh``, row 0 still holds its rates.

    ``code`` gives the rates of ``size`` numbers, and ``linear`` those with sensitivities.
    """
    span, s = clock[1], memory[ELAPSED]
    if fresh and memory[STIFFNESS] < STIFF:
        rates(code, clock, s, inputs, p, work, STATE, 0)
    while s < span:
        if memory[BUDGET] <= 0:
            memory[ELAPSED] = s
            return EXHAUSTED
        last = 1.05 * memory[STEP] >= span - s
        h = span - s if last else min(memory[STEP], (span - s) / 2)
        explicit, pair = memory[STIFFNESS] < STIFF, int(memory[PAIR])
        if explicit:
            _explicit_step(pair, code, clock, s, h, inputs, p, work, size)
        else:
            _implicit_step(code, linear, clock, s, h, inputs, p, work, n, size)
        memory[BUDGET] -= _last(pair) / _last(FIFTH) if explicit else 4
        error, decay = _judge(work, memory, h, n, size)
        power = -1 / 5 if pair == FIFTH else -1 / 8
        factor = min(max(0.85 * (error / tolerance + 1e-10) ** power, 0.1), 8.0)
        memory[STEP] = max(h * factor, memory[STEP] if factor >= 1 and last else 0.0)
        if error <= tolerance:
            s = span if last else s + h
            for i in range(size):
                work[STATE, i], work[0, i] = work[NEW, i], work[_last(pair), i]
            for i in range(n):
                memory[PEAKS + i] = max(memory[PEAKS + i], abs(work[NEW, i]))
            if explicit:
                _choose_method(memory, h, decay, span, tolerance)
        elif h * factor <= 4e-16 * s or h < 1e-40 * span:
            memory[ELAPSED] = s
            return DIVERGED
    memory[ELAPSED] = 0.0
    return FINISHED
