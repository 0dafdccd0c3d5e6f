"""The linearised shooting problem, solved by Givens rotations in time linear in the segments.

Continuity enters as rows with a large weight. Nothing multiplies the segments' sensitivities, so
unstable and chaotic systems lose no digits. See ``shooting.Sweep`` for the arrays' layout.
"""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask

_TRUSTED = 0.2  # the size of a scaled gap up to which its multiplier is believed
_PENALTY = 3.0  # how much a gap may count in the line search, beside the data of one segment
_TINY = 1e-300  # a square that still has an inverse
_LEAST_SIZE = 1e-50  # so that a parameter without effect has a finite variance

# Each level of calls would be optimised and compiled again, which doubles the wait on first use.
_inline = jit(inline="always")


@jit
def newton_step(
    rows: Array, first_row: Array, links: Array, gaps: Array, joined: Mask, scale: Array,
    blocks: Array, reduced: Array, sizes: Array, balance: float, weight: float, theta: Array,
    lower: Array, upper: Array, ratio: float,
) -> tuple[Array, Array, Array, float, float, float, float, float]:  # fmt: skip
    """From what ``eliminate`` gives, the fields of ``shooting._Step``."""
    (count, n), q = gaps.shape, len(theta)
    down, up = np.empty(q), np.empty(q)
    for j in range(q):
        down[j], up[j] = lower[j] - theta[j], upper[j] - theta[j]
        if theta[j] != 0.0 and ratio < math.inf:
            shrunk, grown = theta[j] * (1 / ratio - 1), theta[j] * (ratio - 1)
            down[j], up[j] = max(down[j], min(shrunk, grown)), min(up[j], max(shrunk, grown))
    step = bounded_step(reduced, down, up)
    moves = _node_steps(blocks, step)
    shift, left = _predict(rows, first_row, links, joined, scale, moves, step)
    squares = slope = curvature = 0.0
    for r in range(len(rows)):
        squares += rows[r, n + q] ** 2
        slope += rows[r, n + q] * shift[r]
        curvature += shift[r] ** 2
    length = closing = largest = 0.0
    for j in range(q):
        length += (step[j] * sizes[j]) ** 2
    for k in range(count):
        for i in range(n):
            change, left[k, i] = left[k, i], left[k, i] + gaps[k, i]
            slope += weight**2 * left[k, i] * change
            closing += change**2
            largest = max(largest, abs(left[k, i]))
            length += (moves[k, i] * balance / scale[k, i]) ** 2
    # The multipliers reward a gap of the right sign, so the penalty must outgrow them in time.
    penalty = min(max(_PENALTY * balance**2, weight**2 * largest / _TRUSTED), weight**2)
    slope, curvature = slope - penalty * closing, curvature + penalty * closing
    variance = squares / max(len(rows), 1)
    return moves, step, left, penalty, slope, curvature, length, variance


@jit
def gap_cost(gaps: Array, left: Array, weight: float, penalty: float) -> float:
    """The gaps' part of the augmented Lagrangian, whose multipliers are weight²·left."""
    total = 0.0
    for k in range(len(gaps)):
        for i in range(gaps.shape[1]):
            beyond = gaps[k, i] - left[k, i]
            total += beyond * (weight**2 * left[k, i] + penalty / 2 * beyond)
    return total


@jit(_nrt=False, forceinline=True)  # counting references would double its time
def _absorb(triangle: Array, row: Array) -> None:
    """Rotate a row into the first rows of a triangular system. Its later entries are left over."""
    width = len(row)
    for i in range(len(triangle)):
        if row[i] != 0.0:
            pivot = triangle[i, i]
            square = pivot * pivot + row[i] * row[i]
            if square > _TINY:
                norm, inverse = math.sqrt(square), 1.0 / square  # neither waits for the other
                cosine, sine = pivot * inverse * norm, row[i] * inverse * norm
                triangle[i, i] = norm
                for j in range(np.uintp(i + 1), np.uintp(width)):
                    upper = triangle[i, j]
                    triangle[i, j] = cosine * upper + sine * row[j]
                    row[j] = cosine * row[j] - sine * upper


