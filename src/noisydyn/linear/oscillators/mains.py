"""Mains hum, and the notch filters that remove it."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.stats.spectra import quick_length, summed_power

_BODILY = 30.0  # Hz. A line that folds down below this is hard to tell from a rhythm
_APART = 2.0  # Hz. Harmonics can fold onto the fundamental, each other, or zero
_FOLLOWED = 1.0  # Hz to either side of a line, which its fitted wave takes along
_NEGLIGIBLE = 2e-4  # of the data's standard deviation: rounding makes lines of this size


class Hum(NamedTuple):
    """A mains line, and how many Hz to either side it swamps the periodogram."""

    frequency: float
    rms: float
    reach: float

    def span(self, step: float) -> slice:
        """Its positions in a periodogram whose frequencies lie ``step`` apart."""
        return _around(round(self.frequency / step) - 1, round(self.reach / step))


def find_mains(
    power: Array, fs: float, samples: int, known: Iterable[Hum] = (), gaps: bool = False
) -> list[Hum]:
    """Lines at 50 or 60 Hz and their harmonics, folded back where they lie beyond Nyquist."""
    step, found = fs / samples, list(known)
    for hum in (*_family(power, fs, step, 50, gaps), *_family(power, fs, step, 60, gaps)):
        if hum.rms > _NEGLIGIBLE and all(
            abs(hum.frequency - other.frequency) > _APART for other in found
        ):
            found.append(hum)
    return sorted(found)


def mains_across_gaps(values: Array, fs: float) -> tuple[list[Hum], Array]:
    """The lines in rows that have gaps, and their sum in each row."""
    part = values[:, : quick_length(values.shape[1])]
    power = summed_power(part, 0.2)
    mains, hum = [], np.zeros_like(values)
    for line in find_mains(power, fs, part.shape[1], gaps=True):
        wave = hum_waves(values - hum, [line], fs)
        variance = np.mean(wave**2, axis=1, where=~np.isnan(values)).sum()
        mains.append(Hum(line.frequency, float(np.sqrt(variance)), _FOLLOWED))
        hum += wave
    return mains, hum


def _family(power: Array, fs: float, step: float, nominal: float, gaps: bool) -> list[Hum]:
    def folded(frequency: float) -> float:
        return abs(frequency - fs * round(frequency / fs))

    direct, place = nominal < fs / 2, folded(nominal)
    line = partial(_line, power, step, gaps=gaps)
    first = line(place, 0.3 if direct else 0.1) if place > _BODILY else None
    if first is None:  # a notch may have taken the fundamental alone
        lines = [line(k * nominal, 0.1 * k) for k in (2, 3) if k * nominal < fs / 2]
        return [hum for hum in lines if hum]
    family, base = [first], first.frequency if direct else nominal
    for k in range(2, max(8, min(int(fs / 2 / base), 40) + 1)):
        hum = line(folded(k * base), 0.03 * k, expected=True)
        faint = max(first.rms / 10, 0.1 * (k % 2))  # a notch leaves odd harmonics the stronger
        if hum and (hum.frequency > _BODILY or (hum.frequency > _APART and hum.rms < faint)):
            family.append(hum)
    return family


def _line(
    power: Array,
    step: float,
    frequency: float,
    tolerance: float,
    gaps: bool,
    expected: bool = False,
) -> Hum | None:
    """The line near a frequency, if there is one that is far narrower than a rhythm."""
    near = _around(round(frequency / step) - 1, int(tolerance / step) + 1)
    if near.start < 8 or not len(power[near]):
        return None
    top, core = near.start + int(np.argmax(power[near])), int(0.1 / step) + 2
    ring, floor, wide = (
        np.median(power[_around(top, reach)]) / np.log(2)
        for reach in (6 * core, max(int(2 / step), 12), 30 * core)
    )
    excess = power[_around(top, core)] - floor
    tall = power[top] > (np.log(len(power[near])) + (6 if expected else 10)) * floor
    # A rhythm's flanks rise above the wider floor, and its top is not far above them. Gaps
    # give a line such flanks too.
    flanked = ring > 3 * wide and not ((expected or gaps) and frequency > _BODILY)
    if not tall or excess.sum() < (100 * core if flanked else 5 * core**0.5) * ring:
        return None
    reach = core
    while reach < 3 / step:
        if (
            power[_around(top, 2 * reach)].sum() - power[_around(top, reach)].sum()
            < 4 * reach * floor
        ):
            break
        reach *= 2
    cycles = _around(top, core).start + 1 + np.arange(len(excess))
    variance = (power[_around(top, reach)] - floor).sum() / len(power)
    centre = np.average(cycles, weights=excess.clip(0))
    return Hum(float(centre * step), float(np.sqrt(max(variance, 0))), 2 * reach * step)


def _around(centre: int, reach: int) -> slice:
    return slice(max(centre - reach, 0), centre + reach + 1)


def find_notches(power: Array, step: float) -> list[slice]:
    """Where a notch filter has been: its shoulders would pass for rhythms."""

    def between(low: float, high: float) -> slice:
        return slice(int(low / step), int(high / step) + 1)

    def level(low: float, high: float) -> float:
        block = power[between(low, high)]
        return float(np.median(block)) if len(block) else np.inf

    def dips(at: float) -> bool:
        return level(at - 0.7, at + 0.7) < 0.35 * min(
            level(at - 11, at - 6), level(at + 6, at + 11)
        )

    return [between(at - 7, at + 7) for at in (50, 60, 100, 120, 150, 180) if dips(at)]


def hum_waves(values: Array, mains: Iterable[Hum], fs: float) -> Array:
    """The mains in each row of ``values``."""
    hum = np.zeros_like(values)
    for line in mains:
        for total, row in zip(hum, values, strict=True):
            total += _wave(row - total, line.frequency, fs)
    return hum


def _wave(values: Array, frequency: float, fs: float) -> Array:
    """A line in the time domain, as a sinusoid fitted around each sample. NaN marks gaps.

    It follows the line's wander, and unlike a Fourier filter it holds at the ends and at gaps.
    """
    from scipy.ndimage import uniform_filter1d

    def local(series: np.ndarray) -> np.ndarray:
        for _ in range(2):
            series = uniform_filter1d(series, int(fs) | 1, mode="constant")
        return series

    carrier = np.exp(2j * np.pi * frequency / fs * np.arange(len(values)))
    valid = (~np.isnan(values)).astype(float)
    weight, image = local(valid), local(valid / carrier**2)
    seen = local(np.nan_to_num(values) / carrier)
    amplitude = (seen * weight - seen.conj() * image) / (
        1.0001 * weight**2 - abs(image) ** 2 + 1e-12
    )
    return 2 * (amplitude * carrier).real
