"""AR and ARMA models, which have no observation noise."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats, as_values
from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.gaussian import log_density
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.fitting.errors import neighbours
from noisydyn.fitting.forecast import Forecast
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode
from noisydyn.linear.poles import modes_of


@dataclass(frozen=True, eq=False)
class ARMA(Stored):
    """x(t) = Σ aᵢ·x(t−i) + ε(t) + Σ bⱼ·ε(t−j) and y = mean + x. ``variance`` is that of ε."""

    ar: Array
    ma: Any = ()
    variance: float = 1.0
    fs: float = 1.0
    mean: float = 0.0
    _: KW_ONLY
    covariance: Array | None = None  # of the estimates of ar, ma and ln variance

    noise_std = 0.0

    def __post_init__(self) -> None:
        for name in ("ar", "ma"):
            object.__setattr__(self, name, as_floats(getattr(self, name), name).ravel().copy())
        object.__setattr__(self, "variance", check_positive("variance", self.variance))

    @cached_property
    def state_space(self) -> StateSpace:
        """The same process in state space form."""
        A, Q, C = lattice(self.ar[None], self.ma[None], np.array([self.variance]))
        if not np.isfinite(C).all():
            raise InputError("The AR part has a root on or outside the unit circle. Damp it.")
        return StateSpace(A[0], Q[0], C[0], 0.0, self.fs, self.mean)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The oscillators and relaxators, strongest first."""
        if self.covariance is None:
            return self.state_space.modes
        x = neighbours(np.concatenate([self.ar, self.ma, [0.0]]))
        order = len(self.ar)
        A, _, C = lattice(x[:, :order], x[:, order:-1], self.variance * np.exp(x[:, -1]))
        if not np.isfinite(C).all():  # a pole so near the unit circle that a nudge crosses it
            return self.state_space.modes
        return modes_of(A, np.eye(A.shape[1]), C, self.fs, self.covariance)

    def log_likelihood(self, y: Data) -> float:
        """The exact log-density of the valid samples."""
        if self._is_long_autoregression:
            return float(np.nansum(self.log_densities(y)))
        return self.state_space.log_likelihood(y)

    def log_densities(self, y: Data) -> Array:
        """Each sample's term of the log-likelihood; NaN at gaps."""
        return log_density(*self.prediction_errors(y))

    def prediction_errors(self, y: Data) -> tuple[Array, Array]:
        """Each sample's one-step prediction error and its variance."""
        if not self._is_long_autoregression:
            return self.state_space.prediction_errors(y)
        # A complete past fixes an autoregression's state, so only the samples without one need
        # the Kalman filter, and it needs only the ``order`` samples before those.
        values, order = as_values(y), len(self.ar)
        errors = np.convolve(values - self.mean, np.append(1, -self.ar))[: len(values)]
        variances, unsure = np.full(len(values), self.variance), np.isnan(errors)
        unsure[:order] = True
        needed = np.convolve(unsure, np.ones(order + 1))[order:] > 0
        exact = self.state_space.prediction_errors(values[needed])
        errors[unsure], variances[unsure] = (each[unsure[needed]] for each in exact)
        return errors, variances

    def smooth(self, y: Data) -> Array:
        """``y`` with its gaps filled."""
        return self.state_space.smooth(y)

    def forecast(self, y: Data, steps: int) -> Forecast:
        """The observations that follow ``y``."""
        return self.state_space.forecast(y, steps)

    def simulate(self, n: int, *, seed: int = 0) -> Array:
        """``n`` observations."""
        return self.state_space.simulate(n, seed=seed)

    def spectrum(self, frequencies: Data) -> Array:
        """The one-sided density."""
        delay = np.exp(-2j * np.pi * np.asarray(frequencies, float) / self.fs)
        transfer = np.polyval([*self.ma[::-1], 1], delay) / np.polyval([*-self.ar[::-1], 1], delay)
        return 2 * self.variance / self.fs * np.abs(transfer) ** 2

    @property
    def _is_long_autoregression(self) -> bool:
        """Whether a convolution beats the Kalman filter, whose cost grows as the order squared."""
        return len(self.ar) > 2 and not len(self.ma)


def lattice(ar: Array, ma: Array, variance: Array) -> tuple[Array, Array, Array]:
    """A, Q and C for a stack of processes; not finite for an unstable one.

    The states are the AR part's backward prediction errors, which are uncorrelated and scaled to
    unit variance. The past samples themselves would lose all precision on filtered data.
    """
    count, size = len(ar), max(ar.shape[1], ma.shape[1] + 1)
    terms, weights = np.zeros((2, count, size))
    terms[:, : ar.shape[1]], weights[:, 0], weights[:, 1 : ma.shape[1] + 1] = ar, 1, ma
    # A row gives a state from the last states and, in its final column, the innovation.
    rows, scale = np.zeros((count, size + 1, size + 1)), np.sqrt(variance)
    forward = rows[:, 0]
    forward[:, size] = 1
    with np.errstate(all="ignore"):
        for i in range(size - 1, -1, -1):
            k = terms[:, i : i + 1]
            rest = np.sqrt(1 - k * k)
            rows[:, i + 1] = -k * forward
            forward *= rest
            rows[:, i + 1, i], forward[:, i] = rest[:, 0], k[:, 0]
            terms[:, :i] = (terms[:, :i] + k * terms[:, :i][:, ::-1]) / rest**2
            weights[:, :i] += weights[:, i : i + 1] * terms[:, :i][:, ::-1]
            scale = scale / rest[:, 0]
            weights[:, i] *= scale
    kick = rows[:, :size, size:]
    return rows[:, :size, :size].copy(), kick * kick.mT, weights[:, None]


def from_reflections(reflections: Array) -> Array:
    """AR coefficients from partial autocorrelations (the last axis), by Levinson's recursion."""
    ar = np.array(reflections)
    for order in range(1, ar.shape[-1]):
        ar[..., :order] -= ar[..., order, None] * ar[..., :order][..., ::-1]
    return ar
