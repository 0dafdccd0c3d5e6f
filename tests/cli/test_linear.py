import io
import json

import numpy as np
import pandas as pd
import pytest

import noisydyn as nd


@pytest.mark.parametrize(
    "arguments",
    [
        ("state-space",),
        ("state-space", "--order", 2, "--method", "em"),
        ("arma", "--order", 2, 2),
        ("ar", "--method", "yule_walker"),
        ("damped-sinusoids", "--count", 1),
    ],
)
def test_each_fit_finds_the_tremor_and_simulates(command, tmp_path, arguments):
    saved, table = tmp_path / "fit.json", tmp_path / "run.csv"
    status, out, _ = command("fit", *arguments, "example:tremor", "--json", "--save", saved)
    assert status == 0
    assert json.loads(out)["frequency"] == pytest.approx(7.52, abs=0.6)
    assert command("simulate", saved, "-n", 500, "--seed", 3, "-o", table)[:2] == (0, "")
    signal = nd.read(table)[0]
    assert signal.fs == pytest.approx(300)
    np.testing.assert_allclose(signal.values, nd.load(saved).model.simulate(500, seed=3))


def test_an_input_channel_drives_the_others(command, tmp_path):
    emg = np.random.default_rng(7).standard_normal(1000)
    y = nd.StateSpace(0.9, 0.1, 1, 1, B=1).simulate(1000, inputs=emg)
    pd.DataFrame({"=acc": y, "emg": emg}).to_csv(file := tmp_path / "arm.csv", index=False)
    saved = tmp_path / "fit.json"
    assert (
        command("fit", "state-space", file, "--fs", 100, "--input", "emg", "--save", saved)[0] == 0
    )
    assert nd.load(saved).model.A.item() == pytest.approx(0.9, abs=0.02)
    table = pd.read_csv(io.StringIO(command("simulate", saved)[1]))
    assert list(table) == ["time (s)", "'=acc"]
    assert np.corrcoef(table.iloc[:, 1], y)[0, 1] > 0.6


def _decay():
    t = np.array([0, 0.5, 1, 2, 3, 5, 8])
    y = 4 * np.exp(-0.5 * t) + 0.01 * np.cos(7 * t)
    return nd.fit_ode(nd.System("x' = -k*x", observe="x"), y, t=t, guess={"k": 1})


@pytest.mark.parametrize(
    "make",
    [
        lambda: nd.StateSpace(0.5, 1, [[1], [2]], 1, fs=10),
        lambda: nd.analyze(nd.example()[:2000]),
        lambda: nd.fit_drift_diffusion(nd.example("double-well"), method="kernel"),
        lambda: nd.fit_expar(nd.example()[:500], order=2, method="profile"),
        _decay,
        lambda: nd.sde.SDE(nd.System("x' = -x", observe="x", process_noise={"x": "s"}), {"s": 1}),
    ],
    ids=["model", "analysis", "langevin", "map", "ode", "sde"],
)
def test_every_family_simulates(command, tmp_path, make):
    make().save(saved := tmp_path / "saved.json")
    runs = [command("simulate", saved, "-n", 50, "--seed", seed)[1] for seed in (1, 1, 2)]
    table = pd.read_csv(io.StringIO(runs[0]))
    assert runs[0] == runs[1] != runs[2]
    assert len(table) == 50
    assert np.isfinite(table.to_numpy()).all()
    assert (np.diff(table.iloc[:, 0]) > 0).all()


def test_an_example_is_written(command):
    table = pd.read_csv(io.StringIO(command("simulate", "example:henon", "--seed", 2)[1]))
    np.testing.assert_allclose(table.henon, nd.example("henon", seed=2).values)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("example:henon", "-n", 5000), "2,000 samples"),
        (("example:henon", "-n", 0), "whole number"),
        (("absent.json",), "Can't open"),
        (("fit.json", "-o", "fit.json"), "overwrite"),
    ],
)
def test_simulate_names_bad_input(command, arguments, cause):
    status, out, error = command("simulate", *arguments)
    assert (status, out) == (2, "")
    assert cause in error
