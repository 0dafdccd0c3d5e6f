"""Which of a mixture's oscillators are rhythms.

Several may share one peak whose shape is not a single oscillator's, and others only help to draw
the background. So rhythms are read from the peaks of the spectrum.
"""

from itertools import pairwise

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.oscillators.mixture import HIGH_PASS, LOW_PASS, OSCILLATOR, Mixture
from noisydyn.linear.oscillators.ordinates import Ordinates
from noisydyn.linear.oscillators.whittle import Bins

_QUALITY = 1.0  # frequency over bandwidth; below this, less than a third of a period is remembered
_PROMINENCE = 1.2  # of a peak over its flanks, beyond what chance explains
_CYCLES = 3.5  # what repeats less often in the record is trend


def rhythms(bins: Bins, mixture: Mixture) -> list[list[int]]:
    """The oscillators that make up each peak, by rising frequency."""
    found = sorted(
        (index for index in mixture.find(OSCILLATOR) if _is_peak(bins, mixture, index)),
        key=lambda index: mixture.rows[index, 2],
    )
    background = mixture.density(bins.omega) - mixture.parts(bins.omega)[found].sum(axis=0)
    groups = [found[:1]] if found else []
    for left, right in pairwise(found):
        if not _share_a_peak(bins, background, mixture.rows[left], mixture.rows[right]):
            groups.append([])
        groups[-1].append(right)
    return groups


def is_trend(bins: Bins, mixture: Mixture, index: int) -> bool:
    """Whether a component is too slow for this record to tell what it is."""
    _, log_decay, frequency, _ = mixture.rows[index]
    return bool(np.hypot(frequency, np.exp(log_decay)) < 2 * np.pi * _CYCLES / bins.data.samples)


def _is_peak(bins: Bins, mixture: Mixture, index: int) -> bool:
    """Whether an oscillator rings, and the periodogram itself falls away on both of its sides."""
    data, (_, log_decay, frequency, _) = bins.data, mixture.rows[index]
    decay, step = np.exp(log_decay), 2 * np.pi / data.samples
    if frequency < 2 * _QUALITY * decay or is_trend(bins, mixture, index):
        return False
    if _is_in_a_stop_band(mixture, index):
        return False
    hertz = frequency * (data.hertz or 0) / (2 * np.pi)
    if any(abs(hertz - hum.frequency) < 1.4 * hum.reach for hum in data.mains):
        return False  # a hum's skirts may reach past what was left out
    reach = max(decay, 0.6 * step)
    top = _between(data, frequency - reach, frequency + reach)
    if not len(top):
        return False
    low, high = (np.exp(mixture.rows[mixture.find(kind), 2]) for kind in (HIGH_PASS, LOW_PASS))
    low = np.append(low, 1.3 * data.omega[0]) if data.cut_below else low
    prominence, farthest = _PROMINENCE, 1.5
    if (abs(high / frequency - 1) < 0.25).any():  # a real filter has ripple that ours lacks
        prominence *= 1.3
    if (low > 0.55 * frequency).any():  # a high-pass turns a falling spectrum into a hump
        prominence, farthest = 2 * prominence, 0.3

    def falls(side: int) -> bool:
        for near in reach * 1.5 ** np.arange(1, np.log(frequency / reach) / np.log(1.5) + 1):
            if near > min(farthest, 0.7 if side < 0 else 2) * frequency:
                break
            flank = _between(data, *sorted(frequency + side * np.array([near, 2 * near])))
            chance = 1.5 * np.sqrt((1 / len(top) + 1 / max(len(flank), 1)) / data.worth)
            if len(flank) and top.mean() > prominence * np.exp(chance) * flank.mean():
                return True
        return False

    return falls(-1) and falls(1)


def _is_in_a_stop_band(mixture: Mixture, index: int) -> bool:
    """Whether nothing else gets through the filters there, so that the instrument made the line."""
    log_height, _, frequency, _ = mixture.rows[index]
    parts = mixture.parts(np.array([frequency]))[:, 0]
    gain, floor = parts[index] / np.exp(log_height), parts[mixture.find(LOW_PASS, HIGH_PASS)].sum()
    return bool(gain < 0.01 and floor > 0.99 * (parts.sum() - parts[index]))


def _between(data: Ordinates, low: float, high: float) -> Array:
    return data.power[slice(*np.searchsorted(data.omega, [low, high]))]


def _share_a_peak(bins: Bins, background: Array, left: Array, right: Array) -> bool:
    """Whether the periodogram has no valley between two neighbouring oscillators."""
    data, distance, middle = bins.data, right[2] - left[2], (right[2] + left[2]) / 2
    if distance < np.exp(max(left[1], right[1])) / 2 + 3 * np.pi / data.samples:
        return True
    centres = left[2], middle, right[2]
    windows = [_between(data, each - distance / 6, each + distance / 6) for each in centres]
    if distance > middle / 4 or not all(len(window) for window in windows):
        return distance < 8 * np.pi / data.samples
    first, valley, second = (window.mean() for window in windows)
    chance = 2.5 * np.sqrt(2 / (len(windows[1]) * data.worth))
    filled = valley > 3 * np.interp(middle, bins.omega, background)
    return bool(filled and np.log(min(first, second) / valley) < min(0.3 + chance, 2.2))


def variances(bins: Bins, mixture: Mixture, power: Array | None = None) -> Array:
    """Each component's variance; or its share of ``power``, as Wiener's filter deals it out."""
    parts = mixture.parts(bins.omega)
    if power is not None:
        parts = parts * (power / mixture.density(bins.omega))
    return parts @ bins.counts * 2 / bins.data.samples


def reading(rows: Array, weights: Array) -> Array:
    """The frequency, log relaxation time and log RMS of the components that share a peak.

    The frequency is the peak's summit, and the relaxation time that of a single oscillator whose
    peak is as concentrated. For one component both are its own.
    """
    shares, decay, frequency = weights / weights.sum(), np.exp(rows[:, 1]), rows[:, 2]
    widths, distances = np.add.outer(decay, decay), np.subtract.outer(frequency, frequency)
    time = shares @ (2 * widths / (widths**2 + distances**2)) @ shares
    blurred = decay + 1 / time
    summit = frequency[np.argmax((blurred / (blurred**2 + distances**2)) @ shares)]
    for _ in range(30 * (len(rows) > 1)):
        summit = np.average(
            frequency, weights=shares * blurred / (blurred**2 + (frequency - summit) ** 2) ** 2
        )
    return np.array([summit, np.log(time), np.log(weights.sum()) / 2])
