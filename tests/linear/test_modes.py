import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import noisydyn as nd
from benchmarks.linear import PERIOD, RELAXATION, oscillator, two_oscillators
from noisydyn.linear.modes import arrange, describe
from noisydyn.linear.wander import mark_wandering


def mode(frequency, rms=1.0, time=2.0, **more):
    return nd.Mode(frequency=frequency, relaxation_time=time, rms=rms, **more)


def test_a_sampled_spring_gives_back_its_mechanics():
    A = linalg.expm(np.array([[0, 1], [-400, -3]]) / 100)
    (found,) = nd.StateSpace(A, np.eye(2), [1, 0], 1, fs=100).modes
    assert (found.stiffness, found.damping) == pytest.approx((400, 3))
    assert (found.natural_frequency, found.damping_ratio) == pytest.approx((10 / np.pi, 0.075))
    assert found.sharp


def test_superposed_modes_keep_their_amplitudes_and_add_up():
    model = two_oscillators([0.5, 0, 2, 0], 1.0)
    found = [(each.period, each.relaxation_time, each.rms) for each in model.modes]
    np.testing.assert_allclose(found, [(12, 40, 2), (PERIOD, RELAXATION, 0.5)])
    y = model.simulate(500)
    np.testing.assert_allclose(model.components(y).sum(axis=0), model.smooth(y), atol=1e-8)


def test_a_repeated_pole_keeps_the_variance():
    model = nd.StateSpace([[0.9, 1], [0, 0.9]], np.eye(2), [1, 0], 1)
    assert sum(each.rms**2 for each in model.modes) == pytest.approx(
        model.state_covariance[0, 0], 1e-4
    )


def test_the_spectrum_is_one_sided_and_that_of_the_simulations():
    arma = nd.linear.ARMA([1.2, -0.5], [0.4], 4.0, fs=50)
    frequencies, density = nd.stats.welch(arma.simulate(400_000), 50, length=128)
    np.testing.assert_allclose(arma.spectrum(frequencies)[1:-2], density[1:-2], rtol=0.08)
    np.testing.assert_allclose(arma.state_space.spectrum(frequencies), arma.spectrum(frequencies))
    grid = np.linspace(0, 0.5, 20_001)
    assert np.trapezoid(oscillator().spectrum(grid), grid) == pytest.approx(1 + oscillator().R)


def test_a_fundamental_leads_its_stronger_harmonic():
    found = arrange([mode(10.02, 3), mode(7.3, 2), mode(5, 1), mode(0, 0.5), mode(15, 0.1)])
    expected = [(5, None), (10.02, 5), (7.3, None), (0, None), (15, 5)]
    assert [(each.frequency, each.harmonic_of) for each in found] == expected


def test_a_line_is_no_harmonic_of_a_broader_peak():
    assert arrange([mode(10, time=0.3), mode(60, 0.5, time=9)])[1].harmonic_of is None


def test_the_relaxation_interval_is_asymmetric_or_a_bound():
    low, high = mode(5, relaxation_time_stderr=0.4).relaxation_interval
    assert 0 < 2 - low < high - 2 < np.inf
    bounded = mode(5, relaxation_time_stderr=2)
    assert bounded.to_dict()["relaxation_interval"][1] is None
    assert "at least" in describe(bounded, nd.Signal([1, 2], 100))


def test_wandering_is_told_from_damping():
    damped, wandering = [], []
    for seed in range(40):
        model = oscillator()
        damped.append(mark_wandering(model.modes, model.simulate(8000, seed=seed), 1)[0].wandering)
        steps = 2 * np.pi / PERIOD + np.random.default_rng(seed).normal(
            0, (2 / RELAXATION) ** 0.5, 8000
        )
        wandering.append(mark_wandering(model.modes, np.cos(steps.cumsum()), 1)[0].wandering)
    assert sum(damped) <= 3
    assert sum(wandering) >= 38


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1.0, 1, 1, 1), "unit circle"),
        ((np.eye(2) / 2, np.eye(3), [1, 0], 1), "Q has shape"),
        ((0.5, -1, 1, 1), "Q is no covariance"),
        ((0.5, 1, 1, -1), "R is no covariance"),
        ((0.5, 1, [1, 2], 1), "C has shape"),
        ((np.nan, 1, 1, 1), "finite"),
    ],
)
def test_a_bad_model_is_refused(arguments, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.StateSpace(*arguments)


@given(st.floats(-0.999, 0.999), st.floats(1e-9, 1e9), st.integers(0, 99))
def test_a_saved_model_simulates_alike(tmp_path, pole, noise, seed):
    model = nd.StateSpace(pole, 1, [[1], [2]], noise, 30, [1, 2])
    model.save(tmp_path / "model.json")
    assert np.array_equal(
        nd.load(tmp_path / "model.json").simulate(9, seed=seed), model.simulate(9, seed=seed)
    )
