"""A clock column in a known unit of time, and the signals that it times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.tables.grid import SHORT, Grid, find_grid, grid_of, nearest_grid
from noisydyn.core.tables.jitter import SAMPLE
from noisydyn.core.types import Array
from noisydyn.core.words import counted

NO_CLOCK = "There is no clock, so results are per sample. Give the rate with fs."
_AGREE = 0.02  # how far a nominal rate may be from the measured one
_BRIEF = ("ns", "µs", "ms")  # units of a clock column that results are never given in


class Timing(NamedTuple):
    """What the caller says of time, and the ``rates`` that the file states.

    A table that is not ``from_file`` was made by the caller: only its headings tell a clock, and
    a clock without a unit keeps its own.
    """

    fs: float | None = None
    column: str | int | None = None
    unit: str | None = None
    keep_times: bool = False
    rates: Sequence[float] = ()
    from_file: bool = True

    @property
    def ignored(self) -> bool:
        """Whether the caller wants a table's clock ignored."""
        return isinstance(self.column, str) and self.column.lower() == "none"


class Clock(NamedTuple):
    """The time of each row, NaN where it has none. ``origin`` is as for a Recording.

    ``certain`` says that the file left no doubt about the unit.
    """

    times: Array
    unit: str
    certain: bool = True
    origin: float | None = None
    notes: tuple[str, ...] = ()


class Axis(NamedTuple):
    """Which rows are samples, in which order, and at which times."""

    rows: slice | np.ndarray
    grid: Grid | None
    clock: dict[str, Any]
    notes: tuple[str, ...]

    def signal(self, values: Array, unit: str, notes: Sequence[str]) -> Signal:
        """One column as a signal."""
        values = values[self.rows] if self.grid is None else self.grid.place(values[self.rows])
        return Signal(values, unit=unit, notes=(*self.notes, *notes), **self.clock)


def counted_axis(counter: Array | None, timing: Timing) -> Axis:
    """The axis of rows without a clock. A counter shows where samples were dropped."""
    fs = timing.fs or (timing.rates[0] if len(set(timing.rates)) == 1 else None)
    notes = [] if fs else [NO_CLOCK]
    if fs and not timing.fs:
        notes = [f"The rate of {fs:g} Hz is stated in the file."]
    if fs and timing.rates and not any(_agree(fs, rate) for rate in timing.rates):
        notes = [f"The given rate of {fs:g} Hz replaces the file's {timing.rates[0]:g} Hz."]
    rows: slice | np.ndarray = slice(None)
    grid = None
    if counter is not None and (slots := counter_slots(counter)) is not None:
        rows, grid = np.flatnonzero(np.isfinite(counter)), grid_of(slots, slots)
        notes += [note.replace("clock", "counter") for note in grid.notes] if grid else []
    unit = timing.unit if timing.fs and timing.unit not in _BRIEF else None
    return Axis(rows, grid, {"fs": fs, "time_unit": unit}, (*notes,))


def counter_slots(counter: Array) -> Array | None:
    """Each counted row's place in the sequence, if the counter rises and at most wraps around."""
    valid = counter[np.isfinite(counter)]
    steps = np.diff(valid)
    if len(valid) < 0.8 * len(counter) or len(steps) == 0 or not (usual := np.median(steps)) > 0:
        return None
    period = np.ptp(valid) + usual
    if np.isclose(period, 2 ** np.ceil(np.log2(period)), rtol=0.01):
        period = 2 ** np.ceil(np.log2(period))
    moves = np.where(steps < 0, steps + period, steps) / usual
    if moves.min() < 1 or (moves % 1).any() or np.mean(moves > 1) > 0.25:
        return None
    return np.r_[0, np.cumsum(moves)]


def clocked_axis(clock: Clock, used: np.ndarray, counter: Array | None, timing: Timing) -> Axis:
    """The axis of the ``used`` rows, on a grid where they belong on one."""
    rows, times, notes = _ordered(clock, used)
    grid = None
    if not timing.keep_times:
        grid = _grid(times, clock, None if counter is None else counter[rows], timing)
    if grid is None:
        notes.append("The times are uneven, and are kept as they are.")
        return Axis(rows, None, {"times": times, "time_unit": clock.unit}, (*notes,))
    fs = _rate(grid, times, clock, timing)
    arguments = {"fs": fs, "start": times[0], "time_unit": clock.unit}
    return Axis(rows, grid, arguments, (*notes, *grid.notes))


def _ordered(clock: Clock, used: np.ndarray) -> tuple[Any, Array, list[str]]:
    """The rows that have a time or can be given one, by ascending time."""
    times, notes = clock.times, list(clock.notes)
    rows: Any = slice(None)
    if not (used.all() and np.isfinite(times).all()):
        times = _filled(times, used)
        rows = np.flatnonzero(used & np.isfinite(times))
        if lost := np.count_nonzero(used) - len(rows):
            notes.append(f"Left out {counted(lost, 'row')} without a time.")
    times = times[rows]
    if len(times) == 0:
        raise InputError("No row has both a time and a value. Check the file's columns.")
    if not (times[1:] < times[:-1]).any():
        return rows, times, notes
    steps = np.diff(times)
    rows = np.arange(len(used))[rows]
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        rows, times, steps = rows[::-1], times[::-1], -steps[::-1]
        notes.append("The rows run from late to early, and were reversed.")
    if (steps < 0).any():
        _check_no_restart(times, rows)
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]
        notes.append("Some rows were out of order, and were sorted by time.")
    return rows, times, notes


