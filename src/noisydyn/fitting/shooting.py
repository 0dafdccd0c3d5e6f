"""Bock's multiple shooting, for any deterministic system that runs in segments.

Each segment starts from a node of its own. Gauss–Newton steps fit the data while the gaps between
segments enter as linearised constraints, so the path may be broken until the end.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.fitting import shooting_kernels as kernels

FLAT = 1e-6  # a direction in which the residuals change less than this, relatively, is flat
_LEAST_DAMPING = FLAT**2
_CLOSED = 1e-6  # a gap that counts as closed, relative to its state's scale
_PENALTY = 30.0  # how much a gap may count in the line search, beside the data of one segment


class Sweep(NamedTuple):
    """All segments, run from their nodes. The last axis is [∂/∂node (n), ∂/∂θ (q), the value]."""

    cost: float  # half the squared residuals, or a negative log-likelihood with that gradient
    rows: Array  # (residuals, n + q + 1), segment after segment
    links: Array  # (segments, n, n + q + 1): the state at each segment's end


class Segments(NamedTuple):
    """A shooting problem. ``sweep(nodes, theta)`` gives None where the system can't be run."""

    sweep: Callable[[Array, Array], Sweep | None]
    first_row: Array  # (segments + 1,) int64: segment k has rows first_row[k]:first_row[k + 1]
    joined: Mask  # (segments,): whether a segment must end at the next node; never the last
    scale: Array  # (n,): each state's typical variation
    lower: Array  # (q,): bounds of θ
    upper: Array
    floor: float = 0.0  # the size of a residual that is only numerical error


class Solution(NamedTuple):
    """Where a search ended. ``converged`` means that a full step would change nothing."""

    nodes: Array
    theta: Array
    sweep: Sweep | None  # None if not even the start could be run
    converged: bool
    path: list[tuple[Array, Array]]  # the nodes and θ at the start and after each iteration


class Uncertainty(NamedTuple):
    """Covariances for residuals of variance one. Flat directions get a huge variance."""

    theta: Array  # (q, q)
    flat: Mask  # (q,): the parameters that take part in a flat direction
    blocks: Array

    def joint(self) -> Array:
        """The covariance of each node together with θ: (segments, n + q, n + q)."""
        count, n, width = self.blocks.shape
        inverse = np.linalg.inv(self.blocks[:, :, :n])
        carry, own = -inverse @ self.blocks[:, :, n:-1], inverse @ inverse.transpose(0, 2, 1)
        joint = np.zeros((count + 1, width - n - 1, width - n - 1))
        joint[:, n:, n:] = self.theta
        for k in reversed(range(count)):
            mixed = carry[k] @ joint[k + 1]
            joint[k, :n, :n] = mixed @ carry[k].T + own[k]
            joint[k, :n, n:], joint[k, n:, :n] = mixed[:, n:], mixed[:, n:].T
        return joint[:-1]


class _Step(NamedTuple):
    """A step, and the augmented Lagrangian by which it is judged."""

    moves: Array
    theta: Array
    left: Array  # the gaps that the step should leave
    weight: float
    penalty: float
    slope: float
    curvature: float
    length: float  # squared, in the norm of the damping
    variance: float

    def merit(self, cost: float, gaps: Array) -> float:
        beyond = (gaps - self.left).ravel()
        return cost + float(
            beyond @ (self.weight**2 * self.left.ravel() + self.penalty / 2 * beyond)
        )


def solve(
    segments: Segments,
    nodes: Array,
    theta: Array,
    *,
    stiffness: float = math.inf,
    ratio: float = math.inf,
    damping: float = 1e-4,
    tolerance: float = 1e-6,
    iterations: int = 100,
) -> Solution:
    """Damped, constrained Gauss–Newton from the given nodes and parameters.

    A finite ``stiffness`` relaxes continuity to a penalty: at 1, a gap weighs as much as a
    segment's data. A finite ``ratio`` limits the factor by which a parameter changes in one step,
    and so keeps its sign. ``tolerance`` is a squared step, in standard errors.
    """
    path, here = [(nodes, theta)], segments.sweep(nodes, theta)
    if here is None:
        return Solution(nodes, theta, None, False, path)
    gaps = _gaps(segments, here, nodes)
    with np.errstate(all="ignore"):
        while len(path) <= iterations:
            box = _box(segments, theta, ratio)
            step = _step(segments, here, gaps, box, stiffness, damping)
            if not math.isfinite(step.slope + step.curvature):
                break
            if max(step.curvature, -step.slope) <= tolerance * step.variance:
                if stiffness < math.inf:
                    return Solution(nodes, theta, here, True, path)
                if damping > _LEAST_DAMPING:  # only an undamped step shows an optimum
                    damping = _LEAST_DAMPING
                    continue
                if np.abs(gaps).max() <= _CLOSED:
                    return Solution(nodes, theta, here, True, path)
            if not (found := _line_search(segments, nodes, theta, here, gaps, step)):
                break
            nodes, theta, here, gaps, share, gain = found
            path.append((nodes, theta))
            damping = _next_damping(damping, step, share, gain)
    return Solution(nodes, theta, here, False, path)


