"""Arrays, spreadsheets, and the formats that other libraries read."""

import datetime
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat, wavfile

import noisydyn as nd

X = np.random.default_rng(0).normal(0, 20, (2, 500))
T = np.arange(500) / 100


def assert_is_x(recording, names, atol=0.0, scale=1.0):
    assert recording.channels == names
    for signal, row in zip(recording, X, strict=True):
        assert signal.fs == pytest.approx(100)
        assert_allclose(signal.values * scale, row, atol=atol, rtol=1e-6)


@pytest.mark.parametrize("array", [X, X.T, X.astype("f4"), np.vstack([T, X]).T], ids=range(4))
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_is_x(nd.read(tmp_path / "a.npy", fs=100), ["0", "1"])


@pytest.mark.parametrize(
    "variables",
    [
        {"t": T, "a": X[0], "b": X[1]},
        {"a": X[0], "b": X[1], "Fs": 100, "gain": 3, "name": "Jane Roe"},
        {"data": X, "sampling_rate": 100.0, "labels": ["a", "b"]},
    ],
)
@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_named_arrays(tmp_path, variables, suffix):
    path = tmp_path / f"a{suffix}"
    np.savez(path, **variables) if suffix == ".npz" else savemat(path, variables)
    assert_is_x(nd.read(path), ["a", "b"])
    assert "Roe" not in str(nd.io.describe(nd.read(path)))


def test_mat_struct_and_choice_of_variable(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"left": {"x": X.T, "srate": 100}, "right": {"y": X[0, :400], "srate": 50}})
    assert_is_x(nd.read(path), ["0", "1"])
    assert nd.read(path, sheet="right.y")["y"].fs == 50


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def test_no_pickle_is_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "b.npz", x=np.array([Trap()]))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(Trap()))
    for path in tmp_path.iterdir():
        with pytest.raises(nd.InputError, match="pickle"):
            nd.read(path)


@pytest.mark.parametrize(("length", "cause"), [(10**12, "limit"), (1000, "damaged")])
def test_npy_that_claims_too_much(tmp_path, length, cause):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(nd.InputError, match=cause):
        nd.read(tmp_path / "a.npy")


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_wav(tmp_path, dtype):
    full = 1 if dtype == "f4" else np.iinfo(dtype).max + 1
    wavfile.write(tmp_path / "a.wav", 100, (X.T / 100 * full).astype(dtype))
    assert_is_x(nd.read(tmp_path / "a.wav"), ["0", "1"], atol=0.01, scale=100)


@pytest.mark.parametrize("dated", [False, True])
def test_workbook(tmp_path, dated):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.append(["About", 3])
    sheet = book.create_sheet("Data")
    for row in (["Trial 1"], [], [None, "Time", "a", "b"]):
        sheet.append(row)
    for t, a, b in zip(T, *X, strict=True):
        moment = datetime.datetime(2024, 1, 31, 9) + datetime.timedelta(seconds=t)
        sheet.append([None, moment if dated else t, a, b])
    sheet.append([None, "Mean", 1, 2])
    book.save(tmp_path / "a.xlsx")
    assert_is_x(nd.read(tmp_path / "a.xlsx"), ["a", "b"])
    assert_is_x(nd.read(tmp_path / "a.xlsx", sheet="data"), ["a", "b"])
    with pytest.raises(nd.InputError, match="no sheet"):
        nd.read(tmp_path / "a.xlsx", sheet="other")


