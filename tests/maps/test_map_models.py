import dataclasses

import numpy as np
import pytest
from scipy.stats import norm

import noisydyn as nd
from benchmarks.maps import henon, logistic, polynomial
from noisydyn.maps import ExpAR, NetworkMap, PolynomialMap, kernels

NOISES = {"process_noise_std": 0.05, "noise_std": 0.1}
UNITS = np.array([[0.3, -0.2, 0.5, 0.8], [-1.0, 0.4, 0.1, 0.3]])
WEIGHTS = [0.1, 0.5, -0.3, 0.1, 0.7, -0.6]
LINEAR = np.array([0.1, 0.5, -0.3, 0.1])

# Each model beside its formula.
MODELS = [
    (
        PolynomialMap(
            powers=[[0, 0, 0], [2, 0, 1], [0, 1, 0]], coefficients=[0.2, -0.3, 0.5], **NOISES
        ),
        lambda p: 0.2 - 0.3 * p[0] ** 2 * p[2] + 0.5 * p[1],
    ),
    (
        NetworkMap(basis="rbf", units=UNITS, weights=WEIGHTS, **NOISES),
        lambda p: (
            LINEAR @ [1, *p] + np.exp(-UNITS[:, 3] * ((p - UNITS[:, :3]) ** 2).sum(1)) @ [0.7, -0.6]
        ),
    ),
    (
        NetworkMap(basis="sigmoid", units=UNITS, weights=WEIGHTS, **NOISES),
        lambda p: LINEAR @ [1, *p] + np.tanh(UNITS @ [*p, 1]) @ [0.7, -0.6],
    ),
    (
        ExpAR(
            phi=[0.5, -0.3, 0.1], pi=[[0.9, 0, -0.2], [0.1, 0.2, 0]], gamma=3.0, mean=0.2, **NOISES
        ),
        lambda p: (
            0.2
            + (p - 0.2)
            @ (
                [0.5, -0.3, 0.1]
                + ([0.9, 0, -0.2] + (p[0] - 0.2) * np.array([0.1, 0.2, 0]))
                * np.exp(-3 * (p[0] - 0.2) ** 2)
            )
        ),
    ),
]


def test_the_fast_exponential_is_exact_to_rounding():
    u = np.geomspace(1e-9, kernels.FADED, 500)
    np.testing.assert_allclose([kernels.decay(each) for each in u], np.exp(-u), atol=2e-14, rtol=0)


@pytest.mark.parametrize(("model", "formula"), MODELS)
def test_a_step_follows_the_formula(model, formula):
    past = np.random.default_rng(0).standard_normal((20, 3))
    np.testing.assert_allclose(model.step(past), [formula(row) for row in past], atol=1e-12)
    assert model.step(past[0]) == pytest.approx(formula(past[0]))


@pytest.mark.parametrize("model", [model for model, _ in MODELS])
def test_the_bank_is_the_shared_gaussian_filter(model):
    y = model.simulate(300)
    y[[50, 120, 121]] = np.nan
    run = model._filter(model._reduce(y), 3)
    (errors, variances), unit = model.prediction_errors(y), model._frame[1]
    np.testing.assert_allclose(errors[3:] / unit, run.errors[1:, 0], atol=1e-11)
    np.testing.assert_allclose(variances[3:] / unit**2, run.variances[1:, 0], rtol=1e-9)


@pytest.mark.parametrize("delay", [1, 2])
def test_a_linear_map_agrees_with_the_kalman_filter(delay):
    model = PolynomialMap(powers=np.eye(2), coefficients=[1.2, -0.6], delay=delay, **NOISES)
    A = np.eye(2 * delay, k=-1)
    A[0, [delay - 1, -1]] = 1.2, -0.6
    first = np.eye(2 * delay)[:1]
    exact = nd.StateSpace(A, 0.05**2 * first.T @ first, first, 0.1**2)
    y = exact.simulate(401)
    y[[200, 399]] = np.nan
    np.testing.assert_allclose(
        model.log_densities(y)[100:], exact.log_densities(y)[100:], atol=1e-7
    )
    np.testing.assert_allclose(model.smooth(y)[100:], exact.smooth(y)[100:], atol=1e-7)
    ours, theirs = model.forecast(y, 9), exact.forecast(y, 9)
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-7)
    np.testing.assert_allclose(ours.std, theirs.std, rtol=0.08)
    np.testing.assert_allclose(ours.upper - ours.lower, theirs.upper - theirs.lower, rtol=0.12)
    frequencies = np.linspace(0.01, 0.49, 50)
    ratios = model.spectrum(frequencies) / exact.spectrum(frequencies)
    assert ratios.mean() == pytest.approx(1, abs=0.05)
    assert ratios.std() < 0.2


