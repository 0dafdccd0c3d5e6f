"""The path of a fit, run from its nodes, so that it follows chaotic data to their end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array
from noisydyn.equations import System, steppers
from noisydyn.ode.course import Course
from noisydyn.ode.problem import Task

if TYPE_CHECKING:
    import pandas as pd

_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The states and observables by name, with standard errors and pointwise 95% bands."""

    times: Array
    values: Mapping[str, Array]
    stderr: Mapping[str, Array]
    lower: Mapping[str, Array]
    upper: Mapping[str, Array]

    def __getitem__(self, name: str) -> Array:
        if name not in self.values:
            raise InputError(f"There is no {name!r} here. Choose from {', '.join(self.values)}.")
        return self.values[name]

    def to_frame(self) -> "pd.DataFrame":
        """A DataFrame with the times as its index, and a column for each name and each band."""
        import pandas as pd

        parts = {"": self.values, "_lower": self.lower, "_upper": self.upper}
        columns = {name + end: part[name] for name in self.values for end, part in parts.items()}
        return pd.DataFrame(columns, pd.Index(self.times, name="t"))


def observable_names(system: System) -> list[str]:
    """What a trajectory calls each observable. One that only shares a state's name is marked."""
    pairs = zip(system.observables, system.outputs, strict=True)
    return [f"observed {k}" if k in system.states and v.value != k else k for k, v in pairs]


def trace(
    task: Task,
    record: int,
    times: Array,
    node_times: Array,
    nodes: Array,
    theta: Array,
    joint: Array | None = None,
    quantile: float = 0.0,
) -> Trajectory:
    """Run one experiment's segments. ``joint`` is the covariance of each node with θ."""
    system, records, unknowns, _ = task
    picks = {name: ~index for index, name in enumerate(system.states)}
    picks |= {name: index for index, name in enumerate(observable_names(system))}
    stops, places = np.unique(times, return_inverse=True)
    clocks = [_continued(signal.times, stops[-1]) for signal in records[record].signals]
    samples = np.repeat(stops, len(picks)), np.tile(list(picks.values()), len(stops))
    course = Course(system, records[record], unknowns, node_times, *samples, clocks)
    width = course.n + len(theta) + 1
    rows, links = np.full((len(samples[0]), width), np.nan), np.empty((len(nodes), course.n, width))
    budget = 100 * len(course.plan.times) + 1e9 / width**2
    held = np.zeros(course.n, bool)
    status, _ = course.shoot(nodes.copy(), theta, held, _TOLERANCE, budget, rows, links)
    errors = np.full(len(rows), np.nan)
    if joint is not None and status == steppers.FINISHED:
        for spread, part in zip(
            joint, np.split(np.arange(len(rows)), course.first_row[1:]), strict=True
        ):
            slopes = rows[part, :-1]
            errors[part] = np.sqrt(np.einsum("ij,ij->i", slopes @ spread, slopes).clip(0))
    table = np.array([rows[:, -1], errors]).reshape(2, len(stops), len(picks))
    for each in system.accumulators:  # a count exists only at the end of its interval
        column = list(picks.values()).index(each.observable)
        table[:, ~np.isin(stops, clocks[each.observable]), column] = np.nan
    values, errors = table[:, places].transpose(0, 2, 1)
    parts = values, errors, values - quantile * errors, values + quantile * errors
    return Trajectory(times, *(dict(zip(picks, part, strict=True)) for part in parts))


def broken(task: Task, edges: Array, nodes: Array, theta: Array) -> Trajectory:
    """The first experiment's segments, with NaN between them."""
    shares = np.r_[np.linspace(1e-6, 1, max(12, 2000 // len(edges)))[:-1], 1 - 1e-6, 1.0]
    times = (edges[:-1, None] + np.diff(edges)[:, None] * shares).ravel()
    path = trace(task, 0, times, edges[:-1], nodes, theta)
    for values in path.values.values():
        values[len(shares) - 1 :: len(shares)] = np.nan
    return path


def _continued(times: Array, end: float) -> Array:
    """The sample times, and more at their last interval as far as ``end``."""
    known = np.unique(times)
    step = known[-1] - known[-2] if len(known) > 1 else np.inf
    count = min(int((end - known[-1]) / step), 10**6)
    return np.append(known, known[-1] + step * np.arange(1, count + 1))
