"""The cheap smooth estimate: Bayesian curves through the increments' mean and variance."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask
from noisydyn.langevin import prior
from noisydyn.langevin.moments import Moments, bin_moments, response_units, support
from noisydyn.langevin.prior import Family, Posterior, PosteriorCurves
from noisydyn.langevin.series import Series

_NODES = 257
COARSE = 0.06  # the distortion of D2 up to which its first-order correction is good to about 0.3%


class Smooth(NamedTuple):
    """Coefficients at the data's finite step, and what that step adds to D1 and to log D2."""

    curves: PosteriorCurves
    drift_shift: Array
    log_shift: Array
    covered: Mask
    freedom: float
    tau: float
    moments: Moments

    @property
    def coarseness(self) -> float:
        """The mean share by which the finite step distorts D2."""
        return float(self.curves.shares @ abs(self.log_shift))

    def at_zero_step(self) -> PosteriorCurves:
        """The curves with that distortion taken out, if it is small enough for that to be sound."""
        curves = self.curves
        if self.coarseness > COARSE:
            return curves
        d2 = curves.d2 / np.exp(self.log_shift)
        # The shift is mostly τ·D1′. Its error reaches log D2 as far as that follows the data.
        shift_root = np.gradient(curves.d1_root * self.tau, curves.x[1] - curves.x[0], axis=0)
        root = curves.d2_root / curves.d2[:, None]
        passed = root @ (root.T * (self.moments.counts / 2) @ shift_root)
        d2_root = d2[:, None] * np.hstack([root, passed])
        return replace(curves, d1=curves.d1 - self.drift_shift, d2=d2, d2_root=d2_root)

    def correlation(self, values: Array) -> tuple[float, float]:
        """The correlation of successive residuals, and its standard error."""
        curves = self.curves
        tables = curves.x, curves.d1 * self.tau, 1 / np.sqrt(2 * curves.d2 * self.tau)
        return _correlation(values, *tables)


def fit_smooth(series: Series) -> Smooth:
    """Drift and diffusion in turn, since each sets the other's weights. The lag must be 1."""
    moments = bin_moments(series, _NODES)
    counts, sums, squares = moments.totals
    shares, u = counts / counts.sum(), np.linspace(0, 1, _NODES)
    spread = math.sqrt(shares @ (u - shares @ u) ** 2)
    z = (u - shares @ u) / spread
    typical = squares.sum() / counts.sum()
    pull_unit = typical / (2 * spread)
    # The more relaxation times a record holds, the finer the detail that it can show.
    size = int(np.clip(8 * (counts.sum() * pull_unit / spread) ** 0.2, 20, 48))
    drifts = prior.drift_family(z[0], z[-1], size)
    diffusions = prior.diffusion_family(z[0], z[-1], size)
    pulls, pushes = drifts.basis(z) * pull_unit, diffusions.basis(z)
    variance = np.full(_NODES, typical)
    diffusion = Posterior(np.zeros(size), np.diag(diffusions.typical), diffusions.typical, 0.0)
    for _ in range(2):
        weighted = pulls.T / variance
        drift = prior.average(drifts, weighted * counts @ pulls, weighted @ sums)
        mean = pulls @ drift.mean
        scatter = (squares - mean * (2 * sums - mean * counts)).clip(1e-9 * typical * counts)
        drift_shift, log_shift = _step_shifts(mean, variance / 2)
        # The prior is for D2 itself, so the finite step's share enters as an offset.
        level = typical * np.exp(log_shift * (shares @ abs(log_shift) <= COARSE))
        diffusion = _fit_variance(diffusions, pushes, moments, scatter, level, diffusion)
        variance = _variance(level, pushes @ diffusion.mean)
    (low, high), (d1_unit, d2_unit) = series.ranges[0], response_units(series)
    d1, d1_root = prior.curve(pulls * d1_unit, drift)
    d2, log_root = variance * d2_unit, prior.curve(pushes, diffusion)[1]
    x = np.linspace(low, high, _NODES)
    curves = PosteriorCurves(x, shares, d1, d1_root, d2, d2[:, None] * log_root)
    shifts, freedom = (drift_shift * d1_unit, log_shift), drift.freedom + diffusion.freedom
    return Smooth(curves, *shifts, support(moments)[0], freedom, series.tau, moments)


def _step_shifts(pull: Array, push: Array) -> tuple[Array, Array]:
    """The second Itô–Taylor terms of the mean and the log variance of a step, for coefficients per
    step on the unit interval."""
    pull1, push1 = np.gradient([pull, push], 1 / (_NODES - 1), axis=1)
    pull2, push2 = np.gradient([pull1, push1], 1 / (_NODES - 1), axis=1)
    log = pull1 + (pull * push1 / push + push2) / 2
    return (pull * pull1 + push * pull2) / 2, log.clip(-0.7, 0.7)


def _variance(level: Array, log: Array) -> Array:
    return level * np.exp(log.clip(-25, 25))


def _fit_variance(
    family: Family,
    basis: Array,
    moments: Moments,
    scatter: Array,
    level: Array,
    before: Posterior,
) -> Posterior:
    """A gamma regression of the residuals' squares, with the log of the variance as its curve."""
    counts = moments.counts
    c, variances = before.mean, before.variances + 1e-6 * family.typical
    for _ in range(30):
        variance = _variance(level, basis @ c)
        seen = scatter / variance
        # The larger of the expected and the observed curvature never overshoots.
        curvature = basis.T * np.maximum(counts, seen) @ basis / 2
        slope = (seen - counts) @ basis / 2
        step = np.linalg.solve(curvature + np.diag(1 / variances), slope - c / variances)
        if step @ (slope - c / variances) < 0.01:
            break
        c = c + step
    kurtosis = (moments.squares[1] / variance**2).sum() / counts.sum()
    kurtosis /= ((moments.totals[2] / variance).sum() / counts.sum()) ** 2
    weight = 2 / max(kurtosis - 1, 2)  # heavy tails make a variance less certain
    return prior.average(family, weight * curvature, weight * (slope + curvature @ c))


@jit
def _correlation(values: Array, x: Array, means: Array, scales: Array) -> tuple[float, float]:
    low, per_node = x[0], (len(x) - 1) / (x[-1] - x[0])
    before = power = product = scatter = 0.0
    for t in range(len(values) - 1):
        step, residual = values[t + 1] - values[t], 0.0
        if not np.isnan(step):
            node = np.uint32((values[t] - low) * per_node + 0.5)
            residual = (step - means[node]) * scales[node]
        power += residual * residual * (before != 0)
        product += residual * before
        scatter += (residual * before) ** 2
        before = residual
    return product / power, math.sqrt(scatter) / power
