"""A map's weights and both noise levels together, by the likelihood of a filter."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.fitting.errors import covariance
from noisydyn.fitting.optimize import Score, maximize
from noisydyn.maps.filtering import Bank
from noisydyn.maps.kernels import EXPAR, differences
from noisydyn.maps.record import Record, terms, widened
from noisydyn.maps.regression import GAMMAS, Estimate

# The log-likelihood left to gain, and the most steps: while the model is chosen, and at last.
ROUGH, FINE = (0.3, 15), (5e-3, 150)
# A Gaussian filter is exact for a linear map. Its squared bias, in squared standard errors, grows
# with ``Slope.curvature``: by about this factor on the maps of Hénon and May.
_DOUBT = 0.12
_STEP = 1e-4  # of the finite differences, in about standard errors
_SAMPLE = 2000  # the rows on which another map is translated into a start
# The two noises' variances at the starts, as shares of the residual variance of least squares.
_SPLITS = [(1, 0), (0.7, 0.05), (0.4, 0.15), (0.1, 0.05), (0.1, 0.4), (0.01, 0.2), (1e-3, 0.6)]


class Slope(NamedTuple):
    """The log-likelihood around one point."""

    value: float
    gradient: Array
    information: Array  # Harvey's
    scatter: Array  # the sum of the outer products of the rows' gradients
    curvature: float  # the sum of the shares that curvature has in the prediction variances

    @property
    def covariance(self) -> Array:
        """Huber's sandwich, as the errors aren't quite Gaussian. A flat direction stays wide."""
        idle = np.diag(self.information.diagonal() == 0)
        inverse = covariance(self.information + idle)
        return inverse @ (self.scatter + idle + 1e-13 * np.diag(self.scatter.diagonal())) @ inverse

    def within(self, free: Mask) -> "Slope":
        """With the other parameters held."""
        block = np.ix_(free, free)
        parts = self.gradient[free], self.information[block], self.scatter[block]
        return Slope(self.value, *parts, self.curvature)


class Likelihood:
    """The filter's log-likelihood as a function of the coordinates, log gamma and two variances."""

    def __init__(self, record: Record, estimate: Estimate) -> None:
        self.record, self.estimate, self.limits = record, estimate, widened(record.z)
        variance = (estimate.process + estimate.noise) / math.sqrt(len(record.rows))
        self.units = np.array([0.1, variance / 10, variance / 10])
        self.lower, self.upper = np.full((2, len(estimate.coordinates) + 3), [[-np.inf], [np.inf]])
        self.lower[-3:] = np.array([math.log(GAMMAS[0]), 0, 0]) / self.units
        self.upper[-3] = math.log(GAMMAS[1]) / self.units[0]
        self.seen: dict[bytes, Slope] = {}

    def position(self, coordinates: Array, gamma: float, process: float, noise: float) -> Array:
        """The point of the search that stands for these parameters."""
        rest = np.array([math.log(gamma or 1.0), process, noise]) / self.units
        return np.concatenate([coordinates, rest])

    @property
    def start(self) -> Array:
        """The position of the estimate."""
        return self.position(self.estimate.coordinates, *self.estimate.lane[-3:])

    def lanes(self, positions: Array) -> Array:
        """Points of the search, a column each, as the filter takes them."""
        weights = self.estimate.base + positions[:-3].T @ self.estimate.span.T
        lanes = np.vstack([weights.T, positions[-3:] * self.units[:, None]])
        lanes[-3] = np.exp(lanes[-3]) * (self.estimate.form.kind == EXPAR)
        return lanes

    @np.errstate(all="ignore")
    def values(self, positions: Array) -> Array:
        """The log-likelihood at each column; -inf where the filter fails."""
        total = np.zeros(positions.shape[1])
        for block in self._bank(positions).predictions(self.record):
            total += (np.ones(len(block.rows)) @ block.log_densities(slice(None)))[: len(total)]
        return np.nan_to_num(total, nan=-np.inf)

    def slope(self, x: Array) -> Slope:
        """The log-likelihood around ``x``, which is remembered."""
        if x.tobytes() not in self.seen:
            self.seen[x.tobytes()] = self._differentiate(x)
        return self.seen[x.tobytes()]

    @np.errstate(all="ignore")
    def _differentiate(self, x: Array) -> Slope:
        """By forward differences, with a lane for each parameter."""
        value, curvature, gradient, own = 0.0, 0.0, np.zeros(len(x)), slice(1, 1 + len(x))
        information, scatter = np.zeros((2, len(x), len(x)))
        bank = self._bank(x[:, None] + _STEP * np.eye(len(x), len(x) + 1, 1))
        for block in bank.predictions(self.record):
            slopes, parts = differences(block.errors, block.variances)
            if block.densities is not None:
                parts = block.densities - block.densities[:, :1]
            value += block.log_densities(0).sum()
            curvature += (block.bends[:, 0] / block.variances[:, 0]).sum()
            gradient += (np.ones(len(parts)) @ parts)[own]
            information += (slopes.T @ slopes)[own, own]
            scatter += (parts.T @ parts)[own, own]
        return Slope(value, gradient / _STEP, information / _STEP**2, scatter / _STEP**2, curvature)

    @np.errstate(all="ignore")
    def maximize(self, start: Array, effort: tuple[float, int] = ROUGH) -> tuple[Array, Estimate]:
        """The maximum nearest to ``start``, and the estimate there."""

        def score(x: Array) -> Score:
            return self.slope(x)[:3]

        limits = {"lower": self.lower, "upper": self.upper}
        best = maximize(score, start, **limits, tolerance=effort[0], iterations=effort[1])
        slope, form = self.slope(best.x), self.estimate.form
        gamma, process, noise = self.lanes(best.x[:, None])[-3:, 0]
        doubt = 1 + _DOUBT * slope.curvature
        spread = doubt * slope.covariance
        found = replace(
            self.estimate,
            coordinates=best.x[:-3],
            observations=len(self.record.rows),
            log_likelihood=best.value if np.isfinite(best.value + spread.sum()) else -math.inf,
            gamma=gamma,
            process=process,
            noise=noise,
            doubt=doubt,
            work=len(self.seen) * len(start) * (form.size + form.order) * (2 * form.order + 1),
            filtered=True,
            converged=best.converged,
        )
        return best.x, self.with_errors(found, spread)

    def with_errors(self, estimate: Estimate, spread: Array) -> Estimate:
        """The estimate, given the covariance of its position."""
        stderr = tuple(np.sqrt(spread.diagonal()[-3:].clip(0)) * self.units)
        return replace(estimate, spread=spread[:-3, :-3], stderr=stderr)

    def _bank(self, positions: Array) -> Bank:
        return Bank(self.estimate.form, self.lanes(positions), self.limits, self.estimate.slicing)


