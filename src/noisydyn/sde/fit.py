"""A fitted stochastic system, and the checks of its adequacy."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from noisydyn.core.arrays import count_valid
from noisydyn.core.errors import InputError
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.fitting.fit import Fit
from noisydyn.report.content import Section, p_value, with_error
from noisydyn.sde import adequacy, figures, simulation
from noisydyn.sde.likelihood import FILTERS
from noisydyn.sde.model import SDE
from noisydyn.sde.samples import Samples, as_samples
from noisydyn.sde.start import given, is_linear
from noisydyn.sde.states import States, track_states


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SDEFit(Fit[SDE]):
    """The result of ``fit_sde``. ``states`` holds the hidden states, filtered and smoothed."""

    title = "Stochastic differential equation"

    maximum: float  # of the log-likelihood, which a particle filter could not repeat exactly
    log_likelihood_error: float  # its Monte Carlo standard error; 0 for a Gaussian filter
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of what is free

    @cached_property
    def states(self) -> States:
        """The states at the data's times."""
        return track_states(self.model, self._samples, self.options.get("seed", 0))

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors; NaN at gaps."""
        return self.states.residuals

    @cached_property
    def standardized_residuals(self) -> Array:
        """Each sample's probability integral transform, as a standard normal, in time order."""
        return self.states.scores[self._samples.order]

    @cached_property
    def log_likelihood(self) -> float:
        """The log-density of the data in their own units, with constants."""
        return self.maximum

    @cached_property
    def observations(self) -> int:
        """How many values the log-likelihood covers."""
        return count_valid(self._samples.y)

    @property
    def undetermined(self) -> tuple[str, ...]:
        """What the data cannot determine, or cannot separate."""
        return tuple(name for name, error in self.stderr.items() if error == math.inf)

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% confidence interval of a parameter. It may be skewed, and ends at a bound."""
        low, high = self.intervals.get(name) or super().interval(name)
        return low, high

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with the equations and the filter's settings."""
        model = self.model
        return super().to_dict() | plain(
            {
                "intervals": {name: self.interval(name) for name in self.params},
                "undetermined": self.undetermined,
                "log_likelihood_error": self.log_likelihood_error,
                "equations": model.system.equations,
                "process_noise": model.system.process_noise,
                "substeps": model.substeps,
                "particles": model.particles if self.method == "particle" else None,
            }
        )

    @cached_property
    def _samples(self) -> Samples:
        pinned = given(self.model.system, self.model.params)
        return as_samples(self.signals, self.model.t0 if pinned else None, self.model.dt)

    @cached_property
    def _replicas(self) -> list[adequacy.Replicas] | None:
        """Each observable beside simulations; None if those diverge."""
        try:
            return adequacy.replicate(self.model, self._samples)
        except InputError:
            return None

    def _simulate(self, seed: int) -> Array:
        y = simulation.simulate(self.model, self.signal.times, seed)
        return y if y.ndim == 1 else y[:, 0]

    def _diagnostics(self) -> dict[str, float]:
        def least(part: Callable[[adequacy.Replicas], adequacy.Comparison | None]) -> float:
            found = [each.p for each in map(part, self._replicas or ()) if each]
            return min(min(found) * len(found), 1.0) if found else math.nan

        return super()._diagnostics() | {
            "spectrum_p": least(lambda each: each.spectrum),
            "amplitude_p": least(lambda each: each.amplitude),
        }

    def _lead(self) -> str:
        free = [name for name, error in self.stderr.items() if error != 0]
        shown = ", ".join(f"{k} = {with_error(self.params[k], self.stderr[k])}" for k in free[:8])
        return (
            f"By the {FILTERS[self.method]} filter, {shown + ', and ' if shown else ''}the "
            f"log-likelihood is {with_error(self.log_likelihood, self.log_likelihood_error)}."
        )

    def _sections(self) -> list[Section]:
        panels = figures.courses(self.signals, self.states, self.model.system)
        return [
            Section("Model", self._about(), [self.parameter_table()]),
            Section("States", panels=panels),
            self._simulation_section(),
        ]

    def _about(self) -> list[str]:
        model, system = self.model, self.model.system
        noise = "; ".join(f"({size})·dW on {name}" for name, size in system.process_noise.items())
        seen = system.observe.values() if isinstance(system.observe, dict) else system.observe
        said = [
            system.equations,
            f"Process noise: {noise}. Observed: {', '.join(seen)}. "
            f"Unit of time: {self.signal.time_unit}. Sub-steps per sample: {model.substeps}.",
        ]
        if self.method == "particle":
            said.append(
                f"The filter has {model.particles:,} particles. The ± of the log-likelihood is its "
                "Monte Carlo error."
            )
        elif self.options.get("method") != "auto" and not is_linear(system):
            said.append(
                "A Gaussian filter's estimates can be biased far beyond their standard errors. "
                "method='auto' checks that."
            )
        return said

    def _simulation_section(self) -> Section:
        title = "Do simulations look like the data?"
        if self._replicas is None:
            return Section(title, ["No: when the model runs freely, it diverges."])
        said = [
            f"The {what} {'differs from' if p < 0.05 else 'is consistent with'} the model's "
            f"({p_value(p)})."
            for name, what in (
                ("spectrum_p", "spectrum"),
                ("amplitude_p", "amplitude distribution"),
            )
            if not math.isnan(p := self.diagnostics[name])
        ]
        pairs = zip(self.signals, self._replicas, strict=True)
        return Section(title, said, panels=[p for pair in pairs for p in figures.replicas(*pair)])
