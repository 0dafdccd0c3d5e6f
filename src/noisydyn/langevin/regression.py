"""Histogram, kernel and local linear regression of the increments, with cross-validation.

Widths are in grid steps here. Arrays run over widths, then responses, then the grid's axes.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.langevin.moments import Moments, bin_moments, response_units, support
from noisydyn.langevin.series import Series

# Each is 1 at its centre. A bandwidth is the half-width, or the Gaussian's standard deviation.
KERNELS: dict[str, Callable[[Array], Array]] = {
    "epanechnikov": lambda u: (1 - u * u).clip(0),
    "gaussian": lambda u: np.exp(-u * u / 2) * (abs(u) < 5),
    "quartic": lambda u: (1 - u * u).clip(0) ** 2,
    "triangular": lambda u: (1 - abs(u)).clip(0),
    "uniform": lambda u: 1.0 * (abs(u) <= 1),
}
_MOST_NODES = {1: 8192, 2: 256}
_EMPTY = 1e-3  # a summed weight below this is no data

Widths = tuple[tuple[float, ...], ...]  # for each smoother, a width per axis


class Tables(NamedTuple):
    """D1's and D2's components on a grid, in the data's units."""

    axes: tuple[Array, ...]
    values: Array
    bandwidths: Array  # a row for the drift and one for the diffusion, a column per axis
    moments: Moments
    errors: Array | None = None


def regress(
    series: Series, method: str, kernel: str, bandwidths: Array | None, *, errors: bool = False
) -> Tables:
    """Estimate at the given bandwidths, or at those that cross-validation picks."""
    if method == "histogram":
        return _histogram(series, bandwidths, errors)
    spans = np.array([high - low for low, high in series.ranges])
    nodes = _node_count(series, None if bandwidths is None else (bandwidths / spans).min())
    moments = bin_moments(series, nodes)
    covered, central, gap = _regions(moments)
    if bandwidths is None:
        widths = _candidates(nodes, len(spans), gap)
    else:
        widths = tuple(map(tuple, bandwidths / spans * (nodes - 1)))
    means, leverage = _smooth(moments.totals, kernel, widths, method == "local_linear")
    picks = (0, 1) if bandwidths is not None else _best(moments, means, leverage, central, series)
    chosen = (widths[picks[0]], widths[picks[1]])
    values = _merge(means[picks[0]], means[picks[1]])
    units = response_units(series).reshape(-1, *[1] * len(spans))
    spread = None
    if errors:
        spread = _standard_errors(moments, kernel, chosen, leverage[list(picks)], series) * units
    axes = tuple(_axis(low, high, nodes) for low, high in series.ranges)
    values = np.where(covered, values * units, np.nan)
    return Tables(axes, values, np.array(chosen) * (spans / (nodes - 1)), moments, spread)


def _axis(low: float, high: float, nodes: int) -> Array:
    axis = low + np.arange(nodes) * ((high - low) / (nodes - 1))
    axis[-1] = high
    return axis


def _node_count(series: Series, narrowest: float | None = None) -> int:
    """Fine enough for the data, and for a bandwidth that is given as a share of the range."""
    dimensions = len(series.columns)
    usual = min(max(int(2 * len(series.columns[0]) ** 0.5), 64), 512) if dimensions == 1 else 64
    if narrowest is None:
        return usual
    _check_resolution(2 / narrowest, dimensions)
    return min(max(usual, math.ceil(12 / dimensions**2 / narrowest)), _MOST_NODES[dimensions])


def _check_resolution(nodes: float, dimensions: int) -> None:
    if nodes > _MOST_NODES[dimensions]:
        raise InputError(
            "The bandwidth or bin is too narrow for the data's range. It is in the data's units: "
            f"give at least 1/{_MOST_NODES[dimensions] // 2} of the range, or leave it out."
        )


def _regions(moments: Moments) -> tuple[Array, Array, int]:
    """Where there are data, where cross-validation scores, and the longest gap to bridge."""
    counts = moments.counts
    if counts.ndim == 1:
        return support(moments)  # type: ignore[return-value]
    reach = max(3.0, len(counts) * 2 * (moments.totals[[3, 5]].sum() / counts.sum() / 2) ** 0.5)
    nearby = _weigh(counts[None], "epanechnikov", ((min(reach, len(counts) / 6),) * 2,))[0, 0]
    order = np.argsort(nearby, axis=None)
    sparse = np.searchsorted(np.cumsum(counts.flat[order]), 0.05 * counts.sum())
    runs = [np.diff(np.flatnonzero(counts.sum(axis))) - 1 for axis in (0, 1)]
    gap = int(max(np.median(run) if len(run) else 0 for run in runs))
    return nearby > _EMPTY, nearby >= nearby.flat[order[sparse]], gap


