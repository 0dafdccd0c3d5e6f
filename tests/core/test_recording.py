import pickle

import numpy as np
import pytest

import noisydyn as nd
from noisydyn.core.recording import Channel


def signal(name, level=0.0, fs=10, unit=""):
    return nd.Signal(np.arange(20.0) + level, fs, name=name, unit=unit)


RECORDING = nd.Recording(
    [
        signal("EEG F7-Ref", 5),
        signal("T3", 2),
        signal("x (m/s)"),
        signal("0"),
        signal("slow", fs=5),
    ],
    notes=["A note."],
)


@pytest.mark.parametrize(
    ("key", "name"),
    [("t3", "T3"), ("f7", "EEG F7-Ref"), ("X", "x (m/s)"), (1, "T3"), ("1", "T3"), (-1, "slow"),
     ("0", "0"), (np.int64(0), "EEG F7-Ref")],
)  # fmt: skip
def test_keys(key, name):
    assert RECORDING[key].name == name
    assert RECORDING[key].notes == ("A note.",)


def test_a_list_gives_a_smaller_recording():
    smaller = RECORDING[["slow", "f7-t3"]]
    assert (smaller.channels, smaller.duration) == (["slow", "f7-t3"], 4)
    assert (smaller[1].values == 3).all()


@pytest.mark.parametrize("key", ["Cz", 5, "7", 1.5, None, "T3-slow"])
def test_bad_keys(key):
    with pytest.raises(nd.InputError):
        RECORDING[key]


def test_names_that_differ_in_case_only():
    recording = nd.Recording([signal("ab"), signal("AB"), signal("ab")])
    assert recording.channels == ["ab", "AB", "ab #2"]
    assert recording["AB"].name == "AB"
    with pytest.raises(nd.InputError, match="could be any"):
        recording["Ab"]


def test_a_bad_channel_raises_only_when_asked_for():
    def fail():
        raise nd.InputError("broken")

    recording = nd.Recording([Channel("bad", fail), signal("good")]).map(lambda s: s[:10])
    assert (recording.duration, len(recording[["bad", "good"]]["good"])) == (1, 10)
    with pytest.raises(nd.InputError, match="broken"):
        recording["bad"]


def test_pickle():
    copy = pickle.loads(pickle.dumps(RECORDING))
    assert (copy.channels, copy.notes, copy["T3"][0]) == (RECORDING.channels, RECORDING.notes, 2)
