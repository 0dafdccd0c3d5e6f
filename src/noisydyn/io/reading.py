"""Opening a recording."""

from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.door import as_channels
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal


def read(source: Any, *, fs: float | None = None, channel: Any = None) -> Recording:
    """Open text columns, a CSV file with a time column, or a .npy file."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {source}. Check the path.")
    data = np.load(path, allow_pickle=False) if path.suffix == ".npy" else _table(path)
    recording = Recording(as_channels(data, fs=fs))
    if channel is None:
        return recording
    return recording[channel if isinstance(channel, list | tuple) else [channel]]


def _table(path: Path) -> Any:
    import pandas as pd

    try:
        words = path.read_text("latin-1").split()
        return np.array(words, dtype=float)
    except ValueError:
        table = pd.read_csv(path, comment="#", skipinitialspace=True, encoding="latin-1")
    table = table.drop(columns="rownames", errors="ignore")
    name = table.columns[0].lower()
    clock: dict[str, Any] = {}
    if name.startswith(("time", "year", "date")) or name == "t":
        times, unit = table.pop(table.columns[0]), "s"
        if name == "date":
            times, unit = (pd.to_datetime(times) - pd.to_datetime(times[0])).dt.days, "day"
        steps = np.diff(times)
        if times[0] > 1000 and np.all(steps == 1):
            unit = "year"
        even = np.ptp(steps) < 0.1 * steps.mean()
        clock = {"fs": 1 / steps.mean(), "start": times[0]} if even else {"times": times}
        clock["time_unit"] = unit
    return [Signal(column, name=name, **clock) for name, column in table.items()]
