import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import lsq_linear

from noisydyn.fitting import shooting, shooting_kernels


def linear_problem(count, growth, seed=0, n=2, q=3, each=4):
    """Segments that are linear in their nodes and in θ, and the same as dense matrices."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((count * each, n + q + 1))
    links = rng.standard_normal((count, n, n + q + 1))
    links[:, :, :n] += np.diag([growth, 0])

    def sweep(nodes, theta):
        point = np.column_stack([nodes, np.tile([*theta, 1], (count, 1))])
        now_rows, now_links = rows.copy(), links.copy()
        now_rows[:, -1] = np.sum(rows * np.repeat(point, each, axis=0), axis=1)
        now_links[:, :, -1] = np.einsum("kij,kj->ki", links, point)
        return shooting.Sweep(now_rows[:, -1] @ now_rows[:, -1] / 2, now_rows, now_links)

    data, ties = (
        np.zeros((count * each, count * n + q + 1)),
        np.zeros((count * n, count * n + q + 1)),
    )
    for k in range(count):
        columns = [*range(k * n, k * n + n), *range(-q - 1, 0)]
        data[k * each : (k + 1) * each, columns] = rows[k * each : (k + 1) * each]
        ties[k * n : k * n + n, columns] = links[k]
    ties = (ties - np.eye(*ties.shape, n))[:-n]
    joined, free = np.arange(count) < count - 1, np.full(q, np.inf)
    segments = shooting.Segments(
        sweep, each * np.arange(count + 1), joined, np.ones(n), -free, free
    )
    return segments, data, ties


@pytest.mark.parametrize("growth", [0.0, 1e3], ids=["mild", "growing by 1e120"])
def test_solution_and_covariance_match_a_dense_solve(growth):
    segments, data, ties = linear_problem(40, growth)
    basis, feasible = null_space(ties[:, :-1]), np.linalg.lstsq(ties[:, :-1], -ties[:, -1])[0]
    reduced = data[:, :-1] @ basis
    expected = feasible - basis @ np.linalg.lstsq(reduced, data @ [*feasible, 1])[0]
    covariance = basis @ np.linalg.inv(reduced.T @ reduced) @ basis.T
    found = shooting.solve(segments, np.zeros((40, 2)), np.zeros(3), tolerance=1e-12)
    assert found.converged
    assert np.append(found.nodes, found.theta) == pytest.approx(expected, abs=1e-6)
    spread = shooting.uncertainty(segments, found.nodes, found.sweep)
    kept = [34, 35, -3, -2, -1]
    assert spread.joint()[17] == pytest.approx(covariance[np.ix_(kept, kept)], rel=1e-4, abs=1e-10)
    assert not spread.flat.any()


@pytest.mark.parametrize("seed", range(20))
def test_the_bounded_step_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    reduced = np.linalg.qr(rng.standard_normal((9, 7)))[1][:6].copy()
    lower, upper = -rng.random(6) * (rng.random(6) < 0.7), 0.01 + rng.random(6) / 2
    expected = lsq_linear(reduced[:, :6], -reduced[:, 6], (lower, upper), "bvls", 1e-14).x
    assert shooting_kernels.bounded_step(reduced, lower, upper) == pytest.approx(expected, abs=1e-9)


def test_a_problem_that_stops_running_ends_unconverged():
    segments = linear_problem(5, 0.0)[0]
    start = np.zeros((5, 2)), np.zeros(3)
    first = [segments.sweep(*start)]
    once = segments._replace(sweep=lambda nodes, theta: first.pop() if first else None)
    assert not shooting.solve(once, *start).converged
    assert shooting.solve(once, *start).sweep is None
