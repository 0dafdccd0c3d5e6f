"""Simulation with process noise, against moments and densities that are known."""

import numpy as np
import pytest
from scipy import stats

import noisydyn as nd
from noisydyn.equations import stochastic


def test_linear_oscillator_has_its_stationary_variances():
    system = nd.System("x' = v; v' = -c*v - k*x", process_noise={"v": "s"})
    params = {"c": 2.0, "k": 9.0, "s": 3.0, "x(0)": 0.0, "v(0)": 0.0}
    path = system.simulate(params, 2.0 * np.arange(20_000))
    np.testing.assert_allclose(path.var(axis=0), [9 / (2 * 2 * 9), 9 / (2 * 2)], rtol=0.04)


def test_double_well_has_boltzmanns_density():
    system = nd.System("x' = x - x^3", process_noise={"x": 1.0})
    path = system.simulate({"x(0)": 0.0}, 10.0 * np.arange(3000))
    grid = np.linspace(-3, 3, 2001)
    mass = np.cumsum(np.exp(grid**2 - grid**4 / 2))
    assert stats.kstest(path, lambda x: np.interp(x, grid, mass / mass[-1])).pvalue > 0.01


def test_state_dependent_noise_is_itos():
    system = nd.System("x' = r*x", process_noise={"x": "s*x"})
    rng, values = np.random.default_rng(0), {"r": 0.1, "s": 0.8}
    step = stochastic.choose_step(system, values, np.ones(1), np.ones(1), 0.0)
    ends = stochastic.paths(system, values, np.ones((1, 20_000)), np.ones(1), 0.0, step, rng)
    assert np.log(ends).mean() == pytest.approx(0.1 - 0.8**2 / 2, abs=0.02)
    assert np.log(ends).std() == pytest.approx(0.8, rel=0.02)


def test_square_root_noise_survives_zero():
    system = nd.System("x' = 1 - x", process_noise={"x": "2*sqrt(x)"})
    assert system.simulate({"x(0)": 1.0}, np.arange(10_000.0)).mean() == pytest.approx(1, abs=0.07)


def test_fast_forcing_shortens_the_step():
    system = nd.System("x' = cos(200*t)", process_noise={"x": 0.0})
    t = np.arange(6.0)
    np.testing.assert_allclose(system.simulate({"x(0)": 0.0}, t), np.sin(200 * t) / 200, atol=1e-5)


def test_blocks_of_normals_join_without_a_seam(monkeypatch):
    system = nd.System("x' = -x", process_noise={"x": 1.0})
    whole = system.simulate({"x(0)": 0.0}, np.arange(50.0))
    monkeypatch.setattr(stochastic, "_BLOCK", 6)
    np.testing.assert_array_equal(system.simulate({"x(0)": 0.0}, np.arange(50.0)), whole)


def test_explosion_and_endless_records_are_refused():
    system = nd.System("x' = x^2", process_noise={"x": 0.1})
    with pytest.raises(nd.InputError, match="diverges"):
        system.simulate({"x(0)": 1.0}, np.arange(5.0))
    with pytest.raises(nd.InputError, match="sub-steps"):
        stochastic.count_steps(np.array([1.0, 1e12]), 0.0, 0.1)
