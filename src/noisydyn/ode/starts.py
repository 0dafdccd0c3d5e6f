"""Where the nodes go, and the values that they start from."""

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.ode.problem import FEWEST_NODES, ROUGH, Problem, Task


def node_count(task: Task, record: int) -> int:
    """Enough segments that the data change little within one."""
    samples, own = task.samples, task.samples.of(record)
    series = [samples.y[own][samples.picks[own] == index] for index in range(len(samples.kinds))]
    count = max(len(y) / _decorrelation_lag(y) for y in series)
    return max(round(count), min(FEWEST_NODES, 2 * max(map(len, series))))


def _decorrelation_lag(y: Array) -> float:
    """The lag at which the variogram has risen a good way from its start, the noise."""
    lag, first, variance = 1, 0.0, y.var() if len(y) else 0.0
    while 4 * lag < len(y):
        change = y[lag:] - y[:-lag]
        value = float(change @ change) / (2 * len(change))
        first = first or value
        if lag > 1 and value - first >= 0.3 * (variance - first):
            break
        lag = max(lag + 1, round(1.3 * lag))
    return lag


def node_times(task: Task, record: int, count: int) -> Array:
    """Nodes with as many sample times between each: on those, unless they are too few."""
    times = np.unique(
        np.append(task.samples.times[task.samples.of(record)], task.records[record].t0)
    )
    places = np.arange(count) * (len(times) - 1) / count
    places = places.round() if count < len(times) else places
    return np.unique(np.interp(places, np.arange(len(times)), times))


def first_guess(problem: Problem) -> Array:
    """The guess, with each missing initial value taken from the data or from their size."""
    system, records, unknowns, samples = problem.task
    theta, measured = unknowns.start.copy(), problem.measured
    for record, first in zip(records, problem.edges, strict=False):
        for state, name in enumerate(system.states):
            if (label := record.labels.get(f"{name}(0)")) in unknowns.names:
                index = unknowns.names.index(label)
                theta[index] = measured[first, state] if np.isnan(theta[index]) else theta[index]
    theta[np.isnan(theta)] = np.abs(samples.y).mean()
    return np.clip(theta, unknowns.lower, unknowns.upper)


def guessed_states(task: Task, n: int) -> Mask:
    """The states whose initial value the caller guessed."""
    guessed = {k for k, v in zip(task.unknowns.names, task.unknowns.start, strict=True) if v == v}
    labels = [task.records[0].labels.get(f"{name}(0)") for name in task.system.states]
    return np.array([label in guessed for label in labels] + [False] * (n - len(labels)))


def start_nodes(
    problem: Problem, theta: Array, carried: Mask, tolerance: float = ROUGH
) -> Array | None:
    """Nodes from the data, and else at their initial value, or ``carried`` by the equations."""
    starts = [course.start(course.constants(theta))[:, -1].copy() for course in problem.courses]
    level = np.repeat(starts, np.diff(problem.edges), axis=0)
    nodes = np.where(np.isnan(problem.measured), level, problem.measured)
    if (shot := problem.shoot(nodes, theta, tolerance, carried)) is None:
        return None
    problem.scale = np.ones(problem.n)
    problem.rescale(nodes, shot[1])
    return nodes
