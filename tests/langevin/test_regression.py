import tracemalloc

import numpy as np
import pytest

import noisydyn as nd
from benchmarks.langevin import DT, WELLS, central, errors, simulate
from noisydyn.langevin.selector import pick

X, _ = simulate(WELLS, 20_000, 0)
TWINS = {
    "epanechnikov": lambda u: np.where(abs(u) < 1, 1 - u**2, 0),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "quartic": lambda u: np.where(abs(u) < 1, (1 - u**2) ** 2, 0),
    "triangular": lambda u: np.where(abs(u) < 1, 1 - abs(u), 0),
    "uniform": lambda u: np.where(abs(u) < 1, 1.0, 0),
}


@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize("kernel", TWINS)
def test_kernel_regression_is_nadaraya_watson(kernel, lag):
    model = nd.fit_drift_diffusion(X, "kernel", (0.4, 0.25), kernel=kernel, lag=lag, dt=DT).model
    at, steps = central(X), X[lag:] - X[:-lag]
    wide, narrow = (TWINS[kernel]((at[:, None] - X[:-lag]) / h) for h in (0.4, 0.25))
    slack = 15 if kernel == "uniform" else 1  # its edge falls between two nodes
    drift, diffusion = wide @ steps / wide.sum(1), narrow @ steps**2 / narrow.sum(1) / 2
    np.testing.assert_allclose(model.drift(at), drift / (lag * DT), atol=0.005 * slack)
    np.testing.assert_allclose(model.diffusion(at), diffusion / (lag * DT), rtol=0.001 * slack)


def test_local_linear_is_a_weighted_line():
    model = nd.fit_drift_diffusion(X, "local_linear", 0.5, dt=DT).model
    for at in (-1.4, 0.2, 1.3):
        weights = np.sqrt(TWINS["epanechnikov"]((X[:-1] - at) / 0.5))
        expected = np.polyfit(X[:-1] - at, np.diff(X) / DT, 1, w=weights)[1]
        assert model.drift(at) == pytest.approx(expected, abs=0.01)


def test_histogram_is_the_mean_in_each_bin():
    model = nd.fit_drift_diffusion(X, bins=13, dt=DT).model
    edges = np.linspace(X.min(), X.max(), 14)
    counts, sums, squares = (
        np.histogram(X[:-1], edges, weights=np.diff(X) ** k)[0] for k in range(3)
    )
    for at in (edges[:-1] + 1e-6, edges[1:] - 1e-6):
        np.testing.assert_allclose(model.drift(at), sums / counts / DT)
        np.testing.assert_allclose(model.diffusion(at), squares / counts / (2 * DT))


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_finds_the_least_leave_one_out_error(seed):
    x, _ = simulate(WELLS, 1500, seed, dt=0.1)
    fit = nd.fit_drift_diffusion(x, "kernel", kernel="gaussian")
    inner = (x[:-1] > np.quantile(x, 0.01)) & (x[:-1] < np.quantile(x, 0.99))

    def error(width, response):
        weights = TWINS["gaussian"]((x[:-1, None] - x[:-1]) / width) - np.eye(len(x) - 1)
        return np.mean((response[inner] - weights[inner] @ response / weights[inner].sum(1)) ** 2)

    for name, response in ("drift", np.diff(x)), ("diffusion", np.diff(x) ** 2):
        least = min(error(width, response) for width in np.geomspace(0.07, 3, 12))
        assert error(fit.bandwidth[name], response) < least * 1.001


@pytest.mark.parametrize("method", ["histogram", "kernel", "local_linear"])
@pytest.mark.parametrize("selector", ["cv", "simulation"])
def test_selectors_give_usable_estimates(method, selector):
    x, _ = simulate(WELLS, 100_000, 1)
    drift, diffusion = errors(nd.fit_drift_diffusion(x, method, selector, dt=DT), WELLS, x)
    assert drift < 0.6
    assert diffusion < 0.1


def test_the_simulation_selectors_rule():
    assert pick(np.array([5, 3, 4, 1, 2.0])) == (1, "first local minimum")
    assert pick(np.array([9, 5, 2, 1.5, 1.2, 1])) == (2, "knee")


def test_descriptors_are_least_squares_figures():
    params = nd.fit_drift_diffusion(X, "kernel", dt=DT).params
    assert params["drift_slope"] == pytest.approx(np.polyfit(X[:-1], np.diff(X) / DT, 1)[0])
    assert params["mean_diffusion"] == pytest.approx(np.mean(np.diff(X) ** 2) / (2 * DT))


@pytest.mark.parametrize("method", ["auto", "histogram", "kernel", "local_linear"])
def test_memory_stays_below_twice_the_input(method):
    x = simulate(WELLS, 10**6, 0)[0]
    nd.fit_drift_diffusion(X, method)
    tracemalloc.start()
    nd.fit_drift_diffusion(x, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * x.nbytes
