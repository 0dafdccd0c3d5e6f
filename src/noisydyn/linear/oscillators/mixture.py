"""A spectrum as a sum of components, seen through the recording's filters.

Frequencies are angles per sample, and white noise of variance 1 has density 1. A component is a
kind and a row of up to four parameters:

    WHITE       log level
    RELAXATOR   log height, log decay rate
    OSCILLATOR  log height, log decay rate, frequency, mix
    LOW_PASS    log floor,  log exponent,   log corner, warp
    HIGH_PASS   log floor,  log exponent,   log corner

An oscillator is any ARMA(2, 1) with complex poles: its mix runs from seeing a position (0) to
seeing a velocity (1). A filter is Butterworth's, with a floor of its own in its stop band; its
warp runs from an analogue filter (0) to a digital one (1).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

WHITE, RELAXATOR, OSCILLATOR, LOW_PASS, HIGH_PASS = range(5)
PARAMETER_COUNTS = np.array([1, 2, 4, 4, 3])


class Mixture(NamedTuple):
    """The components' kinds, and a row of parameters for each."""

    kinds: NDArray[np.int64]
    rows: Array

    def add(self, kind: int, *parameters: float) -> "Mixture":
        """This mixture with one more component."""
        row = [*parameters, 0.0, 0.0, 0.0][:4]
        return Mixture(np.append(self.kinds, kind), np.vstack([self.rows, row]))

    def drop(self, index: int) -> "Mixture":
        """This mixture without one component."""
        return Mixture(np.delete(self.kinds, index), np.delete(self.rows, index, axis=0))

    def unfiltered(self) -> "Mixture":
        """This mixture without its filters."""
        return Mixture(self.kinds[self.kinds <= OSCILLATOR], self.rows[self.kinds <= OSCILLATOR])

    def moved(self, x: Array) -> "Mixture":
        """The same kinds with other parameters."""
        return Mixture(self.kinds, x.reshape(-1, 4))

    def find(self, *kinds: int) -> list[int]:
        """The positions of the components of these kinds."""
        return [index for index, kind in enumerate(self.kinds) if kind in kinds]

    def density(self, omega: Array) -> Array:
        """The whole spectrum."""
        return self.evaluate(omega)[0]

    def parts(self, omega: Array) -> Array:
        """Each component's share of the spectrum, a row each. That is the slope by log height."""
        return self.evaluate(omega)[1][::4]

    def evaluate(self, omega: Array) -> tuple[Array, Array]:
        """The spectrum, and its slope by each parameter."""
        density, slopes = np.zeros(len(omega)), np.zeros((self.rows.size, len(omega)))
        _evaluate(self.kinds, self.rows, omega, density, slopes)
        return density, slopes

    def bounds(self, samples: int) -> tuple[Array, Array]:
        """Limits on the parameters. No peak is narrower than a record of this length resolves."""
        decay, step = math.log(0.5 / samples), 2 * math.pi / samples
        slow, nyquist = math.log(2 * step), math.log(math.pi)
        # A gentler or slower low-pass would only imitate a relaxator or a trend.
        slowest_low_pass = min(math.log(32 * step), nyquist - 1)
        limits: dict[int, list[tuple[float, ...]]] = {
            WHITE: [(-60, 0, 0, 0), (25, 0, 0, 0)],
            RELAXATOR: [(-60, decay, 0, 0), (25, 1, 0, 0)],
            OSCILLATOR: [(-60, decay, step, 0), (25, 1, math.pi - step / 2, 1)],
            LOW_PASS: [(-60, math.log(3), slowest_low_pass, 0), (25, 5, nyquist - 0.01, 1)],
            HIGH_PASS: [(-60, math.log(2), slow, 0), (25, 5, nyquist - 1, 0)],
        }
        lower, upper = np.hstack([limits[kind] for kind in self.kinds])
        return lower, upper


def white(level: float) -> Mixture:
    """White noise alone."""
    return Mixture(np.array([WHITE]), np.array([[math.log(level), 0.0, 0.0, 0.0]]))