def grid_log_densities(y, process, noise):
    """The logistic map's exact filter, on a fine grid."""
    x = np.linspace(0, 1.1, 700)
    step = norm.pdf(x[:, None], 3.7 * x * (1 - x), process) * (x[1] - x[0])
    belief, densities = norm.pdf(x, y[0], noise), [np.nan]
    for value in y[1:]:
        belief = step @ (belief / belief.sum()) * norm.pdf(value, x, noise)
        densities.append(np.log(belief.sum()))
    return np.array(densities)


def test_slices_give_the_exact_likelihood_where_one_gaussian_does_not():
    y, model = logistic(400, 0.3), polynomial("logistic", kicked=True)
    exact = grid_log_densities(y, 0.01, 0.06)
    one, nine = (
        dataclasses.replace(model, noise_std=0.06, slices=k).log_densities(y) - exact
        for k in (1, 9)
    )
    assert np.std(nine[10:]) < 0.05 < 0.2 < np.std(one[10:])


@pytest.mark.parametrize("lag", [1, 2])
def test_slices_leave_a_linear_map_nearly_as_it_is(lag):
    model = PolynomialMap(powers=np.eye(2), coefficients=[1.2, -0.6], delay=2, **NOISES)
    cut = dataclasses.replace(model, slices=9, sliced_lag=lag)
    y = model.simulate(401)
    y[[50, 52, 399]] = y[200:220] = np.nan
    np.testing.assert_allclose(cut.log_densities(y), model.log_densities(y), atol=0.05)
    ours, exact = cut.forecast(y, 6), model.forecast(y, 6)
    np.testing.assert_allclose(ours.mean, exact.mean, atol=0.005)
    np.testing.assert_allclose(ours.std, exact.std, rtol=0.05)


def test_slices_find_the_state_again_after_a_jump():
    model = dataclasses.replace(polynomial("Hénon", kicked=False), noise_std=0.015, slices=9)
    later = henon(200, 0.02, seed=1)
    joined = model.log_densities(np.append(henon(200, 0.02), later))
    assert joined[206:].sum() == pytest.approx(model.log_densities(later)[6:].sum(), abs=3)


def test_without_observation_noise_the_density_is_a_regression():
    model, formula = MODELS[0]
    model = dataclasses.replace(model, noise_std=0.0)
    y = model.simulate(30)
    expected = [norm.logpdf(y[t], formula(y[t - 3 : t][::-1]), 0.05) for t in range(3, 30)]
    np.testing.assert_allclose(model.log_densities(y), [np.nan] * 3 + expected)
    assert model.forecast(y, 1).mean[0] == pytest.approx(formula(y[::-1][:3]))


def test_smoothing_removes_noise_across_blocks_and_gaps():
    clean, y = henon(270_000, 0.0), henon(270_000, 0.1)
    y[1000:1100] = np.nan
    smoothed = nd.fit_map(y[2000:4000], 2, degree=2).model.smooth(y)
    assert np.isfinite(smoothed).all()
    for part in (slice(1200, 5000), slice(261_000, 263_000), slice(-2000, None)):
        assert np.std((smoothed - clean)[part]) < 0.5 * np.std((y - clean)[part])


def test_a_map_that_diverges_says_so():
    fit = nd.fit_map(henon(2000, 0.3), 2, degree=2, method="least_squares")
    assert not fit.bounded
    assert "the map diverges" in fit.summary()
    with pytest.raises(nd.InputError, match="diverges"):
        fit.model.simulate(5000)
    again = fit.model.simulate(5000, clip=True)
    assert np.abs(again).max() < 2.1 * np.abs(fit.signal.values).max()
    assert again.std() == pytest.approx(fit.signal.values.std(), rel=0.3)


def test_a_free_run_has_the_data_s_spectrum():
    _, data, model = nd.fit_map(henon(4000)).spectra
    assert np.std(np.log(model / data)) < 0.45 < np.std(np.log(data))


@pytest.mark.parametrize(
    "call",
    [
        lambda: MODELS[0][0].step([1.0]),
        lambda: MODELS[0][0].forecast([1.0, 2.0], 3),
        lambda: MODELS[0][0].log_likelihood([1.0, 2.0]),
        lambda: ExpAR(phi=[0.5], pi=[0.1, 0.2], gamma=1.0),
        lambda: ExpAR(phi=[0.5], pi=[0.1], gamma=1.0).log_densities([1.0, 2.0]),
        lambda: dataclasses.replace(MODELS[0][0], slices=0),
        lambda: dataclasses.replace(MODELS[0][0], sliced_lag=4).log_densities(np.ones(9)),
        lambda: PolynomialMap(powers=[[-1]], coefficients=[1.0]),
        lambda: NetworkMap(basis="rbf", units=UNITS, weights=[1.0]),
    ],
)
def test_bad_models_and_calls_are_refused(call):
    with pytest.raises(nd.InputError):
        call()
