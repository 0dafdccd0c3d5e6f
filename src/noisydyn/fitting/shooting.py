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
_PATIENCE = 12  # steps that leave the cost where it was, after which it is at its optimum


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
    """Where a search ended. ``converged`` means that no step would gain anything."""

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
        return cost + kernels.gap_cost(gaps, self.left, self.weight, self.penalty)


def solve(
    segments: Segments,
    nodes: Array,
    theta: Array,
    *,
    stiffness: float = math.inf,
    ratio: float = math.inf,
    damping: float = 1e-4,
    tolerance: float = 1e-5,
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
    gaps, costs = _gaps(segments, here, nodes), [here.cost]
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            step = _step(segments, here, gaps, theta, stiffness, ratio, damping)
            if not math.isfinite(step.slope + step.curvature):
                break
            negligible = tolerance * step.variance + len(here.rows) * segments.floor**2
            small = max(step.curvature, -step.slope) <= negligible
            if small and stiffness == math.inf and damping > _LEAST_DAMPING:
                damping = _LEAST_DAMPING  # only an undamped step shows an optimum
                continue
            # At a fold or on an endless ridge, steps keep promising what the cost never gives.
            level = len(costs) > _PATIENCE and np.ptp(costs[-_PATIENCE:]) <= 100 * negligible
            if (small or level) and (stiffness < math.inf or np.abs(gaps).max() <= _CLOSED):
                return Solution(nodes, theta, here, True, path)
            costs.append(here.cost)
            if found := _line_search(segments, nodes, theta, here, gaps, step):
                nodes, theta, here, gaps, share, gain = found
                path.append((nodes, theta))
                damping = _next_damping(damping, step, share, gain)
            elif damping < 1:
                damping = max(1e3 * damping, 1e-8)
            else:
                break
    return Solution(nodes, theta, here, False, path)


def uncertainty(segments: Segments, nodes: Array, sweep: Sweep) -> Uncertainty:
    """The covariance of the parameters and nodes at an optimum."""
    n, q = nodes.shape[1], len(segments.lower)
    sizes, balance = kernels.column_sizes(sweep.rows, sweep.links, segments.joined, segments.scale)
    sizes[n:][sizes[n:] == 0] = 1.0
    weight, gaps = balance * _rigid(len(nodes)), np.zeros_like(nodes)
    problem = sweep.rows, segments.first_row, sweep.links, gaps, segments.joined, segments.scale
    blocks, reduced = kernels.eliminate(*problem, weight, FLAT / 10 * sizes)
    _, values, directions = np.linalg.svd(reduced[:, :q] / sizes[n:])
    root = directions.T / values / sizes[n:, None]
    flat = (directions[values < FLAT] ** 2).sum(axis=0) > 1e-6
    return Uncertainty(root @ root.T, flat, blocks)


def _rigid(count: int) -> float:
    """The stiffness that stands for a constraint: gaps are left at about its inverse square."""
    return 1e6 * max(1.0, math.sqrt(count / 100))


def _gaps(segments: Segments, sweep: Sweep, nodes: Array) -> Array:
    return kernels.scaled_gaps(sweep.links, nodes, segments.joined, segments.scale)


def _step(
    segments: Segments,
    sweep: Sweep,
    gaps: Array,
    theta: Array,
    stiffness: float,
    ratio: float,
    damping: float,
) -> _Step:
    stiffness = min(stiffness, _rigid(len(gaps)))
    problem = sweep.rows, segments.first_row, sweep.links, gaps, segments.joined, segments.scale
    box = theta, segments.lower, segments.upper, float(ratio)
    *found, variance = kernels.newton_step(*problem, *box, float(stiffness), damping)
    return _Step._make((*found, max(variance, segments.floor**2)))


def _line_search(
    segments: Segments, nodes: Array, theta: Array, here: Sweep, gaps: Array, step: _Step
) -> tuple[Array, Array, Sweep, Array, float, float] | None:
    """The new point, the share of the step taken, and its gain as a share of the promised one."""
    before, share = step.merit(here.cost, gaps), 1.0
    # What numerical error alone can do to the cost.
    blur = 0.01 * segments.floor * math.sqrt(step.variance * len(here.rows)) + 1e-14 * abs(before)
    while share > 1e-4:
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