@jit
def eliminate(
    rows: Array, first_row: Array, links: Array, gaps: Array, joined: Mask, scale: Array,
    stiffness: float, damping: float,
) -> tuple[Array, Array, Array, float, float]:  # fmt: skip
    """Triangular rows for each node, in [its step, the next node's, θ's, 1], and for θ alone;
    then the ``_column_sizes``, and the weight of a gap.

    ``damping`` weighs rows that ask each unknown to stay, on the scales of those sizes.
    """
    sizes, balance = _column_sizes(rows, first_row, links, joined, scale)
    weight = balance * stiffness
    count, n, width = links.shape
    blocks, q = np.empty((count, n, n + width)), width - n - 1
    work, row = np.zeros((2 * n, n + width)), np.zeros(n + width)
    rest, used = np.zeros((q + 1, q + len(rows) + 2 * n * count)), q  # what is left for θ
    for j in range(q):
        rest[j, j] = damping * sizes[j]
    for k in range(count):
        first, end = first_row[k], first_row[k + 1]
        for r in range(first - n, end + n * joined[k]):
            if r < first:
                for j in range(n + width):
                    row[j] = damping * balance / scale[k, j] if j == first - 1 - r else 0.0
            elif r < end:
                for j in range(n):
                    row[j], row[n + j] = rows[r, j], 0.0
                for j in range(n, width):
                    row[n + j] = rows[r, j]
            else:
                i = r - end
                factor = weight / scale[k + 1, i]
                for j in range(n):
                    row[j], row[n + j] = factor * links[k, i, j], -factor if j == i else 0.0
                for j in range(n, width - 1):
                    row[n + j] = factor * links[k, i, j]
                row[n + width - 1] = weight * gaps[k, i]
            _absorb(work, row)
            for j in range(q + 1):
                rest[j, used] = row[2 * n + j]
            used += 1
        for i in range(n):
            for j in range(n + width):
                blocks[k, i, j] = work[i, j]
                work[i, j] = work[n + i, n + j] if j < n else work[n + i, j] * (j >= 2 * n)
            for j in range(n + width):
                work[n + i, j] = 0.0
    return blocks, _triangle(rest), sizes, balance, weight


@_inline
def _triangle(columns: Array) -> Array:
    """The triangular system by modified Gram–Schmidt, which is far faster for many rows."""
    width, length = columns.shape
    triangle = np.zeros((width - 1, width))
    for i in range(width - 1):
        for j in range(i, width):
            product = 0.0
            for r in range(length):
                product += columns[i, r] * columns[j, r]
            if j == i and not product > _TINY:
                break
            triangle[i, j] = math.sqrt(product) if j == i else product / triangle[i, i]
            share = triangle[i, j] / triangle[i, i]
            for r in range(length if j > i else 0):
                columns[j, r] -= share * columns[i, r]
    return triangle


@_inline
def bounded_step(reduced: Array, lower: Array, upper: Array) -> Array:
    """Minimise |reduced·(step, 1)| inside a box around zero, by an active set.

    At each optimum the held parameters are freed in turn, until one would move inwards. Solving
    for that is accurate where a gradient is not.
    """
    q, freed = len(reduced), -1
    step, goal, held = np.zeros(q), np.zeros(q), np.zeros(q)
    for _ in range((4 * q + 1) * (q + 1)):
        _free_optimum(reduced, held, step, goal)
        inwards = 1.0 if step[freed] == lower[freed] else -1.0
        if freed >= 0 and not (goal[freed] - step[freed]) * inwards > 0:
            held[freed] = 1.0
        else:
            freed, blocking = -1, _walk(step, goal, lower, upper)
            if blocking >= 0:
                held[blocking] = 1.0
                continue
        freed += 1
        while freed < q and not (held[freed] and lower[freed] < upper[freed]):
            freed += 1
        if freed == q:
            break
        held[freed] = 0.0
    return step


