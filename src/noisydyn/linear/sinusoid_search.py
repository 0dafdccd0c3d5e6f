"""Least squares for damped sinusoids, adding one term at a time.

Time runs from 0 to 1 over the record. The parameters are a level, and then a row for each term
Re[(a + ib)·exp((−rate + i·angle)·t)]. A plain exponential has b and its angle held at zero.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from noisydyn.core.arrays import count_valid
from noisydyn.core.types import Array
from noisydyn.fitting.errors import covariance
from noisydyn.fitting.optimize import Optimum, Score, maximize

_BLOCK = 2**12
_ROUNDING = 1e-18  # the variance that is left of standardised data without any noise
_FASTEST_GROWTH = 30.0
_UNDAMPED = 1e-10  # the rate of a term that shows neither decay nor growth


class Terms(NamedTuple):
    """A least-squares optimum."""

    optimum: Optimum
    waves: np.ndarray  # whether each term oscillates

    @property
    def table(self) -> Array:
        """a, b, rate and angle of each term."""
        return self.optimum.x[1:].reshape(-1, 4)

    @property
    def free(self) -> np.ndarray:
        """Which parameters are estimated."""
        return _free(self.waves)

    @property
    def spread(self) -> Array:
        """The parameters' covariance."""
        spread, free = np.zeros_like(self.optimum.information), np.ix_(self.free, self.free)
        spread[free] = covariance(self.optimum.information[free])
        return spread


def search(values: Array, count: int | None, most: int) -> Terms:
    """``count`` terms, or as many up to ``most`` as the data support."""
    valid = count_valid(values)

    def merit(terms: Terms) -> float:
        # As in Djurić's rule, a frequency costs three times what BIC charges.
        return terms.optimum.value - np.where(terms.waves, 3, 1.5).sum() * math.log(valid)

    best = _climb(values, np.zeros(1), np.zeros(0, bool))
    limit = most if count is None else count
    for _ in range(2 * limit):
        if len(best.waves) == limit:
            break
        candidates = _candidates(values - curve(best.optimum.x, len(values)))
        least = max(
            0.2 * max(gain for gain, _ in candidates), (count is None) * math.log(valid) / 2
        )
        grown = [
            _climb(values, np.append(best.optimum.x, row), np.append(best.waves, row[3] > 0))
            for gain, row in candidates
            if gain >= least
        ]
        if not grown or (count is None and max(map(merit, grown)) <= merit(best)):
            break
        best = max(grown, key=merit)
        if count is None:  # a new term may have made an earlier stand-in needless
            best = max([best, *_pruned(values, best)], key=merit)
    return _without_false_growth(values, best)


def curve(x: Array, length: int) -> Array:
    """The model at each sample."""
    total, table = np.full(length, x[0]), x[1:].reshape(-1, 4)
    for start, waves in _waves(table, length):
        total[start : start + _BLOCK] += ((table[:, 0] + 1j * table[:, 1]) @ waves).real
    return total


