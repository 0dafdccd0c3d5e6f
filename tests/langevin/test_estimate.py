import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks.langevin import DT, OU, TANH, WELLS, central, diffusion, drift, errors, simulate

METHODS = ["auto", "smooth", "likelihood", "histogram", "kernel", "local_linear"]
X, NOISY = simulate(WELLS, 5000, 0, noise=0.3)


@pytest.mark.parametrize(
    ("system", "dt", "noise", "method", "most"),
    [
        (WELLS, DT, 0.0, "smooth", (0.15, 0.03)),
        (WELLS, DT, 0.03, "likelihood", (0.15, 0.04)),
        (WELLS, DT, 0.3, "likelihood", (0.15, 0.08)),
        (WELLS, DT, 1.0, "likelihood", (0.35, 0.20)),
        (WELLS, 0.3, 0.0, "likelihood", (0.15, 0.10)),
        (TANH, DT, 0.3, "likelihood", (0.15, 0.08)),
    ],
)
def test_the_default_is_right_and_says_why(system, dt, noise, method, most):
    x, y = simulate(system, 100_000, 0, dt, noise)
    fit = nd.fit_drift_diffusion(y, dt=dt)
    assert (fit.method, fit.converged) == (method, True)
    assert np.less(errors(fit, system, x), most).all()
    assert fit.model.noise_std / x.std() == pytest.approx(noise, abs=0.01)
    assert ("for observation noise" if noise else "coarse" if dt > DT else "fine") in fit.notes[0]


def test_the_grid_leaves_no_bias_that_a_long_record_shows():
    fit = nd.fit_drift_diffusion(simulate(WELLS, 300_000, 0, dt=0.3)[0], dt=0.3)
    at = np.array([-1.0, 0.0, 1.0])
    lower, upper = fit.diffusion_band(at, 0.995)
    assert ((lower < diffusion(WELLS, at)) & (diffusion(WELLS, at) < upper)).all()
    assert (upper / lower < 1.06).all()


def test_a_weakly_shown_diffusion_is_not_flattened_inside_a_narrow_band():
    covered = []
    for seed in range(200):
        x, _ = simulate(WELLS, 300, seed, dt=0.02)
        at = central(x)
        lower, upper = nd.fit_drift_diffusion(x, "smooth", dt=0.02).diffusion_band(at)
        covered += [*((lower < diffusion(WELLS, at)) & (diffusion(WELLS, at) < upper))]
    assert np.mean(covered) > 0.9


def test_noise_that_is_only_hinted_at_widens_the_band():
    covered = []
    for seed in range(12):
        fit = nd.fit_drift_diffusion(simulate(OU, 3000, seed, 0.3, 0.2)[1], dt=0.3)
        lower, upper = fit.diffusion_band(0.0)
        if not fit.model.noise_std:
            covered.append(lower < 0.5 < upper)
    assert len(covered) >= 6
    assert np.mean(covered) >= 0.5


@pytest.mark.parametrize(("method", "noise"), [("auto", 0.0), ("auto", 0.2), ("kernel", 0.0)])
def test_bands_cover_and_the_checks_keep_their_level(method, noise):
    covered, alarms = [], []
    for seed in range(60):
        x, y = simulate(seed % 3, 5000, seed, 0.02, noise)
        fit, at = nd.fit_drift_diffusion(y, method, dt=0.02), central(x)
        for (lower, upper), true in (
            (fit.drift_band(at), drift),
            (fit.diffusion_band(at), diffusion),
        ):
            covered.append(np.mean((lower < true(seed % 3, at)) & (true(seed % 3, at) < upper)))
        alarms.append([fit.diagnostics[name] < 0.05 for name in ("markov_p", "pawula_p")])
    assert 0.9 < np.mean(covered) < 0.99
    assert np.mean(alarms, axis=0).max() < 0.14


