import json

import numpy as np
import pytest

import noisydyn as nd
from benchmarks.sde import record


def table(folder, case, n):
    rows = np.column_stack([0.5 * np.arange(n), record(case, n, 0.1, 0)[0]])
    np.savetxt(folder / "data.csv", rows, delimiter=",", header="time,position", comments="")
    return folder / "data.csv"


def test_ready_made_system(command, tmp_path):
    file, saved = table(tmp_path, "van der Pol", 300), tmp_path / "fit.json"
    status, out, _ = command(
        "fit", "sde", file, "--system", "van-der-pol", "--json", "--save", saved
    )
    found = json.loads(out)
    assert status == 0 and found["converged"] and found["method"] == "particle"
    assert abs(found["params"]["mu"] - 3) < 3.5 * found["stderr"]["mu"] < 1
    assert nd.load(saved).params == found["params"]


def test_own_equations(command, tmp_path):
    status, out, _ = command(
        *("fit", "sde", table(tmp_path, "linear oscillator", 500), "--observe", "x"),
        *("--equations", "x' = v; v' = -c*v - k*x", "--process-noise", "v=s"),
        *("--guess", "k=1, s=2", "--fixed", "c=0.4", "--bounds", "k=0:", "--json"),
    )
    assert status == 0 and json.loads(out)["params"]["k"] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("options", "words"),
    [((), "--system"), (("--system", "pol"), "van-der-pol"), (("--equations", "x'=-x"), "noise")],
)
def test_bad_input_exits_with_two(command, tmp_path, options, words):
    status, out, err = command("fit", "sde", table(tmp_path, "double well", 30), *options)
    assert (status, out) == (2, "") and words in err
