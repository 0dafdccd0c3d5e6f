import json

import numpy as np
import pytest


@pytest.fixture
def table(tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    rows = [f"{10 * k},{x[k]},3,{'1.2.3' if k % 9 == 5 else -x[k]}" for k in range(300) if k != 99]
    path = tmp_path / "hand.csv"
    path.write_text("\n".join(["Time (ms),x (g),flag,broken", *rows]))
    return path


def test_text(command, table):
    status, out, _ = command("info", table)
    assert status == 0
    for part in ("3 channels over 3 s", "x (g)", "it is flat", "not a number", "1 sample in 1 gap"):
        assert part in out


def test_json(command, table):
    first = json.loads(command("info", table, "--json")[1])["channels"][0]
    assert [first[key] for key in ("fs", "samples", "missing", "unit")] == [100, 300, 1, "g"]


def test_a_missing_file_is_one_line(command, tmp_path):
    status, out, err = command("info", tmp_path / "absent.csv")
    assert (status, out, err.count("\n")) == (2, "", 1)
