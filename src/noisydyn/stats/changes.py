"""Steps in figures that were estimated window by window."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.types import Array, Data

_LEVEL = 0.02
_TRUST = 8  # the degrees of freedom that stated standard errors are worth
_MOST_MEMORY = 0.5  # the largest correlation of neighbouring windows that is allowed for


class Contrasts(NamedTuple):
    """Comparisons of the rows from ``first`` to a split with those from there to ``last``."""

    first: np.ndarray
    last: np.ndarray  # exclusive
    t: Array  # a row per comparison, a column per figure
    freedom: Array


def change_points(figures: Data, errors: Data = None, *, overlap: float = 1.0) -> list[int]:
    """The rows at which a new level begins, in any column of ``figures``.

    A row is a window, and ``overlap`` is the window's length over its step. ``errors`` are
    standard errors, which make few windows enough. NaN marks what is missing in either. A level
    must last two windows. Without a change, fewer than 2% of tables get one.
    """
    values = _columns(figures)
    spread = np.full_like(values, np.nan) if errors is None else _columns(errors)
    if spread.shape != values.shape:
        raise InputError("The errors don't match the figures. Give one for each, or NaN.")
    stride = max(math.ceil(check_positive("overlap", overlap) - 1e-9), 1)
    values, spread = _comparable(values, spread, stride)
    if values.size == 0:
        return []
    scan = contrasts(values[::stride], spread[::stride], memory=_MOST_MEMORY)
    rows, columns = values[::stride].shape
    strength = surprise(scan) + math.log(_LEVEL / (2 * (rows - 3) * columns))
    return locate(scan, strength, values, stride)


def contrasts(values: Array, errors: Array | None = None, *, memory: float = 0.0) -> Contrasts:
    """Student's t between the rows before and after every split, for widths from two rows up.

    A row's variance is the largest of: its stated one, the scatter on the two sides (so that an
    outlier is no step), and the scatter from row to row in the whole table.
    """
    rows, valid = len(values), ~np.isnan(values)
    centred = np.where(valid, values - np.nanmedian(values, 0), 0.0)
    jumps = np.diff(values, axis=0, prepend=np.nan) ** 2
    stated = np.zeros(values.shape[1]) if errors is None else _typical_variance(errors)
    scatter = _row_variance(values, 1)
    if memory and rows >= 20:  # enough to see how long a deviation lasts
        further = _row_variance(values, 3)
        linked = (1 - scatter / (further + 1e-300) - 0.5 / rows**0.5).clip(0, memory)
        scatter *= (1 + linked) / (1 - linked) ** 2
    floor = np.maximum(stated, scatter)
    sums = np.cumsum([valid, centred, centred**2, np.nan_to_num(jumps)], axis=1)
    sums = np.pad(sums, ((0, 0), (1, 0), (0, 0)))
    first, split, resume, last = _comparisons(rows)
    means, variances, counts = [], [], []
    with np.errstate(all="ignore"):
        for begin, end in ((first, split), (resume, last)):
            count, total, squares = sums[:3, end] - sums[:3, begin]
            scatter = (squares - total**2 / count).clip(0)
            linked = 1 - (sums[3, end] - sums[3, begin + 1]) / (2 * scatter)
            linked = np.nan_to_num(linked - 1 / count).clip(0, memory)
            variance = np.maximum(scatter / (count - 1) * (1 + linked) / (1 - linked), floor)
            means.append(total / count)
            variances.append(np.where(count >= 2, variance / count, np.nan))
            counts.append(count)
        t = np.nan_to_num(np.abs(means[1] - means[0]) / np.sqrt(sum(variances)), posinf=0)
    freedom = np.maximum(sum(counts) - 2, np.minimum(valid.sum(0) / 2, 20)) + _TRUST * (stated > 0)
    return Contrasts(first, last, t, freedom)


def surprise(scan: Contrasts) -> Array:
    """Minus the log of each comparison's two-sided p-value; zero where it is plainly small."""
    large, result = scan.t > 3, np.zeros_like(scan.t)
    result[large] = -np.log(2 * special.stdtr(scan.freedom[large], -scan.t[large]) + 1e-300)
    return result


def locate(scan: Contrasts, strength: Array, values: Array, stride: int = 1) -> list[int]:
    """The step behind each comparison of positive ``strength`` that no stronger one explains."""
    columns, best = strength.argmax(1), strength.max(1)
    first, last = scan.first * stride, (scan.last - 1) * stride + 1
    found = []
    while (best > 0).any():
        pick = best.argmax()
        row = first[pick] + _best_split(values[first[pick] : last[pick], columns[pick]])
        found.append(int(row))
        best[(first < row + stride) & (row - stride < last)] = 0
    return sorted(found)


def _best_split(column: Array) -> int:
    """Where two constant levels fit best."""
    rows = np.flatnonzero(~np.isnan(column))
    before = np.arange(1, len(rows))
    gain = np.cumsum(column[rows] - column[rows].mean())[:-1] ** 2 / (before * before[::-1])
    return int(rows[1 + gain.argmax()])


def _comparisons(rows: int) -> np.ndarray:
    """Four bounds for each. Half of them leave out a row, in case it straddles the step."""
    widths = np.unique(np.round(2 ** np.arange(1, math.log2(rows) + 0.5, 0.5)).astype(int))
    split, width, skipped = np.meshgrid(np.arange(2, rows - 1), widths, (0, 1))
    resume = split + skipped
    bounds = np.array([split - width, split, resume, resume + width]).clip(0, rows)
    return bounds[:, resume <= rows - 2]


def _row_variance(values: Array, lag: int) -> Array:
    """A row's variance from its differences at a lag, less the largest, which steps explain."""
    jumps = (values[lag:] - values[:-lag]) ** 2
    count = np.maximum((~np.isnan(jumps)).sum(0), 1)
    kept = np.maximum(count - lag * np.maximum(2, count // 40), 1)
    total = np.take_along_axis(np.nancumsum(np.sort(jumps, 0), 0), kept[None] - 1, 0)[0]
    # The share of a squared Gaussian's mean that lies in its smallest values.
    share = special.gammainc(1.5, special.gammaincinv(0.5, kept / count))
    return total / (2 * count * share)


def _typical_variance(errors: Array) -> Array:
    known = [column[np.isfinite(column)] for column in errors.T]
    return np.array([np.median(each) ** 2 if 2 * len(each) > len(errors) else 0 for each in known])


def _columns(table: Data) -> Array:
    values = as_floats(table, "The figures")
    values = values[:, None] if values.ndim == 1 else values
    return np.where(np.isinf(values), np.nan, values)


def _comparable(values: Array, errors: Array, stride: int) -> tuple[Array, Array]:
    """The columns that vary continuously, on scales of order one: logarithmic if positive."""
    known = [column[~np.isnan(column)] for column in values[::stride].T]
    kept = [len(each) >= 4 and 2 * len(np.unique(each)) > len(each) for each in known]
    values, errors = values[:, kept], errors[:, kept]
    if values.size:
        positive = np.nanmin(values, 0) > 0
        errors = errors / np.where(positive, values, 1)
        values = np.where(positive, np.log(np.where(positive, values, 1)), values)
        size = np.nanmax(values, 0) - np.nanmin(values, 0) + np.finfo(float).tiny
        values, errors = values / size, errors / size
    return values, errors
