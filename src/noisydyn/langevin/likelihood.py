"""Drift, diffusion and the noise level from the Fokker–Planck likelihood of a hidden state.

Inside, the state is standardised and time is in samples. The parameters are the coefficients of
D1, then those of log D2, then the noise variance.

A grid of step h biases the likelihood by a term in h², which no number of samples averages out.
So the climb takes a coarse grid, and one pass on a finer one extrapolates its gradient to h = 0.
"""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array, Mask
from noisydyn.filters import grid
from noisydyn.fitting.optimize import Score, maximize
from noisydyn.langevin import prior
from noisydyn.langevin.model import grid_steps
from noisydyn.langevin.prior import Posterior, PosteriorCurves
from noisydyn.langevin.series import LONGEST_GAP, Series

_DRIFT, _DIFFUSION = slice(0, 24), slice(24, grid.PARAMETERS - 1)
_POINTS = 257
_MOST_NODES = 16_384
_WARM_UP = 8000  # the samples that the first stage needs
_GROWTH, _STRETCHES = 8, 16  # from one stage to the next; in an early stage
_ROUGH, _CLOSE = 0.5, 0.1  # log-likelihood left to gain. The result takes one more Newton step
_COARSER = math.sqrt(2)
_AMPLE = 15_000  # the clean samples for which the wanted grid is just fine enough
NOISE_Z = 2.5  # standard errors by which noise must show


class GridTooFine(InputError):
    """The grid that would resolve the steps has too many nodes."""


class Hidden(NamedTuple):
    """The estimate in the data's units."""

    curves: PosteriorCurves
    covered: Mask
    freedom: float
    noise_std: float
    noise_stderr: float
    converged: bool


class _Point(NamedTuple):
    """The likelihood near ``theta``, and the samples that the filter placed at each point."""

    theta: Array
    value: float
    gradient: Array
    information: Array
    visits: Array


def fit_hidden(series: Series) -> Hidden:
    """Climb on ever more of the data, and at each stage let the evidence reweigh the priors."""
    (values,), ((low, high),) = series.columns, series.ranges
    y = (values - low) / (high - low)
    mean = float(np.nanmean(y))
    variance, rate, noise = _linear_start(y)
    spread = math.sqrt(variance)
    y -= mean
    y /= spread
    problem = _Problem(-mean / spread, (1 - mean) / spread, rate, noise / variance)
    stages = _stages(y)
    problem.load(stages[0], problem.start)
    point, converged = problem.climb(problem.evaluate(problem.start), _ROUGH)
    for part in stages:
        problem.load(part, point.theta)
        point = problem.evaluate(point.theta)
        problem.reweigh(point)
        point, converged = problem.climb(point, _CLOSE if part is y else _ROUGH)
        problem.reweigh(point)
    origin, scale = low + mean * (high - low), spread * (high - low)
    return problem.result(problem.extrapolate(point), converged, origin, scale, series.tau)


def _linear_start(y: Array) -> tuple[float, float, float]:
    """The state's variance, its relaxation rate and the noise variance of a linear model, from the
    autocovariance at lag 1 and at the first lag where it has clearly fallen."""
    total = float(np.nanvar(y))

    def half_square(lag: int) -> float:
        squares = (y[lag:] - y[:-lag]) ** 2
        return float(np.nansum(squares) / 2 / (count_valid(squares) or 1))

    first, lag = half_square(1), 2
    near = max(total - first, 0.02 * total)
    enough = first + min(0.5 * first, 0.25 * near)
    while (later := half_square(lag)) < enough and lag < len(y) / 16:
        lag *= 2
    fall = min(max((later - first) / near, 0.02 * first / total), 0.9)
    rate = min(-math.log1p(-fall) / (lag - 1), math.log(total / near) + 1e-12)
    variance = near * math.exp(rate)
    return variance, rate, max(total - variance, 0.0)


