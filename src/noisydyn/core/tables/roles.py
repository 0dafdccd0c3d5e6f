"""Which of a table's columns are clocks, which counters, and which channels."""

import re
from collections.abc import Sequence

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import match_name
from noisydyn.core.tables import headings
from noisydyn.core.tables.clock import Clock, Timing
from noisydyn.core.tables.columns import Column
from noisydyn.core.tables.grid import SHORT
from noisydyn.core.tables.jitter import SAMPLE
from noisydyn.core.tables.stamps import DAY, FIRST_YEAR, LAST_YEAR, Stamps, as_stamps
from noisydyn.core.tables.ticks import looks_like_epoch, numeric_clock, stamped_clock
from noisydyn.core.types import Array
from noisydyn.core.words import listing

_MARKS = re.compile(
    r"\b(event|marker|comment|annotation|label|stage|activity|condition|element|tag|trigger)s?\b"
)


class Roles:
    """The positions of the ``channels`` and text ``marks``, each channel's clock, and a counter."""

    def __init__(self, columns: Sequence[Column], timing: Timing) -> None:
        self.columns, self.timing = columns, timing
        self.ranks = [_rank(column, at) for at, column in enumerate(columns)]
        text = [at for at, column in enumerate(columns) if not column.numeric]
        self.stamps = {at: stamps for at in text if (stamps := as_stamps(columns[at].values))}
        self.text = [at for at in text if at not in self.stamps]
        self.marks = [at for at in self.text if _holds_marks(columns[at], at == len(columns) - 1)]
        numeric = [at for at, column in enumerate(columns) if _holds_numbers(column)]
        found = self._clocks(numeric)
        free = [at for at in numeric if at not in found and not self._idle_clock(at)]
        counters = [at for at in free if self._counts(at, timing.from_file and at == numeric[0])]
        self.channels = [at for at in free if at not in counters] or [
            at for at in free[-1:] if not headings.is_counter_name(columns[at].name)
        ]
        counters = [at for at in counters if at not in self.channels]
        self.counter = columns[counters[0]].values if counters else None
        self.clocks = self._assign(found) if found and self.channels and not timing.ignored else {}

    def _clocks(self, numeric: list[int]) -> list[int]:
        """The columns that tell time, the best first."""
        self._join_date_and_time()
        named = [at for at in numeric if self.ranks[at] and _runs_on(self.columns[at].values)]
        sure = [at for at in named if self.ranks[at] == 2]
        sure += [at for at, stamps in self.stamps.items() if _runs_on(stamps.seconds)]
        by_shape = self.timing.from_file and len(numeric) > 1
        if by_shape:
            sure += [at for at in numeric if not self.columns[at].name and self._is_epoch(at)]
        # A heading such as t or day may name a variable, so it counts only where none is surer.
        stem = [re.sub(r"[\W\d]", "", self.columns[at].name) for at in named]
        unsure = [at for at, name in zip(named, stem, strict=True) if name == stem[0]]
        found = sure + [at for at in named if at not in sure and self._follows(at, sure)] or unsure
        if not found and by_shape:
            counted = len(numeric) > 2 and self._counts(numeric[0], leading=True)
            found = [at for at in numeric[: 1 + counted] if self._is_axis(at)][:1]
        found.sort(key=self._merit, reverse=True)
        if self.timing.column is None or self.timing.ignored:
            return found
        chosen = self._chosen(numeric)
        return [chosen, *(at for at in sure if at != chosen)]

    def _join_date_and_time(self) -> None:
        kinds = {stamps.kind: at for at, stamps in reversed(self.stamps.items())}
        if len(kinds) == 2 and not (self.stamps[kinds["date"]].seconds % DAY > 0).any():
            seconds = self.stamps.pop(kinds["time"]).seconds + self.stamps[kinds["date"]].seconds
            self.stamps[kinds["date"]] = Stamps(seconds, "date")

    def _chosen(self, numeric: list[int]) -> int:
        key, names = str(self.timing.column), [column.name for column in self.columns]
        at = match_name(key, names)
        if at is None or at not in (*numeric, *self.stamps) or not _finite(self._ticks(at)).size:
            raise InputError(
                f"There is no column {key!r} that can be the clock. Give a position from 0, or "
                f"one of the names: {listing([name for name in names if name])}."
            )
        return at

    def _ticks(self, at: int) -> Array:
        return self.stamps[at].seconds if at in self.stamps else self.columns[at].values

    def _merit(self, at: int) -> tuple[float, bool, int]:
        """A clock is better for telling more rows apart, then for having a known unit."""
        ticks, column = self._ticks(at), self.columns[at]
        moving = np.count_nonzero(np.diff(_finite(ticks[:2000]))) / min(len(ticks), 2000)
        known = at in self.stamps or bool(headings.clock_unit(column.name, column.unit))
        return round(moving, 1), known, -at

    def _follows(self, at: int, clocks: list[int]) -> bool:
        """Whether the column keeps pace with a clock, and so is one."""
        if not clocks:
            return False
        own, other = np.diff(self._ticks(at)[:200]), np.diff(self._ticks(clocks[0])[:200])
        ratios = _finite(own[other != 0] / other[other != 0])
        return len(ratios) > 0 and np.ptp(ratios) < 0.01 * abs(ratios.mean())

    def _is_epoch(self, at: int) -> bool:
        values = self.columns[at].values
        return _runs_on(values, 0.98) and looks_like_epoch(values)

    def _is_axis(self, at: int) -> bool:
        """Whether a first column without a telling heading advances as only a clock does."""
        column = self.columns[at]
        values = _finite(column.values)
        steps = np.diff(values[:5000])
        if len(steps) < 3 or headings.is_counter_name(column.name) or not _runs_on(values, 0.995):
            return False
        usual = np.median(steps)
        if usual == 1 and not (values[:5000] % 1).any() and not self.timing.unit:
            return bool(FIRST_YEAR <= values[0] <= values[-1] <= LAST_YEAR)  # or else a counter
        if column.name:
            return bool(np.quantile(np.abs(steps - usual), 0.8) < 0.02 * abs(usual))
        paces = np.abs([part.mean() for part in np.array_split(steps, 3)])
        return bool(paces.max() < 1.5 * paces.min() or (len(values) < SHORT and steps.min() > 0))

    def _idle_clock(self, at: int) -> bool:
        """Whether this is a clock that was left empty or never moves."""
        if self.ranks[at] < 2 and not headings.calendar_part(self.columns[at].name):
            return False
        values = _finite(self.columns[at].values)
        return len(values) == 0 or values.min() == values.max()

    def _counts(self, at: int, leading: bool) -> bool:
        column = self.columns[at]
        values = _finite(column.values[:5000])
        steps = np.diff(values)
        if len(steps) == 0 or (values % 1).any():
            return False
        named = headings.is_counter_name(column.name) and not column.unit
        if named and len(headings.words(column.name)) > 1 and _runs_on(values, 0.75):
            moves = steps[steps != 0]
            return bool(np.mean(moves == np.median(moves)) > 0.7)
        wraps = len(steps) >= SHORT and steps.min() < -2
        return bool((named or leading or wraps) and np.mean(steps == 1) > 0.8)

    def _assign(self, found: list[int]) -> dict[int, Clock]:
        """Where clocks and channels alternate, each channel takes the clock on its left."""
        left = {at: max((c for c in found if c < at), default=-1) for at in self.channels}
        if self.timing.column is not None or -1 in left.values() or len(set(left.values())) == 1:
            left = dict.fromkeys(self.channels, found[0])
        clocks = {at: self._clock(at) for at in set(left.values())}
        return {at: clocks[left[at]] for at in self.channels}

    def _clock(self, at: int) -> Clock:
        column = self.columns[at]
        if column.fault:
            raise InputError(column.fault)
        if at in self.stamps:
            clock = stamped_clock(self.stamps[at])
        else:
            endless = np.isinf(column.values)
            ticks = np.where(endless, np.nan, column.values) if endless.any() else column.values
            clock = numeric_clock(ticks, column.name, column.unit, self.timing)
        where = repr(column.name) if column.name else f"in position {at}"
        return clock._replace(notes=(f"The clock is the column {where}.", *clock.notes))


def _rank(column: Column, position: int) -> int:
    rank = headings.clock_rank(column.name, column.unit)
    temperature = position > 0 and rank == 1 and re.match(r"T(?![A-Za-z])", column.name)
    return 0 if temperature else rank


def _holds_numbers(column: Column) -> bool:
    return column.numeric and bool(column.name or not np.isnan(column.values).all())


def _holds_marks(column: Column, last: bool) -> bool:
    """Whether the text marks events. Other text, which may name a person, is not kept."""
    if column.name:
        return bool(_MARKS.search(headings.words(column.name)))
    head = column.values[:1000]
    return last and sum(isinstance(cell, str) for cell in head) < len(head) / 4


def _runs_on(values: Array, share: float = 0.8) -> bool:
    """Whether the values move, and at least ``share`` of their moves go the same way."""
    head = _finite(values[:SAMPLE])
    steps = np.diff(head if len(head) > 1 and np.ptp(head) else _finite(values))
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(up, down) >= max(share * (up + down), 1))


def _finite(values: Array) -> Array:
    return values[np.isfinite(values)]
