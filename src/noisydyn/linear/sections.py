"""The state space model as the optimiser sees it: sections of two states, and at most one of one.

A section has two poles, complex or real, given by an angle θ and by ρ = tanh(u), their product.
Its transition matrix is Rot(θ/2)·diag(1, ρ)·Rot(θ/2), which is stable for any parameters and well
conditioned however close the poles lie. A single state has the pole tanh(u).

The parameters are a table with a row per state (pole, weights, input gains), and then the noise
and the inputs' direct gains. What the weights mean depends on the model:

- One channel, independent sections: a section's variance, and the share of it whose spectrum
  vanishes at zero frequency and not at Nyquist. Bounds on both keep the spectrum positive.
- One channel, coupled: the gains of a single noise that drives all sections. This reaches every
  spectrum of the order, as a free Q does.
- Several channels: the loadings C of independent sections that have unit covariance.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.kalman_score import Systems
from noisydyn.linear.poles import STEP

_LONGEST_MEMORY = 100  # records; no relaxation time is longer, so that the state has a variance


@dataclass(frozen=True)
class Layout:
    """What a vector of parameters means."""

    order: int
    channels: int
    inputs: int
    length: int  # of the record
    floor: float  # the data's lowest spectral level: variances are linear below it, and logs above
    coupled: bool = False

    @property
    def size(self) -> int:
        """The number of parameters."""
        states = self.order * (1 + self.channels + self.inputs)
        return states + self.channels * (self.channels + 1) // 2 + self.channels * self.inputs

    @property
    def by_variance(self) -> bool:
        """Whether the weights are variances and shares."""
        return self.channels == 1 and not self.coupled

    @property
    def longest(self) -> float:
        """The longest relaxation time, in samples."""
        return _LONGEST_MEMORY * self.length

    def split(self, x: Array) -> tuple[Array, Array]:
        """Views of the states' table and of the rest."""
        width = 1 + self.channels + self.inputs
        return x[: self.order * width].reshape(self.order, width), x[self.order * width :]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest value of each parameter."""
        lower, upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        (low, low_rest), (high, high_rest) = self.split(lower), self.split(upper)
        angles, reach = slice(0, self.order - 1, 2), math.log(self.longest) / 2
        low[:, 0], high[:, 0] = -reach, reach
        low[angles, 0], high[angles, 0] = 0.1 / self.length, math.pi - 0.1 / self.length
        largest = math.log1p(1e4 / self.floor)
        if self.by_variance:
            low[:, 1], high[::2, 1], high[1::2, 1] = 0, largest, 1 - 2 * STEP
        # Several channels need some noise in each, since there may be fewer sections than them.
        low_rest[: self.channels] = 0 if self.channels == 1 else 1e-6
        high_rest[: self.channels] = largest
        return lower, upper

    def variance_parameter(self, variance: Array | float) -> Array:
        """The parameter that stands for a variance."""
        return np.log1p(np.maximum(variance, 0) / self.floor)

    def systems(self, stack: Array) -> Systems:
        """The matrices for a stack of parameters. Several channels' noise is part of the state."""
        count, m, k = len(stack), self.channels, self.inputs
        n = self.order + (m if m > 1 else 0)
        shapes = (n, n), (n, n), (m, n), (m,), (n, k), (m, k)
        A, Q, C, R, B, D = (np.zeros((count, *shape)) for shape in shapes)
        _fill(stack, self.order, self.floor, self.coupled, A, Q, C, R, B, D)
        return Systems(A, Q, C, R, B, D, self._spans)

    @cached_property
    def _spans(self) -> np.ndarray:
        spans = [(i - i % 2, min(i - i % 2 + 2, self.order)) for i in range(self.order)]
        spans += [(0, 0)] * (self.channels if self.channels > 1 else 0)
        return np.array(spans, np.int64).reshape(-1, 2)


def pair_parameters(product: float, total: float) -> tuple[float, float]:
    """θ and u of a section, from the product and the sum of its poles."""
    product = min(max(product, -1 + 1e-12), 1 - 1e-12)
    return math.acos(min(max(total / (1 + product), -1), 1)), math.atanh(product)


@jit
def _fill(
    stack: Array,
    order: int,
    floor: float,
    coupled: bool,
    A: Array,
    Q: Array,
    C: Array,
    R: Array,
    B: Array,
    D: Array,
) -> None:
    _, channels, inputs = D.shape
    width, noise = 1 + channels + inputs, np.empty(order)
    for s in range(len(stack)):
        for i in range(0, order, 2):
            first, second, paired = i * width, (i + 1) * width, i + 1 < order
            u = stack[s, second if paired else first]
            rho, fresh = math.tanh(u), 1 / math.cosh(u)
            if paired:
                cos, sin = math.cos(stack[s, first] / 2), math.sin(stack[s, first] / 2)
                # One channel has the transposed system, whose C is fixed and whose noise is free.
                turn = (1 + rho) * sin * cos * (1 if channels > 1 else -1)
                A[s, i, i], A[s, i, i + 1] = cos * cos - rho * sin * sin, -turn
                A[s, i + 1, i], A[s, i + 1, i + 1] = turn, rho * cos * cos - sin * sin
            else:
                A[s, i, i], sin, cos = rho, -1.0, 0.0
            share = stack[s, second + 1] if paired else 0.0
            for row in range(i, i + 1 + paired):
                fixed = -sin if row == i else cos
                if channels > 1:
                    noise[row] = fresh * fixed
                    for j in range(channels):
                        C[s, j, row] = stack[s, row * width + 1 + j]
                elif coupled:
                    noise[row], C[s, 0, row] = fresh * stack[s, row * width + 1], fixed
                else:
                    part = 1 - share if row == i else share
                    variance = floor * math.expm1(stack[s, first + 1]) * part
                    noise[row], C[s, 0, row] = fresh * math.sqrt(variance), fixed
                for k in range(inputs):
                    B[s, row, k] = stack[s, row * width + 1 + channels + k]
        for i in range(order):
            for j in range(order):
                if coupled or i // 2 == j // 2:
                    Q[s, i, j] = noise[i] * noise[j]
        at = order * width + channels
        for j in range(channels):  # the noise is L·diag·Lᵀ, with L among the loadings
            level = floor * math.expm1(stack[s, order * width + j])
            if channels == 1:
                R[s, 0] = level
            else:
                Q[s, order + j, order + j], C[s, j, order + j] = level, 1.0
            for i in range(j):
                C[s, j, order + i] = stack[s, at]
                at += 1
        for j in range(channels):
            for k in range(inputs):
                D[s, j, k] = stack[s, at + j * inputs + k]
