"""AR and ARMA models, which have no observation noise."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import check_positive
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.filters.kalman import stationary_covariance
from noisydyn.fitting.forecast import Forecast
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode
from noisydyn.linear.poles import modes_of, neighbours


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
        A, Q, C = companion(self.ar[None], self.ma[None], np.array([self.variance]))
        return StateSpace(A[0], Q[0], C[0], 0.0, self.fs, self.mean)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The oscillators and relaxators, strongest first."""
        if self.covariance is None:
            return self.state_space.modes
        x = neighbours(np.concatenate([self.ar, self.ma, [0.0]]))
        order = len(self.ar)
        A, Q, C = companion(x[:, :order], x[:, order:-1], self.variance * np.exp(x[:, -1]))
        P = stationary_covariance(A, Q)
        if not np.isfinite(P).all():  # a pole so near the unit circle that a nudge crosses it
            return self.state_space.modes
        return modes_of(A, P, C, self.fs, self.covariance)

    def log_likelihood(self, y: Data) -> float:
        """The exact log-density of the valid samples."""
        return self.state_space.log_likelihood(y)

    def log_densities(self, y: Data) -> Array:
        """Each sample's term of the log-likelihood; NaN at gaps."""
        return self.state_space.log_densities(y)

    def prediction_errors(self, y: Data) -> tuple[Array, Array]:
        """Each sample's one-step prediction error and its variance."""
        return self.state_space.prediction_errors(y)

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


def companion(ar: Array, ma: Array, variance: Array) -> tuple[Array, Array, Array]:
    """A, Q and C for a stack of processes. The state is the recent past of the AR part."""
    count, size = len(ar), max(ar.shape[1], ma.shape[1] + 1)
    A, Q, C = (
        np.zeros((count, size, size)),
        np.zeros((count, size, size)),
        np.zeros((count, 1, size)),
    )
    A[:] = np.eye(size, k=-1)
    A[:, 0, : ar.shape[1]] = ar
    Q[:, 0, 0] = variance
    C[:, 0, 0], C[:, 0, 1 : ma.shape[1] + 1] = 1, ma
    return A, Q, C


def from_reflections(reflections: Array) -> Array:
    """AR coefficients from partial autocorrelations (the last axis), by Levinson's recursion."""
    ar = np.array(reflections)
    for order in range(1, ar.shape[-1]):
        ar[..., :order] -= ar[..., order, None] * ar[..., :order][..., ::-1]
    return ar
