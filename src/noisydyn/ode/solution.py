"""What a fit keeps of the solver's result, and the quantities that follow from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from noisydyn.core.stored import Stored
from noisydyn.core.types import Array
from noisydyn.equations import System, trees
from noisydyn.equations.trees import Tree
from noisydyn.fitting.errors import jacobian
from noisydyn.fitting.unknowns import Unknowns
from noisydyn.ode import noise
from noisydyn.ode.experiments import ODERecord
from noisydyn.ode.model import ODE


@dataclass(frozen=True, kw_only=True, eq=False)
class ODESolution(Stored):
    """The free constants θ and the nodes, at the end and on the way there."""

    names: tuple[str, ...]  # of θ
    bounds: Array  # (2, θ)
    fixed: Mapping[str, float]
    covariance: Array
    levels: Array  # of each observable's noise; NaN where it is given
    scale: Array  # of each state
    node_times: tuple[Array, ...]  # for each experiment
    nodes: Array
    past_theta: Array  # a row for the start, and for each iteration
    past_nodes: Array  # the same for the first nodes of the first experiment

    @property
    def theta(self) -> Array:
        """The estimates."""
        return self.past_theta[-1].copy()

    @property
    def errors(self) -> Array:
        """Their standard errors."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Array:
        """The correlations of θ."""
        errors = self.errors
        with np.errstate(all="ignore"):
            return self.covariance / np.outer(errors, errors)

    @property
    def unknowns(self) -> Unknowns:
        """The constants as the solver had them."""
        lower, upper = self.bounds
        return Unknowns(self.names, self.past_theta[0], lower, upper, dict(self.fixed))

    def constants(self, record: ODERecord, theta: Array) -> dict[str, float]:
        """One experiment's constants, under the system's names."""
        values = self.unknowns.values(theta)
        return {name: values[label] for name, label in record.labels.items()}

    def derive(self, tree: Tree, record: ODERecord) -> tuple[float, float]:
        """A function of the constants, and its standard error by the delta method."""

        def value(theta: Array) -> Array:
            return np.float64(trees.evaluate(tree, self.constants(record, theta)))  # type: ignore[return-value]

        theta, errors = self.theta, self.errors
        steps = 1e-6 * np.where(theta != 0, np.abs(theta), errors)
        with np.errstate(all="ignore"):
            slopes = jacobian(value, theta, steps)
            return float(value(theta)), math.sqrt(
                max(float(slopes @ self.covariance @ slopes), 0.0)
            )

    def model(self, system: System, record: ODERecord, kinds: Sequence[int]) -> ODE:
        """One experiment's model. Errors that were given for each sample become their RMS."""
        levels = self.levels.tolist()
        for index, (errors, signal) in enumerate(zip(record.errors, record.signals, strict=True)):
            if errors is not None and len(used := errors[~np.isnan(signal.values)]):
                levels[index] = float(used[0] * np.sqrt(np.mean((used / used[0]) ** 2)))
        return ODE(
            system=system,
            params=self.constants(record, self.theta),
            t0=record.t0,
            times=record.signals[0].times,
            noise=tuple(noise.KINDS[kind] for kind in kinds),
            noise_std=levels[0] if len(levels) == 1 else tuple(levels),
            inputs=record.inputs,
            doses=record.doses,
        )


def named(system: System, records: Sequence[ODERecord]) -> dict[str, tuple[Tree, ODERecord]]:
    """The system's derived quantities: once if all experiments share them, or else for each."""
    found = {}
    for name, tree in system.derived.items():
        uses = trees.names(tree)
        for record in records:
            shared = all(record.labels[used] == used for used in uses)
            found[name if shared else f"{name}[{record.name}]"] = tree, record
    return found
