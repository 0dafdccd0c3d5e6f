"""A table's columns, and rearrangements that leave one clock column and a column a channel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from noisydyn.core.tables import headings
from noisydyn.core.tables.grid import SHORT
from noisydyn.core.tables.stamps import DAY, FIRST_YEAR, LAST_YEAR, is_stamp

_GROUP = re.compile(r"\b(id|sensor|channel|type|device|variable|axis|subject|patient|stream)\b")
_NAMED_GROUP = re.compile(r"\b(sensor|channel|type|variable|axis|stream)\b")
_MOST_GROUPS = 64


class Column(NamedTuple):
    """``values`` are floats, dates or text. A column with a ``fault`` raises it when asked for."""

    name: str
    values: np.ndarray
    unit: str = ""
    notes: tuple[str, ...] = ()
    fault: str = ""

    @property
    def numeric(self) -> bool:
        """Whether the values are floats."""
        return self.values.dtype.kind == "f"


def with_calendar(columns: list[Column]) -> list[Column]:
    """Fold columns of years, months, days, hours and so on into one clock column."""
    parts = {
        at: part
        for at, column in enumerate(columns)
        if column.numeric and (part := headings.calendar_part(column.name))
    } or _bare_calendar(columns)
    fields = {part: columns[at].values for at, part in reversed(parts.items())}
    dated = {"year", "month"} <= set(fields)
    if not dated and not {"h", "min", "s"} <= set(fields):
        return columns
    if dated and "day" not in fields:
        clock = Column("year and month", fields["year"] + (fields["month"] - 1) / 12, "year")
    else:
        units = set(fields) & set(headings.SECONDS)
        seconds = np.zeros(len(columns[0].values))
        seconds += sum(fields[unit] * headings.SECONDS[unit] for unit in units)
        if dated:
            months = np.clip(12 * (fields["year"] - 1970) + fields["month"] - 1, -1e5, 1e5)
            days = months.astype(int).astype("M8[M]").astype("M8[D]").astype(int)
            seconds += DAY * (days + fields["day"] - 1) + 0 * months
        spans = np.rint(seconds * 1e6).astype("m8[us]")
        clock = Column("date and time", np.datetime64(0, "us") + spans if dated else spans)
    first = min(parts)
    return [
        clock if at == first else c
        for at, c in enumerate(columns)
        if at == first or at not in parts
    ]


def _bare_calendar(columns: list[Column]) -> dict[int, str]:
    """Leading columns without names that count years, months and maybe days."""
    parts: dict[int, str] = {}
    for column, part, low, high in zip(
        columns, headings.CALENDAR, (FIRST_YEAR, 1, 1), (LAST_YEAR, 12, 31), strict=False
    ):
        values = column.values[:5000]
        if column.name or not column.numeric or not np.isin(values, range(low, high + 1)).all():
            break
        if len(values) < 12 or (parts and np.mean(np.diff(values) >= 0) < 0.85):
            break
        parts[len(parts)] = part
    return parts


def interleaved(columns: Sequence[Column]) -> tuple[int, np.ndarray, list[str]] | None:
    """Where series take turns in the same columns: the column that tells them apart, each row's
    series, and their names.
    """
    import pandas as pd

    for at, column in enumerate(columns):
        name = headings.words(column.name)
        if len(column.values) < SHORT or (column.numeric and not _GROUP.search(name)):
            continue
        head, labels = pd.factorize(column.values[:1000])
        if not 2 <= len(labels) <= min(_MOST_GROUPS, len(head) / 20) or head.min() < 0:
            continue
        if is_stamp(str(labels[0])) or not _in_turns(head):
            continue
        codes, labels = pd.factorize(column.values)
        if len(labels) <= _MOST_GROUPS:
            # Other labels may name a person.
            shown = _NAMED_GROUP.search(name) and not column.numeric
            names = [str(label) if shown else f"#{k + 1}" for k, label in enumerate(labels)]
            return at, codes, names
    return None


def _in_turns(codes: np.ndarray) -> bool:
    """Whether each series comes round often and regularly, as a label drawn by chance does not."""
    if np.mean(np.diff(codes) != 0) < 0.25:
        return False
    waits = np.diff(np.flatnonzero(codes == np.argmin(np.bincount(codes))))
    return len(waits) > 5 and waits.std() < 0.45 * waits.mean()
