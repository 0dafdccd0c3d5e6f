"""Maximum likelihood for the state space model, order by order."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.filters import kalman, kalman_score
from noisydyn.fitting.errors import covariance
from noisydyn.fitting.optimize import Optimum, Score, maximize
from noisydyn.linear import starts
from noisydyn.linear.poles import STEP, neighbours
from noisydyn.linear.sections import Layout
from noisydyn.linear.starts import Point

_SEARCHED = 2**16  # samples of one channel on which starts and orders are compared
_SECANTS = 4
_NEAR = 2.0  # a step that gains less log-likelihood than this measures the local curvature
_HEAT = 6  # iterations that every start gets; then only the best goes on
_BEHIND = 100.0  # log-likelihood that the order below is not expected to make up
_COUPLING_GAIN = 3.0  # log-likelihood that coupling must add, since it blurs what a mode is


class Solution(NamedTuple):
    """Where a search ended."""

    layout: Layout
    optimum: Optimum

    @property
    def point(self) -> Point:
        """The parameters with their meaning."""
        return Point(self.layout, self.optimum.x)

    @property
    def value(self) -> float:
        """The log-likelihood of the standardised data."""
        return self.optimum.value if math.isfinite(self.optimum.value) else -math.inf

    def is_exact(self, count: int) -> bool:
        """Whether only the limit on relaxation times keeps ``count`` samples from a perfect fit."""
        poles, low, high = (
            self.layout.split(x)[0][:, 0] for x in (self.point.x, *self.layout.bounds)
        )
        return self.value > 4 * count and bool(np.any((poles <= low) | (poles >= high)))


def with_secants(score: Callable[[Array], Score]) -> Callable[[Array], Score]:
    """``score``, with its information corrected by how the gradient changed over the last steps.

    Where the model is not quite right, as with any real recording, Fisher's information is not the
    curvature, and scoring crawls. The corrections are those of BFGS, damped as Powell's.
    """
    path: list[tuple[float, Array, Array]] = []

    def corrected(x: Array) -> Score:
        value, gradient, information = score(x)
        if not math.isfinite(value + information.sum()) or (path and value <= path[-1][0]):
            return value, gradient, information
        path.append((value, x, gradient))
        for (old, start, slope), (new, end, later) in itertools.pairwise(path[-_SECANTS - 1 :]):
            step, change = end - start, slope - later
            expected = information @ step
            curvature, found = step @ expected, step @ change
            if new - old < _NEAR and curvature > 1e-12:
                if found < 0.2 * curvature:
                    change = expected + (change - expected) * (
                        0.8 * curvature / (curvature - found)
                    )
                information = information + change[:, None] * (change / (step @ change))
                information -= expected[:, None] * (expected / curvature)
        return value, gradient, information

    return corrected


def richest_part(z: Array) -> slice:
    """The stretch to search on: of those with the most valid samples, the one whose variance is
    nearest to the whole record's."""
    size = max(_SEARCHED // z.shape[1] ** 2, 2**12)  # a score's cost grows so with the channels
    if len(z) <= 1.5 * size:
        return slice(None)

    def merit(part: slice) -> tuple[float, float]:
        valid = np.mean(~np.isnan(z[part]), axis=0).min()
        return round(valid, 1), -abs(math.log(np.nanvar(z[part]) + 1e-300)) if valid else -math.inf

    firsts = np.linspace(0, len(z) - size, 2 * len(z) // size).astype(int)
    return max((slice(start, start + size) for start in firsts), key=merit)


class Search:
    """Standardised channels ``y`` and inputs ``u``. ``prepare`` improves a start, as EM does."""

    def __init__(
        self,
        y: Array,
        u: Array | None = None,
        prepare: Callable[["Search", Point], Point] | None = None,
    ) -> None:
        self.y, self.u, self.prepare = y, np.zeros((len(y), 0)) if u is None else u, prepare

    def orders(self, length: int) -> Iterator[Solution]:
        """The best model of order 0, 1, 2 and so on. The likelihood never falls.

        ``length`` is that of the whole record, of which ``y`` may be a part.
        """
        floor = starts.spectral_floor(self.y)
        empty = Layout(0, self.y.shape[1], self.u.shape[1], length, floor)
        best = [self.climb(starts.white(empty, self.y))]
        free = best.copy()  # with independent sections
        while True:
            yield best[-1]
            free.append(self._race(self._next_starts(free[-2:])))
            best.append(self._with_coupling(free[-1], best[-2:]))

    def climb(self, start: Point, iterations: int = 200, tolerance: float = 1e-3) -> Solution:
        """The optimum nearest to a start."""
        lower, upper = start.layout.bounds
        limits = {"lower": lower, "upper": upper, "iterations": iterations, "tolerance": tolerance}
        return Solution(
            start.layout,
            maximize(with_secants(partial(self.score, start.layout)), start.x, **limits),
        )

    def score(self, layout: Layout, x: Array) -> Score:
        """The log-likelihood with its gradient and information."""
        return kalman_score.score(layout.systems(neighbours(x)), self.y, self.u, STEP)

    def undriven(self, point: Point) -> tuple[kalman.Plant, Array]:
        """The model without its inputs, and the data without their effect."""
        A, Q, C, R, B, D = (matrix[0] for matrix in point.layout.systems(point.x[None])[:6])
        y = self.y
        if B.shape[1]:
            y = y - kalman.respond(A, B, C, self.u, np.zeros(len(A))) - self.u @ D.T
        return kalman.Plant(A, Q, C, R, kalman.stationary_covariance(A, Q + B @ B.T)), y

    def _next_starts(self, lower: list[Solution]) -> list[Point]:
        """A relaxator more than the last order, an oscillator more than the one before, or neither."""
        last, points = lower[-1].point, []
        if last.layout.order % 2 == 0:
            points += [starts.with_single(last, bump) for bump in self._bumps(last, at_ends=True)]
        if len(lower) == 2:
            before = lower[0].point
            points += [starts.with_pair(before, b) for b in self._bumps(before, at_ends=False)]
        return [*points, starts.padded(last)]

    def _race(self, points: list[Point]) -> Solution:
        """The best of the starts. The last is as good as a model that was fitted before."""
        *fresh, nested = points
        if self.prepare:
            fresh = [
                point if point.layout.coupled else self.prepare(self, point) for point in fresh
            ]
        runs = [self.climb(point, _HEAT) for point in fresh]
        lead = max((run.value for run in runs), default=-math.inf)
        runs.append(self.climb(nested, 0))
        if runs[-1].value > lead - _BEHIND:
            runs[-1] = self.climb(nested, _HEAT)
        best, *others = sorted(runs, key=lambda run: -run.value)
        best = self._settle(best)
        for run in others:
            if not run.optimum.converged and run.value + 2 * self._promise(run) > best.value + 1:
                best = max(best, self._settle(run), key=lambda run: run.value)
        return best

    def _settle(self, solution: Solution) -> Solution:
        """Climb on for as long as that could change which order wins."""
        for _ in range(8):
            if solution.optimum.converged:
                break
            before, solution = solution, self.climb(solution.point, 2 * _HEAT)
            if not solution.value > before.value + 0.1:
                break
        return solution

    def _with_coupling(self, free: Solution, lower: list[Solution]) -> Solution:
        """Independent sections, unless the data clearly ask for a spectrum beyond their reach."""
        if not free.layout.by_variance or free.layout.order < 3:
            return free
        held_back = self._promise(free, any_weights=True) > _COUPLING_GAIN
        points = [starts.coupled(free.point)] if held_back else []
        if any(each.layout.coupled for each in lower):
            points += [point for point in self._next_starts(lower) if point.layout.coupled]
        if not points:
            return free
        best = self._race(points)
        needed = _COUPLING_GAIN if free.value >= lower[-1].value else 0.0
        return best if best.value > free.value + needed else free

    def _promise(self, solution: Solution, any_weights: bool = False) -> float:
        """What a Newton step would gain; with ``any_weights``, if those had no bounds."""
        if solution.value == -math.inf:
            return 0.0
        layout, x = solution.point
        _, gradient, information = self.score(layout, x)
        held = (x <= layout.bounds[0]) | (x >= layout.bounds[1])
        layout.split(held)[0][:, 1] &= not any_weights
        gradient, information = gradient[~held], information[np.ix_(~held, ~held)]
        return float(
            gradient @ covariance(information + 1e-3 * np.eye(len(gradient))) @ gradient / 2
        )

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return starts.fourier(self.y)

    def _bumps(self, point: Point, at_ends: bool) -> list[starts.Bump]:
        residuals = self._coefficients
        if point.layout.order or point.layout.inputs:
            plant, y = self.undriven(point)
            run = kalman.kalman_filter(plant, y, np.zeros(y.shape[1]), keep=1)
            # Without any noise, rounding can leave a variance below zero.
            variances = np.where(run.variances > 0, run.variances, np.nan)
            residuals = starts.fourier(run.errors / np.sqrt(variances))
        return starts.find_bumps(self._coefficients, residuals, 2 - at_ends, at_ends=at_ends)
