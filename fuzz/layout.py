"""Fuzz the table layout parser: any text gives a layout or an InputError, and nothing else.

    python fuzz/layout.py -max_total_time=120 -max_len=256 -rss_limit_mb=2048 -timeout=10

One in four inputs that give a layout is also read as a file, through to its channels. A byte may
stand for 130 lines, so longer inputs only add rows, at a hundred times the cost.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["noisydyn"]):
    from noisydyn.core.errors import InputError
    from noisydyn.io import describe, read
    from noisydyn.io.layout import text_layout

# Bytes above ASCII stand for whole tokens, so that mutations soon reach real layouts.
TOKENS = [
    *("time", "t", "Time (ms)", "date", "Year", "Month", "Age [ka]", "index", "event", "x", "mV"),
    *("sep=", "# ", "Sample rate = ", " Hz", "Interval=", "Units:", "Columns: ", "Total", "NaN"),
    *("inf", "1e308", "1e-320", "1700000000", "2024-01-31", "01/02/2024", "12:00:", "1,234", "µ"),
    "".join(f"{k},{k * k % 7}\n" for k in range(130)),
    "".join(f"{k / 100 + k % 3 / 1000}\t{k % 5}.5\t\n" for k in range(130)),
    "1 2 3\n" * 20,
]


def check(data: bytes, path: Path) -> None:
    text = "".join(chr(byte) if byte < 128 else TOKENS[byte % len(TOKENS)] for byte in data)
    lines = text.replace("\r", "\n").split("\n")
    with contextlib.suppress(InputError):
        layout = text_layout(lines)
        assert 0 <= layout.first < len(lines)
        assert len(layout.names) == len(layout.units) > 0
        assert all(0 < rate < float("inf") for rate in layout.rates)
        if len(data) % 4 == 0:
            path.write_text(text, encoding="utf-8")
            describe(read(path))


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: check(data, Path(folder) / "table.csv"))
        atheris.Fuzz()
