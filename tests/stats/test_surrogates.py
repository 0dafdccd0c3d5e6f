import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks import systems


def rhythm(seed=0, n=1000):
    rng = np.random.default_rng(seed)
    return systems.noisy(systems.oscillator(rng, n), 0.3, rng)


def amplitudes(rows):
    return np.abs(np.fft.rfft(rows))


@pytest.mark.parametrize("n", [1000, 1001])
def test_random_phases_keep_the_spectrum_and_the_mean(n):
    y = 7 + rhythm(n=n)
    rows = nd.surrogates(y, 5, method="phase")
    assert rows.shape == (5, n)
    np.testing.assert_allclose(amplitudes(rows), np.tile(amplitudes(y), (5, 1)), rtol=1e-8)
    assert np.abs(np.corrcoef(rows, y)[-1, :-1]).max() < 0.6


def test_iaaft_keeps_the_values_and_nearly_the_spectrum():
    y = np.tanh(rhythm())
    for row in nd.surrogates(y, 5):
        np.testing.assert_array_equal(np.sort(row), np.sort(y))
        assert np.linalg.norm(amplitudes(row) - amplitudes(y)) < 0.03 * np.linalg.norm(
            amplitudes(y)
        )


@pytest.mark.parametrize("method", ["phase", "iaaft"])
def test_surrogates_lose_a_maps_structure_and_keep_gaps(method):
    y = systems.henon(np.random.default_rng(0), 2000)
    y[500:520] = np.nan

    def curvature(x):
        return np.nanmean((x[1:] - np.nanmean(x)) * (x[:-1] - np.nanmean(x)) ** 2)

    rows = nd.surrogates(y, 9, method=method)
    assert (np.isnan(rows) == np.isnan(y)).all()
    assert max(abs(curvature(row)) for row in rows) < abs(curvature(y)) / 2


@given(st.integers(-9, 9), st.floats(-1e3, 1e3))
def test_units_and_offset_carry_over(power, offset):
    y, scale = rhythm(n=200), 10.0**power
    rows = nd.surrogates((y + offset) * scale, 2, method="phase")
    np.testing.assert_allclose(
        rows / scale - offset, nd.surrogates(y, 2, method="phase"), atol=1e-8
    )


def test_the_seed_decides():
    y = rhythm()
    np.testing.assert_array_equal(nd.surrogates(y, 2), nd.surrogates(y, 2))
    assert not np.array_equal(nd.surrogates(y, 2), nd.surrogates(y, 2, seed=1))


def test_matched_ends_leave_whole_periods():
    y = np.sin(2 * np.pi * np.arange(1013) / 40)
    assert len(y[nd.stats.match_ends(y)]) in range(840, 1001, 40)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (np.ones(50), {}, "constant"),
        (np.arange(50.0), {"method": "shuffle"}, "unknown"),
        (np.arange(50.0), {"count": 0}, "whole number"),
        (np.arange(50.0), {"count": 10**9}, "limit"),
        (nd.Signal(np.arange(50.0), times=np.arange(50.0) ** 2), {}, "uneven"),
    ],
)
def test_bad_input_is_refused(y, options, words):
    with pytest.raises(nd.InputError, match=words):
        nd.surrogates(y, **options)
