"""Choosing the components: add the best one while BIC improves, and drop what no longer helps."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.oscillators.mixture import (
    HIGH_PASS,
    LOW_PASS,
    OSCILLATOR,
    RELAXATOR,
    Mixture,
    white,
)
from noisydyn.linear.oscillators.ordinates import Ordinates, eighth_octaves
from noisydyn.linear.oscillators.peaks import variances
from noisydyn.linear.oscillators.whittle import Bins, binned

MAX_COMPONENTS = 16
_COARSE = 0.2
# Parameters as BIC counts them. An oscillator's mix is bounded and barely matters, so it is free.
_PRICES = np.array([1, 2, 3, 3, 2.5])


class Move(NamedTuple):
    """A fitted alternative to a mixture, and its gain in log-likelihood less BIC's penalty."""

    gain: float
    mixture: Mixture


class Window(NamedTuple):
    """A stretch of ordinates, with their mean ratio to the spectrum."""

    evidence: float
    centre: int
    length: int
    mean: float


def search(data: Ordinates) -> Mixture:
    """The mixture that BIC prefers."""
    best = reduce(partial(_better, data), (_grown(data, start) for start in _starts(data)))
    if best.find(LOW_PASS, HIGH_PASS) and _misses_a_peak(data, best):
        # A filter that comes early can take a peak's place for good, so let the filters come last.
        unfiltered = _grown(data, white(np.median(data.power)), filters=False)
        best = _better(data, best, _grown(data, unfiltered))
    return best


def _better(data: Ordinates, first: Mixture, second: Mixture) -> Mixture:
    return second if _advantage(data, second, first) > 0 else first


def _misses_a_peak(data: Ordinates, mixture: Mixture) -> bool:
    """Whether some excess of power would pay for an oscillator."""
    evidence = max(_windows(_misfit(data, mixture)[0])).evidence
    return bool(evidence > _PRICES[OSCILLATOR] * np.log(data.samples) / 2)


def _grown(data: Ordinates, start: Mixture, filters: bool = True) -> Mixture:
    mixture = _refit(data, start)
    for _ in range(2 * MAX_COMPONENTS):
        trials = (
            each for each in _additions(data, mixture) if filters or each.kinds[-1] <= OSCILLATOR
        )
        best = max((_try(data, mixture, trial) for trial in trials), key=lambda move: move.gain)
        if best.gain <= 0 or len(mixture.kinds) == MAX_COMPONENTS:
            break
        mixture = _pruned(data, _refit(data, best.mixture))
    pruned = _pruned(data, mixture, thorough=True)
    if len(pruned.find(LOW_PASS, HIGH_PASS)) < len(mixture.find(LOW_PASS, HIGH_PASS)):
        return _grown(data, pruned, filters=False)  # the filter may have hidden a peak
    return pruned


def force_oscillator(data: Ordinates, mixture: Mixture, band: tuple[float, float]) -> Mixture:
    """The mixture with its best further oscillator in a band, whether BIC wants it or not."""
    inside = (band[0] <= data.omega) & (data.omega <= band[1])
    ratio, level = _misfit(data, mixture)
    trials = _oscillators(data, mixture, np.where(inside, ratio, 0), level)
    return max((_try(data, mixture, trial) for trial in trials), key=lambda m: m.gain).mixture


