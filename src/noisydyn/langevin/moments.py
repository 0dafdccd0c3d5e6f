"""The increments' moments, summed on a fine grid in one pass. All else works on these sums."""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Mask
from noisydyn.langevin.series import Series, check_steps

_BLOCKS = 32


class Moments(NamedTuple):
    """Sums at each node. Increments are in units of their column's range.

    The responses are Δx and Δx², or in two dimensions Δx, Δy, Δx², ΔxΔy and Δy².
    """

    totals: Array  # the count, then the sum of each response
    squares: Array  # the sum of each response's square
    blocks: Array | None = None  # in one dimension, per stretch of time: 1, x, x², Δx, xΔx and Δx²

    @property
    def counts(self) -> Array:
        """How many increments begin at each node."""
        return self.totals[0]


def bin_moments(series: Series, nodes: int, *, shared: bool = True) -> Moments:
    """Sum on ``nodes`` points per axis. A sample is ``shared`` between its two nearest nodes, or
    else given to the one below it, which makes a histogram of ``nodes - 1`` bins."""
    if len(series.columns) == 1:
        sums, blocks = _bin_line(
            *series.columns, series.lag, *series.ranges[0], nodes, shared * 1.0
        )
        moments = Moments(sums[:3], sums[2:], blocks)
    else:
        lows, highs = np.array(series.ranges).T.copy()
        sums = np.zeros((nodes, nodes, 11))
        _bin_plane(*series.columns, series.lag, lows, highs, shared * 1.0, sums)
        sums = np.moveaxis(sums, -1, 0).copy()
        moments = Moments(sums[:6], sums[6:])
    check_steps(round(moments.counts.sum()), series.lag)
    return moments


def response_units(series: Series) -> Array:
    """The factors that turn the responses' means into D1 and D2 in the data's units."""
    spans = [high - low for low, high in series.ranges]
    pairs = [a * b / 2 for index, a in enumerate(spans) for b in spans[index:]]
    return np.array(spans + pairs) / series.tau


def describe(series: Series, moments: Moments) -> tuple[dict[str, float], ...]:
    """The slope of the drift's straight line and the mean diffusion, then their errors."""
    slope, slope_error, square, square_error = _describe(moments.blocks)
    low, high = series.ranges[0]
    unit = (high - low) * (high - low) / (2 * series.tau)
    return (
        {"drift_slope": slope / series.tau, "mean_diffusion": square * unit},
        {"drift_slope": slope_error / series.tau, "mean_diffusion": square_error * unit},
    )


def support(moments: Moments) -> tuple[Mask, Mask, int]:
    """In one dimension: the nodes that the path has covered, those that hold the central 98% of
    the samples, and the longest run of empty nodes that is among both."""
    return _support(moments.totals)


@jit
def _bin_line(
    values: Array, lag: int, low: float, high: float, nodes: int, shared: float
) -> tuple[Array, Array]:
    cells, blocks = np.zeros((nodes, 4)), np.zeros((_BLOCKS, 6))
    scale, count, last = 1 / (high - low), len(values) - lag, nodes - 1.0
    for block in range(_BLOCKS):
        first, stop = block * count // _BLOCKS, (block + 1) * count // _BLOCKS
        now, later = values[first:stop], values[first + lag : stop + lag]
        n = sx = sxx = sd = sxd = sdd = 0.0
        for i in range(len(now)):
            d = (later[i] - now[i]) * scale
            if np.isnan(d):
                continue
            x, dd = (now[i] - low) * scale, d * d
            j = np.uint32(min(x * last, last - 0.5))
            upper = (x * last - j) * shared
            lower, k = 1 - upper, j + np.uint32(1)
            cells[j, 0] += lower
            cells[j, 1] += lower * d
            cells[j, 2] += lower * dd
            cells[j, 3] += lower * dd * dd
            cells[k, 0] += upper
            cells[k, 1] += upper * d
            cells[k, 2] += upper * dd
            cells[k, 3] += upper * dd * dd
            n, sx, sxx, sd, sxd, sdd = n + 1, sx + x, sxx + x * x, sd + d, sxd + x * d, sdd + dd
        for index, total in enumerate((n, sx, sxx, sd, sxd, sdd)):
            blocks[block, index] = total
    sums = np.empty((4, nodes))
    for node in range(nodes):
        for power in range(4):
            sums[power, node] = cells[node, power]
    return sums, blocks


@jit
def _bin_plane(
    xs: Array, ys: Array, lag: int, lows: Array, highs: Array, shared: float, sums: Array
) -> None:
    last, terms = len(sums) - 1.0, np.ones(11)
    x_scale, y_scale = 1 / (highs[0] - lows[0]), 1 / (highs[1] - lows[1])
    for t in range(len(xs) - lag):
        dx, dy = (xs[t + lag] - xs[t]) * x_scale, (ys[t + lag] - ys[t]) * y_scale
        if np.isnan(dx + dy):
            continue
        for index, response in enumerate((dx, dy, dx * dx, dx * dy, dy * dy)):
            terms[1 + index], terms[6 + index] = response, response * response
        x, y = (xs[t] - lows[0]) * x_scale * last, (ys[t] - lows[1]) * y_scale * last
        i, j = int(min(x, last - 0.5)), int(min(y, last - 0.5))
        right, up = (x - i) * shared, (y - j) * shared
        for a in range(2):
            for b in range(2):
                weight = (right if a else 1 - right) * (up if b else 1 - up)
                for index in range(11):
                    sums[i + a, j + b, index] += weight * terms[index]


@jit
def _describe(blocks: Array) -> tuple[float, float, float, float]:
    """Errors come from the scatter between stretches, so they allow for correlated residuals."""
    n = sx = sxx = sd = sxd = sdd = used = 0.0
    for b in blocks:
        n, sx, sxx, used = n + b[0], sx + b[1], sxx + b[2], used + (b[0] > 0)
        sd, sxd, sdd = sd + b[3], sxd + b[4], sdd + b[5]
    mean, step, square = sx / n, sd / n, sdd / n
    spread = sxx - sx * mean
    slope = (sxd - sd * mean) / spread
    slope_scatter = square_scatter = 0.0
    for b in blocks:
        own_spread = b[2] - 2 * mean * b[1] + mean * mean * b[0]
        pull = b[4] - mean * b[3] - step * (b[1] - mean * b[0]) - slope * own_spread
        slope_scatter += (pull / spread) ** 2
        square_scatter += ((b[5] - square * b[0]) / n) ** 2
    widen = used / (used - 3) if used > 3 else np.nan  # the variance of Student's t
    return slope, math.sqrt(slope_scatter * widen), square, math.sqrt(square_scatter * widen)


@jit
def _support(totals: Array) -> tuple[Mask, Mask, int]:
    nodes, total, square = totals.shape[1], 0.0, 0.0
    for j in range(nodes):
        total, square = total + totals[0, j], square + totals[2, j]
    # A path that crosses a stretch of this length leaves samples in it.
    hole = nodes * max(0.1, 3 * math.sqrt(square / total))
    covered, central = np.empty(nodes, np.bool_), np.empty(nodes, np.bool_)
    below, run, longest = 0.0, 0, 0
    for j in range(nodes):
        covered[j] = True
        central[j] = below + totals[0, j] > 0.01 * total and below < 0.99 * total
        if totals[0, j] == 0:
            run += 1
            continue
        if run > hole:
            for empty in range(j - run, j):
                covered[empty] = False
        elif central[j] and below > 0.01 * total:
            longest = max(longest, run)
        below, run = below + totals[0, j], 0
    return covered, central, longest
