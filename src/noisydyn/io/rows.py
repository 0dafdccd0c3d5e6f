"""From the cells below a header to a recording, for text files and spreadsheets alike."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.tables.assembly import tabulate
from noisydyn.core.tables.clock import Timing
from noisydyn.core.tables.columns import Column
from noisydyn.core.tables.stamps import is_stamp
from noisydyn.core.types import Array
from noisydyn.io.cells import COMMENT, Kind, kind_of, to_column
from noisydyn.io.layout import Layout, find_decimal, row_layout
from noisydyn.io.limits import check_size

_SUMMARY = re.compile(r"(?i)\W*(totals?|sum|summe|mean|average|avg|median|min|max|st\.?d\w*|sd)\b")
_FOOTER = 50  # the most rows that are searched for one


def from_rows(rows: Sequence[Sequence[Any]], timing: Timing) -> Recording:
    """Equally long rows of numbers, dates and text, with their header."""
    head = [[str(cell).strip() for cell in row] for row in rows[:1000]]
    layout = row_layout(head, ["\t".join(row) for row in head])
    check_size(channels=len(layout.names))
    # Only cells of text have a decimal mark. Whole numbers beside them may hint at thousands.
    typed = [list(map(_as_typed, row)) for row in rows[layout.first : layout.first + 200]]
    layout = layout._replace(decimal=find_decimal(typed, ";"))
    cells = np.array(rows[layout.first :], dtype=object)
    cells[cells == ""] = None
    return from_cells(list(cells.T), layout, timing)


def _as_typed(cell: Any) -> str:
    whole = isinstance(cell, int | float) and cell % 1 == 0
    return f"{cell:.0f}" if whole else cell.strip() if isinstance(cell, str) else ""


def from_cells(cells: list[np.ndarray], layout: Layout, timing: Timing) -> Recording:
    """The columns of ``cells``, which begin at the layout's first row of data."""
    rows = _sample_rows(cells, layout)
    top = layout.first + 1
    lines = range(top, top + len(cells[0]))[rows] if isinstance(rows, slice) else rows + top
    if len(lines) == 0:
        raise InputError("The table has no rows of data. Export the recording again.")
    extra = [""] * len(cells)
    columns = [
        to_column(name, unit, column[rows], layout.decimal, lines)
        for column, name, unit in zip(
            cells, layout.names + extra, layout.units + extra, strict=False
        )
    ]
    # A line that was garbled into more cells than the others makes no channel.
    columns[1:] = [column for column in columns[1:] if not _is_stray(column)]
    notes = [*layout.notes]
    if (series := _unwrapped(columns)) is not None:
        notes += ["The lines hold consecutive values of one channel, and were read row by row."]
        columns = [Column("", series)]
    return tabulate(columns, timing._replace(rates=layout.rates), notes)


def _sample_rows(cells: list[np.ndarray], layout: Layout) -> slice | np.ndarray:
    """All rows but comments, repeated headers and the footer. An empty row is a missing sample."""
    import pandas as pd

    empty = np.ones(len(cells[0]), bool)
    for column in sorted(cells, key=lambda column: column.dtype.hasobject):
        if empty.any():
            empty &= pd.isna(column)
    stop = len(empty) - int(np.argmin(empty[::-1])) if not empty.all() else 0
    keep = np.ones(stop, bool)
    if stop > 4 and empty[1:stop:2].all():
        keep[1::2] = False  # double spacing, as doubled line ends leave
    # Dates are always text, so among them a comment shows by the numbers that it lacks.
    whole = cells[-1].dtype.kind == "f" and not np.isnan(cells[-1]).any()
    if cells[0].dtype.kind == "O" and not (whole and is_stamp(str(cells[0][0]))):
        name = layout.names[0]
        initials = cells[0][:stop].astype("U1")
        for row in np.flatnonzero(np.isin(initials, [*"#%/;!`", name[:1] or "#"])):
            cell = str(cells[0][row])
            keep[row] &= not (COMMENT.match(cell) or cell == name)
    for last in range(stop - 1, max(stop - _FOOTER, 0), -1):
        if keep[last] and not _is_footer([column[last] for column in cells], cells[0][0]):
            break
        stop = last
    return slice(stop) if keep[:stop].all() else np.flatnonzero(keep[:stop])


def _is_footer(row: list[Any], top: Any) -> bool:
    """Whether the row has no values, or a word where the first row has a number or a time."""
    kinds = [Kind.EMPTY if cell is None or cell != cell else kind_of(str(cell)) for cell in row]
    if Kind.VALUE not in kinds:
        return True
    worded = kind_of(str(top)) is Kind.VALUE and not re.search(r"^\W*\d", str(row[0]))
    return kinds[0] is Kind.TEXT and (worded or bool(_SUMMARY.match(str(row[0]))))


def _is_stray(column: Column) -> bool:
    if column.name or not column.numeric or not np.isnan(column.values[-1]):
        return False
    return bool(0 < count_valid(column.values) < len(column.values) / 100)


@np.errstate(all="ignore")
def _unwrapped(columns: list[Column]) -> Array | None:
    """The one series that the lines hold, if they run on into each other.

    Then each value differs from the next alike in every column, from a line's end to the next
    line's start too. Channels side by side show no such thing.
    """
    if any(not column.numeric or column.fault for column in columns):
        return None
    if any(column.name for column in columns):
        return None
    filled = [column.values for column in columns if not np.isnan(column.values[:1000]).all()]
    if len(filled) < 2 or len(filled[0]) < 8:
        return None
    head = np.column_stack([values[:5000] for values in filled]).ravel()
    width, size = len(filled), np.nanmax(np.abs(head))
    if not 0 < size < np.inf:
        return None

    def distance(lag: int, phase: int | None = None) -> float:
        changes = np.abs(head[lag:] - head[:-lag])
        changes = changes if phase is None else changes[phase::width]
        return float(np.nansum(changes / size) / max(count_valid(changes), 1))

    nexts = [distance(1, phase) for phase in range(width)]
    chance = np.sqrt(width / len(head))
    if max(nexts) > min(nexts) * (1.1 + 7 * chance):
        return None
    last = np.array([values[-1] for values in filled])
    cut = bool(np.isnan(last[-1]))
    others = [distance(lag) for lag in ((2, width) if cut else (width,))]
    ratio = max(others) / max(distance(1), 1e-300)
    if not (
        ratio > 1.05 + chance or (cut and others[0] < (0.9 - chance) * distance(1) and width > 2)
    ):
        return None
    series = np.column_stack(filled).ravel()
    return series[: len(series) - int(np.argmin(np.isnan(last[::-1])))]
