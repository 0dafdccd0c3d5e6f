import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from statsmodels.regression.linear_model import burg, yule_walker
from statsmodels.tsa.arima.model import ARIMA

import noisydyn as nd
from benchmarks.linear import SAMPLES, is_right, oscillator
from noisydyn.linear.arma_model import from_reflections

TRUTH = nd.linear.ARMA([1.2, -0.5], [0.4], 4.0, mean=3)
Y = TRUTH.simulate(600)


def test_the_recursions_equal_statsmodels():
    np.testing.assert_allclose(nd.fit_ar(Y, 6).model.ar, burg(Y, 6)[0], atol=1e-10)
    model, (ar, sigma) = nd.fit_ar(Y, 6, "yule_walker").model, yule_walker(Y, 6, method="mle")
    np.testing.assert_allclose([*model.ar, model.variance], [*ar, sigma**2], atol=1e-10)


@pytest.mark.parametrize("method", ["burg", "yule_walker"])
def test_gaps_do_not_bias_an_autoregression(method):
    y = nd.linear.ARMA([1.2, -0.5]).simulate(40_000)
    y[np.random.default_rng(1).random(len(y)) < 0.1] = np.nan
    y[:2] = 0
    fit = nd.fit_ar(y, 2, method)
    np.testing.assert_allclose(fit.model.ar, [1.2, -0.5], atol=0.03)
    assert np.array_equal(np.isnan(fit.residuals), np.isnan(y) | (np.arange(len(y)) < 2))


@pytest.mark.parametrize("order", [None, 12])
def test_filtered_data_keep_their_precision(order):
    sections = signal.butter(4, [1, 35], "band", fs=256, output="sos")
    y = signal.sosfiltfilt(sections, np.random.default_rng(0).standard_normal(4000))[1000:3000]
    fit = nd.fit_ar(y, order)
    plain = signal.lfilter(np.append(1, -fit.model.ar), 1, y - fit.model.mean)
    assert np.std((fit.residuals - plain)[fit.order :]) < 0.01 * fit.params["process_noise_std"]
    assert sum(mode.rms**2 for mode in fit.modes) == pytest.approx(y.var(), rel=1e-3)


@given(st.integers(3, 12), st.integers(1, 300), st.floats(0, 0.5), st.integers(0, 2**16))
def test_an_autoregression_predicts_as_its_kalman_filter_does(order, n, missing, seed):
    rng = np.random.default_rng(seed)
    model = nd.linear.ARMA(from_reflections(rng.uniform(-0.7, 0.7, order)), (), 4.0, mean=3)
    y = np.where(rng.random(n) < missing**2, np.nan, model.simulate(n, seed=seed))
    kalman = model.state_space
    np.testing.assert_allclose(model.prediction_errors(y), kalman.prediction_errors(y), atol=1e-7)
    assert model.log_likelihood(y) == pytest.approx(kalman.log_likelihood(y))


def test_too_many_gaps_for_the_order_are_refused():
    with pytest.raises(nd.InputError, match="fit_arma"):
        nd.fit_ar(np.where(np.arange(len(Y)) % 3, Y, np.nan), 2)


def test_the_order_is_chosen_and_tabulated():
    fit = nd.fit_ar(nd.linear.ARMA([0.5, 0, -0.4]).simulate(3000))
    assert fit.order == fit.order_table.bic.idxmin() == 3
    assert fit.order_table.log_likelihood[3] == pytest.approx(fit.log_likelihood)


def test_noise_hides_the_oscillator_from_an_autoregression_as_in_table_one():
    y = oscillator().simulate(SAMPLES)
    slow, fast = nd.fit_ar(y, 2).modes
    assert slow.frequency == fast.frequency == 0
    assert (slow.relaxation_time, fast.relaxation_time) == pytest.approx((2.9, 1.0), rel=0.2)
    mode = nd.fit_arma(y, (2, 2)).modes[0]
    assert is_right(mode.period, mode.relaxation_time)


def test_lynx_has_its_published_coefficients(data):
    y = np.log10(pd.read_csv(data / "classic/lynx.csv").value)
    np.testing.assert_allclose(nd.fit_ar(y, 2).model.ar, [1.384, -0.748], atol=0.005)


@pytest.mark.parametrize("order", [(0, 0), (2, 0), (0, 2), (1, 1), (2, 1)])
def test_exact_arma_equals_statsmodels(order):
    y = np.where(np.arange(len(Y)) % 90 < 3, np.nan, Y)
    fit, peer = nd.fit_arma(y, order), ARIMA(y, order=(order[0], 0, order[1])).fit(cov_type="oim")
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=2e-3)
    assert fit.aic == pytest.approx(peer.aic, abs=4e-3)
    np.testing.assert_allclose([*fit.model.ar, *fit.model.ma], peer.params[1:-1], atol=2e-3)
    np.testing.assert_allclose(list(fit.stderr.values())[:-2], peer.bse[1:-1], rtol=0.05)


def test_a_differenced_series_has_its_root_on_the_unit_circle():
    fit = nd.fit_arma(np.diff(np.random.default_rng(0).standard_normal(500)), (0, 1))
    assert fit.converged
    assert fit.params["b1"] < -0.99
    assert "unit circle" in fit.notes[0]


@given(st.integers(-100, 100), st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_units_and_offset_do_not_matter(power, offset, fs):
    for fitter in (nd.fit_ar, lambda y, **clock: nd.fit_arma(y, (2, 1), **clock)):
        mode, moved = fitter(Y).modes[0], fitter(10.0**power * (Y + offset), fs=fs).modes[0]
        assert moved.frequency == pytest.approx(mode.frequency * fs, rel=1e-4)
        assert moved.rms_stderr / 10.0**power == pytest.approx(mode.rms_stderr, rel=1e-3)
