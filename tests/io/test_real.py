"""Real exports against values that other readers gave."""

import json

import numpy as np
import pytest

import noisydyn as nd
from noisydyn.io import clean, skip_reason

WITHOUT_RATE = ("tremordb", "bonn", "michigan", "903_1")


def test_every_listed_file(data):
    for entry in json.loads((data / "expected.json").read_text()):
        path, key = entry["path"], entry.get("channel", 0)
        given = entry["fs"] if any(word in path for word in WITHOUT_RATE) else None
        after_clock = isinstance(key, int) and key and not path.endswith(".npy")
        signal = nd.read(data / path, fs=given)[key - 1 if after_clock else key]
        stored = signal.values[~np.isnan(signal.values)]
        assert len(stored) == entry["samples"], path
        assert stored[-1 if "ngrip" in path else 0] == pytest.approx(
            entry["first_value"], rel=1e-8, abs=0
        )
        if "fs" in entry:
            assert signal.fs == pytest.approx(entry["fs"], rel=0.002), path
        if "edfPlusD" not in path:
            assert len(signal) <= 1.002 * len(stored), path


def test_discontinuous_records_lie_at_their_times(data):
    signal = nd.read(data / "formats/edf/edfPlusD.edf")["sine 8 Hz"]
    seconds = np.flatnonzero(~np.isnan(signal.values[::200]))
    assert seconds.tolist() == [0, 2, 4, 5, 6, 7, 8, 9, 12, 15, 19]


@pytest.mark.parametrize(("name", "count"), [("edfAnnonC.edf", 8), ("bdfPlusC.bdf", 2)])
def test_edf_agrees_with_edfio(data, name, count):
    import edfio

    path = data / "formats/edf" / name
    theirs, ours = (edfio.read_edf if "edf" in name[-3:] else edfio.read_bdf)(path), nd.read(path)
    assert len(ours.annotations) == count
    assert {(m.onset, m.text) for m in theirs.annotations} <= {
        (m.onset, m.text) for m in ours.annotations
    }
    for signal, other in zip(ours, theirs.signals, strict=True):
        np.testing.assert_allclose(signal.values, other.data)


@pytest.mark.parametrize(
    ("path", "channel", "unit"),
    [
        ("text/labchart.txt", "pressure", "cmH2O"),
        ("text/delsys_trigno.csv", 1, "g"),
        ("mat/bti_raw_v7.mat", "a68", "T"),
        ("brainvision/test.eeg", "fp1", "µV"),
        ("wfdb/100_3chan.dat", "ii", "mV"),
    ],
)
def test_units(data, path, channel, unit):
    assert nd.read(data / "formats" / path)[channel].unit == unit


def test_cleaning_leaves_real_signals_alone(data):
    patterns = "classic/*", "eeg/michigan/*", "eeg/*.csv", "eeg/bonn/F01*", "formats/wfdb/*.hea"
    for path in (path for pattern in patterns for path in data.glob(pattern)):
        for signal in nd.read(path):
            assert skip_reason(signal) is None, path
            assert clean(signal) is signal, path
    for path in [*data.glob("eeg/bonn/S*"), *data.glob("tremor/tremordb/*")]:
        assert np.isnan(clean(nd.read(path)[0]).values).mean() < 0.002, path
