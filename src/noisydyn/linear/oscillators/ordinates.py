"""The part of the periodogram that speaks of the dynamics: no stop bands, no mains, no notch."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.linear.oscillators.mains import Hum, find_mains, find_notches
from noisydyn.stats.spectra import cosine_taper, summed_power

TAPER = 0.2
_STOPPED = 2e-4  # a fall over an octave and a half that no oscillator's flank achieves
_PURE = 1e5  # a line's height over its surroundings
_FADED = 1e-2  # where such a fall is taken to begin


class Ordinates(NamedTuple):
    """Periodogram values, scaled so that white noise has its variance as its level."""

    omega: Array
    power: Array
    breaks: Array  # frequencies at which the values resume after a stretch that is left out
    samples: int
    hertz: float | None  # the sampling rate, if it is in Hz
    taper: float
    worth: float  # of one value, in independent values: less than 1 under a taper and with gaps
    cut_below: bool
    cut_above: bool
    notched: bool
    mains: tuple[Hum, ...]


def ordinates(
    values: Array, valid_share: float, hertz: float | None, removed: Iterable[Hum] = ()
) -> Ordinates:
    """From detrended channels without gaps, a row each. ``hertz`` is the rate, if it is in Hz.

    The channels' periodograms are summed, so a rotation of the sensor changes nothing. ``removed``
    are lines of mains that have been taken out already.
    """
    samples, taper = values.shape[1], 0.0 if _rings_at_an_end(values) else TAPER
    power = summed_power(values, taper)
    power = np.maximum(power, 1e-26 * np.max(power))  # what lies below is rounding
    cycles = np.arange(1.0, len(power) + 1)
    kept = cycles > 1  # the trend took the first value with it
    step = (hertz or 1.0) / samples
    mains = find_mains(power, hertz, samples, removed) if hertz else []
    notches = find_notches(power, step) if hertz else []
    for span in [hum.span(step) for hum in mains] + notches:
        kept[span] = False
    power = _with_flanks(power, kept, samples)
    low, high = _pass_band(power, kept)
    kept &= (low <= cycles) & (cycles <= high)
    # In a stop band, a filter's side lobes look like faint lines.
    mains = [hum for hum in mains if hum.span(step).start < high or hum.rms > 0.003]
    window = cosine_taper(1000, taper)
    worth = valid_share * np.mean(window**2) ** 2 / np.mean(window**4)
    omega = cycles[kept] * (2 * np.pi / samples)
    breaks = omega[np.diff(cycles[kept], prepend=0) > 1]
    cuts = low > 1, high < len(power), bool(notches)
    return Ordinates(omega, power[kept], breaks, samples, hertz, taper, worth, *cuts, tuple(mains))


def _rings_at_an_end(values: Array) -> bool:
    """Whether the taper would hide much of the strongest rhythm, as it does of a ring-down.

    Without one, a ring-down's periodogram is exactly its oscillator's spectrum.
    """
    flank = int(TAPER / 2 * values.shape[1])
    parts = values[:, :flank], values[:, flank:-flank], values[:, -flank:]
    first, middle, last = (np.einsum("ij,ij", part, part) / part.size for part in parts)
    if max(first, last) < 2 * middle:
        return False
    bare, tapered = summed_power(values, 0.0), summed_power(values, TAPER)
    top = int(np.argmax(bare))
    peak = slice(top - top // 4, top + top // 4 + 1)
    hidden = bare[peak].sum() - tapered[peak].sum()
    return bool(top >= 4 and hidden > max(bare[peak].sum() / 3, 0.6 * (bare - tapered).sum()))


def _with_flanks(power: Array, kept: Mask, samples: int) -> Array:
    """Give each very pure line the flanks of an oscillator that lasts as long as the record.

    Under the taper its own fall faster than any oscillator's, and would be drawn with filters.
    """
    left = power * kept
    for _ in range(8):
        top = int(np.argmax(left))
        near = slice(max(top - 60, 0), top + 61)
        if top < 3 or left[top] < _PURE * np.quantile(power[near], 0.25):
            break
        core = np.arange(max(top - 3, 0), min(top + 4, len(power)))
        if power[core].sum() < 0.9 * power[near].sum():
            break
        centre, cycles = np.average(core + 1, weights=power[core]), np.arange(1, len(power) + 1)
        poles = [np.sin(np.pi * (cycles + side * centre) / samples) ** 2 for side in (-1, 1)]
        shape = (
            np.sin(2 * np.pi * centre / samples) ** 2 / (poles[0] + 0.25 / samples**2) / poles[1]
        )
        shape[core[np.abs(core + 1 - centre) < 1]] = 0
        left[near] = 0
        flanks = shape * power[core].sum() / (2 * samples**2)
        power[core] *= 1 - flanks.sum() / power[core].sum()  # the variance stays
        power += flanks
    return power


def _pass_band(power: Array, kept: Mask) -> tuple[int, int]:
    """The cycles per record beyond which a filter has left next to nothing."""
    cycles = np.flatnonzero(kept) + 1
    firsts, levels = eighth_octaves(cycles, power[kept])
    starts = cycles[firsts]

    def fallen(side: Array, first: float, depth: float) -> bool:
        octave = levels[(first <= starts) & (starts < 2 * first)]
        return len(octave) > 0 and side.max() < depth * np.median(octave)

    def above(depth: float) -> list[int]:
        # A trend falls as steeply as a filter, but within a few cycles per record.
        return [i for i, s in enumerate(starts) if s >= 64 and fallen(levels[i:], s / 4, depth)]

    def below(depth: float) -> list[int]:
        return [i for i, s in enumerate(starts[:-1]) if i and fallen(levels[:i], 2 * s, depth)]

    # A fall begins within five blocks of its end; any earlier one is a peak's flank. One more block
    # goes, since the sharpest edge may lie inside it.
    low, high = 1, len(power)
    if stopped := above(_STOPPED):
        high = starts[min(i for i in above(_FADED) if i >= stopped[0] - 5) - 1]
    if stopped := below(_STOPPED):
        low = starts[max(i for i in below(_FADED) if i <= stopped[-1] + 5) + 1]
    return (low, high) if high > 2 * low else (1, high)


def eighth_octaves(frequencies: np.ndarray, power: Array) -> tuple[np.ndarray, Array]:
    """The first position and the mean power of each block of a coarse spectrum."""
    edges = frequencies[0] * 2 ** np.arange(0, np.log2(frequencies[-1] / frequencies[0]), 1 / 8)
    firsts = np.unique(np.searchsorted(frequencies, edges))
    return firsts, np.add.reduceat(power, firsts) / np.diff(firsts, append=len(power))
