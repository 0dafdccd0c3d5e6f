"""Time stamps onto a regular grid.

Values are never interpolated, which would colour their noise. Each keeps its value and gets a
slot, and a slot that gets none is a missing sample.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noisydyn.core.types import Array
from noisydyn.core.words import counted

SHORT = 100  # rows, below which a table is taken for one that was measured point by point
_SPARSEST = 50  # slots per sample, beyond which a grid is mostly waste
_PHASE_WINDOWS = (1, 7, 31, 151, 801)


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
    steps = np.diff(times)
    mean = (times[-1] - times[0]) / len(steps)
    if np.ptp(steps) < 1e-3 * mean:
        return Grid(mean)
    if _is_rounded(times, steps, coarsest=1.01 if sampled else 0.1):
        return grid_of(times, np.arange(len(times)))
    if not sampled:
        return _strict_grid(times, steps, tolerance)
    for method in (_tracked_slots, _burst_slots):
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
    # Where stamps repeat, only the rows at which they change have an exact time.
    ticks = np.flatnonzero(np.diff(times)) + 1
    first, last = ticks[[0, -1]] if 1 < len(ticks) < len(times) / 2 else (0, -1)
    step = (times[last] - times[first]) / (slots[last] - slots[first])
    strays = (times - times[0]) / step - slots
    notes = []
    if (jitter := np.std(np.diff(strays))) > 0.02:
        notes.append(f"The time steps vary by {jitter:.0%}. The values are kept, at the mean step.")
    missing = slots[-1] + 1 - len(slots)
    if missing:
        gaps = counted(np.count_nonzero(np.diff(slots) > 1), "gap")
        notes.append(f"The clock skips {counted(missing, 'sample')} in {gaps}, kept as missing.")
    return Grid(step, slots.astype(np.intp) if missing else None, np.ptp(strays), tuple(notes))


def _too_sparse(slots: np.ndarray) -> bool:
    return not 0 < slots[-1] <= max(min(_SPARSEST * len(slots), len(slots) + 1e8), 1e7)


def _usual_step(steps: Array) -> float:
    """The mean of the steps that skip nothing."""
    step = steps[steps <= 1.75 * np.median(steps)].mean()
    for _ in range(2):
        near = steps[np.abs(steps - step) < 0.5 * step]
        step = near.mean() if len(near) else step
    return float(step)


def _strict_grid(times: Array, steps: Array, tolerance: float) -> Grid | None:
    """A grid only where the times lie on one, and its gaps are the exception."""
    step = _usual_step(steps)
    if not step > 0:
        return None
    moves = np.rint(steps / step)
    skips = np.count_nonzero(moves > 1)
    allowed = len(steps) / 3 if len(times) >= SHORT else max(len(steps) / 10, len(steps) > 4)
    if (
        moves.min() < 1
        or skips > allowed
        or (len(times) < SHORT and moves.sum() > 1.3 * len(times))
    ):
        return None
    if np.quantile(np.abs(steps / step - moves), 0.98) > tolerance:
        return None
    return grid_of(times, np.r_[0, np.cumsum(moves)])


def _is_rounded(times: Array, steps: Array, coarsest: float) -> bool:
    """Whether this is an even clock, written to a digit of at most ``coarsest`` steps."""
    digit = np.ptp(steps)
    above = (steps - steps.min()) / digit
    if digit > coarsest * steps.min() or above.mean() < 0.2 or (above * (1 - above)).max() > 0.01:
        return False
    return bool(np.ptp(times - np.arange(len(times)) * steps.mean()) < 2 * digit)


def _tracked_slots(times: Array, steps: Array) -> np.ndarray | None:
    """Slots where the stamps are good enough to show single dropped samples.

    The grid's phase is followed over windows of several lengths: long ones see through jitter,
    and short ones keep up with a clock that wanders. The one that needs fewest skips wins.
    """
    step = _usual_step(steps)
    if (
        not step > 0
        or np.mean(steps < 0.25 * np.sort(steps)[: len(steps) * 49 // 50].mean()) > 0.08
    ):
        return None
    counts = np.arange(len(times))
    best, fewest = np.zeros(len(times)), np.inf
    for window in _PHASE_WINDOWS:
        skipped = _skipped((times - times[0]) / step, window)
        changes = np.count_nonzero(np.diff(skipped))
        if changes < fewest:
            best, fewest = skipped, changes
            step = (times[-1] - times[0]) / max(counts[-1] + best[-1] - best[0], 1)
        if (np.abs(steps / step - 1 - np.diff(best)) < 0.3).all():
            break
    if np.count_nonzero(np.diff(best) < 0) > 0.015 * len(times):
        return None
    # A stamp can come late, but the samples after it then catch up; a drop is never made good.
    skipped = np.minimum.accumulate(best[::-1])[::-1]
    skips = np.diff(skipped)
    jitter = np.std(steps / step - skips)
    if jitter > 0.28 and np.mean(skips > 0) > 0.1:
        return None  # any stamps at all can be rounded that well
    beyond_jitter = 1 + (np.sqrt(2 * np.log(len(times))) + 0.7) * jitter
    if np.count_nonzero(skips) < 0.004 * len(times):  # so few that the jitter's tail may be why
        skips[(skips == 1) & (steps < min(beyond_jitter, 1.75) * step) & (jitter > 0.1)] = 0
    slots = counts + np.r_[0, np.cumsum(skips)]
    return slots if _steady(times, slots) else None


def _skipped(ticks: Array, window: int) -> Array:
    """How many slots were skipped before each sample, with the phase averaged over ``window``."""
    turns = _moving_sum(np.exp(2j * np.pi * ticks), window // 2, window // 2 + 1)
    skipped = np.rint(ticks - np.unwrap(np.angle(turns)) / (2 * np.pi)) - np.arange(len(ticks))
    # A running median leaves a staircase as it is, and takes out single bad stamps.
    return np.sort(sliding_window_view(np.pad(skipped, 2, mode="edge"), 5))[:, 2]


def _burst_slots(times: Array, steps: Array) -> np.ndarray | None:
    """Slots where stamps come in bursts or repeat, so that only longer gaps can be seen."""
    pause = np.median(steps[steps >= min(steps.mean(), np.quantile(steps[steps > 0], 0.98))])
    step = steps[steps <= 4 * pause].mean()
    reach, skips = int(8 * pause / step) + 8, np.zeros(len(steps))
    sizes = np.ones(len(times))
    for _ in range(2):
        lag = (times - times[0]) / step - np.arange(len(times))
        later = _moving_sum(lag, 0, reach) / _moving_sum(sizes, 0, reach)
        earlier = _moving_sum(lag, reach - 1, 1) / _moving_sum(sizes, reach - 1, 1)
        shift = later[1:] - earlier[:-1]
        lasting = np.minimum(shift, steps / step - 1)
        least = max(3, 0.6 * pause / step, 12 * np.median(np.abs(shift - np.median(shift))))
        skips = np.where((steps > 1.6 * pause) & (lasting > least), np.rint(lasting), 0)
        step = (times[-1] - times[0]) / (len(steps) + skips.sum())
    slots = np.arange(len(times)) + np.r_[0, np.cumsum(skips)]
    # A steady clock under the bursts makes long spans far more alike than chance would.
    span = min(4 * reach, len(times) // 4)
    strays = (times - times[0]) / step - slots
    wander = np.median(np.abs(strays[span:] - strays[:-span]))
    bound = 0.35 * np.std(np.diff(strays)) * np.sqrt(span)
    return slots if wander < bound and _steady(times, slots) else None


def _steady(times: Array, slots: np.ndarray) -> bool:
    """Whether one rate serves throughout, so that no stretch has its frequencies shifted."""
    strays = (times - times[0]) * (slots[-1] / (times[-1] - times[0])) - slots
    chance = 3 * np.std(np.diff(strays)) * np.sqrt(len(times))
    return bool(np.ptp(strays) <= max(0.01 * len(times), chance))


def _moving_sum(values: np.ndarray, behind: int, ahead: int) -> np.ndarray:
    """The sum of values[k - behind : k + ahead] at each k, as far as they exist."""
    sums = np.pad(np.r_[0, np.cumsum(values)], (behind, ahead), mode="edge")
    return sums[behind + ahead :][: len(values)] - sums[: len(values)]
