"""Curves as a polynomial plus a Gaussian process, whose sizes are averaged by their evidence.

The process is a sum of sines with independent coefficients (Solin and Särkkä's reduced-rank form),
so every prior is a row of variances on one basis.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polypow

from noisydyn.core.stored import Stored
from noisydyn.core.types import Array

Sizes = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class PosteriorCurves(Stored):
    """The posterior of D1 and D2 at the points ``x``, which hold these shares of the samples.

    Each curve has a mean, and a root of its covariance with a row per point.
    """

    x: Array
    shares: Array
    d1: Array
    d1_root: Array
    d2: Array
    d2_root: Array

    def polynomial(self, name: str, degree: int, center: float) -> tuple[Array, Array]:
        """Coefficients of 1, (x − center), … that fit "d1" or "d2" best where the data lie, and
        their standard errors."""
        mean = self.shares @ self.x
        scale = np.ptp(self.x)
        scatter = (self.d2 / self.d2.max()) ** (0.5 if name == "d1" else 1)
        weights = (np.sqrt(self.shares) / scatter)[:, None]
        powers = np.vander((self.x - mean) / scale, degree + 1, increasing=True)
        curves = np.column_stack([getattr(self, name), getattr(self, f"{name}_root")])
        fitted = np.linalg.lstsq(powers * weights, curves * weights)[0]
        shift = np.zeros((degree + 1, degree + 1))
        for k in range(degree + 1):
            shift[: k + 1, k] = polypow([(center - mean) / scale, 1 / scale], k)
        fitted = shift @ fitted
        return fitted[:, 0], np.hypot.reduce(fitted[:, 1:], axis=1)

    def descriptors(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The slope of the drift's straight line and the mean diffusion, then their errors."""
        offsets = (self.x - self.shares @ self.x) / np.ptp(self.x)
        lever = self.shares * offsets / (self.shares @ offsets**2 * np.ptp(self.x))
        return (
            {"drift_slope": lever @ self.d1, "mean_diffusion": self.shares @ self.d2},
            {
                "drift_slope": np.hypot.reduce(lever @ self.d1_root),
                "mean_diffusion": np.hypot.reduce(self.shares @ self.d2_root),
            },
        )


class Family(NamedTuple):
    """A basis over the standardised state z, with the priors on its coefficients."""

    ends: tuple[float, float]  # of the sines, on the warped axis
    cubic: bool  # else the polynomial is a parabola on the warped axis
    variances: Array  # a row per prior
    log_weights: Array

    @property
    def typical(self) -> Array:
        """A row of variances to start from, before the data have spoken."""
        return np.quantile(self.variances, 0.4, axis=0)

    def basis(self, z: Array) -> Array:
        """A row per point."""
        u = _warp(z)
        powers = [z**0, z, z * z - 1, z * (z * z - 3)] if self.cubic else [u**0, u, u * u - 1]
        orders = np.arange(1, self.variances.shape[1] - len(powers) + 1)
        phase = np.pi * (u - self.ends[0]) / (self.ends[1] - self.ends[0])
        return np.column_stack([*powers, np.sin(np.outer(phase, orders))])


class Posterior(NamedTuple):
    """The mixture over a family's priors."""

    mean: Array
    covariance: Array
    variances: Array  # one prior that stands for the mixture
    freedom: float  # the effective number of parameters


def drift_family(low: float, high: float, size: int) -> Family:
    """For D1 in units of D2/std, in which a stationary process has a mean slope of −1."""
    ends, processes = _processes(low, high, size - 4, (0.5, 1.5, 4.0), (0.35, 0.7, 1.3), 0.35)
    cubics = [((0.0, 0.0), 0.4), ((0.05, 0.02), 0.2), ((0.2, 0.2), 0.2), ((0.7, 1.0), 0.2)]
    family = _family(ends, True, [((1.2, 2.0, *c), weight) for c, weight in cubics], processes)
    # Far from equilibrium, as on a trend or in a relaxation, the drift is many times larger.
    shapes = family.variances.reshape(len(cubics), len(processes), size)[::2, :3:2].reshape(
        -1, size
    )
    large = np.concatenate([shapes * factor**2 for factor in (8, 64, 512, 4096)])
    return family._replace(
        variances=np.concatenate([family.variances, large]),
        log_weights=np.append(family.log_weights, np.full(len(large), np.log(0.001))),
    )


def diffusion_family(low: float, high: float, size: int) -> Family:
    """For log D2, less its typical value.

    No prior is a constant: one would flatten a curve that the data show only weakly, and claim a
    narrow band for it.
    """
    ends, processes = _processes(low, high, size - 3, (0.03, 0.15, 0.7), (0.35, 0.8, 1.8), 0.1)
    shapes = [((0.15, 0.25), 0.7), ((0.6, 0.4), 0.3)]
    return _family(ends, False, [((2.0, *s), weight) for s, weight in shapes], processes)


def average(family: Family, information: Array, pull: Array) -> Posterior:
    """The posterior where the data's log-likelihood is pull·c − c·information·c/2."""
    scales = np.sqrt(family.variances)
    precisions = scales[:, :, None] * information * scales[:, None, :] + np.eye(len(pull))
    inverses = np.linalg.inv(precisions)
    means = scales * (inverses @ (scales * pull)[:, :, None])[:, :, 0]
    evidence = family.log_weights + (means @ pull - np.linalg.slogdet(precisions)[1]) / 2
    weights = np.exp(evidence - evidence.max())
    weights /= weights.sum()
    mean = weights @ means
    within = np.einsum("h,hi,hij,hj->ij", weights, scales, inverses, scales)
    between = (means - mean).T * weights @ (means - mean)
    freedom = float(np.sum(within * information))
    return Posterior(mean, within + between, weights @ family.variances, freedom)


def curve(basis: Array, posterior: Posterior) -> tuple[Array, Array]:
    """The mean curve, and a root of its covariance."""
    values, vectors = np.linalg.eigh(posterior.covariance)
    return basis @ posterior.mean, basis @ (vectors * np.sqrt(values.clip(0)))


def _warp(z: Array) -> Array:
    """Stretches the process's length scale in the tails, where data are few."""
    return 2.5 * np.arcsinh(z / 2.5)


def _processes(
    low: float, high: float, size: int, heights: Sizes, lengths: Sizes, absent: float
) -> tuple[tuple[float, float], list[tuple[Array, float]]]:
    """The sines' ends, and their variances with a weight: no process, whose weight is ``absent``,
    and Matérn 7/2 processes."""
    first, last = _warp(np.array([low, high])) + np.array([-1.0, 1.0])
    waves = np.pi * np.arange(1, size + 1) / (last - first)
    processes = [(np.zeros(size), absent)]
    for height, length in product(heights, lengths):
        density = length * 2.42 / (1 + (waves * length) ** 2 / 7) ** 4
        weight = (1 - absent) / (len(heights) * len(lengths))
        processes.append((height**2 * density * 2 / (last - first), weight))
    return (first, last), processes


def _family(
    ends: tuple[float, float],
    cubic: bool,
    polynomials: list[tuple[Sizes, float]],
    processes: list[tuple[Array, float]],
) -> Family:
    pairs = list(product(polynomials, processes))
    variances = np.array([np.append(np.square(sizes), sines) for (sizes, _), (sines, _) in pairs])
    return Family(ends, cubic, variances, np.log([a * b for (_, a), (_, b) in pairs]))
