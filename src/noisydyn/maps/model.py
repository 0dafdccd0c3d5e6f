"""What every map can do: predict, score, smooth, forecast and run freely."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import as_floats, as_values, value_range
from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.gaussian import log_density
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.fitting.forecast import Forecast
from noisydyn.maps.record import Record, widened
from noisydyn.stats.spectra import welch

_LONGEST_RUN, _LONGEST_FORECAST = 10**8, 10_000
_NO_LIMITS = np.array([-np.inf, np.inf])
_BURN_IN, _BLOCK = 500, 2**14  # steps of a free run: those left out, and those between checks
_PATHS = 2000  # of a forecast
_ESCAPE = 1e4  # a run this many times further out than the data has diverged


class LastState(NamedTuple):
    """The latest known delay vector as a sum of Gaussians, and the steps since then."""

    weights: Array
    means: Array
    roots: Array  # of the covariances
    missed: int

    def draw(self, rng: np.random.Generator) -> Array:
        """A column for each path. The two of a mirrored pair come from one Gaussian."""
        shares = (np.arange(_PATHS // 2) + 0.5) / (_PATHS // 2)
        picks = np.tile(np.searchsorted(self.weights.cumsum()[:-1], shares), 2)
        states = _mirrored(rng, self.means.shape[1])
        for k, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            states[:, picks == k] = mean[:, None] + root @ states[:, picks == k]
        return states


@dataclass(frozen=True, kw_only=True, eq=False)
class Map(Stored, ABC):
    """x(t) = f(x(t−delay), …, x(t−order·delay)) + dynamical noise, seen through observation noise.

    A subclass gives f on reduced values z = (x − origin) / unit.
    """

    process_noise_std: float = 0.0
    noise_std: float = 0.0
    delay: int = 1
    fs: float = 1.0
    limits: tuple[float, float] | None = None  # the range of the data
    start: tuple[float, ...] = ()  # a past that occurred, from which free runs set out

    def __post_init__(self) -> None:
        check_count("delay", self.delay)
        check_positive("fs", self.fs)
        for name in ("process_noise_std", "noise_std"):
            if getattr(self, name) != 0:
                check_positive(name, getattr(self, name))

    @property
    @abstractmethod
    def order(self) -> int:
        """How many past values the map reads."""

    @property
    @abstractmethod
    def _frame(self) -> tuple[float, float]:
        """The origin and the unit of the reduced values."""

    @abstractmethod
    def _predict(self, record: Record) -> Array:
        """f at each of the record's rows."""

    @abstractmethod
    def _run(self, state: Array, x: Array, limits: Array) -> None:
        """Advance each column of ``state``. ``x`` holds the kicks, and gets the values."""

    def step(self, past: Data) -> float | Array:
        """The next value without noise, from x(t−delay), x(t−2·delay), …; or one for each row."""
        values = as_floats(np.atleast_1d(past), "The past")
        if values.ndim > 2 or values.shape[-1] < self.order or not np.isfinite(values).all():
            raise InputError(f"The map needs {self.order} past values. Give them, newest first.")
        state = self._reduce(np.atleast_2d(values)[:, : self.order].T.copy())
        following = np.zeros((1, state.shape[1]))
        self._run(state, following, _NO_LIMITS)
        return self._restore(following[0]) if values.ndim == 2 else self._restore(following).item()

    def prediction_errors(self, y: Data) -> tuple[Array, Array]:
        """The one-step prediction errors and their variances; NaN where there is none."""
        errors, variances, _ = self._predictions(self._reduce(as_values(y)))
        with np.errstate(over="ignore"):
            return errors * self._frame[1], variances * np.square(self._frame[1])

    def log_densities(self, y: Data) -> Array:
        """Each sample's one-step predictive log-density; NaN where it is not scored."""
        self._check_noisy()
        return self._predictions(self._reduce(as_values(y)))[2] - np.log(self._frame[1])

    def log_likelihood(self, y: Data) -> float:
        """The log-density of ``y``, given its first order·delay samples."""
        densities = self.log_densities(y)
        if np.isnan(densities).all():
            raise InputError(f"No sample follows {self.order} known lags. Give a longer series.")
        return float(np.nansum(densities))

    def simulate(self, n: int, *, seed: int = 0, clip: bool = False) -> Array:
        """``n`` observations of a free run. ``clip`` cuts it where it strays, and restarts it."""
        y = self._simulate(n, seed, clip)
        if y is None:
            raise InputError(
                "The map diverges when it runs freely, however well it predicts one step ahead. "
                "Fit a lower degree or another basis, or let it start again by clip=True."
            )
        return y

    def stays_bounded(self, n: int = 10_000, *, seed: int = 0) -> bool:
        """Whether a free run of ``n`` samples stays anywhere near the data."""
        return self._simulate(n, seed, clip=False) is not None

    def spectrum(self, frequencies: Data) -> Array:
        """The one-sided density, estimated from a long free run."""
        return np.interp(np.asarray(frequencies, float), *self._spectrum)

    def forecast(self, y: Data, steps: int, *, seed: int = 0) -> Forecast:
        """The observations that follow ``y``, from 2,000 simulated continuations."""
        z, steps = self._reduce(as_values(y)), check_count("steps", steps, high=_LONGEST_FORECAST)
        rng, limits = generator(seed), self._guard(z)
        process, noise = np.array([self.process_noise_std, self.noise_std]) / self._frame[1]
        paths = np.empty((steps, _PATHS))
        for phase in range(min(self.delay, steps)):
            last = self._last_state(z[(len(z) + phase) % self.delay :: self.delay])
            x = process * _mirrored(rng, last.missed + len(paths[phase :: self.delay]))
            self._run(last.draw(rng), x, limits)
            paths[phase :: self.delay] = x[last.missed :]
        paths += noise * _mirrored(rng, steps)
        lower, upper = self._restore(np.quantile(paths, [0.025, 0.975], axis=1))
        return Forecast(self._restore(paths.mean(1)), paths.std(1) * self._frame[1], lower, upper)

    def _predictions(self, z: Array) -> Array:
        """Each sample's prediction error, its variance and its log-density, in three rows."""
        results = np.full((3, len(z)), np.nan)
        variance = (self.process_noise_std / self._frame[1]) ** 2
        for block in Record.complete(z, self.order, self.delay).blocks(64):
            errors = results[0, block.rows] = block.targets - self._predict(block)
            results[1, block.rows] = variance
            results[2, block.rows] = log_density(errors, variance) if variance else np.nan
        return results

    def _last_state(self, chain: Array) -> LastState:
        end, roots = self._window_ends(chain)[-1], np.zeros((1, self.order, self.order))
        return LastState(
            np.ones(1), chain[None, :end][:, ::-1][:, : self.order], roots, len(chain) - end
        )

    def _window_ends(self, chain: Array) -> np.ndarray:
        """The positions that follow ``order`` known values."""
        ends = Record.complete(chain, self.order - 1, 1).rows + 1
        if not len(ends):
            raise InputError(
                f"The map needs {self.order} known values in a row, {self.delay} samples apart. "
                "Give a longer series, or one with fewer gaps."
            )
        return ends

    def _simulate(self, n: int, seed: int, clip: bool) -> Array | None:
        """None if the run diverges. Samples a delay apart form chains, which run side by side."""
        x = np.empty((-(-check_count("n", n, high=_LONGEST_RUN) // self.delay), self.delay))
        rng = generator(seed)
        known = self._reduce(np.array(self.limits)) if self.limits else np.array([-1.0, 1.0])
        far = known.mean() + _ESCAPE * (known - known.mean())
        limits = widened(known) if clip and self.limits else far

        def begin(start: Array) -> Array:
            return (start + 1e-3 * rng.standard_normal((self.delay, self.order))).T.copy()

        def run(state: Array, block: Array) -> int:
            """The steps that stay within the limits."""
            rng.standard_normal(out=block)
            block *= self.process_noise_std / self._frame[1]
            self._run(state, block, limits)
            lost = ~((limits[0] < block) & (block < limits[1])).all(1)
            return int(lost.argmax()) if lost.any() else len(block)

        # Observation noise may have put the recorded start outside the attractor's basin.
        starts = [self._reduce(np.array(self.start))] * bool(self.start) + [known.mean()]
        states = (begin(start) for start in starts)
        state = next(
            (s for s in states if run(s, np.empty((_BURN_IN, self.delay))) == _BURN_IN), None
        )
        done = 0
        while done < len(x):
            if state is None and not clip:
                return None
            state = begin(starts[rng.integers(len(starts))]) if state is None else state
            block = x[done : done + (_BURN_IN if clip else _BLOCK)]
            steps = run(state, block)
            state = state if steps == len(block) else None
            block[:] = self._restore(block) + self.noise_std * rng.standard_normal(block.shape)
            done += max(steps, 1) if clip or state is not None else 0
        return x.reshape(-1)[:n]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return welch(self.simulate(2**15, clip=not self.stays_bounded()), self.fs, length=1024)

    def _guard(self, z: Array) -> Array:
        """Limits far enough from the data to touch only a path that is lost."""
        if self.limits is None:
            return np.array([-_ESCAPE, _ESCAPE]) * np.fmax(np.abs(value_range(z)).max(), 1)
        return widened(np.append(self._reduce(np.array(self.limits)), value_range(z)))

    def _check_noisy(self) -> None:
        if not (self.process_noise_std or self.noise_std):
            raise InputError("The map has no noise. Give it a process_noise_std or a noise_std.")

    def _reduce(self, x: Array) -> Array:
        return (x - self._frame[0]) / self._frame[1]

    def _restore(self, z: Array) -> Array:
        return self._frame[0] + self._frame[1] * z


def numbers(name: str, values: Data, shape: tuple[int, ...]) -> Array:
    """A model's field as finite numbers of that shape, in which -1 stands for any length."""
    array = as_floats(values, name).copy()
    fits = array.ndim == len(shape) and all(
        wanted in (-1, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not (fits and np.isfinite(array).all()):
        wanted = " by ".join("any" if length < 0 else str(length) for length in shape)
        raise InputError(f"{name} has shape {array.shape}. Give finite numbers, {wanted} of them.")
    return array


def _mirrored(rng: np.random.Generator, rows: int) -> Array:
    """Normal draws in opposite pairs, so that a linear map's mean comes out exactly."""
    draws = rng.standard_normal((rows, _PATHS // 2))
    return np.hstack([draws, -draws])
