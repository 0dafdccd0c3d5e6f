"""BrainVision, EEGLAB and FIF through MNE, WFDB through wfdb, and WAV through SciPy."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.objects import from_mne
from noisydyn.core.recording import Channel, Recording
from noisydyn.core.signal import Annotation, Signal
from noisydyn.io.limits import check_size, companion, library, reading
from noisydyn.io.matrices import check_mat
from noisydyn.io.parts import anonymous


def read_brainvision(path: Path) -> Recording:
    """A .vhdr header with its data and markers, in the units that it names."""
    mne = library("mne")
    with reading("BrainVision"):
        header = path.read_text("latin-1")
        check_size(channels=int(_setting(header, "NumberOfChannels") or 0))
        check_size(samples=int(_setting(header, "DataPoints") or 0))
        for key in ("DataFile", "MarkerFile"):
            if (name := _setting(header, key)) and name.isascii():
                companion(path.parent / name)
        raw = mne.io.read_raw_brainvision(path, verbose="critical")
        entries = re.findall(r"(?m)^Ch\d+=[^,\n]*,[^,\n]*,[^,\n]*,?([^,\n]*)", header)
        stated = [unit.strip().removeprefix("Â") or "µV" for unit in entries]
    return _lazy(raw, dict(zip(raw.ch_names, stated, strict=False)), "BrainVision")


def read_eeglab(path: Path) -> Recording:
    """A continuous .set file, in microvolts."""
    mne = library("mne")
    with reading("a continuous EEGLAB recording"):
        check_mat(path)
        raw = mne.io.read_raw_eeglab(path, verbose="critical")
    return _lazy(raw, dict.fromkeys(raw.ch_names, "µV"), "EEGLAB")


def read_fif(path: Path) -> Recording:
    """A raw FIF file, in SI units."""
    mne = library("mne")
    with reading("a raw FIF recording"):
        raw = mne.io.read_raw_fif(path, allow_maxshield="yes", verbose="critical")
    return _lazy(raw, {}, "FIF")


def read_wfdb(path: Path) -> Recording:
    """A .hea header with its signal files, and the .atr annotations if there are any."""
    wfdb, record = library("wfdb"), str(path.resolve().with_suffix(""))
    with reading("WFDB"):
        header = wfdb.rdheader(record, rd_segments=True)
        check_size(samples=header.sig_len or 0, channels=header.n_sig)
        for name in set(getattr(header, "file_name", None) or ()) - {"~"}:
            companion(path.parent / name)
        if header.sig_len:  # the last sample shows whether the files are whole
            wfdb.rdrecord(record, sampfrom=header.sig_len - 1)
        names = [name or str(at) for at, name in enumerate(header.sig_name)]
        marks = _wfdb_marks(wfdb, record, header.fs) if Path(f"{record}.atr").is_file() else []

    def load(position: int) -> Signal:
        part = wfdb.rdrecord(record, channels=[position], smooth_frames=False)
        fs = part.fs * part.samps_per_frame[0]
        return Signal(part.e_p_signal[0], fs, unit=part.units[0] or "")

    duration = header.sig_len / header.fs if header.sig_len and header.fs else None
    channels = [
        Channel(name, partial(_guarded, partial(load, at), "WFDB"), duration)
        for at, name in enumerate(names)
    ]
    began = header.base_datetime
    return Recording(channels, annotations=marks, origin=began.timestamp() if began else None)


def read_wav(path: Path) -> Recording:
    """Each track as a share of full scale."""
    from scipy.io import wavfile

    with reading("an uncompressed WAV file"):
        fs, samples = wavfile.read(path)
    if samples.size == 0 or fs <= 0:
        raise InputError("The file holds no samples, or no rate. Export the recording again.")
    tracks = samples.reshape(len(samples), -1).T
    scale = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)

    def load(track: np.ndarray) -> Signal:
        return Signal(track / scale - (samples.dtype.kind == "u"), fs, unit="full scale")

    channels = [
        Channel(str(at) if len(tracks) > 1 else "signal", partial(load, track), len(track) / fs)
        for at, track in enumerate(tracks)
    ]
    with path.open("rb") as file:
        cut = (
            file.read(4) == b"RIFF" and int.from_bytes(file.read(4), "little") > path.stat().st_size
        )
    return Recording(channels, notes=["The file is shorter than its header says."] * cut)


def without_subject(recording: Recording, data: Any) -> Recording:
    """The recording of an MNE object, with the subject's name out of its annotations."""
    subject = data.info.get("subject_info") or {}
    names = [str(value) for key, value in subject.items() if key.endswith(("name", "his_id"))]
    recording.annotations = anonymous(recording.annotations, " ".join(names))
    return recording


def _lazy(raw: Any, units: dict[str, str], kind: str) -> Recording:
    check_size(samples=raw.n_times, channels=len(raw.ch_names))
    with reading(kind):  # the last sample shows whether the file is whole
        raw.get_data(picks=[0], start=raw.n_times - 1, verbose="critical")
    whole = without_subject(from_mne(raw, units), raw)
    channels = [
        Channel(
            name,
            partial(_guarded, partial(whole.__getitem__, at), kind),
            raw.n_times / raw.info["sfreq"],
        )
        for at, name in enumerate(whole.channels)
    ]
    return Recording(channels, annotations=whole.annotations, origin=whole.origin)


def _guarded(load: Callable[[], Signal], kind: str) -> Signal:
    with reading(kind):
        return load()


def _setting(header: str, key: str) -> str:
    found = re.search(rf"(?mi)^{key}=(.*)$", header)
    return found[1].strip() if found else ""


def _wfdb_marks(wfdb: Any, record: str, fs: float) -> list[Annotation]:
    found = wfdb.rdann(record, "atr")
    return [
        Annotation(float(sample / (found.fs or fs)), 0.0, note.strip("\0") or symbol)
        for sample, symbol, note in zip(found.sample, found.symbol, found.aux_note, strict=True)
    ]
