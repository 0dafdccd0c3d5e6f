"""The unit that a clock column counts in, from its heading or else from its numbers."""

import numpy as np

from noisydyn.core.arrays import value_range
from noisydyn.core.errors import InputError
from noisydyn.core.tables.clock import NO_CLOCK, Clock, Timing
from noisydyn.core.tables.grid import SHORT
from noisydyn.core.tables.headings import SECONDS, YEARS, clock_unit, is_age, words
from noisydyn.core.tables.jitter import SAMPLE
from noisydyn.core.tables.stamps import DAY, FIRST_YEAR, LAST_YEAR, Stamps, in_seconds
from noisydyn.core.types import Array

OWN_UNIT = "time unit"
_TICKS = ("s", "ms", "µs", "ns")
_EPOCH = (3e8, 4.2e9)  # seconds from 1970 to 1979, and to 2103
_SPREADSHEET_1970 = 25_569  # the serial number of that year's first day


def stamped_clock(stamps: Stamps) -> Clock:
    """Dates and times of day, counted from the first: in days where they are hours apart."""
    seconds = stamps.seconds if stamps.kind == "date" else _unwrapped(stamps.seconds, DAY, 3600)
    origin = float(np.nanmin(seconds))
    if stamps.kind == "date" and _step(seconds) >= 3500:
        return Clock((seconds - origin) / DAY, "day", origin=origin)
    return Clock(seconds - origin, "s", origin=origin)


def numeric_clock(ticks: Array, name: str, unit: str, timing: Timing) -> Clock:
    """A column of numbers as a clock. Raises where only the caller can know the unit."""
    ticks = _repaired(ticks)
    if not 1e-30 < np.ptp(_range(ticks)) < 1e30 or not _step(ticks) > 1e-30:
        raise InputError("The clock's values can't be times. Correct them, or give time='none'.")
    stated = timing.unit or clock_unit(name, unit)
    if stated is None and (clock := _calendar(ticks, name, timing)):
        return clock
    found = stated or _by_rate(ticks, timing) or _epoch_unit(ticks)
    if found:
        return _in_unit(ticks, found, name)
    step = _step(ticks)
    rates = [timing.fs] if timing.fs else timing.rates[:1]
    whole = not (ticks[:SAMPLE] % 1 > 0).any()
    if rates and whole:  # they count samples, or the ticks of some oscillator
        return Clock((ticks - _range(ticks)[0]) / (_mean_step(ticks) * rates[0]), "s")
    if step == 1 and whole and np.mean(_steps(ticks) == 1) > 0.8:
        return Clock(ticks, "sample", certain=False, notes=(NO_CLOCK,))
    guess = _by_size(ticks)
    if guess:
        note = f"Its unit is not stated, and was taken to be {guess}. If it is not, give time_unit."
        return _in_unit(ticks, guess, name)._replace(certain=guess != "s", notes=(note,))
    if _is_long(ticks) and _unevenness(ticks) < 0.4 and not unit and timing.from_file:
        raise InputError(
            f"The clock advances by {step:g} a row but states no unit, so the rate is unknown. "
            "Give fs, or time_unit such as 's' or 'ms'."
        )
    return Clock(ticks, unit or OWN_UNIT, certain=False)


def looks_like_epoch(ticks: Array) -> bool:
    """Whether the numbers are large enough to be a computer's clock."""
    return bool(_range(ticks)[0] >= _EPOCH[0])


def _in_unit(ticks: Array, unit: str, name: str) -> Clock:
    if is_age(name) and unit in YEARS:
        note = "Age counts backwards, so time is minus the age in years."
        return Clock(-ticks * YEARS[unit], "year", notes=(note,))
    if unit in YEARS:
        return Clock(ticks * YEARS[unit], "year")
    if unit not in SECONDS or (unit not in _TICKS and _step(ticks) * SECONDS[unit] >= 1):
        return Clock(ticks, unit)
    first, scale = _range(ticks)[0], SECONDS[unit]
    if _EPOCH[0] < first * scale < _EPOCH[1]:
        return stamped_clock(Stamps(ticks * scale, "date"))
    if first > 100 * (_range(ticks)[1] - first) or (first > 0 and unit in ("µs", "ns")):
        return Clock((ticks - first) * scale, "s", origin=first * scale)  # since some boot
    return Clock(ticks if scale == 1 else ticks * scale, "s")


