"""Maximum likelihood for the state space model, order by order."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from noisydyn.core.types import Array
from noisydyn.filters import kalman, kalman_score
from noisydyn.fitting.ascent import Ascent
from noisydyn.fitting.errors import STEP, neighbours
from noisydyn.fitting.optimize import Score
from noisydyn.linear import starts
from noisydyn.linear.sections import Layout
from noisydyn.linear.starts import Point

_SEARCHED = 2**16  # samples of one channel on which starts and orders are compared
_HEAT = 5  # iterations that every start gets; then only those go on that could still win
_ROUNDS = 20
_HOPELESS = 100.0  # log-likelihood that the order below is not expected to make up
_PLAIN = 15.0  # a gain in log-likelihood that is no chance
_COUPLING_GAIN = 3.0  # log-likelihood that coupling must add, since it blurs what a mode is


class Solution(Ascent):
    """A climb, with what its parameters mean."""

    def __init__(self, search: "Search", start: Point) -> None:
        self.layout = start.layout
        super().__init__(partial(search.score, start.layout), start.x, *start.layout.bounds)

    @property
    def point(self) -> Point:
        """The parameters with their meaning."""
        return Point(self.layout, self.x)

    def promise_of_coupling(self) -> float:
        """The score test: what a Newton step would gain if the weights had no bounds."""
        lower, upper = self.lower.copy(), self.upper.copy()
        self.layout.split(lower)[0][:, 1], self.layout.split(upper)[0][:, 1] = -np.inf, np.inf
        return self.newton(lower, upper)[1]

    def is_exact(self, count: int) -> bool:
        """Whether only the limit on relaxation times keeps ``count`` samples from a perfect fit."""
        poles, low, high = (
            self.layout.split(x)[0][:, 0] for x in (self.point.x, *self.layout.bounds)
        )
        return self.value > 4 * count and bool(np.any((poles <= low) | (poles >= high)))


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

    def climb(self, start: Point, iterations: int = 200) -> Solution:
        """The optimum nearest to a start."""
        solution = Solution(self, start)
        solution.climb(iterations)
        return solution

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
        """The last order with a relaxator, or with another section in its relaxator's place; the
        one before with an oscillator; and the last padded."""
        last, points = lower[-1].point, []
        if last.layout.order % 2 == 0:
            points += [starts.with_single(last, bump) for bump in self._bumps(last, at_ends=True)]
        if len(lower) == 2:
            before = lower[0].point
            points += [starts.with_pair(before, b) for b in self._bumps(before, at_ends=False)]
        if last.layout.order % 2 and not last.layout.coupled:
            points += self._for_the_relaxator(last, lower[-1].value - lower[0].value)
        return [*points, starts.padded(last)]

    def _for_the_relaxator(self, point: Point, gained: float) -> list[Point]:
        """A relaxator that ``gained`` much may only stand in for an oscillator, or for two."""
        if gained < _PLAIN:
            return []
        points, bump = [], self._bumps(point, at_ends=False)[0]
        if bump.evidence > _PLAIN and point.layout.order > 1:
            points.append(starts.with_pair(starts.without_single(point), bump))
        rival = _HOPELESS if point.layout.order > 1 else _PLAIN  # an oscillator that would win
        if bump.evidence < rival and point.layout.by_variance:
            points.append(starts.with_single_split(point))
        return points

    def _race(self, points: list[Point]) -> Solution:
        """The best of the starts. The last is as good as a model that was fitted before."""
        *fresh, nested = points
        if self.prepare:
            fresh = [
                point if point.layout.coupled else self.prepare(self, point) for point in fresh
            ]
        runs = [*(self.climb(point, _HEAT) for point in fresh), Solution(self, nested)]
        behind = max(run.value for run in runs) - runs[-1].value
        racing = runs[:-1] if behind > _HOPELESS else runs
        for _ in range(_ROUNDS):
            lead, before = max(run.value for run in runs), [run.value for run in racing]
            for run in racing:
                if run.value == lead or run.value + 3 * run.promise > lead:
                    run.climb(_HEAT)
            racing = [
                run for run, old in zip(racing, before, strict=True) if run.value > old + 0.05
            ]
        return max(runs, key=lambda run: run.value)

    def _with_coupling(self, free: Solution, lower: list[Solution]) -> Solution:
        """Independent sections, unless the data clearly ask for a spectrum beyond their reach."""
        if not free.layout.by_variance or free.layout.order < 3:
            return free
        held_back = free.promise_of_coupling() > _COUPLING_GAIN
        points = [starts.coupled(free.point)] if held_back else []
        if any(each.layout.coupled for each in lower):
            points += [point for point in self._next_starts(lower) if point.layout.coupled]
        if not points:
            return free
        best = self._race(points)
        if not best.converged:
            best = max(best, self._race([starts.regrouped(best.point)]), key=lambda run: run.value)
        needed = _COUPLING_GAIN if free.value >= lower[-1].value else 0.0
        return best if best.value > free.value + needed else free

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return starts.fourier(self.y)

    def _bumps(self, point: Point, at_ends: bool) -> list[starts.Bump]:
        residuals = self._coefficients
        if point.layout.order or point.layout.inputs:
            plant, y = self.undriven(point)
            run = kalman.kalman_filter(plant, y, np.zeros(y.shape[1]), kalman.Keep.ERRORS)
            # Without any noise, rounding can leave a variance below zero.
            variances = np.where(run.variances > 0, run.variances, np.nan)
            residuals = starts.fourier(run.errors / np.sqrt(variances))
        return starts.find_bumps(self._coefficients, residuals, 2 - at_ends, at_ends=at_ends)
