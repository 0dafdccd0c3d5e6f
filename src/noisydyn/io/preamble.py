"""What the lines above a table say: the columns' names and units, and the sampling rate.

Nothing else is taken from them, since they may name a patient.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from noisydyn.core.tables.headings import SECONDS, UNIT, clock_rank, is_counter_name, time_unit
from noisydyn.io.cells import COMMENT, Kind, kind_of
from noisydyn.io.titles import TITLE_NOTE, is_running_text, is_title

Row = list[str]

_NEAR = 14  # lines above the data, among which the header is
_FENCE = "```"
_LONGEST = 200  # characters of a name
_NAMES_KEY = re.compile(r"(?i)(channel|column|signal)s?[ _]?(title|name|label)?s?|labels?|fields")
_PERSONAL = re.compile(
    r"(?i)(patient|subject|participant|proband|user|operator|(first|last|sur|full)? ?name|id|dob)\b"
)
_FIGURE = r"(?<!\d)(\d{1,20}(?:[.,]\d{1,30})?(?:e[-+]?\d{1,3})?)"  # bounded, against backtracking
_BETWEEN = r"""[\s:=,;"']{0,9}"""
_RATE = re.compile(
    r"(?:(?:sampl\w*|update|output|data|acquisition|frame|scan|measurement|recording)[ _]?"
    r"(?:rate|freq\w*)|\b(?:fs|srate|sfreq|odr|abtastrate|sampling)\b|^\W*(?:rate|frequency))"
    rf"(?:[ _]?[(\[]?(?:in )?(k?)hz[)\]]?)?{_BETWEEN}(?:(?:is|of|at|eeg_) ?)?{_FIGURE} ?(khz)?"
)
_LOOSE_RATE = re.compile(rf"(?:\bat |@ ?|^\W*){_FIGURE} ?(k?)(?:hz|samples/s|sps)\b")
_OTHER_FREQUENCY = re.compile(r"(pass|notch|filter\w*|off|mains|stim\w*|tremor)\W+(\w+ ){0,2}at ")
_INTERVAL = re.compile(
    r"(?:interval|increment|sampl\w*[ _]?period|time[ _]?step|delta[ _]?[xt]|\bdt)"
    rf"(?: ?[(\[](\w+)[)\]])?{_BETWEEN}{_FIGURE}(?![\d:])[ \t]?([^\W\d]*)"
)
_PER_SAMPLE = re.compile(rf"{_FIGURE} ?([^\W\d]{{1,20}}) ?/ ?sample")


def filled_width(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def stated_rates(rows: Sequence[Row]) -> list[float]:
    """The sampling rates in Hz that the rows state, by the surest wording that is found."""
    lines = ["\t".join(filter(None, row)).lower()[:5000] for row in rows]
    for keys, values in pairwise(rows[-30:]):  # a row of keys, with their values below
        if len(keys) > 2 and filled_width(keys) == filled_width(values):
            lines += [
                f"{key}\t{value}".lower() for key, value in zip(keys[:50], values, strict=False)
            ]
    rates = [
        _figure(figure) * (1000 if before or after else 1)
        for line in lines
        for before, figure, after in _RATE.findall(line)
    ]
    intervals = [(f, a or b) for line in lines for a, f, b in _INTERVAL.findall(line)]
    intervals += [found for line in lines for found in _PER_SAMPLE.findall(line)]
    seconds = [_figure(f) * SECONDS.get(time_unit(unit or "s") or "", 0) for f, unit in intervals]
    loose = [
        _figure(figure) * (1000 if kilo else 1)
        for line in lines
        for figure, kilo in _LOOSE_RATE.findall(_OTHER_FREQUENCY.sub("", line))
    ]
    for found in (rates, [1 / step for step in seconds if step], loose):
        if usable := [rate for rate in found if 1e-9 < rate < 1e12]:
            return list(dict.fromkeys(usable))
    return []


class Headings(NamedTuple):
    """A name and a unit, maybe empty, for each column."""

    names: Row
    units: Row
    notes: list[str]


def headings_of(
    rows: Sequence[Row], lines: Sequence[str], valued: list[int], width: int, separator: str
) -> Headings:
    """``lines`` are the rows as text, and then the lines of data. ``valued`` are the columns
    that hold numbers or times."""
    lines, data = lines[: len(rows)], lines[len(rows) :]
    pairs = zip(rows, lines, strict=True)
    above = [(row, line) for row, line in pairs if any(row) and not line.startswith(_FENCE)]
    set_apart = bool(rows) and not any(rows[-1]) and all(data[:2])  # and not just double-spaced
    names, units, candidates, untitled, notes = [], [], [], [], []
    for row, line in above[-_NEAR:]:
        key, cells = _cells(row, line, width, separator)
        if re.match("(?i)units?", key):
            units = cells
        elif _NAMES_KEY.fullmatch(key) and _covers(cells, valued, width):
            names = cells
        elif not key:
            candidates.append(cells)
            undivided = width == 1 or is_running_text(line, data[0], separator)
            if not (undivided and is_title(" ".join(cells)[:_LONGEST], width, set_apart)):
                untitled.append(cells)
    if not names:
        names, below = _header(untitled, valued, width)
        units = units or below
    names = names or _listed(lines, width)
    if not names and _header(candidates, valued, width)[0]:
        notes = [TITLE_NOTE]
    units = units or _units_by_label(names, lines)
    units = ["" if kind_of(unit) is Kind.MISSING else _unwrapped(unit) for unit in units]
    return Headings((names + [""] * width)[:width], (units + [""] * width)[:width], notes)


def _cells(row: Row, line: str, width: int, separator: str) -> tuple[str, Row]:
    """A row's key, as in ``Units:``, and its cells lined up with the columns."""
    row = [cell[1:-1] if re.fullmatch("'.*'", cell) else cell for cell in row]
    if COMMENT.match(row[0]) and (row[0] != "#" or separator == " "):
        row = [row[0].lstrip("#%/;! "), *row[1:]]
        row = row[1:] if separator == " " and not row[0] else row
    if separator == " " and len(row) > width:
        wide = re.split(r"\s{2,}|\t", line.lstrip("#%/;! ").strip())
        glued = re.findall(r"\S+(?:\s+[(\[][^)\]]*[)\]])?", " ".join(row))
        row = wide if len(wide) == width else glued
    elif len(row) == 1 and len(words := row[0].split()) == width > 1 and COMMENT.match(line):
        row = words if clock_rank(words[0], "") else row
    key = ""
    if row and (found := re.fullmatch(r"([^:=(\[]*?)\s*[:=]\s*(.*)", row[0])):
        own_column = filled_width(row) == width > 1 and found[2] and not _PERSONAL.match(found[1])
        if not own_column or _NAMES_KEY.fullmatch(found[1]):
            key, row = found[1] or ":", [found[2], *row[1:]]
            row = row[1:] if not row[0] and filled_width(row) > width else row
    if len(row) == width - 1 > 0 and separator == " ":
        row = ["", *row]  # the first column holds row names, or a date before a time
    return key, row[: filled_width(row)]


def _covers(cells: Row, valued: list[int], width: int) -> bool:
    """Whether the row has something over nearly every column of values, and not many more."""
    filled = sum(at < len(cells) and bool(cells[at]) for at in valued[1:] or valued)
    enough = filled >= 0.6 * max(len(valued) - 1, 1) and len(cells) <= 2 * width + 20 * (width > 1)
    # One column under several cells is under a key and its value, unless only its clock is filled.
    keyed = len(cells) > width == 1 and not (
        clock_rank(cells[0], "") and all(kind_of(cell) is Kind.TEXT for cell in cells)
    )
    return enough and not keyed and any(re.search(r"\w", c) for c in cells)


def _header(rows: list[Row], valued: list[int], width: int) -> tuple[Row, Row]:
    """The names and the units among the last rows above the data."""
    rows = [row for row in rows if any(re.search(r"[\w%°]", cell) for cell in row)][-4:]
    fitting = [at for at, row in enumerate(rows) if _covers(row, valued, width) and _may_name(row)]
    plain = [at for at in fitting if _unit_share(rows[at]) <= 0.5] or fitting[:1]
    if width == 1:  # a title and a name look alike, so only the nearest short line counts
        plain = [at for at in plain[-1:] if at >= len(rows) - 2 and _is_short(rows[at][0])]
    if not plain:
        return [], []
    best = max(plain, key=lambda at: (_naming_power(rows[at], width), at))
    units = next((row for row in rows[best + 1 :] if _unit_share(row) > 0.3), [])
    names = _completed(rows[best - 1], rows[best]) if best else rows[best]
    return [" ".join(name.split())[:_LONGEST] for name in names], units


def _is_short(name: str) -> bool:
    bare = re.sub(r"[(\[].*[)\]]", "", name)
    return len(bare.split()) <= 3 and len(name) <= 60 and not re.search("[,;]", bare)


def _may_name(row: Row) -> bool:
    """Whether this is neither a key with its value, such as a patient's name, nor a ruler."""
    if _PERSONAL.match(row[0]) and not any(clock_rank(cell, "") for cell in row):
        return len(row) > 3 or (
            len(row) > 1 and all(re.fullmatch(r"\w{1,2}|[a-z_\d]+", c) for c in row[1:])
        )
    return not stated_rates([row]) and any(kind_of(cell) is Kind.TEXT for cell in row)


def _naming_power(row: Row, width: int) -> tuple[bool, int, int]:
    distinct = {cell for cell in row[:width] if kind_of(cell) is Kind.TEXT}
    rank = max((clock_rank(cell, "") for cell in distinct), default=0)
    return len(row) >= width, rank, len(distinct)


def _unit_share(row: Row) -> float:
    cells = [cell for cell in row if kind_of(cell) is Kind.TEXT]
    return sum(len(c) < 30 and bool(UNIT.fullmatch(c)) for c in cells) / max(len(cells), 1)


def _completed(above: Row, names: Row) -> Row:
    """Names that are repeated, as X, Y and Z may be, or absent, with the help of the row above."""
    if sum(map(bool, above)) < 2 or not _may_name(above) or len(above) > len(names):
        return names
    group, full, counts = "", [], Counter(names)
    for name, over in zip_longest(names, above, fillvalue=""):
        group = over.rpartition(":")[2] or group  # what precedes a colon names the subject
        if name:
            full.append(f"{group} {name}".strip() if counts[name] > 1 else name)
        else:
            full.append(over if clock_rank(over, "") or is_counter_name(over) else "")
    return full


def _listed(lines: Sequence[str], width: int) -> Row:
    """Names in a list such as "columns": ["n", "x"]."""
    lists = re.findall(
        r'(?i)"(?:column|label|channel)\w*": ?\[([^\]]*)\]', " ".join(lines[-_NEAR:])
    )
    found = (re.findall(r'"([^"]*)"', text) for text in lists)
    return next((names for names in found if len(names) == width), [])


def _units_by_label(names: Row, lines: Sequence[str]) -> Row:
    """Units from lines that each describe one column, as in ``Label: x  Unit: mV``."""
    stated = [(line, found[1]) for line in lines if (found := re.search(r"\bUnits?: (\S+)", line))]
    return [
        next((unit for line, unit in stated if name and f": {name} " in line), "") for name in names
    ]


def _unwrapped(unit: str) -> str:
    return unit[1:-1].strip() if re.fullmatch(r"[(\[].*[)\]]", unit) else unit


def _figure(text: str) -> float:
    return float(text.replace(",", "" if re.fullmatch(r"[1-9]\d?,000", text) else "."))
