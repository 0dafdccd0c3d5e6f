"""The slot of each sample on a steady clock, from stamps that jitter or come in bursts."""

import numpy as np

from noisydyn.core.types import Array

SAMPLE = 20_000  # rows, which are enough to judge a clock by
_BLOCKS = (0, 2, 10, 50, 250)  # 0 stands for rounding each step by itself


def tracked_slots(times: Array, steps: Array) -> np.ndarray | None:
    """Slots where the stamps are good enough to show single dropped samples.

    The grid's phase is followed over blocks of several lengths: long ones see through jitter,
    and short ones keep up with a clock that wanders.
    """
    step, head = usual_step(steps), np.sort(steps[:SAMPLE])
    bunched = np.mean(head < 0.25 * head[: len(head) * 49 // 50].mean()) > 0.08
    if bunched or not times[-1] - times[0] < 2e9 * step:
        return None
    if (slots := _rounded_slots(times, steps, step)) is not None:
        return slots
    if (found := _best_block(times[:SAMPLE], step)) is None:
        return None
    block, step = found
    # A stamp can come late, but the samples after it then catch up; a drop is never made good.
    skipped = np.minimum.accumulate(_skipped(times, step, block)[::-1])[::-1]
    slots = np.arange(-skipped[0], len(times) - skipped[0]) + skipped
    jitter, gaps = strays(times, slots, step)[0], np.count_nonzero(skipped[1:] != skipped[:-1])
    if jitter > 0.28 and gaps > 0.1 * len(times):
        return None  # any stamps at all can be rounded that well
    if jitter > 0.1 and 0 < gaps < 0.004 * len(times):  # so few that the jitter's tail may be why
        tail = min(1 + (np.sqrt(2 * np.log(len(times))) + 0.7) * jitter, 1.75)
        slots[1:] -= np.cumsum((np.diff(skipped) == 1) & (steps < tail * step))
    return slots if _steady(times, slots) else None


def _rounded_slots(times: Array, steps: Array, step: float) -> np.ndarray | None:
    """Slots where every step is so near a whole number of steps that nothing is in doubt."""
    slots = np.zeros(len(times), np.intp)
    for first in range(0, len(steps), SAMPLE):  # in pieces that stay in the processor's cache
        ratios = steps[first : first + SAMPLE] / step
        moves = np.rint(ratios)
        if moves.min() < 1 or np.abs(ratios - moves).max() > 0.35:
            return None
        slots[first + 1 : first + 1 + SAMPLE] = slots[first] + np.cumsum(moves.astype(np.intp))
    return slots if _steady(times, slots) else None


def burst_slots(times: Array, steps: Array) -> np.ndarray | None:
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
    lag = (times - times[0]) / step - slots
    wander = np.median(np.abs(lag[span:] - lag[:-span]))
    bound = 0.35 * np.std(np.diff(lag)) * np.sqrt(span)
    return slots if wander < bound and _steady(times, slots) else None


def usual_step(steps: Array) -> float:
    """The mean of the steps that skip nothing."""
    steps = steps[:SAMPLE]
    step = steps[steps <= 1.75 * np.median(steps)].mean()
    for _ in range(2):
        near = steps[np.abs(steps - step) < 0.5 * step]
        step = near.mean() if len(near) else step
    return float(step)


def strays(times: Array, slots: np.ndarray, step: float) -> tuple[float, float]:
    """How much the steps vary and how far the stamps range around their slots, both in steps."""
    every = len(times) // SAMPLE + 1
    jitter = np.std(np.diff(times[:SAMPLE]) / step - np.diff(slots[:SAMPLE]))
    return float(jitter), float(np.ptp((times[::every] - times[0]) / step - slots[::every]))


def _steady(times: Array, slots: np.ndarray) -> bool:
    """Whether one rate serves throughout, so that no stretch has its frequencies shifted."""
    jitter, scatter = strays(times, slots, (times[-1] - times[0]) / slots[-1])
    return scatter <= max(0.01 * len(times), 3 * jitter * np.sqrt(len(times)))


def _best_block(times: Array, step: float) -> tuple[int, float] | None:
    """The block length that needs the fewest skips, and the step that it finds."""
    best, fewest, backward = 0, len(times), 0
    for block in _BLOCKS:
        skipped = _skipped(times, step, block)
        changes = np.diff(skipped)
        if (count := int(np.count_nonzero(changes))) < fewest:
            best, fewest, backward = block, count, int(np.count_nonzero(changes < 0))
            step = (times[-1] - times[0]) / max(len(changes) + skipped[-1] - skipped[0], 1)
    return (best, step) if backward <= 0.015 * len(times) and step > 0 else None


def _skipped(times: Array, step: float, block: int) -> np.ndarray:
    """How many slots were skipped before each sample. The phase is averaged over three blocks."""
    if block == 0:
        ticks = np.r_[0, np.cumsum(np.rint(np.diff(times) / step))]
    else:
        ticks = (times - times[0]) / step
        angles = (ticks - np.rint(ticks)).astype(np.float32) * np.float32(2 * np.pi)
        starts = np.arange(0, len(times), block)
        sums = (np.add.reduceat(wave(angles), starts) for wave in (np.sin, np.cos))
        phase = np.unwrap(np.arctan2(*(_moving_sum(each.astype(float), 1, 2) for each in sums)))
        ticks -= np.repeat(phase / (2 * np.pi), block)[: len(ticks)]
        np.rint(ticks, out=ticks)
    skipped = np.pad(ticks.astype(np.int32) - np.arange(len(ticks), dtype=np.int32), 2, "edge")
    # A running median of five leaves a staircase as it is, and takes out single bad stamps.
    lows, highs = np.minimum(skipped[1:], skipped[:-1]), np.maximum(skipped[1:], skipped[:-1])
    low, high = np.maximum(lows[:-3], lows[3:]), np.minimum(highs[:-3], highs[3:])
    return np.clip(skipped[2:-2], np.minimum(low, high), np.maximum(low, high))


def _moving_sum(values: np.ndarray, behind: int, ahead: int) -> np.ndarray:
    """The sum of values[k - behind : k + ahead] at each k, as far as they exist."""
    sums = np.pad(np.r_[0, np.cumsum(values)], (behind, ahead), mode="edge")
    return sums[behind + ahead :][: len(values)] - sums[: len(values)]
