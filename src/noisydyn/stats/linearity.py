"""Could a record be a linear Gaussian process, seen through a monotone distortion?

Ranks remove any such distortion, so every statistic is taken of the record's normal scores. The
surrogates have the scores' spectrum and random phases, and are ranked in turn. IAAFT surrogates
would not do: forcing a spectrum and a distribution at once makes them predictable nonlinearly.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from noisydyn.core.door import standardize
from noisydyn.core.errors import check_count
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.stats.spectra import bridged, cosine_taper
from noisydyn.stats.surrogates import gridded_values, match_ends, normal_scores, randomize_phases

FEWEST_SAMPLES = 100
_LAGS = 10  # of the linear predictor
_TERMS = 16  # of degree two and three in three lags
_COARSEST = 150  # samples


@dataclass(frozen=True, eq=False)
class SurrogateTest(Stored):
    """A statistic of the data among its values in surrogates. A large one is nonlinear."""

    name: str
    observed: float
    simulated: Array

    @property
    def p(self) -> float:
        """The one-sided p-value, by rank."""
        return (int(np.sum(self.simulated >= self.observed)) + 1) / (len(self.simulated) + 1)


@dataclass(frozen=True, eq=False)
class Linearity(Stored):
    """The tests of nonlinear prediction, time asymmetry and steady amplitude."""

    tests: tuple[SurrogateTest, ...]

    @property
    def p(self) -> float:
        """The smallest p-value, corrected for trying several statistics."""
        return min(1.0, len(self.tests) * min(test.p for test in self.tests))


def linearity_test(y: Data, *, count: int = 149, seed: int = 0) -> Linearity:
    """Test a stationary record against ``count`` surrogates. 149 allow a p-value of 0.02."""
    values = gridded_values(y, FEWEST_SAMPLES)
    values = values[match_ends(values)]
    rng = np.random.default_rng(check_count("seed", seed, 0))
    scores = normal_scores(values)
    valid = np.flatnonzero(~np.isnan(scores))
    levels, records, bends = np.sort(scores[valid]), [bridged(scores.copy())], []
    spectrum = np.fft.rfft(records[0])
    for _ in range(check_count("count", count)):
        drawn = randomize_phases(spectrum, len(scores), rng)
        scores[valid[np.argsort(drawn[valid])]] = levels
        bends.append(np.std((scores - drawn)[valid]))
        records.append(bridged(scores.copy()))
    # Ranking bends a rhythm that is too sharp to show all of its amplitudes, and a cubic would
    # predict the bend. Added noise hides it, and keeps the null hypothesis.
    dither = 0.05 + 4 * np.median(bends)
    peak = 8 + int(np.argmax(np.abs(spectrum[8:])))
    band, taper = slice(peak // 2, 2 * peak), cosine_taper(len(scores), 0.15)
    rows = [
        [_gain(rng.normal(each, dither)), _steadiness(each, band), *_asymmetries(each, taper)]
        for each in records
    ]
    table = np.array(rows).T
    # Where the variance wanders, ranking itself bends a linear record: its values must agree.
    table[0, 0] = min(table[0, 0], _gain(rng.normal(bridged(standardize(values)[0]), 0.05)))
    asymmetry = np.abs(table[2:] / np.sqrt(np.mean(table[2:] ** 2, 1, keepdims=True))).max(0)
    named = {"nonlinear prediction": table[0], "time asymmetry": asymmetry}
    named["steady amplitude"] = table[1]
    return Linearity(tuple(SurrogateTest(k, float(v[0]), v[1:]) for k, v in named.items()))


def _gain(series: Array) -> float:
    """What a cubic predictor adds to a linear one, at the best of the time scales 1, 2, 4, …"""
    best = _score_statistic(series)
    while len(series) >= 2 * _COARSEST:
        series = (series[:-1:2] + series[1::2]) / 2
        best = max(best, _score_statistic(series))
    return best


def _score_statistic(series: Array) -> float:
    """The score test of the cubic's terms, robust to a changing variance: about one if linear."""
    linear = np.ones((1 + _LAGS, len(series) - _LAGS))
    for lag in range(_LAGS):
        linear[lag] = series[_LAGS - 1 - lag : -1 - lag]
    past, rest = linear[:3], np.empty((_TERMS + 1, linear.shape[1]))
    rest[:3], rest[3:5], rest[5] = past[0] * past, past[1] * past[1:], past[2] ** 2
    rest[6:12], rest[12:15], rest[15] = past[0] * rest[:6], past[1] * rest[3:6], past[2] * rest[5]
    rest[_TERMS] = series[_LAGS:]
    rest -= np.linalg.solve(linear @ linear.T, linear @ rest.T).T @ linear
    scores = rest[:_TERMS] * rest[_TERMS]
    total = scores.sum(1)
    return float(total @ np.linalg.solve(scores @ scores.T, total) / _TERMS)


def _asymmetries(series: Array, taper: Array) -> list[float]:
    """Sums that change sign when time is reversed: a shape of x times the slope around it."""
    square = series * series
    bump = np.exp(-2 * square)
    shapes = np.array([bump, series * bump, series * np.exp(-10 * square)])
    shapes -= shapes.mean(1, keepdims=True) + np.outer(shapes @ series / square.sum(), series)
    shapes *= taper
    sums = np.concatenate([[0], np.cumsum(series)])
    found: list[float] = []
    for k in (1, 2, 4, 8, 16, 32):
        slope = sums[2 * k + 1 :] - sums[k + 1 : -k] - sums[k : -k - 1] + sums[: -2 * k - 1]
        found.extend(shapes[:, k:-k] @ slope)
    return found


def _steadiness(series: Array, band: slice) -> float:
    """The mean log power of the envelope. A linear rhythm often fades; a limit cycle doesn't."""
    spectrum = fft.rfft(series)[band]
    power = np.abs(fft.ifft(spectrum, fft.next_fast_len(4 * len(spectrum)))) ** 2
    return float(np.log(power / power.mean() + 0.01).mean())