@_inline
def _walk(step: Array, goal: Array, lower: Array, upper: Array) -> int:
    """Move the step towards the goal, and return the parameter whose bound stops it, or -1."""
    share, blocking = 1.0, -1
    for j in range(len(step)):
        limit = min(max(goal[j], lower[j]), upper[j])
        if limit != goal[j] and (limit - step[j]) / (goal[j] - step[j]) <= share:
            share, blocking = (limit - step[j]) / (goal[j] - step[j]), j
    for j in range(len(step)):
        target = goal[j] if j == blocking else step[j] + share * (goal[j] - step[j])
        step[j] = min(max(target, lower[j]), upper[j])
    return blocking


@_inline
def _free_optimum(reduced: Array, held: Array, step: Array, goal: Array) -> None:
    q = len(step)
    triangle, row = np.zeros((q, q + 1)), np.zeros(q + 1)
    for i in range(q):
        row[q] = reduced[i, q]
        for j in range(q):
            row[j] = 0.0 if held[j] else reduced[i, j]
            row[q] += reduced[i, j] * step[j] if held[j] else 0.0
        _absorb(triangle, row)
    for i in range(q - 1, -1, -1):
        total = triangle[i, q]
        for j in range(i + 1, q):
            total += triangle[i, j] * goal[j]
        goal[i] = -total / triangle[i, i] if triangle[i, i] != 0.0 else step[i]


@_inline
def _node_steps(blocks: Array, step: Array) -> Array:
    """Each node's step, from the last to the first, given the parameters'."""
    count, n, width = blocks.shape
    moves = np.zeros((count, n))
    for k in range(count - 1, -1, -1):
        for i in range(n - 1, -1, -1):
            total = blocks[k, i, width - 1]
            for j in range(i + 1, n):
                total += blocks[k, i, j] * moves[k, j]
            for j in range(n if k + 1 < count else 0):
                total += blocks[k, i, n + j] * moves[k + 1, j]
            for j in range(len(step)):
                total += blocks[k, i, 2 * n + j] * step[j]
            moves[k, i] = -total / blocks[k, i, i] if blocks[k, i, i] != 0.0 else 0.0
    return moves


@_inline
def _predict(
    rows: Array, first_row: Array, links: Array, joined: Mask, scale: Array, moves: Array,
    step: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """How a step changes the residuals and the gaps, to first order."""
    count, n, width = links.shape
    shift, change, full = np.empty(len(rows)), np.zeros((count, n)), np.empty(width - 1)
    for j in range(len(step)):
        full[n + j] = step[j]
    for k in range(count):
        for j in range(n):
            full[j] = moves[k, j]
        for r in range(first_row[k], first_row[k + 1]):
            total = 0.0
            for j in range(width - 1):
                total += rows[r, j] * full[j]
            shift[r] = total
        for i in range(n * joined[k]):
            total = -moves[k + 1, i]
            for j in range(width - 1):
                total += links[k, i, j] * full[j]
            change[k, i] = total / scale[k + 1, i]
    return shift, change


@jit
def scaled_gaps(links: Array, nodes: Array, joined: Mask, scale: Array) -> Array:
    """How far each segment ends from the next node."""
    count, n, width = links.shape
    gaps = np.zeros((count, n))
    for k in range(count):
        for i in range(n * joined[k]):
            gaps[k, i] = (links[k, i, width - 1] - nodes[k + 1, i]) / scale[k + 1, i]
    return gaps


@_inline
def _column_sizes(
    rows: Array, first_row: Array, links: Array, joined: Mask, scale: Array
) -> tuple[Array, float]:
    """How strongly each θ acts within segments, and the weight of a gap that matches the data."""
    count, n, width = links.shape
    sizes, balance = np.zeros(width - n - 1), 0.0
    for k in range(count):
        for r in range(first_row[k], first_row[k + 1]):
            for j in range(n):
                balance += (rows[r, j] * scale[k, j]) ** 2
            for j in range(len(sizes)):
                sizes[j] += rows[r, n + j] ** 2
    balance = balance / count if balance > 0.0 else 1.0
    for k in range(count):
        for i in range(n * joined[k]):
            for j in range(len(sizes)):
                sizes[j] += balance * (links[k, i, n + j] / scale[k + 1, i]) ** 2
    for j in range(len(sizes)):
        sizes[j] = max(math.sqrt(sizes[j]), _LEAST_SIZE)
    return sizes, math.sqrt(balance)
