"""What a cell of a table holds, and a column of cells as numbers."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum

import numpy as np

from noisydyn.core.tables.columns import Column
from noisydyn.core.tables.stamps import is_stamp
from noisydyn.core.words import counted

COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]$|N/A$)|%|//|;|!|```)")
_MISSING = re.compile(
    r"(?i)|[-–—.?*]+|[-+]?nan|n[./]?a\.?|n\.?d\.?|null|none|<na>|missing|#\S+[!?]|#n/a"
)
_NUMBER = (
    r"(?i)[-+]?(({grouped}|\d+)({point}\d{digits})?|{point}\d+)([ed][-+]?\d+)?|[-+]?inf(inity)?"
)
_NUMBERS = {
    ".": re.compile(_NUMBER.format(point=r"\.", digits="*", grouped=r"\d{1,3}([,' ]\d{3})+")),
    ",": re.compile(_NUMBER.format(point=",", digits="+", grouped=r"\d{1,3}([.' ]\d{3})+")),
}
_TRUTH = {"true": "1", "false": "0"}

Lines = range | np.ndarray


class Kind(Enum):
    """A ``VALUE`` is a number, a date or a time."""

    EMPTY = 0
    MISSING = 1
    VALUE = 2
    TEXT = 3


def kind_of(cell: str) -> Kind:
    """What the cell holds, with either decimal mark."""
    cell = _plain(cell)
    if not cell:
        return Kind.EMPTY
    number = _signed(cell)
    if _NUMBERS["."].fullmatch(number) or _NUMBERS[","].fullmatch(number) or is_stamp(cell):
        return Kind.VALUE
    return Kind.MISSING if _MISSING.fullmatch(cell) else Kind.TEXT


def decimal_mark(cells: Sequence[str], usual: str) -> str:
    """The mark that more of the cells need, or ``usual`` if they would do with either."""
    need = {
        mark: sum(
            mark in cell and bool(pattern.fullmatch(cell)) and not is_grouped(cell)
            for cell in cells
        )
        for mark, pattern in _NUMBERS.items()
    }
    return usual if need["."] == need[","] else max(need, key=need.__getitem__)


def is_grouped(cell: str) -> bool:
    """Whether the cell is like 1,234 or 1.234, where the mark may only group the digits."""
    return bool(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell))


def to_column(name: str, unit: str, cells: np.ndarray, decimal: str, lines: Lines) -> Column:
    """Numbers where the cells are numbers, else the cells. ``lines`` number them for messages."""
    import pandas as pd

    if cells.dtype.kind != "O":
        return Column(name, cells, unit)
    some = cells[:: len(cells) // 200 + 1]
    some = some[pd.notna(some)] if pd.notna(some).sum() > 20 else cells[pd.notna(cells)][:200]
    if suffix := _shared_suffix(some):
        bare = [
            cell.strip().removesuffix(suffix) if isinstance(cell, str) else cell for cell in cells
        ]
        unit = unit or suffix.strip(" ;,")
        return to_column(name, unit, np.array(bare, object), decimal, lines)
    decimal = decimal_mark([_plain(cell) for cell in some if isinstance(cell, str)], decimal)
    sample = [_plain(cell) if isinstance(cell, str) else _stand_in(cell) for cell in some]
    sample = [cell for cell in sample if not _MISSING.fullmatch(cell)]
    if sum(_number(cell, decimal) is not None for cell in sample) < len(sample) / 2:
        return Column(name, cells, unit)
    values = np.array(pd.to_numeric(cells, errors="coerce"), dtype=float)
    present = np.flatnonzero(pd.notna(cells))
    redo = np.isnan(values[present])
    if decimal == ",":  # pandas would take 1.234 for a fraction
        redo |= np.array([isinstance(cell, str) and "." in cell for cell in cells[present]], bool)
    bad = []
    for row in present[redo]:
        cell = _plain(str(cells[row]))
        if (number := _number(cell, decimal)) is not None:
            values[row] = number
        elif not _MISSING.fullmatch(cell):
            bad.append(row)
    return _with_findings(Column(name, values, unit), cells, bad, lines)


def _with_findings(column: Column, cells: np.ndarray, bad: list[int], lines: Lines) -> Column:
    """A word is a missing sample, and so is a rare garbled number. Frequent ones are a fault."""
    garbled = [row for row in bad if re.search(r"\d", str(cells[row]))]
    if len(garbled) > len(cells) / 500:
        cell, line = str(cells[garbled[0]])[:20], lines[garbled[0]]
        fault = f"{cell!r} in line {line:,} is not a number. Correct it, or leave the cell empty."
        return column._replace(fault=fault)
    if bad:
        where = f"{counted(len(bad), 'cell')}, first in line {lines[bad[0]]:,}"
        note = f"Text stands for a number in {where}, and is taken as missing."
        return column._replace(notes=(note,))
    return column


def _shared_suffix(cells: np.ndarray) -> str:
    """The unit or terminator that follows the number in every cell, as in 12 mV."""
    found = [
        re.fullmatch(r"[-+]?[\d.,]*\d( ?[^-\d\s][^\d\s]{0,7})", str(cell).strip()) for cell in cells
    ]
    suffixes = {match[1] if match else "" for match in found}
    return suffixes.pop() if len(suffixes) == 1 and isinstance(cells[0], str) else ""


def _stand_in(cell: object) -> str:
    """Text of the same kind as a cell that is a number or a date already."""
    return "0" if isinstance(cell, int | float) else str(cell)


def _number(cell: str, decimal: str) -> float | None:
    cell = _signed(_TRUTH.get(cell.lower(), cell))
    if not _NUMBERS[decimal].fullmatch(cell):
        return None
    digits = re.sub("[,' ]" if decimal == "." else "[.' ]", "", cell)
    return float(digits.replace(",", ".").lower().replace("d", "e"))


def _signed(cell: str) -> str:
    """With a leading minus, where accounting formats write (1.5) or 1.5-."""
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", cell) if cell.endswith(("-", ")")) else cell


def _plain(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    return cell.strip()
