"""Data for a fit of equations: a column for each observable, on the table's own times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats, check_finite
from noisydyn.core.door import as_channels
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data
from noisydyn.equations.clock import as_times, counts_days, first_date

_CLOCKS = ("t", "time", "times", "date", "day", "days", "year", "hour", "hours")
_MIDNIGHT = "T00:00:00.000000"


def observed(
    observables: Sequence[str],
    y: Data,
    *,
    t: Data = None,
    fs: float | None = None,
    dt: float | None = None,
) -> tuple[tuple[Signal, ...], Any]:
    """A signal for each observable, with rows in the caller's order, and the date of time zero.

    The times are ``t`` (values, or a column's name), or else the data's own: a signal's clock, a
    column such as "time", or a pandas index. The date is None unless they are dates.
    """
    if t is not None and (fs is not None or dt is not None):
        raise InputError("Both t and a sampling rate are given. Give only one of t, fs and dt.")
    y, t = _split_clock(observables, y, t, own=fs is None and dt is None)
    signals = _matched(observables, _columns(observables, y, t, fs, dt))
    for signal in signals:
        check_finite(signal.values)
    if t is None:
        return tuple(signals), None
    origin = first_date(t)
    times = as_times(t, origin).copy()
    unit = "day" if counts_days(t) else signals[0].time_unit.replace("sample", "time unit")
    said = [] if origin is None else [f"Time counts in days from {origin}.".replace(_MIDNIGHT, "")]
    clock = {"fs": None, "times": times, "time_unit": unit}
    return tuple(each.replace(**clock, notes=[*each.notes, *said]) for each in signals), origin


def in_time_order(signals: Sequence[Signal]) -> tuple[Array, Array, Any]:
    """Sorted times, the values with a column per signal, and the caller's row for each row."""
    times = signals[0].times
    if not all(np.array_equal(signal.times, times) for signal in signals[1:]):
        raise InputError("The channels have different times. Put them in one table, with NaN gaps.")
    order = np.argsort(times, kind="stable")
    return times[order], np.column_stack([signal.values[order] for signal in signals]), order


def _split_clock(observables: Sequence[str], y: Data, t: Data, own: bool) -> tuple[Data, Data]:
    """Take the times out of a table, and leave out columns that no observable needs."""
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        columns = {str(name).strip(): column for name, column in y.items()}
        spare = [name for name in columns if name not in observables]
        if t is None and own:
            t = next((n for n in spare if n.lower() in _CLOCKS or counts_days(columns[n])), None)
        if isinstance(t, str) and t in columns:
            t = columns.pop(t)
        elif t is None and own:
            t = _index(y)
        wanted = _by_name(observables, list(columns))
        y = columns if None in wanted else {name: columns[str(name)] for name in wanted}
    elif t is None and own:
        t = _index(y)
    if isinstance(t, str):
        raise InputError(f"There is no column {t!r} of times. Name one, or give the times as t.")
    return y, t


def _index(y: Data) -> Data:
    """A pandas index that holds times, as opposed to row numbers."""
    index = getattr(y, "index", None)
    if index is None or callable(index):
        return None
    timed = index.dtype.kind in "fMm" or str(index.name).lower() in _CLOCKS
    return index if timed else None


def _columns(
    observables: Sequence[str], y: Data, t: Data, fs: float | None, dt: float | None
) -> list[Signal]:
    """The channels. The rows of a plain array are times, even if it has more columns than rows."""
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] == len(observables):
        y = dict(zip(observables, as_floats(y).T, strict=True))
    return as_channels(y, fs=fs, dt=dt)


def _by_name(observables: Sequence[str], names: list[str]) -> list[str | None]:
    """Each observable's column: the one of that name, or else of that name in another case."""
    folded = {name.casefold(): name for name in names if name not in observables}
    return [each if each in names else folded.get(each.casefold()) for each in observables]


def _matched(observables: Sequence[str], signals: list[Signal]) -> list[Signal]:
    names = [signal.name for signal in signals]
    wanted = _by_name(observables, names)
    if None not in wanted:
        return [signals[names.index(str(name))] for name in wanted]
    unnamed = all(name.isdigit() or name == "signal" for name in names)
    if len(signals) == len(observables) and (unnamed or len(signals) == 1):
        pairs = zip(signals, observables, strict=True)
        return [signal.replace(name=name) if unnamed else signal for signal, name in pairs]
    left = [signal for signal in signals if signal.name not in wanted]
    if len(left) == wanted.count(None) and (len(left) == 1 or len(left) == len(signals)):
        return [left.pop(0) if name is None else signals[names.index(name)] for name in wanted]
    raise InputError(
        f"The columns ({', '.join(names[:12])}) don't match the observables "
        f"({', '.join(observables)}). Select one column for each, or name the observables after "
        "their columns, as in observe='in_bed = I'."
    )