def test_the_checks_see_an_oscillation_noise_and_jumps():
    rng = np.random.default_rng(0)
    assert not nd.fit_drift_diffusion(nd.example("tremor")).markov
    assert not nd.fit_drift_diffusion(NOISY, "kernel").markov
    jumpy = [0.0]
    for kick in rng.normal(size=20_000) + 6 * rng.normal(size=20_000) * (
        rng.random(20_000) < 0.005
    ):
        jumpy.append(0.99 * jumpy[-1] + kick)
    checks = nd.fit_drift_diffusion(jumpy).diagnostics
    assert checks["pawula_ratio"] > 2
    assert checks["pawula_p"] < 0.001


def test_the_readings_of_a_double_well():
    fit = nd.fit_drift_diffusion(simulate(WELLS, 300_000, 2)[0] + 40, dt=DT)
    assert [point.stable for point in fit.fixed_points] == [True, False, True]
    for point, true in zip(fit.fixed_points, (39, 40, 41), strict=True):
        assert abs(point.x - true) < 3.5 * point.stderr < 0.2
    reading = fit.polynomial(center=40)
    assert (abs(reading.drift - [0, 1, 0, -1]) < 3.5 * reading.drift_stderr).all()
    assert (abs(reading.diffusion - [0.25, 0, 0.1]) < 3.5 * reading.diffusion_stderr).all()
    assert max(reading.drift_stderr.max(), reading.diffusion_stderr.max()) < 0.06
    assert fit.fourth_coefficient(40.0) == pytest.approx(DT * 0.25**2 / 2, rel=0.15)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("where", "size"), [(0, 1e9), (777, -1e6), (4999, 50), (900, None)])
def test_a_wild_outlier_changes_little(method, where, size):
    y = X.copy()
    y[where] = -1.5 * np.sign(X[where]) if size is None else size  # the first is within the range
    fit, clean = (nd.fit_drift_diffusion(each, method, dt=DT) for each in (y, X))
    at = central(X)
    np.testing.assert_allclose(fit.model.diffusion(at), clean.model.diffusion(at), rtol=0.02)
    np.testing.assert_allclose(fit.model.drift(at), clean.model.drift(at), atol=0.25)
    assert fit.notes[-1].endswith("flat line: 1.")
    assert not np.isnan(y[where])


def test_a_shift_of_the_offset_is_no_diffusion():
    shifted = nd.fit_drift_diffusion(X + 30 * (np.arange(5000) > 2000), "kernel").params
    assert shifted["mean_diffusion"] == pytest.approx(np.mean(np.diff(X) ** 2) / 2, rel=0.01)


def test_a_dropout_is_a_gap():
    y, gapped = X.copy(), X.copy()
    y[1000:3000], gapped[1000:3000] = 0.0, np.nan
    assert nd.fit_drift_diffusion(y).params == pytest.approx(nd.fit_drift_diffusion(gapped).params)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_drift_far_from_equilibrium_is_not_shrunk(noise):
    rng = np.random.default_rng(0)
    y = np.cumsum(0.2 + rng.normal(size=10_000)) + noise * rng.normal(size=10_000)
    model = nd.fit_drift_diffusion(y).model
    np.testing.assert_allclose(model.drift(central(y)), 0.2, atol=0.05)
    np.testing.assert_allclose(model.diffusion(central(y)), 0.5, atol=0.08)


def test_a_calm_and_a_wild_stretch_both_keep_their_samples():
    steps = np.diff(simulate(OU, 20_000, 0)[0])
    steps[9000:9100] *= 8
    y = np.cumsum(steps)
    assert not np.isnan(nd.fit_drift_diffusion(y, "kernel").signal.values).any()


