"""Generated source as machine code, cached on disk under the hash of what it came from."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import platformdirs

from noisydyn.core.errors import InputError
from noisydyn.core.files import write_text

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "arcp"}}
_lock = threading.Lock()
_compiled: dict[str, Any] = {}


def compiled(key: str, write: Callable[[], str], signature: Any) -> Any:
    """The function ``kernel`` in the source that ``write`` gives, as a Numba ``cfunc``.

    Pass it to a kernel as a ``FunctionType``, or pass its ``address``. ``key`` must tell this
    source from any other; ``write`` is called, and SymPy loaded, only if it is not cached.
    """
    digest = hashlib.sha256(ascii((key, str(signature), _generators())).encode()).hexdigest()
    name = f"noisydyn_{digest[:32]}"
    with _lock:
        if name not in _compiled:
            _compiled[name] = _compile(name, write, signature)
        return _compiled[name]


def cache_folder() -> Path:
    """Where compiled equations are kept. It is safe to delete."""
    root = os.environ.get("NOISYDYN_CACHE") or platformdirs.user_cache_path("noisydyn")
    return Path(root) / "equations"


def _compile(name: str, write: Callable[[], str], signature: Any) -> Any:
    path = cache_folder() / f"{name}.py"
    stored = os.path.isfile(path)  # noqa: PTH113, since Path.is_file raises in a closed folder
    source = path.read_text(encoding="utf-8") if stored else f"import math\n\n\n{write()}\n"
    stored = stored or _store(path, source)
    module = sys.modules[name] = ModuleType(name)  # Numba finds a cached function's module by name
    exec(compile(source, str(path), "exec"), module.__dict__)
    try:
        return numba.cfunc(signature, cache=stored, **_OPTIONS)(module.kernel)
    except (RuntimeError, OSError):  # the source is there, but its folder takes no machine code
        return numba.cfunc(signature, **_OPTIONS)(module.kernel)


def _store(path: Path, source: str) -> bool:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(path, source)
    except (OSError, InputError):
        return False
    return True


@cache
def _generators() -> str:
    """A hash of the code that writes the source, so that an upgrade never meets a stale file."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
