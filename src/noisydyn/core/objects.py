"""Other libraries' objects as recordings. None of the libraries is imported before it is met."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.tables.assembly import tabulate
from noisydyn.core.tables.clock import Timing
from noisydyn.core.tables.columns import Column
from noisydyn.core.tables.headings import clock_rank

_FIF_UNITS = {107: "V", 112: "T", 201: "T/m", 110: "S", 114: "°C", 6: "mol"}
_PER_VOLT = {"mv": 1e3, "µv": 1e6, "μv": 1e6, "uv": 1e6, "nv": 1e9}


def is_mne(data: Any) -> bool:
    """Whether this is one of MNE's containers."""
    return hasattr(data, "ch_names") and hasattr(data, "get_data")


def is_timed_table(data: Any) -> bool:
    """Whether this is a DataFrame, or a Series whose index tells time."""
    return hasattr(data, "iloc") and (data.ndim == 2 or _tells_time(data.index))


def from_pandas(data: Any, timing: Timing) -> Recording:
    """A DataFrame or Series. Its clock is the index, or a column that is named as one."""
    frame = data if data.ndim == 2 else data.to_frame("signal" if data.name is None else data.name)
    columns = [Column(_label(name), _plain(values)) for name, values in frame.items()]
    if _tells_time(frame.index):
        index = frame.index
        name = index.name if clock_rank(str(index.name), "") else "time"
        if hasattr(index, "to_timestamp"):
            yearly = index.freqstr.startswith("Y")
            name, index = ("year", index.year) if yearly else (name, index.to_timestamp())
        columns.insert(0, Column(name, _plain(index.to_series())))
        timing = timing._replace(column=0) if timing.column is None and data.ndim == 1 else timing
    return tabulate(columns, timing._replace(from_file=False))


def from_mne(data: Any, units: Mapping[str, str] | None = None) -> Recording:
    """A Raw or an Evoked, in its SI units, or for voltages in ``units`` by channel."""
    if hasattr(data, "events"):
        raise InputError("Epochs are not one stretch of time. Give a Raw, or one epoch's array.")
    fs = float(data.info["sfreq"])

    def load(position: int) -> Signal:
        name = data.ch_names[position]
        values = data.get_data(picks=[position])[0]
        unit = _FIF_UNITS.get(int(data.info["chs"][position]["unit"]), "")
        wanted = (units or {}).get(name, "")
        if unit == "V" and wanted.lower() in _PER_VOLT:
            values, unit = values * _PER_VOLT[wanted.lower()], wanted
        notes = ["The file marks this channel as bad."] if name in data.info["bads"] else []
        return Signal(values, fs, start=start, name=name, unit=unit, notes=notes)

    continuous = hasattr(data, "n_times")
    start = 0.0 if continuous else float(data.times[0])
    duration = (data.n_times if continuous else len(data.times)) / fs
    channels = [Channel(name, partial(load, at), duration) for at, name in enumerate(data.ch_names)]
    if not continuous:
        return Recording(channels)
    marks = [
        Annotation(
            float(mark["onset"] - data.first_time),
            float(mark["duration"]),
            str(mark["description"]),
        )
        for mark in data.annotations
    ]
    began = data.info["meas_date"]
    origin = began.timestamp() + data.first_time if began else None
    return Recording(channels, annotations=marks, origin=origin)


def _tells_time(index: Any) -> bool:
    if hasattr(index, "to_timestamp") or index.dtype.kind in "Mm":
        return True
    named = isinstance(index.name, str) and clock_rank(index.name, "") > 0
    return named or (index.dtype.kind == "f" and index.is_monotonic_increasing)


def _label(name: Any) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _plain(series: Any) -> np.ndarray:
    """Floats, dates without a zone, or objects."""
    series = series.infer_objects()
    kind = series.dtype.kind
    if kind == "c":
        raise InputError(f"The column {series.name!r} is complex. Give its real part or magnitude.")
    if kind in "biuf":
        return series.to_numpy(float, na_value=np.nan, copy=True)
    if kind == "M" and series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    return series.to_numpy() if kind in "Mm" else series.to_numpy(object)
