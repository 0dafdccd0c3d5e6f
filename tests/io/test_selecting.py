import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import noisydyn as nd

X = np.random.default_rng(0).normal(size=(2, 20_000))
MARKS = [nd.Annotation(20, 5, "Artifact EMG"), nd.Annotation(50, 0, "blink")]
SOURCE = nd.Recording(
    [nd.Signal(row, 100, start=10, name=name) for row, name in zip(X, ("F7", "T3"), strict=True)],
    annotations=MARKS,
)


def test_a_span_is_on_the_signals_clock():
    (signal,) = nd.read(SOURCE, channel="f7", start=10.07, stop=20)
    assert signal.start == pytest.approx(10.07)
    assert_array_equal(signal.values, X[0, 7:1000])
    with pytest.raises(nd.InputError, match="from 10 to 210"):
        nd.read(SOURCE, stop=5)[0]


@pytest.mark.parametrize(
    "exclude",
    [(20, 25), [(20, 25)], "20-25", "20:22; 22:25", "artifact", "*EMG", [MARKS[0], "no*"]],
)
def test_exclude(exclude):
    missing = np.isnan(nd.read(SOURCE, exclude=exclude)[1].values)
    assert_array_equal(np.flatnonzero(missing), np.arange(1000, 1500))
    assert not np.isnan(X).any()


def test_options_as_text():
    recording = nd.read(SOURCE, channel="1; F7-T3", start="20", stop="30", decimate="2", fs="100")
    assert [(s.name, s.fs, len(s)) for s in recording] == [("T3", 50, 500), ("F7-T3", 50, 500)]


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": "typo"},
        {"exclude": (5, 2)},
        {"exclude": 3},
        {"decimate": 1.5},
        {"decimate": 0},
        {"fs": -1},
        {"start": "soon"},
        {"channel": "Cz"},
        {"channel": []},
        {"time_unit": "fortnight"},
    ],
)
def test_bad_options(options):
    with pytest.raises(nd.InputError):
        nd.read(SOURCE, **options)


def test_decimation_keeps_the_band_and_stops_aliases():
    t = np.arange(4000) / 400
    kept = 1000 + np.sin(2 * np.pi * 7 * t)
    (signal,) = nd.read(nd.Signal(kept + np.sin(2 * np.pi * 60 * t), 400), decimate=4)
    assert signal.fs == 100
    assert_allclose(signal.values[30:-30], kept[::4][30:-30], atol=2e-3, rtol=0)


def test_decimation_keeps_noise_white_and_gaps_in_place():
    values = nd.read(SOURCE, decimate=4)[0].values
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 3 / np.sqrt(len(values))
    missing = np.isnan(nd.read(SOURCE, decimate=4, exclude=(20, 25))[0].values)
    assert_array_equal(np.flatnonzero(missing), np.arange(250, 375))


def test_joining_tables_by_their_clocks(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, rows in zip(paths, (np.arange(200), np.arange(230, 400)), strict=True):
        table = np.column_stack([1.7e9 + rows / 100, X[0, rows]])
        np.savetxt(path, table, delimiter=",", header="time,x")
    expected = np.r_[X[0, :200], np.full(30, np.nan), X[0, 230:400]]
    assert_allclose(nd.read(paths)[0].values, expected)
