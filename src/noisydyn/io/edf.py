"""EDF, EDF+ and BDF.

edfio decodes the header. The records are read here, a channel at a time, since edfio would load
all of a BDF file, and gives neither the times of EDF+D records nor annotations in Latin-1.
"""

import contextlib
import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.signal import Annotation, Signal
from noisydyn.core.types import Array
from noisydyn.core.words import counted
from noisydyn.io.limits import check_size, reading
from noisydyn.io.parts import anonymous

_FIELD = 256  # bytes of header for the file, and for each signal
_MAPPED = 2**24  # bytes that are in memory at a time
_MARKS = "annotations"
_NO_SIGNALS = "The file holds annotations only. Open the file with the signals."
_START, _COUNT, _SPAN = slice(168, 184), slice(236, 244), slice(244, 252)  # the header's fields
_ONSET = re.compile(rb"([+-]\d+(?:\.\d*)?)(?:\x15(\d+(?:\.\d*)?)?)?")


class _Records(NamedTuple):
    """``number`` records of ``size`` bytes, which begin at byte ``offset``."""

    path: Path
    offset: int
    size: int
    number: int

    def columns(self, first: int, stop: int) -> np.ndarray:
        """These bytes of every record."""
        taken = np.empty((self.number, stop - first), np.uint8)
        at_once = max(_MAPPED // self.size, 1)
        with reading("EDF or BDF"), self.path.open("rb") as file:
            for begin in range(0, self.number, at_once):
                part, offset = taken[begin : begin + at_once], self.offset + begin * self.size
                mapped = np.memmap(file, np.uint8, "r", offset, (len(part), self.size))
                part[:] = mapped[:, first:stop]
        return taken


def is_edf(head: bytes) -> bool:
    """Whether a file that begins so is EDF or BDF."""
    return head[:8] in (b"0       ", b"\xffBIOSEMI") and not re.search(rb"[\r\n]", head[168:256])


def read_edf(path: Path) -> Recording:
    """Channels in physical units, each at its own rate, and read only when asked for."""
    with reading("EDF or BDF"):
        raw, header = _header(path)
        width = 3 if raw[0] == 0xFF else 2
        lengths = [signal.samples_per_data_record for signal in header.signals]
        claimed, span = int(raw[_COUNT].strip(b" \0") or -1), header.data_record_duration
        if min(lengths) < 0 or not span > 0:
            raise ValueError
    check_size(samples=max(claimed, 1) * max(lengths))
    edges = np.r_[0, np.cumsum(lengths)] * width
    records, notes = _records(path, len(raw), int(edges[-1]), claimed)
    places = list(zip(header.signals, edges[:-1], edges[1:], strict=True))
    texts = [records.columns(a, b) for signal, a, b in places if signal.label == _MARKS and b > a]
    slots, zero = _record_times(texts[0], span, notes) if texts else (None, 0.0)
    duration = records.number * span if slots is None else slots[-1] + span
    check_size(samples=duration / span * max(lengths))
    channels = [
        Channel(
            _text(signal.label) or str(at),
            partial(_signal, signal, partial(records.columns, a, b), width, slots),
            duration,
        )
        for at, (signal, a, b) in enumerate(place for place in places if place[0].label != _MARKS)
    ]
    if not channels:
        raise InputError(_NO_SIGNALS)
    if len({channel.name for channel in channels}) < len(channels):
        notes.append("Some labels are repeated, so the repeats are numbered.")
    found = sorted(_annotations(texts, zero, notes), key=lambda mark: mark.onset)
    marks = anonymous(found, _text(header.local_patient_identification))
    return Recording(channels, notes=notes, annotations=marks, origin=_origin(raw, zero))


def _header(path: Path) -> tuple[bytes, Any]:
    """The header's bytes, and edfio's reading of them as a file of no records."""
    import edfio

    with path.open("rb") as file:
        raw = file.read(_FIELD)
        count = int(raw[252:].strip(b" \0"))
        check_size(channels=count)
        raw += file.read(_FIELD * max(count, 0))
    if count < 1 or len(raw) < _FIELD * (count + 1):
        raise ValueError
    text = bytearray(raw.replace(b"\0", b" "))
    text[_COUNT] = b"0       "
    if float(text[_SPAN].replace(b",", b".")) == 0:
        raise InputError(_NO_SIGNALS)
    ranges = slice(_FIELD + 104 * count, _FIELD + 136 * count)  # physical and digital
    for field in _SPAN, ranges:
        text[field] = text[field].replace(b",", b".")
    # Under another label, edfio lists the annotation signals in their places among the others.
    text = bytearray(re.sub(rb"(?i)[EB]DF Annotations", _MARKS.encode().ljust(15), text))
    read = edfio.read_bdf if raw[0] == 0xFF else edfio.read_edf
    return raw, read(bytes(text), header_encoding="latin-1")


def _records(path: Path, offset: int, size: int, claimed: int) -> tuple[_Records, list[str]]:
    """The whole records that are there, and notes of how the header differs."""
    count, rest = divmod(path.stat().st_size - offset, max(size, 1))
    if count == 0 or size == 0:
        raise InputError("The file ends before its first whole record. Export it again.")
    notes = ["The last record is cut short, and was left out."] if rest else []
    if claimed != count:
        notes.append(f"The header's record count is {claimed:,}, but the file holds {count:,}.")
    return _Records(path, offset, size, count), notes


def _record_times(texts: np.ndarray, span: float, notes: list[str]) -> tuple[Array | None, float]:
    """When each record begins after the first, or None if there is no gap; and when that does."""

    def onset(record: np.ndarray) -> float:
        found = _ONSET.match(record[:64].tobytes())
        return float(found[1]) if found else np.nan

    zero = float(np.nan_to_num(onset(texts[0])))
    if abs(onset(texts[-1]) - zero - (len(texts) - 1) * span) < 1e-3 * span:
        return None, zero
    steps = np.diff([onset(record) for record in texts])
    if not (steps > 0.99 * span).all():
        notes.append("Some records have no usable time, and were taken to follow the one before.")
    steps = np.where(steps > 1.001 * span, steps, span)
    if gaps := np.count_nonzero(steps > span):
        lost = (steps - span).sum()
        notes.append(
            f"The records have {counted(gaps, 'gap')}, {lost:g} s in all, kept as missing."
        )
    return (np.r_[0, np.cumsum(steps)] if gaps else None), zero


def _annotations(signals: list[np.ndarray], zero: float, notes: list[str]) -> list[Annotation]:
    marks, latin = [], False
    for texts in signals:
        # Most records hold nothing but their own time, which ends in the only two such bytes.
        ends = np.count_nonzero(texts == 0x14, axis=1)
        for record in texts[ends > (2 if texts is signals[0] else 1)]:
            for entry in record.tobytes().split(b"\0"):
                timing, after_text = None, False
                for part in entry.split(b"\x14"):
                    if not after_text and (found := _ONSET.fullmatch(part)):
                        timing, after_text = found, True
                    elif timing and part:
                        onset, duration = float(timing[1]) - zero, float(timing[2] or 0)
                        text = _text(part.decode("latin-1"))
                        latin |= text.encode() != part.strip()
                        marks.append(Annotation(round(onset, 9), duration, text))
                    else:
                        after_text = False  # some writers begin the next entry without a zero
    if latin:
        notes.append("Some annotations are not UTF-8, and were read as Latin-1.")
    return marks


def _signal(header: Any, read: Any, width: int, starts: Array | None) -> Signal:
    if header.samples_per_data_record == 0:
        raise InputError("The channel is empty: it has no samples. Pick another.")
    raw = read()
    if width == 2:
        values = raw.view("<i2").astype(float)
    else:
        triples = raw.reshape(len(raw), -1, 3)
        values = triples[..., 2].view(np.int8) * 65536.0 + triples[..., 1] * 256.0 + triples[..., 0]
    unit, notes = _text(header.physical_dimension), []
    try:
        gain = (header.physical_max - header.physical_min) / (
            header.digital_max - header.digital_min
        )
        values += header.physical_max / gain - header.digital_max
        values *= gain
    except (ValueError, ZeroDivisionError):
        unit, notes = "", ["The channel has no valid range, so its values are not calibrated."]
    fs = float(f"{header.sampling_frequency:.12g}")
    if starts is not None:
        slots = np.rint(starts * fs).astype(np.intp)[:, None] + np.arange(values.shape[1])
        stored, values = values, np.full(slots[-1, -1] + 1, np.nan)
        values[slots] = stored
    return Signal(values.ravel(), fs, unit=unit, notes=notes)


def _origin(raw: bytes, zero: float) -> float | None:
    """The start, from the fields that even anonymised files keep."""
    with contextlib.suppress(ValueError):
        fields = " ".join(re.findall(r"\d\d?", raw[_START].decode("latin-1")))
        return datetime.strptime(fields, "%d %m %y %H %M %S").replace(tzinfo=UTC).timestamp() + zero
    return None


def _text(latin: str) -> str:
    """EDF+ asks for UTF-8, and older writers use Latin-1."""
    with contextlib.suppress(UnicodeError):
        latin = latin.encode("latin-1").decode()
    return latin.strip()
