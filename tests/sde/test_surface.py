"""The climb on noisy functions whose top and curvature are known."""

import numpy as np
import pytest

from noisydyn.sde.surface import climb, unskewed

INFORMATION = np.array([[900.0, 500, 0], [500, 900, 200], [0, 200, 2500]])
OPEN = np.full(3, -np.inf), np.full(3, np.inf)


def climbed(seed, first, bounds=OPEN, noise=1.0):
    rng = np.random.default_rng(seed)

    def evaluate(points):
        values = -np.einsum("ij,jk,ik->i", points, INFORMATION, points) / 2
        return values + noise * rng.standard_normal(len(points)), np.full(len(points), noise**2)

    return climb(evaluate, np.array([0.5, -0.3, 0.4]), first, bounds, noise, rng)


@pytest.mark.parametrize("wrong", [1 / 30, 1, 30])
def test_top_and_standard_errors_from_a_wrong_first_curvature(wrong):
    summits = [climbed(seed, wrong * 1000 * np.eye(3)) for seed in range(30)]
    distances = [np.sqrt(each.x @ INFORMATION @ each.x / 3) for each in summits]
    assert max(distances) < 0.5
    assert np.mean(distances) < 1.3 * np.mean([each.error for each in summits])
    variances = np.array([np.diag(np.linalg.inv(each.information)) for each in summits])
    ratios = np.sqrt(variances / np.diag(np.linalg.inv(INFORMATION)))
    assert abs(ratios.mean() - 1) < 0.05 and ratios.std() < 0.12


def test_a_skewed_top_is_found_on_a_narrower_sphere():
    """The likelihood of a variance from 80 values, whose top is at x = 0."""
    rng, bounds = np.random.default_rng(0), (np.array([-0.95]), np.array([np.inf]))

    def evaluate(points):
        variance = 1 + np.ravel(points)
        values = -40 * (np.log(variance) + 1 / variance) + 0.3 * rng.standard_normal(len(points))
        return values, np.full(len(points), 0.09)

    wide = [climb(evaluate, np.zeros(1), 40 * np.eye(1), bounds, 0.3, rng) for _ in range(100)]
    narrow = [unskewed(evaluate, each, bounds, rng) for each in wide]
    before, after = (np.mean([each.x for each in found]) for found in (wide, narrow))
    assert before > 0.025 and abs(after) < before / 2


def test_a_sphere_that_was_widened_over_a_cliff_is_narrowed_again():
    rng = np.random.default_rng(0)

    def evaluate(points):
        x, y, z = np.transpose(points)
        values = -450 * x**2 - (y - 6) ** 2 / 4 - z**2 / 8 - 1e6 * (abs(z) - 2.5).clip(0) ** 2
        return values + 0.3 * rng.standard_normal(len(x)), np.full(len(x), 0.09)

    for _ in range(10):
        summit = climb(evaluate, np.zeros(3), np.diag([900, 0.5, 0.25]), OPEN, 0.3, rng)
        assert summit.error < 0.5 and summit.information[0, 0] == pytest.approx(900, rel=0.5)


def test_bound_holds():
    summit = climbed(0, INFORMATION, (np.array([0.1, -9, -9]), OPEN[1]))
    rest = -np.linalg.solve(INFORMATION[1:, 1:], INFORMATION[1:, 0] * 0.1)
    np.testing.assert_allclose(summit.x, [0.1, *rest], atol=0.015)


def test_function_without_values_has_no_top():
    def evaluate(points):
        return np.full(len(points), -np.inf), np.full(len(points), np.inf)

    summit = climb(evaluate, np.zeros(3), INFORMATION, OPEN, 1.0, np.random.default_rng(0))
    assert summit.error == np.inf
