"""Electrode pops: rare jumps that the signal's own past and its own tails can't account for."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import bridged, without_gaps
from noisydyn.core.types import Array, Mask

_ORDER = 6  # of the autoregression that predicts each step
_LONG_ORDER = 24  # of the one that looks for a lasting step under noise
_ECHO = np.arange(1, _ORDER + 2)  # the later predictions that one jump upsets
_SIGMAS = 7.0
_FALSE_ALARMS = 0.01  # per record, if the tails go on as they begin
_CONTEXT, _NEAREST, _FEWEST = 100, 20, 4  # samples that show the signal around an event
_LONGEST = 200_000  # samples that a fit looks at
_LAGS = (13, 31, 47)  # over which the signal's spread is measured, so that trends don't count
_NEAR_LAGS = (7, 13)
_ONE_SIGMA = 0.68
_MOST_HIDDEN = 50  # gaps that are searched for an onset
_MOST_LOST = 0.1  # the share of the record that a chain of pops may take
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
    spread = max(_usual_change(values, lag, stuck) for lag in _LAGS) / np.sqrt(2)
    events = [e for e in _events(values, stuck, widest) if _matters(values, e, widest, spread)]
    if _recur(events, len(values) / (400 if fs is None else np.clip(2.5 * fs, 100, 5000))):
        return 0
    rise = max(2, round(_RISE * (fs or 0)))
    events = [
        _whole(values, stuck, event, widest, spread)
        for event in events
        if not _is_wave(values, event.first, widest, rise, spread)
    ]
    return _mend_all(values, sorted(events + _hidden(values, stuck, events, spread)), spread)


def _mend_all(values: Array, events: list[_Event], spread: float) -> int:
    """Events that come during a decay are mended with it, since their decays add up to one."""
    limits = [event.first for event in events[1:]] + [len(values)]
    count = at = 0
    while at < len(events):
        event, last = events[at], at
        while last + 1 < len(events) and _lasts(values, event, limits[last], spread):
            last += 1
        joined = _Event(event.first, events[last].stop, brief=False)
        if last > at and _mend(values, joined, limits[last], spread):
            count, at = count + last + 1 - at, last + 1
        else:
            count, at = count + _mend(values, event, limits[at], spread), at + 1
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
        _Event(at[0] + 1, at[-1] + 2, at[-1] - at[0] < widest)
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


def _hidden(values: Array, stuck: Mask, known: list[_Event], spread: float) -> list[_Event]:
    """Jumps across a gap, far larger than the signal makes in that time."""
    edges = np.flatnonzero(np.diff(np.isnan(values)))[int(np.isnan(values[0])) :]
    lefts, rights = edges[: len(edges) - len(edges) % 2 : 2], edges[1::2] + 1
    jumps = np.abs(values[rights] - values[lefts])
    found = []
    for at in np.argsort(jumps)[::-1][:_MOST_HIDDEN]:
        left, right = lefts[at], rights[at]
        seen = any(e.first - _ORDER <= right and left <= e.stop + _ORDER for e in known)
        decaying = np.ptp(_before(values, left + 1)[-_ORDER:]) > jumps[at] / 2
        if jumps[at] <= _SIGMAS * spread or seen or decaying:
            continue
        if jumps[at] > _SIGMAS * _usual_change(values, right - left, stuck):
            found.append(_Event(left + 1, right + 1, brief=True))
    return found


def _clusters(mask: Mask, reach: int) -> list[np.ndarray]:
    found = np.flatnonzero(mask)
    return np.split(found, np.flatnonzero(np.diff(found) > reach) + 1) if len(found) else []


def _whiteners(steps: Array) -> list[Array]:
    """The short and the long prediction error filter of the steps, with outliers held in."""
    tame = np.clip(steps[:_LONGEST], -2, 2)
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


def _usual_change(values: Array, lag: int, stuck: Mask) -> float:
    """The spread of the changes over ``lag`` samples."""
    stride = _stride(len(values))
    changes = np.abs(values[lag::stride] - values[:-lag:stride])[~stuck[lag::stride]]
    return float(_quantiles(changes, [_ONE_SIGMA])[0])


def _stride(count: int) -> int:
    """An odd step that leaves at most 100,000 of so many samples."""
    return count // 100_000 * 2 + 1


def _quantiles(sizes: Array, shares: list[float]) -> Array:
    sample = np.sort(without_gaps(sizes[:: _stride(len(sizes))]))
    if len(sample) < 50:
        return np.full(len(shares), np.nan)
    return sample[(np.array(shares) * (len(sample) - 1)).astype(int)]


def _matters(values: Array, event: _Event, widest: int, spread: float) -> bool:
    """Whether the jump is abrupt, and large beside the signal both here and overall."""
    first, stop = event.first, min(event.stop, event.first + widest)
    before, after = _before(values, first), without_gaps(values[stop : stop + _NEAREST])
    around = np.concatenate([before[-2:], without_gaps(values[first:stop]), after[:1]])
    near = before if len(before) >= _FEWEST else after
    if len(around) < 3:
        return False
    jump = max(np.abs(np.diff(around)).max(), np.abs(around[2:] - around[:-2]).max())
    here = _spread(near) if len(near) >= _FEWEST else 0
    if len(near) > 2 * _NEAREST:  # its changes leave out the decay of an earlier pop
        here = min(here, max(_spread(near[lag:] - near[:-lag]) for lag in _NEAR_LAGS) / np.sqrt(2))
    return bool(jump > _JUMP * max(spread, here))


def _whole(values: Array, stuck: Mask, event: _Event, widest: int, spread: float) -> _Event:
    """The event up to where the signal can be seen again. A long one is cut to its onset, unless
    it is a few lone spikes."""
    first, stop, brief = event
    if not brief and stop - first >= widest:
        part = without_gaps(values[first:stop])
        lone = np.count_nonzero(np.abs(part - np.median(part)) > _JUMP * spread)
        brief = stop - first < _CONTEXT + widest and 0 < int(lone) <= len(part) / 6
        stop = stop if brief else first + widest
    while stop < len(values) and (stuck[stop] or np.isnan(values[stop])):
        stop += 1
    return _Event(first, stop, brief)


def _lasts(values: Array, event: _Event, until: int, spread: float) -> bool:
    """Whether much of the event's jump is still there a little later, at ``until``."""
    before, late = _before(values, event.first), without_gaps(values[event.stop : until])
    if min(len(before), len(late)) == 0 or until - event.first > _MOST_LOST * len(values):
        return False
    level = np.median(before[-_NEAREST:])
    height, left = (abs(np.median(part) - level) for part in (late[:7], late[-_NEAREST:]))
    return bool(left > max(_SHIFT * spread, height / 10))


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
    before, after = _before(values, first), without_gaps(values[stop:limit][:_CONTEXT])
    if min(len(before), len(after)) < _FEWEST:
        if brief:
            values[first:stop] = np.nan
        return brief
    level = np.median(before[-_NEAREST:])
    height = np.median(after[:7]) - level
    shifted = bool(abs(height) > _SHIFT * spread)
    decay = _decay(values, event, limit, level, height) if shifted else np.zeros(0)
    if len(decay) == 0:
        peak = np.abs(without_gaps(values[first:stop]) - level).max(initial=0)
        shifted &= bool(abs(height) > peak / 10)
        if shifted and len(values) - first < _MOST_LOST / 2 * len(values):
            values[first - 1 :] = np.nan  # the record ends before the decay can show
            return True
        if shifted or not brief:
            return False
    return _subtract(values, event, limit, decay, height, spread)


