"""The model under its three filters, against the exact Kalman filter and simulated truth."""

import pickle

import numpy as np
import pytest
from scipy import linalg, stats

import noisydyn as nd
from benchmarks.sde import DAMPED, POL, record
from noisydyn.sde import SDE, FilterWarning

PARAMS = {"gamma": 0.4, "k": 2.0, "sigma": 1.0}
F = np.array([[0.0, 1.0], [-2.0, -0.4]])
STATIONARY = linalg.solve_continuous_lyapunov(F, -np.diag([0.0, 1.0]))


def exact(noise):
    A = linalg.expm(0.5 * F)
    return nd.StateSpace(A, STATIONARY - A @ STATIONARY @ A.T, [[1.0, 0.0]], noise**2, fs=2.0)


@pytest.fixture(scope="module")
def gappy():
    y = exact(0.2).simulate(400, seed=1)
    y[[0, 17, 399]] = y[100:120] = np.nan
    return y


@pytest.mark.parametrize("method", ["ekf", "ukf"])
def test_gaussian_filters_converge_to_kalmans_at_second_order(gappy, method):
    model, wanted = SDE(DAMPED, PARAMS, 0.2, dt=0.5, method=method), exact(0.2).log_densities(gappy)
    coarse, fine = (
        np.nanmax(abs(model.log_densities(gappy, substeps=k) - wanted)) for k in (32, 128)
    )
    assert coarse / fine == pytest.approx(16, rel=0.1)
    assert model.log_likelihood(gappy) == pytest.approx(np.nansum(wanted), abs=0.05)
    np.testing.assert_allclose(model.smooth(gappy), exact(0.2).smooth(gappy), atol=3e-3)


@pytest.mark.parametrize("noise", [0.0, 0.02, 0.2, 1.0])
def test_particles_agree_with_kalman_within_their_error(noise):
    y = exact(noise).simulate(200, seed=2)
    found = SDE(DAMPED, PARAMS, noise, dt=0.5, substeps=32).particle_likelihood(y, runs=16)
    assert abs(found.value - exact(noise).log_likelihood(y)) < 3.5 * found.error < 1.5


def test_monte_carlo_error_is_the_scatter_over_seeds():
    y, noise = record("van der Pol", 200, 0.3, 0)
    model = SDE(POL, {"mu": 3, "sigma": 1}, noise, dt=0.5, substeps=8, particles=400)
    values, errors = np.array([model.particle_likelihood(y, seed=s)[:2] for s in range(40)]).T
    assert values.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.35)


@pytest.mark.parametrize("method", ["ekf", "ukf", "particle"])
def test_uneven_unsorted_times_match_a_dense_gaussian(method):
    rng = np.random.default_rng(3)
    t = rng.uniform(0, 40, 50)
    lags = np.abs(t[:, None] - t)[..., None, None]
    dense = stats.multivariate_normal(
        cov=(linalg.expm(lags * F) @ STATIONARY)[..., 0, 0] + 0.04 * np.eye(50)
    )
    y, model = dense.rvs(random_state=rng), SDE(DAMPED, PARAMS, 0.2, dt=0.5, particles=20_000)
    found = model.log_likelihood(y, t=t, method=method)
    assert found == pytest.approx(dense.logpdf(y), abs=0.4 if method == "particle" else 0.03)
    order = np.argsort(t)
    smooth = model.smooth(y, t=t, method=method)
    np.testing.assert_array_equal(smooth[order], model.smooth(y[order], t=t[order], method=method))


def test_smoothed_hidden_state_is_closer_than_the_filtered_and_its_band_covers():
    model = SDE(POL, {"mu": 3, "sigma": 1}, 0.3, dt=0.5)
    truth, states = model.simulate(1000, states=True), model.states(model.simulate(1000))
    errors = states["v"] - truth[:, 1]
    assert errors.std() < (states.filtered[:, 1] - truth[:, 1]).std()
    assert 0.9 < np.mean(abs(errors) < 1.96 * states.smoothed_std[:, 1]) < 0.98


@pytest.mark.parametrize("method", ["ukf", "particle"])
def test_forecast_is_kalmans(gappy, method):
    found = SDE(DAMPED, PARAMS, 0.2, dt=0.5, method=method, particles=4000).forecast(gappy, 150)
    wanted = exact(0.2).forecast(gappy, 150)
    np.testing.assert_allclose(found.mean, wanted.mean, atol=0.06)
    np.testing.assert_allclose(found.std, wanted.std, rtol=0.06)
    np.testing.assert_allclose(found.upper, wanted.upper, atol=0.15)


def test_spectrum_drift_and_diffusion():
    model, f = SDE(DAMPED, PARAMS, 0.2, dt=0.5), np.linspace(0.02, 0.98, 30)
    np.testing.assert_allclose(model.spectrum(f), exact(0.2).spectrum(f), rtol=0.35)
    np.testing.assert_allclose(model.drift([[1.0, 2.0]]), [F @ [1, 2]])
    np.testing.assert_allclose(model.diffusion([1.0, 2.0]), [0, 0.5])


def test_known_initial_value_starts_the_filter_and_the_simulation():
    system = nd.System("x' = -x", process_noise={"x": 1.0})
    model = SDE(system, {"x(0)": 5.0}, 0.1, t0=-1.0, method="ukf")
    wanted = stats.norm.logpdf(2.0, 5 / np.e, np.sqrt((1 - np.e**-2) / 2 + 0.01))
    assert model.log_likelihood([2.0], t=[0.0]) == pytest.approx(wanted, abs=0.02)
    assert model.simulate(3, states=True)[0] == 5


def test_collapse_and_divergence_are_never_quiet():
    y, noise = record("van der Pol", 100, 0.2, 0)
    model = SDE(POL, {"mu": 3, "sigma": 1}, noise, dt=0.5)
    with pytest.warns(FilterWarning, match="diverged near"):
        assert model.log_likelihood(y, method="ekf", substeps=1) == -np.inf
    with pytest.raises(nd.InputError, match="diverged near"):
        model.smooth(y, method="ekf", substeps=1)
    y[50] = 30.0
    with pytest.warns(FilterWarning, match="collapsed .* t = 25"):
        model.log_likelihood(y, substeps=64)


def test_model_survives_saving_and_pickling(tmp_path):
    model = SDE(POL, {"mu": 3, "sigma": 1}, 0.3, dt=0.5)
    model.save(tmp_path / "model.json")
    for copy in (nd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.simulate(20), model.simulate(20))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: SDE(DAMPED, {"k": 1}), "no value for gamma"),
        (lambda: SDE(DAMPED, PARAMS, -1), "noise_std"),
        (lambda: SDE(nd.System("x' = -x"), {}), "fit_ode"),
        (lambda: SDE(DAMPED, PARAMS).simulate(), "either"),
        (lambda: SDE(DAMPED, PARAMS).log_likelihood([1.0, 2.0], steps=3), "substeps"),
        (lambda: SDE(DAMPED, PARAMS | {"gamma": -1}).simulate(5), r"x\(0\)"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(nd.InputError, match=words):
        call()
