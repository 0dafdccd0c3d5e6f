"""From a poor guess to the optimum: continuity relaxed first, and other starts where that fails."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting import shooting
from noisydyn.ode import starts
from noisydyn.ode.problem import Outcome, Problem, Task
from noisydyn.ode.samples import Samples

RESTARTS = 30
PATTERN = 2.6  # standard errors by which neighbouring residuals may be alike
_FEW = 40  # with fewer samples than this for an observable, white residuals prove little
_LONG = 250  # with more segments than this, the first fifth of a record is fitted first
_RATIO = 3.0  # by which a parameter may change in a step while the path is broken
_SAME = 0.01  # optima whose log-likelihoods differ by less are one


class Start(NamedTuple):
    """One way to begin."""

    hidden: str  # "guessed": nodes at the guess, if any; "level"; "carried"; "all": no data
    stiffnesses: tuple[float, ...]
    density: float = 1.0  # of the nodes, against the automatic one
    scatter: float = 0.0  # of the guess, in natural logarithms
    ratio: float = _RATIO
    theta: Array | None = None  # in place of the guess


class Search(NamedTuple):
    """The best outcome, the number of starts, and how many of them led to it."""

    best: Outcome
    starts: int
    agreeing: int


def shoot_once(task: Task) -> Search:
    """The initial-value approach: one segment for each experiment."""
    problem = Problem(task, [np.array([record.t0]) for record in task.records])
    return Search(_attempt(problem, Start("all", (math.inf,), ratio=math.inf)), 1, 1)


def search(task: Task, nodes: int | None, restarts: int, seed: int) -> Search:
    """Try starts until one leaves white residuals, or the best optimum keeps coming back."""
    scores, best = [], None
    for outcome in _outcomes(task, nodes, restarts, seed):
        scores.append(outcome.log_likelihood)
        # On a level ridge the earlier start stays: later ones stray further from the guess.
        best = outcome if best is None or _rank(outcome) > _rank(best, _SAME) else best
        agreeing = sum(abs(score - best.log_likelihood) < _SAME for score in scores)
        if agreeing >= starts_needed(best):
            break
    assert best is not None
    return Search(best, len(scores), agreeing)


def _outcomes(task: Task, nodes: int | None, restarts: int, seed: int) -> Iterator[Outcome]:
    """The outcome of one start after another, until the work allowed is done."""
    counts = np.array([nodes or starts.node_count(task, i) for i in range(len(task.records))])
    planned: Iterator[Start] = islice(_starts(), restarts + 1)
    if not nodes and counts.max() > _LONG and (pilot := _pilot(task, restarts, seed)):
        yield from _extended(_placed(task, np.ones_like(counts)), pilot)
        planned = chain([Start("carried", (0.5,), theta=pilot.solution.theta)], planned)
    placed: dict[float, Problem] = {}
    spent = 0.0
    for tried, start in enumerate(planned, 1):
        density = 1.0 if nodes else start.density
        problem = placed[density] = placed.get(density) or _placed(task, np.ceil(counts * density))
        allowed = problem.fair_work * max(restarts / RESTARTS, 1.0)
        problem.work, problem.limit = 0.0, allowed - spent / 2
        yield _attempt(problem, start, (seed, tried))
        spent += problem.work
        if spent > allowed / min(tried, 3):
            return


def _placed(task: Task, counts: Array) -> Problem:
    return Problem(task, [starts.node_times(task, i, int(count)) for i, count in enumerate(counts)])


def _pilot(task: Task, restarts: int, seed: int) -> Outcome | None:
    """The fit to the beginning. Among thousands of nodes started from noise, one goes astray."""
    records = []
    for index, record in enumerate(task.records):
        times = task.samples.times[task.samples.of(index)]
        end = times[len(times) // 5]
        cut = [s.replace(values=np.where(s.times <= end, s.values, np.nan)) for s in record.signals]
        records.append(replace(record, signals=tuple(cut)))
    samples = Samples(records, task.samples.kinds)
    if not 5 * len(task.unknowns.names) < len(samples.y) < len(task.samples.y) / 2:
        return None
    shorter = task._replace(records=tuple(records), samples=samples)
    best = search(shorter, None, restarts, seed).best
    return best if starts_needed(best) < math.inf else None


def _extended(problem: Problem, pilot: Outcome) -> Iterator[Outcome]:
    """Run the pilot's trajectory on, and fit from there unless chaos takes it off the data.

    So near the optimum one segment does best: gaps would add up to large errors of phase.
    """

    def misfit(samples: Samples, predicted: Array) -> float:
        return float(
            np.minimum(np.abs(samples.y - predicted) / samples.spreads[samples.picks], 9).mean()
        )

    theta, (tolerance, _) = pilot.solution.theta, problem.accuracy(pilot.levels)
    nodes = starts.start_nodes(problem, theta, np.ones(problem.n, bool), tolerance)
    if nodes is None:
        return
    now = misfit(problem.task.samples, problem.predictions(nodes, theta, pilot.levels))
    if now < misfit(pilot.problem.task.samples, pilot.predicted) + 0.3:
        yield problem.polish(nodes, theta, levels=pilot.levels)


def _starts() -> Iterator[Start]:
    yield Start("guessed", (0.5, 3.0))
    yield Start("carried", (0.3, 3.0, 30.0), density=2.0)
    yield Start("all", (3.0, 100.0), ratio=math.inf)
    while True:
        yield Start("carried", (0.3, 3.0, 30.0), scatter=0.7)
        yield Start("level", (0.1, 1.0, 10.0), scatter=1.0, density=2.0)
        yield Start("carried", (1.0, 10.0), scatter=1.5, density=0.5, ratio=math.inf)
        yield Start("all", (3.0, 100.0), scatter=1.5)


def _rank(outcome: Outcome, lead: float = 0.0) -> tuple[float, bool]:
    """By likelihood; of two at one optimum, the converged; of two failures, the one that ran."""
    bonus = lead + 2 * _SAME * outcome.solution.converged
    return outcome.log_likelihood + bonus, outcome.solution.sweep is not None


def starts_needed(best: Outcome) -> float:
    """How many starts must lead to an optimum before it is believed."""
    if best.log_likelihood == -math.inf:
        return math.inf
    samples = best.problem.task.samples
    strongest, share = best.pattern
    if share > 0.3 and strongest > 1:
        return math.inf
    if strongest > PATTERN or not best.solution.converged:
        return 4
    return 1 if max(map(len, samples.groups)) >= _FEW else 2


def _attempt(problem: Problem, start: Start, seed: Sequence[int] = ()) -> Outcome:
    theta = starts.first_guess(problem) if start.theta is None else start.theta
    if start.scatter:
        theta = _scattered(problem, theta, start.scatter, np.random.default_rng(seed))
    carried = np.asarray(np.isnan(problem.measured).all(axis=0)) | (start.hidden == "all")
    if start.hidden == "guessed":
        carried &= ~starts.guessed_states(problem.task, problem.n)
    carried[: len(problem.task.system.states)] &= start.hidden != "level"
    nodes = starts.start_nodes(problem, theta, carried)
    if nodes is None and carried.any():
        nodes = starts.start_nodes(problem, theta, carried & False)
    if nodes is None:
        nodes = np.nan_to_num(problem.measured)
        nothing = shooting.Solution(nodes, theta, None, False, [(nodes, theta)])
        levels = np.full(len(problem.task.samples.kinds), np.nan)
        return Outcome(problem, nothing, levels, problem.task.samples.y * np.nan, -math.inf)
    stages = list(start.stiffnesses)
    while stages[-1] < len(nodes) / 300:  # a long record's gaps add up, and must close gradually
        stages.append(10 * stages[-1])
    return _tightened(problem, nodes, theta, stages, start.ratio)


def _tightened(
    problem: Problem, nodes: Array, theta: Array, stages: list[float], ratio: float
) -> Outcome:
    """Fit at each stiffness of continuity in turn, and then exactly."""
    path, errors = [(nodes, theta)], problem.task.samples.rough_errors()
    # Relative noise needs predictions above zero, which only a continuous path promises.
    for stiffness in stages + [math.inf] * any(problem.task.samples.kinds):
        solution = shooting.solve(
            problem.rough(errors),
            *path[-1],
            stiffness=stiffness,
            ratio=ratio,
            damping=1e-2 if len(path) == 1 else 1e-4,
            tolerance=10.0,
            iterations=30,
        )
        path += solution.path[1:]
        if solution.sweep:
            problem.rescale(solution.nodes, solution.sweep.links)
    outcome = problem.polish(*path[-1])
    whole = outcome.solution._replace(path=path + outcome.solution.path[1:])
    return replace(outcome, solution=whole)


def _scattered(problem: Problem, theta: Array, scatter: float, rng: np.random.Generator) -> Array:
    """The guess times random factors. An initial value that the data show stays."""
    system, records, unknowns, _ = problem.task
    shown = {r.labels.get(f"{system.states[i]}(0)") for i in system.measured for r in records}
    factors = np.exp(scatter * rng.standard_normal(len(theta)))
    factors[[name in shown for name in unknowns.names]] = 1.0
    return np.clip(theta * factors, unknowns.lower, unknowns.upper)
