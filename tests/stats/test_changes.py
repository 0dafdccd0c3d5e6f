import numpy as np
import pytest

import noisydyn as nd
from benchmarks import systems
from noisydyn.stats import change_points, stationarity_test


def draws(seed, shape):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("rows", [6, 20, 200])
@pytest.mark.parametrize("stated", [np.nan, 1.0, 0.5])
def test_false_alarms_are_rare_even_with_errors_that_are_too_small(rows, stated):
    alarms = [
        bool(change_points(draws(seed, (rows, 4)), np.full((rows, 4), stated)))
        for seed in range(100)
    ]
    assert np.mean(alarms) <= 0.05


def test_outliers_and_heavy_tails_are_no_steps():
    tables = (np.random.default_rng(seed).standard_t(2, (60, 3)) for seed in range(100))
    assert np.mean([bool(change_points(table)) for table in tables]) <= 0.05


def test_several_steps_are_found_in_whichever_column_and_unit():
    table = draws(0, (300, 3))
    table[100:112, 0] += 8
    table[200:, 2] -= 4
    table[::17, 2] = np.nan
    assert change_points(table) == [100, 112, 200]
    assert change_points(table * [1e-12, 1, 1e12]) == [100, 112, 200]


def test_standard_errors_make_four_windows_enough():
    assert change_points([5.0, 5.1, 7.0, 6.9], [0.1] * 4) == [2]


def test_tables_without_anything_to_compare_have_no_steps():
    for table in ([], [1.0, 2.0], np.ones(30), np.full(30, np.nan), [2] * 9 + [3] * 9):
        assert change_points(table) == []
    with pytest.raises(nd.InputError, match="don't match"):
        change_points(np.arange(9.0), [1.0])


@pytest.mark.parametrize("system", [systems.oscillator, systems.van_der_pol, systems.henon])
def test_stationary_records_pass(system):
    records = (system(np.random.default_rng(s), 3000) + 0.1 * draws(s, 3000) for s in range(40))
    assert np.mean([stationarity_test(y).stationary for y in records]) >= 0.95


@pytest.mark.parametrize("n", [3000, 400_000])
@pytest.mark.parametrize(
    ("gain", "period", "figure"), [(2.5, 20, "amplitude"), (1, 12, "main frequency")]
)
def test_a_change_is_named_and_placed(n, gain, period, figure):
    rng = np.random.default_rng(0)
    before = systems.noisy(systems.oscillator(rng, n * 3 // 5), 0.5, rng)
    after = systems.noisy(systems.oscillator(rng, n * 2 // 5, period), 0.5, rng)
    result = stationarity_test(np.r_[before, gain * after])
    assert result.figure == figure
    assert result.changes == pytest.approx((0.6 * n,), abs=n / 32)
