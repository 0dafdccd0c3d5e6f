"""The cheap smooth estimate: Bayesian curves through the increments' mean and variance."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask
from noisydyn.langevin import prior
from noisydyn.langevin.moments import Moments, bin_moments, support
from noisydyn.langevin.prior import Family, Posterior, PosteriorCurves
from noisydyn.langevin.series import Series

_NODES = 257
COARSE = 0.06  # the distortion of D2 up to which its first-order correction is good to about 0.3%


class Smooth(NamedTuple):
    """Coefficients at the finite step of the data, with what is needed to judge them."""

    curves: PosteriorCurves
    covered: Mask
    freedom: float
    tau: float
    moments: Moments

    def step_error(self) -> tuple[Array, Array]:
        """The first Itô–Taylor terms by which the finite step shifts D1 and log D2."""
        x, d1, d2 = self.curves.x, self.curves.d1, self.curves.d2
        span = np.ptp(x)
        pull, push = d1 * self.tau / span, d2 / span * self.tau / span
        pull1, push1 = np.gradient([pull, push], 1 / (len(x) - 1), axis=1)
        pull2, push2 = np.gradient([pull1, push1], 1 / (len(x) - 1), axis=1)
        drift = (pull * pull1 + push * pull2) / 2 * span / self.tau
        return drift, pull1 + (pull * push1 / push + push2) / 2

    def coarseness(self) -> float:
        """The mean share by which the finite step distorts D2."""
        return float(self.curves.shares @ abs(self.step_error()[1]))

    def at_zero_step(self) -> PosteriorCurves:
        """The curves with that distortion taken out, if it is small enough for that to be sound."""
        if self.coarseness() > COARSE:
            return self.curves
        drift, diffusion = self.step_error()
        curves = self.curves
        return replace(
            curves, d1=curves.d1 - drift, d2=curves.d2 / np.exp(diffusion.clip(-0.5, 0.5))
        )

    def correlation(self, values: Array) -> tuple[float, float]:
        """The correlation of successive residuals, and its standard error."""
        curves = self.curves
        scales = 1 / np.sqrt(2 * curves.d2 * self.tau)
        return _correlation(values, curves.x, curves.d1 * self.tau, scales)  # type: ignore[no-any-return]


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
    variance, diffusion = np.full(_NODES, typical), None
    for _ in range(2):
        drift = prior.average(
            drifts, pulls.T * (counts / variance) @ pulls, sums / variance @ pulls
        )
        mean = pulls @ drift.mean
        scatter = (squares - mean * (2 * sums - mean * counts)).clip(1e-9 * typical * counts)
        diffusion = _fit_variance(diffusions, pushes, moments, scatter, typical, diffusion)
        variance = typical * np.exp(pushes @ diffusion.mean)
    low, high = series.ranges[0]
    d1, d1_root = prior.curve(pulls * ((high - low) / series.tau), drift)
    d2 = variance * (high - low) * (high - low) / (2 * series.tau)
    d2_root = d2[:, None] * prior.curve(pushes, diffusion)[1]
    curves = PosteriorCurves(np.linspace(low, high, _NODES), shares, d1, d1_root, d2, d2_root)
    freedom = drift.freedom + diffusion.freedom
    return Smooth(curves, support(moments)[0], freedom, series.tau, moments)


def _fit_variance(
    family: Family,
    basis: Array,
    moments: Moments,
    scatter: Array,
    typical: float,
    before: Posterior | None,
) -> Posterior:
    """A gamma regression of the residuals' squares, with the log of the variance as its curve."""
    counts = moments.counts
    variances = family.typical if before is None else before.variances + 1e-6 * family.typical
    c = np.zeros(len(variances)) if before is None else before.mean
    for _ in range(30):
        variance = typical * np.exp(basis @ c)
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