def _stages(y: Array) -> list[Array]:
    """Stretches from all over the record, more at each stage, and last the whole."""
    stages, length = [y], len(y) // _GROWTH
    stretches = y[: len(y) - len(y) % _STRETCHES].reshape(_STRETCHES, -1)
    while length >= _WARM_UP:
        part = stretches[:, : length // _STRETCHES]
        part = np.pad(part, ((0, 0), (0, LONGEST_GAP + 1)), constant_values=np.nan)
        stages.insert(0, part.ravel())
        length //= _GROWTH
    return stages


class _Problem:
    """The penalised likelihood, on a grid that follows the estimate."""

    def __init__(self, low: float, high: float, rate: float, noise: float) -> None:
        # Under strong noise, the extremes of the data are far beyond those of the state.
        inset = np.clip(1.2 * math.sqrt(noise) - 0.25, 0, (high - low) / 3)
        self.z = np.linspace(low + inset, high - inset, _POINTS)
        self.rate, self.noise_unit = rate, noise + rate
        self.families = (
            prior.drift_family(self.z[0], self.z[-1], _DRIFT.stop),
            prior.diffusion_family(self.z[0], self.z[-1], _DIFFUSION.stop - _DIFFUSION.start),
        )
        self.variances = np.concatenate([*(family.typical for family in self.families), [1e4]])
        self.start = np.zeros(grid.PARAMETERS)
        self.start[1], self.start[-1] = -1.0, noise / self.noise_unit
        self.shares = np.exp(-(self.z**2) / 2) / np.exp(-(self.z**2) / 2).sum()

    def load(self, y: Array, theta: Array) -> None:
        """Set the data, on a grid that suits the model ``theta``."""
        drift, diffusion = self._coefficients(self._basis(self.z), theta)
        noise = max(theta[-1], 0.0) * self.noise_unit
        wanted, least = grid_steps(self.z, self.shares, drift, diffusion, noise)
        # The bias that extrapolation leaves goes with h⁴, and must fall as the errors do.
        worth = len(y) / (1 + noise / (2 * self.shares @ diffusion))
        self.finer = max(wanted * min((_AMPLE / worth) ** (1 / 8), 1), least)
        # A grid that does not resolve the model has a bias of no known order.
        self.step = self.finer * (_COARSER if wanted >= least else 1)
        self.margin = 4 * self.step + 2 * math.sqrt(2 * min(diffusion[[0, -1]].max(), 0.5))
        if np.ptp(self.z) + 2 * self.margin > _MOST_NODES * self.finer:
            raise GridTooFine(
                "The steps are too small against the range for the likelihood's grid. Raise lag."
            )
        self.y = y
        self.seen: dict[bytes, _Point] = {}

    def evaluate(self, theta: Array) -> _Point:
        """The likelihood on the grid of the climb."""
        if theta.tobytes() not in self.seen:
            self.seen[theta.tobytes()] = self._score(theta, self.step)
        return self.seen[theta.tobytes()]

    def extrapolate(self, coarse: _Point) -> _Point:
        """The same point with the gradient of an infinitely fine grid, by Richardson's rule."""
        if self.finer == self.step:
            return coarse
        fine = self._score(coarse.theta, self.finer)
        beyond = (fine.gradient - coarse.gradient) / (_COARSER**2 - 1)
        return fine._replace(gradient=fine.gradient + beyond)

    def climb(self, start: _Point, tolerance: float) -> tuple[_Point, bool]:
        """Maximise in coordinates where the curvature is 1."""
        theta, precision = start.theta, np.diag(1 / self.variances)
        # Upper triangular, so that the noise depends on the last coordinate alone.
        stretch = np.triu(np.linalg.inv(np.linalg.cholesky(start.information + precision)).T)

        def score(u: Array) -> Score:
            at = self.evaluate(theta + stretch @ u)
            pull = precision @ at.theta
            curvature = stretch.T @ (at.information + precision) @ stretch
            return at.value - pull @ at.theta / 2, (at.gradient - pull) @ stretch, curvature

        lower = np.append(np.full(len(theta) - 1, -np.inf), -theta[-1] / stretch[-1, -1])
        optimum = maximize(score, 0 * theta, lower=lower, iterations=25, tolerance=tolerance)
        best = self.evaluate(theta + stretch @ optimum.x)
        self.shares = best.visits / best.visits.sum()
        return best, optimum.converged

    def reweigh(self, at: _Point) -> None:
        """Take the priors that the evidence favours."""
        for block, family in zip((_DRIFT, _DIFFUSION), self.families, strict=True):
            self.variances[block] = self._posterior(at, block).variances + 1e-5 * family.typical

    def result(
        self, at: _Point, converged: bool, origin: float, scale: float, tau: float
    ) -> Hidden:
        """The posterior in the data's units. Noise that doesn't show clearly is set to zero."""
        covariance = np.linalg.inv(at.information + np.diag(1 / self.variances))
        noise = covariance[-1] @ (at.gradient + at.information @ at.theta)
        error = math.sqrt(covariance[-1, -1])
        noisy = bool(noise > NOISE_Z * error)
        doubt = 0.0 if noisy else min(max(noise / error - 1, 0.0), 1.0)
        drift, diffusion = (
            self._doubted(at, block, doubt) if doubt else self._posterior(at, block, noisy)
            for block in (_DRIFT, _DIFFUSION)
        )
        basis = self._basis(self.z)
        d1, d1_root = prior.curve(basis[:, _DRIFT] * (self.rate * scale / tau), drift)
        log, log_root = prior.curve(basis[:, _DIFFUSION], diffusion)
        hops = np.exp(log.clip(-30, 30)) * self.rate / self.finer**2
        capped = grid.saturate(hops)[0]  # as the likelihood saw it
        converged = converged and self.shares @ (capped < 0.95 * hops) < 0.01
        d2 = capped * ((self.finer * scale) ** 2 / tau)
        x = origin + scale * self.z
        curves = PosteriorCurves(x, self.shares, d1, d1_root, d2, d2[:, None] * log_root)
        level, upper = np.sqrt((noisy * noise + np.array([0, error])) * self.noise_unit) * scale
        freedom = drift.freedom + diffusion.freedom + noisy
        return Hidden(curves, self._covered(at), freedom, level, upper - level, converged)

    def _covered(self, at: _Point) -> Mask:
        """Points that the state has visited on both sides, to the filter's knowledge."""
        visits = at.visits
        noise = math.sqrt(max(at.theta[-1], 0) * self.noise_unit)
        if noise < self.finer:  # the samples themselves say where the state was
            return np.ones(_POINTS, bool)
        return np.minimum(np.cumsum(visits), np.cumsum(visits[::-1])[::-1]) > 0.5

    def _posterior(self, at: _Point, block: slice, noisy: bool = True) -> Posterior:
        """One curve's average over its priors, with the other parameters integrated out."""
        others = np.delete(np.arange(grid.PARAMETERS - (not noisy)), block)
        pull = at.gradient + at.information @ at.theta
        cross = at.information[block][:, others]
        rest = at.information[np.ix_(others, others)] + np.diag(1 / self.variances[others])
        gain = np.linalg.solve(rest, cross.T).T
        information = at.information[block, block] - gain @ cross.T
        family = self.families[block == _DIFFUSION]
        return prior.average(family, information, pull[block] - gain @ pull[others])

    def _doubted(self, at: _Point, block: slice, doubt: float) -> Posterior:
        """The posterior without noise, widened towards that with the noise which is hinted at."""
        clean, noisy = (self._posterior(at, block, each) for each in (False, True))
        shift = noisy.mean - clean.mean
        return clean._replace(covariance=clean.covariance + doubt * np.outer(shift, shift))

    def _basis(self, z: Array) -> Array:
        return np.column_stack([*(family.basis(z) for family in self.families), 0 * z])

    def _coefficients(self, basis: Array, theta: Array) -> tuple[Array, Array]:
        log = (basis[:, _DIFFUSION] @ theta[_DIFFUSION]).clip(-30, 30)
        return self.rate * basis[:, _DRIFT] @ theta[_DRIFT], self.rate * np.exp(log)

    def _score(self, theta: Array, step: float) -> _Point:
        nodes = np.arange(self.z[0] - self.margin, self.z[-1] + self.margin + step, step)
        basis = self._basis(nodes.clip(self.z[0], self.z[-1]))
        drift, diffusion = self._coefficients(basis, theta)
        drift, diffusion = drift / step, diffusion / step**2
        slopes = np.zeros((2, *basis.shape))
        slopes[0, :, _DRIFT] = basis[:, _DRIFT] * (self.rate / step)
        slopes[1, :, _DIFFUSION] = basis[:, _DIFFUSION] * diffusion[:, None]
        transition = grid.transition(drift, diffusion, *slopes)
        units = np.append(np.ones(len(theta) - 1), self.noise_unit / step**2)
        y, noise = (self.y - nodes[0]) / step, max(theta[-1] * units[-1], 0.0)
        value, gradient, information, visits = grid.score(y, transition, noise, LONGEST_GAP)
        shares = np.interp(self.z, nodes, visits).clip(0)
        visits = shares * (visits.sum() / shares.sum())
        return _Point(theta, value, gradient * units, information * np.outer(units, units), visits)
