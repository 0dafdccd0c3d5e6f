import numpy as np
import pytest

from benchmarks import systems
from noisydyn.stats.lines import steady_lines, without_trend

T = np.arange(3000)


@pytest.mark.parametrize("seed", range(5))
def test_sinusoids_are_taken_out_of_coloured_noise_with_gaps(seed):
    rng = np.random.default_rng(seed)
    noise = systems.noisy(systems.relaxator(rng, 3000, 3), 0.3, rng)
    noise[700:800] = np.nan
    frequencies, rest = steady_lines(noise + 2 * systems.sinusoids(rng, 3000, (23.3, 7.9)))
    assert frequencies == pytest.approx([1 / 23.3, 1 / 7.9], abs=3e-5)
    assert np.nanstd(rest - noise) < 0.15


@pytest.mark.parametrize("relaxation", [10, 100, 1000])
def test_a_random_rhythm_is_neither_a_line_nor_a_trend(relaxation):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = systems.noisy(systems.oscillator(rng, 3000, relaxation=relaxation), 0.5, rng)
        assert len(steady_lines(y)[0]) == 0
        assert without_trend(y) is y


def test_a_trend_goes():
    noise = np.random.default_rng(0).standard_normal(3000)
    assert np.std(without_trend(noise + (T / 1000) ** 2) - noise) < 0.1
