"""What a family's module offers to the runner: ``races()``, ``loads()``, ``studies()``."""

from collections.abc import Callable
from typing import NamedTuple

COVERS = (0.90, 0.98)  # what a 95% interval must achieve
SIZES = (997, 99_997, 9_999_997)  # as awkward for an FFT as real lengths are


class Race(NamedTuple):
    """One job, done by us and by the fastest peer that gets it right.

    ``races()`` imports the peers, and checks that both answers are right before it yields.
    """

    job: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]
    target: float = 2.0


class Load(NamedTuple):
    """One call at several sizes. ``prepare(n)`` makes the input, and returns the call to time."""

    job: str
    prepare: Callable[[int], Callable[[], object]]
    sizes: tuple[int, ...] = SIZES


class Study(NamedTuple):
    """``trial(seed)`` gives named figures, such as a relative error or whether an interval covers.

    The mean of each over the seeds, NaN left out, must lie in its range in ``expect``, if any.
    """

    case: str
    trial: Callable[[int], dict[str, float]]
    expect: dict[str, tuple[float, float]]
    seeds: int = 200
