import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks.maps import HENON, LOGISTIC, henon, logistic, observed, polynomial

BASES = ["polynomial", "rbf", "sigmoid", "local_linear"]


def curvature(model):
    """Hénon's a, as any kind of map shows it."""
    left, middle, right = (model.step([x, 0.0]) for x in (-0.8, 0.0, 0.8))
    return (2 * middle - left - right) / (2 * 0.8**2)


@pytest.fixture(scope="module", params=BASES)
def fit(request):
    return nd.fit_map(henon(1000), basis=request.param, max_order=3)


@pytest.mark.parametrize(("noise", "within", "flattened"), [(0.1, 0.02, 1.35), (0.3, 0.06, 1.1)])
def test_noise_does_not_flatten_henon(noise, within, flattened):
    fits = [nd.fit_map(henon(2000, noise, seed)) for seed in range(10)]
    assert np.median([curvature(each.model) for each in fits]) == pytest.approx(1.4, abs=within)
    assert sum(set(each.model.terms) == set(HENON) for each in fits) >= 8
    assert sum(each.process_noise_p < 0.01 for each in fits) <= 1
    assert all(each.converged and each.method == "likelihood" for each in fits)
    plain = nd.fit_map(henon(2000, noise), 2, degree=2, method="least_squares")
    assert curvature(plain.model) < flattened


def test_both_noises_of_a_logistic_map_are_told_apart():
    fits = [nd.fit_map(logistic(seed=seed)) for seed in range(10)]
    assert sum(set(each.model.terms) == set(LOGISTIC) for each in fits) >= 8
    assert np.median([each.params["x(t-1)^2"] for each in fits]) == pytest.approx(-3.7, abs=0.02)
    assert np.median([f.model.process_noise_std for f in fits]) == pytest.approx(0.01, rel=0.1)
    assert np.median([f.model.noise_std for f in fits]) == pytest.approx(0.0205, rel=0.1)
    assert all(each.process_noise_p < 0.01 for each in fits)


@pytest.mark.parametrize(("noise", "within"), [(0.1, 0.015), (0.2, 0.05)])
def test_a_steep_map_keeps_its_terms_and_its_slope(noise, within):
    truth = polynomial("Duffing", kicked=False)
    fit = nd.fit_map(observed(truth, 2000, noise, 0), max_order=3)
    assert fit.model.terms == pytest.approx(truth.terms, abs=within)
    assert all(abs(fit.params[k] - v) < 3 * fit.stderr[k] for k, v in truth.terms.items())
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(fit.signal))
    assert "Gaussian-sum filter" in fit.summary()


def test_a_cycle_without_dynamical_noise_converges():
    truth = polynomial("delayed logistic", kicked=False)
    fits = [nd.fit_map(observed(truth, 2000, 0.1, seed), 2, degree=2) for seed in range(12)]
    assert all(each.converged for each in fits)
    assert all(each.model.terms == pytest.approx(truth.terms, abs=0.01) for each in fits)


def test_outliers_leave_the_filter_that_fits_better():
    y = henon()
    y[100::200] += 1.5
    fit = nd.fit_map(y, 2, degree=2)
    assert (
        fit.log_likelihood
        >= max(replace(fit.model, slices=k).log_likelihood(y) for k in (1, 9)) - 1e-6
    )
    assert curvature(fit.model) == pytest.approx(1.4, abs=0.06)


def test_without_observation_noise_the_default_is_least_squares():
    y = logistic(noise=0.0)
    fit = nd.fit_map(y, 1)
    design = np.column_stack([y[:-1], y[:-1] ** 2])
    expected, (squares,), *_ = np.linalg.lstsq(design, y[1:])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / (len(design) - 2))
    assert (fit.method, fit.model.noise_std) == ("least_squares", 0.0)
    assert [fit.params[key] for key in LOGISTIC] == pytest.approx(expected, rel=1e-9)
    assert [fit.stderr[key] for key in LOGISTIC] == pytest.approx(errors, rel=1e-2)
    assert fit.model.process_noise_std**2 == pytest.approx(squares / len(design))
    assert "Plain least squares is used" in fit.summary()


def test_exact_data_give_the_exact_equation():
    fit = nd.fit_map(henon(500, 0.0))
    assert fit.model.equation == "x(t) = 1 + 0.3·x(t−2) − 1.4·x(t−1)²"
    assert fit.process_noise_p == 1


def test_white_noise_gives_no_terms():
    fit = nd.fit_map(np.random.default_rng(0).standard_normal(1000))
    assert fit.model.degree == 0
    assert fit.summary()


