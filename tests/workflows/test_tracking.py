import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks import systems
from noisydyn.workflows import workers


def spread(signal):
    return {"sd": np.nanstd(signal.values), "samples": len(signal)}


def stepped(seed, second=7.0):
    """A minute at 100 Hz: 5 Hz, and from 33 s another frequency."""
    rng = np.random.default_rng(seed)
    parts = [systems.oscillator(rng, n, 100 / f) for n, f in ((3300, 5), (2700, second))]
    return nd.Signal(np.concatenate([systems.noisy(part, 0.5, rng) for part in parts]), 100)


def test_rows_are_the_whole_windows_on_the_signals_clock():
    signal = stepped(0).replace(start=100.0)[:5950]
    table = nd.track(signal, nd.fit_state_space, window=10.0, step=5.0, order=2)
    assert table["start"].tolist() == list(range(100, 150, 5))
    assert (table["stop"] - table["start"] == 10).all()
    assert (table["time"] == table["start"] + 5).all()
    assert table["error"].isna().all()
    fit = nd.fit_state_space(signal[1500:2500], order=2)
    row = table.iloc[3]
    assert {name: row[name] for name in fit.params} == pytest.approx(dict(fit.params))
    assert row["frequency_stderr"] == pytest.approx(fit.model.modes[0].frequency_stderr)


def test_steps_that_are_no_whole_samples_do_not_drift():
    table = nd.track(stepped(0).values, spread, window=2, step=0.3, fs=173.61)
    np.testing.assert_allclose(table["start"], 0.3 * np.arange(109), atol=0.5 / 173.61)
    assert (table["samples"] == 347).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_step_in_frequency_is_located(seed):
    table = nd.track(stepped(seed), nd.fit_state_space, window=10, step=2, order=2)
    assert table.change_points == pytest.approx([33], abs=5)
    assert "change near" in table.summary()


def test_stationary_records_have_no_change_points():
    records = (systems.oscillator(np.random.default_rng(seed), 12_000) for seed in range(40))
    found = [nd.track(y, nd.fit_ar, 1000, 250, order=2).change_points for y in records]
    assert sum(map(bool, found)) <= 2


@given(st.integers(-8, 8), st.sampled_from([0.01, 1.0, 256.0]))
def test_change_points_do_not_depend_on_units(power, fs):
    y = np.random.default_rng(0).standard_normal(4000) * np.repeat([1, 3], 2000)
    table = nd.track((y + 50) * 10.0**power, spread, 200 / fs, 200 / fs, fs=fs)
    assert table.change_points == pytest.approx([2100 / fs])


def test_a_window_that_fails_is_a_row_with_its_reason():
    signal = stepped(0)
    signal.values[1750:3000] = np.nan
    table = nd.track(signal, nd.fit_ar, window=10, step=10, order=2)
    assert table["valid"].tolist() == [1, 0.75, 0, 1, 1, 1]
    assert table["error"].notna().tolist() == [False, False, True, False, False, False]
    assert "too short" in table["error"][2]
    assert np.isnan(table["frequency"][2])
    crashed = nd.track(signal, lambda window: 1 / 0, window=30)
    assert crashed["error"].str.startswith("ZeroDivisionError").all()
    assert "3 of 3 windows failed" in crashed.report()


def test_channels_come_in_turn_and_useless_ones_are_named():
    flat = nd.Signal(np.zeros(6000), 100, name="flat")
    slow = stepped(1)[::2].replace(name="slow")
    table = nd.track(nd.Recording([stepped(0), flat, slow]), spread, window=20, step=20)
    assert table["channel"].tolist() == ["signal"] * 3 + ["slow"] * 3
    assert table["samples"].tolist() == [2000] * 3 + [1000] * 3
    assert "flat: Skipped" in table.summary()


def test_channels_can_be_one_sensor():
    axes = {"x": stepped(0).values, "y": stepped(1).values}
    table = nd.track(axes, len, window=3000, step=3000, joint=True)
    assert table[["channel", "value"]].to_numpy().tolist() == [["x+y", 2]] * 2


def test_uneven_times_are_cut_by_the_clock():
    times = np.sqrt(np.arange(101.0))
    table = nd.track(nd.Signal(np.sin(times), times=times), spread, window=5, step=5)
    assert table["samples"].tolist() == [25, 75]


@pytest.mark.parametrize("held", [None, threading.Lock()], ids=["travels", "stays"])
def test_processes_give_the_same_table(monkeypatch, held):
    def fit(signal):
        return {"sd": signal.values.std(), "held": float(held is None)}

    here = nd.track(stepped(0), fit, window=2, jobs=1)
    monkeypatch.setattr(workers, "_START_UP", 0)
    pd.testing.assert_frame_equal(nd.track(stepped(0), fit, window=2, jobs=2), here)


def test_the_figure_and_report_show_annotations_and_keep_names_as_text():
    marks = [nd.Annotation(30, 5, "<i>$onset$"), *(nd.Annotation(t, 1, "wake") for t in range(60))]
    signal = stepped(0).replace(name="<b>x", annotations=marks)
    table = pickle.loads(pickle.dumps(nd.track(signal, nd.fit_ar, window=5, order=2)))
    assert [text.get_text() for text in table.figure().axes[0].texts] == ["<i>$onset$"]
    page = table.report()
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page
    assert type(table[table["time"] > 9]) is pd.DataFrame


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 100}, "longer than the record"),
        ({"window": 0.01}, "too short"),
        ({"window": -1}, "above zero"),
        ({"window": 5, "step": 0}, "above zero"),
        ({"window": 5, "odrer": 2}, "odrer"),
        ({"window": 5, "order": -2}, "order=-2"),
        ({"window": 5, "jobs": 0}, "jobs=0"),
    ],
)
def test_bad_options_stop_at_once(options, words):
    with pytest.raises(nd.InputError, match=words):
        nd.track(stepped(0), nd.fit_ar, **options)


def test_drift_and_diffusion_show_the_michigan_seizure(data):
    signal = nd.read(data / "eeg/michigan/t3", fs=100)[0]
    table = nd.track(signal, nd.fit_drift_diffusion, window=10, step=1, method="kernel")
    diffusion = table.set_index("time")["mean_diffusion"]
    assert diffusion.loc[195:250].median() > 5 * diffusion.loc[:160].median()
    assert 163 <= table.change_points[0] <= 198
