"""One-sided spectral densities of series that may have gaps."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import prev_fast_len

from noisydyn.core.arrays import as_values
from noisydyn.core.door import as_signal
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data


def periodogram(y: Data, fs: float | None = None, *, taper: float = 0.0) -> tuple[Array, Array]:
    """Frequencies strictly between zero and Nyquist, and the density at each.

    ``taper`` is the share of the record under a cosine bell. A gap counts as the mean, and the
    density is scaled to the valid samples.
    """
    values = as_values(y)
    return _mean_periodogram(values[None, :], _rate(y, fs), cosine_taper(len(values), taper))


def summed_power(rows: Array, taper: float) -> Array:
    """The rows' summed periodograms, scaled so that white noise has its variance as its level."""
    return np.sum([periodogram(row, 2.0, taper=taper)[1] for row in rows], axis=0)


def welch(y: Data, fs: float | None = None, *, length: int | None = None) -> tuple[Array, Array]:
    """The mean periodogram of half-overlapping Hann segments: by default an eighth of the record,
    and at most 4,096 samples."""
    values = as_values(y)
    length = min(len(values), length or int(np.clip(len(values) // 8, 64, 4096)))
    segments = sliding_window_view(values, length)[:: max(length // 2, 1)]
    return _mean_periodogram(segments, _rate(y, fs), cosine_taper(length, 1.0))


def _rate(y: Data, fs: float | None) -> float:
    return fs or (y.rate if isinstance(y, Signal) else 1.0)


def quick_length(samples: int) -> int:
    """A length whose FFT is fast: that of a prime takes 25 times as long. A long record loses under
    1% of its samples, and a short one none."""
    return samples if samples <= 2**15 else prev_fast_len(samples)


def cosine_taper(length: int, share: float) -> Array:
    """Tukey's window: flat, with ``share`` of its length in the two cosine flanks."""
    window = np.ones(length)
    flank = int(share * length / 2)
    window[:flank] = np.sin(np.pi * (np.arange(flank) + 0.5) / (2 * max(flank, 1))) ** 2
    window[length - flank :] = window[:flank][::-1]
    return window


def _mean_periodogram(segments: Array, fs: float, window: Array) -> tuple[Array, Array]:
    length = len(window)
    inner = slice(1, (length + 1) // 2)
    power, weight = np.zeros(inner.stop - 1), np.finfo(float).tiny
    for block in np.array_split(segments, min(len(segments), 1 + segments.size // 2**20)):
        valid = ~np.isnan(block)
        tapered = np.where(valid, block, 0.0)
        # A plain mean would put what the taper hides back in, at the lowest frequencies.
        total = np.einsum("ij,j->i", valid, window).clip(np.finfo(float).tiny)
        tapered -= (tapered @ window / total)[:, None]
        tapered *= window
        tapered *= valid
        power += (np.abs(np.fft.rfft(tapered)[:, inner]) ** 2).sum(0)
        weight += np.einsum("ij,j,j->", valid, window, window)
    return np.arange(1.0, inner.stop) * (fs / length), power * (2 / (fs * weight))


def check_band(band: Data, fs: float) -> tuple[float, float]:
    """A frequency band as two numbers, cut off at the Nyquist frequency."""
    try:
        low, high = (float(edge) for edge in band)
    except (TypeError, ValueError):
        raise InputError(f"band={band!r} is no band. Give its two edges, as in (3, 8).") from None
    if not 0 <= low < min(high, fs / 2):
        raise InputError(
            f"The band {low:g} to {high:g} is empty. Give the low edge first, from 0 to below the "
            f"Nyquist frequency, {fs / 2:g}, and check the sampling rate."
        )
    return low, min(high, fs / 2)


def band_variance(values: Array, band: tuple[float, float], fs: float, taper: float) -> float:
    """The variance between two frequencies of a series without gaps."""
    frequencies, density = periodogram(values, fs, taper=taper)
    half = fs / len(values) / 2
    covered = np.minimum(frequencies + half, band[1]) - np.maximum(frequencies - half, band[0])
    return float(density @ covered.clip(0))


class NoiseFloor(NamedTuple):
    """White observation noise as the high frequencies show it; NaN where it is not measurable."""

    std: float
    snr: float  # the signal's standard deviation over the noise's

    @property
    def measurable(self) -> bool:
        """Whether the spectrum ends in a flat floor."""
        return not np.isnan(self.std)


def noise_floor(y: Data) -> NoiseFloor:
    """The noise level from the upper half of the spectrum, if that is flat.

    After a low-pass filter, or where the dynamics reach the Nyquist frequency, it is not.
    """
    values = as_signal(y, minimum=16).values
    frequencies, density = periodogram(values[: quick_length(len(values))], taper=0.2)
    upper = density[frequencies > 0.25]
    parts = np.array_split(upper, min(4, len(upper)))
    # Medians ignore mains lines. That of an exponential variable is ln 2 of its mean.
    levels = np.array([np.median(part) for part in parts]) / np.log(2)
    scatter = 1.5 / np.sqrt(len(parts[-1]))
    level, variance = np.median(upper) / np.log(2) / 2, np.nanvar(values)
    lower = np.median(density[(frequencies > 0.125) & (frequencies <= 0.25)]) / np.log(2) / 2
    flat = levels.max() < levels.min() * 1.5 * np.exp(4.5 * scatter)
    if not flat or level < 1e-3 * lower:  # far below the octave before: a stop band's rounding
        return NoiseFloor(np.nan, np.nan)
    return NoiseFloor(float(np.sqrt(level)), float(np.sqrt(max(variance / level - 1, 0))))
