import numpy as np
import pytest
from scipy import signal, stats

import noisydyn as nd
from noisydyn.stats.checks import cumulative_periodogram, normal_quantiles


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def test_spectra_match_scipy_s():
    y = signal.lfilter([1], [1, -0.7], noise(4096))
    ours, theirs = nd.stats.periodogram(nd.Signal(y, 50)), signal.periodogram(y, 50)
    np.testing.assert_allclose(ours, np.array(theirs)[:, 1:-1], rtol=1e-8)
    ours, theirs = nd.stats.welch(y, 50, length=256), signal.welch(y, 50, nperseg=256)
    np.testing.assert_allclose(ours[1][2:], theirs[1][3:-1], rtol=0.02)


def test_gaps_leave_the_density_s_level():
    y = np.where(noise(20_000, 1) > 0.5, np.nan, 2 * noise(20_000))
    assert nd.stats.periodogram(y, 10)[1].mean() == pytest.approx(4 / 5, rel=0.03)


def test_whiteness_is_kolmogorov_and_smirnov_s_test():
    y = signal.lfilter([1], [1, -0.08], noise(1001))
    theirs, ours = stats.kstest(cumulative_periodogram(y)[:-1], "uniform"), nd.stats.whiteness(y)
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.p == pytest.approx(theirs.pvalue, rel=0.1)


@pytest.mark.parametrize("n", [40, 1000])
def test_the_checks_raise_false_alarms_at_their_level(n):
    draws = [noise(n, seed) for seed in range(600)]
    assert 0.025 < np.mean([nd.stats.whiteness(y).p < 0.05 for y in draws]) < 0.08
    assert 0.025 < np.mean([nd.stats.normality_p(y) < 0.05 for y in draws]) < 0.08


@pytest.mark.parametrize("n", [20, 500])
def test_normality_is_d_agostino_and_pearson_s_test(n):
    y = np.random.default_rng(0).gamma(20, size=n)
    assert nd.stats.normality_p(1e-9 * y) == pytest.approx(stats.normaltest(y).pvalue)


def test_the_qq_plot_of_gaussian_noise_is_the_diagonal():
    expected, observed = normal_quantiles(noise(100_000))
    assert len(expected) <= 400
    assert np.abs(observed - expected)[np.abs(expected) < 3].max() < 0.1


def test_the_noise_floor_is_measured_unless_a_filter_hides_it():
    y = nd.example("tremor").values
    floor = nd.stats.noise_floor(y)
    assert floor.snr == pytest.approx(0.93, abs=0.04)
    filtered = signal.sosfiltfilt(signal.butter(4, 35, fs=300, output="sos"), y)
    assert not nd.stats.noise_floor(filtered).measurable


def test_a_feature_tells_a_wrong_model_from_a_right_one():
    def lag_20(values):
        return np.mean(values[20:] * values[:-20])

    y = nd.example("tremor")
    assert nd.fit_state_space(y, 2).check_feature(lag_20).p > 0.05
    assert nd.fit_ar(y, 2).check_feature(lag_20).p == 0.01
