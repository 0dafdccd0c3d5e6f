"""The state space model as the optimiser sees it: sections of two states, and at most one of one.

A section has two poles, complex or real, given by an angle θ and by ρ = tanh(u), their product.
Its transition matrix is Rot(θ/2)·diag(1, ρ)·Rot(θ/2), which is stable for any parameters and well
conditioned however close the poles lie. A single state has the pole tanh(u).

The parameters are a table with a row per state (pole, weights, input gains), and then the noise
and the inputs' direct gains. What the weights mean depends on the model:

- One channel, independent sections: a section's variance, and the share of it whose spectrum
  vanishes at zero frequency and not at Nyquist. Bounds on both keep the spectrum positive.
- One channel, coupled: a single noise drives all sections, which reaches every spectrum of the
  order. The weights are the log of its gain, and then the signal's zeros, given like the poles.
- Several channels: the loadings C of independent sections. The last parameters give each pair of
  states the share of its noise that lies across the main direction.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.kalman_score import Systems
from noisydyn.fitting.errors import STEP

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
        states = self.order * (1 + self.channels + self.inputs) + self._second_noises
        return states + self.channels * (self.channels + 1) // 2 + self.channels * self.inputs

    @property
    def _second_noises(self) -> int:
        return self.order // 2 if self.channels > 1 else 0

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
        low[:, 0], high[:, 0] = self._root_bounds(self.order)
        if self.coupled:
            low[1:, 1], high[1:, 1] = self._root_bounds(self.order - 1)
        largest = math.log1p(1e4 / self.floor)
        if self.by_variance:
            low[:, 1], high[::2, 1], high[1::2, 1] = 0, largest, 1 - 2 * STEP
        # Several channels need some noise in each, since there may be fewer sections than them.
        low_rest[: self.channels] = 0 if self.channels == 1 else 1e-6
        high_rest[: self.channels] = largest
        last = slice(self.size - self._second_noises, None)
        lower[last], upper[last] = 0, 0.5
        return lower, upper

    def _root_bounds(self, count: int) -> Array:
        bounds = np.outer([-1, 1], np.full(count, math.log(self.longest) / 2))
        bounds[:, : count - 1 : 2] = [[0.1 / self.length], [math.pi - 0.1 / self.length]]
        return bounds

    def variance_parameter(self, variance: Array | float) -> Array:
        """The parameter that stands for a variance."""
        return np.log1p(np.maximum(variance, 0) / self.floor)

    def systems(self, stack: Array) -> Systems:
        """The matrices for a stack of parameters. Several channels' noise is part of the state."""
        count, m, k = len(stack), self.channels, self.inputs
        n = self.order + (m if m > 1 else 0)
        shapes = (n, n), (n, n), (m, n), (m,), (n, k), (m, k)
        A, Q, C, R, B, D = (np.zeros((count, *shape)) for shape in shapes)
        _fill(stack, self.order, self.floor, self.by_variance, A, Q, C, R, B, D)
        if self.coupled:
            _couple(stack, 2 + k, A, C, Q)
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


def root_parameters(roots: np.ndarray) -> Array:
    """Conjugate pairs, then the closest real roots as pairs, and any single root at the end."""
    real = sorted(roots[roots.imag == 0].real)
    pairs = [(abs(root) ** 2, 2 * root.real) for root in roots[roots.imag > 0]]
    while len(real) > 1:
        closest = int(np.argmin(np.diff(real)))
        a, b = real.pop(closest), real.pop(closest)
        pairs.append((a * b, a + b))
    single = np.arctanh(np.clip(real, -1 + 1e-12, 1 - 1e-12))
    return np.concatenate([*(pair_parameters(*pair) for pair in pairs), single])


def roots_of(parameters: Array) -> np.ndarray:
    """The inverse of ``root_parameters``."""
    products = np.tanh(parameters[1::2])
    middles = (1 + products) * np.cos(parameters[:-1:2]) / 2
    offsets = np.sqrt(middles**2 - products + 0j)
    single = np.tanh(parameters[len(parameters) // 2 * 2 :])
    return np.concatenate([middles + offsets, middles - offsets, single])


@jit
def _couple(stack: Array, width: int, A: Array, C: Array, Q: Array) -> None:
    """Set Q to g·gᵀ, where g holds the partial fractions of gain·z·Π(z − zero)/Π(z − pole).

    A section's fraction is worked out as a + b·z, modulo its own z² − total·z + product.
    """
    order = A.shape[1]
    g, factors = np.empty(order), np.empty((2, order, 3))
    for s in range(len(stack)):
        for kind in range(2):  # poles, then zeros: the coefficients of 1, z and z²
            for i in range(0, order - kind, 2):
                at = (i + kind) * width + kind
                if i + 1 < order - kind:
                    rho = math.tanh(stack[s, at + width])
                    terms = rho, -(1 + rho) * math.cos(stack[s, at]), 1.0
                else:
                    terms = -math.tanh(stack[s, at]), 1.0, 0.0
                factors[kind, i, 0], factors[kind, i, 1], factors[kind, i, 2] = terms
        for i in range(0, order, 2):
            paired, pole = i + 1 < order, A[s, i, i]
            product = factors[0, i, 0] if paired else pole * pole
            total = -factors[0, i, 1] if paired else 2 * pole
            a, b = math.exp(stack[s, 1]), 0.0
            for kind in range(2):
                for j in range(0, order - kind, 2):
                    c = factors[kind, j, 0] - product * factors[kind, j, 2]
                    d = factors[kind, j, 1] + total * factors[kind, j, 2]
                    if kind == 0:
                        norm = c * c + c * d * total + d * d * product
                        c, d = (1.0, 0.0) if j == i else ((c + d * total) / norm, -d / norm)
                    a, b = a * c - b * d * product, a * d + b * c + b * d * total
            if paired:  # (a + b·A)·v, where v gives the section the response z/(z² − …)
                sine = math.sin(stack[s, i * width])
                v0, v1 = -C[s, 0, i + 1] / sine, C[s, 0, i] / sine
                g[i] = a * v0 + b * (A[s, i, i] * v0 + A[s, i, i + 1] * v1)
                g[i + 1] = a * v1 + b * (A[s, i + 1, i] * v0 + A[s, i + 1, i + 1] * v1)
            else:
                g[i] = a + b * pole
        for i in range(order):
            for j in range(order):
                Q[s, i, j] = g[i] * g[j]


@jit
def _fill(
    stack: Array,
    order: int,
    floor: float,
    by_variance: bool,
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
                else:
                    part = 1 - share if row == i else share
                    variance = (
                        floor * math.expm1(stack[s, first + 1]) * part if by_variance else 0.0
                    )
                    noise[row], C[s, 0, row] = fresh * math.sqrt(variance), fixed
                for k in range(inputs):
                    B[s, row, k] = stack[s, row * width + 1 + channels + k]
        for i in range(order):
            for j in range(i - i % 2, min(i - i % 2 + 2, order)):
                Q[s, i, j] = noise[i] * noise[j]
        for pair in range(order // 2 if channels > 1 else 0):
            i, across = 2 * pair, stack[s, stack.shape[1] - order // 2 + pair]
            moved = across * (Q[s, i + 1, i + 1] - Q[s, i, i])
            Q[s, i, i], Q[s, i + 1, i + 1] = Q[s, i, i] + moved, Q[s, i + 1, i + 1] - moved
            Q[s, i, i + 1] = Q[s, i + 1, i] = (1 - 2 * across) * Q[s, i, i + 1]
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