@lru_cache(maxsize=256)
def _candidates(nodes: int, dimensions: int, gap: int) -> Widths:
    """From just enough to bridge the gaps, as between the levels of integers, to the range."""
    widths = nodes / 1.3 ** np.arange(30.0)
    return tuple((w,) * dimensions for w in widths[widths >= min(gap + 1.8, nodes)].tolist())


def _best(
    moments: Moments, means: Array, leverage: Array, central: Array, series: Series
) -> tuple[int, int]:
    """The smoothers with the least leave-one-out error, for the drift and for the diffusion."""
    shape = (*means.shape[:2], -1)
    return _least_errors(  # type: ignore[no-any-return]
        moments.totals.reshape(shape[1] + 1, -1),
        moments.squares.reshape(shape[1:]),
        means.reshape(shape),
        leverage.reshape(shape[0], -1) * series.lag,  # overlapping increments leave together
        central.ravel(),
        len(series.columns),
    )


@jit
def _least_errors(
    totals: Array, squares: Array, means: Array, leverage: Array, central: Array, dimensions: int
) -> tuple[int, int]:
    picks, least = np.zeros(2, np.int64), np.full(2, np.inf)
    for width in range(len(means)):
        drift = diffusion = 0.0
        for r in range(len(squares)):
            error = 0.0
            for j in range(len(central)):
                if central[j] and totals[0, j] > _EMPTY:
                    mean = means[width, r, j]
                    misfit = squares[r, j] + mean * (mean * totals[0, j] - 2 * totals[r + 1, j])
                    kept = max(1 - leverage[width, j], 0.05)
                    # A sample alone in its window can't be predicted, and fits itself exactly.
                    error += (misfit if kept > 0.05 else squares[r, j]) / (kept * kept)
            if r < dimensions:
                drift += math.log(error + 1e-300)
            else:
                diffusion += math.log(error + 1e-300)
        for index, score in enumerate((drift, diffusion)):
            if score < least[index]:
                picks[index], least[index] = width, score
    return picks[0], picks[1]


def _merge(drift: Array, diffusion: Array) -> Array:
    """The drift's components of one smoother, and the diffusion's of another."""
    return np.concatenate([drift[: drift.ndim - 1], diffusion[drift.ndim - 1 :]])


def _smooth(totals: Array, kernel: str, widths: Widths, linear: bool) -> tuple[Array, Array]:
    """The local means of the responses, and the weight that a sample has in its own mean."""
    sums = _weigh(totals, kernel, widths)
    share = 1 / np.where(sums[:, :1] > _EMPTY, sums[:, :1], np.nan)
    means = sums[:, 1:] * share
    if not linear:
        return means, share[:, 0]
    axes = np.eye(totals.ndim - 1, dtype=int)
    firsts = [_weigh(totals, kernel, widths, tuple(axis)) * share for axis in axes]
    offsets = [first[:, :1] for first in firsts]

    def scatter(a: int, b: int) -> Array:
        second = _weigh(totals[:1], kernel, widths, tuple(axes[a] + axes[b])) * share
        return second - offsets[a] * offsets[b] + (a == b) * share / 4  # a ridge for sparse data

    if len(axes) == 1:
        levers = [offsets[0] / scatter(0, 0)]
    else:
        xx, xy, yy = scatter(0, 0), scatter(0, 1), scatter(1, 1)
        x, y = (offset / (xx * yy - xy * xy) for offset in offsets)
        levers = [yy * x - xy * y, xx * y - xy * x]
    tilted, leverage = means.copy(), share.copy()
    for lever, first, offset in zip(levers, firsts, offsets, strict=True):
        tilted -= lever * (first[:, 1:] - offset * means)
        leverage += lever * offset * share
    return _keep_positive(tilted, means), leverage[:, 0]


def _keep_positive(tilted: Array, means: Array) -> Array:
    """Where a local line takes the diffusion to zero or below, the local mean stands in."""
    first = tilted.ndim - 2
    rest = tilted[:, first:] - 0.1 * means[:, first:]
    valid = rest[:, :1] > 0
    if first == 2:
        valid &= rest[:, :1] * rest[:, 2:] > rest[:, 1:2] ** 2
    tilted[:, first:] = np.where(valid, tilted[:, first:], means[:, first:])
    return tilted


def _standard_errors(
    moments: Moments, kernel: str, widths: Widths, leverage: Array, series: Series
) -> Array:
    """The sampling error of each local mean, without its smoothing bias."""
    means, share = _smooth(np.concatenate([moments.totals, moments.squares]), kernel, widths, False)
    first, second = np.split(means, 2, axis=1)
    overlap = _weigh(moments.counts[None], kernel, widths, squared=True)[:, 0] * share * leverage
    return _merge(*_spread(first, second, overlap[:, None] * series.lag))


