"""The one JIT decorator.

Numba's cache misses a change to a callee in another file, so keep a kernel with its callees.
Never use ``parallel=True``, after which a ``fork`` kills the process: run kernels in threads.
"""

import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.core import caching, event, typeinfer

# NaN marks gaps, so the fastmath flags that assume finite values must stay off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
_QUIET_SECONDS = 1.0


def jit(function: Callable[..., Any] | None = None, /, signature: Any = None, **extra: Any) -> Any:
    """Compile ``function`` on first use, or at once if a ``signature`` is given."""
    if function is None:
        return partial(jit, signature=signature, **extra)
    # Only a kernel with a signature is passed as a pointer, and the wrapper for that takes time.
    kernel = numba.njit(no_cfunc_wrapper=signature is None, **_OPTIONS | extra)(function)
    with suppress(RuntimeError):  # no folder is writable, so nothing can be cached
        kernel._cache = _SafeCache(function)
    if signature is not None:
        with typeinfer.register_dispatcher(kernel):
            kernel.compile(signature)
        kernel.disable_compile()
    return kernel


class _SafeCache(caching.FunctionCache):
    """Numba's cache, made to survive a full disk, an upgrade, and two processes compiling at once.

    Numba numbers its files 1, 2, …, so its index could come to name another process's file, or a
    stale one, and the wrong code would run. Names that are never reused rule that out.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        numbered = self._cache_file._data_name
        self._cache_file._data_name = lambda _: numbered(secrets.randbits(48))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # it is damaged, or an earlier version's that names what is gone
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CompileNotice(event.Listener):
    """Explains the wait, once, when compiling has taken long enough to be noticed."""

    def __init__(self) -> None:
        self.deadline = 0.0

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("noisydyn."):
            self.deadline = self.deadline or time.monotonic() + _QUIET_SECONDS
            self.on_end(compilation)

    def on_end(self, compilation: Any) -> None:
        if 0 < self.deadline < time.monotonic():
            self.deadline = float("inf")
            print("noisydyn: compiling on first use; later runs start at once.", file=sys.stderr)


event.register("numba:compile", _CompileNotice())
