"""Maximum likelihood for the state space model, order by order."""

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

_SEARCHED = 2**17  # samples on which starts and orders are compared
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


def richest_part(z: Array) -> slice:
    """The stretch to search on: of those with the most valid samples, the one whose variance is
    nearest to the whole record's."""
    if len(z) <= _SEARCHED:
        return slice(None)

    def merit(part: slice) -> tuple[float, float]:
        valid = np.mean(~np.isnan(z[part]), axis=0).min()
        return round(valid, 1), -abs(math.log(np.nanvar(z[part]) + 1e-300)) if valid else -math.inf

    firsts = np.linspace(0, len(z) - _SEARCHED, 2 * len(z) // _SEARCHED).astype(int)
    return max((slice(start, start + _SEARCHED) for start in firsts), key=merit)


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
            start.layout, maximize(partial(self.score, start.layout), start.x, **limits)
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
        first = self.climb(nested, 1)
        runs.append(self.climb(first.point, _HEAT) if first.value > lead - _BEHIND else first)
        return self._settle(max(runs, key=lambda run: run.value))

    def _settle(self, solution: Solution) -> Solution:
        """Climb on for as long as that could change which order wins."""
        for _ in range(20):
            if solution.optimum.converged:
                break
            before, solution = solution, self.climb(solution.point, 2 * _HEAT)
            if not solution.value > before.value + 0.05:
                break
        return solution

    def _with_coupling(self, free: Solution, lower: list[Solution]) -> Solution:
        """Independent sections, unless the data clearly ask for a spectrum beyond their reach."""
        if not free.layout.by_variance or free.layout.order < 3:
            return free
        points = [starts.coupled(free.point)] if self._is_held_back(free) else []
        if any(each.layout.coupled for each in lower):
            points += [point for point in self._next_starts(lower) if point.layout.coupled]
        if not points:
            return free
        best = self._race(points)
        return free if free.value >= max(best.value - _COUPLING_GAIN, lower[-1].value) else best

    def _is_held_back(self, solution: Solution) -> bool:
        """The score test of the bounds on the sections' weights."""
        layout, x = solution.point
        _, gradient, information = self.score(layout, x)
        held = (x <= layout.bounds[0]) | (x >= layout.bounds[1])
        layout.split(held)[0][:, 1] = False
        gradient, information = gradient[~held], information[np.ix_(~held, ~held)]
        return bool(gradient @ covariance(information) @ gradient > 2 * _COUPLING_GAIN)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return starts.fourier(self.y)

    def _bumps(self, point: Point, at_ends: bool) -> list[starts.Bump]:
        residuals = self._coefficients
        if point.layout.order or point.layout.inputs:
            plant, y = self.undriven(point)
            run = kalman.kalman_filter(plant, y, np.zeros(y.shape[1]), keep=1)
            residuals = starts.fourier(run.errors / np.sqrt(run.variances))
        return starts.find_bumps(self._coefficients, residuals, 2 - at_ends, at_ends=at_ends)