@pytest.mark.parametrize("levels", [3, 10, 100])
def test_integer_samples_change_little(levels):
    x, _ = simulate(WELLS, 50_000, 0)
    integers = np.round(levels * x).astype(np.int16)
    at = central(x)
    fit, clean = (nd.fit_drift_diffusion(y, dt=DT).model for y in (integers, x))
    if levels >= 10:
        np.testing.assert_allclose(
            fit.diffusion(levels * at) / levels**2, clean.diffusion(at), 0.05
        )
        np.testing.assert_allclose(fit.drift(levels * at) / levels, clean.drift(at), atol=0.15)
    for method in METHODS:
        model = nd.fit_drift_diffusion(integers[:5000], method).model
        assert np.isfinite(model.drift(levels * central(x[:5000]))).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_short_series_works_and_no_data_is_nan(method):
    x, _ = simulate(OU, 200, 0, dt=0.1)
    fit = nd.fit_drift_diffusion(x, method, dt=0.1)
    assert fit.model.diffusion(np.median(x)) == pytest.approx(0.5, rel=0.4)
    assert np.isnan([fit.model.drift(9.0), fit.model.diffusion(-9.0), *fit.drift_band(9.0)]).all()
    assert "Markov" in fit.summary()
    model = nd.fit_drift_diffusion([X, X + 12], method).model
    assert np.isnan([model.drift(6.0), model.potential(6.0), model.escape_time(0, 12)]).all()
    assert np.isfinite(model.drift([X.mean(), X.mean() + 12])).all()


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_gaps(noise):
    x, y = simulate(WELLS, 60_000, 0, noise=noise)
    y = np.ma.masked_array(y, np.random.default_rng(0).random(len(y)) < 0.2)
    y[1000:3000] = np.ma.masked
    fit = nd.fit_drift_diffusion(y, dt=DT)
    assert np.less(errors(fit, WELLS, x), (0.3, 0.1)).all()
    assert np.isnan(fit.residuals[y.mask]).all()
    assert fit.observations == np.isfinite(fit.model.log_densities(y)).sum()


@pytest.mark.parametrize(("method", "noise"), [("auto", 0), ("auto", 0.1), ("local_linear", 0)])
def test_short_trials_that_relax_are_fitted_together(method, noise):
    rng = np.random.default_rng(0)
    paths = [rng.choice([-2.0, 2.0], 400)]
    for _ in range(99):
        paths.append(paths[-1] * np.exp(-DT) + np.sqrt(DT) * rng.normal(size=400))
    trials = list(np.transpose(paths) + noise * rng.normal(size=(400, 100)))
    fit = nd.fit_drift_diffusion(trials, method, dt=DT)
    np.testing.assert_allclose(fit.model.drift([-1.5, 1.5]), [1.5, -1.5], atol=0.3)
    assert fit.params["mean_diffusion"] == pytest.approx(0.5, rel=0.05)
    assert np.array_equal(np.flatnonzero(np.isnan(fit.residuals)), np.arange(0, 40_000, 100))


@pytest.mark.parametrize("method", ["auto", "likelihood"])
def test_white_noise_is_not_passed_off_as_a_diffusion(method):
    fit = nd.fit_drift_diffusion(np.random.default_rng(0).normal(size=3000), method)
    assert not fit.converged
    assert "Sample faster" in fit.summary()


@pytest.mark.parametrize("method", ["auto", "kernel"])
def test_a_lag_keeps_the_units(method):
    fit = nd.fit_drift_diffusion(simulate(OU, 100_000, 0)[0], method, lag=3, dt=DT)
    assert fit.model.fs == pytest.approx(100)
    assert fit.model.diffusion(0.0) == pytest.approx(0.5, rel=0.05)
    assert fit.markov


