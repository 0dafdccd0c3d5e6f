"""A recording in plain data."""

from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.io.cleaning import clean, skip_reason


def describe(recording: Recording) -> dict[str, Any]:
    """How a recording was understood, and what an analysis would leave out of each channel."""
    channels = [_channel(recording, at) for at in range(len(recording))]
    readable = [channel for channel in channels if "samples" in channel]
    if not readable:
        raise InputError(channels[0]["skipped"])
    shared = [note for note in readable[0]["notes"] if all(note in c["notes"] for c in readable)]
    for channel in readable:
        channel["notes"] = [note for note in channel["notes"] if note not in shared]
    return {
        "duration": max(channel["duration"] for channel in readable),
        "time_unit": readable[0]["time_unit"],
        "channels": channels,
        "notes": shared,
        "annotations": recording.annotations,
    }


def _channel(recording: Recording, position: int) -> dict[str, Any]:
    try:
        signal = recording[position]
    except InputError as error:
        return {"name": recording.channels[position], "skipped": str(error), "notes": []}
    finite, skipped = signal.values[np.isfinite(signal.values)], skip_reason(signal)
    size = float(np.abs(finite).max(initial=0)) or 1.0
    return {
        "name": signal.name,
        "unit": signal.unit,
        "fs": signal.fs,
        "time_unit": signal.time_unit,
        "samples": len(signal),
        "missing": int(np.isnan(signal.values).sum()),
        "start": signal.start,
        "duration": signal.duration,
        "mean": size * float((finite / size).mean()) if len(finite) else None,
        "std": size * float((finite / size).std()) if len(finite) else None,
        "skipped": skipped,
        "notes": list((signal if skipped else clean(signal)).notes),
    }
