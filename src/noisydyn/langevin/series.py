"""Users' data as one column per dimension: trials joined by gaps, and wild samples left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import value_range
from noisydyn.core.door import as_channels, check_samples
from noisydyn.core.errors import InputError
from noisydyn.core.jit import jit
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data

LONGEST_GAP = 16  # after more missing samples than this, what follows is a new trial
_FEWEST_STEPS = 20
_PROBES = 2048  # samples that show what is usual
_FENCE = 2  # how far beyond the central 99% of the samples a wild one lies, in their width
_LEAP = 3  # the size of a spike, in 99th percentiles of the steps
_FLAT = 50  # the length of a flat stretch, in usual runs of one value


class Series(NamedTuple):
    """The samples, the range of each column, and the increments' lag in samples and in time."""

    columns: tuple[Array, ...]
    ranges: tuple[tuple[float, float], ...]
    lag: int
    tau: float

    def like(self, path: Array) -> "Series":
        """A simulated path with the same lag."""
        return self._replace(columns=(path,), ranges=(value_range(path),))

    def thinned(self) -> "Series":
        """Every lag-th sample, so that increments don't overlap."""
        columns = tuple(np.ascontiguousarray(column[:: self.lag]) for column in self.columns)
        return self._replace(columns=columns, lag=1)


def as_trials(y: Data, fs: float | None, dt: float | None) -> tuple[tuple[Signal, ...], int]:
    """Each trial's channels in turn, and how many channels a trial has."""
    trials = [as_channels(part, fs=fs, dt=dt) for part in (y if _lists_trials(y) else [y])]
    dimensions, rate = len(trials[0]), trials[0][0].rate
    if dimensions > 2:
        raise InputError(
            f"There are {dimensions} channels, but drift and diffusion take one or two. Pick "
            "them, or, if these are trials of one process, pass them as a list."
        )
    for trial in trials:
        alike = all(
            len(each) == len(trial[0]) and abs(each.rate / rate - 1) < 1e-3 for each in trial
        )
        if len(trial) != dimensions or not alike:
            raise InputError(
                "The trials or channels don't match. Give every trial the same channels and "
                "sampling rate, and the channels of a trial the same length."
            )
    return tuple(signal for trial in trials for signal in trial), dimensions


def _lists_trials(y: Data) -> bool:
    """A list of series is trials, unless it is rows of two values or two named channels."""
    if not isinstance(y, list | tuple) or not y or not hasattr(y[0], "__len__"):
        return False
    if len(y) == 2 and all(isinstance(item, Signal) for item in y):
        return bool(y[0].name == y[1].name or len(y[0]) != len(y[1]))
    return not isinstance(y[0], str) and any(np.ndim(item) and len(item) > 2 for item in y)


def _joined(signals: Sequence[Signal], dimensions: int, lag: int) -> tuple[Array, ...]:
    """A column per dimension, with a gap between trials that no increment or filter spans."""
    if len(signals) == dimensions:
        return tuple(signal.values for signal in signals)
    gap = np.full(_gap(lag), np.nan)
    return tuple(
        np.concatenate([part for each in signals[axis::dimensions] for part in (each.values, gap)])
        for axis in range(dimensions)
    )


def unjoined(rows: Array, trials: Sequence[Signal], lag: int) -> list[Array]:
    """The rows of each trial, where ``rows`` runs along a joined column."""
    starts = np.cumsum([0, *(len(trial) + _gap(lag) for trial in trials)])
    return [rows[start : start + len(trial)] for start, trial in zip(starts, trials, strict=False)]


def _gap(lag: int) -> int:
    return (LONGEST_GAP + 1) * lag


def prepare(signals: Sequence[Signal], dimensions: int, lag: int) -> tuple[Series, int]:
    """The series, and how many wild samples it had. Those become gaps in ``signals`` too."""
    columns = _joined(signals, dimensions, lag)
    ranges, wild = [], 0
    for axis, column in enumerate(columns):
        low, high, dropped = _tame(column, lag)
        ranges.append((low, high))
        wild += dropped
        if dropped and len(signals) > dimensions:
            trials = signals[axis::dimensions]
            for trial, values in zip(trials, unjoined(column, trials, lag), strict=True):
                trial.values[:] = values
    return Series(columns, tuple(ranges), lag, lag / signals[0].rate), wild


def reopen(signals: Sequence[Signal], dimensions: int, lag: int) -> Series:
    """The series of signals that ``prepare`` has already seen."""
    columns = _joined(signals, dimensions, lag)
    return Series(columns, tuple(map(value_range, columns)), lag, lag / signals[0].rate)


