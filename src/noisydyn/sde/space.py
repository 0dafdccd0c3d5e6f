"""The free parameters as coordinates of order one, whatever their units.

A noise amplitude a has the coordinate log(1 + (a/scale)²)/2. That is its logarithm where the noise
is plain to see, and its variance near zero, where the likelihood is regular in the variance only.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.equations import System, trees
from noisydyn.equations.fields import evaluate
from noisydyn.filters.gaussian import Filtered
from noisydyn.sde import likelihood
from noisydyn.sde.model import SDE
from noisydyn.sde.samples import Samples

_FAR = 1.5  # in the coordinate of an amplitude


@dataclass(frozen=True, eq=False)
class Free:
    """What is estimated: constants of the system, then the noise levels unless they are known."""

    constants: tuple[str, ...]
    noises: tuple[str, ...]
    lower: Array
    upper: Array
    amplitude: Mask
    size: Array  # each guess's magnitude

    @property
    def names(self) -> tuple[str, ...]:
        """All of them."""
        return self.constants + self.noises

    @property
    def process(self) -> Mask:
        """Which of them are amplitudes of the process noise."""
        return self.amplitude & (np.arange(len(self.names)) < len(self.constants))

    def read(self, model: SDE) -> Array:
        """Their values in a model."""
        levels = model.noise_levels[: len(self.noises)]
        return np.array([*(model.params[name] for name in self.constants), *levels])

    def write(self, model: SDE, values: Array) -> SDE:
        """The model with other values."""
        params = {**model.params, **dict(zip(self.constants, values, strict=False))}
        noise = values[len(self.constants) :] if self.noises else model.noise_std
        return replace(model, params=params, noise_std=noise)


@dataclass(frozen=True, eq=False)
class Space:
    """Coordinates around the values in ``base``."""

    free: Free
    base: SDE
    origin: Array
    scale: Array

    @classmethod
    def around(cls, free: Free, model: SDE, samples: Samples) -> "Space":
        """A unit of a constant is its size, or less if that moves predictions by their spread."""
        values, count = free.read(model), len(free.constants)
        scale, head = np.maximum(np.abs(values), free.size), samples.head(256)
        run = likelihood.gaussian(model, head)
        for index in range(count):
            change = partial(_change, free, model, head, run, index)
            unit = _audible if free.amplitude[index] else _reach
            scale[index] = unit(change, values[index], scale[index])
        scale[count:] = 0.3 * likelihood.prediction_std(model, samples)[: len(free.noises)]
        return cls(free, model, np.where(free.amplitude, 0.0, values), scale)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest coordinates."""
        return self.coordinates(self.free.lower), self.coordinates(self.free.upper)

    @property
    def start(self) -> Array:
        """The coordinates of ``base``."""
        return self.coordinates(self.free.read(self.base))

    def coordinates(self, values: Array) -> Array:
        """Values as coordinates."""
        ratio = (values - self.origin) / self.scale
        return np.where(self.free.amplitude, np.log(np.hypot(1, ratio)), ratio)

    def values(self, x: Array) -> Array:
        """Coordinates as values."""
        ratio = np.where(self.free.amplitude, np.sqrt(np.expm1(2 * x.clip(0, 200))), x)
        return self.origin + self.scale * ratio

    def model(self, x: Array) -> SDE:
        """The model at these coordinates."""
        return self.free.write(self.base, self.values(x))

    def ends(self, x: Array, reach: Array) -> Array:
        """The values at ``reach`` below and above x, in two rows. It may have a row for each."""
        (down, up), centre = np.broadcast_to(reach, (2, len(x))), self.values(x)
        # Below a weak noise's estimate the likelihood is closer to a parabola in the variance,
        # and far above it the variance does not grow exponentially.
        variance = centre**2 - 2 * down * (centre**2 + self.scale**2)
        tamed = np.minimum(up, _FAR) + np.log1p(2 * (up - _FAR).clip(0)) / 2
        amplitudes = np.sqrt(variance.clip(0)), self.values(x + tamed)
        return np.where(
            self.free.amplitude, amplitudes, (self.values(x - down), self.values(x + up))
        )


def is_amplitude(system: System, name: str) -> bool:
    """Whether a parameter only scales the process noise, so that its sign means nothing."""
    if name in trees.names(*system.rates, *system.outputs, *system.starts):
        return False
    rng = np.random.default_rng(0)
    values = dict(zip(system.constants, rng.uniform(0.5, 1, len(system.constants)), strict=True))
    states = rng.uniform(0.1, 0.4, (len(system.states), 4))
    plus, minus = (
        np.abs(evaluate(system, system.amplitudes, values | {name: value}, states, 0.7))
        for value in (0.6, -0.6)
    )
    return np.allclose(plus, minus)


def _reach(change: Callable[[float], float], value: float, size: float) -> float:
    """The change in a constant that moves the predictions by their own spread, up to 2·size."""
    reach, most = size or 1.0, 2 * size or 1e100
    for _ in range(16):
        factor = 1e-4 / max(change(value + 1e-4 * reach), 1e-8)
        reach, before = min(reach * max(factor, 1e-3), most), reach
        if 0.1 < reach / before < 10:
            return reach
    return size or 1.0


def _audible(change: Callable[[float], float], value: float, size: float) -> float:
    """About the amplitude below which a process noise has little effect on the predictions."""
    level = max(value, 1e-6 * size)
    for _ in range(20):
        if change(2 * level) > 0.2:
            return level / 3
        level *= 3
    return size


def _change(
    free: Free, model: SDE, samples: Samples, run: Filtered, index: int, value: float
) -> float:
    """How far another value of one constant moves the predictions, as a share of their spread."""
    values = np.where(np.arange(len(free.names)) == index, value, free.read(model))
    moved = likelihood.gaussian(free.write(model, values), samples)
    if not np.isfinite(moved.log_likelihood + run.log_likelihood):
        return np.inf
    with np.errstate(all="ignore"):
        squares = (moved.errors - run.errors) ** 2 / run.variances
        squares += np.log(moved.variances / run.variances) ** 2 / 2
        squares = squares[~np.isnan(samples.y)]
        # The few samples at which a filter has lost track must not rule the mean.
        most = 4 * np.quantile(squares, 0.75) or np.inf
        if free.names[index].endswith("(0)"):  # but an initial value acts on a few samples only
            return float(np.sqrt(squares.sum()) / 3)
        return float(np.sqrt(np.minimum(squares, most).mean()))
