"""Any fit over sliding windows."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from noisydyn import io
from noisydyn.core.door import as_channels, check_samples
from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.progress import progress
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data
from noisydyn.plots.tracks import Outline, outline
from noisydyn.stats import change_points
from noisydyn.workflows.rows import Row, Task, failure, figures, measured, pieces, tabulate
from noisydyn.workflows.tracks import PLACE, Track, Tracking
from noisydyn.workflows.workers import when_worthwhile, worker_count

_MOST_WINDOWS = 1_000_000  # of one channel: eleven days in steps of a second
_MOST_IN_A_PARCEL = 64


class _Parcel(NamedTuple):
    """Neighbouring windows of a channel or sensor: what goes to a process at one time."""

    channel: str
    signals: list[Signal]
    samples: np.ndarray  # each window's first sample, and the one after its last
    times: Array  # each window's start and stop


def track(
    y: Data,
    fit: Callable[..., Any],
    window: float,
    step: float | None = None,
    *,
    fs: float | None = None,
    dt: float | None = None,
    joint: bool = False,
    clean: bool = True,
    jobs: int | None = None,
    **options: Any,
) -> Track:
    """Fit every whole window, and find where the results change. Other keywords go to ``fit``.

    ``window`` and ``step`` (half a window by default) are in the signal's unit of time. Channels
    are tracked one at a time, or as one sensor if ``joint``. ``clean`` first leaves out flat and
    clipped stretches and pops. A long job moves to ``jobs`` processes, by default one a core.

    Returns a DataFrame with a row per window, which also has ``change_points``, ``figure()`` and
    ``report(path)``. A window that fails is a row with its reason in ``error``.
    """
    task, workers = Task(fit, options), worker_count(jobs)
    window = check_positive("window", window)
    step = window / 2 if step is None else check_positive("step", step)
    recording = _as_recording(y, fs, dt)
    slicer = _Slicer(recording, window, step, joint, clean)
    done = when_worthwhile(partial(_fit_parcel, task), iter(slicer), slicer.total, workers)
    tables = []
    with progress(f"Tracking {task.name}") as advance:
        for _, parts in groupby(done, key=lambda part: part[0]["channel"]):
            rows = []
            for part in parts:
                rows += part
                advance(len(part), slicer.windows)
            tables.append(_with_changes(tabulate(rows), window / step))
    if not tables:
        raise InputError(next(iter(slicer.skipped.values()), "There is no channel to track."))
    table = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    last = [name for name in ("converged", "change", "error") if name in table]
    table = table[[name for name in table if name not in last] + last]
    return Track.of(table, Tracking(table, task.name, window, step, slicer.seen, slicer.skipped))


def _as_recording(y: Data, fs: float | None, dt: float | None) -> Recording:
    if isinstance(y, Recording):  # stays lazy, so that one channel is in memory at a time
        return y.map(lambda signal: as_channels(signal, fs=fs, dt=dt)[0]) if fs or dt else y
    signals = as_channels(y, fs=fs, dt=dt)
    if len(signals) == 1:
        check_samples(signals[0].values)
    return Recording(signals)


class _Slicer:
    """Reads the channels in turn, cuts them into parcels, and notes what it has seen."""

    def __init__(
        self, recording: Recording, window: float, step: float, joint: bool, clean: bool
    ) -> None:
        self.recording, self.window, self.step = recording, window, step
        self.joint, self.clean = joint, clean
        self.seen: dict[str, Outline] = {}
        self.skipped: dict[str, str] = {}
        self.windows = 0  # in all, if the channels are as long as the latest
        self._size = 1

    def total(self) -> int:
        """About how many parcels there are."""
        return self.windows // self._size

    def __iter__(self) -> Iterator[_Parcel]:
        for name, data in pieces(self.recording, self.joint):
            try:
                yield from self._parcels(name, data)
            except InputError as error:
                self.skipped[name] = str(error)

    def _parcels(self, name: str, data: Any) -> Iterator[_Parcel]:
        if isinstance(data, Exception):
            raise data
        signals = [data] if isinstance(data, Signal) else list(data)
        if not all(signal.shares_clock(signals[0]) for signal in signals[1:]):
            raise InputError("The channels differ in rate or length. Track them one at a time.")
        samples, times = _windows(signals[0], self.window, self.step)
        signals = [io.clean(signal) for signal in signals] if self.clean else signals
        self.seen[name] = outline(signals[0])
        channels = 1 if self.joint else len(self.recording) - len(self.skipped)
        self.windows = len(times) * channels
        self._size = int(np.clip(self.windows // 64, 1, _MOST_IN_A_PARCEL))
        bare = [signal.replace(annotations=(), notes=()) for signal in signals]
        for first in range(0, len(times), self._size):
            chosen = slice(first, first + self._size)
            begin, end = samples[chosen][0, 0], samples[chosen][-1, 1]
            stretch = [signal[begin:end] if end > begin else signal for signal in bare]
            yield _Parcel(name, stretch, samples[chosen] - begin, times[chosen])


def _windows(signal: Signal, window: float, step: float) -> tuple[np.ndarray, Array]:
    """The bounds of the whole windows, in samples and on the clock."""
    fs, unit = signal.fs, signal.time_unit
    if fs and (window * fs < 3.5 or step * fs < 1 - 1e-6):
        raise InputError(
            f"A window of {window:g} and a step of {step:g} are too short: a sample lasts "
            f"{1 / fs:g} {unit}. Give a window of four samples or more, and a step of one or more."
        )
    spare = signal.duration - window + (0.5 / fs if fs else 0)
    if spare < 0:
        raise InputError(
            f"The window, {window:g} {unit}, is longer than the record, "
            f"{signal.duration:g} {unit}. Give a shorter one."
        )
    if spare / step >= _MOST_WINDOWS:
        raise InputError(f"That makes over {_MOST_WINDOWS:,} windows. Give a longer step.")
    offsets = step * np.arange(math.floor(spare / step) + 1)[:, None]
    if fs:
        samples = np.rint(offsets * fs).astype(int) + np.array([0, round(window * fs)])
        samples = samples.clip(0, len(signal))
        return samples, signal.start + samples / fs
    if (np.diff(signal.times) < 0).any():
        raise InputError("The times are not in order. Sort them first.")
    times = signal.start + offsets + [0, window]
    return np.searchsorted(signal.times, times), times


def _fit_parcel(task: Task, parcel: _Parcel) -> list[Row]:
    rows = []
    for (first, last), (start, stop) in zip(
        parcel.samples.tolist(), parcel.times.tolist(), strict=True
    ):
        place = [parcel.channel, start, stop, (start + stop) / 2, 0.0]
        try:
            cut = [signal[first:last] for signal in parcel.signals]
            missing = sum(np.count_nonzero(np.isnan(signal.values)) for signal in cut)
            place[-1] = 1 - missing / (len(cut) * (last - first))
            found = figures(task(cut[0] if len(cut) == 1 else Recording(cut)))
        except Exception as error:
            found = failure(error)
        row = dict(zip(PLACE, place, strict=True))
        rows.append(row | {f"fit_{k}" if k in row else k: v for k, v in found.items()})
    return rows


def _with_changes(table: pd.DataFrame, overlap: float) -> pd.DataFrame:
    """Mark the first window of each new level, judging by the sound fits alone."""
    names = measured(table, PLACE)
    sound = (table.get("converged", True) & (table["valid"] >= 0.5)).to_numpy()
    values = table.loc[sound, names].to_numpy(float)
    errors = table.reindex(columns=[f"{name}_stderr" for name in names])[sound].to_numpy(float)
    change = np.zeros(len(table), bool)
    change[np.flatnonzero(sound)[change_points(values, errors, overlap=overlap)]] = True
    return table.assign(change=change)
