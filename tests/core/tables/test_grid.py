import numpy as np
import pytest

from noisydyn.core.tables.grid import find_grid, nearest_grid

K = np.arange(5000.0)
CLOCKS = {
    "jitter": lambda rng: np.sort(K + rng.normal(0, 0.12, len(K))),
    "wide jitter": lambda rng: K + rng.uniform(-0.4, 0.4, len(K)),
    "wander": lambda rng: np.cumsum(rng.normal(1, 0.1, len(K))),
    "whole milliseconds": lambda rng: np.round(K * 2.5 + 0.1) / 2.5,
}
BURSTS = {"bursts": lambda rng: K // 10 * 10 + rng.uniform(0, 3, len(K) // 10).repeat(10)}


@pytest.mark.parametrize("clock", (CLOCKS | BURSTS).values(), ids=CLOCKS | BURSTS)
def test_without_drops_the_values_stay_at_the_mean_step(clock):
    for seed in range(10):
        grid = find_grid(clock(np.random.default_rng(seed)), sampled=True)
        assert grid.slots is None
        assert grid.step == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_dropped_samples_are_found(clock):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        kept = rng.random(len(K)) > 0.02
        grid = find_grid(clock(rng)[kept], sampled=True)
        assert np.count_nonzero(np.diff(grid.slots) != np.diff(K[kept])) <= 4


@pytest.mark.parametrize("clock", (CLOCKS | BURSTS).values(), ids=CLOCKS | BURSTS)
def test_a_pause_is_a_gap(clock):
    kept = (K < 2000) | (K >= 2300)
    grid = find_grid(clock(np.random.default_rng(0))[kept], sampled=True)
    assert np.isnan(grid.place(K[kept])).sum() == pytest.approx(300, abs=2)


def test_a_stall_that_is_made_good_is_no_gap():
    times = K.copy()
    times[1000:1020] = 1019.9
    assert find_grid(times, sampled=True).slots is None


def test_a_change_of_rate_is_not_averaged_away():
    times = np.cumsum(np.where(K < 2500, 0.9, 1.1))
    assert find_grid(times, sampled=True) is None
    placed = nearest_grid(times, 1.0).place(times)
    assert np.nanmax(np.abs(placed - times[0] - np.arange(len(placed)))) <= 0.5 + 1e-9
