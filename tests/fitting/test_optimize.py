import numpy as np
import pytest
from scipy.optimize import lsq_linear

from noisydyn.fitting.errors import covariance, propagate
from noisydyn.fitting.optimize import maximize, prediction_score

Y = 3 + 2 * np.random.default_rng(0).standard_normal(400)


def gaussian(x):
    return prediction_score(lambda p: (Y - p[0], np.full(len(Y), np.exp(2 * p[1]))), x)


def test_a_gaussian_s_estimates_and_errors_are_the_textbook_s():
    optimum = maximize(gaussian, np.zeros(2))
    assert optimum.converged
    assert optimum.x == pytest.approx([Y.mean(), np.log(Y.std())], abs=2e-3)
    errors = propagate(
        lambda p: np.array([p[0], np.exp(p[1])]), optimum.x, covariance(optimum.information)
    )
    assert errors == pytest.approx(Y.std() / np.sqrt([400, 800]), rel=2e-3)


def test_an_optimum_on_a_bound_counts():
    optimum = maximize(gaussian, np.zeros(2), upper=np.array([1, np.inf]))
    assert optimum.converged
    assert optimum.x == pytest.approx([1, np.log(np.mean((Y - 1) ** 2)) / 2], abs=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_a_quadratic_in_a_box_has_scipy_s_optimum(seed):
    rng = np.random.default_rng(seed)
    A, b = 10 * rng.standard_normal((8, 6)).cumsum(axis=1), 10 * rng.standard_normal(8)

    def score(x):
        return -np.sum((A @ x - b) ** 2) / 2, A.T @ (b - A @ x), A.T @ A

    optimum = maximize(score, np.zeros(6), lower=0, upper=0.3)
    assert optimum.converged
    assert optimum.value == pytest.approx(-lsq_linear(A, b, (0, 0.3), "bvls").cost, abs=2e-4)


def test_an_unfinished_or_invalid_search_has_not_converged():
    assert not maximize(gaussian, np.zeros(2), iterations=1).converged
    assert not maximize(lambda x: (np.nan, x, np.eye(2)), np.zeros(2)).converged


def test_an_undetermined_direction_gets_a_huge_variance():
    assert covariance(np.ones((2, 2))).diagonal().min() > 1e8
