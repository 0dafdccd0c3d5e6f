"""Clock columns, in files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import noisydyn as nd

N = 400
K = np.arange(N)
X = np.random.default_rng(0).normal(size=N).round(4)
MOMENTS = pd.date_range("2024-03-30 23:59:58", periods=N, freq="20ms")


def table(header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=False))
    return "\n".join([header, *rows] if header else rows) + "\n"


def spelled(form, trim=0):
    return [text[: len(text) - trim] for text in MOMENTS.strftime(form)]


AT_50_HZ = {
    "seconds": ("time", K / 50),
    "milliseconds": ("Time (ms)", 20 * K),
    "suffix": ("t_us", 20_000 * K + 7),
    "camel case": ("timeMillis", 20 * K + 123_456),
    "arduino": ("millis", 20 * K + 1500),
    "minutes": ("min", K / 3000),
    "full-width": ("时间（ms）", 20 * K),
    "epoch s": ("timestamp", 1.7e9 + K / 50),
    "epoch ms": ("timestamp", 1_700_000_000_000 + 20 * K),
    "epoch µs": ("ts", 1_700_000_000_000_000 + 20_000 * K),
    "epoch ns": ("time", 1_700_000_000_000_000_000 + 20_000_000 * K),
    "ns since boot": ("timestamp", 1_254_259_573_540_013 + 20_000_000 * K),
    "overflow": ("time [us]", (2**32 - 1_000_000 + 20_000 * K) % 2**32),
    "iso": ("when", spelled("%Y-%m-%dT%H:%M:%S.%f+02:00")),
    "iso with colon": ("when", spelled("%Y-%m-%d %H:%M:%S:%f", 3)),
    "european": ("Zeit", spelled("%d.%m.%Y %H:%M:%S.%f", 3)),
    "american": ("time", spelled("%m/%d/%y %I:%M:%S.%f %p")),
    "zone name": ("time", spelled("%Y-%m-%d %H:%M:%S.%f UTC-05:00")),
    "over midnight": ("time", spelled("%H:%M:%S.%f")),
    "unpadded ms": ("time", [f"{m:%H:%M:%S}:{m.microsecond // 1000}" for m in MOMENTS]),
    "minutes and seconds": ("time", [f"00:{k / 50:06.3f}" for k in K]),
    "spreadsheet serial": ("time", 45_000.5 + K / 50 / 86_400),
}


@pytest.mark.parametrize(("name", "ticks"), AT_50_HZ.values(), ids=AT_50_HZ)
def test_each_clock_gives_the_rate(read_text, name, ticks):
    (signal,) = read_text(table(f"{name},x", ticks, X))
    assert (signal.fs, signal.time_unit) == (pytest.approx(50, rel=1e-6), "s")
    assert_allclose(signal.values, X)


@pytest.mark.parametrize("separator", [",", " "])
def test_date_and_time_in_two_columns(read_text, separator):
    columns = spelled("%Y-%m-%d"), spelled("%H:%M:%S.%f"), X
    (signal,) = read_text(table(f"date{separator}time{separator}x", *columns, separator=separator))
    assert (signal.fs, signal.name) == (pytest.approx(50), "x")


def test_spreadsheet_serials_of_a_logger(read_text):
    (signal,) = read_text(table("timestamp,x", 45_000.5 + K / 96, X))
    assert 1 / signal.fs == pytest.approx(900)


def test_calendar_columns(read_text):
    days = pd.date_range("2023-12-01", periods=N)
    (signal,) = read_text(table("Year,Month,Day,x", days.year, days.month, days.day, X))
    assert (signal.fs, signal.time_unit) == (1, "day")


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", '"%B %d, %Y"', "%Y%m%d"]
)
@pytest.mark.parametrize("count", [20, N])
def test_dates(read_text, form, count):
    days = pd.date_range("2023-12-25", periods=count).strftime(form)
    (signal,) = read_text(table("date,x", days, X))
    assert (signal.fs, signal.time_unit, len(signal)) == (1, "day", count)


@pytest.mark.parametrize("form", ["%Y-%m", "%d/%m/%Y", "%m/%d/%Y", "%b %Y"])
def test_months_are_a_grid(read_text, form):
    months = pd.date_range("2001-01-01", periods=36, freq="MS").strftime(form)
    (signal,) = read_text(table("month,x", months, X))
    assert (1 / signal.fs, len(signal)) == (pytest.approx(30.4, abs=0.1), 36)


def test_ambiguous_dates_are_refused(read_text):
    with pytest.raises(nd.InputError, match="day/month"):
        read_text(table("date,x", [f"01/{k:02}/2024" for k in range(1, 11)], X))


def test_age_runs_backwards(read_text):
    (signal,) = read_text(table("Age (ka BP),x", (0.02 * K).round(2), X))
    assert (signal.fs, signal.time_unit) == (pytest.approx(0.05), "year")
    assert_allclose(signal.values, X[::-1])


def test_an_ambiguous_unit_is_asked_for(read_text):
    text = table("time,x", 10 * K, X)
    with pytest.raises(nd.InputError, match="fs, or time_unit"):
        read_text(text)
    assert read_text(text, fs=100)[0].fs == read_text(text, time_unit="ms")[0].fs == 100
    assert read_text(text, time_unit="s")[0].fs == 0.1


def test_without_a_clock_results_are_per_sample(read_text):
    for text in (table("x", X), table("index,x", K, X), table("time,x", K, X)):
        (signal,) = read_text(text)
        assert signal.time_unit == "sample"
        assert any("per sample" in note for note in signal.notes)
        (signal,) = read_text(text, fs=250)
        assert (signal.fs, signal.time_unit) == (250, "s")
        assert not any("per sample" in note for note in signal.notes)


def test_fs_must_agree_with_a_clock_unless_that_is_ignored(read_text):
    text = table("time,x", K / 50, X)
    with pytest.raises(nd.InputError, match="contradicts"):
        read_text(text, fs=100)
    (signal,) = read_text(text, fs=100, time="none")
    assert signal.fs == 100


def test_choosing_the_clock(read_text):
    text = table("x,z", X, K / 50)
    assert read_text(text, time="Z").channels == read_text(text, time=1).channels == ["x"]
    with pytest.raises(nd.InputError, match="no column"):
        read_text(text, time="w")


def test_variables_are_not_taken_for_clocks(read_text):
    t = np.arange(12.0)
    text = table("t,S,T,reaction time", t, np.exp(-t), 20 + np.sqrt(t), X)
    assert read_text(text).channels == ["S", "T", "reaction time"]
    assert read_text(table("prey,predator", np.exp(t / 3), X)).channels == ["prey", "predator"]


@pytest.mark.parametrize(
    "times",
    [[0, 1, 2, 3, 4, 6, 8, 10], [0, 0, 5, 5, 10, 10], np.geomspace(0.01, 9, 200),
     np.sort(np.random.default_rng(1).uniform(0, 10, 300))],
    ids=["schedule", "replicates", "logarithmic", "random"],
)  # fmt: skip
def test_times_that_are_uneven_on_purpose_are_kept(read_text, times):
    (signal,) = read_text(table("t,x", times, X))
    assert signal.fs is None
    assert_allclose(signal.times, times)


def test_keep_times(read_text):
    times = (K + 0.1 * np.sin(K)) / 50
    assert_allclose(read_text(table("time,x", times, X), keep_times=True)[0].times, times)


def test_gaps_become_missing(read_text):
    kept = (K < 100) | (K >= 160)
    for clock in (K / 50, K % 256):
        name = "time" if clock.dtype == float else "packet"
        (signal,) = read_text(table(f"{name},x", clock[kept], X[kept]))
        assert_allclose(signal.values, np.where(kept, X, np.nan))
        assert any("60 samples in 1 gap" in note for note in signal.notes)


def test_a_counter_finds_drops_under_bursts(read_text):
    kept = K % 37 != 20
    columns = (K % 256)[kept], (1_700_000_000_000 + K // 10 * 40)[kept], X[kept]
    (signal,) = read_text(table("Sample Rate = 250 Hz\ncounter,timestamp,x", *columns))
    assert signal.fs == 250
    assert_allclose(signal.values, np.where(kept, X, np.nan))


def test_stamps_on_some_rows_only(read_text):
    (signal,) = read_text(table("time,x", [k / 50 if k % 10 == 0 else "" for k in K], X))
    assert signal.fs == pytest.approx(50)
    assert_allclose(signal.values, X)


def test_stamps_to_the_second(read_text):
    (signal,) = read_text(table("time,x", spelled("%H:%M:%S"), X))
    assert signal.fs == pytest.approx(50, rel=0.01)
    assert_allclose(signal.values, X)


def test_a_clock_per_channel(read_text):
    slow = [[value if k < 80 else "" for k, value in enumerate(c)] for c in (K / 10, X)]
    fast, other = read_text(table("X[s],emg,X[s],acc", K / 50, X, *slow))
    assert [(s.fs, len(s)) for s in (fast, other)] == [(50, N), (10, 80)]


def test_sensors_that_take_turns(read_text):
    rows = [(k / 50, x, "") for k, x in enumerate(X)]
    rows += [(k / 20 + 0.003, "", x) for k, x in enumerate(X[:160])]
    rows.sort(key=lambda row: row[0])
    acc, gyro = read_text(table("time,acc,gyro", *zip(*rows, strict=True)))
    assert [(round(s.fs), len(s)) for s in (acc, gyro)] == [(50, N), (20, 160)]


@pytest.mark.parametrize(
    ("heading", "names"), [("sensor", ["acc x", "gyr x"]), ("who", ["#1 x", "#2 x"])]
)
def test_series_in_turns_in_one_column(read_text, heading, names):
    recording = read_text(table(f"time,{heading},x", K // 2 / 50, ["acc", "gyr"] * N, X))
    assert recording.channels == names
    assert recording[1].fs == pytest.approx(50)
    assert_allclose(recording[1].values, X[1::2])


def test_years_and_months_without_a_header(read_text):
    (signal,) = read_text(table("", 1900 + K // 12, K % 12 + 1, X))
    assert (signal.fs, signal.start, signal.time_unit) == (pytest.approx(12), 1900, "year")


def test_a_rate_from_rounded_stamps_is_whole(read_text):
    assert read_text(table("time,x", (K / 256).round(3), X))[0].fs == 256


def test_one_bad_stamp_is_mended(read_text):
    times = 10 + K / 50
    times[[200, -1]] = 0, 1
    (signal,) = read_text(table("time,x", times, X))
    assert signal.fs == pytest.approx(50)
    assert_allclose(signal.values[:-1], X[: len(signal) - 1])


def test_a_clock_that_restarts_is_refused(read_text):
    with pytest.raises(nd.InputError, match="jumps back at data row 201"):
        read_text(table("time,x", K % 200 / 50, X))
