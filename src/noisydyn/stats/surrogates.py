"""Surrogate data: what a record would look like if it were linear."""

import numpy as np
from scipy import fft, special  # unlike NumPy, SciPy keeps the FFT's plan for an awkward length

from noisydyn.core.arrays import bridged
from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import InputError, check_choice, check_count, check_positive
from noisydyn.core.seeds import generator
from noisydyn.core.types import Array, Data

_MOST_VALUES = 5 * 10**8  # 4 GB
_MOST_ITERATIONS = 100
_STALL = 0.99  # an iteration that leaves this share of the spectral error is the last


def surrogates(y: Data, count: int = 99, *, method: str = "iaaft", seed: int = 0) -> Array:
    """``count`` rows as long as ``y``, with its spectrum and gaps but no other structure.

    - ``phase``: random Fourier phases. The null hypothesis is a linear Gaussian process.
    - ``iaaft``: the record's own values, reordered until they have its spectrum (Schreiber and
      Schmitz). The null hypothesis allows a monotone distortion of that process.

    Both treat the record as a loop: cut a smooth one with ``noisydyn.stats.match_ends`` first.
    """
    values = gridded_values(y, 4)
    check_choice("method", method, ("iaaft", "phase"))
    if check_count("count", count) * len(values) > _MOST_VALUES:
        raise InputError(
            f"{count:,} surrogates of {len(values):,} samples are over the limit of "
            f"{_MOST_VALUES:,} values. Ask for fewer at a time, with different seeds."
        )
    rng = generator(seed)
    reduced, mean, scale = standardize(values)
    valid = np.flatnonzero(~np.isnan(values))
    spectrum = fft.rfft(bridged(reduced))
    levels = np.sort(values[valid])
    rows = np.full((count, len(values)), np.nan)
    for row in rows:
        drawn = randomize_phases(spectrum, len(values), rng)
        if method == "phase":
            row[valid] = mean + scale * drawn[valid]
        else:
            row[_refined_order(drawn, np.abs(spectrum), valid, (levels - mean) / scale)] = levels
    return rows


def gridded_values(y: Data, minimum: int) -> Array:
    """The samples of one channel, which must be evenly spaced."""
    signal = as_signal(y, minimum=minimum)
    check_positive("fs", signal.rate)
    return signal.values


def normal_scores(values: Array) -> Array:
    """The Gaussian quantile of each sample's rank. Equal samples share the middle one."""
    valid = ~np.isnan(values)
    _, groups, counts = np.unique(values[valid], return_inverse=True, return_counts=True)
    scores = np.full(len(values), np.nan)
    scores[valid] = special.ndtri((np.cumsum(counts) - counts / 2) / counts.sum())[groups]
    return scores


def randomize_phases(spectrum: np.ndarray, length: int, rng: np.random.Generator) -> Array:
    """A series with the amplitudes of ``spectrum``, a real FFT, and its mean."""
    turns = np.exp(2j * np.pi * rng.random(len(spectrum)))
    turns[0] = 1
    if length % 2 == 0:  # the Nyquist term is real
        turns[-1] = np.sign(turns[-1].real)
    return fft.irfft(spectrum * turns, length)


def _refined_order(series: Array, amplitudes: Array, valid: np.ndarray, levels: Array) -> Array:
    """Where the sorted ``levels`` go, after imposing them and the ``amplitudes`` in turn."""
    last = np.inf
    for _ in range(_MOST_ITERATIONS):
        order = valid[np.argsort(series[valid])]
        series[order] = levels
        spectrum = fft.rfft(series)
        sizes = np.abs(spectrum)
        error = np.sum((sizes - amplitudes) ** 2)
        if error >= _STALL * last:
            break
        last = error
        series = fft.irfft(spectrum * amplitudes / np.where(sizes > 0, sizes, 1), len(series))
    return order


def match_ends(y: Data) -> slice:
    """The stretch, at least 80% of the record, whose end leads most smoothly into its start.

    A jump there spreads over the whole of a surrogate as noise that the record doesn't have.
    """
    values = bridged(standardize(gridded_values(y, 4))[0])
    reach, depth = min(len(values) // 12, 256), min(len(values) // 12, 8)
    if reach == 0:
        return slice(0, len(values))
    pieces = np.lib.stride_tricks.sliding_window_view(values, depth)
    misfit = ((pieces[:reach, None] - pieces[None, -reach:]) ** 2).sum(-1)
    lengths = len(pieces) - reach + np.arange(reach) - np.arange(reach)[:, None]
    if reach >= 64:  # there is choice enough to keep to lengths whose FFT is fast
        fast = [n for n in np.unique(lengths).tolist() if fft.next_fast_len(n) == n]
        misfit[~np.isin(lengths, fast)] += misfit.max()
    first, last = np.unravel_index(np.argmin(misfit), misfit.shape)
    return slice(int(first), len(pieces) - reach + int(last))
