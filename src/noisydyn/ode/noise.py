"""The kinds of observation noise. Each has one level, called ``noise_std`` throughout.

=============  ==========================================
constant       y = h + level·N(0, 1)
proportional   y = h·(1 + level·N(0, 1))
lognormal      y = h·exp(level·N(0, 1))
count          negative binomial, variance h + (level·h)²
poisson        the same with the level held at zero
=============  ==========================================
"""

import math

import numpy as np
from scipy import special

from noisydyn.core.errors import InputError
from noisydyn.core.gaussian import Z95
from noisydyn.core.jit import jit
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array

KINDS = ("constant", "proportional", "lognormal", "count", "poisson")
CONSTANT, PROPORTIONAL, LOGNORMAL, COUNT, POISSON = range(5)
_FEW = 1e-9  # an expected count is never less
_POISSON_LEVEL = 1e-4  # below this, a negative binomial is taken as Poisson


def check_values(kind: int, signal: Signal) -> None:
    """Refuse data that this noise can't give."""
    y = signal.values
    wrong = {PROPORTIONAL: y == 0, LOGNORMAL: y <= 0}.get(kind, (y < 0) & (kind >= COUNT))
    if wrong.any():
        raise InputError(
            f"{signal.name} holds the value {y[wrong][0]:g}, which {KINDS[kind]} noise can't give. "
            "Mark it as missing with NaN, or choose another noise."
        )


@jit
def weigh(rows: Array, y: Array, kinds: Array, levels: Array) -> float:
    """Turn rows of predictions and their slopes into those of Fisher scoring, in place.

    Returns the negative log-likelihood without its constants, which is NaN if anything is.
    """
    last, cost, check = rows.shape[1] - 1, 0.0, 0.0
    for r in range(len(y)):
        h, level = rows[r, last], levels[r]
        if kinds[r] == CONSTANT:
            weight = 1 / level
            residual = (h - y[r]) * weight
            cost += residual**2 / 2
        elif kinds[r] == LOGNORMAL:
            weight, residual = 1 / (level * h), math.log(h / y[r]) / level
            cost += residual**2 / 2
        elif kinds[r] == PROPORTIONAL:
            z, root = (y[r] - h) / (level * h), math.sqrt(level**-2 + 2)
            weight, residual = root / h, (1 - z * z - z / level) / root
            cost += z * z / 2 + math.log(abs(h / y[r]))
        else:
            h, spread = max(h, _FEW) if h > -1e-3 else math.nan, level**2
            weight = 1 / math.sqrt(h + spread * h * h)
            residual, excess = (h - y[r]) * weight, spread * (h - y[r]) / (1 + spread * y[r])
            cost += (y[r] + 1 / spread) * math.log1p(excess) if spread > 0 else h - y[r]
            cost -= y[r] * math.log(h / y[r]) if y[r] > 0 else 0.0
        for j in range(last):
            rows[r, j] *= weight
            check += rows[r, j] ** 2
        rows[r, last] = residual
    return cost if check < 1e250 else math.nan


def deviations(kind: int, y: Array, h: Array, level: Array | float) -> Array:
    """The data's distance from the predictions ``h``, in standard deviations."""
    with np.errstate(all="ignore"):
        if kind == LOGNORMAL:
            return np.log(y / h) / level
        if kind >= COUNT:
            return (y - h) / np.sqrt(np.maximum(h, _FEW) + (level * h) ** 2)
        return (y - h) / (level * (np.abs(h) if kind == PROPORTIONAL else 1.0))


def log_densities(kind: int, y: Array, h: Array, level: Array | float) -> Array:
    """The log-density of each sample in its own units."""
    with np.errstate(all="ignore"):
        if kind < COUNT:
            width = level * np.abs((1.0, h, y)[kind])
            z = deviations(kind, y, h, level)
            return -(z**2 + math.log(2 * math.pi)) / 2 - np.log(width)
        h, size = np.maximum(h, _FEW), np.maximum(level, _POISSON_LEVEL) ** -2.0
        poisson = special.xlogy(y, h) - h - special.gammaln(y + 1)
        ways = -special.betaln(size, y + 1) - np.log(size + y)
        binomial = ways - size * np.log1p(h / size) - y * np.log1p(size / h)
        return np.where(np.less(level, _POISSON_LEVEL), poisson, binomial)


def best_level(kind: int, y: Array, h: Array) -> float:
    """The level of highest likelihood."""
    if kind == POISSON:
        return 0.0
    if kind != COUNT:
        z = deviations(kind, y, h, 1.0)
        return math.sqrt(z @ z / len(z))
    from scipy.optimize import minimize_scalar

    def cost(level: float) -> float:
        return -float(log_densities(kind, y, h, level).sum())

    found = minimize_scalar(lambda x: cost(math.exp(x)), bounds=(math.log(_POISSON_LEVEL), 3.0))
    return math.exp(found.x) if found.fun < cost(0.0) - 1e-4 else 0.0


def level_error(kind: int, h: Array, level: float) -> float:
    """The standard error of an estimated level. For counts it is the Gaussian approximation."""
    share = level**2 * h / (1 + level**2 * h) if kind == COUNT else np.ones(len(h))
    return level / math.sqrt(2 * share @ share) if share.any() else math.nan


def draw(kind: int, h: Array, level: Array | float, rng: np.random.Generator) -> Array:
    """Observations around the predictions."""
    if kind >= COUNT:
        size = np.maximum(level, _POISSON_LEVEL) ** -2.0
        return rng.poisson(np.maximum(h, 0) * rng.gamma(size, 1 / size, len(h))).astype(float)
    z = level * rng.standard_normal(len(h))
    return h * np.exp(z) if kind == LOGNORMAL else h + z * (h if kind == PROPORTIONAL else 1.0)


def summary(kind: int, h: Array, level: float) -> tuple[Array, Array, Array, Array]:
    """The mean, standard deviation and 95% interval of observations around the predictions."""
    if kind >= COUNT:
        from scipy.stats import nbinom

        size = max(level, _POISSON_LEVEL) ** -2.0
        counts = nbinom(size, size / (size + np.maximum(h, _FEW)))
        return h, counts.std(), counts.ppf(0.025), counts.ppf(0.975)
    if kind == LOGNORMAL:
        mean, reach = h * math.exp(level**2 / 2), math.exp(Z95 * level)
        return mean, mean * math.sqrt(math.expm1(level**2)), h / reach, h * reach
    std = level * (np.abs(h) if kind == PROPORTIONAL else np.ones(len(h)))
    return h, std, h - Z95 * std, h + Z95 * std