def test_a_noisy_oscillator_stays_an_oscillator():
    fit = nd.fit_map(nd.example("tremor"))
    pole = np.roots([1, -fit.params["x(t-1)"], -fit.params["x(t-2)"]])[0]
    assert (fit.order, fit.model.degree) == (2, 1)
    assert 2 * np.pi / abs(np.angle(pole)) == pytest.approx(39.9, abs=1)


def test_a_later_lag_does_not_stand_in_for_the_true_one():
    truth = nd.StateSpace([[1.6, -0.8], [1.0, 0.0]], np.diag([1.0, 0.0]), [[1.0, 0.0]], 2.0)
    fits = [nd.fit_map(truth.simulate(2000, seed=seed), degree=1) for seed in range(100, 140)]
    assert sum(each.order != 2 for each in fits) <= 1


def test_a_delay_and_gaps_are_respected():
    y = np.column_stack([henon(700, seed=seed) for seed in range(3)]).ravel()
    y[np.random.default_rng(0).random(len(y)) < 0.05] = y[900:960] = np.nan
    fit = nd.fit_map(y, delay=3)
    assert set(fit.model.terms) == {"1", "x(t-3)^2", "x(t-6)"}
    assert fit.params["x(t-3)^2"] == pytest.approx(-1.4, abs=0.03)
    assert np.isnan(fit.residuals[:6]).all()
    assert np.isnan(fit.residuals[np.isnan(y)]).all()


def test_half_of_the_samples_may_be_missing():
    y = henon(4000)
    y[np.random.default_rng(0).random(len(y)) < 0.5] = np.nan
    assert curvature(nd.fit_map(y).model) == pytest.approx(1.4, abs=0.05)


def test_white_noise_leaves_the_two_noises_undetermined():
    fit = nd.fit_map(np.random.default_rng(0).standard_normal(400), method="likelihood")
    assert fit.interval("process_noise_std")[0] == fit.interval("noise_std")[0] == 0
    assert fit.process_noise_p > 0.1


def test_neighbouring_chains_are_not_counted_as_new_evidence():
    y = logistic(1000, 0.0)
    one, repeated = nd.fit_map(y, 1), nd.fit_map(np.repeat(y, 2), 1, delay=2)
    assert repeated.stderr["x(t-2)"] > 1.05 * one.stderr["x(t-1)"] / np.sqrt(2)
    assert repeated.diagnostics["whiteness_p"] == pytest.approx(one.diagnostics["whiteness_p"])


def test_a_long_record_is_fitted_whole():
    fit = nd.fit_map(logistic(60_000), max_order=2)
    assert fit.observations == 59_999
    assert fit.params["x(t-1)^2"] == pytest.approx(-3.7, abs=0.01)


@pytest.mark.parametrize("basis", ["rbf", "sigmoid"])
def test_networks_are_not_flattened_either(basis):
    y = henon(2000, 0.2)
    aware, plain = (nd.fit_map(y, 2, basis=basis, method=m) for m in ("auto", "least_squares"))
    clean = henon(500, 0.0, seed=1)
    past = np.column_stack([clean[1:-1], clean[:-2]])
    slopes = [np.polyfit(clean[2:], each.model.step(past), 1)[0] for each in (aware, plain)]
    assert slopes[1] < 0.95
    assert abs(1 - slopes[0]) < (1 - slopes[1]) / 2


@pytest.mark.parametrize(("basis", "size"), [("rbf", 9), ("sigmoid", 3), ("local_linear", 30)])
def test_a_given_size_is_used(basis, size):
    assert nd.fit_map(henon(500), 2, basis=basis, size=size).model.size == size


def test_every_basis_predicts_new_data(fit):
    errors, _ = fit.model.prediction_errors(henon(1000, seed=1))
    assert np.nanstd(errors) < 0.16  # the series has 0.72, and a linear map leaves 0.65
    assert np.nanstd(errors) == pytest.approx(np.nanstd(fit.residuals), rel=0.12)
    assert fit.converged
    assert list(fit.order_table.index) == [1, 2, 3]


