"""Running many pieces of work on all cores, or on a Dask cluster, through joblib."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from noisydyn.core.errors import InputError, check_count
from noisydyn.core.threads import core_count

T = TypeVar("T")
R = TypeVar("R")

_START_UP = 3.0  # seconds of work that make it worth starting processes


def worker_count(jobs: int | None) -> int:
    """The number of processes that ``jobs=`` asks for; by default one for each core."""
    return core_count() if jobs is None or jobs == -1 else check_count("jobs", jobs, 1, 1024)


def in_processes(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """``map`` in processes. Items are drawn only as they are needed, so memory stays level."""
    if workers == 1:
        return map(function, items)
    from joblib import Parallel, delayed

    pool = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    return iter(pool(delayed(function)(item) for item in items))


def when_worthwhile(
    function: Callable[[T], R], items: Iterator[T], total: Callable[[], int], workers: int
) -> Iterator[R]:
    """``map`` here, until the pace shows that processes would end the ``total()`` items sooner."""
    times = []
    for item in items:
        begun = time.perf_counter()
        result = function(item)
        times.append(time.perf_counter() - begun)
        yield result
        # The first item may have paid for compiling.
        pace = sum(times[1:]) / (len(times) - 1) if len(times) > 2 else 0
        if workers > 1 and pace * (total() - len(times)) > _START_UP:
            if _can_travel(function):
                yield from in_processes(function, items, workers)
            workers = 1


def _can_travel(function: Callable[..., Any]) -> bool:
    from joblib.externals.loky.backend.reduction import dumps

    try:
        dumps(function)
    except Exception:  # it holds a lock or an open file, say
        return False
    return True


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Send joblib's work to a Dask cluster, given by its address or as an object."""
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask. Run: pip install 'noisydyn[dask]'") from None
    address = getattr(getattr(scheduler, "scheduler", None), "address", scheduler)
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address."
        ) from None
    with client, parallel_config(backend="dask", client=client):
        yield
