import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import noisydyn as nd

T = np.arange(1000) / 100
NOISE = np.random.default_rng(0).standard_normal(len(T))


def ring(t, frequency, time, amplitude, phase, level=0.0):
    return level + amplitude * np.exp(-t / time) * np.cos(2 * np.pi * frequency * t + phase)


def test_estimates_and_errors_equal_scipys():
    truth = (5, 2, 3, 0.7, 10)
    y = ring(T, *truth) + 0.4 * NOISE
    y[100:130] = np.nan
    fit, (best, spread) = (
        nd.fit_damped_sinusoids(y, fs=100),
        curve_fit(ring, T, y, truth, nan_policy="omit"),
    )
    names = ["frequency_1", "relaxation_time_1", "amplitude_1", "phase_1", "mean"]
    np.testing.assert_allclose([fit.params[name] for name in names], best, rtol=1e-3)
    np.testing.assert_allclose(
        [fit.stderr[name] for name in names], spread.diagonal() ** 0.5, rtol=1e-2
    )
    assert fit.modes[0].rms == pytest.approx(np.std(ring(T, *best)), rel=0.02)
    assert fit.model.forecast(y, 3).mean == pytest.approx(ring(10 + T[:3], *best), abs=1e-3)


def test_close_tones_and_a_decay_are_told_apart():
    y = ring(T, 5, 2, 2, 0) + ring(T, 5.3, 3, 1, 1) + ring(T, 0, 0.5, 3, 0) + 0.1 * NOISE
    fit = nd.fit_damped_sinusoids(y, fs=100)
    found = sorted((mode.frequency, mode.relaxation_time) for mode in fit.modes)
    np.testing.assert_allclose(found, [(0, 0.5), (5, 2), (5.3, 3)], rtol=0.1)
    assert fit.order == 5


@pytest.mark.parametrize("noise", [0, 0.5])
def test_an_undamped_tone_has_only_a_lower_bound(noise):
    fit = nd.fit_damped_sinusoids(ring(T, 5.03, np.inf, 1, 0) + noise * NOISE, fs=100)
    (mode,) = fit.modes
    assert fit.converged
    assert mode.frequency == pytest.approx(5.03, abs=0.005)
    assert mode.relaxation_interval[0] > 10
    assert mode.relaxation_interval[1] == np.inf


def test_growth_is_reported_as_such():
    fit = nd.fit_damped_sinusoids(ring(T, 5, -4, 1, 0) + 0.5 * NOISE, fs=100)
    assert fit.modes[0].relaxation_time == pytest.approx(-4, rel=0.05)
    assert "grows" in fit.notes[0]


def test_white_noise_has_no_term():
    assert nd.fit_damped_sinusoids(NOISE).modes == ()


@given(st.integers(-100, 100), st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_units_and_offset_do_not_matter(power, offset, fs):
    y = ring(T, 5, 2, 3, 0.7) + NOISE
    (mode,) = nd.fit_damped_sinusoids(y).modes
    (moved,) = nd.fit_damped_sinusoids(10.0**power * (y + offset), fs=fs).modes
    assert moved.relaxation_time * fs == pytest.approx(mode.relaxation_time, rel=1e-6)
    assert moved.rms / 10.0**power == pytest.approx(mode.rms, rel=1e-6)


@pytest.mark.parametrize("n", [12_000, 200_000])
def test_a_long_record_without_noise_converges(n):
    t = np.arange(n)
    fit = nd.fit_damped_sinusoids(np.exp(-t / n) * np.cos(2.9 * t) + 0.3 * np.cos(1.3 * t + 1))
    assert fit.converged
    assert [2 * np.pi * mode.frequency for mode in fit.modes] == pytest.approx(
        [2.9, 1.3], abs=1e-10
    )
