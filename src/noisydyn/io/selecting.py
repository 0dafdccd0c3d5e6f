"""Choosing what to analyse: a span of time, stretches to leave out, and a lower rate."""

import fnmatch
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noisydyn.core.arrays import bridged, check_finite
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.words import counted
from noisydyn.io.cleaning import clean, skip_reason

Span = tuple[float, float]

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
_SPAN = re.compile(rf"{_NUMBER}(?:[-:,–]|\.\.|to){_NUMBER}")
_SLACK = 1e-6  # of a step, so that rounding can't move a sample across a boundary
_TAPS_PER_SIDE = 24  # in samples of the new rate


def excluded_spans(exclude: Any, annotations: Sequence[Annotation]) -> list[Span]:
    """The spans that ``exclude`` lists, directly or by the text of annotations."""
    if isinstance(exclude, str):
        exclude = [part for part in exclude.split(";") if part.strip()]
    elif isinstance(exclude, Annotation) or not isinstance(exclude, Iterable) or _is_pair(exclude):
        exclude = [exclude]
    return [span for item in exclude for span in _spans(item, annotations)]


def without(signal: Signal, spans: Sequence[Span]) -> Signal:
    """The signal with the samples in ``spans`` missing. A moment takes the sample it falls on."""
    left_out = np.zeros(len(signal), bool)
    for start, stop in spans:
        first = _index(signal, start)
        moment = start == stop and start >= signal.start
        left_out[first : first + 1 if moment else _index(signal, stop)] = True
    note = f"Excluded {counted(left_out.sum(), 'sample')} in {counted(len(spans), 'span')}."
    values = np.where(left_out, np.nan, signal.values)
    return signal.replace(values=values, notes=(*signal.notes, note))


def between(signal: Signal, start: float | None, stop: float | None) -> Signal:
    """The samples from ``start`` up to but not including ``stop``, on the signal's own clock."""
    first = 0 if start is None else _index(signal, start)
    last = len(signal) if stop is None else _index(signal, stop)
    if first >= last:
        raise InputError(
            f"No sample lies between start and stop. Give times from {signal.start:g} to "
            f"{signal.start + signal.duration:g} ({signal.time_unit}), with start before stop."
        )
    part = signal[first:last]
    return part.replace(values=part.values.copy())  # so that the rest can be freed


def decimated(signal: Signal, factor: int) -> Signal:
    """Every ``factor``-th sample, after a low-pass that is sharp enough to keep noise white.

    The signal is cleaned first, since the low-pass would smear its faults beyond recognition.
    """
    from scipy.signal import firwin, resample_poly

    check_finite(signal.values)
    signal = signal if skip_reason(signal) else clean(signal)
    fs, valid = signal.rate, ~np.isnan(signal.values)
    if np.count_nonzero(valid) < 2 * factor:
        raise InputError(f"decimate={factor} leaves fewer than two samples. Give a smaller factor.")
    filled = bridged(signal.values)
    taps = firwin(2 * _TAPS_PER_SIDE * factor + 1, 1 / factor, window=("kaiser", 7))
    level = filled[0]
    values = resample_poly(filled - level, 1, factor, window=taps, padtype="reflect") + level
    # A new sample is missing where most of those around it were.
    votes = np.pad(np.where(valid, np.int8(1), np.int8(-1)), factor // 2)
    values[sliding_window_view(votes, factor | 1)[::factor].sum(axis=1) < 0] = np.nan
    note = (
        f"Low-pass filtered and decimated by {factor}, to {fs / factor:g} per {signal.time_unit}."
    )
    return signal.replace(values=values, fs=fs / factor, notes=(*signal.notes, note))


def _index(signal: Signal, time: float) -> int:
    """The number of samples before ``time``."""
    if signal.fs is None:
        return int(np.searchsorted(signal.times, time))
    return math.ceil(min(max((time - signal.start) * signal.fs - _SLACK, 0), len(signal)))


def _is_pair(item: Any) -> bool:
    pair = isinstance(item, Sequence | np.ndarray) and len(item) == 2
    return pair and all(isinstance(end, Real) for end in item)


def _spans(item: Any, annotations: Sequence[Annotation]) -> list[Span]:
    if isinstance(item, Annotation):
        return [(item.onset, item.onset + item.duration)]
    if isinstance(item, str) and (found := _SPAN.fullmatch(item)):
        item = float(found[1]), float(found[2])
    if isinstance(item, str):
        return [span for mark in _matching(item, annotations) for span in _spans(mark, ())]
    if not _is_pair(item) or not item[0] <= item[1]:
        raise InputError(
            f"exclude={item!r} can't be used. Give spans such as (10, 20) or '10-20', with the "
            "start first, or the text of annotations."
        )
    return [(float(item[0]), float(item[1]))]


def _matching(text: str, annotations: Sequence[Annotation]) -> list[Annotation]:
    """Those with this very text, or else those that hold it. A pattern with * may match none."""
    wanted = text.strip().casefold()
    if "*" in wanted:
        return [mark for mark in annotations if fnmatch.fnmatchcase(mark.text.casefold(), wanted)]
    found = [mark for mark in annotations if mark.text.casefold() == wanted]
    found = found or [mark for mark in annotations if wanted and wanted in mark.text.casefold()]
    if not found:
        raise InputError(
            f"No annotation says {text!r}. See them with noisydyn info, or write '*{text}*' to "
            "allow files without one."
        )
    return found
