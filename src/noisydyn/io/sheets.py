"""Tables in spreadsheets."""

import re
import zipfile
from functools import reduce
from pathlib import Path

from noisydyn.core.recording import Recording
from noisydyn.core.tables.clock import Timing
from noisydyn.io.limits import check_size, library, reading
from noisydyn.io.parts import choose_part, noted
from noisydyn.io.rows import from_rows


def read_workbook(path: Path, timing: Timing, sheet: str | int | None) -> Recording:
    """The sheet that is asked for, or else the one with the most numbers."""
    calamine = library("python_calamine")
    with reading("a spreadsheet"), path.open("rb") as file:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            wanted = names if sheet is None else [choose_part(sheet, names, "sheet")]
            tables = {}
            for name in wanted:
                tables[name] = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    best = max(tables, key=lambda name: _weight(tables[name]))
    recording = from_rows(tables[best], timing)
    note = f"Of {len(names)} sheets, the one in position {names.index(best)} has the most numbers."
    return noted(recording, [note] if len(tables) > 1 else [])


def _check_archive(path: Path) -> None:
    """Refuse a workbook that unpacks to too much, or a sheet whose filled range is too large."""
    with zipfile.ZipFile(path) as archive:
        check_size(samples=sum(member.file_size for member in archive.infolist()) / 8)
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                columns = reduce(lambda number, letter: 26 * number + letter - 64, corner[1], 0)
                check_size(cells=columns * int(corner[2]))


def _weight(rows: list[list[object]]) -> float:
    """About how many numbers the rows hold."""
    stride = len(rows) // 200 + 1
    return stride * sum(isinstance(cell, int | float) for row in rows[::stride] for cell in row)
