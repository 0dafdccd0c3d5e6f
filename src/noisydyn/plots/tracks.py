"""Figures against time, under the recording that they come from."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.types import Array
from noisydyn.plots.figure import ACCENT, CONTRAST, DATA, MODEL, Panel
from noisydyn.plots.panels import draw_band, draw_line, labelled, make_logarithmic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 1200  # pixels
_MOST_LABELS = 30
_MOST_LINES = 25


class Outline(NamedTuple):
    """As much of a signal as a figure can show, and the stretch of time that it covers."""

    signal: Signal
    span: tuple[float, float]


def outline(signal: Signal) -> Outline:
    """The signal's extremes in each column of pixels, with its labels."""
    count = min(len(signal), _COLUMNS)
    starts = np.arange(count) * len(signal) // count
    times = signal.start + starts / signal.fs if signal.fs else signal.times[starts]
    extremes = np.column_stack(
        [each.reduceat(signal.values, starts) for each in (np.fmin, np.fmax)]
    )
    small = signal.replace(values=extremes.ravel(), fs=None, times=np.repeat(times, 2))
    return Outline(small, (signal.start, signal.start + signal.duration))


def recording(shape: Outline, changes: Sequence[float]) -> Panel:
    """The recording with its annotations and change points."""
    signal, (begin, end) = shape
    marks = [m for m in signal.annotations if m.onset <= end and m.onset + m.duration >= begin]
    named = _rarest(marks)

    def draw(axes: "Axes") -> None:
        axes.plot(signal.times, signal.values, color=DATA, linewidth=0.7)
        axes.set_ylabel(labelled(signal.name, signal.unit))
        height = axes.get_xaxis_transform()
        spans = [(mark.onset, mark.duration) for mark in named]
        axes.broken_barh(spans, (0, 1), transform=height, color=ACCENT, alpha=0.15, linewidth=0)
        for group, top in ((marks, 0.04), (named, 1)):
            onsets = [mark.onset for mark in group]
            axes.vlines(onsets, 0, top, transform=height, color=ACCENT, linewidth=0.8)
        style: dict[str, Any] = {"color": ACCENT, "rotation": 90, "va": "top", "clip_on": True}
        for mark in named:
            place = max(mark.onset, begin) + (end - begin) / 300
            axes.text(place, 0.98, mark.text[:30], transform=height, **style)
        _time_axis(axes, shape, changes)
        if len(changes):
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)

    return Panel("Recording", draw, wide=True)


def _rarest(marks: Sequence[Annotation]) -> list[Annotation]:
    """The annotations that get a label: a seizure does, among a night's sleep stages."""
    texts: set[str] = set()
    room = _MOST_LABELS
    for text, count in reversed(Counter(mark.text for mark in marks).most_common()):
        room -= count
        if room >= 0:
            texts.add(text)
    return [mark for mark in marks if mark.text in texts]


def course(
    shape: Outline, changes: Sequence[float], label: str, times: Array, values: Array, errors: Array
) -> Panel:
    """One figure, with a band of two standard errors."""

    def draw(axes: "Axes") -> None:
        marker = "." if len(times) < 200 else None
        draw_line(axes, times, values, color=MODEL, linewidth=1, marker=marker)
        known = values[np.isfinite(values)]
        if known.min() > 0 and known.max() > 30 * known.min():
            make_logarithmic(axes, "y")
        axes.margins(y=0.25)
        axes.set_ylim(axes.get_ylim())  # one wild error must not flatten the line
        if len(times) <= 4 * _COLUMNS:  # beyond that the line's own scatter hides the band
            draw_band(axes, times, values - 2 * errors, values + 2 * errors)
        _time_axis(axes, shape, changes)

    return Panel(label, draw, wide=True)


def _time_axis(axes: "Axes", shape: Outline, changes: Sequence[float]) -> None:
    bottom = 0 if len(changes) <= _MOST_LINES else 0.93
    style: dict[str, Any] = {"color": CONTRAST, "linewidth": 1, "label": "change point"}
    axes.vlines(changes, bottom, 1, transform=axes.get_xaxis_transform(), **style)
    axes.set_xlim(shape.span)
    axes.set_xlabel(labelled("time", shape.signal.time_unit))
