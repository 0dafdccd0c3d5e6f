import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import multivariate_normal

from noisydyn.filters import grid

NODES = np.arange(161.0)
MIDDLE, RATE, D2 = 80.0, 0.08, 12.0


def linear(rate=RATE, diffusion=D2, slopes=()):
    return grid.transition(-rate * (NODES - MIDDLE), np.full(len(NODES), diffusion), *slopes)


def gaussian_record(noise, n=300):
    """An Ornstein–Uhlenbeck record with gaps, and the state's covariance."""
    covariance = D2 / RATE * np.exp(-RATE * abs(np.arange(n) - np.arange(n)[:, None]))
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal(np.full(n, MIDDLE), covariance + noise * np.eye(n))
    y[[60, 100, 101, 102]] = np.nan
    return y, covariance


def test_transition_is_the_generators_exponential():
    drift, diffusion = np.sin(NODES / 9) / 4, 3 + np.cos(NODES / 14)
    generator = np.diag((diffusion + drift / 2)[:-1], 1) + np.diag((diffusion - drift / 2)[1:], -1)
    dense = expm(generator - np.diag(generator.sum(axis=1)))
    band = grid.transition(drift, diffusion).matrix
    reach = band.shape[1] // 2
    padded = np.pad(dense, ((0, 0), (reach, reach)))
    expected = [row[i : i + 2 * reach + 1] for i, row in enumerate(padded)]
    np.testing.assert_allclose(band, expected, atol=1e-5)


def test_huge_coefficients_saturate():
    matrix = linear(rate=1e6, diffusion=1e9).matrix
    np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-6)
    assert matrix.min() >= 0


@pytest.mark.parametrize("noise", [0.0, 0.3, 4.0, 60.0])
def test_filter_and_smoother_match_a_dense_gaussian(noise):
    y, covariance = gaussian_record(noise)
    seen = np.flatnonzero(~np.isnan(y))
    observed = (covariance + noise * np.eye(len(y)))[np.ix_(seen, seen)]
    whole, head = (
        multivariate_normal(np.full(k, MIDDLE), observed[:k, :k]).logpdf(y[seen[:k]])
        for k in (len(seen), 30)
    )
    filtered = grid.run_filter(y, linear(), noise, 16)
    assert np.nansum(filtered.log_densities[30:]) == pytest.approx(whole - head, abs=0.4)
    expected = MIDDLE + covariance[:, seen] @ np.linalg.solve(observed, y[seen] - MIDDLE)
    np.testing.assert_allclose(grid.smooth(y, linear(), noise)[30:], expected[30:], atol=0.2)


@pytest.mark.parametrize("noise", [0.1, 30.0])
def test_gradient_matches_finite_differences(noise):
    y, _ = gaussian_record(noise)
    slopes = np.zeros((2, len(NODES), grid.PARAMETERS))
    slopes[0, :, 0], slopes[1, :, 1] = MIDDLE - NODES, 1
    gradient = grid.score(y, linear(slopes=slopes), noise, 16)[1]

    def value(rate, diffusion, variance):
        return np.nansum(grid.run_filter(y, linear(rate, diffusion), variance, 16).log_densities)

    at = np.array([RATE, D2, noise])
    expected = [(value(*at + h) - value(*at - h)) / (2 * h.sum()) for h in np.diag(at * 1e-2)]
    np.testing.assert_allclose(gradient[[0, 1, -1]], expected, rtol=0.02)


def test_pieces_join_without_a_seam(monkeypatch):
    y, _ = gaussian_record(30.0, 900)
    y[:20] = np.nan
    step = linear(slopes=np.ones((2, len(NODES), grid.PARAMETERS)) / 10)

    def results():
        filtered = grid.run_filter(y, step, 30.0, 16)
        return *filtered, *grid.score(y, step, 30.0, 16), grid.smooth(y, step, 30.0)

    whole = results()
    monkeypatch.setattr(grid, "_PIECE", 101)
    monkeypatch.setattr(grid, "_KEPT", 1)
    for joined, expected in zip(results(), whole, strict=True):
        np.testing.assert_allclose(joined, expected, rtol=1e-4, atol=1e-9)


def test_a_long_gap_starts_afresh_and_a_wild_sample_is_survived():
    y, _ = gaussian_record(1.0)
    y[150:170], y[250] = np.nan, 1e12
    logs = grid.run_filter(y, linear(), 1.0, 16).log_densities
    assert np.isnan(logs[[0, 170]]).all()
    assert np.isfinite(logs[[103, 171]]).all()
    assert logs[250] < -15
    assert logs[255:].min() > -9
