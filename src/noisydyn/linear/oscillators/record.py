"""A recording made ready for its periodogram: standardised, without trend, and without gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded

from noisydyn.core.arrays import bridged
from noisydyn.core.door import standardize
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Mask
from noisydyn.linear.ar import fit_ar
from noisydyn.linear.oscillators.mains import mains_across_gaps
from noisydyn.linear.oscillators.ordinates import TAPER, Ordinates, ordinates
from noisydyn.stats.spectra import cosine_taper, quick_length

_BLOCK = 2**16


class Record(NamedTuple):
    """Channels as rows, on one common scale so that directions keep their meaning."""

    values: Array  # less their trend, with NaN at gaps
    filled: Array  # if there are gaps: less the mains, with short gaps filled and long ones closed
    valid_pairs: float  # the share of neighbours in ``filled`` that were both measured
    fs: float
    scale: float
    means: Array
    trend_rms: float
    ordinates: Ordinates


def prepare(signals: Sequence[Signal], seed: int) -> Record:
    """The trend is a cubic polynomial."""
    values = np.empty((len(signals), len(signals[0])))
    means, spreads, left = np.empty((3, len(signals)))
    for index, signal in enumerate(signals):
        values[index], means[index], spreads[index] = standardize(signal.values)
        left[index] = _detrend(values[index])
    if left.max() < 1e-13:
        raise InputError("The data are a smooth curve with no fluctuation. Pick another channel.")
    shares = spreads / spreads.max()
    size = np.linalg.norm(shares * left)
    values *= (shares / size)[:, None]
    trend = float(spreads.max() * np.sqrt(shares**2 @ (1 - left**2).clip(0)))
    fs = signals[0].rate
    hertz = fs if signals[0].time_unit == "s" else None
    if np.isnan(values).any():
        filled, pairs, data = _across_gaps(values, hertz, np.random.default_rng(seed))
    else:
        filled, pairs = values[:, : quick_length(values.shape[1])], 1.0
        data = ordinates(filled, 1.0, hertz)
    return Record(values, filled, pairs, fs, float(spreads.max() * size), means, trend, data)


def _detrend(values: Array) -> float:
    """Subtract the least-squares cubic in place, a block at a time. Returns the RMS left.

    Without the taper's weights, the record's ends would lend the cubic a part of every rhythm.
    """
    weights = cosine_taper(len(values), TAPER)
    spans = [slice(start, start + _BLOCK) for start in range(0, len(values), _BLOCK)]

    def powers(span: slice) -> Array:
        time = np.arange(*span.indices(len(values))) * (2 / len(values)) - 1
        return np.stack([np.ones_like(time), time, time * time, time * time * time])

    gram, moments, count = np.zeros((4, 4)), np.zeros(4), 0
    for span in spans:
        valid = ~np.isnan(values[span])
        basis = powers(span)
        weighted = basis * (valid * weights[span])
        gram += weighted @ basis.T
        moments += weighted @ np.nan_to_num(values[span])
        count += int(valid.sum())
    coefficients, squares = np.linalg.lstsq(gram, moments)[0], 0.0
    for span in spans:
        values[span] -= coefficients @ powers(span)
        squares += np.nansum(values[span] ** 2)
    return float(np.sqrt(squares / count))


def _across_gaps(
    values: Array, hertz: float | None, rng: np.random.Generator
) -> tuple[Array, float, Ordinates]:
    """Zeros or straight lines in the gaps would spread every peak over the whole spectrum.

    The mains go first: closing a gap up would break their phase, and make a rhythm of them.
    """
    missing = np.isnan(values)
    stride = int(np.gcd.reduce(np.diff(np.flatnonzero(~missing.all(axis=0)))))
    if stride > 1:
        raise InputError(
            f"Only one sample in {stride} is present, so a frequency can't be told from its "
            f"aliases. Leave out the empty rows, and divide the sampling rate by {stride}."
        )
    gaps = int(missing.sum(axis=1).max())
    order = int(max(min((values.shape[1] - gaps) // 20, 100, 2e7 // gaps), 2))
    kept = np.flatnonzero(_worth_keeping(np.asarray(missing.all(axis=0)), 2 * order))
    kept = kept[: quick_length(len(kept))]
    mains, hum = mains_across_gaps(values, hertz) if hertz else ([], np.zeros_like(values))
    filled = np.array([_imputed(channel, order, rng) for channel in (values - hum)[:, kept]])
    valid = ~missing[:, kept]
    data = ordinates(filled, float(valid.mean()), hertz, mains)
    return filled, float(np.mean(valid[:, 1:] & valid[:, :-1])), data


def _worth_keeping(missing: Mask, longest: int) -> Mask:
    """All but the gaps at the ends, and the part of each gap that is too long to invent."""
    index = np.arange(len(missing))
    last_valid = np.maximum.accumulate(np.where(missing, -longest - 1, index))
    return (index - last_valid <= longest) & (index <= last_valid[-1])


def _imputed(values: Array, order: int, rng: np.random.Generator) -> Array:
    """Gaps drawn from a long autoregression that is refitted to its own draws: stochastic EM."""
    gaps, filled = np.flatnonzero(np.isnan(values)), bridged(values)
    if not len(gaps):
        return values
    filled[gaps] += rng.standard_normal(len(gaps)) * np.diff(np.delete(values, gaps)).std() / 2
    # Each pass removes about the valid share of what the first guess got wrong.
    for _ in range(int(np.clip(12 / np.log(len(values) / len(gaps)), 3, 25))):
        model = fit_ar(filled[: 2 * _BLOCK], order).model
        filled[gaps] += _correction(filled, gaps, np.append(1, -model.ar), model.variance, rng)
    return filled


def _correction(
    filled: Array, gaps: np.ndarray, whitener: Array, variance: float, rng: np.random.Generator
) -> Array:
    """A draw given the valid samples is the least-squares fit of the errors to fresh noise."""
    order = len(whitener) - 1
    errors = np.convolve(filled, whitener)
    errors = rng.standard_normal(len(errors)) * np.sqrt(variance) - errors
    precision = np.append(np.correlate(whitener, whitener, "full")[order:], 0)
    precision[0] *= 1 + 1e-12
    bands = np.zeros((min(order + 1, len(gaps)), len(gaps)))
    for lag, band in enumerate(bands):
        distances = gaps[lag:] - gaps[: len(gaps) - lag]
        band[: len(distances)] = precision[np.minimum(distances, order + 1)]
    return solveh_banded(bands, np.correlate(errors, whitener, "valid")[gaps], lower=True)
