"""The sizes that are refused, and the way that other libraries' failures are reported."""

import contextlib
import importlib
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from noisydyn.core.errors import InputError

MOST_SAMPLES = 10**9  # in one channel, or in an array that can only be read whole
MOST_CHANNELS = 5000
MOST_CELLS = 10**8  # in one sheet

_WARNING_FILTERS = threading.RLock()  # they are global, so one thread at a time may change them


def check_size(*, samples: float = 0, channels: int = 0, cells: int = 0) -> None:
    """Refuse what a header claims, before memory is spent on it."""
    for count, most, what in [
        (samples, MOST_SAMPLES, "samples"),
        (channels, MOST_CHANNELS, "channels"),
        (cells, MOST_CELLS, "cells"),
    ]:
        if not count <= most:
            raise InputError(
                f"The file claims {count:,.0f} {what}, above the limit of {most:,}. "
                "If it is not damaged, export a part of it."
            )


def library(name: str) -> Any:
    """A module of the ``formats`` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"This format needs the package {name.replace('_', '-')}. "
            "Install it with: pip install 'noisydyn[formats]'"
        ) from error


def companion(path: Path) -> Path:
    """A further file of the same recording, which must be there."""
    if not path.is_file():
        raise InputError(f"The companion file {path.name} is missing. Put it in the same folder.")
    return path


@contextlib.contextmanager
def reading(kind: str) -> Iterator[None]:
    """Whatever a library raises on a damaged file becomes an ``InputError``.

    Its own message stays in the traceback only, since it may quote a patient's fields.
    """
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        try:
            yield
        except InputError:
            raise
        except FileNotFoundError as error:
            if error.filename:
                companion(Path(error.filename))
            raise InputError("A companion file is missing. Put it in the same folder.") from error
        except Exception as error:
            raise InputError(
                f"The file is damaged, or is not {kind} ({type(error).__name__}). Export it again."
            ) from error