def test_a_sheet_that_claims_too_much(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(nd.InputError, match="cells, above the limit"):
        nd.read(tmp_path / "a.xlsx")


def test_a_cut_wav_opens_with_a_note(tmp_path, read_text):
    wavfile.write(tmp_path / "a.wav", 100, X[0].astype("i2"))
    recording = read_text((tmp_path / "a.wav").read_bytes()[:-200], "b.wav")
    assert (len(recording[0]), "shorter" in recording.notes[0]) == (400, True)


@pytest.fixture
def raw():
    mne = pytest.importorskip("mne")
    info = mne.create_info(["a", "b"], 100, "eeg")
    info["subject_info"] = {"last_name": "Roe"}
    raw = mne.io.RawArray(X * 1e-6, info, first_samp=300, verbose="error")
    return raw.set_annotations(mne.Annotations([1.0], [0.5], ["Roe blinks"]))


def test_mne_object_and_fif(tmp_path, raw):
    raw.save(tmp_path / "a_raw.fif", verbose="error")
    for source in (raw, tmp_path / "a_raw.fif"):
        recording = nd.read(source)
        assert_is_x(recording, ["a", "b"], scale=1e6)
        assert recording[0].unit == "V"
        assert recording[0].annotations == (nd.Annotation(1.0, 0.5, "[patient] blinks"),)


def test_eeglab(tmp_path, raw):
    pytest.importorskip("eeglabio")
    raw.export(tmp_path / "a.set", verbose="error")
    assert_is_x(nd.read(tmp_path / "a.set"), ["a", "b"])


def test_eeglab_with_its_data_apart(tmp_path):
    pytest.importorskip("mne")
    labels = np.array([("a",), ("b",)], [("labels", object)])
    header = {"nbchan": 2, "pnts": 500, "trials": 1, "srate": 100.0, "xmin": 0.0, "event": []}
    savemat(tmp_path / "a.set", {"EEG": header | {"data": "a.fdt", "chanlocs": labels}})
    with pytest.raises(nd.InputError, match="companion"):
        nd.read(tmp_path / "a.set")
    X.T.astype("<f4").tofile(tmp_path / "a.fdt")
    assert_is_x(nd.read(tmp_path / "a.fdt"), ["a", "b"])


def test_brainvision(tmp_path):
    pytest.importorskip("mne")
    (tmp_path / "a.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        "DataFile=a.eeg\nMarkerFile=a.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        "NumberOfChannels=2\nSamplingInterval=10000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n"
        "[Channel Infos]\nCh1=a,,1,µV\nCh2=b,,1,mV\n",
        "utf-8",
    )
    (tmp_path / "a.vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nDataFile=a.eeg\n"
        "[Marker Infos]\nMk1=Comment,rest,101,50,0\n"
    )
    with pytest.raises(nd.InputError, match=r"a\.eeg is missing"):
        nd.read(tmp_path / "a.vhdr")
    X.T.astype("<f4").tofile(tmp_path / "a.eeg")
    recording = nd.read(tmp_path / "a.eeg")
    assert_is_x(recording, ["a", "b"])
    assert [signal.unit for signal in recording] == ["µV", "mV"]
    assert recording.annotations == (nd.Annotation(1.0, 0.5, "Comment/rest"),)


def test_wfdb(tmp_path):
    wfdb = pytest.importorskip("wfdb")
    wfdb.wrsamp("a", 100, ["mV"] * 2, ["a", "b"], X.T, fmt=["16"] * 2, write_dir=str(tmp_path))
    wfdb.wrann("a", "atr", np.array([150]), ["N"], write_dir=str(tmp_path))
    recording = nd.read(tmp_path / "a.hea")
    assert_is_x(recording, ["a", "b"], atol=0.01)
    assert recording.annotations == (nd.Annotation(1.5, 0.0, "N"),)
    (tmp_path / "a.dat").write_bytes(bytes(100))
    with pytest.raises(nd.InputError, match="damaged"):
        nd.read(tmp_path / "a.hea")
    (tmp_path / "a.dat").unlink()
    with pytest.raises(nd.InputError, match=r"a\.dat is missing"):
        nd.read(tmp_path / "a.hea")


@pytest.mark.parametrize(
    "suffix", ["edf", "bdf", "vhdr", "set", "fif", "hea", "mat", "npy", "npz", "wav", "xlsx", "eeg"]
)
def test_noise_under_any_name_is_refused(read_text, suffix):
    with pytest.raises(nd.InputError):
        read_text(np.random.default_rng(0).bytes(5000), f"a.{suffix}")


def test_other_archives_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "1\n2\n")
    with pytest.raises(nd.InputError, match="Unpack"):
        nd.read(tmp_path / "a.zip")


def test_a_missing_library_is_named(read_text, monkeypatch):
    monkeypatch.setitem(sys.modules, "wfdb", None)
    with pytest.raises(nd.InputError, match=r"wfdb.*noisydyn\[formats\]"):
        read_text("a 1 100\n", "a.hea")


def test_data_frame():
    frame = pd.DataFrame({"time": T, "a": X[0], "b": X[1], "who": "Jane Roe"})
    assert_is_x(nd.read(frame), ["a", "b"])
