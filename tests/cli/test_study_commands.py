import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import systems


@pytest.fixture
def file(tmp_path):
    rng = np.random.default_rng(0)
    parts = [systems.noisy(systems.oscillator(rng, 3000, period), 0.3, rng) for period in (20, 10)]
    np.savetxt(tmp_path / "hand.txt", np.concatenate(parts))
    return tmp_path / "hand.txt"


def test_track_prints_json_and_writes_its_table_and_report(command, file):
    table, report = file.with_name("windows.csv"), file.with_name("windows.html")
    options = ["--fs", "100", "--window", "5", "--model", "state-space", "--order", "2", "--json"]
    status, out, _ = command("track", file, *options, "--csv", table, "--report", report)
    result = json.loads(out)
    assert status == 0
    assert list(result["change_points"].values()) == [pytest.approx([30], abs=5)]
    assert len(result["rows"]) == len(pd.read_csv(table)) == 23
    assert "data:image/png" in report.read_text()


def test_track_analyses_by_default_and_never_writes_over_its_input(command, file):
    status, out, _ = command("track", file, "--fs", 100, "--step", 10)
    assert status == 0
    assert "median frequency (Hz)" in out
    assert command("track", file, "--csv", file)[0] == 2
    assert command("track", file, "--option", "degree")[0] == 2


def test_batch_writes_its_folder_and_fails_only_if_nothing_worked(command, file):
    out, absent = file.with_name("out"), file.with_name("absent.txt")
    options = ["--fs", "100", "--stop", "30", "--band", "3", "8", "--jobs", "1", "--json"]
    status, printed, _ = command("batch", file, absent, *options, "--out", out)
    good, bad = json.loads(printed)["rows"]
    assert status == 0
    assert good["frequency"] == pytest.approx(5, abs=0.2)
    assert (out / good["report"]).is_file()
    assert "absent.txt" in bad["error"]
    assert command("batch", absent)[0] == 2