def _waves(table: Array, length: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first sample, and the terms' complex exponentials over it."""
    exponents = (1j * table[:, 3:] - table[:, 2:3]) / length
    first = np.exp(exponents * np.arange(min(_BLOCK, length)))
    for start in range(0, length, _BLOCK):
        yield start, first[:, : length - start] * np.exp(exponents * start)


def _score(values: Array, free: np.ndarray, x: Array) -> Score:
    """The log-likelihood at the best noise level, less a constant; Gauss–Newton's information."""
    table, length = x[1:].reshape(-1, 4), len(values)
    gram = np.zeros((len(x) + 1, len(x) + 1))
    for start, waves in _waves(table, length):
        y = values[start : start + _BLOCK]
        terms = waves * (table[:, :1] + 1j * table[:, 1:2])
        back = np.arange(start, start + len(y)) / -length
        rows = np.empty((len(x) + 1, len(y)))
        rows[0], rows[-1] = 1, y - x[0] - terms.real.sum(axis=0)
        rows[1:-1:4], rows[2:-1:4] = waves.real, -waves.imag
        rows[3:-1:4], rows[4:-1:4] = back * terms.real, back * terms.imag
        rows[:, np.isnan(y)] = 0
        gram += rows @ rows.T
    count = gram[0, 0]
    variance = gram[-1, -1] / count + _ROUNDING
    gradient, information = gram[-1, :-1] * free, gram[:-1, :-1] * np.outer(free, free)
    return -count / 2 * math.log(variance), gradient / variance, information / variance


def _free(waves: np.ndarray) -> np.ndarray:
    return np.append(True, waves[:, None] | [True, False, True, False])


def _climb(
    values: Array, x: Array, waves: np.ndarray, slowest: Array | float = -_FASTEST_GROWTH
) -> Terms:
    lower, upper = np.full((2, len(waves), 4), [[[-np.inf]], [[np.inf]]])
    lower[:, 2], upper[:, 2] = slowest, 3 * len(values)
    lower[:, 3], upper[:, 3] = 0.1 * waves, (np.pi * len(values) - 0.1) * waves
    low, high = np.append(-np.inf, lower), np.append(np.inf, upper)
    optimum = maximize(partial(_score, values, _free(waves)), x, lower=low, upper=high)
    # Nothing beats an exact fit, though a long record's angles are too coarse for a last step.
    rounding = _ROUNDING + (np.pi * len(values) * np.finfo(float).eps) ** 2
    exact = optimum.value > -count_valid(values) / 2 * math.log(2 * rounding)
    return Terms(optimum._replace(converged=optimum.converged or exact), waves)


def _candidates(residuals: Array) -> list[tuple[float, Array]]:
    """The best further sinusoid and exponential by matched filters, and what each would gain."""
    valid, length = ~np.isnan(residuals), len(residuals)
    errors, count = np.where(valid, residuals, 0.0), np.count_nonzero(valid)
    variance, first = errors @ errors / count + _ROUNDING, int(np.argmax(valid))
    waves, decays = [], []
    for rate in [-8.0, -2.0, 0.0, *np.geomspace(2, length / 2, max(int(math.log(length, 2.5)), 2))]:
        part = slice(min(length, first + int(5 * length / rate) if rate > 0 else length))
        if rate * first > 20 * length:  # it would have died out before the first sample
            continue
        weights = np.exp(np.arange(part.stop) * (-rate / length)) * valid[part]
        norm, size = weights @ weights, fft.next_fast_len(max(2 * part.stop, 64), real=True)
        bulk = weights.sum()
        weighted = np.multiply(errors[part], weights, dtype=np.float32)  # enough for a start
        del weights
        match = fft.rfft(weighted, size)
        peak = 1 + int(np.argmax(np.abs(match[1:-1])))
        total, height = float(match[0].real), complex(match[peak])
        del match, weighted
        amplitude = 2 * height / norm
        row = amplitude.real, amplitude.imag, rate, 2 * np.pi * peak / size * length
        waves.append((abs(height) ** 2 / norm / variance, np.array(row)))
        if rate:
            norm -= bulk**2 / count  # the level takes up the mean
            decays.append((total**2 / norm / variance / 2, np.array([total / norm, 0, rate, 0])))
    return [max(found, key=lambda each: each[0]) for found in (waves, decays) if found]


def _pruned(values: Array, terms: Terms) -> list[Terms]:
    """Fits without an earlier term whose amplitude is in doubt."""
    errors = np.sqrt(terms.spread.diagonal()[1:].reshape(-1, 4)[:, :2].sum(axis=1))
    doubtful = np.flatnonzero(np.hypot(*terms.table[:-1, :2].T) < 4 * errors[:-1])
    level = terms.optimum.x[0]
    return [
        _climb(values, np.append(level, np.delete(terms.table, i, 0)), np.delete(terms.waves, i))
        for i in doubtful[:2]
    ]


def _without_false_growth(values: Array, terms: Terms) -> Terms:
    """A sinusoid grows only if the data clearly say so; otherwise it is undamped."""
    rates, errors = terms.table[:, 2], np.sqrt(terms.spread.diagonal()[3::4])
    doubtful = terms.waves & (rates < _UNDAMPED) & (rates > -4 * errors - _UNDAMPED)
    if not doubtful.any():
        return terms
    slowest = np.where(terms.waves & (doubtful | (rates > 0)), _UNDAMPED, -_FASTEST_GROWTH)
    return _climb(values, terms.optimum.x, terms.waves, slowest)
