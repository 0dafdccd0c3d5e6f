"""The parts of a record that are no random process: trend and steady sinusoids."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from noisydyn.core.types import Array, Mask
from noisydyn.stats.spectra import cosine_taper

_TREND_DEGREE = 7
_MOST_LINES = 12
_NEAR, _FAR = 8, 64  # frequency bins: a line's own neighbourhood, and its background
_LEVEL = 0.002


def without_trend(values: Array, times: np.ndarray | None = None) -> Array:
    """The record less a polynomial, if that holds far more power than slow rhythms do.

    Otherwise the same array comes back. ``times`` place samples whose gaps are closed up.
    """
    valid = ~np.isnan(values)
    times = np.arange(len(values)) if times is None else times
    basis = np.polynomial.legendre.legvander(
        np.interp(times, times[[0, -1]], (-1, 1)), _TREND_DEGREE
    )
    rest = values - basis @ np.linalg.lstsq(basis[valid], values[valid])[0]
    removed = np.nanvar(values) - np.nanvar(rest)
    slow = _power(rest)[_TREND_DEGREE // 2 + 1 : 24].mean() / valid.sum()
    return rest if removed > max(8 * _TREND_DEGREE * slow, 0.02 * np.nanvar(values)) else values


def steady_lines(values: Array) -> tuple[Array, Array]:
    """The frequencies of sinusoids whose amplitude and phase never wander, and what they leave.

    Taking such a line out leaves nothing of its peak. A random rhythm, however sharp, leaves its
    flanks. The search goes from the strongest peak down, and keeps the lines before the first
    that fails.
    """
    found, rest = np.zeros(0), values
    while len(found) < _MOST_LINES and (peak := _strongest_peak(rest, found)) is not None:
        found, rest = _fit_lines(values, np.append(found, peak))
        if _crowded(found * len(values)).any():
            break
    power, bins = _power(rest), found * len(values)
    steady = np.array([_is_bare(power, at) for at in bins], bool) & ~_crowded(bins)
    count = [*steady, False].index(False)
    return (found, rest) if count == len(found) else _fit_lines(values, found[:count])


def _power(values: Array, padding: int = 1) -> Array:
    """The periodogram, scaled so that white noise has its variance. A gap counts as the mean."""
    taper = cosine_taper(len(values), 0.1) * ~np.isnan(values)
    centred = np.nan_to_num(values - np.nanmean(values))
    return np.abs(np.fft.rfft(centred * taper, padding * len(values))) ** 2 / (taper @ taper)


def _strongest_peak(values: Array, known: Array) -> float | None:
    """The frequency of the highest bin that its background can't explain."""
    power = _power(values, 4)
    coarse = np.pad(power[::4], _FAR, mode="reflect")
    medians = np.median(sliding_window_view(coarse, 2 * _FAR + 1)[::_NEAR], axis=1)
    bins = np.arange(len(power)) / 4
    background = np.interp(bins, _NEAR * np.arange(len(medians)), medians) / math.log(2)
    standing = power > 1.25 * math.log(len(power) / _LEVEL) * background
    apart = (np.abs(bins[:, None] - [0, *known * len(values)]) >= 1.5).all(1)
    power *= standing & apart & (power > 1e-20)  # below that is the rounding of exact sinusoids
    return float(bins[power.argmax()] / len(values)) if power.any() else None


def _fit_lines(values: Array, frequencies: Array) -> tuple[Array, Array]:
    """Least-squares frequencies, by Gauss–Newton steps of under a bin, and the residuals."""
    if len(frequencies) == 0:
        return frequencies, values
    valid, count = np.flatnonzero(~np.isnan(values)), len(frequencies)
    turns, y = 2 * np.pi * (valid - len(values) / 2), values[valid]
    rest = np.full(len(values), np.nan)
    for _ in range(6):
        phases = np.outer(frequencies, turns)
        basis = np.vstack([np.cos(phases), np.sin(phases), np.ones(len(y))])
        weights = np.linalg.lstsq(basis @ basis.T, basis @ y, 1e-10)[0]
        rest[valid] = y - weights @ basis
        a, b = weights[:count, None], weights[count:-1, None]
        cosines, sines = np.split(basis[:-1], 2)
        basis = np.vstack([basis, (b * cosines - a * sines) * turns / len(values)])
        shift = np.linalg.lstsq(basis @ basis.T, basis @ rest[valid], 1e-12)[0][-count:]
        if np.abs(shift).max() < 1e-3 * np.nanstd(rest) / len(y) ** 0.5:
            break
        frequencies = frequencies + shift.clip(-0.3, 0.3) / len(values)
    return frequencies, rest


def _crowded(bins: Array) -> Mask:
    """Three lines side by side are one random rhythm's peak."""
    return (np.abs(bins[:, None] - bins) < 2 * _NEAR).sum(1) > 2


def _is_bare(power: Array, position: float) -> bool:
    """Whether the bins around a removed line hold no more power than those further out."""
    distance = np.abs(np.arange(len(power)) - position)
    distance[0] = np.inf
    for near, far in ((3, _FAR), (_NEAR, _FAR), (3 * _NEAR, 3 * _FAR)):
        inner, outer = power[distance <= near], power[(distance > near) & (distance <= far)]
        if len(outer) >= _NEAR and outer.mean() > 1e-20:
            ratio = inner.sum() / (len(inner) - 1) / outer.mean()
            if special.fdtrc(1.8 * (len(inner) - 1), 1.8 * len(outer), ratio) < _LEVEL:
                return False
    return True
