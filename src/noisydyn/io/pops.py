"""Electrode pops: rare jumps that the signal's own past and its own tails can't account for."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import without_gaps
from noisydyn.core.types import Array, Mask

_ORDER = 6  # of the autoregression that predicts each step
_LONG_ORDER = 24  # of the one that looks for a lasting step under noise
_ECHO = np.arange(1, _ORDER + 2)  # the later predictions that one jump upsets
_SIGMAS = 7.0
_FALSE_ALARMS = 0.01  # per record, if the tails go on as they begin
_CONTEXT = 100
_JUMP, _SHIFT = 3.5, 2.5  # in spreads of the signal: the least pop, and the least new level
_TALLEST = 15  # in spreads, of a wave that is the signal's own
_BRIEF, _RISE = 0.1, 0.008  # seconds: the longest pop without a decay, and the slowest onset
_ABRUPT = 0.85  # the share of its height that a pop reaches in that onset


class _Event(NamedTuple):
    """Samples that were not to be expected. Unless ``brief``, only a decay makes them a pop."""

    first: int
    stop: int
    brief: bool


def mend_pops(values: Array, stuck: Mask, fs: float | None) -> int:
    """Blank each pop in place, subtract its decay, and return their number.

    ``stuck`` marks flat and clipped samples, and ``fs`` is in Hz where time is in seconds.
    """
    widest = _ORDER + max(12, round(_BRIEF * (fs or 0)))
    events = _events(values, stuck, widest)
    if not events:
        return 0
    changes = (np.abs(values[lag:] - values[:-lag])[~stuck[lag:]] for lag in (13, 31, 47))
    spread = max(_quantiles(change, [0.68])[0] for change in changes) / np.sqrt(2)
    events = [event for event in events if _matters(values, event, spread)]
    if _recur(events, len(values) / (400 if fs is None else np.clip(2.5 * fs, 100, 5000))):
        return 0
    rise = max(2, round(_RISE * (fs or 0)))
    events = [e for e in events if not _is_wave(values, e.first, widest, rise, spread)]
    limits = [event.first for event in events[1:]] + [len(values)]
    count = 0
    for event, limit in zip(events, limits, strict=False):
        stop = event.stop
        while stop < limit and stuck[stop]:
            stop += 1
        count += _mend(values, event._replace(stop=stop), limit, spread)
    return count


def _events(values: Array, stuck: Mask, widest: int) -> list[_Event]:
    steps = np.diff(values)
    steps[stuck[1:] & stuck[:-1]] = np.nan
    usual = _quantiles(np.abs(steps), [0.98])[0]
    if not usual > 0:
        return []
    steps /= usual
    sizes, filled = np.abs(steps), np.nan_to_num(steps)
    short, long = _whiteners(filled)
    errors = np.abs(np.convolve(steps, short)[: len(steps)])
    errors[:_ORDER] = np.nan
    # Next to a gap nothing can be predicted, so there the step itself is judged.
    surprise = np.where(np.isnan(errors), sizes > _bound(sizes), errors > max(_bound(errors), 1))
    events = [
        _Event(at[0] + 1, min(at[-1] + 2, at[0] + widest), at[-1] - at[0] < widest)
        for at in _clusters(surprise, 3 * _ORDER)
    ]
    # The generalised least squares height of a step at each sample, which averages noise away.
    heights = np.abs(np.convolve(filled, np.correlate(long, long, "full") / (long @ long), "same"))
    heights[:_LONG_ORDER] = heights[-_LONG_ORDER:] = 0
    for at in _clusters(heights > _bound(heights, np.r_[-12:13]), _LONG_ORDER):
        peak = at[np.argmax(heights[at])]
        if not surprise[max(peak - _CONTEXT, 0) : peak + _CONTEXT].any():
            events.append(_Event(peak, peak + 3, brief=False))
    return sorted(events)


def _clusters(mask: Mask, reach: int) -> list[np.ndarray]:
    found = np.flatnonzero(mask)
    return np.split(found, np.flatnonzero(np.diff(found) > reach) + 1) if len(found) else []


def _whiteners(steps: Array) -> list[Array]:
    """The short and the long prediction error filter of the steps, with outliers held in."""
    tame = np.clip(steps[:200_000], -2, 2)
    lags = np.arange(_LONG_ORDER + 1)
    covariance = np.array([np.einsum("i,i", tame[lag:], tame[: len(tame) - lag]) for lag in lags])
    matrix = covariance[np.abs(lags[:, None] - lags)]
    return [
        np.r_[1, -np.linalg.lstsq(matrix[:order, :order], covariance[1 : order + 1])[0]]
        for order in (_ORDER, _LONG_ORDER)
    ]


def _bound(sizes: Array, echo: np.ndarray = _ECHO) -> float:
    """The size that no sample should reach, by a power law through two upper quantiles."""
    share = max(0.005, 4 / len(sizes))
    sigma = _quantiles(sizes, [0.9])[0] / 1.645
    if not sigma > 0:
        return np.inf
    # The echoes of a few jumps must not pass for a heavy tail.
    jumps = np.flatnonzero(sizes > (_SIGMAS - 1) * sigma)
    if 0 < np.count_nonzero(np.diff(jumps, prepend=-np.inf) > len(echo)) <= len(sizes) / 400 + 1:
        sizes = sizes.copy()
        sizes[np.clip(jumps[:, None] + echo, 0, len(sizes) - 1)] = np.nan
    lower, upper = _quantiles(sizes, [1 - 10 * share, 1 - share])
    if not lower > 0:
        return np.inf
    growth = upper / lower / 1.15  # a decade's worth, less what a Gaussian tail loses further out
    return max(_SIGMAS * sigma, upper * growth ** np.log10(share * len(sizes) / _FALSE_ALARMS))


def _quantiles(sizes: Array, shares: list[float]) -> Array:
    sample = np.sort(without_gaps(sizes[:: len(sizes) // 100_000 * 2 + 1]))
    if len(sample) < 50:
        return np.full(len(shares), np.nan)
    return sample[(np.array(shares) * (len(sample) - 1)).astype(int)]


def _matters(values: Array, event: _Event, spread: float) -> bool:
    """Whether the jump is abrupt, and large beside the signal both here and overall."""
    around = without_gaps(values[max(event.first - 2, 0) : event.stop + 1])
    before = without_gaps(values[max(event.first - _CONTEXT, 0) : event.first])
    if len(around) < 3:
        return False
    jump = max(np.abs(np.diff(around)).max(), np.abs(around[2:] - around[:-2]).max())
    return bool(jump > _JUMP * max(spread, _spread(before) if len(before) > 3 else 0))


def _is_wave(values: Array, first: int, widest: int, rise: int, spread: float) -> bool:
    """Whether the signal itself swings out and back, as in an epileptic spike: by no more than a
    body makes, and over more than the ``rise`` samples that a break in the contact takes."""
    around = values[max(first - rise, 0) : first + widest]
    if np.isnan(around).any() or len(around) <= rise:
        return False
    away = np.abs(around - around[0])
    peak = int(np.argmax(away))
    gradual = np.abs(around[rise:] - around[:-rise]).max() < _ABRUPT * away[peak]
    return bool(gradual and away[peak] < _TALLEST * spread and away[peak:].min() < away[peak] / 3)


def _recur(events: list[_Event], most: float) -> bool:
    """Whether they come so often or so regularly, as heartbeats do, that they are the signal."""
    intervals = np.diff([event.first for event in events])
    regular = len(events) >= 12 and _spread(intervals) < 0.15 * np.median(intervals)
    return bool(regular or len(events) > max(3, most))


def _mend(values: Array, event: _Event, limit: int, spread: float) -> bool:
    """Mend one event, unless the signal is another afterwards: at a new level, or ringing."""
    first, stop, brief = event
    before = without_gaps(values[max(first - _CONTEXT, 0) : first])
    after = values[stop:limit]
    if len(before) < 4 or len(without_gaps(after[:_CONTEXT])) < 4:
        if brief:
            values[first:stop] = np.nan
        return brief
    level = np.median(before[-20:])
    height = np.median(without_gaps(after[:_CONTEXT])[:7]) - level
    decay = np.zeros(0)
    if abs(height) > _SHIFT * spread:
        decay = _decay(values, event, limit, level, height)
    if len(decay) == 0 and (not brief or abs(height) > _SHIFT * spread):
        return False
    rest = after[: max(len(decay), _CONTEXT)].copy()
    rest[: len(decay)] -= decay
    # The decay is known only roughly, so its steepest part is left out as well.
    steep = int(np.count_nonzero(np.abs(decay) > max(spread, abs(height) / 4)))
    steep = min(steep, len(values) // 100)
    calm = without_gaps(rest[steep : steep + _CONTEXT])
    if len(calm) and _spread(calm) > 3 * max(spread, _spread(before)) + abs(height) / 10:
        return False
    after[: len(rest)] = rest
    values[first - 1 : stop + steep] = np.nan
    return True


def _decay(values: Array, event: _Event, limit: int, level: float, height: float) -> Array:
    """The exponential that the samples after the event follow back to the baseline, if any."""
    first, stop, _ = event
    excess = np.nan_to_num((values[stop : min(limit, stop + 200_000)] - level) / height)
    # The area above 1/e stops growing after one time constant, whatever rides on the decay.
    constant = float(np.argmax(np.cumsum(excess - 1 / np.e)) + 1)
    if constant > 0.9 * len(excess):
        return np.zeros(0)
    reach = max(int(constant), 10)
    where = np.r_[max(first - 3 * reach, 0) : first - 1, stop : min(stop + 6 * reach, limit)]
    where = where[~np.isnan(values[where])][:: reach // 1000 + 1]
    age = where - stop
    baseline = np.linalg.qr(np.vander(age / reach, 2))[0]
    for span in (4, 1.15, 1.015):
        constants = constant * np.geomspace(1 / span, span, 21)
        shapes = np.exp(-np.maximum(age, 0) / constants[:, None]) * (age >= 0)
        shapes -= shapes @ baseline @ baseline.T
        overlaps = shapes @ ((values[where] - level) / height)
        amplitudes = overlaps / np.maximum(np.einsum("ij,ij->i", shapes, shapes), 1e-12)
        best = np.argmax(amplitudes * overlaps)
        constant = constants[best]
    if constant > 2 * reach:
        return np.zeros(0)  # it returns, but not as an exponential does
    ages = np.arange(min(int(12 * constant) + 1, limit - stop))
    return height * amplitudes[best] * np.exp(-ages / constant)


def _spread(values: Array) -> float:
    return float(np.quantile(np.abs(values - np.median(values)), 0.68))
