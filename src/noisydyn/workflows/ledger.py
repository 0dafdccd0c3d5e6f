"""The finished work of a batch, kept so that a run that was killed can resume.

A result is reused only under the same fingerprint: that of the samples as they were read, the fit's
code and its options. File dates play no part, and a companion file counts like any other.
"""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from noisydyn.core.errors import InputError
from noisydyn.core.files import PathLike, write_text
from noisydyn.core.signal import Signal
from noisydyn.core.stored import decode, encode
from noisydyn.core.version import __version__
from noisydyn.workflows.rows import Row, Task


@dataclass(frozen=True)
class Ledger:
    """A batch's output folder."""

    folder: Path
    recipe: str  # the fingerprint of the fit and its options
    reports: bool

    @classmethod
    def open(cls, out: PathLike, task: Task, reports: bool) -> "Ledger":
        """Make the folder ready. One that holds somebody else's table or index is refused."""
        folder = Path(out).expanduser().resolve()
        taken = [name for name in ("table.csv", "index.html") if (folder / name).exists()]
        if taken and not (folder / ".finished").is_dir():
            raise InputError(f"{out} has a {taken[0]} that no batch wrote. Name another folder.")
        try:
            for name in (".finished", "reports")[: 1 + reports]:
                (folder / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Can't make {out}: {error.strerror}. Name another folder.") from None
        return cls(folder, _recipe(task), reports)

    def place(self, path: Path, channel: str, settings: Any) -> str:
        """A file name for one result, which is safe whatever the names that go into it."""
        digest = hashlib.sha256(ascii((str(path), channel, settings)).encode()).hexdigest()
        words = re.sub(r"[^A-Za-z0-9]+", "-", f"{path.stem[-40:]} {channel[:30]}").strip("-")
        return f"{words or 'result'}-{digest[:12]}"

    def fingerprint(self, data: Any) -> str:
        """What a result depends on."""
        digest = hashlib.sha256(self.recipe.encode())
        for signal in [data] if isinstance(data, Signal) else data:
            about = signal.name, signal.fs, signal.start, signal.time_unit, signal.unit
            digest.update(ascii((about, signal.notes, signal.annotations)).encode())
            digest.update(signal.values.data)
            digest.update(b"" if signal.fs else signal.times.data)
        return digest.hexdigest()

    def recall(self, place: str, fingerprint: str) -> Row | None:
        """The finished row, if it is still right and has the report that is wanted."""
        try:
            kept = json.loads(self._file(place).read_bytes())
            if kept["fingerprint"] != fingerprint:
                return None
            row = dict(decode(kept["row"]))
        except (OSError, ValueError, LookupError, TypeError):
            return None
        if not self.reports:
            return {name: value for name, value in row.items() if name != "report"}
        whole = (self.folder / row["report"]).is_file() if "report" in row else kept["figures_only"]
        return row if whole else None

    def record(self, place: str, fingerprint: str, row: Row, result: Any) -> Row:
        """Write the result's report, and then note that the work is done."""
        self._file(place).unlink(missing_ok=True)
        has_report = hasattr(result, "to_html")
        if self.reports and has_report:
            row = row | {"report": f"reports/{place}.html"}
            result.to_html(self.folder / row["report"])
        kept = {"fingerprint": fingerprint, "figures_only": not has_report, "row": encode(row)}
        write_text(self._file(place), json.dumps(kept, default=str))
        return row

    def _file(self, place: str) -> Path:
        return self.folder / ".finished" / f"{place}.json"


def _recipe(task: Task) -> str:
    try:
        return str(joblib.hash((__version__, _identity((task.fit, dict(task.options)), set()))))
    except Exception:  # what can't be told apart from another version of itself is never reused
        return uuid.uuid4().hex


def _identity(value: Any, seen: set[int]) -> Any:
    """``value`` with each function replaced by its code and by what that refers to."""
    if isinstance(value, partial):
        value = value.func, value.args, value.keywords
    if isinstance(value, list | tuple):
        return [_identity(item, seen) for item in value]
    if isinstance(value, dict):
        return {key: _identity(item, seen) for key, item in value.items()}
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _identity(value.co_consts, seen)
    if isinstance(value, Path | frozenset):
        return str(value) if isinstance(value, Path) else sorted(map(repr, value))
    if not isinstance(value, FunctionType):
        return value
    origin = Path(value.__code__.co_filename).parts
    installed = str(value.__module__).startswith("noisydyn.") or "site-packages" in origin
    if installed or id(value) in seen:
        return value.__module__, value.__qualname__
    seen.add(id(value))
    used = {k: value.__globals__[k] for k in _names(value.__code__) if k in value.__globals__}
    enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
    parts = value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used
    return _identity(parts, seen)


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]
