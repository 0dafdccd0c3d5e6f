"""Is a peak's width due to damping, or could a wandering frequency explain it?

A noise-driven damped oscillator is Gaussian: its amplitude swells and fades, and its phase has no
memory. A rhythm that wanders keeps its amplitude, or stays fast or slow for a while.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.modes import Mode, arrange

_CRITICAL = 2.33  # each of the two one-sided tests is at 1%
_LONGEST = 2**20  # more samples add no power that matters


def mark_wandering(modes: Iterable[Mode], values: Array, fs: float) -> tuple[Mode, ...]:
    """The modes, flagged and arranged. ``values`` is one channel, or has a column for each."""
    return arrange(replace(mode, wandering=is_wandering(values, mode, fs)) for mode in modes)


def is_wandering(values: Array, mode: Mode, fs: float) -> bool:
    """Whether the data near the mode's frequency speak against plain damping."""
    values = values[:_LONGEST]
    lifetimes = len(values) / fs / mode.relaxation_time if mode.sharp else 0
    if lifetimes < 4:  # the peak is too broad to isolate, or has no width to explain
        return False
    if values.ndim == 2:
        values = values @ (mode.direction or np.ones(values.shape[1]))
    centre = mode.frequency * len(values) / fs
    envelope = _envelope(values, round(centre), int(min(lifetimes + 4, centre / 2)))
    if len(envelope) < 16 or not envelope.any():
        return False
    return bool(_steadiness(envelope) > _CRITICAL or _memory(envelope, lifetimes) > _CRITICAL)


def _envelope(values: Array, centre: int, reach: int) -> np.ndarray:
    """The complex amplitude of the Fourier bins within ``reach`` of ``centre``, without gaps."""
    valid = ~np.isnan(values)
    if not valid.any() or reach < 1:
        return np.zeros(0)
    spectrum = np.fft.rfft(np.where(valid, values - values[valid].mean(), 0.0))
    band = spectrum[centre - reach : centre + reach + 1]
    envelope = np.fft.ifft(band / (np.abs(band).max() or 1.0), 4 * reach)
    starts = np.arange(len(envelope)) * len(values) // len(envelope)
    filled = np.add.reduceat(valid, starts, dtype=float) * len(envelope) / len(values)
    return envelope[filled >= 0.6 * valid.mean()]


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
