"""Tables in text files."""

import gzip
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.clock import Timing
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.io.layout import SPACES, Layout, find_separator, split, text_layout
from noisydyn.io.limits import MOST_CHANNELS, check_size
from noisydyn.io.rows import from_cells, from_rows

GZIP = b"\x1f\x8b"
_HEAD_BYTES = 2**15
_HEAD_LINES = (1000, 5000)  # enough for most preambles, and the most that is searched
_LONGEST_LINE = 2**28
_CHUNK_CELLS = 2**19
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]


def read_text(path: Path, timing: Timing) -> Recording:
    """Find the layout in the first lines, and let pandas parse the rest."""
    with _open(path) as stream:
        lines = _head(stream)
        separator = find_separator(lines) if max(map(len, lines)) > 2000 else None
        if separator and _lies_sideways(lines, separator):
            rows = [
                split(line.strip("\n"), separator) for line in (*lines, *stream) if line.strip()
            ]
            longest = max(map(len, rows))
            rows = [row + [""] * (longest - len(row)) for row in rows if len(row) > longest / 2]
            return from_rows(list(map(list, zip(*rows, strict=True))), timing)
        layout = text_layout(lines)
        check_size(channels=len(layout.names))
        return from_cells(_parse(stream, layout), layout, timing)


def _open(path: Path) -> io.TextIOWrapper:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == GZIP else open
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
        if len(lines) % _HEAD_LINES[0] == 0 and _is_data(lines[-80:]):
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
    return len(lines) < _HEAD_LINES[0] and len(
        split(lines[-1] or max(lines, key=len), separator)
    ) > max(300, 4 * len(lines))


def _parse(stream: io.TextIOWrapper, layout: Layout) -> list[np.ndarray]:
    """Each column, as floats where all of it is numbers and as objects otherwise."""
    import pandas as pd

    width = len(layout.names)
    while True:
        stream.seek(0)
        for _ in range(layout.first):
            stream.readline()
        try:
            return _columns(stream, layout, width)
        except pd.errors.ParserError as error:
            longer = re.search(r"Expected \d+ fields in line \d+, saw (\d+)", str(error))
            if not longer or not width < int(longer[1]) <= MOST_CHANNELS:
                raise InputError(
                    "The table can't be split into cells, maybe for a quote that is never closed. "
                    "Export it again."
                ) from error
            width = max(int(longer[1]), width + (width - len(layout.names)))


def _columns(stream: io.TextIOWrapper, layout: Layout, width: int) -> list[np.ndarray]:
    import pandas as pd

    parts: list[list[np.ndarray]] = [[] for _ in range(width)]
    with pd.read_csv(
        stream,
        sep=r"\s+" if layout.separator == SPACES else layout.separator,
        decimal="." if layout.separator == "," else layout.decimal,
        header=None,
        names=range(width),
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(_CHUNK_CELLS // width, 2000),
    ) as chunks:
        for chunk in chunks:
            for part, (_, column) in zip(parts, chunk.items(), strict=True):
                part.append(column.to_numpy(float if column.dtype.kind in "biuf" else object))
            check_size(samples=len(parts[0]) * len(chunk))
    return [np.concatenate(parts.pop(0)) for _ in range(width)]
