"""Kernel-weighted means of binned sums.

Widths are in grid steps. Arrays run over widths, then responses, then the grid's axes.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

# Each is 1 at its centre. A bandwidth is the half-width, or the Gaussian's standard deviation.
KERNELS: dict[str, Callable[[Array], Array]] = {
    "epanechnikov": lambda u: (1 - u * u).clip(0),
    "gaussian": lambda u: np.exp(-u * u / 2) * (abs(u) < 5),
    "quartic": lambda u: (1 - u * u).clip(0) ** 2,
    "triangular": lambda u: (1 - abs(u)).clip(0),
    "uniform": lambda u: np.where(abs(u) <= 1, 1.0, 0.0),
}
EMPTY = 1e-3  # a summed weight below this is no data

Widths = tuple[tuple[float, ...], ...]  # for each smoother, a width per axis


def local_means(totals: Array, kernel: str, widths: Widths, linear: bool) -> tuple[Array, Array]:
    """The local means of the responses, and the weight that a sample has in its own mean."""
    sums = weigh(totals, kernel, widths)
    share = 1 / np.where(sums[:, :1] > EMPTY, sums[:, :1], np.nan)
    means = sums[:, 1:] * share
    if not linear:
        return means, share[:, 0]
    axes = np.eye(totals.ndim - 1, dtype=int)
    firsts = [weigh(totals, kernel, widths, tuple(axis)) * share for axis in axes]
    offsets = [first[:, :1] for first in firsts]

    def scatter(a: int, b: int) -> Array:
        second = weigh(totals[:1], kernel, widths, tuple(axes[a] + axes[b])) * share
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


def weigh(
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
        return _correlate(fields, taps[0])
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