def _spread(mean: Array, square: Array, share: Array) -> Array:
    """The standard error of a mean over 1/share samples."""
    return np.sqrt((square - mean**2).clip(0) * share / np.where(share < 0.7, 1 - share, np.nan))


def _weigh(
    fields: Array,
    kernel: str,
    widths: Widths,
    powers: tuple[int, ...] = (0, 0),
    *,
    squared: bool = False,
) -> Array:
    """Kernel-weighted sums around each node, times the offsets to these powers."""
    nodes = fields.shape[-1]
    taps = [_taps(kernel, widths, nodes, axis, powers[axis]) for axis in range(fields.ndim - 1)]
    if squared:
        taps = [each**2 for each in taps]
    if len(taps) == 1:
        return _correlate(fields, taps[0])  # type: ignore[no-any-return]
    distance = np.arange(nodes) - np.arange(nodes)[:, None] + nodes - 1
    rows, columns = (np.take(each, distance, axis=1)[:, None] for each in taps)
    return rows @ fields @ columns.swapaxes(-1, -2)


@lru_cache(maxsize=64)
def _taps(kernel: str, widths: Widths, nodes: int, axis: int, power: int) -> Array:
    offsets = np.arange(1.0 - nodes, nodes) / np.array(widths)[:, axis, None]
    return KERNELS[kernel](offsets) * offsets**power


@jit
def _correlate(fields: Array, taps: Array) -> Array:
    count, nodes = fields.shape
    sums = np.zeros((len(taps), count, nodes))
    for width in range(len(taps)):
        for shift in range(1 - nodes, nodes):
            tap = taps[width, shift + nodes - 1]
            if tap != 0:
                into, source = np.uint64(max(-shift, 0)), np.uint64(max(shift, 0))
                for field in range(count):
                    for j in range(np.uint64(nodes - abs(shift))):
                        sums[width, field, into + j] += tap * fields[field, source + j]
    return sums


def _histogram(series: Series, bandwidths: Array | None, errors: bool) -> Tables:
    """Means in equal bins over the range. The tables step at the edges, which stand twice."""
    spans = np.array([high - low for low, high in series.ranges])
    if bandwidths is None:
        bins = _best_bins(series)
    else:
        _check_resolution(2 * (spans / bandwidths).max(), len(spans))
        bins = [max(round(count), 1) for count in (spans / bandwidths).max(axis=1)]
    cuts = np.unique(np.concatenate([np.arange(count + 1) / count for count in bins]))
    means, spreads = [], []
    for count in bins:
        moments = bin_moments(series, count + 1, shared=False)
        cell = np.repeat(((cuts[1:] + cuts[:-1]) / 2 * count).astype(int), 2)
        cells = (slice(None), *np.ix_(*[cell] * len(spans)))
        share = 1 / np.where(moments.counts > 0, moments.counts, np.nan)
        mean = moments.totals[1:] * share
        means.append(mean[cells])
        spreads.append(_spread(mean, moments.squares * share, share * series.lag)[cells])
    shares = np.repeat(cuts, 2)[1:-1]
    axes = tuple(np.interp(shares, (0, 1), ends) for ends in series.ranges)
    units = response_units(series).reshape(-1, *[1] * len(spans))
    spread = _merge(*spreads) * units if errors else None
    return Tables(axes, _merge(*means) * units, spans / np.array(bins)[:, None], moments, spread)


def _best_bins(series: Series) -> list[int]:
    """The bin counts that cross-validation picks, with bins made of a fine histogram's."""
    dimensions = len(series.columns)
    fine = 720 if dimensions == 1 else 120
    moments = bin_moments(series, fine + 1, shared=False)
    _, central, gap = _regions(moments)
    counts = [n for n in range(1, fine // 3 + 1) if fine % n == 0 and (n == 1 or fine > n * gap)]
    means, leverage = [], []
    for count in counts:
        starts = np.arange(0, fine, fine // count)
        sums = reduce(
            lambda part, axis: np.add.reduceat(part, starts, axis),  # noqa: B023
            range(1, dimensions + 1),
            moments.totals,
        )
        cell = np.minimum(np.arange(fine + 1) // (fine // count), count - 1)
        sums = sums[(slice(None), *np.ix_(*[cell] * dimensions))]
        leverage.append(1 / np.maximum(sums[0], _EMPTY))
        means.append(sums[1:] * leverage[-1])
    picks = _best(moments, np.array(means), np.array(leverage), central, series)
    return [counts[pick] for pick in picks]