def _starts(data: Ordinates) -> Iterator[Mixture]:
    """White noise behind the filters that the spectrum's ends suggest.

    A filter is hard to bring in once oscillators have taken its place, so it starts a search.
    """
    firsts, levels = eighth_octaves(data.omega, data.power)
    omega = data.omega[firsts]
    start = white(np.median(data.power))
    if data.cut_above:
        yield start  # in case the filter slides down onto a strong peak
        corner = omega[levels >= np.median(levels[omega > omega[-1] / 3]) / 2][-1]
        start = start.add(LOW_PASS, np.log(levels[-1]) - 3, 2, np.log(corner), 0.5)
    yield start
    rise = np.flatnonzero(levels > levels.max() / 4)[0]
    lowest = levels[: rise + 1].min()
    if omega[rise] < np.pi / 3 and (data.cut_below or lowest < levels[rise : rise + 8].mean() / 8):
        floor = levels[: rise // 2 + 1].mean() / 2
        pushed = start.add(HIGH_PASS, np.log(floor), 2, np.log(omega[rise]))
        yield pushed.add(RELAXATOR, np.log(levels.max()), np.log(omega[rise]))


def _refit(data: Ordinates, mixture: Mixture) -> Mixture:
    return binned(data, mixture, _COARSE).fit(mixture, 40, 0.02)[0]


def _try(data: Ordinates, base: Mixture, trial: Mixture, iterations: int = 15) -> Move:
    bins = binned(data, max(trial, base, key=lambda each: len(each.kinds)), _COARSE)
    fitted = bins.fit(trial, iterations, 0.05)[0]
    if not _filters_are_plausible(bins, fitted):  # they have taken a peak's place: hand it back
        fitted = bins.fit(trial.unfiltered(), 2 * iterations, 0.05)[0]
    return Move(_advantage(data, fitted, base), fitted)


def _advantage(data: Ordinates, mixture: Mixture, rival: Mixture) -> float:
    """Half the fall in BIC. Both are scored on the same bins, which resolve the peaks of either."""
    both = Mixture(np.append(mixture.kinds, rival.kinds), np.vstack([mixture.rows, rival.rows]))
    bins = binned(data, both, _COARSE)
    price = (_PRICES[mixture.kinds].sum() - _PRICES[rival.kinds].sum()) * np.log(data.samples) / 2
    gain = bins.log_likelihood(mixture) - bins.log_likelihood(rival) - price
    return gain if np.isfinite(gain) and _filters_are_plausible(bins, mixture) else -np.inf


def _filters_are_plausible(bins: Bins, mixture: Mixture) -> bool:
    """Filters must not draw a peak: by closing in on it, or by cutting an oscillator's flank."""
    low, high = (mixture.rows[mixture.find(kind), 2] for kind in (HIGH_PASS, LOW_PASS))
    if not len(low) + len(high):
        return True
    if len(low) and len(high) and high[0] - low[0] < np.log(2.5):
        return False
    strength = variances(bins, mixture, bins.power)
    for index in mixture.find(OSCILLATOR):
        height, decay, frequency, _ = mixture.rows[index]
        rings = frequency > 4 * np.exp(decay) and strength[index] > 0.2 * strength.sum()
        if rings and mixture.parts(np.array([frequency]))[index, 0] < 0.2 * np.exp(height):
            return False
    return True


def _pruned(data: Ordinates, mixture: Mixture, thorough: bool = False) -> Mixture:
    while True:
        moves = (_try(data, mixture, trial, 30) for trial in _reductions(data, mixture, thorough))
        simpler = next((move.mixture for move in moves if move.gain > 0), None)
        if simpler is None:
            return mixture
        mixture = simpler


def _reductions(data: Ordinates, mixture: Mixture, thorough: bool) -> Iterator[Mixture]:
    """Without a component that others could stand in for, or with a relaxator in its place."""
    information = binned(data, mixture, _COARSE).score(mixture)[2]
    certainty = 1 / np.diag(np.linalg.inv(information + 1e-3 * np.eye(len(information))))[::4]
    for index in np.argsort(certainty[1:]) + 1:
        kind, (height, decay, frequency, _) = mixture.kinds[index], mixture.rows[index]
        doubt = certainty[index] < (np.log(data.samples) if thorough else 0.5)
        if thorough if kind > OSCILLATOR else doubt:
            yield mixture.drop(index)
        if thorough and kind == OSCILLATOR and frequency < 4 * np.exp(decay):
            top = mixture.parts(np.array([frequency / 10]))[index, 0]
            height = max(height, np.log(top + 1e-30))
            yield mixture.drop(index).add(RELAXATOR, height, np.log(frequency + np.exp(decay)))


def _misfit(data: Ordinates, mixture: Mixture) -> tuple[Array, Array]:
    """The periodogram over the spectrum, and the spectrum as it is before the filters."""
    bins = binned(data, mixture, _COARSE / 2)
    counts = bins.counts.astype(int)
    unfiltered = mixture.unfiltered().density(bins.omega)
    return data.power / np.repeat(mixture.density(bins.omega), counts), np.repeat(
        unfiltered, counts
    )


def _additions(data: Ordinates, mixture: Mixture) -> Iterator[Mixture]:
    """Starts for one more component, placed where the periodogram strays most from the spectrum."""
    ratio, level = _misfit(data, mixture)
    yield from _oscillators(data, mixture, ratio, level)
    lengths = np.unique(np.geomspace(1, len(ratio) - 1, 48).astype(int))
    first = np.cumsum(ratio)[lengths - 1] / lengths
    last = np.cumsum(ratio[::-1])[lengths - 1] / lengths
    best = np.argmax(_evidence(first, lengths) * (first > 1))
    end = lengths[best]
    height = max(first[best] - 1, 0.2) * np.median(level[:end])
    yield mixture.add(RELAXATOR, np.log(height), np.log(data.omega[end // 2]))
    for kind, means, ends in ((HIGH_PASS, first, lengths), (LOW_PASS, last, -lengths)):
        evidence = _evidence(means, lengths) * (means < 1)
        if kind not in mixture.kinds and evidence.max() > 2:
            end = ends[np.argmax(evidence)]
            floor = np.quantile(data.power[:end] if end > 0 else data.power[end:], 0.1)
            corner = data.omega[end] * (1.3 if end > 0 else 0.7)
            yield mixture.add(kind, np.log(floor), 1.8, np.log(corner))


def _oscillators(data: Ordinates, base: Mixture, ratio: Array, level: Array) -> Iterator[Mixture]:
    """Starts at the two most telling windows of excess power that are unlike each other."""
    windows = _windows(ratio)
    _, centre, length, _ = best = max(windows)
    unlike = [
        w for w in windows if abs(w.centre - centre) > length or not 1 / 8 < w.length / length < 8
    ]
    for _, centre, length, mean in [best, *sorted(unlike)[-1:]]:
        frequency, decay = data.omega[centre], length * np.pi / data.samples
        height = max(mean - 1, 0.5) * level[centre]
        yield base.add(OSCILLATOR, np.log(height), np.log(decay), frequency, 0.2)


def _windows(ratio: Array) -> list[Window]:
    """For each length of 1, 2, 4 and so on, the window with the highest mean."""
    total, windows = np.concatenate([[0], np.cumsum(ratio)]), []
    for length in (2**power for power in range(int(np.log2(len(ratio))))):
        stride = max(length // 2, 1)
        sums = np.diff(total[::stride])
        sums = sums[1:] + sums[:-1] if length > 1 else sums
        mean, centre = sums.max() / length, int(np.argmax(sums)) * stride + length // 2
        windows.append(Window(float(_evidence(max(mean, 1), length)), centre, length, mean))
    return windows


def _evidence(mean: Array | float, count: np.ndarray | int) -> Array:
    """The log-likelihood gained by scaling the spectrum to a mean ratio over ``count`` values."""
    return count * (mean - 1 - np.log(mean))
