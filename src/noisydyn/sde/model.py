"""A stochastic differential equation with its parameters and its observation noise."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError, check_choice, check_count, check_positive, check_seed
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.equations import System
from noisydyn.equations.clock import as_times
from noisydyn.equations.fields import at_points
from noisydyn.equations.stochastic import check_undriven
from noisydyn.equations.values import check_complete, noise_levels, numbers
from noisydyn.filters.particle import particle_filter
from noisydyn.fitting.fit import FrozenDict
from noisydyn.fitting.forecast import LONGEST_RUN, Forecast
from noisydyn.fitting.table import observed
from noisydyn.sde import likelihood, simulation, start
from noisydyn.sde.samples import Samples, as_samples
from noisydyn.sde.states import States, divergence, track_states

MAX_STATES = 30
MAX_PARTICLES = 10**6


class FilterWarning(UserWarning):
    """A filter diverged, or its particles collapsed."""


@dataclass(frozen=True, eq=False)
class SDE(Stored):
    """A system with process noise, as in ``SDE(system, {"mu": 3, "sigma": 1}, 0.3, dt=0.5)``.

    Parameters
    ----------
    system
        The equations, with ``process_noise``.
    params
        A value for each parameter, and the initial values such as ``"x(0)"`` that are known.
    noise_std
        The observation noise: one level, or one for each observable.
    dt, t0
        The clock of data that have none. Initial values hold at ``t0``, by default the first time.
    method, substeps, particles
        The filter ("ekf", "ukf" or "particle"), its sub-steps per ``dt`` (None: chosen by halving),
        and the size of its cloud. Each call that filters takes these as keywords too.
    start_mean, start_covariance
        The Gaussian from which the unknown initial values are drawn; by default it has the
        system's stationary moments. A stable linear system always starts stationary.
    """

    system: System
    params: Mapping[str, float]
    noise_std: Any = 0.0
    _: KW_ONLY
    dt: float = 1.0
    t0: float | None = None
    method: str = "particle"
    substeps: int | None = None
    particles: int = 1000
    start_mean: Array | None = None
    start_covariance: Array | None = None

    def __post_init__(self) -> None:
        check_system(self.system)
        values = numbers("params", self.params, self.system.constants)
        check_complete(values, self.system.parameters)
        levels = noise_levels(self.noise_std, len(self.system.observables)).tolist()
        object.__setattr__(self, "params", FrozenDict(values))
        object.__setattr__(self, "noise_std", levels[0] if len(levels) == 1 else tuple(levels))
        check_positive("dt", self.dt)
        check_choice("method", self.method, likelihood.FILTERS)
        check_settings(self.substeps, check_count("particles", self.particles))
        count, shapes = len(self.system.states), map(np.shape, self._given_start)
        if tuple(shapes) not in (((), ()), ((count,), (count, count))):
            raise InputError(f"Give start_mean and start_covariance together, for {count} states.")

    @property
    def noise_levels(self) -> Array:
        """The observation noise of each observable."""
        return np.atleast_1d(self.noise_std)

    @cached_property
    def start(self) -> start.Gaussian:
        """The mean and covariance of the state when a record begins."""
        known, count = start.given(self.system, self.params), len(self.system.states)
        spread: Any = (np.zeros(count), np.zeros((count, count)))
        if len(known) < count:
            spread = start.stationary(self.system, self.params) or self._given_start
        if spread[0] is None:
            spread = start.long_run(self.system, self.params, self.t0 or 0.0, self.dt)
        return start.pin(spread, known)

    def log_likelihood(self, y: Data, *, t: Data = None, seed: int = 0, **settings: Any) -> float:
        """The log-density of ``y``, from one run; -inf, with a warning, if the filter diverges."""
        return float(np.nansum(self.log_densities(y, t=t, seed=seed, **settings)))

    def log_densities(self, y: Data, *, t: Data = None, seed: int = 0, **settings: Any) -> Array:
        """The log-density of each time's observations given the earlier ones; NaN at gaps."""
        model, samples = self.prepare(y, t, **settings)
        gaps = np.isnan(samples.y).all(axis=1)
        if model.method == "particle":
            task = likelihood.problem(model, samples)
            densities, survivors, _ = particle_filter(task, model.particles, check_seed(seed))
            if (collapses := samples.times[survivors < likelihood.COLLAPSED]).size:
                warnings.warn(collapse(collapses), FilterWarning, stacklevel=2)
        else:
            terms = likelihood.gaussian_densities(likelihood.gaussian(model, samples))
            densities = terms.sum(axis=1, where=~np.isnan(samples.y))
        if (lost := ~np.isfinite(densities) & ~gaps).any():
            warnings.warn(divergence(model, samples, lost), FilterWarning, stacklevel=2)
        densities[lost], densities[gaps] = -math.inf, math.nan
        return samples.restore(densities)

    def particle_likelihood(
        self, y: Data, *, t: Data = None, runs: int = 8, seed: int = 0, **settings: Any
    ) -> likelihood.Estimate:
        """The log-likelihood from several particle filters, with its Monte Carlo error."""
        model, samples = self.prepare(y, t, **(settings | {"method": "particle"}))
        seeds = np.random.SeedSequence(check_seed(seed)).spawn(check_count("runs", runs, 2, 256))
        return likelihood.estimate(likelihood.problem(model, samples), model.particles, seeds)

    def states(self, y: Data, *, t: Data = None, seed: int = 0, **settings: Any) -> States:
        """The filtered and the smoothed states, hidden ones included."""
        states = track_states(*self.prepare(y, t, **settings), check_seed(seed))
        if states.collapses.size:
            warnings.warn(collapse(states.collapses), FilterWarning, stacklevel=2)
        return states

    def smooth(self, y: Data, *, t: Data = None, seed: int = 0, **settings: Any) -> Array:
        """The observables without their noise, given all of ``y``. Gaps are filled."""
        return self.states(y, t=t, seed=seed, **settings).signal

    def forecast(
        self, y: Data, steps: int, *, t: Data = None, seed: int = 0, **settings: Any
    ) -> Forecast:
        """The observations that follow ``y`` at intervals of ``dt``, from simulated paths."""
        model, samples = self.prepare(y, t, **settings)
        return simulation.forecast(model, samples, check_count("steps", steps), check_seed(seed))

    def simulate(
        self, n: int | None = None, *, t: Data = None, seed: int = 0, states: bool = False
    ) -> Array:
        """``n`` observations, or those at the times ``t``. ``states=True`` gives the states."""
        if (n is None) == (t is None):
            raise InputError("Give either the number of samples, n, or their times, t.")
        times = self._clock(check_count("n", n, high=LONGEST_RUN)) if t is None else as_times(t)
        return simulation.simulate(self, times, check_seed(seed), states)

    def spectrum(self, frequencies: Data) -> Array:
        """The one-sided density of the observations, estimated from a long simulation."""
        return simulation.spectrum(self, as_floats(np.atleast_1d(frequencies), "frequencies"))

    def drift(self, x: Data, t: float | None = None) -> Array:
        """D1 at the states ``x``, whose last axis holds the states if there are several."""
        return self._field(self.system.rates, x, t)

    def diffusion(self, x: Data, t: float | None = None) -> Array:
        """D2, half the square of each state's noise amplitude, like ``drift``."""
        return self._field(self.system.amplitudes, x, t) ** 2 / 2

    def prepare(self, y: Data, t: Data = None, **settings: Any) -> tuple["SDE", Samples]:
        """The data as the filters take them, and this model with its filter's settings chosen."""
        for name in settings:
            check_choice("option", name, ("method", "substeps", "particles"))
        model = replace(self, **settings) if settings else self
        if self.start_mean is None:  # so that no copy has to find it again
            model = replace(model, start_mean=self.start[0], start_covariance=self.start[1])
        signals, _ = observed(self.system.observables, y, t=t)
        if signals[0].time_unit == "sample":
            clock = {"fs": 1 / self.dt, "times": None, "start": self.t0 or 0.0}
            signals = tuple(signal.replace(**clock) for signal in signals)
        pinned = start.given(self.system, self.params)
        samples = as_samples(signals, self.t0 if pinned else None, self.dt)
        if model.substeps is None:
            model = replace(model, substeps=likelihood.choose_substeps(model, samples)[0])
        return model, samples

    @property
    def _given_start(self) -> tuple[Any, Any]:
        return self.start_mean, self.start_covariance

    def _clock(self, count: int) -> Array:
        return (self.t0 or 0.0) + self.dt * np.arange(count)

    def _field(self, parts: Any, x: Data, t: float | None) -> Array:
        return at_points(self.system, parts, self.params, x, (self.t0 or 0.0) if t is None else t)


def check_system(system: Any) -> None:
    """Refuse a system that the filters can't take."""
    if not isinstance(system, System) or not system.process_noise:
        raise InputError(
            'This needs a System with process noise, such as System("x\' = -k*x", '
            "process_noise={'x': 'sigma'}). For equations without noise, use fit_ode."
        )
    check_undriven(system)
    if len(system.states) > MAX_STATES:
        raise InputError(f"The filters take up to {MAX_STATES} states. Simplify the system.")


def check_settings(substeps: Any, particles: Any) -> None:
    """Refuse numbers of sub-steps or particles that can't be used. None means to choose."""
    if substeps is not None:
        check_count("substeps", substeps, 1, 16 * likelihood.MAX_SUBSTEPS)
    if particles is not None:
        check_count("particles", particles, 16, MAX_PARTICLES)


def collapse(times: Array) -> str:
    """What to tell of particles that collapsed."""
    return (
        f"The particles collapsed to one at {len(times):,} of the samples, first at t = "
        f"{times[0]:.6g}, so the results are unreliable there. Look for an outlier or a misfit "
        "at that time, or use more particles."
    )
