"""Electrode pops: rare jumps that the signal's own past and its own tails can't account for."""

import numpy as np

from noisydyn.core.types import Array, Mask

_ORDER = 6  # of the autoregression that predicts each step
_SIGMAS = 7.0
_FALSE_ALARMS = 0.01  # per record, if the tails go on as they begin
_CONTEXT = 100


def mend_pops(values: Array, stuck: Mask, fs: float | None) -> int:
    """Blank each pop in place, subtract its decay, and return their number.

    ``stuck`` marks flat and clipped samples, and ``fs`` is in Hz where time is in seconds.
    """
    events = _events(values, stuck)
    spacing = 400 if fs is None else np.clip(2.5 * fs, 100, 5000)
    if len(events) > max(3, len(values) / spacing):
        return 0  # what recurs this often, as a heartbeat does, is the signal
    widest = 2 * _ORDER + max(8, round(0.1 * (fs or 0)))
    limits = [first for first, _ in events[1:]] + [len(values)]
    count = 0
    for (first, stop), limit in zip(events, limits, strict=False):
        if stop - first <= widest:
            while stop < limit and stuck[stop]:
                stop += 1
            count += _mend(values, first, stop, limit)
    return count


def _events(values: Array, stuck: Mask) -> list[tuple[int, int]]:
    """The first sample of each cluster of surprises, and the first after it."""
    steps = np.diff(values)
    steps[stuck[1:] & stuck[:-1]] = np.nan
    sizes = np.abs(steps)
    usual = _quantiles(sizes, [0.98])[0]
    if not usual > 0:
        return []
    steps /= usual
    sizes /= usual
    errors = np.abs(np.convolve(steps, _whitener(steps))[: len(steps)])
    errors[:_ORDER] = np.nan
    # Next to a gap nothing can be predicted, so there the step itself is judged.
    surprise = np.where(np.isnan(errors), sizes > _bound(sizes), errors > max(_bound(errors), 1))
    found = np.flatnonzero(surprise) + 1
    clusters = np.split(found, np.flatnonzero(np.diff(found) > 3 * _ORDER) + 1)
    return [(int(cluster[0]), int(cluster[-1]) + 1) for cluster in clusters if len(cluster)]


def _whitener(steps: Array) -> Array:
    """The prediction error filter of the steps, with outliers held in."""
    tame = np.clip(np.nan_to_num(steps[:200_000]), -2, 2)
    lags = np.arange(_ORDER + 1)
    covariance = np.array([np.einsum("i,i", tame[lag:], tame[: len(tame) - lag]) for lag in lags])
    matrix = covariance[np.abs(lags[1:, None] - lags[1:])]
    return np.r_[1, -np.linalg.lstsq(matrix, covariance[1:])[0]]


def _bound(sizes: Array) -> float:
    """The size that no sample should reach, by a power law through two upper quantiles."""
    share = max(0.005, 4 / len(sizes))
    sigma = _quantiles(sizes, [0.9])[0] / 1.645
    if not sigma > 0:
        return np.inf
    # One jump upsets several predictions, which must not pass for a heavy tail.
    echoes = (np.flatnonzero(sizes > _SIGMAS * sigma)[:, None] + np.arange(1, _ORDER + 2)).ravel()
    sizes = sizes.copy()
    sizes[echoes[echoes < len(sizes)]] = np.nan
    lower, upper = _quantiles(sizes, [1 - 10 * share, 1 - share])
    if not lower > 0:
        return np.inf
    growth = upper / lower / 1.15  # a decade's worth, less what a Gaussian tail loses further out
    return max(_SIGMAS * sigma, upper * growth ** np.log10(share * len(sizes) / _FALSE_ALARMS))


def _quantiles(sizes: Array, shares: list[float]) -> Array:
    sample = sizes[:: len(sizes) // 100_000 * 2 + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    if len(sample) < 50:
        return np.full(len(shares), np.nan)
    return sample[(np.array(shares) * (len(sample) - 1)).astype(int)]


def _mend(values: Array, first: int, stop: int, limit: int) -> bool:
    """Mend one event, unless the signal is another afterwards: at a new level, or ringing."""
    before = _valid(values[max(first - _CONTEXT, 0) : first])
    after = values[stop:limit]
    if len(before) < 4 or len(_valid(after[:_CONTEXT])) < 4:
        values[first:stop] = np.nan
        return True
    level, spread = np.median(before[-20:]), _spread(before)
    height = np.median(_valid(after[:_CONTEXT])[:5]) - level
    decay = np.zeros(0)
    if abs(height) > 3 * spread:
        decay = _decay(values, first, stop, limit, level, height)
        if len(decay) == 0:
            return False
    rest = after[: max(len(decay), _CONTEXT)].copy()
    rest[: len(decay)] -= decay
    # The decay is known only roughly, so its steepest part is left out as well.
    steep = min(np.count_nonzero(np.abs(decay) > max(spread, abs(height) / 4)), len(values) // 100)
    calm = _valid(rest[steep : steep + _CONTEXT])
    if len(calm) and _spread(calm) > 3 * spread + abs(height) / 10:
        return False
    after[: len(rest)] = rest
    values[max(first - 1, 0) : stop + steep] = np.nan
    return True


def _decay(values: Array, first: int, stop: int, limit: int, level: float, height: float) -> Array:
    """The exponential that the samples from ``stop`` on follow back to the baseline, if any."""
    excess = np.nan_to_num((values[stop : min(limit, stop + 200_000)] - level) / height)
    # The area above 1/e stops growing after one time constant, whatever rides on the decay.
    guess = int(np.argmax(np.cumsum(excess - 1 / np.e))) + 1
    if guess > 0.9 * len(excess):
        return np.zeros(0)
    reach = max(guess, 10)
    ahead = np.arange(stop, min(stop + 6 * reach, limit))
    where = np.r_[max(first - 3 * reach, 0) : first - 1, ahead][:: reach // 300 + 1]
    where = where[~np.isnan(values[where])]
    age = where - stop
    constants = guess * np.geomspace(0.25, 4, 81)
    shapes = np.exp(-np.maximum(age, 0) / constants[:, None]) * (age >= 0)
    baseline = np.linalg.qr(np.vander(age / reach, 2))[0]
    shapes -= shapes @ baseline @ baseline.T
    overlaps = shapes @ ((values[where] - level) / height)
    amplitudes = overlaps / np.maximum(np.einsum("ij,ij->i", shapes, shapes), 1e-12)
    best = np.argmax(amplitudes * overlaps)
    ages = np.arange(min(int(12 * constants[best]) + 1, limit - stop))
    return height * amplitudes[best] * np.exp(-ages / constants[best])


def _spread(values: Array) -> float:
    return float(np.quantile(np.abs(values - np.median(values)), 0.68))


def _valid(values: Array) -> Array:
    return values[~np.isnan(values)]
