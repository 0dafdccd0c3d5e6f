"""The filter and smoother against one dense Gaussian, and against the textbook recursion."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg, stats

import noisydyn as nd
from noisydyn.filters import kalman


def random_model(order, channels, seed=0):
    rng = np.random.default_rng(seed)
    A, root = rng.standard_normal((order, order)), rng.standard_normal((order, max(order - 1, 1)))
    A *= 0.8 / np.abs(np.linalg.eigvals(A)).max()
    noise = rng.standard_normal((channels, channels + 2))
    C, mean = rng.standard_normal((channels, order)), rng.standard_normal(channels)
    return nd.StateSpace(A, root @ root.T, C, noise @ noise.T, mean=mean)


def dense_covariances(model, n):
    """Of the signal and of the observations, with time as the slow index."""
    P = linalg.solve_discrete_lyapunov(model.A, model.Q)
    lags = [model.C @ np.linalg.matrix_power(model.A, k) @ P @ model.C.T for k in range(n)]
    signal = np.block(
        [[lags[s - t] if s >= t else lags[t - s].T for t in range(n)] for s in range(n)]
    )
    return signal, signal + np.kron(np.eye(n), model.R)


def textbook_log_likelihood(model, y):
    A, c = model.A, model.C[0]
    x, P, total = np.zeros(len(A)), linalg.solve_discrete_lyapunov(A, model.Q), 0.0
    for value in y:
        if not np.isnan(value):
            error, variance = value - model.mean - c @ x, c @ P @ c + model.R
            total -= (np.log(2 * np.pi * variance) + error**2 / variance) / 2
            gain = P @ c / variance
            x, P = x + gain * error, P - np.outer(gain, gain) * variance
        x, P = A @ x, A @ P @ A.T + model.Q
    return total


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("order", "channels"), [(1, 1), (2, 1), (5, 1), (40, 1), (1, 2), (4, 3)])
def test_against_a_dense_gaussian(order, channels, gaps, monkeypatch):
    monkeypatch.setattr(kalman, "BLOCK", 97)
    model, n, steps = random_model(order, channels), 160, 5
    y = model.simulate(n, seed=1)
    if gaps:
        y[:2] = y[70:75] = np.nan
        y.reshape(n, -1)[80:150, 0] = y.reshape(n, -1)[::50, -1] = np.nan
    signal, total = dense_covariances(model, n + steps)
    seen = np.flatnonzero(~np.isnan(y))
    centred, known = (y - model.mean).ravel()[seen], total[np.ix_(seen, seen)]
    exact = stats.multivariate_normal(cov=known).logpdf(centred)
    assert model.log_likelihood(y) == pytest.approx(exact, rel=1e-10)
    assert np.nansum(model.log_densities(y)) == pytest.approx(exact, rel=1e-10)
    assert np.array_equal(np.isnan(model.log_densities(y)), np.isnan(y))

    expected = (signal[:, seen] @ np.linalg.solve(known, centred)).reshape(-1, *y.shape[1:])
    forecast = model.forecast(y, steps)
    np.testing.assert_allclose(model.smooth(y), expected[:n] + model.mean, atol=1e-8)
    np.testing.assert_allclose(forecast.mean, expected[n:] + model.mean, atol=1e-8)
    variance = np.diag(total - total[:, seen] @ np.linalg.solve(known, total[seen]))
    np.testing.assert_allclose(forecast.std.ravel() ** 2, variance[y.size :], rtol=1e-8)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("noise", [0.0, 1.0, 1e6])
@pytest.mark.parametrize("radius", [0.5, 0.99, 0.9995])
def test_the_constant_gain_is_exact(radius, noise, gaps):
    A = [[2 * radius * np.cos(0.157), -(radius**2)], [1, 0]]
    model = nd.StateSpace(A, [[1, 0], [0, 0]], [[1, 0]], noise, mean=3.0)
    y = model.simulate(8000, seed=2)
    if gaps:
        y[5000:5200] = y[::1777] = np.nan
    assert model.log_likelihood(y) == pytest.approx(textbook_log_likelihood(model, y), rel=1e-10)


def test_the_likelihood_needs_no_memory_per_sample():
    model = random_model(2, 1)
    y = model.simulate(2_000_000)
    y.flags.writeable = False
    model.log_likelihood(y[:10])
    tracemalloc.start()
    model.log_likelihood(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 10
