"""Consecutive files of one recording as one."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.tables.stamps import DAY
from noisydyn.core.words import counted
from noisydyn.io.limits import check_size

_RATES_AGREE = 0.005


def join(parts: Sequence[Recording]) -> Recording:
    """The channels that all parts have, with the time between the parts missing.

    Parts go by their own start times. Where those are absent or all the same, they follow each
    other in the order given.
    """
    names = [name for name in parts[0].channels if all(name in part.channels for part in parts)]
    if not names:
        raise InputError("The files have no channel in common. Join files of one recording.")
    shifts, how = _shifts(parts, [_first_readable(part, names) for part in parts])
    notes = [f"Joined {counted(len(parts), 'file')} {how}."]
    if lost := len({name for part in parts for name in part.channels}) - len(names):
        notes.append(f"Left out {counted(lost, 'channel')} that some of the files lack.")
    marks = [
        Annotation(mark.onset + shift, mark.duration, mark.text)
        for part, shift in zip(parts, shifts, strict=True)
        for mark in part.annotations
    ]
    return Recording(
        [Channel(name, partial(_joined, parts, shifts, name)) for name in names],
        notes=notes + list(dict.fromkeys(note for part in parts for note in part.notes)),
        annotations=sorted(marks, key=lambda mark: mark.onset),
    )


def _first_readable(part: Recording, names: Sequence[str]) -> Signal:
    for name in names[:-1]:
        try:
            return part[name]
        except InputError:
            continue
    return part[names[-1]]


def _shifts(parts: Sequence[Recording], signals: list[Signal]) -> tuple[list[float], str]:
    """What to add to each part's times, and how that was found."""
    origins = [part.origin for part in parts]
    scale = {"s": 1.0, "day": DAY}.get(signals[0].time_unit)
    shifts = np.zeros(len(parts))
    if scale and None not in origins:
        shifts = np.array(origins, float)
        shifts = (shifts - shifts.min()) / scale
    starts = shifts + [signal.start for signal in signals]
    lengths = np.array([signal.duration for signal in signals])
    steps = np.array([1 / (signal.fs or np.inf) for signal in signals])
    if np.ptp(starts) <= steps.max() / 2:
        ends = starts[0] + np.r_[0, np.cumsum(lengths[:-1])]
        return list(shifts + ends - starts), "end to end, in the order given"
    # A header gives its start to the second only, so less than that is neither gap nor overlap.
    whole_seconds = scale == 1 and all(origin and origin % 1 == 0 for origin in origins)
    order = np.argsort(starts)
    for before, after in pairwise(order):
        gap = starts[after] - starts[before] - lengths[before]
        if abs(gap) < max(0.999 * whole_seconds, 0.9 * steps[after]):
            shifts[after] -= gap
            starts[after] -= gap
        elif gap < 0:
            raise InputError(
                f"Files {before + 1} and {after + 1} overlap by {-gap:g} {signals[0].time_unit}. "
                "Join only consecutive files of one recording."
            )
    return list(shifts), "by their start times"


def _joined(parts: Sequence[Recording], shifts: list[float], name: str) -> Signal:
    placed = [(part[name], shift) for part, shift in zip(parts, shifts, strict=True)]
    placed.sort(key=lambda item: item[0].start + item[1])
    signals = [signal for signal, _ in placed]
    first, rates = signals[0], [signal.fs or np.nan for signal in signals]
    if len({(s.unit, s.time_unit) for s in signals}) > 1 or np.ptp(rates) > _RATES_AGREE * rates[0]:
        raise InputError(f"The files differ in the rate or unit of {name!r}. Analyse them apart.")
    notes = dict.fromkeys(note for signal in signals for note in signal.notes)
    if np.isnan(rates).any():
        times = np.concatenate([signal.times + shift for signal, shift in placed])
        values = np.concatenate([signal.values for signal in signals])
        return first.replace(values=values, fs=None, times=times, notes=notes, annotations=())
    fs = rates[0] if np.ptp(rates) == 0 else np.average(rates, weights=list(map(len, signals)))
    starts = np.array([signal.start + shift for signal, shift in placed])
    gaps = np.rint((np.diff(starts) - [signal.duration for signal in signals[:-1]]) * fs).clip(0)
    check_size(samples=gaps.sum() + sum(map(len, signals)))
    pieces = [first.values]
    for gap, signal in zip(gaps, signals[1:], strict=True):
        pieces += [np.full(int(gap), np.nan), signal.values]
    if gaps.any():
        lost = f"{gaps.sum() / fs:g} {first.time_unit}"
        notes[f"The time between the files, {lost}, is missing."] = None
    return first.replace(
        values=np.concatenate(pieces), fs=fs, start=starts[0], notes=notes, annotations=()
    )
