"""Timmer's checks of a model's adequacy, on residuals and on simulations."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.arrays import as_floats, without_gaps
from noisydyn.core.door import standardize
from noisydyn.core.types import Array, Data
from noisydyn.stats.spectra import periodogram, quick_length


class Whiteness(NamedTuple):
    """The Kolmogorov–Smirnov test of a cumulative periodogram against a straight line."""

    statistic: float
    p: float
    critical: float  # the statistic that is significant at 5%


def cumulative_periodogram(residuals: Data) -> Array:
    """The share of the power up to each Fourier frequency. Gaps are closed up: white noise stays
    white under that."""
    values = _valid(residuals)
    values = values[: quick_length(len(values))]
    return cumulative_share(periodogram(values)[1] if len(values) > 2 else values[:0])


def cumulative_share(power: Array) -> Array:
    """The running sum of ``power`` as a share of its total; empty if there is none."""
    return np.cumsum(power) / power.sum() if power.any() else power[:0]


def whiteness(residuals: Data) -> Whiteness:
    """Are the residuals consistent with white noise?"""
    return flatness(cumulative_periodogram(residuals))


def flatness(cumulative: Array, worth: float = 1.0) -> Whiteness:
    """Test a cumulative periodogram, whose values under white noise are sorted uniform draws.

    ``worth`` is that of one value, in independent values.
    """
    count = len(cumulative) - 1
    if count < 2:
        return Whiteness(np.nan, np.nan, np.nan)
    ahead = np.arange(1, count + 1) / count - cumulative[:-1]
    statistic = float(max(ahead.max(), 1 / count - ahead.min()))
    root = (count * worth) ** 0.5
    scale = root + 0.12 + 0.11 / root  # Stephens' correction for short series
    p = float(special.kolmogorov(scale * statistic))
    return Whiteness(statistic, p, float(special.kolmogi(0.05) / scale))


def normality_p(residuals: Data) -> float:
    """The p-value of D'Agostino and Pearson's test of skewness and kurtosis."""
    values = _valid(residuals)
    n = len(values)
    if n < 20 or np.ptp(values) == 0:
        return np.nan
    # scipy.stats has this test, but importing it would add a fifth to the main command's time.
    z = standardize(values)[0]
    squares = z * z
    skewness, kurtosis = float(squares @ z / n), float(squares @ squares / n)
    scores = _skewness_score(skewness, n), _kurtosis_score(kurtosis, n)
    return float(np.exp(-(scores[0] ** 2 + scores[1] ** 2) / 2))


def _skewness_score(skewness: float, n: float) -> float:
    """D'Agostino's transformation to a standard normal variable."""
    y = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (beta - 1)) - 1
    return float(np.arcsinh(y * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2))


def _kurtosis_score(kurtosis: float, n: float) -> float:
    """Anscombe and Glynn's."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    x = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    root = np.cbrt((1 - 2 / a) / max(1 + x * np.sqrt(2 / (a - 4)), 1e-9))
    return float((1 - 2 / (9 * a) - root) / np.sqrt(2 / (9 * a)))


def normal_quantiles(residuals: Data, points: int = 400) -> tuple[Array, Array]:
    """The QQ plot: Gaussian quantiles, and the residuals' own, thinned evenly along the line."""
    values = np.sort(_valid(residuals))
    expected = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    kept = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], points)))
    return expected[kept], values[kept]


class FeatureCheck(NamedTuple):
    """A feature of the data among the same feature of simulations."""

    observed: float
    simulated: Array
    p: float  # two-sided, by rank


def feature_check(
    feature: Callable[[Array], float], values: Array, simulations: Iterable[Array]
) -> FeatureCheck:
    """Could the data's ``feature`` have come from the model that made the ``simulations``?"""
    observed = float(feature(values))
    simulated = np.array([feature(simulation) for simulation in simulations], dtype=float)
    tail = min(np.sum(simulated <= observed), np.sum(simulated >= observed))
    p = min(1.0, 2 * (int(tail) + 1) / (len(simulated) + 1))
    return FeatureCheck(observed, simulated, np.nan if np.isnan(observed) else p)


def _valid(residuals: Data) -> Array:
    return without_gaps(as_floats(residuals).ravel())