def uncertainty(segments: Segments, nodes: Array, sweep: Sweep) -> Uncertainty:
    """The covariance of the parameters and nodes at an optimum."""
    n, q = nodes.shape[1], len(segments.lower)
    sizes, balance = kernels.column_sizes(sweep.rows, sweep.links, segments.joined, segments.scale)
    sizes[n:][sizes[n:] == 0] = 1.0
    weight, gaps = balance * _rigid(len(nodes)), np.zeros_like(nodes)
    blocks, reduced = _eliminate(segments, sweep, gaps, weight, FLAT / 10 * sizes)
    _, values, directions = np.linalg.svd(reduced[:, :q] / sizes[n:])
    root = directions.T / values / sizes[n:, None]
    flat = (directions[values < FLAT] ** 2).sum(axis=0) > 1e-6
    return Uncertainty(root @ root.T, flat, blocks)


def _rigid(count: int) -> float:
    """The stiffness that stands for a constraint: gaps are left at about its inverse square."""
    return 1e6 * max(1.0, math.sqrt(count / 100))


def _gaps(segments: Segments, sweep: Sweep, nodes: Array) -> Array:
    return kernels.scaled_gaps(sweep.links, nodes, segments.joined, segments.scale)


def _box(segments: Segments, theta: Array, ratio: float) -> tuple[Array, Array]:
    """How far the parameters may move down and up."""
    down, up = segments.lower - theta, segments.upper - theta
    if ratio == math.inf:
        return down, up
    shrunk, grown = theta * (1 / ratio - 1), theta * (ratio - 1)
    np.maximum(down, np.minimum(shrunk, grown), out=down, where=theta != 0)
    np.minimum(up, np.maximum(shrunk, grown), out=up, where=theta != 0)
    return down, up


def _eliminate(
    segments: Segments, sweep: Sweep, gaps: Array, weight: float, damping: Array
) -> tuple[Array, Array]:
    _, first_row, joined, scale, *_ = segments
    return kernels.eliminate(
        sweep.rows, first_row, sweep.links, gaps, joined, scale, weight, damping
    )


def _step(
    segments: Segments,
    sweep: Sweep,
    gaps: Array,
    box: tuple[Array, Array],
    stiffness: float,
    damping: float,
) -> _Step:
    _, first_row, joined, scale, *_ = segments
    _, rows, links = sweep
    sizes, balance = kernels.column_sizes(rows, links, joined, scale)
    weight = balance * min(stiffness, _rigid(len(gaps)))
    blocks, reduced = _eliminate(segments, sweep, gaps, weight, math.sqrt(damping) * sizes)
    theta = kernels.bounded_step(reduced, *box)
    moves = kernels.node_steps(blocks, theta)
    change, squares, cross, moved = kernels.predict(
        rows, first_row, links, joined, scale, moves, theta
    )
    left, penalty = gaps + change, min(weight**2, _PENALTY * balance**2)
    closing = penalty * np.vdot(change, change)
    slope = cross + weight**2 * np.vdot(left, change) - closing
    scaled = moves * sizes[: len(scale)], theta * sizes[len(scale) :]
    length = np.vdot(scaled[0], scaled[0]) + scaled[1] @ scaled[1]
    variance = max(squares / max(len(rows), 1), segments.floor**2)
    return _Step(moves, theta, left, weight, penalty, slope, moved + closing, length, variance)


def _line_search(
    segments: Segments, nodes: Array, theta: Array, here: Sweep, gaps: Array, step: _Step
) -> tuple[Array, Array, Sweep, Array, float, float] | None:
    """The new point, the share of the step taken, and its gain as a share of the promised one."""
    before, share = step.merit(here.cost, gaps), 1.0
    # What numerical error alone can do to the cost.
    blur = 0.01 * segments.floor * math.sqrt(step.variance * len(here.rows)) + 1e-14 * abs(before)
    while share > 1e-5:
        moved = nodes + share * step.moves
        tried = np.minimum(np.maximum(theta + share * step.theta, segments.lower), segments.upper)
        shorter = 0.25
        if (sweep := segments.sweep(moved, tried)) is not None:
            opened = _gaps(segments, sweep, moved)
            change = step.merit(sweep.cost, opened) - before
            promised = share * step.slope + share**2 * step.curvature / 2
            if change <= 0.1 * promised + blur:
                return moved, tried, sweep, opened, share, change / promised
            if math.isfinite(change):  # the minimum of a parabola
                shorter = min(max(step.slope * share / (step.slope * share - change) / 2, 0.2), 0.6)
        share *= shorter
    return None


def _next_damping(damping: float, step: _Step, share: float, gain: float) -> float:
    """Less after a good step. After a poor one, enough to have shortened it as was needed."""
    if share == 1 and gain > 0.3:
        return max(damping * (0.1 if gain > 0.7 else 0.5), _LEAST_DAMPING)
    needed = step.curvature / step.length * min(1 / share - 0.5, 10.0)
    return min(max(2 * damping, 0.1 * needed), 1e4)
