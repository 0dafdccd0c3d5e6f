"""The part of the periodogram that speaks of the dynamics: no stop bands, no mains, no notch."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.stats.spectra import cosine_taper, periodogram

TAPER = 0.2
_STOPPED = 2e-4  # a fall over an octave and a half that no oscillator's flank achieves
_FADED = 1e-2  # where such a fall is taken to begin


class Hum(NamedTuple):
    """A mains line, and the periodogram's positions that it swamps."""

    frequency: float
    rms: float
    span: slice


class Ordinates(NamedTuple):
    """Periodogram values, scaled so that white noise has its variance as its level."""

    omega: Array
    power: Array
    breaks: Array  # frequencies at which the values resume after a stretch that is left out
    samples: int
    worth: float  # of one value, in independent values: less than 1 under a taper and with gaps
    cut_below: bool
    cut_above: bool
    mains: tuple[Hum, ...]


def ordinates(values: Array, valid_share: float, hertz: float | None) -> Ordinates:
    """From detrended channels without gaps, a row each. ``hertz`` is the rate, if it is in Hz.

    The channels' periodograms are summed, so a rotation of the sensor changes nothing.
    """
    samples = values.shape[1]
    power = sum(periodogram(channel, 2.0, taper=TAPER)[1] for channel in values)
    power = np.maximum(power, 1e-26 * np.max(power))  # what lies below is rounding
    cycles = np.arange(1.0, len(power) + 1)
    kept = cycles > 1  # the trend took the first value with it
    mains = _mains(power, hertz, samples) if hertz else []
    for span in [hum.span for hum in mains] + (_notches(power, hertz / samples) if hertz else []):
        kept[span] = False
    low, high = _pass_band(power, kept)
    kept &= (low <= cycles) & (cycles <= high)
    # In a stop band, a filter's side lobes look like faint lines.
    mains = [hum for hum in mains if hum.span.start < high or hum.rms > 0.003]
    window = cosine_taper(1000, TAPER)
    worth = valid_share * np.mean(window**2) ** 2 / np.mean(window**4)
    omega = cycles[kept] * (2 * np.pi / samples)
    breaks = omega[np.diff(cycles[kept], prepend=0) > 1]
    cuts = low > 1, high < len(power)
    return Ordinates(omega, power[kept], breaks, samples, worth, *cuts, tuple(mains))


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

    # One more block goes, since the sharpest edge may lie inside it.
    high = starts[above(_FADED)[0] - 1] if above(_STOPPED) else len(power)
    low = starts[below(_FADED)[-1] + 1] if below(_STOPPED) else 1
    return (low, high) if high > 2 * low else (1, high)


def eighth_octaves(frequencies: np.ndarray, power: Array) -> tuple[np.ndarray, Array]:
    """The first position and the mean power of each block of a coarse spectrum."""
    edges = frequencies[0] * 2 ** np.arange(0, np.log2(frequencies[-1] / frequencies[0]), 1 / 8)
    firsts = np.unique(np.searchsorted(frequencies, edges))
    return firsts, np.add.reduceat(power, firsts) / np.diff(firsts, append=len(power))


def _mains(power: Array, fs: float, samples: int) -> list[Hum]:
    """Lines at 50 or 60 Hz and their harmonics, folded back where they lie beyond Nyquist."""
    step, found = fs / samples, []

    def folded(frequency: float) -> float:
        return abs(frequency - fs * round(frequency / fs))

    for nominal in (50.0, 60.0):
        # A fundamental that folds down among the body's rhythms can't be told from them.
        first = (
            _line(power, step, folded(nominal), 0.3 if nominal < fs / 2 else 0.1)
            if folded(nominal) > 30
            else None
        )
        measured = first.frequency if first and nominal < fs / 2 else nominal
        found += [first] if first else []
        for multiple in range(2, 41):
            direct = multiple * nominal < fs / 2
            if (direct and (first or multiple <= 3)) or (first and multiple <= 7):
                place = folded(multiple * measured)
                hum = _line(power, step, place, (0.1 if direct else 0.03) * multiple)
                known = hum and any(abs(hum.frequency - each.frequency) <= step for each in found)
                # Below 30 Hz a folded harmonic must be as weak as harmonics are.
                if hum and not known and (place > 30 or (first and hum.rms < first.rms / 3)):
                    found.append(hum)
    return sorted(found)


def _line(power: Array, step: float, frequency: float, tolerance: float) -> Hum | None:
    """The line near a frequency, if there is one that is far narrower than a rhythm."""

    def around(centre: int, reach: int) -> slice:
        return slice(max(centre - reach, 0), centre + reach + 1)

    near = around(round(frequency / step) - 1, int(tolerance / step) + 1)
    if near.start < 8 or not len(power[near]):
        return None
    top = near.start + int(np.argmax(power[near]))
    core = int(0.1 / step) + 2
    floor = np.median(power[around(top, max(int(2 / step), 12))]) / np.log(2)
    excess = power[around(top, core)] - floor
    ring = np.median(power[around(top, 6 * core)]) / np.log(2)
    strong = power[top] > (np.log(len(power[near])) + 10) * floor
    # A rhythm's flanks rise above the wider floor, and its top is not far above them.
    wide = np.median(power[around(top, 30 * core)]) / np.log(2)
    if not strong or excess.sum() < (100 * core if ring > 3 * wide else 5 * core**0.5) * ring:
        return None
    reach = core
    while (
        reach < 3 / step
        and power[around(top, 2 * reach)].sum() - power[around(top, reach)].sum()
        > 4 * reach * floor
    ):
        reach *= 2
    positions = around(top, core).start + 1 + np.arange(len(excess))
    centre = np.average(positions, weights=excess.clip(0))
    variance = (power[around(top, reach)] - floor).sum() / len(power)
    return Hum(float(centre * step), float(np.sqrt(max(variance, 0))), around(top, 2 * reach))


def _notches(power: Array, step: float) -> list[slice]:
    """Where a notch filter has been: its shoulders would pass for rhythms."""

    def between(low: float, high: float) -> slice:
        return slice(int(low / step), int(high / step) + 1)

    def level(low: float, high: float) -> float:
        block = power[between(low, high)]
        return float(np.median(block)) if len(block) else np.inf

    return [
        between(centre - 7, centre + 7)
        for centre in (50, 60, 100, 120, 150, 180)
        if level(centre - 0.7, centre + 0.7)
        < 0.35 * min(level(centre - 11, centre - 6), level(centre + 6, centre + 11))
        and len(power) * step > centre
    ]
