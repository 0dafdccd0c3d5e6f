import numpy as np
import pytest
from scipy.stats import multivariate_normal

from noisydyn.core.jit import jit
from noisydyn.filters import gaussian
from noisydyn.filters.gaussian import EXTENDED, UNSCENTED, gaussian_filter, gaussian_smoother


@jit(signature=gaussian.TRANSITION)
def linear_step(points, t, h, params, moved, noise):
    n = len(points)
    for i in range(n):
        for m in range(points.shape[1]):
            moved[i, m] = points[i, m]
            for j in range(n):
                moved[i, m] += h * params[i * n + j] * points[j, m]
    noise[n - 1, n - 1] = h


@jit(signature=gaussian.OBSERVE)
def linear_view(points, t, params, seen, noise):
    for m in range(points.shape[1]):
        seen[0, m], seen[1, m] = points[0, m], points[0, m] - 2 * points[-1, m]
    noise[0], noise[1] = 0.3, 0.1


@jit(signature=gaussian.TRANSITION)
def square_step(points, t, h, params, moved, noise):
    for m in range(points.shape[1]):
        moved[0, m] = points[0, m] ** 2
    noise[0, 0] = params[0] * points[0, 0]


@jit(signature=gaussian.OBSERVE)
def square_view(points, t, params, seen, noise):
    for m in range(points.shape[1]):
        seen[0, m] = points[0, m] ** 2
    noise[0] = 0.5


def dense(drift, times, steps, mean, covariance):
    """The joint Gaussian of the states at all times."""
    n = len(mean)
    loading, centres, loadings = np.linalg.cholesky(covariance + 1e-300 * np.eye(n)), [], []
    for span, count in zip(np.diff(times, prepend=0.0), steps, strict=True):
        for _ in range(count):
            matrix = np.eye(n) + span / count * drift
            kick = np.sqrt(span / count) * np.eye(n)[:, -1:]
            mean, loading = matrix @ mean, np.hstack([matrix @ loading, kick])
        centres.append(mean)
        loadings.append(loading)
    stacked = np.vstack([np.pad(e, [(0, 0), (0, loading.shape[1] - e.shape[1])]) for e in loadings])
    return np.concatenate(centres), stacked @ stacked.T


@pytest.mark.parametrize("reach", [EXTENDED, UNSCENTED])
@pytest.mark.parametrize(("n", "spread"), [(1, 1.0), (2, 1.0), (2, 0.0), (4, 1.0), (4, 0.0)])
def test_a_linear_model_matches_one_dense_gaussian(n, spread, reach, monkeypatch):
    monkeypatch.setattr(gaussian, "_BLOCK", 40)
    rng = np.random.default_rng(n)
    drift, mean = rng.normal(size=(n, n)) - np.eye(n), rng.normal(size=n)
    steps = np.array([0, 3, 1, 0, 2, 5, 1, 1, 4, 2, 1, 3])
    times = np.cumsum(rng.uniform(0.1, 0.4, 12) * (steps > 0))
    y = rng.normal(size=(12, 2))
    y[4], y[7, 0], y[8, 1] = np.nan, np.nan, np.nan
    model = linear_step, linear_view, drift.ravel()
    run = gaussian_filter(
        *model, y, times, steps, mean, spread * np.eye(n), start=0.0, reach=reach, keep=True
    )

    centre, joint = dense(drift, times, steps, mean, spread * np.eye(n))
    valid = ~np.isnan(y.ravel())
    view = np.kron(np.eye(12), [np.eye(n)[0], np.eye(n)[0] - 2 * np.eye(n)[-1]])[valid]
    total = view @ joint @ view.T + np.diag(np.tile([0.3, 0.1], 12)[valid])
    expected = multivariate_normal(view @ centre, total).logpdf(y.ravel()[valid])
    assert run.log_likelihood == pytest.approx(expected, rel=1e-9)
    assert np.array_equal(np.isnan(run.errors), np.isnan(y))

    gain = joint @ view.T @ np.linalg.inv(total)
    means, covariances = gaussian_smoother(run)
    smoothed = centre + gain @ (y.ravel()[valid] - view @ centre)
    blocks = np.einsum("titj->tij", (joint - gain @ view @ joint).reshape(12, n, 12, n))
    np.testing.assert_allclose(means.ravel(), smoothed, atol=1e-6)
    np.testing.assert_allclose(covariances, blocks, atol=1e-6)


def squares(y, steps, reach=UNSCENTED):
    record = np.array(y)[:, None], np.arange(1.0, len(y) + 1), np.array(steps)
    state = np.array([2.0]), np.array([[0.25]])
    model = square_step, square_view, np.array([0.1])
    return gaussian_filter(*model, *record, *state, start=0.0, reach=reach)


@pytest.mark.parametrize(
    ("reach", "mean", "variance"), [(UNSCENTED, 4.25, 4.125), (EXTENDED, 4, 4)]
)
def test_the_square_of_a_gaussian_has_its_known_moments(reach, mean, variance):
    moved = squares([np.nan], [1], reach)
    assert (moved.mean[0], moved.covariance[0, 0]) == pytest.approx((mean, variance + 0.2))
    seen = squares([5.0], [0], reach)
    assert (seen.errors[0, 0], seen.variances[0, 0]) == pytest.approx((5 - mean, variance + 0.5))


def test_divergence_is_no_quiet_number():
    run = squares([1.0, 1.0, 1.0], [0, 50, 1])
    assert run.log_likelihood == -np.inf
    assert np.isnan(run.errors[1:]).all()
    assert np.isnan(run.mean).all()