@jit
def _evaluate(kinds: Array, rows: Array, omega: Array, density: Array, slopes: Array) -> None:
    sine, cosine = np.empty(len(omega)), np.empty(len(omega))
    for j in range(len(omega)):
        sine[j], cosine[j] = math.sin(omega[j] / 2), math.cos(omega[j] / 2)
    for k in range(len(kinds)):
        own = slopes[4 * k : 4 * k + 4]
        if kinds[k] <= OSCILLATOR:
            if kinds[k] == OSCILLATOR:
                _oscillator(rows[k], sine, cosine, own)
            else:
                _relaxator(rows[k, 0], rows[k, 1] if kinds[k] == RELAXATOR else 5.0, sine, own)
            for j in range(len(density)):
                density[j] += own[0, j]
    for k in range(len(kinds)):
        if kinds[k] > OSCILLATOR:
            _filter(rows[k], 1.0 if kinds[k] == LOW_PASS else -1.0, omega, density, slopes, 4 * k)


@jit
def _relaxator(log_height: float, log_decay: float, sine: Array, slopes: Array) -> None:
    height, decay = math.exp(log_height), math.exp(log_decay)
    width = math.sinh(decay / 2) ** 2
    for j in range(len(sine)):
        share = width / (width + sine[j] ** 2)
        slopes[0, j] = height * share
        slopes[1, j] = height * share * (1 - share) * decay / math.tanh(decay / 2)


@jit
def _oscillator(row: Array, sine: Array, cosine: Array, slopes: Array) -> None:
    """Each pole's factor is written sinh²(γ/2) + sin²(Δω/2), which stays exact for sharp peaks."""
    height, decay, mix = math.exp(row[0]), math.exp(row[1]), row[3]
    s, c = math.sin(row[2] / 2), math.cos(row[2] / 2)
    width, widening = math.sinh(decay / 2) ** 2, decay * math.sinh(decay) / 2
    mirror = width + (2 * s * c) ** 2
    for j in range(len(sine)):
        sin_near, cos_near = sine[j] * c - cosine[j] * s, cosine[j] * c + sine[j] * s
        sin_far, cos_far = sine[j] * c + cosine[j] * s, cosine[j] * c - sine[j] * s
        near, far = 1 / (width + sin_near**2), 1 / (width + sin_far**2)
        position, velocity = (cosine[j] / c) ** 2, (sine[j] / s) ** 2
        poles = height * width * mirror * near * far
        value = poles * ((1 - mix) * position + mix * velocity)
        turning = 4 * s * c * (c * c - s * s) / mirror + sin_near * cos_near * near
        turning -= sin_far * cos_far * far
        slopes[0, j] = value
        slopes[1, j] = value * widening * (1 / width + 1 / mirror - near - far)
        slopes[2, j] = value * turning + poles * (
            (1 - mix) * position * s / c - mix * velocity * c / s
        )
        slopes[3, j] = poles * (velocity - position)


@jit
def _filter(row: Array, side: float, omega: Array, density: Array, slopes: Array, at: int) -> None:
    floor, exponent, corner = math.exp(row[0]), side * math.exp(row[1]), math.exp(row[2])
    for j in range(len(omega)):
        analogue = math.log(omega[j] / corner)
        warping = math.log(math.tan(omega[j] / 2) / math.tan(corner / 2)) - analogue
        beyond = exponent * (analogue + row[3] * warping)
        stopped = math.exp(min(beyond, 300.0))
        gain = 1 / (1 + stopped)
        for i in range(len(slopes)):
            slopes[i, j] *= gain
        change = (floor - density[j]) * gain * gain * stopped
        slopes[at, j] = floor * gain * stopped
        slopes[at + 1, j] = change * beyond
        slopes[at + 2, j] = -change * exponent * (1 + row[3] * (corner / math.sin(corner) - 1))
        slopes[at + 3, j] = change * exponent * warping if side > 0 else 0.0
        density[j] = density[j] * gain + slopes[at, j]
