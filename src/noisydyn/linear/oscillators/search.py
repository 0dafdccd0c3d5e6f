"""Choosing the components: add the best one while BIC improves, and drop what no longer helps."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from noisydyn.fitting.errors import covariance
from noisydyn.linear.oscillators import proposals
from noisydyn.linear.oscillators.mixture import (
    HIGH_PASS,
    LOW_PASS,
    OSCILLATOR,
    RELAXATOR,
    Mixture,
    white,
)
from noisydyn.linear.oscillators.ordinates import Ordinates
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


def search(data: Ordinates) -> Mixture:
    """The mixture that BIC prefers."""
    best = reduce(partial(_better, data), (_grown(data, start) for start in proposals.starts(data)))
    if best.find(LOW_PASS, HIGH_PASS) and _misses_a_peak(data, best):
        # A filter that comes early can take a peak's place for good, so let the filters come last.
        unfiltered = _grown(data, white(np.median(data.power)), filters=False)
        best = _better(data, best, _grown(data, unfiltered))
    if len(best.kinds) == MAX_COMPONENTS and _misses_a_tall_line(data, best):
        # With more lines than components, the likelihood doesn't care which ones are left out.
        best = _grown(data, proposals.tallest_lines(data, MAX_COMPONENTS // 2))
    return best


def _better(data: Ordinates, first: Mixture, second: Mixture) -> Mixture:
    return second if _advantage(data, second, first) > 0 else first


def _misses_a_peak(data: Ordinates, mixture: Mixture) -> bool:
    """Whether some excess of power would pay for an oscillator."""
    evidence = max(proposals.windows(proposals.misfit(data, mixture)[0])).evidence
    return bool(evidence > _PRICES[OSCILLATOR] * np.log(data.samples) / 2)


def _misses_a_tall_line(data: Ordinates, mixture: Mixture) -> bool:
    missed = data.power[proposals.misfit(data, mixture)[0] > 20]
    return bool(missed.max(initial=0) > 0.1 * data.power.max())


def _grown(data: Ordinates, start: Mixture, filters: bool = True) -> Mixture:
    mixture = _refit(data, start)
    for _ in range(2 * MAX_COMPONENTS):
        if len(mixture.kinds) == MAX_COMPONENTS:
            break
        trials = list(proposals.additions(data, mixture))
        trials = [each for each in trials if filters or each.kinds[-1] <= OSCILLATOR]
        best = max((_try(data, mixture, trial) for trial in trials), key=lambda move: move.gain)
        if best.gain <= 0:
            break
        mixture = _pruned(data, _refit(data, best.mixture))
    pruned = _pruned(data, mixture, thorough=True)
    if len(pruned.find(LOW_PASS, HIGH_PASS)) < len(mixture.find(LOW_PASS, HIGH_PASS)):
        return _grown(data, pruned, filters=False)  # the filter may have hidden a peak
    return pruned


def force_oscillator(data: Ordinates, mixture: Mixture, band: tuple[float, float]) -> Mixture:
    """The mixture with its best further oscillator in a band, whether BIC wants it or not."""
    inside = (band[0] <= data.omega) & (data.omega <= band[1])
    ratio, level = proposals.misfit(data, mixture)
    trials = proposals.oscillators(data, mixture, np.where(inside, ratio, 0), level)
    return max((_try(data, mixture, trial) for trial in trials), key=lambda m: m.gain).mixture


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
    certainty = 1 / covariance(information + 1e-3 * np.eye(len(information))).diagonal()[::4]
    for index in np.argsort(certainty[1:]) + 1:
        kind, (height, decay, frequency, _) = mixture.kinds[index], mixture.rows[index]
        doubt = certainty[index] < (np.log(data.samples) if thorough else 0.5)
        if thorough if kind > OSCILLATOR else doubt:
            yield mixture.drop(index)
        if thorough and kind == OSCILLATOR and frequency < 4 * np.exp(decay):
            top = mixture.parts(np.array([frequency / 10]))[index, 0]
            height = max(height, np.log(top + 1e-30))
            yield mixture.drop(index).add(RELAXATOR, height, np.log(frequency + np.exp(decay)))
