"""What the readers share: choosing a part of a file, noting it, and hiding a patient's name."""

import re
from collections.abc import Iterable, Sequence

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording, match_name
from noisydyn.core.signal import Annotation
from noisydyn.core.words import listing

_HARMLESS = {"patient", "subject", "test", "eeg", "unknown", "male", "female", "none", "name"}


def choose_part(key: str | int, names: Sequence[str], what: str) -> str:
    """The sheet or variable that ``key`` gives the name or position of."""
    position = match_name(str(key), names)
    if position is None:
        raise InputError(f"There is no {what} {key!r}. Choose from {listing(names)}.")
    return names[position]


def noted(recording: Recording, notes: Iterable[str]) -> Recording:
    """The recording, with further notes before its own."""
    recording.notes = (*notes, *recording.notes)
    return recording


def anonymous(marks: Iterable[Annotation], personal: str) -> tuple[Annotation, ...]:
    """The annotations without any word of ``personal``, the text of a header's patient fields."""
    words = set(re.findall(r"\d\d-\w{3}-\d{4}|[^\W_]{3,}", personal.lower())) - _HARMLESS
    if not words:
        return tuple(marks)
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = re.compile(rf"(?i)(?<![^\W_])({choices})(?![^\W_])")
    return tuple(Annotation(m.onset, m.duration, pattern.sub("[patient]", m.text)) for m in marks)
