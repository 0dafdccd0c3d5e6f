import json

import numpy as np
import pandas as pd
import pytest

import noisydyn as nd

TEXT = "a' = u - k*a; b' = k*a - m*b"
T = np.linspace(0, 8, 41)


@pytest.fixture
def table(tmp_path):
    params = {"k": 1, "m": 0.3, "a(0)": 5, "b(0)": 0}
    driven = {"inputs": {"u": 1 + np.sin(T)}, "doses": {"a": [(4.1, 3)]}}
    y = nd.System(TEXT, inputs="u").simulate(params, T, noise_std=0.02, **driven)
    columns = {"time": T, "b": y[:, 1], "pump": 1 + np.sin(T), "first": y[:, 0]}
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    return ["fit", "ode", tmp_path / "table.csv", "--input", "u=pump", "--dose", "a=3@4.1"]


def test_a_fit_with_json_a_report_and_a_saved_file(command, table, tmp_path):
    status, out, _ = command(
        *table,
        *("--equations", TEXT, "--observe", "first = a", "--observe", "b"),
        *("--guess", "k=2, m=1", "--bounds", "k=0:", "--fixed", "b(0)=max(0, -k)", "--json"),
        *("--report", tmp_path / "fit.html", "--save", tmp_path / "fit.json"),
    )
    result = json.loads(out)
    assert status == 0
    assert result["converged"]
    assert [result["params"][name] for name in "km"] == pytest.approx([1, 0.3], rel=0.02)
    assert "data:image/png" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert nd.load(tmp_path / "fit.json").params == result["params"]


def test_equations_from_a_file_observe_the_states_that_have_a_column(command, table, tmp_path):
    path = tmp_path / "model.txt"
    path.write_text(TEXT.replace(";", "\n"))
    status, out, _ = command(*table, "--equations", path, "--guess", "k=2", "--guess", "m=1")
    assert status == 0
    assert "Observed: b (constant noise)" in out
    assert command(*table, "--equations", path, "--guess", "k=2,m=1", "--save", path)[0] == 2
    assert path.read_text().startswith("a' =")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--equations", "a' = 2k"], "column 7"),
        (["--equations", "nonsense"], "neither an equation"),
        (["--equations", TEXT, "--guess", "k"], "name=value"),
        (["--equations", TEXT, "--guess", "k=fast"], "needs a number"),
        (["--equations", TEXT, "--guess", "k=1"], "no value for m"),
        (["--equations", TEXT, "--guess", "k=1,m=1", "--bounds", "k=0"], "k=0:10"),
    ],
)
def test_bad_options_exit_with_2(command, table, options, said):
    status, out, error = command(*table, *options)
    assert (status, out) == (2, "")
    assert said in error
