"""A table's columns as a recording."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from noisydyn.core import headings
from noisydyn.core.clock import Axis, Timing, clocked_axis, counted_axis
from noisydyn.core.errors import InputError
from noisydyn.core.grid import SHORT
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.roles import Column, Roles
from noisydyn.core.signal import Annotation, Signal


def tabulate(
    columns: Sequence[Column], timing: Timing, *, by_shape: bool = True, notes: Sequence[str] = ()
) -> Recording:
    """The channels among ``columns``, each on its clock.

    A column counts as a clock or counter by its heading, or if ``by_shape`` by its values alone.
    """
    columns = [
        column._replace(unit=column.unit or headings.stated_unit(column.name)) for column in columns
    ]
    roles = Roles(columns, timing, by_shape)
    if not roles.channels:
        raise InputError("There is no column of numbers besides the clock. Check the file.")
    axes = _axes(roles)
    channels = []
    for position, at in enumerate(roles.channels):
        name = columns[at].name or (str(position) if len(roles.channels) > 1 else "signal")
        channels.append(Channel(name, partial(_signal, columns[at], name, axes[at])))
    first = axes[roles.channels[0]]
    shared = [note for note in first.notes if all(note in axis.notes for axis in axes.values())]
    return Recording(
        channels,
        notes=[*notes, *shared],
        annotations=[mark for at in roles.marks for mark in _annotations(columns[at], first)],
        origin=roles.clocks[roles.channels[0]].origin if roles.clocks else None,
    )


def _axes(roles: Roles) -> dict[int, Axis]:
    """An axis for each channel. Those that share a clock and its rows share the work."""
    if not roles.clocks:
        return dict.fromkeys(roles.channels, counted_axis(roles.counter, roles.timing))
    axes = {}
    for clock in {id(clock): clock for clock in roles.clocks.values()}.values():
        group = [at for at in roles.channels if roles.clocks[at] is clock]
        filled = {at: ~np.isnan(roles.columns[at].values) for at in group}
        used = np.logical_or.reduce([np.isfinite(clock.times), *filled.values()])
        apart = not np.logical_and.reduce([rows for rows in filled.values() if rows.any()]).any()
        own = {at for at in group if _takes_turns(filled[at], 0.1 if apart else 0.9)}
        for at in own:
            timing = roles.timing._replace(fs=None)
            axes[at] = clocked_axis(
                clock._replace(times=np.where(filled[at], clock.times, np.nan)),
                filled[at],
                None,
                timing,
            )
        if shared := [at for at in group if at not in own]:
            axes |= dict.fromkeys(shared, clocked_axis(clock, used, roles.counter, roles.timing))
    return axes


def _takes_turns(filled: np.ndarray, share: float) -> bool:
    """Whether a channel has only every few rows, as when sensors of several rates share a file."""
    if not SHORT / 2 <= np.count_nonzero(filled) < 0.95 * len(filled):
        return False
    return bool(np.mean(np.diff(np.flatnonzero(filled)) > 1) > share)


def _signal(column: Column, name: str, axis: Axis) -> Signal:
    if column.fault:
        raise InputError(column.fault)
    return axis.signal(column.values, name, column.unit, column.notes)


def _annotations(column: Column, axis: Axis) -> list[Annotation]:
    """One for each run of rows with the same text."""
    import pandas as pd

    codes, texts = pd.factorize(column.values)
    track = axis.signal(codes.astype(float), "", "", ())
    known = ~np.isnan(track.values)
    codes, times = track.values[known].astype(int), track.times[known]
    edges = np.flatnonzero(np.diff(codes, prepend=-2, append=-2))
    step = 1 / track.fs if track.fs else 0.0
    runs = [
        (a, b, codes[a]) for a, b in zip(edges[:-1], edges[1:] - 1, strict=True) if codes[a] >= 0
    ]
    return [
        Annotation(float(times[a]), float(times[b] - times[a] + step * (b > a)), text)
        for a, b, code in runs[:100_000]
        if (text := str(texts[code]).strip("#* "))
    ]
