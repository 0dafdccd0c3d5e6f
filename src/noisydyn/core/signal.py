"""One measured channel with its clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_column, as_floats
from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data


@dataclass(frozen=True)
class Annotation(Stored):
    """A marked moment or stretch, on the clock of the signal's ``times``."""

    onset: float
    duration: float
    text: str


class Signal(Stored):
    """One channel. NaN marks a missing sample.

    Give ``fs`` for samples on a grid that begins at ``start``, or ``times`` for uneven ones
    (``fs`` is then None). With neither, a sample is the unit of time. ``time_unit`` is "s",
    "day", "year", "sample" or a table's own unit. ``notes`` say what a reader did to the data.
    """

    def __init__(
        self,
        values: Data,
        fs: float | None = None,
        *,
        times: Data = None,
        start: float = 0.0,
        time_unit: str | None = None,
        name: str = "signal",
        unit: str = "",
        notes: Iterable[str] = (),
        annotations: Iterable[Annotation] = (),
    ) -> None:
        if fs is not None and times is not None:
            raise InputError("Both fs and times are given. Give only one of them.")
        self.values = as_column(as_floats(values))
        self._times = None if times is None else _checked_times(times, len(self.values))
        self.fs = None if times is not None else check_positive("fs", 1.0 if fs is None else fs)
        self.start = float(start if self._times is None else self._times[0])
        self.time_unit = time_unit or ("sample" if fs is None and times is None else "s")
        self.name = str(name)
        self.unit = unit
        self.notes = tuple(notes)
        self.annotations = tuple(annotations)

    @property
    def times(self) -> Array:
        """The time of each sample."""
        return self.start + np.arange(len(self)) / self.rate if self._times is None else self._times

    @property
    def rate(self) -> float:
        """``fs``, for whatever needs a regular grid."""
        if self.fs is None:
            raise InputError(
                f"The times of {self.name!r} are uneven, but this needs a regular grid. "
                "Resample the data, or use fit_ode or fit_sde, which take any times."
            )
        return self.fs

    @property
    def duration(self) -> float:
        """The length in units of time."""
        return len(self) / self.fs if self.fs else float(np.ptp(self.times))

    @property
    def frequency_unit(self) -> str:
        """Hz, or cycles per unit of time."""
        return "Hz" if self.time_unit == "s" else f"cycles/{self.time_unit}"

    def shares_clock(self, other: "Signal") -> bool:
        """Whether both signals have their samples at the same times."""
        if (len(self), self.fs, self.start) != (len(other), other.fs, other.start):
            return False
        return self.fs is not None or np.array_equal(self.times, other.times)

    def replace(self, **changes: Any) -> "Signal":
        """A signal like this one, with other constructor arguments."""
        return Signal(**(self._arguments() | changes))

    def __getitem__(self, samples: Any) -> Any:
        """A slice is a signal on the same clock; any other index gives values."""
        if not isinstance(samples, slice) or (samples.step or 1) < 0:
            return self.values[samples]
        if self.fs is None:
            return self.replace(values=self.values[samples], times=self.times[samples])
        first, _, step = samples.indices(len(self))
        start = self.start + first / self.fs
        return self.replace(values=self.values[samples], fs=self.fs / step, start=start)

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        clock = "uneven times" if self.fs is None else f"{self.fs:g} per {self.time_unit}"
        return f"<Signal {self.name!r}: {len(self):,} samples, {clock}>"

    def _arguments(self) -> dict[str, Any]:
        names = ("values", "fs", "start", "time_unit", "name", "unit", "notes", "annotations")
        return {name: getattr(self, name) for name in names} | {"times": self._times}


def _checked_times(times: Data, count: int) -> Array:
    clock = as_floats(times, "The times")
    if clock.shape != (count,) or not np.isfinite(clock).all():
        raise InputError(f"The times don't match the {count} samples. Give a finite time for each.")
    return clock
