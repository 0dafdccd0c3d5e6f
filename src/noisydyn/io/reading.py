"""Opening a recording."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.door import as_channels, at_rate
from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.objects import from_mne, from_pandas, is_mne
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.tables.clock import Timing
from noisydyn.core.tables.headings import time_unit as spelled_unit
from noisydyn.core.words import says_yes
from noisydyn.io import selecting
from noisydyn.io.devices import without_subject
from noisydyn.io.formats import open_file
from noisydyn.io.joining import join


def read(
    source: Any,
    *,
    fs: float | None = None,
    channel: str | int | Sequence[str | int] | None = None,
    start: float | None = None,
    stop: float | None = None,
    exclude: Any = None,
    decimate: int | None = None,
    time: str | int | None = None,
    time_unit: str | None = None,
    keep_times: bool = False,
    sheet: str | int | None = None,
) -> Recording:
    """Open a recording as a device or a spreadsheet wrote it.

    Parameters
    ----------
    source
        A file, a list of consecutive files to join, a DataFrame, a Series or an MNE object.
    fs
        The sampling rate, where the file has no clock.
    channel
        A name in any letter case, a position or a bipolar pair such as "F7-T3", or a list of them.
    start, stop
        The span to keep, on the clock of the signals' ``times``.
    exclude
        Stretches to make missing: a span such as ``(10, 20)`` or "10-20", the text of
        annotations, or a list of these.
    decimate
        Lower the rate by this whole factor, after ``io.clean`` and an anti-alias filter.
    time
        The name or position of a table's clock column, or "none" to ignore its clock.
    time_unit
        The unit of that column, such as "ms", where the file doesn't say.
    keep_times
        Keep a table's own times instead of putting them on a regular grid.
    sheet
        The name or position of a sheet, or of an array in a MAT or npz file.

    Returns
    -------
    Recording
        Its ``notes`` say how the file was understood and what was done to it.
    """
    fs = None if fs is None else check_positive("fs", _number("fs", fs))
    start, stop = _number("start", start), _number("stop", stop)
    factor = (
        1 if decimate is None else check_count("decimate", _whole(_number("decimate", decimate)))
    )
    timing = Timing(fs, _whole(time), _unit(time_unit), says_yes(keep_times))
    recording = _open(source, timing, _whole(sheet))
    if channel is not None:
        recording = recording[_keys(channel, recording)]
    if fs is not None:
        recording = recording.map(partial(at_rate, rate=fs))
    if exclude is not None and (spans := selecting.excluded_spans(exclude, recording.annotations)):
        recording = recording.map(partial(selecting.without, spans=spans))
    if start is not None or stop is not None:
        recording = recording.map(partial(selecting.between, start=start, stop=stop))
    if factor > 1:
        recording = recording.map(partial(selecting.decimated, factor=factor))
    return recording


def _open(source: Any, timing: Timing, sheet: str | int | None) -> Recording:
    if isinstance(source, str | os.PathLike):
        return open_file(Path(source).expanduser(), timing, sheet)
    if isinstance(source, Recording):
        return source
    if is_mne(source):
        return without_subject(from_mne(source), source)
    if hasattr(source, "iloc") and source.size:
        return from_pandas(source, timing)
    several = isinstance(source, list | tuple) and len(source) > 0
    if several and all(isinstance(part, str | os.PathLike) for part in source):
        if len({Path(part).expanduser().resolve() for part in source}) < len(source):
            raise InputError("A file is listed twice. List each file of the recording once.")
        parts = [_open(part, timing, sheet) for part in source]
        return join(parts) if len(parts) > 1 else parts[0]
    if isinstance(source, Signal | Mapping | list | tuple | np.ndarray):
        signals = as_channels(source, fs=timing.fs)
        return Recording(signals, annotations=signals[0].annotations)
    raise InputError("There is nothing to read. Give a path, a DataFrame or an MNE object.")


def _keys(channel: Any, recording: Recording) -> list[Any]:
    """The channels that are asked for. One text may list several, as in a table of files."""
    if isinstance(channel, str) and ";" in channel and channel not in recording:
        return [key.strip() for key in channel.split(";") if key.strip()]
    keys = [channel] if isinstance(channel, str | Real) else list(channel)
    if not keys:
        raise InputError("The list of channels is empty. Name one, or leave out channel.")
    return [_whole(key) for key in keys]


def _number(name: str, value: Any) -> float | None:
    """An option as a number. It may come as text, from a table of files."""
    try:
        if value is None or (not isinstance(value, bool) and not math.isnan(float(value))):
            return None if value is None else float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name}={value!r} can't be used. Give a number.")


def _whole(value: Any) -> Any:
    whole = (
        isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer()
    )
    return int(value) if whole else value


def _unit(text: str | None) -> str | None:
    if text is None or (unit := spelled_unit(str(text).lower())):
        return None if text is None else unit
    raise InputError(
        f"time_unit={text!r} is unknown. Choose from ns, us, ms, s, min, h, day, week, month, year."
    )
