"""Dates and times of day, as text or as objects, in seconds."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np

from noisydyn.core.arrays import without_gaps
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array

DAY = 86_400.0
FIRST_YEAR, LAST_YEAR = 1500, 2110  # bare numbers between these may be calendar years
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_TIME = r"(\d{1,4}):(\d\d?)(?::(\d\d?))?(?:([.,:_ ])(\d+))?\s*(?:([ap])\.?m\.?)?"
_ZONE = r"\s*(?:z|utc|gmt|[a-z]{1,3}[sd]?t)?\s*(?:([+-]\d\d?):?(\d\d)?)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}[-/]\d\d|\d\d?/\d{4}"
    r"|(?:\d\d?[-/. ]{1,2})?[a-z]{3,9}[-/., ]{1,2}(?:\d\d?[-/, ]{1,2})?\d{4}"
    r"|\d\d?[-/ ][a-z]{3}[-/ ]\d\d"
)
_STAMP = re.compile(rf"(?i)^['\[]?({_DATE})?(?:[t_, ]{{0,3}}{_TIME}{_ZONE})?['\]]?$")
_MONTH = re.compile(r"(?i)^[^a-z]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_UNAMBIGUOUS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %m", "%m %Y", "%b %Y")


class Stamps(NamedTuple):
    """Seconds since 1970 for a date, and since midnight for a time. NaN where there is none."""

    seconds: Array
    kind: Literal["date", "time"]


def is_stamp(text: str) -> bool:
    """Whether a cell spells a date, a time of day or both."""
    found = _STAMP.match(text) if len(text) < 60 else None
    if not found or not (found[1] or found[2]):
        return False
    return not re.search("(?i)[a-z]", found[1] or "") or bool(_MONTH.match(found[1]))


def in_seconds(values: np.ndarray) -> Array:
    """NumPy's dates in seconds since 1970, or its durations in seconds."""
    zero = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
    return (values - zero) / np.timedelta64(1, "s")


def as_stamps(values: np.ndarray) -> Stamps | None:
    """The column in seconds, or None if it holds neither dates nor times."""
    import pandas as pd

    if values.dtype.kind in "Mm":
        return Stamps(in_seconds(values), "date" if values.dtype.kind == "M" else "time")
    sample = [str(cell).strip() for cell in values[:2000][pd.notna(values[:2000])][:50]]
    if sum(map(is_stamp, sample)) <= len(sample) / 2:
        return None
    text = pd.Series(values, dtype=object, copy=False)
    if ISO_DATE.match(sample[0]):
        moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce", cache=False)
        if not moments.hasnans or moments.count() >= 0.99 * text.count():
            return as_stamps(moments.dt.tz_localize(None).to_numpy())
    parts = text.astype(str).str.strip().str.extract(_STAMP)
    dated = parts[0].notna().any()
    seconds = _time_of_day(parts, dated)
    if not dated:
        return Stamps(seconds, "time")
    return Stamps(_with_dates(parts[0], np.nan_to_num(seconds)), "date")


def _time_of_day(parts: Any, dated: bool) -> Array:
    first, second, third, zone, zone_minutes = (
        parts[at].astype(float).to_numpy() for at in (1, 2, 3, 7, 8)
    )
    digits = parts[5].fillna("")
    places = digits.str.len().to_numpy(float)
    if parts[4].isin([":", "_", " "]).any():
        places = places.max()  # a field of its own counts milliseconds, with or without zeros
    fraction = parts[5].astype(float).fillna(0).to_numpy() / 10**places
    if not dated and np.isnan(third).all() and fraction.any():
        return 60 * first + second + fraction
    half = parts[6].fillna("").str.lower().to_numpy(object)
    hours = np.where(half == "", first, first % 12 + 12 * (half == "p"))
    ahead = np.nan_to_num(zone + np.copysign(np.nan_to_num(zone_minutes), zone) / 60)
    return 3600 * (hours - ahead) + 60 * second + np.nan_to_num(third) + fraction


def _with_dates(dates: Any, time_of_day: Array) -> Array:
    """Add the dates, in whichever order of day and month makes sense of the whole column."""
    import pandas as pd

    codes, unique = pd.factorize(dates)
    fields = unique.str.replace(r"[-/., ]+", " ", regex=True)
    fields = fields.str.replace(r"([A-Za-z]{3})[A-Za-z]+", r"\1", regex=True)
    forms = [*_UNAMBIGUOUS, "%d %m %Y", "%d %m %y"]
    if "." not in unique[0]:
        forms += ["%m %d %Y", "%m %d %y"]
    days = [pd.to_datetime(fields, format=form, errors="coerce").to_numpy() for form in forms]
    days = [in_seconds(each) for each in days]
    most = max(np.isfinite(each).sum() for each in days)
    if most == 0:
        return np.full(len(codes), np.nan)
    readings = [
        np.r_[each, np.nan][codes] + time_of_day for each in days if np.isfinite(each).sum() == most
    ]
    best, *others = sorted(readings, key=_roughness)
    for other in others:
        shifts = without_gaps(other - best)
        differs = len(shifts) > 0 and np.ptp(shifts) > 1
        if differs and _roughness(other) < 3 * _roughness(best):
            raise InputError(
                "The dates can be read as day/month or as month/day, with different time steps. "
                "Write them as 2024-01-31."
            )
    return best


def _roughness(seconds: Array) -> float:
    """The largest step over the usual one, and far more where the order is broken."""
    steps = np.diff(seconds[np.isfinite(seconds)])
    steps = steps[steps != 0]
    if len(steps) == 0:
        return 1.0
    broken = steps.min() < 0 < steps.max()
    return float(np.abs(steps).max() / np.median(np.abs(steps)) * (1e6 if broken else 1))
