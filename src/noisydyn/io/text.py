"""Tables in text files."""

import gzip
import io
import re
import warnings
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.tables.clock import Timing
from noisydyn.core.tables.stamps import ISO_DATE
from noisydyn.io.layout import SPACES, Layout, find_separator, split, text_layout
from noisydyn.io.limits import check_size
from noisydyn.io.rows import from_cells, from_rows

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 2**15
_HEAD_LINES = (1000, 5000)  # enough for most preambles, and the most that is searched
_LONGEST_LINE = 2**28
_MOST_EXTRA = 500  # cells that a later line may have beyond those of the first lines
_ENDS = ("\n", "\r\n")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]


def read_text(path: Path, timing: Timing) -> Recording:
    """Find the layout in the first lines, and let pandas parse the rest."""
    with open_text(path) as stream:
        lines = _head(stream)
        separator = find_separator(lines) if max(map(len, lines)) > 2000 else None
        if separator and _lies_sideways(lines, separator):
            return from_rows(_transposed([*lines, *stream], separator), timing)
        layout = text_layout(lines)
        check_size(channels=len(layout.names))
        return from_cells(_parse(path, stream, layout, lines[layout.first :]), layout, timing)


def open_text(path: Path) -> io.TextIOWrapper:
    """The file as text in its own encoding, unpacked if it is gzipped."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == _GZIP else open
    with opener(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        head += file.readline(_HEAD_BYTES) if head[-1:] >= b"\x80" else b""
    match = from_bytes(head, cp_isolation=_ENCODINGS, threshold=10, enable_fallback=True).best()
    if match is None or len(re.findall(r"[\x00-\x08\x0e-\x19]", str(match)[:1000])) > 2:
        raise InputError("The file is neither text nor of a known format. Export it as CSV or EDF.")
    encoding = "utf-8-sig" if match.encoding in ("ascii", "utf_8") else match.encoding
    return opener(path, "rt", encoding=encoding, errors="replace")


def _head(stream: io.TextIOWrapper) -> list[str]:
    """The first lines, down to a stretch that is all data."""
    lines: list[str] = []
    while len(lines) < _HEAD_LINES[1] and (line := stream.readline(_LONGEST_LINE)):
        lines.append(line.rstrip("\n"))
        if len(lines) % 200:
            continue
        numbers = all(re.match(r"[ \"]*[-+.]?\d", line) for line in lines[-100:])
        if numbers or (len(lines) >= _HEAD_LINES[0] and _is_data(lines[-80:])):
            break
    if not any(map(str.strip, lines)):
        raise InputError("The file is empty. Export the recording again.")
    return lines


def _is_data(lines: Sequence[str]) -> bool:
    """Whether the lines all hold figures, and about as many separators as each other."""
    lines = [line[:2000] for line in lines if re.search(r"\w", line)]
    alike = {sum(map(line.count, "\t;|")) // 2 for line in lines}
    figures = [
        line for line in lines if re.match(r"[^#%/]*\d", line) and not re.search(r"=|:\s", line)
    ]
    return len(figures) >= max(0.9 * len(lines), 30) and len(alike) <= 3


def _lies_sideways(lines: Sequence[str], separator: str) -> bool:
    """Whether each of a few long lines is a channel."""
    cells = split(lines[-1] or max(lines, key=len), separator)
    return len(lines) < 200 and len(cells) > max(300, 4 * len(lines))


def _transposed(lines: Sequence[str], separator: str) -> list[tuple[str, ...]]:
    """The long lines as columns."""
    rows = [split(line.strip("\n"), separator) for line in lines if line.strip()]
    longest = max(map(len, rows))
    return list(zip_longest(*(row for row in rows if len(row) > longest / 2), fillvalue=""))


def _parse(
    path: Path, stream: io.TextIOWrapper, layout: Layout, head: list[str]
) -> list[np.ndarray]:
    """Each column, as floats or dates where all of it is, and as objects otherwise."""
    import pandas as pd

    # A column with some text in it is sorted out afterwards.
    warnings.filterwarnings("ignore", category=pd.errors.DtypeWarning, module=__name__)
    width, first = len(layout.names), split(head[0], layout.separator)
    padded = any(re.search(r"(^|[,;|\t]) +[^-\d ]", line) for line in head)
    dated = [at for at, cell in enumerate(first[:width]) if ISO_DATE.match(cell)]
    while True:
        try:
            table = pd.read_csv(
                **_source(path, stream, layout.first),
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal="." if layout.separator == "," else layout.decimal,
                header=None,
                names=list(range(width)),
                skip_blank_lines=False,
                skipinitialspace=padded,  # it slows the parser
                parse_dates=dated or None,
                date_format="ISO8601" if dated else None,
            )
        except pd.errors.ParserError as error:
            longer = re.search(r"Expected \d+ fields in line \d+, saw (\d+)", str(error))
            if not longer or not width < int(longer[1]) <= len(layout.names) + _MOST_EXTRA:
                raise InputError(
                    "The table can't be split into cells: a quote is never closed, or a line is "
                    "far longer than the first ones. Export it again."
                ) from error
            width = max(int(longer[1]), 2 * width - len(layout.names))
        else:
            return [_taken(column) for _, column in table.items()]


def _taken(column: Any) -> np.ndarray:
    """The column's own array, which needs no copy since its table is dropped."""
    if column.dtype.kind == "M":
        return column.to_numpy(column.dtype.base)  # in UTC, if it has a zone
    values = np.asarray(column, float if column.dtype.kind in "biuf" else object)
    values.flags.writeable = True
    return values


def _source(path: Path, stream: io.TextIOWrapper, skip: int) -> dict[str, Any]:
    """How pandas gets the lines after the first ``skip``. Given a path, it parses in threads."""
    stream.seek(0)
    skipped = [stream.readline() for _ in range(skip)]
    plain = stream.encoding == "utf-8-sig" and not isinstance(stream.buffer, gzip.GzipFile)
    if not plain or any(line.count('"') % 2 for line in skipped) or stream.newlines not in _ENDS:
        return {"filepath_or_buffer": stream}
    options = {"skiprows": skip, "compression": None, "encoding_errors": "replace"}
    return {"filepath_or_buffer": path.resolve(), **options}
