"""Bock's multiple shooting, for any deterministic system that runs in segments.

Each segment starts from a node of its own. Gauss–Newton steps fit the data while the gaps between
segments enter as linearised constraints, so the path may be broken until the end.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.fitting import shooting_kernels as kernels

FLAT = 1e-6  # a direction in which the residuals change less than this, relatively, is flat
_LEAST_DAMPING = FLAT**2
_CORRECTIONS = 3  # of a step that fails, before it is shortened
_CLOSED = 1e-5  # a gap that counts as closed, relative to its state's scale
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
    scale: Array  # (n,) or (segments, n): each state's typical variation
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

    root: Array  # (q, q): θ's covariance is this times its transpose
    flat: Mask  # (q,): the parameters that take part in a flat direction
    blocks: Array

    @property
    def theta(self) -> Array:
        """The covariance of θ."""
        return self.root @ self.root.T

    def joint(self) -> Array:
        """The covariance of each node together with θ: (segments, n + q, n + q).

        What θ contributes is carried as a root: under chaos its square would lose every digit.
        """
        count, n, width = self.blocks.shape
        inverse = np.linalg.inv(self.blocks[:, :, :n])
        carry = -inverse @ self.blocks[:, :, n:-1]
        roots = np.zeros((count + 1, width - n - 1, len(self.root)))
        roots[:, n:] = self.root
        own = np.append(inverse @ inverse.mT, np.zeros((1, n, n)), axis=0)
        for k in reversed(range(count)):
            roots[k, :n] = carry[k] @ roots[k + 1]
            own[k] += carry[k, :, :n] @ own[k + 1] @ carry[k, :, :n].T
        joint = roots @ roots.mT
        joint[:, :n, :n] += own
        return joint[:-1]


class _Step(NamedTuple):
    """A step, and the augmented Lagrangian by which it is judged."""

    moves: Array
    theta: Array
    left: Array  # the gaps that the step should leave
    penalty: float
    slope: float
    curvature: float
    length: float  # squared, in the norm of the damping
    variance: float
    sizes: Array  # how strongly each θ acts
    weight: float  # of a gap
    bend: Array | float  # the correction of θ that the whole step is expected to need

    def merit(self, at: "_Point") -> float:
        return at.sweep.cost + kernels.gap_cost(at.gaps, self.left, self.weight, self.penalty)


class _Point(NamedTuple):
    nodes: Array
    theta: Array
    sweep: Sweep
    gaps: Array  # scaled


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
    segments = segments._replace(scale=segments.scale + np.zeros_like(nodes))
    path, here = [(nodes, theta)], _point(segments, nodes, theta)
    if here is None:
        return Solution(nodes, theta, None, False, path)
    costs, rigid = [here.sweep.cost], stiffness == math.inf
    newton, previous = partial(_step, segments, stiffness, ratio), None
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            step = newton(damping, here)
            if not math.isfinite(step.slope + step.curvature):
                break
            negligible = tolerance * step.variance + len(here.sweep.rows) * segments.floor**2
            small = max(step.curvature, -step.slope) <= negligible
            if small and rigid and damping > _LEAST_DAMPING:
                damping = _LEAST_DAMPING  # only an undamped step shows an optimum
                continue
            # At a fold or on an endless ridge, steps keep promising what the cost never gives.
            level = len(costs) > _PATIENCE and np.ptp(costs[-_PATIENCE:]) <= 100 * negligible
            if (small or level) and (not rigid or _closed(segments, here.gaps, step)):
                return Solution(*here[:3], True, path)
            costs.append(here.sweep.cost)
            # Between the stiffness along this step and that of the stiffest direction, which is 1.
            across = max(damping, math.sqrt(step.curvature / (step.length or 1.0)))
            if previous is not None and len(nodes) == 1:
                step = step._replace(bend=_bend(step, previous, here.theta - path[-2][1]))
            previous = None
            if found := _line_search(segments, here, step, partial(newton, across)):
                here, share, gain = found
                path.append((here.nodes, here.theta))
                damping, previous = _next_damping(damping, step, share, gain), share * step.theta
            elif damping < 1:
                damping = max(1e3 * damping, 1e-8)
            else:
                break
    return Solution(*here[:3], False, path)


def uncertainty(segments: Segments, nodes: Array, sweep: Sweep) -> Uncertainty:
    """The covariance of the parameters and nodes at an optimum."""
    (_, rows, links), (_, first_row, joined, *_) = sweep, segments
    gaps = np.zeros_like(nodes)
    problem = rows, first_row, links, gaps, joined, segments.scale + gaps
    blocks, reduced, sizes, *_ = kernels.eliminate(*problem, _rigid(len(nodes)), FLAT / 10)
    _, values, directions = np.linalg.svd(reduced[:, :-1] / sizes)
    root = directions.T / values / sizes[:, None]
    flat = (directions[values < FLAT] ** 2).sum(axis=0) > 1e-6
    return Uncertainty(root, flat, blocks)


def _rigid(count: int) -> float:
    """The stiffness that stands for a constraint: gaps are left at about its inverse square."""
    return 1e6 * max(1.0, math.sqrt(count / 100))


def _closed(segments: Segments, gaps: Array, step: _Step) -> bool:
    """Whether the gaps are small, and closing them would not change the cost."""
    owed = step.weight**2 * abs(np.vdot(step.left, gaps - step.left))
    blur = segments.floor * math.sqrt(step.variance * segments.first_row[-1])
    return bool(np.abs(gaps).max() <= _CLOSED and owed <= 1e-4 * step.variance + 3 * blur)


def _point(segments: Segments, nodes: Array, theta: Array) -> _Point | None:
    theta = np.minimum(np.maximum(theta, segments.lower), segments.upper)
    if (sweep := segments.sweep(nodes, theta)) is None:
        return None
    gaps = kernels.scaled_gaps(sweep.links, nodes, segments.joined, segments.scale)
    return _Point(nodes, theta, sweep, gaps)


def _step(segments: Segments, stiffness: float, ratio: float, damping: float, at: _Point) -> _Step:
    _, first_row, joined, scale, lower, upper, floor = segments
    problem = at.sweep.rows, first_row, at.sweep.links, at.gaps, joined, scale
    stiffness = float(min(stiffness, _rigid(len(joined))))
    _, _, sizes, _, weight = solved = kernels.eliminate(*problem, stiffness, math.sqrt(damping))
    *found, variance = kernels.newton_step(*problem, *solved, at.theta, lower, upper, float(ratio))
    return _Step._make((*found, max(variance, floor**2), sizes, weight, 0.0))


def _bend(step: _Step, planned: Array, taken: Array) -> Array | float:
    """The last step's correction, scaled to this one. A long path in one piece bends steadily."""
    weighted = planned * step.sizes**2
    length = weighted @ planned
    return (taken - planned) * (weighted @ step.theta / length) ** 2 if length > 0 else 0.0


