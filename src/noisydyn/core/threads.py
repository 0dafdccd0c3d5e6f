"""Running kernels, which release the GIL, on every core."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _Worker(threading.local):
    stops: tuple[threading.Event, ...] = ()  # one for each map that this thread works for


_worker = _Worker()


def core_count() -> int:
    """The cores that this process may use. joblib's workers are told theirs as Numba threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1)


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``[function(item) for item in items]`` in threads. Ctrl-C drops what has not begun."""
    stopped = threading.Event()
    watched = (*_worker.stops, stopped)
    pool = ThreadPoolExecutor(
        core_count(), initializer=setattr, initargs=(_worker, "stops", watched)
    )
    try:
        return list(pool.map(function, items))
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def check_interrupt() -> None:
    """For long items of ``thread_map``, since only the main thread hears Ctrl-C."""
    if any(stop.is_set() for stop in _worker.stops):
        raise KeyboardInterrupt
