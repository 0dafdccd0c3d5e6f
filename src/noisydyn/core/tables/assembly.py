"""A table's columns as a recording."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.tables import headings
from noisydyn.core.tables.clock import Axis, Clock, Timing, clocked_axis, counted_axis
from noisydyn.core.tables.columns import Column, interleaved, with_calendar
from noisydyn.core.tables.grid import SHORT
from noisydyn.core.tables.jitter import SAMPLE
from noisydyn.core.tables.roles import Roles
from noisydyn.core.types import Array, Mask
from noisydyn.core.words import counted

_MOST_MARKS = 100_000


@np.errstate(all="ignore")  # a column may hold anything, up to the largest float
def tabulate(columns: Sequence[Column], timing: Timing, notes: Sequence[str] = ()) -> Recording:
    """The channels among ``columns``, each on its clock."""
    columns = [c._replace(unit=c.unit or headings.stated_unit(c.name)) for c in columns]
    roles = Roles(with_calendar(columns), timing)
    if not roles.channels:
        raise InputError("There is no column of numbers besides the clock. Check the file.")
    notes = list(notes)
    if roles.clocks and (series := interleaved(roles.columns)):
        timed = _by_series(roles, *series)
        notes.append(f"The rows hold {len(series[2])} series in turns, which were told apart.")
    else:
        axes = _axes(roles)
        timed = [(roles.columns[at], axes[at]) for at in roles.channels]
        if unused := len(roles.text) - len(roles.marks):
            notes.append(f"Left out {counted(unused, 'column')} of text.")
    names = [column.name or str(at) for at, (column, _) in enumerate(timed)]
    names = ["signal"] if names == ["0"] else names
    notes += [note for note in timed[0][1].notes if all(note in axis.notes for _, axis in timed)]
    clock = roles.clocks.get(roles.channels[0])
    return Recording(
        [Channel(name, partial(_signal, *each)) for name, each in zip(names, timed, strict=True)],
        notes=notes,
        annotations=[
            m for at in roles.marks for m in _marks(roles.columns[at], timed[0][1], clock)
        ],
        origin=clock.origin if clock else None,
    )


def _axes(roles: Roles) -> dict[int, Axis]:
    """An axis for each channel. Those that share a clock and its rows share the work."""
    if not roles.clocks:
        return dict.fromkeys(roles.channels, counted_axis(roles.counter, roles.timing))
    axes = {}
    for clock in {id(clock): clock for clock in roles.clocks.values()}.values():
        group = [at for at in roles.channels if roles.clocks[at] is clock]
        heads = {at: ~np.isnan(roles.columns[at].values[:SAMPLE]) for at in group}
        apart = not np.logical_and.reduce([rows for rows in heads.values() if rows.any()]).any()
        shared = [at for at in group if not _takes_turns(heads[at], 0.1 if apart else 0.9)]
        for at in set(group) - set(shared):
            axes[at] = _own_axis(clock, ~np.isnan(roles.columns[at].values), roles.timing)
        if shared:
            axes |= dict.fromkeys(shared, _shared_axis(roles, clock, shared))
    return axes


def _shared_axis(roles: Roles, clock: Clock, group: list[int]) -> Axis:
    used = np.isfinite(clock.times)
    if roles.text or not used.all():
        import pandas as pd

        valued = np.logical_or.reduce([~np.isnan(roles.columns[at].values) for at in group])
        used |= valued
        # A row with only text in it reports an event, and is no sample.
        for at in roles.text if not valued.all() else ():
            worded = pd.notna(roles.columns[at].values)
            if not (worded & valued).any():
                clock = clock._replace(times=np.where(worded, np.nan, clock.times))
                used &= ~worded
    return clocked_axis(clock, used, roles.counter, roles.timing)


def _own_axis(clock: Clock, rows: Mask, timing: Timing) -> Axis:
    own = clock._replace(times=np.where(rows, clock.times, np.nan))
    return clocked_axis(own, rows, None, timing._replace(fs=None))


def _by_series(
    roles: Roles, key: int, codes: np.ndarray, labels: list[str]
) -> list[tuple[Column, Axis]]:
    """Each channel of each series, which has its own rows of the clock."""
    timed = []
    columns = [roles.columns[at] for at in roles.channels if at != key] or [roles.columns[key]]
    for code, label in enumerate(labels):
        axis = _own_axis(roles.clocks[roles.channels[0]], codes == code, roles.timing)
        timed += [
            (c._replace(name=f"{label} {c.name or at}"), axis) for at, c in enumerate(columns)
        ]
    return timed


def _takes_turns(filled: Mask, share: float) -> bool:
    """Whether a channel has only every few rows, as when sensors of several rates share a file."""
    if not SHORT / 2 <= np.count_nonzero(filled) < 0.95 * len(filled):
        return False
    return bool(np.mean(np.diff(np.flatnonzero(filled)) > 1) > share)


def _signal(column: Column, axis: Axis) -> Signal:
    if column.fault:
        raise InputError(column.fault)
    return axis.signal(column.values, column.unit, column.notes)


def _marks(column: Column, axis: Axis, clock: Clock | None) -> list[Annotation]:
    """One annotation for each run of rows with the same text."""
    import pandas as pd

    codes, texts = pd.factorize(column.values)
    times, step = _row_times(axis, len(codes), clock)
    edges = np.flatnonzero(np.diff(codes, prepend=-2, append=-2))
    firsts, lasts = edges[:-1], edges[1:] - 1
    onsets, lengths = np.fmin(times[firsts], times[lasts]), np.abs(times[lasts] - times[firsts])
    lengths = np.nan_to_num(lengths) + step * (lasts > firsts)
    return [
        Annotation(round(float(onsets[run]), 9), round(float(lengths[run]), 9), text)
        for run in np.flatnonzero((codes[firsts] >= 0) & np.isfinite(onsets))[:_MOST_MARKS]
        if (text := str(texts[codes[firsts[run]]]).strip("#* "))
    ]


def _row_times(axis: Axis, count: int, clock: Clock | None) -> tuple[Array, float]:
    """Where each row lies in a signal, or by its stamp if it is no sample; and the step."""
    rows = axis.signal(np.arange(float(count)), "", ())
    placed = ~np.isnan(rows.values)
    times = clock.times.copy() if clock else np.full(count, np.nan)
    times[rows.values[placed].astype(int)] = rows.times[placed]
    return times, 1 / rows.fs if rows.fs else 0.0
