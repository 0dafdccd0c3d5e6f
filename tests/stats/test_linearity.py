import numpy as np
import pytest

from benchmarks import systems
from noisydyn.stats import linearity_test


def record(system, seed, n=1500, **options):
    rng = np.random.default_rng(seed)
    return systems.noisy(system(rng, n, **options), 0.1, rng)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_p_values_of_a_distorted_oscillator_are_never_too_small(gaps):
    found = []
    for seed in range(50):
        y = np.tanh(record(systems.oscillator, seed, 600))
        y[np.random.default_rng(seed).random(600) < gaps] = np.nan
        found.append([test.p for test in linearity_test(y, count=19).tests])
    # Uniform ones average 0.525. Reversing blocks of a short record errs on the safe side.
    assert np.mean(found, 0).min() > 0.525 - 0.13
    assert np.mean(np.array(found) <= 0.05) < 0.1


@pytest.mark.parametrize(
    ("system", "name"),
    [
        (systems.henon, "nonlinear prediction"),
        (systems.lorenz, "time asymmetry"),
        (systems.van_der_pol, "steady amplitude"),
    ],
)
def test_each_statistic_finds_its_kind_through_gaps(system, name):
    y = record(system, 0)
    y[::37] = y[700:750] = np.nan
    result = linearity_test(y)
    assert result.p == pytest.approx(0.02)
    assert {test.name: test.p for test in result.tests}[name] == 1 / 150


def test_a_monotone_distortion_changes_nothing_but_the_matched_ends():
    y = record(systems.henon, 0)
    first, second = (linearity_test(each, count=1).tests[0] for each in (y, 1e-9 * np.exp(y)))
    assert first.observed == pytest.approx(second.observed, rel=0.2)