def refit(record: Record, estimate: Estimate, effort: tuple[float, int] = ROUGH) -> Estimate:
    """The maximum of the likelihood near an estimate."""
    likelihood = Likelihood(record, estimate)
    return likelihood.maximize(likelihood.start, effort)[1]


def unflatten(record: Record, plain: Estimate, others: Sequence[Estimate] = ()) -> Estimate:
    """The noise-aware fit of a least-squares estimate's terms, from the best of many starts.

    From least squares alone, a noisy oscillator ends as two relaxators. So the starts also hold a
    linear model that noise can't bias, and the maps that ``others`` have found.
    """
    likelihood, past = Likelihood(record, plain), record.thinned(_SAMPLE).past(plain.form.order)
    maps = [_instrumental(record, plain.form.order) @ past]
    maps += [
        each.weights @ terms(each.form, past[: each.form.order], each.gamma) for each in others
    ]
    design = terms(plain.form, past, plain.gamma).T
    changes = np.linalg.lstsq(design @ plain.span, (maps - design @ plain.weights).T)[0]
    guesses = [plain.coordinates, *plain.coordinates + changes.T]
    levels = [*plain.process * np.array(_SPLITS), *((each.process, each.noise) for each in others)]
    starts = np.transpose(
        [likelihood.position(guess, plain.gamma, *level) for guess in guesses for level in levels]
    )
    return likelihood.maximize(starts[:, likelihood.values(starts).argmax()])[1]


def _instrumental(record: Record, order: int) -> Array:
    """AR coefficients from the autocovariances at lags above zero, which hold no noise."""
    z, lags = np.nan_to_num(record.z), np.arange(3 * order + 20)
    covariances = np.array([z[lag:] @ z[: max(len(z) - lag, 0)] for lag in lags * record.delay])
    later = lags[order + 1 :]
    return np.linalg.lstsq(covariances[later[:, None] - lags[1 : order + 1]], covariances[later])[0]
