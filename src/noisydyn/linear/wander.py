"""Is a peak's width due to damping, or could a wandering frequency explain it?

A noise-driven damped oscillator is Gaussian: its amplitude swells and fades, and its phase has no
memory. A rhythm that wanders keeps its amplitude, or stays fast or slow for a while.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.modes import Mode, arrange
from noisydyn.stats.spectra import quick_length

_CRITICAL = 2.33  # each of the two one-sided tests is at 1%
_LONGEST = 2**20  # more samples add no power that matters


def mark_wandering(modes: Iterable[Mode], values: Array, fs: float) -> tuple[Mode, ...]:
    """The modes, flagged and arranged. ``values`` is one channel, or has a column for each."""
    data = _Bands(values, fs)
    return arrange(replace(m, wandering=m.wandering or data.is_wandering(m)) for m in modes)


class _Bands:
    """A record from which each mode's band is cut. One FFT serves them all."""

    def __init__(self, values: Array, fs: float) -> None:
        self.columns = values.reshape(len(values), -1)[: quick_length(min(len(values), _LONGEST))]
        self.duration = len(self.columns) / fs
        self.valid = ~np.isnan(self.columns.sum(axis=1))

    def is_wandering(self, mode: Mode) -> bool:
        """Whether the data near the mode's frequency speak against plain damping."""
        lifetimes = self.duration / mode.relaxation_time if mode.sharp else 0
        centre = mode.frequency * self.duration
        reach = int(min(lifetimes + 4, centre / 2))
        # The peak may be too broad to isolate, or have no width to explain.
        if lifetimes < 4 or reach < 1 or not self.valid.any():
            return False
        band = self._spectra[round(centre) - reach : round(centre) + reach + 1]
        envelope = self._envelope(band @ (mode.direction or np.ones(band.shape[1])), 4 * reach)
        if len(envelope) < 16 or not envelope.any():
            return False
        return bool(_steadiness(envelope) > _CRITICAL or _memory(envelope, lifetimes) > _CRITICAL)

    @cached_property
    def _spectra(self) -> np.ndarray:
        centred = self.columns - self.columns[self.valid].mean(axis=0)
        return np.fft.rfft(np.where(self.valid[:, None], centred, 0.0), axis=0)

    def _envelope(self, band: np.ndarray, points: int) -> np.ndarray:
        """The band's complex amplitude over time, without gaps."""
        envelope = np.fft.ifft(band / (np.abs(band).max() or 1.0), points)
        starts = np.arange(points) * len(self.valid) // points
        filled = np.add.reduceat(self.valid, starts, dtype=float) * points / len(self.valid)
        return envelope[filled >= 0.6 * self.valid.mean()]


def _steadiness(envelope: np.ndarray) -> float:
    """How far the amplitude's kurtosis lies below a Gaussian's 2, in standard errors."""
    power = np.abs(envelope) ** 2
    correlation = np.abs(np.fft.ifft(np.abs(np.fft.fft(envelope, 2 * len(power))) ** 2))
    error = np.sqrt(np.sum((correlation / correlation[0]) ** 4) / len(power))
    return float(np.log(2 * power.mean() ** 2 / np.mean(power**2)) / error)


def _memory(envelope: np.ndarray, lifetimes: float) -> float:
    """The correlation of the frequency between neighbouring stretches, in standard errors."""
    stretches = int(min(lifetimes, len(envelope) / 4))
    if stretches < 8:
        return 0.0
    turns = envelope[1:] * envelope[:-1].conj()
    starts = np.arange(stretches) * len(turns) // stretches
    offsets = np.add.reduceat((turns * turns.sum().conj()).imag, starts)
    products = offsets[1:] * offsets[:-1]
    return float(products.sum() / (np.sqrt(products @ products) or 1.0))
