import json
import pickle

import numpy as np
import pandas as pd
import pytest

import noisydyn as nd


@pytest.fixture(scope="module")
def tremor():
    return nd.example("tremor")


@pytest.fixture(scope="module")
def analysis(tremor):
    return nd.analyze(tremor)


def test_the_example_gives_its_truth(analysis):
    (mode,) = analysis.oscillations
    assert mode.frequency == pytest.approx(300 / 39.9, abs=3 * mode.frequency_stderr)
    assert mode.relaxation_interval[0] < 91.9 / 300 < mode.relaxation_interval[1]
    assert analysis.snr == pytest.approx(0.93, abs=0.03)
    assert analysis.verdict.kind == "linear_stochastic"
    assert analysis.diagnostics["whiteness_p"] > 0.05


def test_the_summary_leads_with_the_answer_and_shows_the_noise_blind_fit(analysis):
    lines = analysis.summary().splitlines()
    assert lines[2].startswith("An oscillation at 7.5")
    assert "finds no oscillation" in " ".join(lines)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_band_s_rms_needs_no_rhythm(gaps):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(20_000) < gaps, np.nan, 3 * rng.standard_normal(20_000))
    for band in (4, 12), (30, 38):
        found = nd.analyze(y, band=band, fs=100)
        assert not found.oscillations
        assert np.isnan(found.headline["frequency"])
        assert found.band_rms == pytest.approx(3 * np.sqrt(8 / 50), rel=0.05)


def test_an_electrode_pop_and_a_flat_stretch_do_not_change_the_answer(tremor, analysis):
    y = tremor.values.copy()
    y[3000:] += 80 * np.exp(-np.arange(len(y) - 3000) / 60)
    y[7000:7600] = 0
    (mode,), (clean,) = nd.analyze(y, fs=300).oscillations, analysis.oscillations
    assert mode.frequency == pytest.approx(clean.frequency, abs=clean.frequency_stderr)
    assert mode.rms == pytest.approx(clean.rms, abs=clean.rms_stderr)


def test_useless_channels_are_skipped_and_named(tremor):
    frame = pd.DataFrame({"x": tremor.values, "dead": 0.0, "flag": tremor.values > 3})
    found = nd.analyze(frame, fs=300)
    assert found.name == "x"
    assert [sentence.split(",")[0] for sentence in found.skipped] == [
        "Skipped dead",
        "Skipped flag",
    ]


def test_results_without_a_clock_say_that_they_are_per_sample(tremor):
    found = nd.analyze(tremor.values)
    assert found.oscillations[0].period == pytest.approx(39.9, abs=1)
    assert "per sample" in found.summary()


def test_an_analysis_survives_saving_and_pickling(analysis, tmp_path):
    analysis.save(tmp_path / "saved.json")
    for copy in nd.load(tmp_path / "saved.json"), pickle.loads(pickle.dumps(analysis)):
        assert copy.to_dict() == analysis.to_dict()
        assert copy.summary() == analysis.summary()


def test_the_command_analyses_each_channel_and_survives_a_bad_one(command, tremor, tmp_path):
    columns = {"x": tremor.values, "y": tremor.values[::-1], "flat": 1.0, "short": np.nan}
    frame = pd.DataFrame({"time": tremor.times, **columns})
    frame.loc[:5, "short"] = tremor.values[:6]
    frame.to_csv(tmp_path / "hand.csv", index=False)
    status, out, _ = command("analyze", tmp_path / "hand.csv", "--json", "--band", 3, 12)
    result = json.loads(out)
    assert status == 0
    assert [channel["name"] for channel in result["channels"]] == ["x", "y"]
    assert len(result["skipped"]) == 2
    for channel in result["channels"]:
        assert (channel["fs"], channel["samples"]) == (pytest.approx(300), 10_240)
        assert channel["oscillations"][0]["frequency"] == pytest.approx(7.52, abs=0.2)
    status, out, _ = command("analyze", tmp_path / "hand.csv", "--json", "--joint")
    assert [channel["name"] for channel in json.loads(out)["channels"]] == ["x, y"]


def test_the_command_refuses_bad_input_in_one_line(command, tmp_path):
    np.savetxt(tmp_path / "hand.txt", nd.example().values)
    before = (tmp_path / "hand.txt").read_bytes()
    for arguments, cause in [
        ((tmp_path / "absent.txt",), "absent.txt"),
        ((tmp_path / "hand.txt", "--channel", "nose"), "nose"),
        ((tmp_path / "hand.txt", "--fs", -1), "fs"),
        ((tmp_path / "hand.txt", "--report", tmp_path / "hand.txt"), "overwrite"),
        ((tmp_path / "hand.txt", "--report", tmp_path / "no" / "hand.html"), "folder"),
    ]:
        status, out, error = command("analyze", *arguments)
        assert (status, out) == (2, "")
        assert cause in error.splitlines()[-1]
    assert (tmp_path / "hand.txt").read_bytes() == before
