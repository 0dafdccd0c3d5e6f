"""Fisher scoring in a trust region, for searches that race many starts and resume the best.

It pays where a score takes microseconds, as the state space model's does, so the step is compiled
too. For one climb, use ``optimize.maximize``.
"""

import math
from collections.abc import Callable

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.fitting.optimize import Score
from noisydyn.fitting.quadratic import bounded_step

_TOLERANCE = 5e-4  # log-likelihood left to gain: a thirtieth of a standard error
_WIDEST = 1.5  # the largest step in any parameter
_SECANTS = 4
_NEAR = 2.0  # a step that gains less log-likelihood than this measures the local curvature


class Ascent:
    """A climb from ``start`` within bounds. Parameters should be of order one."""

    def __init__(
        self, score: Callable[[Array], Score], start: Array, lower: Array, upper: Array
    ) -> None:
        self._score, self.lower, self.upper = score, lower, upper
        self._radius, self._budget = _WIDEST, math.inf  # in parameters, and in standard errors
        self._secants, self._count = np.zeros((_SECANTS, 2, len(start))), 0
        x = np.clip(start, lower, upper)
        self._move(x, *score(x))

    @property
    def converged(self) -> bool:
        """Whether a full Newton step would gain nothing."""
        return self.promise < _TOLERANCE

    def climb(self, iterations: int) -> None:
        """Take up to so many further steps."""
        for _ in range(iterations):
            if self.converged or self.value == -math.inf or self._budget < 1e-6:
                return
            step, _ = self.newton(self.lower, self.upper, self._radius)
            length = math.sqrt(abs(step @ self._curvature @ step)) + 1e-300
            shrink = min(1, self._budget / length)
            step, length = step * shrink, length * shrink
            x = np.minimum(np.maximum(self.x + step, self.lower), self.upper)
            value, gradient, information = self._score(x)
            gain = value - self.value if math.isfinite(value + information.sum()) else -math.inf
            promised = self.gradient @ step - length**2 / 2
            if gain < 0.25 * promised:
                self._radius, self._budget = max(np.abs(step).max() / 2, 1e-4), length / 2
            elif gain > 0.6 * promised:
                self._radius, self._budget = min(2 * self._radius, _WIDEST), 3 * self._budget
            if gain > 0:
                self._secants[:-1] = self._secants[1:]
                self._secants[-1] = step, self.gradient - gradient
                self._count = min(self._count + 1, _SECANTS) if gain < _NEAR else 0
                self._move(x, value, gradient, information)

    def newton(self, lower: Array, upper: Array, radius: float = math.inf) -> tuple[Array, float]:
        """The best step by the quadratic model, and what it would gain."""
        room = lower - self.x, upper - self.x
        return bounded_step(self.gradient, self._curvature, *room, 1e-10, radius)

    def _move(self, x: Array, value: float, gradient: Array, information: Array) -> None:
        self.x, self.gradient, self.information = x, gradient, information
        self.value = value if math.isfinite(value + information.sum()) else -math.inf
        self._curvature = information.copy()
        _correct(self._curvature, self._secants[_SECANTS - self._count :])
        self.promise = self.newton(self.lower, self.upper)[1]


@jit
def _correct(curvature: Array, secants: Array) -> None:
    """BFGS updates, damped as Powell's. Where the model is not quite right, as with any real
    recording, Fisher's information is not the curvature, and plain scoring zigzags."""
    size = len(curvature)
    expected, change = np.empty(size), np.empty(size)
    for s in range(len(secants)):
        assumed, found = 0.0, 0.0
        for i in range(size):
            expected[i] = 0.0
            for j in range(size):
                expected[i] += curvature[i, j] * secants[s, 0, j]
            assumed += expected[i] * secants[s, 0, i]
            found += secants[s, 1, i] * secants[s, 0, i]
        if not assumed > 1e-12:
            continue
        weight = 1.0 if found > 0.2 * assumed else 0.8 * assumed / (assumed - found)
        found = assumed + weight * (found - assumed)
        for i in range(size):
            change[i] = expected[i] + weight * (secants[s, 1, i] - expected[i])
        for i in range(size):
            for j in range(size):
                curvature[i, j] += (
                    change[i] * change[j] / found - expected[i] * expected[j] / assumed
                )
