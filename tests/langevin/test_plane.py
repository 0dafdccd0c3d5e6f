import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter

import noisydyn as nd

SLOPES = np.array([[-1.0, 2.0], [-1.5, -0.5]])
D2 = np.array([[0.5, 0.2], [0.2, 0.3]])
SPREAD = solve_continuous_lyapunov(SLOPES, -2 * D2)
POINTS = np.array([[0.0, 0.0], [0.5, 0.3], [-0.6, 0.4]])


def spiral(n, seed=0, dt=0.01):
    """A linear process in the plane, sampled exactly."""
    step = expm(SLOPES * dt)
    kicks = np.random.default_rng(seed).multivariate_normal(
        [0, 0], SPREAD - step @ SPREAD @ step.T, n
    )
    poles, modes = np.linalg.eig(step)
    parts = [
        lfilter([1], [1, -p], k)
        for p, k in zip(poles, np.linalg.solve(modes, kicks.T), strict=True)
    ]
    return (modes @ parts).real.T


@pytest.mark.parametrize("method", ["auto", "histogram", "kernel"])
def test_drift_vector_and_diffusion_matrix(method):
    fit = nd.fit_drift_diffusion(spiral(300_000), method, dt=0.01)
    slack = 0.5 if method == "histogram" else 0.25
    np.testing.assert_allclose(fit.model.drift(POINTS), POINTS @ SLOPES.T, atol=slack)
    np.testing.assert_allclose(fit.model.diffusion(POINTS), [D2] * 3, atol=0.03)
    assert np.isnan(fit.model.drift([9, 0])).all()
    assert np.isnan(fit.model.drift([fit.model.x[0], fit.model.y[-1]])).all()
    assert fit.residuals.shape == (300_000, 2)
    # A regression's D2 is the raw second moment, which holds the drift's square too.
    step = expm(SLOPES * 0.01)
    root = np.linalg.inv(np.linalg.cholesky(2 * SPREAD - step @ SPREAD - SPREAD @ step.T))
    expected = root @ (SPREAD - step @ SPREAD @ step.T) @ root.T
    np.testing.assert_allclose(np.cov(fit.standardized_residuals[1:].T), expected, atol=0.01)
    np.testing.assert_allclose(np.cov(fit.model.simulate(200_000).T), SPREAD, atol=0.1)
    assert (np.subtract(*fit.diffusion_band(POINTS)) < 0).all()


def test_kernel_regression_matches_its_plain_twin():
    y = spiral(20_000) * [1, 100]
    model = nd.fit_drift_diffusion(y, "kernel", (0.5, 40)).model
    weights = (1 - ((y[:-1] - [0.2, 30]) / [0.5, 40]) ** 2).clip(0).prod(axis=1)
    steps = np.diff(y, axis=0)
    np.testing.assert_allclose(model.drift([0.2, 30]), weights @ steps / weights.sum(), rtol=0.05)
    expected = steps.T * weights @ steps / weights.sum() / 2
    np.testing.assert_allclose(model.diffusion([0.2, 30]), expected, rtol=0.005)


def test_intervals_and_bands_cover():
    slopes, bands, alarms = [], [], []
    for seed in range(40):
        fit = nd.fit_drift_diffusion(spiral(20_000, seed), dt=0.01)
        for (i, j), true in np.ndenumerate(SLOPES):
            low, high = fit.interval(f"drift_slope_{i + 1}{j + 1}")
            slopes.append(low < true < high)
        lower, upper = fit.drift_band(POINTS)
        bands.append((lower < POINTS @ SLOPES.T) & (upper > POINTS @ SLOPES.T))
        alarms.append(fit.diagnostics["markov_p"] < 0.05)
    assert 0.89 < np.mean(slopes) < 0.99
    assert 0.89 < np.mean(bands) < 0.995
    assert np.mean(alarms) < 0.15


def test_trials_gaps_reports_and_saving(tmp_path):
    trials = [pd.DataFrame(spiral(3000, seed), columns=["x", "v"]) for seed in range(4)]
    trials[1].iloc[100:110, 0] = np.nan
    fit = nd.fit_drift_diffusion(trials, dt=0.01)
    assert fit.params["mean_diffusion_12"] == pytest.approx(0.2, abs=0.02)
    assert fit.observations == 2 * (12_000 - 4 - 11)
    assert "turns at" in fit.summary()
    assert len(fit.plot().axes) > 4
    fit.save(tmp_path / "fit.json")
    for again in nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert again.to_dict() == fit.to_dict()


def test_the_default_says_when_noise_biases_it():
    y = spiral(10_000)
    assert "biased" not in nd.fit_drift_diffusion(y).notes[0]
    noisy = nd.fit_drift_diffusion(y + 0.1 * np.random.default_rng(1).normal(size=y.shape))
    assert "biased" in noisy.notes[0]
    with pytest.raises(nd.InputError, match="one channel"):
        nd.fit_drift_diffusion(y, "likelihood")
