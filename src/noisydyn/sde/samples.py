"""The data of a stochastic system: in time order, with a column for each observable."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.equations.clock import typical_interval
from noisydyn.equations.stochastic import count_steps
from noisydyn.fitting.table import in_time_order


@dataclass(frozen=True, eq=False)
class Samples:
    """Observations ``y`` at sorted ``times``, which are the rows ``order`` of the caller's data."""

    y: Array
    times: Array
    order: np.ndarray
    start: float  # when the filter starts
    interval: float  # the typical time between samples
    _steps: dict[float, np.ndarray] = field(default_factory=dict)

    def steps(self, longest: float) -> np.ndarray:
        """How many steps, no longer than ``longest``, lead to each time."""
        if longest not in self._steps:
            self._steps[longest] = count_steps(self.times, self.start, longest)
        return self._steps[longest]

    def head(self, count: int) -> "Samples":
        """The beginning, up to ``count`` rows that hold an observation."""
        if len(self.y) <= count:
            return self
        rows = slice(np.searchsorted(np.cumsum(~np.isnan(self.y).all(axis=1)), count) + 1)
        return Samples(self.y[rows], self.times[rows], self.order[rows], self.start, self.interval)

    def restore(self, rows: Array) -> Array:
        """Rows back in the caller's order."""
        result = np.empty_like(rows)
        result[self.order] = rows
        return result

    def like_y(self, columns: Array) -> Array:
        """A value per observation, in the shape and order of the caller's data."""
        return self.restore(columns[:, 0] if columns.shape[1] == 1 else columns)


def as_samples(signals: Sequence[Signal], t0: float | None, dt: float | None = None) -> Samples:
    """The filter starts at ``t0``, or else at the first time."""
    times, y, order = in_time_order(signals)
    if t0 is not None and t0 > times[0]:
        raise InputError(
            f"t0 = {t0:g} lies after the first time, {times[0]:g}. Give an earlier one."
        )
    interval = dt or (1 / signals[0].fs if signals[0].fs else typical_interval(times))
    if math.isnan(interval):
        raise InputError("All samples are at one time, so there are no dynamics. Check the times.")
    start = times[0] if t0 is None else t0
    if (span := (times[-1] - start) / interval) > 10**5 + 50 * len(times):
        raise InputError(
            f"The {len(times):,} samples spread over {span:.2g} typical intervals, and a filter "
            "must cross them all. Split the record at its long gaps, or check t0 and the times."
        )
    return Samples(y, times, order, start, interval)
