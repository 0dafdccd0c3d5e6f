"""The files of a study: a list, a pattern, a folder, or a table that says how to read each."""

import glob
import inspect
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from noisydyn.core.errors import InputError
from noisydyn.core.words import says_yes
from noisydyn.io import read
from noisydyn.io.text import open_text

READING = tuple(inspect.signature(read).parameters)[1:]  # the keywords that go to the reader
_ALIASES = {"file": "path", "filename": "path", "rate": "fs", "channels": "channel"}
_KNOWN = (*READING, "path", "span", "joint")
_SEPARATORS = ",;\t"


class Entry(NamedTuple):
    """One file, or one span of it."""

    label: str  # the path as the user gave it
    path: Path
    settings: Mapping[str, Any]  # from a manifest's known columns, as written there
    carried: Mapping[str, Any]  # its other columns


def entries(paths: Any, ignored: Path | None = None) -> list[Entry]:
    """What ``batch`` was given. Patterns and folders leave out the folder that is ``ignored``."""
    if isinstance(paths, pd.DataFrame):
        return _from_table(paths, Path.cwd())
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if given and all(isinstance(item, Mapping) for item in given):
        return _from_table(pd.DataFrame(given), Path.cwd())
    if not all(isinstance(item, str | os.PathLike) for item in given):
        raise InputError("Give paths, a pattern such as 'data/*.csv', a folder or a manifest.")
    if len(given) == 1 and (table := _manifest(Path(given[0]).expanduser())) is not None:
        return _from_table(table, Path(given[0]).expanduser().absolute().parent)
    names = [name for item in given for name in _expand(os.fspath(item), ignored)]
    if not names:
        raise InputError("There are no files to work on. Check the paths.")
    return [Entry(name, Path(name).expanduser().absolute(), {}, {}) for name in names]


def reader_options(entry: Entry, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for ``read``, and ``joint``: an entry's own, over those for all files."""
    own = dict(entry.settings)
    if "span" in own:
        span = own.pop("span")
        edges = re.split(r"\s*(?:[-–]|\.\.|to)\s*", span) if isinstance(span, str) else span
        if isinstance(span, str) and len(edges) == 1:
            edges = re.split(r"\s*:\s*|\s+", span)
        if not isinstance(edges, list | tuple) or len(edges) != 2:
            raise InputError(f"The span {span!r} can't be read. Write it as 10-40.")
        own |= {name: edge for name, edge in zip(("start", "stop"), edges, strict=True) if edge}
    for name in {"fs", "start", "stop", "decimate"} & own.keys():
        own[name] = _number(own[name])
    if isinstance(own.get("channel"), str):
        own["channel"] = [name.strip() for name in re.split("[,;|]", own["channel"])]
    for name in {"joint", "keep_times"} & own.keys():
        own[name] = says_yes(own[name])
    return {**defaults, **own}


def _expand(name: str, ignored: Path | None) -> list[str]:
    """A folder's files or a pattern's matches. Anything else stands for itself, even if missing."""
    path = Path(name).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (this one doesn't raise on an impossible name)
        found = [each for each in path.iterdir() if not each.name.startswith(".")]
    elif not os.path.exists(path) and re.search(r"[*?\[]", name):  # noqa: PTH110
        found = [Path(each) for each in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        return [name]
    kept = [each for each in found if each.is_file() and not _is_output(each, ignored)]
    return sorted(map(str, kept)) or ([] if path.is_dir() else [name])


def _is_output(path: Path, folder: Path | None) -> bool:
    if folder is None or not (place := path.resolve()).is_relative_to(folder):
        return False
    return place.relative_to(folder).parts[0] in ("table.csv", "index.html", "reports", ".finished")


def _manifest(path: Path) -> pd.DataFrame | None:
    """The file as a table of text, if it is one with a column of paths."""
    try:
        with open_text(path) as stream:
            head = stream.readline(4096)
            if "path" not in map(_heading, re.split(f"[{_SEPARATORS}]", head.replace('"', ""))):
                return None
            stream.seek(0)
            plainly = {"dtype": str, "keep_default_na": False, "index_col": False}
            separator = max(_SEPARATORS, key=head.count)
            table = pd.read_csv(stream, sep=separator, skipinitialspace=True, **plainly)
    except pd.errors.ParserError as error:
        raise InputError(f"The manifest {path} can't be read: {error} Mend that line.") from None
    except (OSError, EOFError, InputError):  # not text, so the reader will say what it is
        return None
    return table.apply(lambda cells: cells if _heading(cells.name) in _KNOWN else _typed(cells))


def _typed(cells: pd.Series) -> pd.Series:
    """Numbers where nothing is lost by that: patient 007 stays text."""
    plain = cells.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.\d*[1-9])?)?").all()
    return pd.to_numeric(cells) if plain else cells


def _from_table(table: pd.DataFrame, folder: Path) -> list[Entry]:
    if "path" not in map(_heading, table.columns):
        raise InputError("The manifest has no column 'path'. Add one that names the files.")
    found = []
    for record in table.to_dict("records"):
        settings = {
            _heading(name): cell.strip() if isinstance(cell, str) else cell
            for name, cell in record.items()
            if _heading(name) in _KNOWN and not _is_blank(cell)
        }
        carried = {str(k): v for k, v in record.items() if _heading(k) not in ("path", "channel")}
        if not all(map(_is_blank, record.values())):
            label = str(settings.pop("path", ""))
            found.append(Entry(label, folder / Path(label).expanduser(), settings, carried))
    if not found:
        raise InputError("The manifest lists no files. Add a row for each.")
    return found


def _heading(name: Any) -> str:
    plain = str(name).strip().lower()
    return _ALIASES.get(plain, plain)


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _number(cell: Any) -> Any:
    """A number if the cell is one. The reader has the last word on the rest."""
    try:
        value = float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        return cell
    return int(value) if value.is_integer() else value
