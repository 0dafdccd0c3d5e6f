"""Histogram, kernel and local linear regression of the increments."""

import math
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array
from noisydyn.langevin.cross_validation import (
    at_cells,
    best_bins,
    best_smoothers,
    candidate_widths,
    regions,
)
from noisydyn.langevin.kernels import Widths, local_means, weigh
from noisydyn.langevin.moments import Moments, bin_moments, response_units
from noisydyn.langevin.series import Series

_MOST_NODES = {1: 8192, 2: 256}


class Tables(NamedTuple):
    """D1's and D2's components on a grid, in the data's units."""

    axes: tuple[Array, ...]
    values: Array
    bandwidths: Array  # a row for the drift and one for the diffusion, a column per axis
    moments: Moments
    freedom: float  # the effective number of parameters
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
    covered, central, gap = regions(moments)
    if bandwidths is None:
        widths = candidate_widths(nodes, len(spans), gap)
    else:
        widths = tuple(map(tuple, bandwidths / spans * (nodes - 1)))
    means, leverage = local_means(moments.totals, kernel, widths, method == "local_linear")
    picks = (
        (0, 1)
        if bandwidths is not None
        else best_smoothers(moments, means, leverage, central, series)
    )
    chosen = (widths[picks[0]], widths[picks[1]])
    values = _merge(means[picks[0]], means[picks[1]])
    units = response_units(series).reshape(-1, *[1] * len(spans))
    spread = None
    if errors:
        spread = _standard_errors(moments, kernel, chosen, leverage[list(picks)], series) * units
    axes = tuple(_axis(low, high, nodes) for low, high in series.ranges)
    values = np.where(covered, values * units, np.nan)
    traces = np.nansum((leverage[list(picks)] * moments.counts).reshape(2, -1), axis=1)
    used = np.array(chosen) * (spans / (nodes - 1))
    return Tables(axes, values, used, moments, _freedom(traces, len(spans)), spread)


def given_bandwidths(series: Series, bandwidth: Any, bins: int | None) -> Array | None:
    """The caller's numbers as a row per coefficient and a column per axis; None if there are none.

    A pair is for the drift and the diffusion, or in two dimensions for the two channels.
    """
    shape = (2, len(series.columns))
    if bins is not None:
        return np.broadcast_to(np.ptp(series.ranges, axis=1) / bins, shape)
    if bandwidth is None or isinstance(bandwidth, str):
        return None
    return np.broadcast_to(np.reshape(bandwidth, (-1, 1) if shape[1] == 1 else (1, -1)), shape)


def fourth_coefficient(series: Series) -> tuple[Array, Array]:
    """Points, and D4 = ⟨Δx⁴ | x⟩ / 24τ at each, at the diffusion's cross-validated bandwidth."""
    tables, ((low, high),) = regress(series, "kernel", "epanechnikov", None), series.ranges
    (x,), moments = tables.axes, tables.moments
    width = float(tables.bandwidths[1, 0] / (high - low) * (len(x) - 1))
    sums = np.array([moments.counts, moments.squares[1]])
    means = local_means(sums, "epanechnikov", ((width,),), False)[0][0, 0]
    return x, means * (high - low) ** 4 / (24 * series.tau) + 0 * tables.values[1]


def _freedom(traces: Any, dimensions: int) -> float:
    """The two smoothers' traces, each counted once for every component that it estimates."""
    return float(dimensions * (traces[0] + traces[1] * (dimensions + 1) / 2))


def _axis(low: float, high: float, nodes: int) -> Array:
    axis = low + np.arange(nodes) * ((high - low) / (nodes - 1))
    axis[-1] = high
    return axis


def _node_count(series: Series, narrowest: float | None = None) -> int:
    """Fine enough for the data, and for a bandwidth that is given as a share of the range."""
    dimensions = len(series.columns)
    usual = min(max(int(2 * len(series.columns[0]) ** 0.5), 128), 512) if dimensions == 1 else 64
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


def _merge(drift: Array, diffusion: Array) -> Array:
    """The drift's components of one smoother, and the diffusion's of another."""
    return np.concatenate([drift[: drift.ndim - 1], diffusion[drift.ndim - 1 :]])


def _standard_errors(
    moments: Moments, kernel: str, widths: Widths, leverage: Array, series: Series
) -> Array:
    """The sampling error of each local mean, without its smoothing bias."""
    means, share = local_means(
        np.concatenate([moments.totals, moments.squares]), kernel, widths, False
    )
    first, second = np.split(means, 2, axis=1)
    overlap = weigh(moments.counts[None], kernel, widths, squared=True)[:, 0] * share * leverage
    return _merge(*_spread(first, second, overlap[:, None] * series.lag))


def _spread(mean: Array, square: Array, share: Array) -> Array:
    """The standard error of a mean over 1/share samples."""
    return np.sqrt((square - mean**2).clip(0) * share / np.where(share < 0.7, 1 - share, np.nan))


def _histogram(series: Series, bandwidths: Array | None, errors: bool) -> Tables:
    """Means in equal bins over the range. The tables step at the edges, which stand twice."""
    spans = np.array([high - low for low, high in series.ranges])
    if bandwidths is None:
        bins = best_bins(series)
    else:
        _check_resolution(2 * (spans / bandwidths).max(), len(spans))
        bins = [max(round(count), 1) for count in (spans / bandwidths).max(axis=1)]
    cuts = np.unique(np.concatenate([np.arange(count + 1) / count for count in bins]))
    means, spreads, filled = [], [], []
    for count in bins:
        moments = bin_moments(series, count + 1, shared=False)
        cell = np.repeat(((cuts[1:] + cuts[:-1]) / 2 * count).astype(int), 2)
        share = 1 / np.where(moments.counts > 0, moments.counts, np.nan)
        mean = moments.totals[1:] * share
        means.append(at_cells(mean, cell))
        filled.append(np.count_nonzero(moments.counts))
        spreads.append(at_cells(_spread(mean, moments.squares * share, share * series.lag), cell))
    shares = np.repeat(cuts, 2)[1:-1]
    axes = tuple(np.interp(shares, (0, 1), ends) for ends in series.ranges)
    units = response_units(series).reshape(-1, *[1] * len(spans))
    spread = _merge(*spreads) * units if errors else None
    used = spans / np.array(bins)[:, None]
    return Tables(axes, _merge(*means) * units, used, moments, _freedom(filled, len(spans)), spread)
