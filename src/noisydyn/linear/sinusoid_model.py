"""Damped sinusoids in white noise: the linear deterministic case."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel

from noisydyn.core.arrays import as_floats, as_values
from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.gaussian import log_density
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.fitting.forecast import LONGEST_RUN, Forecast
from noisydyn.linear.modes import Mode, arrange

_COLUMNS = ("frequencies", "decay_rates", "amplitudes", "phases")


@dataclass(frozen=True, eq=False)
class DampedSinusoids(Stored):
    """y = mean + Σ amplitude·exp(−decay_rate·t)·cos(2π·frequency·t + phase) + white noise.

    t is zero at the first sample. A term of frequency 0 is a plain exponential.
    """

    frequencies: Array
    decay_rates: Array
    amplitudes: Array
    phases: Array
    noise_std: float = 0.0
    fs: float = 1.0
    mean: float = 0.0
    _: KW_ONLY
    duration: float = 0.0  # over which a mode's RMS amplitude is taken
    covariances: Array | None = None  # of each term's four estimates

    def __post_init__(self) -> None:
        columns = [as_floats(getattr(self, name), name).ravel().copy() for name in _COLUMNS]
        if len({len(column) for column in columns}) > 1:
            raise InputError(f"{', '.join(_COLUMNS)} differ in length. Give one of each per term.")
        for name, column in zip(_COLUMNS, columns, strict=True):
            object.__setattr__(self, name, column)
        check_positive("fs", self.fs)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The terms, strongest first. A growing one has a negative relaxation time."""
        return arrange(map(self._mode, range(len(self.frequencies))))

    def curve(self, t: Data) -> Array:
        """The signal without noise at the times ``t``."""
        times = np.asarray(t, float)
        total = np.full(times.shape, float(self.mean))
        terms = zip(self.frequencies, self.decay_rates, self.amplitudes, self.phases, strict=True)
        for frequency, rate, amplitude, phase in terms:
            omega = 2 * np.pi * frequency
            total += np.cos(omega * times + phase) * amplitude * np.exp(-rate * times)
        return total

    def smooth(self, y: Data) -> Array:
        """The signal without noise, at the samples of ``y``."""
        return self._sampled(0, len(as_values(y)))

    def log_densities(self, y: Data) -> Array:
        """Each sample's term of the log-likelihood; NaN at gaps."""
        noise = check_positive("noise_std", self.noise_std)
        return log_density((as_values(y) - self.smooth(y)) / noise, 1.0) - np.log(noise)

    def log_likelihood(self, y: Data) -> float:
        """The log-density of the valid samples."""
        return float(np.nansum(self.log_densities(y)))

    def forecast(self, y: Data, steps: int) -> Forecast:
        """The observations that follow ``y``."""
        mean = self._sampled(len(as_values(y)), check_count("steps", steps, high=LONGEST_RUN))
        std = np.full(steps, float(self.noise_std))
        return Forecast.gaussian(mean, std)

    def simulate(self, n: int, *, seed: int = 0) -> Array:
        """``n`` observations, noise included."""
        clean = self._sampled(0, check_count("n", n, high=LONGEST_RUN))
        rng = generator(seed)
        return clean + self.noise_std * rng.standard_normal(n)

    def _sampled(self, first: int, count: int) -> Array:
        return self.curve(np.arange(first, first + count) / self.fs)

    def _mode(self, index: int) -> Mode:
        frequency, rate, amplitude = (float(getattr(self, name)[index]) for name in _COLUMNS[:3])
        spread = np.full((4, 4), np.nan) if self.covariances is None else self.covariances[index]
        fade = -2 * rate * self.duration
        kept = np.sqrt(exprel(fade) / (2 if frequency else 1))  # the RMS of a unit amplitude
        by_rate = -self.duration * np.log(exprel(fade + 1e-4) / exprel(fade - 1e-4)) / 2e-4
        slopes = kept * np.array([0, amplitude * by_rate, 1, 0])
        time = 1 / rate if rate else np.inf
        return Mode(
            frequency=frequency,
            relaxation_time=time,
            rms=float(abs(amplitude) * kept),
            frequency_stderr=float(spread[0, 0] ** 0.5),
            relaxation_time_stderr=float(spread[1, 1] ** 0.5) * time * time,
            rms_stderr=float(np.sqrt(np.maximum(slopes @ spread @ slopes, 0))),
        )