def check_steps(count: float, lag: int) -> None:
    """Refuse a series with too few increments."""
    if count < _FEWEST_STEPS:
        raise InputError(
            f"The data are too short: {count:.0f} pairs of valid samples lie {lag} apart, and this "
            f"needs at least {_FEWEST_STEPS}. Give a longer stretch, or another lag."
        )


def _tame(values: Array, lag: int) -> tuple[float, float, int]:
    """Turn wild samples and flat stretches into gaps. Returns the new range, and their number."""
    levels, steps = _probe(values, lag, 1 + len(values) // _PROBES)
    if len(levels) < _PROBES // 8:  # short, or mostly gaps
        levels, steps = _probe(values, lag, 1)
        check_samples(values, _FEWEST_STEPS + 1)
        check_steps(len(levels), lag)
    levels.sort()
    steps.sort()
    skipped = 2 + len(levels) // 200
    low, high = float(levels[skipped]), float(levels[-1 - skipped])
    leap = _LEAP * steps[-3 - len(steps) // 100] if len(steps) > 4 else np.inf
    if low == high:
        check_samples(values)
        raise InputError("The data are constant but for a few samples. Pick another channel.")
    reach = _FENCE * (high - low)
    flat = _drop_flat(values, _FLAT * len(levels) // max(len(steps), 1))
    low, high, dropped = _drop_wild(values, low - reach, high + reach, leap)
    if not 0 < high - low < np.inf:
        check_samples(values)
    return low, high, dropped + flat


@jit
def _probe(values: Array, lag: int, stride: int) -> tuple[Array, Array]:
    """Evenly spread samples that begin an increment, and its size where that is not zero."""
    levels, steps = np.empty(_PROBES), np.empty(_PROBES)
    i = count = moves = 0
    while i < len(values) - lag and count < _PROBES:
        step = abs(values[i + lag] - values[i])
        if np.isnan(step):
            i += 1
            continue
        levels[count], steps[moves] = values[i], step
        count += 1
        moves += step > 0
        i += stride
    return levels[:count], steps[:moves]


@jit
def _drop_flat(values: Array, longest: int) -> int:
    """Drop runs of one value that are longer than this, as a dropout or a clipped stretch is."""
    dropped = stop = 0
    for i in range(0, len(values) - 1, longest // 2):
        if i >= stop and values[i] == values[i + 1]:
            first = stop = i
            while first > 0 and values[first - 1] == values[i]:
                first -= 1
            while stop < len(values) and values[stop] == values[i]:
                stop += 1
            if stop - first > longest:
                values[first:stop] = np.nan
                dropped += stop - first
    return dropped


@jit
def _drop_wild(values: Array, floor: float, ceiling: float, leap: float) -> tuple[float, ...]:
    """Drop what lies beyond the fences, and spikes: a leap away from most of the neighbours."""
    low, high, dropped = np.inf, -np.inf, 0
    for first in range(0, len(values), 128):
        block, unusual = values[max(first - 1, 0) : first + 129], 0
        for i in range(len(block) - 1):  # without branches, so that it runs on whole vectors
            value = block[i + 1]
            unusual += not (low <= value) & (value <= high) & (abs(value - block[i]) <= leap)
        for i in range(first, min(first + 128, len(values)) if unusual else 0):
            value = values[i]
            if np.isinf(value):
                return -np.inf, np.inf, dropped
            if value < floor or value > ceiling or _is_spike(values, i, leap):
                values[i] = np.nan
                dropped += 1
            elif not np.isnan(value):
                low, high = min(low, value), max(high, value)
    return low, high, dropped


@jit(inline="always")
def _is_spike(values: Array, i: int, leap: float) -> bool:
    """In a stretch of small steps: far from most neighbours, or the end of one enormous jump."""
    if not _leaps(values, i, leap):
        return False
    near = far = calm = rough = 0
    first = max(i - 8, 0)
    for j in range(first, min(i + 9, len(values))):
        distance = abs(values[j] - values[i])
        far += distance > leap
        near += distance <= leap
        if j > first and abs(j - i) > 1:
            step = abs(values[j] - values[j - 1])
            calm += step <= leap / 4
            rough += step > leap / 4
    jump = i > 0 and abs(values[i] - values[i - 1]) > 3 * leap
    return (jump or far >= 3 * near) and calm > 2 * rough


@jit(inline="always")
def _leaps(values: Array, i: int, leap: float) -> bool:
    """Whether the sample is a leap from the valid one next to it, on either side."""
    for side in (-1, 1):
        j = i + side
        while 0 < j < len(values) - 1 and abs(j - i) < 4 and np.isnan(values[j]):
            j += side
        if 0 <= j < len(values) and abs(values[j] - values[i]) > leap:
            return True
    return False