def _calendar(ticks: Array, name: str, timing: Timing) -> Clock | None:
    """Years, or dates as spreadsheets and compact formats number them."""
    (low, high), step = _range(ticks), _step(ticks)
    dated = "date" in words(name)
    if dated and 1.5e7 < low <= high < 2.2e7:
        import pandas as pd

        texts = [f"{tick:.0f}" for tick in ticks]
        seconds = in_seconds(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").to_numpy())
        return stamped_clock(Stamps(seconds, "date")) if np.isfinite(seconds).any() else None
    if 1e4 < low <= high < 8e4 and (dated or (low > 3e4 and _is_part_of_day(step))):
        return stamped_clock(Stamps((ticks - _SPREADSHEET_1970) * DAY, "date"))
    yearly = any(np.isclose(step, usual, rtol=0.05) for usual in (1, 1 / 2, 1 / 4, 1 / 12))
    few = len(ticks) < SHORT and step >= 1
    if (
        FIRST_YEAR <= low <= high <= LAST_YEAR
        and (yearly or few or dated)
        and timing.fs in (None, 1)
    ):
        return Clock(ticks, "year", notes=("The clock was taken for calendar years.",))
    return None


def _is_part_of_day(step: float) -> bool:
    """Whether the step is a usual one as a share of a day, and an odd one in seconds."""
    usual = np.array([2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600])
    return step < 2e-5 or bool(np.isclose(step * DAY, usual, rtol=0.002).any())


def _by_rate(ticks: Array, timing: Timing) -> str | None:
    """The unit that agrees with a rate which the caller or the file states."""
    step = _mean_step(ticks)
    rates = [timing.fs] if timing.fs else timing.rates
    fitting = (u for rate in rates for u in _TICKS if abs(step * SECONDS[u] * rate - 1) < 0.15)
    return next(fitting, None)


def _epoch_unit(ticks: Array) -> str | None:
    """The unit in which these are dates of our era, unless a clock since boot is likelier."""
    first, step = _range(ticks)[0], _step(ticks)
    for unit in _TICKS:
        scale = SECONDS[unit]
        if _EPOCH[0] < first * scale < _EPOCH[1]:
            round_ = (
                step % 60 == 0 if unit == "s" else not (ticks[:SAMPLE] % round(1 / scale) > 0).any()
            )
            slowest = {"s": 1e3, "ns": np.inf}.get(unit, 5e5)
            return unit if round_ or step < slowest else None
    return None


def _by_size(ticks: Array) -> str | None:
    """The unit that gives a sensor's rate, where no other is plausible."""
    step, unevenness = _mean_step(ticks), _unevenness(ticks)
    long = _is_long(ticks)
    if step < 1:
        return "s" if long or unevenness < 0.05 else None
    if not long and step < 1e6:
        return None
    if 1.5e6 < step < 5e8:
        return "ns"
    return "µs" if 1500 < step < 2e5 and (unevenness > 0 or step % 500) else None


def _repaired(ticks: Array) -> Array:
    """Undo a register's overflow, and blank single stamps that are far out of line."""
    if len(ticks) < SHORT or not (ticks[1:] < ticks[:-1]).any():
        return ticks
    step = _step(ticks)
    if not (ticks % 1 > 0).any():
        for bits in (16, 24, 32):
            ticks = _unwrapped(ticks, 2.0**bits, 5 * step)
    around = np.pad(ticks, 1, "reflect")
    apart = np.minimum(np.abs(ticks - around[:-2]), np.abs(ticks - around[2:]))
    between = (ticks - around[:-2]) * (around[2:] - ticks) >= 0
    rising = np.nanmedian(np.diff(ticks)) >= 0
    between[[0, -1]] = (np.diff(ticks)[[0, -1]] >= 0) == rising
    return np.where((apart > 50 * step) & ~between, np.nan, ticks)


def _unwrapped(ticks: Array, period: float, slack: float) -> Array:
    """Count on where the clock begins again after ``period``."""
    known = np.isfinite(ticks)
    wraps = np.abs(np.diff(ticks[known]) + period) <= min(slack * 1.01, period / 3)
    ticks = ticks.copy()
    ticks[known] += period * np.r_[0, np.cumsum(wraps)]
    return ticks


def _range(ticks: Array) -> tuple[float, float]:
    """The least and the greatest, which a clock has at its ends."""
    low, high = value_range(np.r_[ticks[:SAMPLE], ticks[-SAMPLE:]])
    return (low, high) if low < high else value_range(ticks)


def _steps(ticks: Array) -> Array:
    head = ticks[:SAMPLE] if np.ptp(np.nan_to_num(ticks[:SAMPLE])) else ticks
    return np.abs(np.diff(head[np.isfinite(head)]))


def _is_long(ticks: Array) -> bool:
    return len(_steps(ticks)) >= SHORT - 1


def _step(ticks: Array) -> float:
    """The usual advance, where the clock advances at all."""
    steps = _steps(ticks)
    return float(np.median(steps[steps > 0])) if steps.any() else 1.0


def _mean_step(ticks: Array) -> float:
    """The advance per row, without long gaps. Stamps that come in bursts don't mislead it."""
    steps = _steps(ticks)
    if not steps.any():
        return 1.0
    return float(steps[steps <= 5 * np.quantile(steps[steps > 0], 0.95)].mean())


def _unevenness(ticks: Array) -> float:
    steps = _steps(ticks)
    return float(np.quantile(np.abs(steps / _step(ticks) - 1), 0.7)) if steps.any() else np.inf
