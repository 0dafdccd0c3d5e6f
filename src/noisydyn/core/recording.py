"""The channels of one file."""

from collections.abc import Iterable, Iterator
from typing import Any

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal


class Recording:
    """Channels by name or position. A list of them gives a smaller recording."""

    def __init__(self, signals: Iterable[Signal], *, notes: Iterable[str] = ()) -> None:
        self._signals = list(signals)
        self.channels = [signal.name for signal in self._signals]
        self.notes = tuple(notes)

    @property
    def duration(self) -> float:
        """The length of the longest channel."""
        return max(signal.duration for signal in self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list | tuple):
            return Recording([self[item] for item in key], notes=self.notes)
        if key in self.channels:
            return self._signals[self.channels.index(key)]
        if isinstance(key, int) and -len(self) <= key < len(self):
            return self._signals[key]
        raise InputError(f"There is no channel {key!r}. Choose from {', '.join(self.channels)}.")

    def __iter__(self) -> Iterator[Signal]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self.channels)
