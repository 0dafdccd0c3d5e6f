"""Users' times, which may be dates, as numbers."""

import datetime
import math
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array, Data


def first_date(t: Data) -> Any:
    """The earliest of the times if they are dates, and otherwise None."""
    return _dates(t).min() if _kind(t) == "M" else None


def as_times(t: Data, origin: Any = None, what: str = "The times") -> Array:
    """A flat array of finite times. Dates count in days from ``origin``, and so do durations."""
    kind = _kind(t)
    if kind == "M" and origin is None:
        raise InputError(f"{what} can't be dates where the data's times are numbers. Give numbers.")
    if kind in "Mm":
        spans = _dates(t) - origin if kind == "M" else np.asarray(t, dtype="timedelta64[us]")
        t = spans / np.timedelta64(1, "D")
    times = as_floats(np.atleast_1d(t), what)
    if times.ndim != 1 or not times.size or not np.isfinite(times).all():
        raise InputError(f"{what} must be a flat series without missing or infinite values.")
    return times


def as_start(t0: Any, origin: Any, default: float) -> float:
    """The time of the initial values, which the caller may have left out."""
    return default if t0 is None else float(as_times(t0, origin, "t0")[0])


def typical_interval(times: Array) -> float:
    """The median step from one of the sorted times to the next; NaN if all are the same."""
    spans = np.diff(times)
    return float(np.median(spans[spans > 0])) if spans.any() else math.nan


def counts_days(t: Data) -> bool:
    """Whether the times are dates or durations."""
    return _kind(t) in "Mm"


def _kind(t: Data) -> str:
    """NumPy's letter for the type: "M" for dates and "m" for durations."""
    try:
        raw = np.asarray(t)
    except ValueError:
        return "O"
    first = raw.flat[0] if raw.size else None
    if isinstance(first, datetime.date):
        return "M"
    return "m" if isinstance(first, datetime.timedelta) else raw.dtype.kind


def _dates(t: Data) -> Any:
    import pandas as pd

    return pd.to_datetime(np.ravel(t), utc=True).tz_localize(None).to_numpy("datetime64[us]")
