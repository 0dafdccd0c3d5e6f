"""The linear state space model."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import check_finite
from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.gaussian import log_density, square_root
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.filters import kalman
from noisydyn.filters.kalman import Keep
from noisydyn.fitting.forecast import LONGEST_RUN, Forecast
from noisydyn.linear.arguments import (
    as_columns,
    as_covariance,
    as_matrix,
    as_numbers,
    as_vector,
    check_inputs,
)
from noisydyn.linear.modes import Mode
from noisydyn.linear.poles import modes_of, projection


@dataclass(frozen=True, eq=False)
class StateSpace(Stored):
    """x(t) = A·x(t−1) + N(0, Q) and y(t) = mean + C·x(t) + N(0, R). The state starts stationary.

    C has a row per channel. With one channel, R and ``mean`` are numbers and ``y`` is flat. With
    several, R is a covariance matrix (or its diagonal) and ``y`` has a column per channel. NaN
    marks a missing sample.

    A model with measured inputs u adds B·(u(t) − input_mean) to the state and
    D·(u(t) − input_mean) to y, and its methods take ``inputs=``.
    """

    A: Array
    Q: Array
    C: Array
    R: Any
    fs: float = 1.0
    mean: Any = 0.0
    _: KW_ONLY
    B: Any = None
    D: Any = None
    input_mean: Any = None
    estimated_modes: tuple[Mode, ...] | None = None  # a fit's, which have standard errors

    def __post_init__(self) -> None:
        order = len(np.atleast_1d(as_numbers("A", self.A)))
        channels = len(C) if (C := as_numbers("C", self.C)).ndim == 2 else 1
        R = as_numbers("R", self.R)
        R = R if R.ndim == 2 else np.diag(as_vector("R", R, channels))
        checked: dict[str, Any] = {
            "A": as_matrix("A", self.A, order, order),
            "Q": as_covariance("Q", self.Q, order),
            "C": as_matrix("C", C, channels, order),
            "R": as_covariance("R", R, channels),
            "fs": check_positive("fs", self.fs),
            "mean": as_vector("mean", self.mean, channels),
        }
        if channels == 1:
            checked |= {name: checked[name].item() for name in ("R", "mean")}
        if self.B is not None:
            inputs = B.shape[1] if (B := as_numbers("B", self.B)).ndim == 2 else 1
            D = np.zeros((channels, inputs)) if self.D is None else self.D
            level = 0.0 if self.input_mean is None else self.input_mean
            checked |= {
                "B": as_matrix("B", B, order, inputs),
                "D": as_matrix("D", D, channels, inputs),
            }
            checked["input_mean"] = as_vector("input_mean", level, inputs)
        elif self.D is not None:
            raise InputError("D is given without B. Give B too, with zeros if need be.")
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if not np.isfinite(self.state_covariance).all():
            raise InputError(
                "A has a pole on or outside the unit circle, so the state can't start stationary. "
                "Give it some damping, as in 0.999999·A."
            )

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.A)

    @cached_property
    def state_covariance(self) -> Array:
        """The stationary covariance of the state."""
        return kalman.stationary_covariance(self.A, self.Q)

    @property
    def noise_std(self) -> Any:
        """The observation noise's standard deviation; with several channels, one for each."""
        return self.R**0.5 if len(self.C) == 1 else np.sqrt(self.R.diagonal())

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The oscillators and relaxators, strongest first."""
        if self.estimated_modes is not None:
            return self.estimated_modes
        return modes_of(self.A[None], self.state_covariance[None], self.C[None], self.fs)

    def log_likelihood(self, y: Data, *, inputs: Data = None) -> float:
        """The exact log-density of the valid samples."""
        return self._filter(self._columns(y), inputs, Keep.NOTHING)[1].log_likelihood

    def prediction_errors(self, y: Data, *, inputs: Data = None) -> tuple[Array, Array]:
        """Each sample's one-step prediction error and its variance, like ``y``.

        A channel's prediction also uses the channels before it at the same time.
        """
        run = self._filter(self._columns(y), inputs, Keep.ERRORS)[1]
        return self._like_y(run.errors), self._like_y(run.variances)

    def log_densities(self, y: Data, *, inputs: Data = None) -> Array:
        """Each sample's term of the log-likelihood, like ``y``; NaN at gaps."""
        return log_density(*self.prediction_errors(y, inputs=inputs))

    def smooth(self, y: Data, *, inputs: Data = None) -> Array:
        """The signal without observation noise, given all of ``y``. Gaps are filled."""
        values = self._columns(y)
        plant, run = self._filter(values, inputs, Keep.GAINS)
        weights = kalman.whitened_twice(plant, run)
        del run
        if not np.isnan(values).any():
            noise = weights * self.R if len(self.C) == 1 else weights @ self.R
            return self._like_y(np.subtract(values, noise, out=noise))
        view = np.pad(self.C, ((0, 0), (0, len(plant.A) - self.order)))  # not the noise states
        signal = kalman.smoothed(plant, weights, view)
        signal += self.mean + self._response(inputs, len(signal))
        return self._like_y(signal)

    def components(self, y: Data) -> Array:
        """Each mode's part of the smoothed signal: an array like ``y`` for each of ``modes``."""
        plant, run = self._filter(self._columns(y), None, Keep.GAINS)
        weights = kalman.whitened_twice(plant, run)
        states = kalman.smoothed(plant, weights, np.eye(self.order, len(plant.A)))
        views = (self.C @ projection(self.A, mode, self.fs) for mode in self.modes)
        return np.array([self._like_y(states @ view.T) for view in views])

    def forecast(self, y: Data, steps: int, *, inputs: Data = None) -> Forecast:
        """The observations that follow ``y``. Any ``inputs`` cover ``y`` and the steps after it."""
        values, steps = self._columns(y), check_count("steps", steps, high=LONGEST_RUN)
        driven = self._response(inputs, len(values) + steps)
        known = None if inputs is None else self._inputs(inputs)[: len(values)]
        run = self._filter(values, known, Keep.NOTHING)[1]
        state, P = run.state[: self.order], run.covariance[: self.order, : self.order]
        # The variance falls short of the stationary one by what the data still tell.
        told, views = self.state_covariance - P, self.C[None]
        while len(views) < steps:
            later = views[: steps - len(views)] @ np.linalg.matrix_power(self.A, len(views))
            views = np.concatenate([views, later])
        variance = np.sum(self.C @ self.state_covariance * self.C, axis=1)
        variance = (variance - np.sum(views @ told * views, axis=2)).clip(0) + self.noise_std**2
        mean = views @ state + self.mean + (0 if inputs is None else driven[len(values) :])
        return Forecast.gaussian(self._like_y(mean), self._like_y(np.sqrt(variance)))

    def simulate(self, n: int, *, seed: int = 0, inputs: Data = None) -> Array:
        """``n`` observations, noise included."""
        y = np.empty((check_count("n", n, high=LONGEST_RUN), len(self.C)))
        rng = generator(seed)
        kick, noise = square_root(self.Q), square_root(np.atleast_2d(self.R))
        state = square_root(self.state_covariance) @ rng.standard_normal(self.order)
        for start in range(0, n, kalman.BLOCK):
            draws = rng.standard_normal((min(kalman.BLOCK, n - start), self.order + len(noise)))
            signal = kalman.respond(self.A, kick, self.C, draws[:, : self.order], state)
            y[start : start + kalman.BLOCK] = signal + draws[:, self.order :] @ noise.T
        y += self.mean + self._response(inputs, n)
        return self._like_y(y)

    def spectrum(self, frequencies: Data) -> Array:
        """The one-sided density, noise included and inputs left out; a column per channel."""
        given = as_numbers("frequencies", frequencies)
        delays = np.exp(-2j * np.pi * given.reshape(-1, 1, 1) / self.fs)
        density, root = np.empty((given.size, len(self.C))), square_root(self.Q)
        size = 1 + 2**20 // (self.order**2 + 1)
        for start in range(0, given.size, size):
            lagged = np.eye(self.order) - delays[start : start + size] * self.A.T
            transfer = np.linalg.solve(lagged, self.C.T[None]).mT @ root
            density[start : start + size] = np.sum(np.abs(transfer) ** 2, axis=2)
        density = self._like_y((density + self.noise_std**2) * (2 / self.fs))
        return density.reshape(given.shape + density.shape[1:])

    def _filter(
        self, values: Array, inputs: Data, keep: Keep
    ) -> tuple[kalman.Plant, kalman.Filtered]:
        P = self.state_covariance
        if inputs is not None or self.B is not None:
            values = values - self._response(inputs, len(values))
            # Inputs before the record are unknown. They count as white noise of the same size.
            kicks = self.B * np.sqrt(np.mean((self._inputs(inputs) - self.input_mean) ** 2, axis=0))
            P = kalman.stationary_covariance(self.A, self.Q + kicks @ kicks.T)
        plant = kalman.with_noise_states(self.A, self.Q, self.C, np.atleast_2d(self.R), P)
        run = kalman.kalman_filter(plant, values, np.atleast_1d(self.mean), keep)
        if not np.isfinite(run.log_likelihood):
            check_finite(values)
            if np.isnan(run.log_likelihood):
                raise InputError("The model leaves some sample no variance. Give R above zero.")
        return plant, run

    def _response(self, inputs: Data, count: int) -> Any:
        """The part of the observations that the inputs cause."""
        if inputs is None and self.B is None:
            return 0.0
        u = self._inputs(inputs) - self.input_mean
        if len(u) != count:
            raise InputError(f"The inputs have {len(u):,} samples. Give {count:,} of each.")
        return kalman.respond(self.A, self.B, self.C, u, np.zeros(self.order)) + u @ self.D.T

    def _inputs(self, inputs: Data) -> Array:
        if self.B is None:
            raise InputError("This model has no inputs. Leave out inputs=.")
        if inputs is None:
            raise InputError("This model is driven by measured inputs. Give them as inputs=.")
        return check_inputs(as_columns(inputs, self.B.shape[1]))

    def _columns(self, y: Data) -> Array:
        return as_columns(y, len(self.C))

    def _like_y(self, columns: Array) -> Array:
        return columns[:, 0] if len(self.C) == 1 else columns
