"""The result of ``fit_ode``."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.gaussian import Z95
from noisydyn.core.stored import plain
from noisydyn.core.types import Array, Data
from noisydyn.equations import trees
from noisydyn.equations.clock import as_times
from noisydyn.equations.parser import parse_expression
from noisydyn.fitting.fit import Fit
from noisydyn.ode import noise, profiles, report, trajectory
from noisydyn.ode.experiments import ODERecord
from noisydyn.ode.model import ODE
from noisydyn.ode.problem import Problem, Task
from noisydyn.ode.samples import Samples
from noisydyn.ode.solution import ODESolution
from noisydyn.ode.trajectory import Trajectory
from noisydyn.report.content import Section
from noisydyn.stats import checks

if TYPE_CHECKING:
    import pandas as pd


class Estimate(NamedTuple):
    """A derived quantity with its standard error and 95% interval."""

    value: float
    stderr: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ODEFit(Fit[ODE]):
    """Fitted differential equations.

    ``params`` holds the parameters and initial values, then the system's derived quantities and
    the estimated noise levels. What was fixed has a standard error of zero. With several
    experiments, ``model`` is that of the first, and the rows of ``residuals`` follow each other.
    """

    title: ClassVar[str] = "Differential equations"

    records: tuple[ODERecord, ...]
    solution: ODESolution
    undetermined: tuple[str, ...]  # what the data cannot determine, or cannot separate

    @property
    def models(self) -> dict[str, ODE]:
        """Each experiment's model."""
        system, records, _, samples = self._task
        return {each.name: self.solution.model(system, each, samples.kinds) for each in records}

    @property
    def covariance(self) -> "pd.DataFrame":
        """The covariance of the free parameters and initial values, as a DataFrame."""
        return self._frame(self.solution.covariance)

    @property
    def correlation(self) -> "pd.DataFrame":
        """Their correlations, as a DataFrame."""
        return self._frame(self.solution.correlation)

    @property
    def iterations(self) -> list[dict[str, float]]:
        """The free constants at the start and after each iteration, from the start that won."""
        names = self.solution.names
        return [dict(zip(names, row.tolist(), strict=True)) for row in self.solution.past_theta]

    def span(self, experiment: str | int = 0) -> tuple[float, float]:
        """The time of an experiment's initial values, and that of its last valid sample."""
        index, samples = self._position(experiment), self._task.samples
        return self.records[index].t0, float(samples.times[samples.of(index)][-1])

    def iteration(self, index: int) -> Trajectory:
        """The first experiment's path at one of the ``iterations``, with NaN between segments."""
        solution, count = self.solution, len(self.solution.past_theta)
        check_count("index", index, -count, count - 1)
        nodes = solution.past_nodes[index]
        edges = np.append(solution.node_times[0], self.span()[1])[: len(nodes) + 1]
        return trajectory.broken(self._task, edges, nodes, solution.past_theta[index].copy())

    def trajectory(self, t: Data = None, *, experiment: str | int = 0) -> Trajectory:
        """All states and observables with 95% bands, at the data's times or at ``t``."""
        index, solution = self._position(experiment), self.solution
        times = self.records[index].signals[0].times if t is None else as_times(t)
        edges = np.cumsum([0, *map(len, solution.node_times)])
        own = slice(edges[index], edges[index + 1])
        joint = None if self._joint is None else self._joint[own]
        path = solution.node_times[index], solution.nodes[own], solution.theta
        return trajectory.trace(self._task, index, times, *path, joint, self._quantile)

    def interval(self, name: str, method: str = "wald") -> tuple[float, float]:
        """The 95% interval, from the standard error ("wald") or from the likelihood ("profile")."""
        if check_choice("method", method, ("wald", "profile")) == "profile":
            found = self.profile(name)
            return found.lower, found.upper
        super().interval(name)
        value, reach = self.params[name], self._quantile * self.stderr[name]
        if name in self.solution.names:
            low, high = self.solution.bounds[:, self.solution.names.index(name)].tolist()
            return max(value - reach, low), min(value + reach, high)
        if name.startswith("noise_std") and value > 0 and name not in self.model.system.derived:
            centre = value * math.sqrt(self.observations / self._freedom)
            ratio = math.exp(min(reach / value, 100.0))
            return centre / ratio, centre * ratio
        return value - reach, value + reach

    def profile(self, name: str) -> profiles.Profile:
        """The profile likelihood of a free parameter or initial value."""
        index = self.solution.names.index(check_choice("name", name, self.solution.names))
        if not self.stderr[name] > 0:
            raise InputError("This fit found no trajectory, so it has no profile. See its notes.")
        count, limit = self.observations, self._quantile**2
        if self._quantile != Z95:  # as the F test has it, since the noise level is estimated
            limit = count * math.log1p(limit / self._freedom)
        optimum = self.solution.nodes.copy(), self.solution.theta, self.log_likelihood
        return profiles.profile(self._problem(), *optimum, index, self.stderr[name], limit)

    def derive(self, expression: str, *, experiment: str | int = 0) -> Estimate:
        """A function of the parameters and initial values, such as "beta/gamma"."""
        system, statement = self.model.system, parse_expression(expression)
        tree = system.definitions.expand(statement)
        if other := [name for name in trees.names(tree) if name not in system.constants]:
            raise statement.place.error(
                f"{other[0]} is no constant. Choose from {', '.join(system.constants)}."
            )
        value, error = self.solution.derive(tree, self.records[self._position(experiment)])
        return Estimate(
            value, error, value - self._quantile * error, value + self._quantile * error
        )

    @cached_property
    def residuals(self) -> Array:
        """The data less the fitted trajectory, in the data's shape."""
        return self._shaped(self._task.samples.y - self._predicted)

    @cached_property
    def standardized_residuals(self) -> Array:
        """The residuals in standard deviations of their noise."""
        return self._shaped(self._deviations)

    @cached_property
    def log_likelihood(self) -> float:
        """The log-density of the data; NaN if the fit found no continuous trajectory."""
        if np.isnan(self.solution.covariance).all():
            return math.nan
        return self._task.samples.log_likelihood(self._predicted, self.solution.levels)

    @cached_property
    def observations(self) -> int:
        """How many values the log-likelihood covers."""
        return len(self._task.samples.y)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for what is not finite."""
        return super().to_dict() | plain(
            {
                "system": self.model.system,
                "intervals": {name: self.interval(name) for name in self.params},
                "correlation": {"names": self.solution.names, "matrix": self.solution.correlation},
                "undetermined": self.undetermined,
                "sum_of_squares": np.sum((self._task.samples.y - self._predicted) ** 2),
            }
        )

    @cached_property
    def _task(self) -> Task:
        samples = Samples(self.records, [noise.KINDS.index(kind) for kind in self.model.noise])
        return Task(self.model.system, self.records, self.solution.unknowns, samples)

    def _problem(self) -> Problem:
        """Never cached: it has state, and the addresses of code in this process."""
        problem = Problem(self._task, self.solution.node_times)
        problem.scale = self.solution.scale
        return problem

    @cached_property
    def _predicted(self) -> Array:
        problem, solution = self._problem(), self.solution
        return problem.predictions(solution.nodes.copy(), solution.theta, solution.levels)

    @cached_property
    def _deviations(self) -> Array:
        z = self._task.samples.deviations(self._predicted, self.solution.levels)
        return np.where(np.abs(z) < 1e100, z, np.nan)

    @cached_property
    def _joint(self) -> Array | None:
        if math.isnan(self.log_likelihood):
            return None
        solution = self.solution
        spread = self._problem().uncertainty(solution.nodes.copy(), solution.theta, solution.levels)
        return spread and spread.joint()

    @property
    def _freedom(self) -> int:
        return max(self.observations - len(self.solution.names), 1)

    @cached_property
    def _quantile(self) -> float:
        """Student's, where a noise level is estimated."""
        return float(special.stdtrit(self._freedom, 0.975)) if self._task.samples.estimated else Z95

    @cached_property
    def _cumulative_periodogram(self) -> Array:
        """Of each observable's residuals in order of time, whatever the order of the rows."""
        return checks.cumulative_periodogram(
            self._deviations[np.concatenate(self._task.samples.groups)]
        )

    def _frame(self, matrix: Array) -> "pd.DataFrame":
        import pandas as pd

        names = list(self.solution.names)
        return pd.DataFrame(matrix, names, names, copy=True)

    def _shaped(self, values: Array) -> Array:
        """A value for each sample, back in the rows and columns of the data."""
        samples, tables = self._task.samples, []
        for index, record in enumerate(self.records):
            own = samples.of(index)
            tables.append(np.full((max(map(len, record.signals)), len(record.signals)), np.nan))
            tables[-1][samples.places[own], samples.picks[own]] = values[own]
        table = np.concatenate(tables)
        return table[:, 0] if table.shape[1] == 1 else table

    def _position(self, experiment: str | int) -> int:
        names = [record.name for record in self.records]
        if isinstance(experiment, str):
            return names.index(check_choice("experiment", experiment, names))
        return check_count("experiment", experiment, 0, len(names) - 1)

    def _simulate(self, seed: int) -> Array:
        samples, rng = self._task.samples, np.random.default_rng(seed)
        drawn, levels = self._predicted.copy(), samples.each_level(self.solution.levels)
        for kind, group in zip(samples.kinds, samples.groups, strict=True):
            drawn[group] = noise.draw(kind, drawn[group], levels[group], rng)
        table = self._shaped(drawn)
        return table.reshape(len(table), -1)[: len(self.signal), 0]

    def _lead(self) -> str:
        return report.lead(self)

    def _sections(self) -> list[Section]:
        return report.sections(self)
