"""The fit of equations to experiments, as a problem for the shooting solver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.equations import System, steppers
from noisydyn.fitting import shooting
from noisydyn.fitting.unknowns import Unknowns
from noisydyn.ode import noise
from noisydyn.ode.course import Course
from noisydyn.ode.experiments import ODERecord
from noisydyn.ode.samples import Samples

FEWEST_NODES = 20  # enough for a mode that grows by e⁶⁰ over the record
ROUGH = 1e-4  # the integrator's tolerance while the path is still broken
_SHARE, _LOOSEST, _TIGHTEST = 1e-5, 1e-6, 1e-11  # then: its share of the noise, and its limits
_SHORT = 200  # samples, beyond which it tightens
_ROUNDS = 60  # of noise levels and parameters in turn


class Task(NamedTuple):
    """What is to be fitted."""

    system: System
    records: tuple[ODERecord, ...]
    unknowns: Unknowns
    samples: Samples


@dataclass(frozen=True, eq=False)
class Outcome:
    """A continuous path fitted under the full noise model, or the failure to get one."""

    problem: "Problem"
    solution: shooting.Solution
    levels: Array  # of each observable's noise
    predicted: Array
    log_likelihood: float  # -inf unless the path is continuous

    @cached_property
    def pattern(self) -> tuple[float, float]:
        """What the path leaves unexplained: see ``Samples.pattern``."""
        return self.problem.task.samples.pattern(self.predicted, self.levels)


class _Shot(NamedTuple):
    """One run of all segments."""

    key: tuple[bytes, bytes, float]  # the nodes, θ and the tolerance
    rows: Array
    links: Array
    steps: float


class Problem:
    """A task with its nodes placed. It counts the integrator's work, so that a search can end."""

    def __init__(self, task: Task, node_times: Sequence[Array]) -> None:
        system, records, unknowns, samples = self.task = task
        self.node_times, self.courses, self._parts = node_times, [], []
        self.edges = np.cumsum([0, *map(len, node_times)])
        for index, (record, nodes) in enumerate(zip(records, node_times, strict=True)):
            own = samples.of(index)
            course = Course(system, record, unknowns, nodes, samples.times[own], samples.picks[own])
            self.courses.append(course)
            self._parts.append((course, own, slice(self.edges[index], self.edges[index + 1])))
        firsts = [course.first_row + own.start for course, own, _ in self._parts]
        self.first_row = np.concatenate([*firsts, [len(samples.y)]])
        self.joined = np.ones(self.edges[-1], bool)
        self.joined[self.edges[1:] - 1] = False
        self.n, self.width = course.n, course.n + len(unknowns.names) + 1
        self.lower, self.upper = unknowns.lower, unknowns.upper
        self.scale, self._held = np.ones(self.n), np.zeros(self.n, bool)
        self.measured, self._shares = self._measure()
        # One step's cost grows with the sensitivities that it carries.
        self.step_cost = 20 + self.n * (1 + self.n + len(system.parameters))
        stops = sum(len(course.plan.times) for course in self.courses)
        self._most = self._budget = 100 * stops + 3e7 / self.step_cost
        # The work that one search deserves: some seconds, and more for a long record.
        self.fair_work = 2e8 * math.sqrt(self.step_cost) + 1000 * stops * self.step_cost
        self.work, self.limit, self.status = 0.0, self.fair_work, steppers.FINISHED
        self._latest: _Shot | None = None

    def _measure(self) -> tuple[Array, Array]:
        """The nodes as the data show them, NaN for a hidden state, and their share of its scale.

        Under relative noise a gap must be small against the data nearby, over many decades.
        """
        system, _, _, samples = self.task
        nodes = np.full((len(self.joined), self.n), np.nan)
        shares = np.ones_like(nodes)
        for (_, own, part), at in zip(self._parts, self.node_times, strict=True):
            for state, observable in system.measured.items():
                if not (chosen := samples.picks[own] == observable).any():
                    continue
                times, y = samples.times[own][chosen], samples.y[own][chosen]
                window = np.ones(1 + 2 * min(len(y) // max(len(at), FEWEST_NODES) // 3, 25))
                smooth = np.convolve(y, window, "same") / np.convolve(1 + 0 * y, window, "same")
                nodes[part, state] = np.interp(at, times, smooth)
                if samples.kinds[observable] in (noise.PROPORTIONAL, noise.LOGNORMAL):
                    shares[part, state] = (
                        np.interp(at, times, np.abs(y)) / samples.spreads[observable]
                    )
        return nodes, shares

    def shoot(
        self, nodes: Array, theta: Array, tolerance: float, carried: Mask | None = None
    ) -> tuple[Array, Array] | None:
        """The predictions and the segments' ends with their slopes; None if they can't be had.

        Each stage of a fit begins where the last one ended, so the latest run is kept.
        """
        key, shot = (nodes.tobytes(), theta.tobytes(), tolerance), self._latest
        if shot is None or shot.key != key or carried is not None:
            shot = self._latest = self._run(nodes, theta, tolerance, carried)
        if shot is None:
            return None
        self._budget = min(30 * shot.steps + 5000, self._most)  # a wild trial must not take long
        return shot.rows.copy(), shot.links

    def _run(
        self, nodes: Array, theta: Array, tolerance: float, carried: Mask | None
    ) -> _Shot | None:
        rows = np.empty((self.first_row[-1], self.width))
        links, steps = np.empty((len(nodes), self.n, self.width)), 0.0
        carried = self._held if carried is None else carried
        for course, samples, own in self._parts:
            self.status, taken = course.shoot(
                nodes[own],
                theta,
                carried,
                tolerance,
                self._budget - steps,
                rows[samples],
                links[own],
            )
            steps += taken
            self.work += (taken + 200) * self.step_cost
            if self.status != steppers.FINISHED:
                return None
        return _Shot((nodes.tobytes(), theta.tobytes(), tolerance), rows, links, steps)

    def rough(self, errors: Array) -> shooting.Segments:
        """The solver's view while the path is broken, under Gaussian noise of these sizes."""
        samples = self.task.samples
        floor = 0.1 * ROUGH * float((samples.spreads[samples.picks] / errors).min())
        return self._segments(0 * samples.kind_of, errors, ROUGH, floor)

    def exact(self, levels: Array) -> shooting.Segments:
        """The solver's view under the full noise model."""
        samples, (tolerance, floor) = self.task.samples, self.accuracy(levels)
        return self._segments(samples.kind_of, samples.each_level(levels), tolerance, floor)

    def accuracy(self, levels: Array) -> tuple[float, float]:
        """A tolerance far below the relative noise, and the error it leaves in a residual."""
        samples = self.task.samples
        each = np.where(samples.kind_of < noise.COUNT, samples.each_level(levels), 0.01)
        quietest = float((each / samples.sizes[samples.picks]).min())
        quietest = quietest if quietest > 0 else 1.0
        # Errors add up along the record, and faster in a path that never forgets its start.
        longer = math.sqrt(
            max(len(each) / _SHORT, 1) * max(len(each) / len(self.joined) / _SHORT, 1)
        )
        wanted = max(min(_SHARE * quietest, _LOOSEST) / longer, _TIGHTEST)
        tolerance = 2.0 ** round(math.log2(wanted))  # so that a like level can reuse the last run
        return tolerance, 3 * tolerance / quietest

    def _segments(
        self, kinds: Array, levels: Array, tolerance: float, floor: float
    ) -> shooting.Segments:
        self._budget, sweep = self._most, partial(self._sweep, kinds, levels, tolerance)
        scale = self.scale * self._shares
        return shooting.Segments(
            sweep, self.first_row, self.joined, scale, self.lower, self.upper, floor
        )

    def _sweep(
        self, kinds: Array, levels: Array, tolerance: float, nodes: Array, theta: Array
    ) -> shooting.Sweep | None:
        if self.work > self.limit or (shot := self.shoot(nodes, theta, tolerance)) is None:
            return None
        cost = noise.weigh(shot[0], self.task.samples.y, kinds, levels)
        return shooting.Sweep(cost, *shot) if math.isfinite(cost) else None

    def rescale(self, nodes: Array, links: Array) -> None:
        """Take each state's scale from the present path, or from its data where it has some."""
        states = np.concatenate([nodes, links[:, :, -1]])
        scale = np.sqrt(np.vecdot(states.T, states.T) / len(states))
        for state, observable in self.task.system.measured.items():
            if len(self.task.samples.groups[observable]) > 1:
                scale[state] = self.task.samples.spreads[observable]
        self.scale = np.where((scale > 0) & (scale < np.inf), scale, self.scale)

    def predictions(self, nodes: Array, theta: Array, levels: Array | None) -> Array:
        """The model's value for each sample; NaN if it can't be run."""
        self._budget = self._most
        shot = self.shoot(nodes, theta, ROUGH if levels is None else self.accuracy(levels)[0])
        return np.full(self.first_row[-1], np.nan) if shot is None else shot[0][:, -1].copy()

    def polish(
        self, nodes: Array, theta: Array, iterations: int = 100, levels: Array | None = None
    ) -> Outcome:
        """Fit the parameters and the noise levels in turn, until neither moves."""
        samples, path = self.task.samples, [(nodes, theta)]
        if levels is None:
            levels = samples.best_levels(self.predictions(nodes, theta, None))
        settled, tolerance = False, min(max(1e-5, 2e-8 * len(samples.y)), 2e-3)
        for _ in range(_ROUNDS):
            used, segments = levels, self.exact(levels)
            solution = shooting.solve(
                segments, *path[-1], damping=1e-8, tolerance=tolerance, iterations=iterations
            )
            path += solution.path[1:]
            predicted = self.predictions(*path[-1], used)
            levels = samples.best_levels(predicted)
            with np.errstate(all="ignore"):  # a level may be zero
                change = np.fmax.reduce(np.abs(np.log(levels / used)), initial=0)
            # A single constant level only scales the cost.
            alone = samples.kinds == (noise.CONSTANT,) and np.isnan(samples.given).all()
            if not solution.converged or (settled := change < max(alone, 1e-3, segments.floor)):
                break
        solution = solution._replace(converged=solution.converged and settled, path=path)
        score = samples.log_likelihood(predicted, levels) if self._is_whole(solution) else math.nan
        return Outcome(self, solution, levels, predicted, -math.inf if math.isnan(score) else score)

    def uncertainty(self, nodes: Array, theta: Array, levels: Array) -> shooting.Uncertainty | None:
        """The covariances, with estimated levels corrected for the degrees of freedom."""
        count = len(self.task.samples.y)
        segments = self.exact(levels * math.sqrt(count / max(count - len(theta), 1)))
        sweep = segments.sweep(nodes, theta)
        return sweep and shooting.uncertainty(segments, nodes, sweep)

    def _is_whole(self, solution: shooting.Solution) -> bool:
        if solution.sweep is None:
            return False
        gaps = (solution.sweep.links[:-1, :, -1] - solution.nodes[1:])[self.joined[:-1]]
        return bool((np.abs(gaps) <= 1e-4 * self.scale).all())