def _subtract(
    values: Array, event: _Event, limit: int, decay: Array, height: float, spread: float
) -> bool:
    """Blank the event and take its decay out, if that leaves the signal as calm as it was."""
    first, stop, _ = event
    rest = values[stop : stop + max(len(decay), _CONTEXT)].copy()
    rest[: len(decay)] -= decay
    # The decay is known only roughly, so its steepest part is left out as well.
    steep = int(np.count_nonzero(np.abs(decay) > max(spread, abs(height) / 4)))
    steep = min(steep, len(values) // 100)
    calm = without_gaps(rest[steep : min(steep + _CONTEXT, limit - stop)])
    if (
        len(calm)
        and _spread(calm) > 3 * max(spread, _spread(_before(values, first))) + abs(height) / 10
    ):
        return False
    values[stop : stop + len(rest)] = rest
    values[first - 1 : stop + steep] = np.nan
    return True


def _decay(values: Array, event: _Event, limit: int, level: float, height: float) -> Array:
    """The exponential that the samples after the event follow back to the baseline, if any."""
    first, stop, _ = event
    excess = (bridged(values[stop : min(limit, stop + _LONGEST)]) - level) / height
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
    ages = np.arange(min(int(12 * constant) + 1, len(values) - stop))
    return height * amplitudes[best] * np.exp(-ages / constant)


def _before(values: Array, first: int) -> Array:
    return without_gaps(values[max(first - _CONTEXT, 0) : first])


def _spread(values: Array) -> float:
    return float(np.quantile(np.abs(values - np.median(values)), _ONE_SIGMA))
