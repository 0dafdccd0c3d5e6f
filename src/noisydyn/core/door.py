"""The door to every fit: the same containers are taken, and the same bad input is refused."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats, check_finite, count_valid, value_range
from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.objects import from_mne, from_pandas, is_mne, is_timed_table
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.tables.clock import NO_CLOCK, Timing
from noisydyn.core.types import Array, Data


def as_signal(
    y: Data, *, fs: float | None = None, dt: float | None = None, minimum: int = 2
) -> Signal:
    """One channel that can be fitted, with at least ``minimum`` valid samples.

    The values are a copy, so that a fit's lazy results don't change with the caller's array.
    """
    signals = as_channels(y, fs=fs, dt=dt)
    if len(signals) > 1:
        names = ", ".join(signal.name for signal in signals[:12])
        raise InputError(f"One channel is needed, but there are {len(signals)}: {names}. Pick one.")
    check_samples(signals[0].values, minimum)
    return signals[0]


def as_channels(y: Data, *, fs: float | None = None, dt: float | None = None) -> list[Signal]:
    """Copies of the channels in ``y``, unchecked: ``check_samples`` does that.

    Several come as a Recording, a DataFrame, an MNE object, a dict, a list of Signals or a 2-D
    array.
    """
    rate = sampling_rate(fs, dt)
    return [at_rate(signal, rate, values=signal.values.copy()) for signal in _channels(y, rate)]


def stack_channels(signals: Sequence[Signal]) -> Array:
    """Channels that share a clock, as columns."""
    first = signals[0]
    for signal in signals[1:]:
        if len(signal) != len(first) or not np.isclose(signal.rate, first.rate, atol=0):
            raise InputError(
                f"{signal!r} and {first!r} differ in rate or length. Give channels on one clock."
            )
    if len(signals) == 1:
        return first.values[:, None]
    return np.column_stack([signal.values for signal in signals])


def at_rate(signal: Signal, rate: float | None, **changes: Any) -> Signal:
    """The signal at a rate that the caller gives, unless its own clock contradicts that."""
    if rate is not None and signal.time_unit == "sample" and signal.fs:
        changes |= {"fs": rate, "start": signal.start / rate, "time_unit": "s"}
        return _quiet(signal).replace(**changes)
    if rate is not None and not abs(rate / (signal.fs or np.nan) - 1) <= 1e-3:
        raise InputError(
            f"{signal!r} has its own clock, which contradicts a rate of {rate:g}. "
            "Leave out fs and dt, or pass signal.values."
        )
    return signal.replace(**changes)


def check_samples(values: Array, minimum: int = 2) -> None:
    """Refuse data that are infinite, too short or constant."""
    check_finite(values)
    valid = count_valid(values)
    if valid < minimum:
        raise InputError(
            f"The data are too short: {valid} valid samples, and this needs at least {minimum}. "
            "Give a longer stretch or ask for a smaller model."
        )
    low, high = value_range(values)
    if low == high:
        raise InputError("The data are constant, so there are no dynamics. Pick another channel.")


def sampling_rate(fs: float | None, dt: float | None) -> float | None:
    """The rate that ``fs=`` or ``dt=`` gives, if either does."""
    if fs is not None and dt is not None:
        raise InputError("Both fs and dt are given. Give only one of them.")
    if dt is not None:
        return 1 / check_positive("dt", dt)
    return None if fs is None else check_positive("fs", fs)


def standardize(values: Array) -> tuple[Array, float, float]:
    """Values with mean 0 and variance 1, and the mean and standard deviation taken out."""
    gaps = np.isnan(values)
    valid = values[~gaps] if gaps.any() else values
    mean = float(valid.mean())
    low, high = value_range(valid)
    reduced = values - mean
    reduced /= high - low  # first to order one, so that squares neither overflow nor vanish
    valid = reduced[~gaps] if gaps.any() else reduced
    spread = float(np.sqrt(np.einsum("i,i", valid, valid) / len(valid)))
    reduced /= spread
    return reduced, mean, spread * float(high - low)


def _channels(y: Data, rate: float | None) -> list[Signal]:
    if isinstance(y, Signal):
        return [y]
    if isinstance(y, Recording):
        return list(y)
    if isinstance(y, list | tuple) and y and all(isinstance(item, Signal) for item in y):
        return list(y)
    if is_mne(y):
        return list(from_mne(y))
    if is_timed_table(y) and y.size:
        return [_quiet(signal) for signal in from_pandas(y, Timing(rate))]
    if isinstance(y, Mapping) and y:
        return [_channels(column, rate)[0].replace(name=name) for name, column in y.items()]
    values = as_floats(y)
    if values.ndim == 2 and min(values.shape) > 1:
        columns = values.T if len(values) >= values.shape[1] else values
        return [Signal(column, name=str(index)) for index, column in enumerate(columns)]
    name = getattr(y, "name", None)
    return [Signal(values, name="signal" if name is None else name)]


def _quiet(signal: Signal) -> Signal:
    """A table without a clock is as plain as an array, and needs no note of that."""
    notes = [note for note in signal.notes if note != NO_CLOCK]
    return signal.replace(notes=notes) if signal.notes else signal
