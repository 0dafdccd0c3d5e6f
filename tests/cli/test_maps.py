import json

import numpy as np

import noisydyn as nd
from benchmarks.maps import oscillator


def test_fit_map_prints_the_equation(command):
    status, out, _ = command("fit", "map", "example:henon")
    assert status == 0
    assert nd.fit_map(nd.example("henon")).model.equation in out


def test_fit_map_takes_its_options(command):
    options = "--order", 2, "--degree", 2, "--all-terms", "--method", "least_squares", "--json"
    result = json.loads(command("fit", "map", "example:henon", *options)[1])
    assert (result["method"], result["order"], len(result["params"])) == ("least_squares", 2, 8)


def test_fit_expar_reads_a_file_and_writes_its_results(command, tmp_path):
    np.savetxt(tmp_path / "x.txt", oscillator())
    files = "--report", tmp_path / "x.html", "--save", tmp_path / "x.json"
    status, out, _ = command("fit", "expar", tmp_path / "x.txt", "--fs", 100, "--json", *files)
    result = json.loads(out)
    assert (status, result["order"]) == (0, 2)
    assert result["snr"]["expar_held_out"] > result["snr"]["ar_held_out"]
    # Between the periods of the smallest and the largest oscillations:
    assert 0.092 < result["limit_cycle"]["period"] < 0.117
    assert nd.load(tmp_path / "x.json").params == result["params"]
    assert "Against AR" in (tmp_path / "x.html").read_text()


def test_too_many_terms_are_one_line(command):
    status, out, err = command("fit", "map", "example:henon", "--order", 50, "--degree", 9)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "limit" in err
