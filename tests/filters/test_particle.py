"""The particle filter on hand-written models, against dense Gaussians and a plain twin."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from noisydyn.core.gaussian import square_root
from noisydyn.core.jit import jit
from noisydyn.filters import particle_kernel
from noisydyn.filters.particle import Problem, particle_filter, particle_smoother

A = np.array([[-0.3, 1.0], [-1.0, -0.5]])
KICKS = np.array([0.4, 0.9])
C = np.array([[1.0, 1.0], [0.0, 1.0]])


@jit(signature=particle_kernel.ADVANCE)
def linear(cloud, normals, t, h, params):
    size = cloud.shape[1]
    for p in range(size):
        x, v = cloud[0, p], cloud[1, p]
        cloud[0, p] = x + h * (-0.3 * x + v) + 0.4 * np.sqrt(h) * normals[p]
        cloud[1, p] = v + h * (-x - 0.5 * v) + 0.9 * np.sqrt(h) * normals[size + p]


@jit(signature=particle_kernel.OBSERVE)
def mixed(cloud, t, params, seen, noise):
    noise[0], noise[1] = params[0], params[1]
    for p in range(cloud.shape[1]):
        seen[0, p], seen[1, p] = cloud[0, p] + cloud[1, p], cloud[1, p]


@jit(signature=particle_kernel.ADVANCE)
def well(cloud, normals, t, h, params):
    for p in range(cloud.shape[1]):
        x = cloud[0, p]
        cloud[0, p] = x + h * (x - x**3) + (0.6 + 0.1 * x) * np.sqrt(h) * normals[p]


@jit(signature=particle_kernel.OBSERVE)
def bent(cloud, t, params, seen, noise):
    noise[0] = params[0]
    for p in range(cloud.shape[1]):
        seen[0, p] = cloud[0, p] + 0.2 * cloud[0, p] ** 2


def dense_case(noise, count=60):
    """A problem with gaps and uneven times, its log-density, and its states given all the data."""
    rng = np.random.default_rng(1)
    spans = np.append(0, rng.uniform(0.2, 0.8, count - 1))
    steps = np.ceil(spans / 0.1).astype(np.int64)
    loads, now = [], np.eye(2, 2 + 2 * steps.sum())
    column = 2
    for span, number in zip(spans, steps, strict=True):
        for _ in range(number):
            now = now + span / number * A @ now
            now[:, column : column + 2] = np.diag(KICKS) * np.sqrt(span / number)
            column += 2
        loads.append(now)
    states, seen = np.vstack(loads), np.vstack([C @ load for load in loads])
    levels = np.tile([noise, 0.5], count)
    y = seen @ rng.standard_normal(column) + levels * rng.standard_normal(2 * count)
    y[rng.random(2 * count) < 0.2] = y[40:50] = np.nan
    valid = ~np.isnan(y)
    spread = seen[valid] @ seen[valid].T + np.diag(levels[valid] ** 2)
    gain = np.linalg.solve(spread, seen[valid] @ states.T).T
    variances = np.diag(states @ states.T - gain @ seen[valid] @ states.T)
    data = y.reshape(-1, 2), np.cumsum(spans), steps
    problem = Problem(linear, mixed, 2, levels[:2] ** 2, *data, np.zeros(2), np.eye(2), 0.0)
    exact = stats.multivariate_normal(cov=spread).logpdf(y[valid])
    return problem, exact, (gain @ y[valid]).reshape(-1, 2), np.sqrt(variances).reshape(-1, 2)


def well_case(noise, count):
    rng, x, y = np.random.default_rng(2), np.ones((1, 1)), np.empty((count, 1))
    for row in y:
        for _ in range(8):
            well(x, rng.standard_normal(1), 0.0, 0.05, np.empty(0))
        row[:] = x[0] + 0.2 * x[0] ** 2 + noise * rng.standard_normal()
    clock = 0.4 * np.arange(1, count + 1), np.full(count, 8)
    return Problem(
        well, bent, 1, np.array([noise**2]), y, *clock, np.ones(1), np.zeros((1, 1)), 0.0
    )


def twin(problem, size, rng):
    """The bootstrap filter as the textbook has it, with fresh random numbers."""
    x, total = np.ones(size), 0.0
    for (value,) in problem.y:
        for normals in rng.standard_normal((8, size)):
            x = x + 0.05 * (x - x**3) + (0.6 + 0.1 * x) * np.sqrt(0.05) * normals
        weights = stats.norm.pdf(value, x + 0.2 * x**2, np.sqrt(problem.params[0]))
        total += np.log(weights.mean())
        x = rng.choice(x, size, p=weights / weights.sum())
    return total


def pooled(values):
    """The log of the mean likelihood, and its standard error."""
    ratios = np.exp(values - np.max(values))
    return special.logsumexp(values, b=1 / len(values)), stats.sem(ratios) / ratios.mean()


def runs(problem, size, count):
    return [np.nansum(particle_filter(problem, size, s).log_densities) for s in range(count)]


@pytest.mark.parametrize("noise", [1e-3, 0.05, 1.0])
def test_likelihood_is_that_of_the_dense_gaussian(noise):
    problem, exact, _, _ = dense_case(noise)
    value, error = pooled(runs(problem, 1000, 40))
    assert error < 0.1
    assert abs(value - exact) < 4 * error


@pytest.mark.parametrize("noise", [0.01, 1.0])
def test_smoother_is_that_of_the_dense_gaussian(noise):
    problem, _, means, stds = dense_case(noise)
    track = particle_smoother(problem, 20_000, 0)
    assert np.sqrt(np.mean(((track.smoothed_means - means) / stds) ** 2)) < 0.08
    found = np.sqrt(np.diagonal(track.smoothed_covariances, axis1=1, axis2=2))
    np.testing.assert_allclose(found, stds, rtol=0.2)


@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_guide_and_pool_agree_with_a_plain_bootstrap_filter(noise):
    problem, rng = well_case(noise, 40), np.random.default_rng(0)
    ours, theirs = (
        pooled(runs(problem, 1000, 20)),
        pooled([twin(problem, 8000, rng) for _ in range(10)]),
    )
    assert abs(ours[0] - theirs[0]) < 4 * np.hypot(ours[1], theirs[1]) < 0.5


def test_precise_observations_leave_most_particles_alive():
    survivors = particle_filter(well_case(0.003, 200), 500, 0).survivors
    assert np.median(survivors) > 300


@pytest.mark.parametrize("noise", [0.01, 0.4])
def test_transform_is_standard_normal_and_white(noise):
    scores = particle_smoother(well_case(noise, 1500), 1000, 0).scores[:, 0]
    assert stats.kstest(scores, "norm").pvalue > 0.01
    assert abs(np.corrcoef(scores[1:], scores[:-1])[0, 1]) < 0.08


def test_memory_grows_only_by_the_results():
    def peak(problem):
        tracemalloc.start()
        particle_filter(problem, 500, 0)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    long = well_case(0.3, 20_000)
    short = long._replace(y=long.y[:5000], times=long.times[:5000], steps=long.steps[:5000])
    peak(short)
    assert peak(long) - peak(short) < 64 * 15_000


def test_losing_every_particle_is_minus_infinity():
    problem = well_case(0.3, 10)._replace(mean=np.array([1e3]))
    densities = particle_filter(problem, 100, 0).log_densities
    assert densities[0] == -np.inf and np.isnan(densities[1:]).all()


def test_vector_exponential_is_accurate_where_weights_count():
    x = np.linspace(-12, 0, 50)
    found = [particle_kernel._exp.py_func(each) for each in x]
    np.testing.assert_allclose(found, np.exp(x), rtol=1e-6)
    assert particle_kernel._exp.py_func(np.nan) == 0


def test_square_root_takes_singular_matrices_in_mixed_units():
    factor = np.array([[1e-9, 0], [1e6, 2e6], [0, 0]])
    root = square_root(factor @ factor.T)
    np.testing.assert_allclose(root @ root.T, factor @ factor.T, rtol=1e-10)
