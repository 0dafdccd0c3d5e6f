import datetime
import tracemalloc

import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose

import noisydyn as nd

X = np.random.default_rng(0).normal(0, 20, (3, 2000))
STEP = 0.02  # a little over the largest step of the 16-bit values


def edf_bytes(rows=X, labels=("EEG F7-Ref", "EEG T3-Ref", "ECG"), start=(9, 0, 0), marks=()):
    signals = [
        edfio.EdfSignal(row, 100, label=label, physical_dimension="uV", physical_range=(-500, 500))
        for row, label in zip(rows, labels, strict=False)
    ]
    return edfio.Edf(
        signals,
        patient=edfio.Patient(code="MRN4711", name="Roe_Jane", birthdate=datetime.date(1961, 5, 2)),
        starttime=datetime.time(*start),
        annotations=[edfio.EdfAnnotation(*mark) for mark in marks],
    ).to_bytes()


def patched(content, at, text):
    return content[:at] + text + content[at + len(text) :]


def test_values_units_and_annotations(read_text):
    content = edf_bytes(start=(9, 0, 0, 250_000), marks=[(2.5, 1.5, "Augen zu"), (7, None, "+5")])
    recording = read_text(content, "any.rec")
    assert recording.duration == 20
    assert (recording["ecg"].fs, recording["ecg"].unit) == (100, "uV")
    assert_allclose(recording["f7-t3"].values, X[0] - X[1], atol=STEP)
    assert recording[0].annotations == (
        nd.Annotation(2.5, 1.5, "Augen zu"),
        nd.Annotation(7, 0, "+5"),
    )


def test_bdf_with_mixed_rates(tmp_path):
    signals = [edfio.BdfSignal(X[0], 100, label="a"), edfio.BdfSignal(X[1, :250], 12.5, label="b")]
    edfio.Bdf(signals).write(tmp_path / "misnamed.edf")
    fast, slow = nd.read(tmp_path / "misnamed.edf")
    assert (fast.fs, slow.fs) == (100, 12.5)
    assert_allclose(slow.values, X[1, :250], atol=1e-4)


@pytest.mark.parametrize(
    ("damage", "note", "length"),
    [
        (lambda content: content[:-100], "cut short", 1900),
        (lambda content: patched(content, 236, b"-1      "), "count is -1", 2000),
        (lambda content: content.replace(b"Xugen", b"\xc4ugen"), "Latin-1", 2000),
        (lambda content: content.replace(b"EEG T3-Ref", b"EEG F7-Ref"), "repeated", 2000),
        (lambda content: content.replace(b"+19\x14", b"+29\x14"), "1 gap, 10 s", 3000),
    ],
    ids=["cut", "count", "latin", "labels", "gap"],
)
def test_clinical_faults_open_with_a_note(read_text, damage, note, length):
    recording = read_text(damage(edf_bytes(marks=[(1, 0, "Xugen")])), "a.edf")
    assert note in " ".join(recording.notes)
    assert len(recording[0]) == length
    assert_allclose(recording[1].values[:1900], X[1, :1900], atol=STEP)
    assert recording.annotations[0].text in ("Xugen", "Äugen")


def test_a_dummy_channel_stops_no_other(read_text):
    recording = read_text(patched(edf_bytes(), 256 + 4 * 104 + 16, b"500     "), "a.edf")
    assert "not calibrated" in recording[2].notes[-1]
    assert_allclose(recording[0].values, X[0], atol=STEP)


def test_patient_fields_are_not_kept(read_text):
    recording = read_text(edf_bytes(marks=[(1, 0, "Jane ROE wakes, MRN4711")]), "a.edf")
    everything = str(nd.io.describe(recording)).lower()
    assert "wakes" in everything
    assert not any(word in everything for word in ("jane", "roe", "mrn4711", "may-1961"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:700], "damaged"),
        (lambda content: content[:1300], "first whole record"),
        (lambda content: patched(content, 252, b"9999"), "limit"),
        (lambda content: patched(content, 236, b"99999999"), "limit"),
        (lambda content: patched(content, 244, b"junk"), "damaged"),
        (lambda content: patched(content, 256 + 4 * 216, b"-5      "), "damaged"),
    ],
)
def test_damage_is_refused(read_text, damage, cause):
    with pytest.raises(nd.InputError, match=cause):
        read_text(damage(edf_bytes()), "a.edf")


def test_one_channel_is_read_without_the_others(tmp_path):
    path = tmp_path / "wide.edf"
    path.write_bytes(edf_bytes(np.tile(X[0], (100, 10)), map(str, range(100))))
    nd.read(path)[0]  # what it imports is not measured
    tracemalloc.start()
    signal = nd.read(path)[57]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(signal) == 20_000
    assert peak < path.stat().st_size / 4


@pytest.fixture
def files(tmp_path):
    def write(*starts):
        paths = [tmp_path / f"{at}.edf" for at in range(len(starts))]
        for at, (path, start) in enumerate(zip(paths, starts, strict=True)):
            path.write_bytes(edf_bytes(np.roll(X, -at, 0), start=start, marks=[(1, 0, f"m{at}")]))
        return paths

    return write


@pytest.mark.parametrize(("second", "gap"), [((9, 0, 20), 0), ((9, 0, 25), 5), ((9, 0, 0), 0)])
def test_joining(files, second, gap):
    paths = files((9, 0, 0), second)
    signal = nd.read(paths[::-1] if second[2] else paths)[0]
    assert_allclose(signal.values, np.r_[X[0], np.full(100 * gap, np.nan), X[1]], atol=STEP)
    assert [(mark.onset, mark.text) for mark in signal.annotations] == [(1, "m0"), (21 + gap, "m1")]


def test_overlapping_files_are_refused(files):
    paths = files((9, 0, 0), (9, 0, 10))
    with pytest.raises(nd.InputError, match="overlap by 10 s"):
        nd.read(paths)
    with pytest.raises(nd.InputError, match="twice"):
        nd.read([paths[0], paths[0]])
