import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import noisydyn as nd
from noisydyn.core.door import as_channels, as_signal, standardize

X = np.random.default_rng(0).normal(size=200)
T = np.arange(200) / 50
MOMENTS = pd.date_range("2024-01-31", periods=200, freq="20ms", tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("y", "fs", "unit"),
    [
        (pd.Series(X, MOMENTS), 50, "s"),
        (pd.Series(X, pd.to_timedelta(T, "s")), 50, "s"),
        (pd.Series(X, T), 50, "s"),
        (pd.Series(X, pd.date_range("2024-01-31", periods=200)), 1, "day"),
        (pd.Series(X, pd.period_range("1800", periods=200, freq="Y")), 1, "year"),
        (pd.Series(X, pd.Index(range(1800, 2000), name="year")), 1, "year"),
        (pd.Series(X, range(5, 205)), 1, "sample"),
        (pd.DataFrame({"time": T, "x": X}), 50, "s"),
        (pd.DataFrame({"x": X}, MOMENTS), 50, "s"),
        (pd.DataFrame({"date": MOMENTS.astype(str), "x": X}), 50, "s"),
    ],
)
def test_pandas_clocks(y, fs, unit):
    for signal in (as_signal(y), nd.read(y)[0]):
        assert (signal.fs, signal.time_unit) == (pytest.approx(fs), unit)
        assert_allclose(signal.values, X)


def test_a_gap_in_a_time_index_is_missing():
    values = as_signal(pd.Series(X, MOMENTS).drop(MOMENTS[50:60])).values
    assert_allclose(values, np.r_[X[:50], np.full(10, np.nan), X[60:]])


def test_a_frames_rising_column_is_a_channel():
    signals = as_channels(pd.DataFrame({"x": T, "v": X}), dt=0.5)
    assert [(s.name, s.fs, s.notes) for s in signals] == [("x", 2, ()), ("v", 2, ())]


def test_mne_object():
    mne = pytest.importorskip("mne")
    raw = mne.io.RawArray([X], mne.create_info(["Cz"], 50, "eeg"), verbose="error")
    assert (as_signal(raw).name, as_signal(raw).fs) == ("Cz", 50)


def test_the_values_are_a_copy():
    assert not np.shares_memory(as_signal(X).values, X)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([], {}, "empty"),
        (pd.DataFrame(), {}, "empty"),
        ([1.0], {}, "too short"),
        (np.ones(9), {}, "constant"),
        ([1, np.inf, 2], {}, "infinite"),
        (X + 1j, {}, "complex"),
        (pd.DataFrame({"x": X + 1j}), {}, "complex"),
        (np.c_[X, X], {}, "One channel"),
        (X, {"fs": 1, "dt": 1}, "Both"),
        (nd.Signal(X, 50), {"fs": 60}, "contradicts"),
        (pd.Series(X, MOMENTS), {"fs": 60}, "contradicts"),
    ],
)
def test_bad_input(y, options, cause):
    with pytest.raises(nd.InputError, match=cause):
        as_signal(y, **options)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_standardize(scale):
    reduced, mean, spread = standardize(X * scale)
    assert_allclose(reduced, (X - X.mean()) / X.std())
    assert_allclose([mean, spread], [X.mean() * scale, X.std() * scale])
