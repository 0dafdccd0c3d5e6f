"""Could a record be a linear Gaussian process, seen through a monotone distortion?

Ranks remove any such distortion, so every statistic is taken of the record's normal scores. The
surrogates have the scores' spectrum and random phases, and are ranked in turn. IAAFT surrogates
would cost power: forcing a spectrum and a distribution at once leaves nonlinear structure in them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from noisydyn.core.arrays import bridged
from noisydyn.core.door import check_samples, standardize
from noisydyn.core.errors import check_count
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data, Mask
from noisydyn.stats.surrogates import gridded_values, match_ends, normal_scores, randomize_phases

FEWEST_SAMPLES = 100
_LAGS = 10  # of the linear predictor
_TERMS = 16  # of degree two and three in three lags
_BLOCKS = 32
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
    check_samples(values)  # all that varied may have been at the ends
    rng = generator(seed)
    scores = normal_scores(values)
    known = ~np.isnan(scores)
    valid = np.flatnonzero(known)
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
    steadiness = [_steadiness(each, slice(peak // 2, 2 * peak)) for each in records]
    gains = [_gain(rng.normal(each, dither), known) for each in records]
    # Where the variance wanders, ranking itself bends a linear record: its values must agree.
    gains[0] = min(gains[0], _gain(rng.normal(bridged(standardize(values)[0]), 0.05), known))
    named = {
        "nonlinear prediction": gains,
        "time asymmetry": _asymmetry(records[0], count, rng),
        "steady amplitude": steadiness,
    }
    return Linearity(tuple(SurrogateTest(k, v[0], np.array(v[1:])) for k, v in named.items()))


def _gain(series: Array, known: Mask) -> float:
    """What a cubic predictor adds to a linear one, at the best of the time scales 1, 2, 4, …"""
    best = _score_statistic(series, known)
    while len(series) >= 2 * _COARSEST:
        series, known = (series[:-1:2] + series[1::2]) / 2, known[:-1:2] | known[1::2]
        best = max(best, _score_statistic(series, known))
    return best


def _score_statistic(series: Array, known: Mask) -> float:
    """The score test of the cubic's terms, robust to a changing variance: about one if linear.

    It leaves out the rows whose sample or cubic touches a bridged gap.
    """
    linear, target = np.ones((1 + _LAGS, len(series) - _LAGS)), series[_LAGS:]
    for lag in range(_LAGS):
        linear[lag] = series[_LAGS - 1 - lag : -1 - lag]
    if not known.all():
        rows = (known[3:] & known[2:-1] & known[1:-2] & known[:-3])[_LAGS - 3 :]
        linear, target = linear.compress(rows, axis=1), target[rows]
    if len(target) < 2 * (_LAGS + _TERMS):
        return 0.0
    past, rest = linear[:3], np.empty((_TERMS + 1, linear.shape[1]))
    rest[:3], rest[3:5], rest[5] = past[0] * past, past[1] * past[1:], past[2] ** 2
    rest[6:12], rest[12:15], rest[15] = past[0] * rest[:6], past[1] * rest[3:6], past[2] * rest[5]
    rest[_TERMS] = target
    rest -= np.linalg.solve(linear @ linear.T, linear @ rest.T).T @ linear
    scores = rest[:_TERMS] * rest[_TERMS]
    total = scores.sum(1)
    return float(total @ np.linalg.solve(scores @ scores.T, total) / _TERMS)


def _asymmetry(series: Array, count: int, rng: np.random.Generator) -> list[float]:
    """The largest of some sums that change sign with time's direction: a shape of x times the
    slope around it. First in the series, then with a random half of its blocks reversed.

    Random phases would not do here: they skew the waveform of a distorted sharp rhythm.
    """
    square = series * series
    bump = np.exp(-2 * square)
    shapes = np.array([bump, series * bump, series * np.exp(-10 * square)])
    shapes -= shapes.mean(1, keepdims=True) + np.outer(shapes @ series / square.sum(), series)
    sums, parts = np.concatenate([[0], np.cumsum(series)]), []
    blocks = min(_BLOCKS, len(series) // 6)
    for k in (k for k in (1, 2, 4, 8, 16, 32) if k <= len(series) / 16):
        slope = sums[2 * k + 1 :] - sums[k + 1 : -k] - sums[k : -k - 1] + sums[: -2 * k - 1]
        starts = np.arange(blocks) * len(slope) // blocks
        parts.append(np.add.reduceat(shapes[:, k:-k] * slope, starts, axis=1))
    table = np.vstack(parts)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-9
    signs = np.column_stack([np.ones(blocks), rng.choice([-1, 1], (blocks, count))])
    return list(np.abs(table @ signs).max(0).tolist())


def _steadiness(series: Array, band: slice) -> float:
    """The mean log power of the envelope. A linear rhythm often fades; a limit cycle doesn't."""
    spectrum = fft.rfft(series)[band]
    power = np.abs(fft.ifft(spectrum, fft.next_fast_len(4 * len(spectrum)))) ** 2
    return float(np.log(power / (power.mean() or 1.0) + 0.01).mean())
