"""Equations with values for their constants, and the noise on what is observed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.seeds import generator
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.equations import System
from noisydyn.equations.clock import typical_interval
from noisydyn.equations.fields import at_points
from noisydyn.fitting.fit import FrozenDict
from noisydyn.fitting.forecast import LONGEST_RUN, Forecast
from noisydyn.fitting.table import observed
from noisydyn.ode import noise as noises


@dataclass(frozen=True, kw_only=True, eq=False)
class ODE(Stored):
    """One experiment's model. It runs from ``t0`` in one piece, so chaos soon leaves the data."""

    system: System
    params: Mapping[str, float]  # the system's constants
    t0: float
    times: Array  # of the fitted samples, which serve where no others are given
    noise: tuple[str, ...]  # the kind, for each observable
    noise_std: float | tuple[float, ...]  # relative, unless the noise is constant
    inputs: Mapping[str, Any] = field(default_factory=dict)
    doses: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", FrozenDict(self.params))

    def predict(self, t: Data = None) -> Array:
        """The observables without noise: a flat array for one, or else a column each."""
        return self._run(t, states=False)

    def states(self, t: Data = None) -> Array:
        """The states, a column each."""
        return self._run(t, states=True)

    def drift(self, x: Data, t: float | None = None) -> Array:
        """The rates of change at the states ``x``, whose last axis runs over the states."""
        time = self.t0 if t is None else t
        inputs = {name: np.interp(time, *samples) for name, samples in self.inputs.items()}
        return at_points(self.system, self.system.rates, {**self.params, **inputs}, x, time)

    def simulate(self, n: int | None = None, *, t: Data = None, seed: int = 0) -> Array:
        """Noisy observations at the times ``t``, or at the first ``n`` of the model's own."""
        if n is not None and t is not None:
            raise InputError("Both n and t are given. Give only one of them.")
        clean = self.predict(
            t if n is None else self._first_times(check_count("n", n, high=LONGEST_RUN))
        )
        rng = generator(seed)
        drawn = [noises.draw(kind, h, level, rng) for kind, h, level in self._columns(clean)]
        return np.column_stack(drawn).reshape(clean.shape)

    def smooth(self, y: Data, *, t: Data = None) -> Array:
        """The observables without noise at the times of ``y``, whose values can't change them."""
        return self.predict(self._table(y, t)[0])

    def log_densities(self, y: Data, *, t: Data = None) -> Array:
        """The log-density of each sample; NaN where it is missing."""
        times, values = self._table(y, t)
        clean = self.predict(times)
        pairs = zip(self._columns(clean), values, strict=True)
        scores = [
            noises.log_densities(kind, column, h, level) for (kind, h, level), column in pairs
        ]
        scored = np.where(np.isnan(scores) & ~np.isnan(values), -np.inf, scores)
        return scored.T.reshape(clean.shape)

    def log_likelihood(self, y: Data, *, t: Data = None) -> float:
        """The log-density of the data."""
        return float(np.nansum(self.log_densities(y, t=t)))

    def forecast(self, y: Data, steps: int, *, t: Data = None) -> Forecast:
        """The samples after ``y``. The interval holds observation noise only."""
        past = self._table(y, t)[0]
        coming = past.max() + _interval(past) * np.arange(1, check_count("steps", steps) + 1)
        clean = self.predict(np.append(past, coming))[len(past) :]
        parts = [noises.summary(kind, h, level) for kind, h, level in self._columns(clean)]
        return Forecast(*np.stack(parts, axis=-1).reshape(4, *clean.shape))

    def _run(self, t: Data, states: bool) -> Array:
        driven = {"t0": self.t0, "inputs": self.inputs, "doses": self.doses}
        times = self.times if t is None else t
        return self.system.simulate(self.params, times, states=states, **driven)  # type: ignore[arg-type]

    def _columns(self, clean: Array) -> list[tuple[int, Array, float]]:
        kinds = [noises.KINDS.index(check_choice("noise", k, noises.KINDS)) for k in self.noise]
        levels = np.broadcast_to(self.noise_std, len(kinds))
        return list(zip(kinds, clean.reshape(len(clean), -1).T, levels, strict=True))

    def _table(self, y: Data, t: Data) -> tuple[Array, Array]:
        """Times, and a row of values for each observable. Bare values are on the model's times."""
        signals: tuple[Signal, ...] = observed(self.system.observables, y, t=t)[0]
        if not all(np.array_equal(each.times, signals[0].times) for each in signals):
            raise InputError("The channels have different times. Put them in one table.")
        bare = signals[0].time_unit == "sample" and signals[0].start == 0
        times = self._first_times(len(signals[0])) if bare else signals[0].times
        return times, np.array([signal.values for signal in signals])

    def _first_times(self, n: int) -> Array:
        """The model's times, continued at their usual interval."""
        steps = np.arange(1, n - len(self.times) + 1)
        later = self.times.max() + _interval(self.times) * steps
        return np.append(self.times[:n], later)


def _interval(times: Array) -> float:
    return typical_interval(np.sort(times)) if np.ptp(times) else 1.0