@settings(max_examples=20)
@given(
    method=st.sampled_from(METHODS),
    y=st.sampled_from([X, NOISY]),
    scale=st.integers(-60, 60).map(lambda power: 3.0**power),
    offset=st.floats(-1e6, 1e6),
    dt=st.floats(1e-6, 1e6),
)
def test_units_and_offset_do_not_matter(method, y, scale, offset, dt):
    plain = nd.fit_drift_diffusion(y, method)
    fit = nd.fit_drift_diffusion((y + offset) * scale, method, dt=dt)
    at = central(X)
    moved = (at + offset) * scale
    np.testing.assert_allclose(
        fit.model.drift(moved) * dt / scale, plain.model.drift(at), atol=1e-6
    )
    np.testing.assert_allclose(
        fit.model.diffusion(moved) * dt / scale**2, plain.model.diffusion(at), 1e-4
    )
    assert fit.model.noise_std / scale == pytest.approx(plain.model.noise_std, rel=1e-4)
    shift = plain.observations * np.log(scale)
    assert fit.log_likelihood + shift == pytest.approx(plain.log_likelihood, abs=0.05)


@settings(max_examples=10)
@given(method=st.sampled_from(METHODS), trials=st.booleans())
def test_save_load_and_pickle(tmp_path, method, trials):
    fit = nd.fit_drift_diffusion([NOISY[:900], NOISY[900:]] if trials else NOISY, method, dt=DT)
    fit.save(tmp_path / "fit.json")
    for again in nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(fit.to_dict())
        assert np.array_equal(again.model.simulate(50), fit.model.simulate(50))


@pytest.mark.parametrize("method", ["auto", "histogram"])
def test_the_figure_and_the_report(method):
    fit = nd.fit_drift_diffusion(pd.Series(NOISY, name="<b>x"), method)
    assert {"Drift", "Diffusion", "Potential"} < {
        axes.get_title("left") for axes in fit.plot().axes
    }
    assert "<b>x" not in fit.to_html()


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (X[:10], {}, "too short"),
        (np.where(np.arange(5000) % 2, X, np.nan), {}, "pairs"),
        (np.ones(5000), {}, "constant"),
        (np.append(np.ones(5000), 7), {}, "constant"),
        (np.full(500, np.nan), {}, "too short"),
        (np.append(X, np.inf), {}, "infinite"),
        ([], {}, "empty"),
        (["a", "b"], {}, "real numbers"),
        (np.tile(X, (3, 1)), {}, "as a list"),
        ([nd.Signal(X, 1), nd.Signal(X, 2)], {}, "don't match"),
        (nd.Signal(X, times=np.arange(5000) ** 2), {}, "uneven"),
        (X, {"method": "spline"}, "unknown"),
        (X, {"kernel": "box"}, "unknown"),
        (X, {"bandwidth": "wide"}, "unknown"),
        (X, {"bandwidth": -1}, "above zero"),
        (X, {"bandwidth": 1e-9}, "too narrow"),
        (X, {"bandwidth": 0.1, "method": "likelihood"}, "no bandwidth"),
        (X, {"bins": 5, "method": "kernel"}, "histogram"),
        (X, {"lag": 0}, "whole number"),
        (X, {"lag": 6000}, "lag"),
    ],
)
def test_bad_input_names_its_cause(y, options, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.fit_drift_diffusion(y, **options)


def test_ice_core_and_eeg_are_not_markov(data):
    table = pd.read_csv(data / "classic/ngrip_d18o.csv", skiprows=5, encoding="latin1")
    series = [table.iloc[::-1, 1].to_numpy()]
    series += [np.loadtxt(data / f"eeg/bonn/{group}001.txt") for group in "ZOFS"]
    for y in series:
        fit = nd.fit_drift_diffusion(y)
        assert fit.converged
        assert "The Markov assumption does not hold" in fit.summary()


def test_the_descriptors_show_the_seizure(data):
    eeg = np.array((data / "eeg/michigan/t3").read_text().split(), float)
    fits = [
        nd.fit_drift_diffusion(eeg[i : i + 1000], "kernel", fs=100) for i in range(0, 25_000, 1000)
    ]
    level, error = np.array(
        [(f.params["mean_diffusion"], f.stderr["mean_diffusion"]) for f in fits]
    ).T
    assert (level - 2 * error)[19:].min() > (level + 2 * error)[:16].max()