def _filled(times: Array, used: np.ndarray) -> Array:
    """Rows with values but no time get one from their neighbours, if those are evenly spaced."""
    rows = np.flatnonzero(used | np.isfinite(times))
    known = np.flatnonzero(np.isfinite(times[rows]))
    if len(known) in (0, 1, len(rows)):
        return times
    stamps = times[rows[known]]
    paces = np.diff(stamps) / np.diff(known)
    pace = np.median(paces)
    if np.quantile(np.abs(paces - pace), 0.8) > 0.4 * abs(pace):
        return times
    # Rows after the last stamp are a footer, unless stamps come only every so many rows.
    every = int(np.median(np.diff(known)))
    places = np.arange(min(known[-1] + every, len(rows)))
    beyond = places - np.clip(places, known[0], known[-1])
    times = times.copy()
    times[rows[places]] = np.interp(places, known, stamps) + beyond * pace
    return times


def _check_no_restart(times: Array, rows: np.ndarray) -> None:
    """Refuse a long table whose clock goes back over much that it has already covered."""
    behind = np.maximum.accumulate(times) - times
    late = behind > 20 * np.median(np.abs(np.diff(times)))
    if len(times) >= SHORT and np.count_nonzero(late) > 10:
        raise InputError(
            f"The clock jumps back at data row {rows[np.argmax(late)] + 1:,}, as if another "
            "recording began there. Split the file, or give time='none' and fs."
        )


def _grid(times: Array, clock: Clock, counter: Array | None, timing: Timing) -> Grid | None:
    if times[0] == times[-1]:
        return None
    long = len(times) >= SHORT
    sampled = long and clock.unit == "s" and bool(np.median(np.diff(times[:SAMPLE])) <= 2)
    loose = clock.origin is not None or (clock.unit == "s" and len(times) >= 30)
    tolerance = 0.2 if loose and clock.certain else 0.03 if long else 0.01
    grid = find_grid(times, sampled=sampled, tolerance=tolerance)
    even = grid is not None and grid.slots is None and grid.scatter < 0.1
    if sampled and not even and counter is not None and np.isfinite(counter).all():
        grid = _by_counter(times, counter, grid)
    if grid is None and clock.unit == "s" and timing.fs:
        return nearest_grid(times, 1 / timing.fs)
    if grid is None and sampled and (clock.certain or len(times) >= 1000):
        steps = np.diff(times)
        if _is_stream(steps):
            return nearest_grid(times, np.mean(steps[steps <= 20 * np.mean(steps)]) or steps.max())
    return grid


def _is_stream(steps: Array) -> bool:
    """Whether samples come fast throughout, as a sensor's do and a planned schedule's don't."""
    paces = [np.median(part) for part in np.array_split(steps, 4)]
    return bool(np.mean(paces) < 0.2 and max(paces) <= 3 * min(paces))


def _by_counter(times: Array, counter: Array, grid: Grid | None) -> Grid | None:
    """A device's counter knows of dropped samples better than its stamps do, but not of pauses."""
    slots = counter_slots(counter)
    if slots is None or (slots[-1] == len(slots) - 1 and counter[-1] - counter[0] == slots[-1]):
        return grid  # it may merely number the rows
    other = grid_of(times, slots)
    return other if other and (grid is None or other.scatter <= 1.5 * grid.scatter + 1) else grid


def _rate(grid: Grid, times: Array, clock: Clock, timing: Timing) -> float:
    """The measured rate, or a nominal one that the stamps can't tell from it."""
    measured = 1 / grid.step
    count = (times[-1] - times[0]) * measured
    slack = max(2 * grid.scatter / count, 1e-4)
    if timing.fs:
        if not _agree(timing.fs, measured, max(slack, _AGREE)):
            raise InputError(
                f"fs={timing.fs:g} contradicts the clock, which gives {measured:.6g} per "
                f"{clock.unit}. Leave out fs, or give time='none' to ignore the clock."
            )
        return timing.fs
    stated = [rate for rate in timing.rates if clock.unit == "s" and _agree(rate, measured, slack)]
    # The last digits are the rounding of the stamps, and would make like files differ.
    noise = max(4 * np.spacing(abs(times[-1]) + (clock.origin or 0)) / count * measured, 1e-12)
    tidy = float(f"{measured:.6g}")
    return stated[0] if stated else tidy if _agree(tidy, measured, noise) else measured


def _agree(rate: float, other: float, share: float = _AGREE) -> bool:
    return abs(rate / other - 1) <= share
