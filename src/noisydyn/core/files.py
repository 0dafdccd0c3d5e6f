"""Writing a file whole or not at all."""

import contextlib
import os
import uuid
from pathlib import Path

from noisydyn.core.errors import InputError

PathLike = str | os.PathLike[str]


def write_text(path: PathLike, text: str) -> None:
    """Replace ``path`` with ``text``. If that fails, what was there stays untouched."""
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror}. "
            "Name a file in a folder that exists, is writable and has room."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