def _line_search(
    segments: Segments, here: _Point, step: _Step, newton: Callable[[_Point], _Step]
) -> tuple[_Point, float, float] | None:
    """The new point, the share of the step taken, and its gain as a share of the promised one."""
    before, share = step.merit(here), 1.0
    # What numerical error alone can do to the cost.
    blur = 0.01 * segments.floor * math.sqrt(step.variance * len(here.sweep.rows))
    blur += 1e-14 * abs(before)
    while share > 1e-4:
        falling, change = share * step.slope, math.inf
        promised = falling + share**2 * step.curvature / 2
        for trial in _trials(segments, here, step, share, newton):
            if not (latest := step.merit(trial) - before) < change:
                break
            change = latest
            if change <= 0.1 * promised + blur:
                return trial, share, change / promised if promised else 1.0
        # To the minimum of a parabola.
        share *= min(max(falling / (falling - change) / 2, 0.25), 0.6) if change > falling else 0.25
    return None


def _trials(
    segments: Segments, here: _Point, step: _Step, share: float, newton: Callable[[_Point], _Step]
) -> Iterator[_Point]:
    """A share of the step, and then heavily damped steps from where it ends.

    These return to the floor of a curved valley without moving along it, so a step can be long.
    """
    theta = here.theta + share * step.theta + share**2 * step.bend
    trial = _point(segments, here.nodes + share * step.moves, theta)
    for _ in range(_CORRECTIONS):
        if trial is None:
            return
        yield trial
        back = newton(trial)
        if not back.length < step.length * share**2:  # the natural monotonicity test
            return
        trial = _point(segments, trial.nodes + back.moves, trial.theta + back.theta)
    if trial:
        yield trial


def _next_damping(damping: float, step: _Step, share: float, gain: float) -> float:
    """Less after a good step. After a poor one, enough to have shortened it as was needed."""
    if share == 1 and gain > 0.3:
        return max(damping * (0.1 if gain > 0.7 else 0.5), _LEAST_DAMPING)
    needed = step.curvature / (step.length or 1.0) * min(1 / share - 0.5, 10.0)
    return min(max(2 * damping, 0.1 * needed), 1e4)
