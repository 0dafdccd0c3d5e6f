"""The options that say where a result goes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from noisydyn.core.errors import InputError


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class Output:
    """Where the result goes."""

    json: bool = False
    """Print JSON, and nothing else, on stdout."""
    report: Path | None = None
    """Write a self-contained HTML report to this file."""
    save: Path | None = None
    """Save the result as JSON that noisydyn.load and noisydyn simulate read."""

    def __post_init__(self) -> None:
        for path in filter(None, (self.report, self.save)):  # before a long fit, not after it
            if path.is_dir() or not path.expanduser().parent.is_dir():
                raise InputError(f"Can't write {path}. Name a file in a folder that exists.")

    def deliver(self, result: Any, source: str) -> None:
        """Write the files that were asked for, and print the result."""
        check_targets(source, self.report, self.save)
        if self.save:
            result.save(self.save)
        if self.report:
            result.to_html(self.report)
        print(as_json(result) if self.json else result.summary())


PRINT = Output()  # every command's default


def as_json(result: Any) -> str:
    """Strict JSON, with null for NaN and infinity."""
    from noisydyn.core.stored import plain

    return json.dumps(plain(result), allow_nan=False)


def check_targets(source: str | Path, *targets: Path | None) -> None:
    """Refuse to write over the input, or two outputs to one file."""
    paths = [Path(path).expanduser().resolve() for path in (source, *targets) if path]
    if len(set(paths)) < len(paths):
        raise InputError("An output would overwrite the input or another output. Rename it.")
