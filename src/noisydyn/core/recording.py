"""The channels of one file."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.words import listing


class Channel(NamedTuple):
    """A signal that is not read yet. ``duration`` is given where a header tells it."""

    name: str
    load: Callable[[], Signal]
    duration: float | None = None


class Recording:
    """Channels by name or position. A list of them gives a smaller recording.

    A name may be in any letter case, and ``"F7-T3"`` is the difference of two channels. A channel
    is read each time it is asked for, and only then can it fail. ``notes`` say how the file was
    understood. ``origin`` is time zero in seconds since 1970, where the file tells it.
    """

    def __init__(
        self,
        signals: Iterable[Signal | Channel],
        *,
        notes: Iterable[str] = (),
        annotations: Iterable[Annotation] = (),
        origin: float | None = None,
    ) -> None:
        self._channels = [_as_channel(signal) for signal in signals]
        self.channels = _unique([channel.name for channel in self._channels])
        self.notes = tuple(notes)
        self.annotations = tuple(annotations)
        self.origin = origin

    @property
    def duration(self) -> float:
        """The length of the longest channel."""
        durations = []
        for channel in self._channels:
            try:
                durations.append(channel.duration or channel.load().duration)
            except InputError:
                continue  # a channel that can't be read has no length
        return max(durations, default=0.0)

    def map(self, change: Callable[[Signal], Signal]) -> "Recording":
        """A recording whose channels pass through ``change`` as they are read."""

        def load(position: int) -> Signal:
            return change(self._load(position))

        return self._like(Channel(name, partial(load, at)) for at, name in enumerate(self.channels))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            key = range(len(self))[key]
        if isinstance(key, str | Integral) or not isinstance(key, Iterable):
            return self._find(key).load()
        return self._like(self._find(item) for item in key)

    def __contains__(self, key: Any) -> bool:
        try:
            return bool(self._find(key))
        except InputError:
            return False

    def __iter__(self) -> Iterator[Signal]:
        return (self._load(position) for position in range(len(self)))

    def __len__(self) -> int:
        return len(self.channels)

    def __repr__(self) -> str:
        return f"<Recording: {listing(self.channels)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Recording, notes=self.notes, annotations=self.annotations), (list(self),)

    def _like(self, channels: Iterable[Channel]) -> "Recording":
        return Recording(
            channels, notes=self.notes, annotations=self.annotations, origin=self.origin
        )

    def _load(self, position: int) -> Signal:
        signal = self._channels[position].load()
        name, marks = self.channels[position], signal.annotations or self.annotations
        notes = tuple(dict.fromkeys(self.notes + signal.notes))
        if (name, notes, marks) == (signal.name, signal.notes, signal.annotations):
            return signal
        return signal.replace(name=name, notes=notes, annotations=marks)

    def _find(self, key: Any) -> Channel:
        position = match_name(key, self.channels) if isinstance(key, str) else None
        if isinstance(key, Integral):
            position = _position(int(key), self.channels)
        if position is not None:
            duration = self._channels[position].duration
            return Channel(self.channels[position], partial(self._load, position), duration)
        for dash in re.finditer("[-−–]", key if isinstance(key, str) else ""):
            first = match_name(key[: dash.start()], self.channels)
            second = match_name(key[dash.end() :], self.channels)
            if first is not None and second is not None:
                return Channel(key, partial(self._bipolar, key, first, second))
        raise InputError(f"There is no channel {key!r}. Choose from {listing(self.channels)}.")

    def _bipolar(self, name: str, *positions: int) -> Signal:
        first, second = map(self._load, positions)
        units = {first.unit, second.unit} - {""}
        if len(units) > 1 or not first.shares_clock(second):
            raise InputError(
                f"{first.name!r} and {second.name!r} differ in unit, rate or length, "
                "so one can't be taken from the other. Pick two like channels."
            )
        notes = dict.fromkeys(first.notes + second.notes)
        return first.replace(values=first.values - second.values, name=name, notes=notes)


def match_name(key: str, names: Sequence[str]) -> int | None:
    """The position of the one name that ``key`` means, by the strictest spelling that matches.

    Figures that are no name are a position.
    """
    for spelling in (str, _folded, _bare):
        wanted = spelling(key)
        found = [at for at, name in enumerate(names) if spelling(name) == wanted]
        if len(found) == 1 and wanted:
            return found[0]
        if found and wanted:
            alike = listing([names[at] for at in found])
            raise InputError(f"{key!r} could be any of {alike}. Give the whole name.")
    return _position(int(key), names) if re.fullmatch(r"\s*-?[0-9]{1,9}\s*", key) else None


def _position(index: int, names: Sequence[str]) -> int | None:
    return index % len(names) if -len(names) <= index < len(names) else None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _bare(name: str) -> str:
    """Without a unit, or the kind and reference that clinical labels add: EEG F7-Ref is F7."""
    extras = r"^(eeg|ecg|emg|eog|pol) |-(ref|le|avg?|ar)$|\s*(\(.*\)|\[.*\])$|\.+$"
    return re.sub(extras, "", _folded(name))


def _as_channel(signal: Signal | Channel) -> Channel:
    if isinstance(signal, Channel):
        return signal
    if not isinstance(signal, Signal):
        raise InputError("A Recording is made of Signals. For other data, use noisydyn.read.")
    return Channel(signal.name, lambda: signal)


def _unique(names: Sequence[str]) -> list[str]:
    """Repeats are numbered: x, x #2, x #3."""
    taken, repeats, unique = set(names), dict[str, int](), []
    for name in names:
        label = name
        while name in repeats and label in taken:
            repeats[name] += 1
            label = f"{name} #{repeats[name]}"
        repeats.setdefault(name, 1)
        taken.add(label)
        unique.append(label)
    return unique
