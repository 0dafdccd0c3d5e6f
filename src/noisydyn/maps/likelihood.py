"""A map's weights and both noise levels together, by the likelihood of the Gaussian filter."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from noisydyn.core.gaussian import log_density
from noisydyn.core.types import Array
from noisydyn.fitting.errors import covariance
from noisydyn.fitting.optimize import Score, maximize
from noisydyn.maps.kernels import EXPAR, LONGEST_GAP, differences, iterate
from noisydyn.maps.record import Record, terms, widened
from noisydyn.maps.regression import Estimate

GAMMAS = 2.0**-10, 2.0**10  # the range of gamma times the data's variance
_ROUGH: Any = {"tolerance": 0.3, "iterations": 15}  # while the model is being chosen
_FINE: Any = {"tolerance": 5e-3, "iterations": 150}
_RUN, _LONG = 200, 300_000  # a simulated run, and a record too long to simulate six times over
# A Gaussian filter is exact for a linear map. Its squared bias, in squared standard errors, grows
# with the summed share that curvature has in the prediction variances: by about this factor.
_DOUBT = 0.12
_STEP = 1e-4  # of the finite differences, in about standard errors


class Likelihood:
    """The filter's log-likelihood as a function of the coordinates, log gamma and two variances."""

    def __init__(self, record: Record, estimate: Estimate) -> None:
        self.record, self.estimate, self.limits = record, estimate, widened(record.z)
        self.count, self.gated = len(record.rows), estimate.form.kind == EXPAR
        variance = (estimate.process + estimate.noise) / math.sqrt(self.count)
        self.units = np.array([0.1, variance / 10, variance / 10])
        self.seen: dict[bytes, tuple[Array, float]] = {}  # scatter and doubt at each point

    def position(self, coordinates: Array, gamma: float, process: float, noise: float) -> Array:
        """The point of the search that stands for these parameters."""
        rest = np.array([math.log(gamma or 1.0), process, noise]) / self.units
        return np.concatenate([coordinates, rest])

    def lanes(self, positions: Array) -> Array:
        """Points of the search, a column each, as the filter takes them."""
        weights = self.estimate.base + positions[:-3].T @ self.estimate.span.T
        lanes = np.vstack([weights.T, positions[-3:] * self.units[:, None]])
        lanes[-3] = np.exp(lanes[-3]) * self.gated
        return lanes

    def values(self, positions: Array) -> Array:
        """The log-likelihood at each column, up to a constant; -inf where the filter fails."""
        total, lanes = np.zeros(positions.shape[1]), self.lanes(positions)
        for block in self.record.prediction_errors(self.estimate.form, lanes, self.limits):
            misfits = block.errors**2 / block.variances + np.log(block.variances)
            total -= (np.ones(len(misfits)) @ misfits)[: len(total)] / 2
        return np.nan_to_num(total, nan=-np.inf)

    def score(self, x: Array) -> Score:
        """Value, gradient and Harvey's information."""
        lanes, own = (
            self.lanes(x[:, None] + _STEP * np.eye(len(x), len(x) + 1, 1)),
            slice(1, 1 + len(x)),
        )
        value, gradient, curvature = 0.0, np.zeros(len(x)), 0.0
        information, scatter = np.zeros((2, len(x), len(x)))
        for _, errors, variances, bends in self.record.prediction_errors(
            self.estimate.form, lanes, self.limits
        ):
            slopes, parts = differences(errors, variances)
            value += log_density(errors[:, 0], variances[:, 0]).sum()
            curvature += (bends[:, 0] / variances[:, 0]).sum()
            gradient += (np.ones(len(parts)) @ parts)[own] / _STEP
            information += (slopes.T @ slopes)[own, own] / _STEP**2
            scatter += (parts.T @ parts)[own, own] / _STEP**2
        self.seen[x.tobytes()] = scatter, 1 + _DOUBT * curvature
        return value, gradient, information

    @np.errstate(all="ignore")
    def maximize(self, start: Array, seed: int | None = None) -> Estimate:
        """The estimate at the maximum nearest to ``start``: roughly, unless a ``seed`` is given."""
        lower, upper = np.full((2, len(start)), [[-np.inf], [np.inf]])
        lower[-3:] = np.array([math.log(GAMMAS[0]), 0, 0]) / self.units
        upper[-3] = math.log(GAMMAS[1]) / self.units[0]
        best = maximize(
            self.score, start, lower=lower, upper=upper, **(_ROUGH if seed is None else _FINE)
        )
        scatter, doubt = self.seen[best.x.tobytes()]
        idle = np.diag(best.information.diagonal() == 0)
        inverse = covariance(best.information + idle)
        # Huber's sandwich, as the errors aren't quite Gaussian. A flat direction must stay wide.
        spread = inverse @ (scatter + idle + 1e-13 * np.diag(scatter.diagonal())) @ inverse
        pull = None if seed is None or doubt < 1.05 else self._pull(best.x, seed)
        if pull is None:
            spread *= doubt
        else:  # twice the squared bias, since the fitted map is flatter than the true one
            spread += 2 * np.outer(inverse @ pull, inverse @ pull)
        (gamma, process, noise), form = self.lanes(best.x[:, None])[-3:, 0], self.estimate.form
        return replace(
            self.estimate,
            coordinates=best.x[:-3],
            spread=spread[:-3, :-3],
            observations=self.count,
            log_likelihood=best.value if np.isfinite(best.value + spread.sum()) else -math.inf,
            gamma=gamma,
            process=process,
            noise=noise,
            stderr=tuple(np.sqrt(spread.diagonal()[-3:].clip(0)) * self.units),
            doubt=doubt,
            work=len(self.seen) * len(start) * (form.size + form.order) * (2 * form.order + 1),
            filtered=True,
            converged=best.converged,
        )

    def _pull(self, x: Array, seed: int) -> Array | None:
        """The gradient at ``x`` on records that ``x`` itself makes. An exact filter's would be 0.

        They are short runs from the data's delay vectors. None if most of them diverge.
        """
        form, lane = self.estimate.form, self.lanes(x[:, None])[:, 0].copy()
        rng = np.random.default_rng(seed)
        known = Record.complete(self.record.z, form.order, self.record.delay)
        rows = rng.choice(known.rows, max(6 * min(self.count, _LONG), self.count) // _RUN + 10)
        state = known._replace(rows=rows).past(form.order)
        runs = math.sqrt(lane[-2]) * rng.standard_normal((_RUN + 30, len(rows)))
        iterate(form, lane, state, runs, self.limits)
        runs = runs[20:, ((self.limits[0] < runs) & (runs < self.limits[1])).all(0)].T
        if len(runs) < len(rows) / 3:
            return None
        runs = runs + math.sqrt(lane[-1]) * rng.standard_normal(runs.shape)
        runs[:, -1 - LONGEST_GAP :] = np.nan
        twin = copy(self)
        twin.record, twin.seen = Record.filtered(runs.ravel(), form.order, 1), {}
        return twin.score(x)[1] * self.count / len(twin.record.rows)


def refit(record: Record, estimate: Estimate, seed: int | None = None) -> Estimate:
    """The maximum of the likelihood near an estimate.

    The last fit has a ``seed``, for simulations that measure the filter's bias.
    """
    likelihood = Likelihood(record, estimate)
    return likelihood.maximize(likelihood.position(estimate.coordinates, *estimate.lane[-3:]), seed)


def unflatten(record: Record, plain: Estimate, others: Sequence[Estimate] = ()) -> Estimate:
    """The noise-aware fit of a least-squares estimate's terms, from the best of many starts.

    From least squares alone, a noisy oscillator ends as two relaxators. So the starts also hold a
    linear model that noise can't bias, and the maps that ``others`` have found.
    """
    likelihood, sample = Likelihood(record, plain), record.thinned(2000)
    past = sample.past(plain.form.order)
    maps = [_instrumental(record, plain.form.order) @ past]
    maps += [
        each.weights @ terms(each.form, past[: each.form.order], each.gamma) for each in others
    ]
    design = terms(plain.form, past, plain.gamma).T
    changes = np.linalg.lstsq(design @ plain.span, (maps - design @ plain.weights).T)[0]
    guesses = [plain.coordinates, *plain.coordinates + changes.T]
    splits = [(0.7, 0.05), (0.4, 0.15), (0.1, 0.05), (0.1, 0.4), (0.01, 0.2), (1e-3, 0.6)]
    levels = [plain.process * np.array(split) for split in [(1.0, 0.0), *splits]]
    levels += [np.array([each.process, each.noise]) for each in others]
    starts = np.transpose(
        [likelihood.position(guess, plain.gamma, *level) for guess in guesses for level in levels]
    )
    with np.errstate(all="ignore"):
        return likelihood.maximize(starts[:, likelihood.values(starts).argmax()])


def _instrumental(record: Record, order: int) -> Array:
    """AR coefficients from the autocovariances at lags above zero, which hold no noise."""
    z, lags = np.nan_to_num(record.z), np.arange(3 * order + 20)
    covariances = np.array([z[lag:] @ z[: max(len(z) - lag, 0)] for lag in lags * record.delay])
    later = lags[order + 1 :]
    return np.linalg.lstsq(covariances[later[:, None] - lags[1 : order + 1]], covariances[later])[0]
