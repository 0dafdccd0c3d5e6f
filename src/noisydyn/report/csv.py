"""Tables as CSV."""

from typing import Any

import pandas as pd

from noisydyn.core.files import PathLike, write_text


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which no text is a formula to a spreadsheet."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(_as_text)
    return str(safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    """Replace ``path`` with the table's ``csv_text``."""
    write_text(path, csv_text(table))


def _as_text(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    cell = cell.replace("\r", "\n") if isinstance(cell, str) else cell  # only this one is quoted
    return f"'{cell}" if formula else cell
