"""Time stamps onto a regular grid.

Values are never interpolated, which would colour their noise. Each keeps its value and gets a
slot, and a slot that gets none is a missing sample.
"""

from typing import NamedTuple

import numpy as np

from noisydyn.core.tables.jitter import SAMPLE, burst_slots, strays, tracked_slots, usual_step
from noisydyn.core.types import Array
from noisydyn.core.words import counted

SHORT = 100  # rows, below which a table is taken for one that was measured point by point
_SPARSEST = 50  # slots per sample, beyond which a grid is mostly waste


class Grid(NamedTuple):
    """Slots that are ``step`` apart. ``slots`` holds each sample's, or is None if none is empty.

    ``scatter`` is how far, in steps, the stamps range around their slots.
    """

    step: float
    slots: np.ndarray | None = None
    scatter: float = 0.0
    notes: tuple[str, ...] = ()

    def place(self, values: Array) -> Array:
        """The values in their slots. Of several in one slot, the last stays."""
        if self.slots is None:
            return values
        placed = np.full(self.slots[-1] + 1, np.nan)
        placed[self.slots] = values
        return placed


def find_grid(times: Array, *, sampled: bool, tolerance: float = 0.01) -> Grid | None:
    """The grid that ascending ``times`` belong on, or None if they are uneven on purpose.

    ``sampled`` says that a device stamped them, so that jitter is an error of the stamps.
    Otherwise they may stray from a grid by the share ``tolerance`` of a step.
    """
    if len(times) < 2 or times[-1] == times[0]:
        return None
    mean = (times[-1] - times[0]) / (len(times) - 1)
    pieces = (
        np.diff(times[first : first + SAMPLE + 1]) for first in range(0, len(times) - 1, SAMPLE)
    )
    if all(np.abs(piece - mean).max() < 5e-4 * mean for piece in pieces):
        return Grid(mean)
    steps = np.diff(times)
    least, most = steps.min(), steps.max()
    if most - least <= (1.01 if sampled else 0.1) * least and _is_rounded(times):
        whole = round(1 / mean)  # the rate that was meant, if the digits allow it
        meant = whole and abs(whole * mean - 1) * (len(times) - 1) * mean <= most - least
        return Grid(1 / whole if meant else mean, scatter=(most - least) / mean)
    if not sampled:
        return _strict_grid(times, steps, tolerance)
    for method in (tracked_slots, burst_slots):
        if (slots := method(times, steps)) is not None:
            return grid_of(times, slots)
    return None


def nearest_grid(times: Array, step: float) -> Grid | None:
    """For stamps that follow no steady clock: each sample goes to the slot nearest its time."""
    slots = np.rint((times - times[0]) / step)
    if _too_sparse(slots):
        return None
    used = np.count_nonzero(np.diff(slots)) + 1
    note = (
        "The time stamps follow no steady clock, so each sample went to the nearest point of a "
        f"regular grid. That leaves {counted(slots[-1] + 1 - used, 'point')} missing, and drops "
        f"{counted(len(slots) - used, 'sample')} that shared a point."
    )
    return Grid(step, slots.astype(np.intp), notes=(note,))


def grid_of(times: Array, slots: np.ndarray) -> Grid | None:
    """The grid that puts ``times`` into ``slots``, with notes of its jitter and gaps."""
    if _too_sparse(slots):
        return None
    first, last = 0, len(times) - 1
    if np.mean(np.diff(times[:SAMPLE]) == 0) > 0.5:
        # Where stamps repeat, only the rows at which they change have an exact time.
        changes = np.searchsorted(times, times[0], "right"), np.searchsorted(times, times[-1])
        first, last = map(int, changes) if changes[0] < changes[1] else (first, last)
    step = (times[last] - times[first]) / (slots[last] - slots[first])
    jitter, scatter = strays(times, slots, step)
    notes = []
    if jitter > 0.02:
        notes.append(f"The time steps vary by {jitter:.0%}. The values are kept, at the mean step.")
    missing = slots[-1] + 1 - len(slots)
    if not missing:
        return Grid(step, None, scatter, tuple(notes))
    gaps = counted(np.count_nonzero(slots[1:] - slots[:-1] > 1), "gap")
    notes.append(f"The clock skips {counted(missing, 'sample')} in {gaps}, kept as missing.")
    return Grid(step, slots.astype(np.intp, copy=False), scatter, tuple(notes))


def _too_sparse(slots: np.ndarray) -> bool:
    return not 0 < slots[-1] <= max(min(_SPARSEST * len(slots), len(slots) + 1e8), 1e7)


def _strict_grid(times: Array, steps: Array, tolerance: float) -> Grid | None:
    """A grid only where the times lie on one, and its gaps are the exception."""
    step = usual_step(steps)
    if not step > 0:
        return None
    moves = np.rint(steps / step)
    skips = np.count_nonzero(moves > 1)
    if len(times) >= SHORT:
        rare = skips <= len(steps) / 3
    else:
        rare = skips <= max(len(steps) / 10, len(steps) > 4) and moves.sum() <= 1.3 * len(times)
    if moves.min() < 1 or not rare or np.quantile(np.abs(steps / step - moves), 0.98) > tolerance:
        return None
    return grid_of(times, np.r_[0, np.cumsum(moves)])


def _is_rounded(times: Array) -> bool:
    """Whether this is an even clock whose steps take two values, for want of digits."""
    steps = np.diff(times[:SAMPLE])
    digit = np.ptp(steps)
    above = (steps - steps.min()) / (digit or 1)
    if above.mean() < 0.2 or (above * (1 - above)).max() > 0.01:
        return False
    return bool(np.ptp(times - np.linspace(times[0], times[-1], len(times))) < 2 * digit)
