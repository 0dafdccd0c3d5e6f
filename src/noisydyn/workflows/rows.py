"""What ``track`` and ``batch`` share: one fit as a row, and rows as a table."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.io import skip_reason

Row = dict[str, Any]


class OptionError(InputError):
    """An option is wrong whatever the data are, so the run stops at once."""


@dataclass(frozen=True)
class Task:
    """A fit with its options, to be run on many pieces of data."""

    fit: Callable[..., Any]
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not callable(self.fit):
            raise InputError(f"{self.fit!r} is no fit. Give a function such as noisydyn.analyze.")
        try:
            inspect.signature(self.fit).bind(None, **self.options)
        except TypeError as error:
            raise InputError(f"Can't call {self.name}: {error}. Check the options.") from None
        except ValueError:  # a built-in function doesn't tell its arguments
            pass

    @property
    def name(self) -> str:
        """What to call the fit in prose."""
        return getattr(self.fit, "__name__", "the fit")

    def __call__(self, data: Any) -> Any:
        try:
            return self.fit(data, **self.options)
        except InputError as error:
            if str(error).startswith(tuple(f"{name}=" for name in self.options)):
                raise OptionError(str(error)) from None
            raise


def failure(error: Exception) -> Row:
    """The row of a piece that could not be read or fitted."""
    if isinstance(error, OptionError):
        raise error
    known = isinstance(error, InputError)
    return {"error": str(error) if known else f"{type(error).__name__}: {error}"}


def figures(result: Any) -> Row:
    """A fit's headline and parameters with their errors. A dict or a number will do too."""
    if isinstance(result, Real):
        return {"value": result}
    if isinstance(result, Mapping):
        return {str(name): value for name, value in result.items()}
    if not hasattr(result, "headline"):
        raise OptionError(
            f"The fit returned a {type(result).__name__}. Return a Fit, a dict or a number."
        )
    row = dict(result.headline)
    for name, value in getattr(result, "params", {}).items():
        row.setdefault(name, value)
        row.setdefault(f"{name}_stderr", result.stderr.get(name, np.nan))
    converged = getattr(result, "converged", True)
    return row | {"converged": bool(converged)}


def pieces(recording: Recording, joint: bool) -> Iterator[tuple[str, Any]]:
    """The name and data of each channel in turn, or of all as one sensor.

    Where there is nothing to fit, the reason comes in place of the data, as an exception.
    """
    if joint and len(recording) > 1:
        found = dict(pieces(recording, False))
        usable = {name: data for name, data in found.items() if not isinstance(data, Exception)}
        if usable:
            yield "+".join(usable), Recording(usable.values(), notes=recording.notes)
        yield from ((name, data) for name, data in found.items() if name not in usable)
        return
    for position, name in enumerate(recording.channels):
        try:
            signal = recording[position]
            reason = len(recording) > 1 and skip_reason(signal)
            yield name, InputError(f"Skipped, because {reason}.") if reason else signal
        except InputError as error:
            yield name, error


def tabulate(rows: Sequence[Row]) -> pd.DataFrame:
    """Rows as a table that ends with ``converged`` and ``error``, which is None without one."""
    table = pd.DataFrame(rows)
    if "converged" in table:
        table["converged"] = table.pop("converged").eq(True)
    table = table.drop(columns="error", errors="ignore")
    return table.assign(error=pd.Series([row.get("error") for row in rows], dtype=object))


def measured(table: pd.DataFrame, leaving: Sequence[str]) -> list[str]:
    """The columns of numbers, less standard errors and repeats of an earlier column."""
    distinct: dict[bytes, str] = {}
    for name, column in table.select_dtypes("number").items():
        if not name.endswith("_stderr") and name not in leaving:
            distinct.setdefault(column.to_numpy(float).tobytes(), name)
    return list(distinct.values())
