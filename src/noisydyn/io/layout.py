"""Where a table's samples begin and how its lines are split, from the head of the file."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from noisydyn.core.errors import InputError
from noisydyn.core.tables.headings import SYMBOL
from noisydyn.io.cells import COMMENT, Kind, decimal_mark, is_grouped, kind_of
from noisydyn.io.preamble import Row, filled_width, headings_of, stated_rates

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_BODY = 40  # rows from the end of the head, which show what a row of data is like
_TYPED_UNIT = re.compile(rf"(?<=\d) {SYMBOL}$")  # as in 12 mV, whose space is no separator
_NO_NUMBERS = "The file holds no table of numbers. Export the recording as CSV, a sample a row."


class Layout(NamedTuple):
    """Data begin at row ``first``. There is a name and a unit, maybe empty, for each column."""

    first: int
    names: list[str]
    units: list[str]
    rates: list[float]
    decimal: str
    separator: str
    notes: list[str]


def text_layout(lines: Sequence[str]) -> Layout:
    """The layout of a text file that begins with ``lines``, which have no line ends."""
    told = re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0]) if lines else None
    if told and told[1] != '"':
        lines, separator = ["", *lines[1:]], told[1]
    else:
        separator = find_separator(lines)
    return row_layout([split(line, separator) for line in lines], lines, separator)


def find_separator(lines: Sequence[str]) -> str:
    """The first usual separator that turns about as much of the text into values as any does."""
    body = _body(lines)
    splits = {mark: [split(line[:5000], mark) for line in body] for mark in _SEPARATORS}
    scores = {mark: _value_share(rows) for mark, rows in splits.items()}
    for mark, rows in splits.items():
        divides = sum(len(row) > 1 for row in rows) > len(rows) / 2
        if divides and scores[mark] >= 0.75 * max(scores.values()):
            return "\t" if mark == "," and _is_one_column(lines, body) else mark
    return "\t"


def split(line: str, separator: str) -> Row:
    """The cells of one line."""
    if '"' not in line:
        cells = line.split() if separator == SPACES else line.split(separator)
        return [cell.strip() for cell in cells]
    line = line.replace("\t", " ").strip() if separator == SPACES else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except (csv.Error, ValueError):
        cells = [line]
    return [cell.strip() for cell in cells]


def row_layout(rows: Sequence[Row], lines: Sequence[str], separator: str = "") -> Layout:
    """The layout of rows that are already split. ``lines`` are the same rows as text."""
    kinds = _Kinds(rows)
    first = kinds.first_data_row()
    first, rates = _past_bare_facts(rows, first)
    data = [row for row in rows[first:] if any(row)]
    width = max(map(filled_width, data[:_BODY] + data[-_BODY:]), default=0)
    names, units, notes = headings_of(rows[:first], lines, kinds.valued, width, separator)
    decimal = find_decimal(data, separator) if separator else "."
    padding = [""] * (max(map(len, data), default=0) - len(names))
    rates = rates or stated_rates(rows[:first])
    return Layout(first, names + padding, units + padding, rates, decimal, separator, notes)


def _body(lines: Sequence[str]) -> list[str]:
    """The last lines that are made mostly of figures, or failing that hold any."""
    lines = [line for line in lines if not COMMENT.match(line) or line.startswith(";")]
    body: list[str] = []
    for line in reversed(lines):
        figures = sum(map(str.isdigit, line[:200]))
        if figures and figures >= sum(map(str.isalpha, line[:200])) and len(body) < _BODY:
            body.append(line)
        elif len(body) == _BODY:
            break
    return body or [line for line in lines[-_BODY:] if any(map(str.isdigit, line))]


def _value_share(rows: list[Row]) -> float:
    cells = [_TYPED_UNIT.sub("", cell) for row in rows for cell in row]
    values = sum(len(cell) for cell in cells if kind_of(cell) is Kind.VALUE)
    return values / max(sum(map(len, cells)), 1)


def _is_one_column(lines: Sequence[str], body: list[str]) -> bool:
    """Whether lines like 12,5 are one number with a decimal comma, rather than two."""
    if not all(re.fullmatch(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?", line.strip()) for line in body):
        return False
    headings = [line for line in lines if re.search(r"[^\W\deE]", line) and not COMMENT.match(line)]
    if headings and "," in headings[-1]:
        return False
    if headings or any(re.search(r",0\d|^-0,|^[^,]*$|[eE]", line.strip()) for line in body):
        return True
    wholes, fractions = zip(*(line.strip().split(",") for line in body), strict=True)
    counts = [float(whole) for whole in wholes]
    if len(set(counts)) == len(counts) and counts == sorted(counts, reverse=True):
        return False  # a clock or counter; the body is in reverse order
    if max(map(len, fractions)) > 1 and any(part != "0" and part[-1] == "0" for part in fractions):
        return False
    raise InputError(
        f"Lines such as {body[-1].strip()[:20]!r} may be one number with a decimal comma, or two "
        "numbers. Add a first line with a name for each column."
    )


def find_decimal(data: list[Row], separator: str) -> str:
    """The decimal mark. Raises if 1,234 may be one and a bit, or over a thousand."""
    cells = [cell for row in data[:_BODY] + data[-_BODY:] for cell in row[:200]]
    marks = {mark for cell in cells if is_grouped(cell) for mark in ".," if mark in cell}
    usual = "," if marks == {","} and separator != "," else "."
    if (needed := decimal_mark(cells, "")) or separator == ",":
        return needed or usual
    for column in zip(*data[:200], strict=False):
        grouped = [cell for cell in column if is_grouped(cell)]
        hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in column)
        if grouped and hundreds and all(len(cell) < 7 or "," in cell for cell in grouped):
            raise InputError(
                f"{grouped[0]!r} may have a decimal mark or a thousands separator. "
                "Save the file again without thousands separators."
            )
    return usual


class _Kinds:
    """Tells rows of data from the rest, by the columns that hold values further down."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        body: list[list[Kind]] = []
        for row in reversed(rows):
            if len(body) < _BODY and Kind.VALUE in (kinds := self._of(row)):
                body.append(kinds)
        if not body:
            raise InputError(_NO_NUMBERS)
        # A short table's head is mostly preamble, so the most frequent pattern stands for it.
        counts = [kinds.count(Kind.VALUE) for kinds in body]
        self.usual = max(set(counts), key=lambda count: (counts.count(count) * count, count))
        self.fewest = sorted(counts)[len(counts) // 4] if len(body) == _BODY else self.usual
        body = [kinds for kinds in body if 2 * kinds.count(Kind.VALUE) >= self.fewest]
        self.valued = [
            at
            for at in range(max(map(len, body)))
            if _tally(body, at, Kind.VALUE) > _tally(body, at, Kind.TEXT)
        ]

    def first_data_row(self) -> int:
        """The first row that is like the data and has no header soon after it."""
        for at, row in enumerate(self.rows):
            if self._is_data(row, self._next(at)) and not self._header_follows(at):
                return at
        raise InputError(_NO_NUMBERS)

    def _of(self, row: Row) -> list[Kind]:
        if row and row[0] and COMMENT.match(row[0]):
            return [Kind.TEXT] * len(row)
        return [kind_of(cell) for cell in row[:2000]]

    def _valued(self, row: Row) -> list[Kind]:
        kinds = self._of(row)
        return [kinds[at] if at < len(kinds) else Kind.EMPTY for at in self.valued]

    def _next(self, at: int) -> Row:
        return self.rows[at + 1] if at + 1 < len(self.rows) else []

    def _is_data(self, row: Row, following: Row) -> bool:
        kinds = self._valued(row)
        values, texts = kinds.count(Kind.VALUE), kinds.count(Kind.TEXT)
        if not values:  # a row of NaN is a sample, and a row of dashes is decoration
            return not texts and any(cell.lower() in ("nan", "na", "n/a", "#n/a") for cell in row)
        if texts:
            garbled = kinds[0] is Kind.TEXT and re.search(r"\d", row[self.valued[0]]) is not None
            return texts == 1 and (kinds[0] is Kind.VALUE or (garbled and values == len(kinds) - 1))
        partial = kinds[0] is Kind.VALUE or 2 * values == self.fewest
        return 2 * values > self.fewest or (partial and len(row) == len(following))

    def _header_follows(self, at: int) -> bool:
        for row in self.rows[at + 1 : at + 12]:
            texts = self._valued(row).count(Kind.TEXT)
            if texts > max(1, len(self.valued) / 2) and not COMMENT.match(row[0]):
                return any(self._is_data(later, later) for later in self.rows[at + 12 : at + 40])
        return False


def _tally(body: list[list[Kind]], at: int, kind: Kind) -> int:
    return sum(at < len(kinds) and kinds[at] is kind for kinds in body)


def _past_bare_facts(rows: Sequence[Row], first: int) -> tuple[int, list[float]]:
    """Skip rows of bare numbers that describe the columns, and give the rate if one is that."""
    if len(rows) < first + 5:
        return first, []
    top, second, third = (rows[first + at][: filled_width(rows[first + at])] for at in range(3))
    numbers = [cell for cell in top if cell]
    fractional = all(re.search("[.,]", cell) for cell in second[1:] + third[1:])
    if first == 0 and len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):
        return first + (fractional or not top[0]), []  # columns that were only numbered
    if len(set(numbers)) == 1 and not top[0] and any(second[:1]) and numbers[0].isdigit():
        return first + (int(numbers[0]) >= len(rows) - first - 2), []  # each column's length
    began, rate, value = (
        float(row[0]) if re.fullmatch(r"\d{1,12}(\.\d*)?", "".join(row[:1])) else 0
        for row in (top, second, third)
    )
    if len(set(top)) == len(set(second)) == 1 and 1e9 < began < 4e9 and 0 < rate < 1e5 > value:
        return first + 2, [rate]  # the start since 1970, then the rate
    return first, []
