import json

import numpy as np
import pytest

import noisydyn as nd
from benchmarks.langevin import OU, WELLS, simulate


@pytest.fixture
def table(tmp_path):
    columns = [np.arange(5000) / 100, simulate(WELLS, 5000, 0)[0], simulate(OU, 5000, 0)[0]]
    np.savetxt(
        tmp_path / "run.csv", np.transpose(columns), delimiter=",", header="time,a,b", comments=""
    )
    return tmp_path / "run.csv"


def test_the_default_finds_the_noise(command, tmp_path):
    status, out, _ = command(
        "fit", "drift-diffusion", "example:double-well", "--json", "--save", tmp_path / "fit.json"
    )
    result = json.loads(out)
    assert (status, result["method"], result["markov"]) == (0, "likelihood", True)
    assert [point["stable"] for point in result["fixed_points"]] == [True, False, True]
    assert nd.load(tmp_path / "fit.json").model.noise_std == result["noise_std"]


@pytest.mark.parametrize("bandwidth", ["0.3", "cv"])
def test_options_reach_the_fit(command, table, bandwidth):
    options = ["--method", "local_linear", "--bandwidth", bandwidth, "--lag", 2, "--channel", "a"]
    result = json.loads(command("fit", "drift-diffusion", table, *options, "--json")[1])
    assert (result["method"], result["options"]["lag"]) == ("local_linear", 2)
    assert str(result["options"]["bandwidth"]) == bandwidth


def test_two_channels_and_a_report(command, table, tmp_path):
    status, out, _ = command("fit", "drift-diffusion", table, "--report", tmp_path / "fit.html")
    assert status == 0
    assert "mean_diffusion_12" in out
    assert "data:image/png" in (tmp_path / "fit.html").read_text()


def test_bad_input_is_one_line(command, table):
    status, out, err = command("fit", "drift-diffusion", table, "--kernel", "box")
    assert (status, out) == (2, "")
    assert "epanechnikov" in err