def test_every_basis_survives_saving_and_reports(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for copy in (nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        np.testing.assert_array_equal(copy.residuals, fit.residuals)
    assert "data:image/png" in fit.to_html()


@settings(max_examples=8)
@given(st.sampled_from(BASES), st.floats(-12, 12), st.floats(-30, 30), st.floats(0.1, 1e3))
def test_units_and_offset_change_nothing(basis, power, offset, fs):
    y, scale = henon(400), 10.0**power
    options = {
        "order": 2,
        "basis": basis,
        "prune": False,
        "degree": 2 if basis == BASES[0] else None,
    }
    one, other = nd.fit_map(y, **options), nd.fit_map((y + offset) * scale, fs=fs, **options)
    np.testing.assert_allclose(other.residuals / scale, one.residuals, atol=1e-4)
    shift = other.observations * np.log(scale)
    assert other.log_likelihood + shift == pytest.approx(one.log_likelihood, abs=1e-2)


@pytest.mark.parametrize("offset", [5.0, 1e6])
def test_an_offset_only_brings_its_own_term(offset):
    one, other = nd.fit_map(henon()), nd.fit_map(henon() + offset)
    assert set(other.model.terms) == {*HENON, "x(t-1)"}
    assert abs(other.params["x(t-1)^2"] - one.params["x(t-1)^2"]) < one.stderr["x(t-1)^2"]
    assert other.params["x(t-1)"] == pytest.approx(2.8 * offset, rel=0.01)


def test_orthogonal_terms_match_gram_schmidt():
    y = henon(500)
    table = nd.fit_map(y, 2, degree=2, method="least_squares").orthogonal_terms
    a, b = y[1:-1], y[:-2]
    q, r = np.linalg.qr(np.column_stack([a**0, a, b, a * a, a * b, b * b]))
    expected = (q * np.sign(np.diag(r))).T @ (y[2:] - y.mean()) / np.sqrt(len(a))
    np.testing.assert_allclose(table.coefficient, expected, atol=1e-12)
    assert table.significant["x(t-1)^2"]
    assert not table.significant["1"]


def test_multiple_shooting_finds_henon():
    y = henon()
    y[[100, 500, 501]] = y[900:920] = np.nan
    fit = nd.fit_map(y, method="multiple_shooting")
    assert (fit.method, fit.converged, fit.model.process_noise_std) == (
        "multiple_shooting",
        True,
        0,
    )
    assert fit.model.terms == pytest.approx(HENON, abs=0.012)
    assert fit.model.noise_std == pytest.approx(0.072, rel=0.05)
    assert not fit.notes
    assert "multiple shooting" in fit.summary()


def test_multiple_shooting_takes_a_long_noisy_record_without_bias():
    fit = nd.fit_map(henon(12_000, 0.3), 2, degree=2, method="multiple_shooting")
    assert fit.converged
    assert curvature(fit.model) == pytest.approx(1.4, abs=0.015)  # the closest orbit has 1.43


def test_multiple_shooting_does_not_depend_on_units():
    options = {"order": 2, "degree": 2, "method": "multiple_shooting"}
    one, other = (nd.fit_map(henon(500) * unit, **options) for unit in (1.0, 1e-6))
    assert other.params["x(t-1)^2"] * 1e-6 == pytest.approx(one.params["x(t-1)^2"], rel=1e-5)


def test_multiple_shooting_warns_of_dynamical_noise():
    fit = nd.fit_map(logistic(), 1, degree=2, method="multiple_shooting")
    assert "dynamical noise" in fit.notes[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order": 100, "degree": 12}, "the limit is 2,000"),
        ({"order": 6, "degree": 4}, "too short"),
        ({"order": 6, "degree": 4, "method": "likelihood"}, "the limit is 100"),
        ({"order": 3, "delay": 10**12}, "too short"),
        ({"basis": "rbf", "size": 199}, "too short"),
        ({"basis": "local_linear", "size": 400}, "too short"),
        ({"basis": "rbf", "degree": 2}, "does not apply"),
        ({"basis": "local_linear", "method": "likelihood"}, "does not apply"),
        ({"basis": "spline"}, "unknown"),
        ({"order": 0}, "whole number"),
    ],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(nd.InputError, match=words):
        nd.fit_map(henon(300), **options)


@pytest.mark.parametrize("basis", [*BASES, "expar"])
@pytest.mark.parametrize("name", ["short", "binary", "sine", "ramp", "spike", "period two"])
def test_odd_data_give_a_finite_fit(basis, name):
    rng, t = np.random.default_rng(0), np.arange(200.0)
    y = {
        "short": rng.standard_normal(12),
        "binary": rng.integers(2, size=200),
        "sine": np.sin(0.3 * t),
        "ramp": t,
        "spike": rng.standard_normal(200) + 1e4 * (t == 90),
        "period two": t % 2,
    }[name]
    fit = nd.fit_expar(y) if basis == "expar" else nd.fit_map(y, basis=basis, max_order=2)
    assert np.isfinite([fit.log_likelihood, *fit.params.values()]).all()
    assert np.nanmean(fit.residuals**2) < 1.5 * np.var(y)
    assert np.isfinite(fit.model.forecast(y, 2).mean).all()
    assert fit.summary()
