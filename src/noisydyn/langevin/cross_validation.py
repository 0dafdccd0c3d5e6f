"""Leave-one-out cross-validation on binned sums, at a cost that is independent of the length."""

import math
from functools import lru_cache

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.langevin.kernels import EMPTY, Widths, weigh
from noisydyn.langevin.moments import Moments, bin_moments, support
from noisydyn.langevin.series import Series


def regions(moments: Moments) -> tuple[Array, Array, int]:
    """Where there are data, where cross-validation scores, and the longest gap to bridge."""
    counts = moments.counts
    if counts.ndim == 1:
        return support(moments)  # type: ignore[return-value]
    reach = max(3.0, len(counts) * 2 * (moments.totals[[3, 5]].sum() / counts.sum() / 2) ** 0.5)
    nearby = weigh(counts[None], "epanechnikov", ((min(reach, len(counts) / 6),) * 2,))[0, 0]
    order = np.argsort(nearby, axis=None)
    sparse = np.searchsorted(np.cumsum(counts.flat[order]), 0.05 * counts.sum())
    runs = [np.diff(np.flatnonzero(counts.sum(axis))) - 1 for axis in (0, 1)]
    gap = int(max(np.median(run) if len(run) else 0 for run in runs))
    return nearby > EMPTY, nearby >= nearby.flat[order[sparse]], gap


@lru_cache(maxsize=256)
def candidate_widths(nodes: int, dimensions: int, gap: int) -> Widths:
    """From just enough to bridge the gaps, as between the levels of integers, to the range."""
    widths = nodes / 1.3 ** np.arange(30.0)
    return tuple((w,) * dimensions for w in widths[widths >= min(gap + 1.8, nodes)].tolist())


def best_smoothers(
    moments: Moments, means: Array, leverage: Array, central: Array, series: Series
) -> tuple[int, int]:
    """The smoothers with the least leave-one-out error, for the drift and for the diffusion."""
    shape = (*means.shape[:2], -1)
    return _least_errors(
        moments.totals.reshape(shape[1] + 1, -1),
        moments.squares.reshape(shape[1:]),
        means.reshape(shape),
        leverage.reshape(shape[0], -1) * series.lag,  # overlapping increments leave together
        central.ravel(),
        len(series.columns),
    )


def at_cells(fields: Array, cells: Array) -> Array:
    """Each field at these indices, along every axis of the grid."""
    for axis in range(1, fields.ndim):
        fields = fields.take(cells.astype(int), axis)
    return fields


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
                if central[j] and totals[0, j] > EMPTY:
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


def best_bins(series: Series) -> list[int]:
    """The bin counts that cross-validation picks, with bins made of a fine histogram's."""
    dimensions = len(series.columns)
    fine = 720 if dimensions == 1 else 120
    moments = bin_moments(series, fine + 1, shared=False)
    _, central, gap = regions(moments)
    counts = [n for n in range(1, fine // 3 + 1) if fine % n == 0 and (n == 1 or fine > n * gap)]
    means, leverage = [], []
    for count in counts:
        starts = np.arange(0, fine, fine // count)
        sums = moments.totals
        for axis in range(dimensions):
            sums = np.add.reduceat(sums, starts, axis + 1)
        cell = np.minimum(np.arange(fine + 1) // (fine // count), count - 1)
        sums = at_cells(sums, cell)
        leverage.append(1 / np.maximum(sums[0], EMPTY))
        means.append(sums[1:] * leverage[-1])
    picks = best_smoothers(moments, np.array(means), np.array(leverage), central, series)
    return [counts[pick] for pick in picks]
