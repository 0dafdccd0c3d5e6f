import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks.maps import henon, oscillator, plain_search
from noisydyn.maps import ExpAR


@pytest.fixture
def lynx(data):
    return np.log10(np.loadtxt(data / "classic/lynx.csv", delimiter=",", skiprows=1, usecols=2))


@pytest.mark.parametrize("method", ["profile", "ga_rls"])
def test_lynx_gives_haggan_and_ozaki_s_model(lynx, method):
    fit = nd.fit_expar(lynx, 11, method=method)
    assert (fit.method, fit.converged) == (method, True)
    assert np.nanmean(fit.residuals**2) == pytest.approx(0.032053, abs=1e-6)
    assert fit.params["gamma"] == pytest.approx(3.89, abs=0.02)
    assert fit.model.limit_cycle().period == pytest.approx(9.45, abs=0.02)


@pytest.mark.parametrize(("order", "variance"), [(2, 0.051634), (11, 0.036498)])
def test_lynx_gives_the_published_ar(lynx, order, variance):
    row = nd.maps.expar_features([lynx], order).iloc[0]
    power = np.mean((lynx - lynx.mean())[order:] ** 2)
    assert power / 10 ** (row.ar_snr / 10) == pytest.approx(variance, abs=1e-6)
    assert order != 2 or (row.ar_1, row.ar_2) == pytest.approx((1.384, -0.748), abs=1e-3)


@given(st.integers(0, 10**6), st.integers(70, 3000), st.integers(1, 12), st.integers(0, 3))
def test_the_profile_is_never_worse_than_a_plain_search(seed, n, order, kind):
    rng = np.random.default_rng(seed)
    y = [
        oscillator(n, 0.1, seed),
        henon(n, 0.05, seed),
        rng.standard_t(2, n),
        rng.normal(size=n).cumsum(),
    ][kind]
    squares = np.nansum(nd.fit_expar(y, order, method="profile").residuals ** 2)
    assert squares <= plain_search(y, order) * (1 + 1e-9)


def test_the_profile_and_the_snrs_match_plain_least_squares():
    y = oscillator(602, 0.1)
    fit, x = nd.fit_expar(y, 2, method="profile"), y - y.mean()
    lags = np.column_stack([x[1:-1], x[:-2]])
    for gamma, variance in zip(*fit.gamma_profile, strict=True):
        design = np.hstack([lags, lags * np.exp(-gamma * lags[:, :1] ** 2)])
        assert variance == pytest.approx(np.linalg.lstsq(design, x[2:])[1][0] / 600, rel=1e-7)

    def snr(values, errors):
        return 10 * np.log10(values @ values / (errors @ errors))

    assert fit.snr.expar == pytest.approx(snr(x[2:], fit.residuals[2:]))
    early, x = nd.fit_expar(y[:402], 2, method="profile").model, y - y[:402].mean()
    assert fit.snr.expar_held_out == pytest.approx(
        snr(x[402:], early.prediction_errors(y)[0][402:])
    )
    lags = np.column_stack([x[1:-1], x[:-2]])
    ar = np.linalg.lstsq(lags[:400], x[2:402])[0]
    assert fit.snr.ar_held_out == pytest.approx(snr(x[402:], x[402:] - lags[400:] @ ar))


def test_noise_does_not_flatten_the_default():
    y = oscillator(4000, 0.3)
    fit, plain = nd.fit_expar(y), nd.fit_expar(y, 2, method="profile")
    assert (fit.method, fit.order, fit.converged) == ("likelihood", 2, True)
    assert fit.model.coefficients(0.0) == pytest.approx([1.8, -1.1], abs=0.06)
    assert plain.model.coefficients(0.0)[0] < 1.5
    assert fit.model.process_noise_std == pytest.approx(0.2, rel=0.1)
    assert nd.fit_expar(oscillator(4000)).method == "profile"


def test_aic_takes_at_least_as_many_lags_as_bic():
    y = oscillator(3000, 0.2)
    orders = [nd.fit_expar(y, method="profile", criterion=name) for name in ("bic", "aic")]
    assert orders[0].order == orders[0].order_table.bic.idxmin()
    assert orders[0].order <= orders[1].order == orders[1].order_table.aic.idxmin()


def test_the_extended_form_is_recovered():
    pi = np.array([[0.5, -0.4], [0.0, 0.0], [0.4, 0.0]])
    truth = ExpAR(phi=[1.0, -0.6], pi=pi, gamma=1.0, process_noise_std=0.3)
    fit = nd.fit_expar(3 * truth.simulate(20_000), 2, degree=2)
    amplitudes = np.linspace(-2, 2, 9)
    expected = truth.coefficients(amplitudes)
    np.testing.assert_allclose(fit.model.coefficients(3 * amplitudes), expected, atol=0.05)
    assert fit.params["pi_1_2"] == fit.model.pi[2, 0]


@given(st.floats(-12, 12), st.floats(-1e4, 1e4), st.floats(0.1, 1e3), st.sampled_from([0.0, 0.3]))
def test_units_and_offset_change_nothing(power, offset, fs, noise):
    y, scale = oscillator(500, noise), 10.0**power
    one, other = nd.fit_expar(y, 2), nd.fit_expar((y + offset) * scale, 2, fs=fs)
    np.testing.assert_allclose(other.model.pi, one.model.pi, atol=1e-4)
    assert other.model.gamma * scale**2 == pytest.approx(one.model.gamma, rel=1e-3)
    frequencies = one.model.backbone([0.5]).frequency, other.model.backbone([0.5 * scale]).frequency
    assert frequencies[1] == pytest.approx(fs * frequencies[0], rel=1e-3)


def test_frequency_and_damping_depend_on_the_amplitude():
    model = ExpAR(phi=[1.3, -0.7], pi=[0.5, -0.4], gamma=1.0, fs=10.0)
    _, frequency, damping = model.backbone([0.0, 50.0])
    poles = np.array([np.roots(each)[0] for each in ([1, -1.8, 1.1], [1, -1.3, 0.7])])
    assert frequency == pytest.approx(10 * np.abs(np.angle(poles)) / (2 * np.pi))
    assert damping == pytest.approx(-10 * np.log(np.abs(poles)))
    assert frequency[0] < 1 / model.limit_cycle().period < frequency[1]
    assert ExpAR(phi=[1.3, -0.7], pi=[0.1, -0.1], gamma=1.0).limit_cycle() is None


def test_a_stiffening_spring_jumps_and_a_linear_one_does_not():
    frequencies = np.linspace(0.05, 0.2, 61)
    linear = ExpAR(phi=[1.4, -0.97], pi=[0.0, 0.0], gamma=1.0).sweep(frequencies, 0.1)
    gain = 1 / np.abs(np.polyval([0.97, -1.4, 1], np.exp(-2j * np.pi * frequencies)))
    np.testing.assert_allclose([linear.up, linear.down], [0.1 * gain] * 2, rtol=0.01)
    assert not len(linear.hysteresis)
    stiffening = ExpAR(phi=[1.4, -0.97], pi=[0.35, 0.0], gamma=1.0).sweep(frequencies, 0.1)
    two = np.isin(frequencies, stiffening.hysteresis)
    assert two.sum() > 2
    assert (stiffening.up[two] > stiffening.down[two]).all()


def test_features_have_a_row_for_each_segment():
    segments = oscillator(3000).reshape(3, -1)
    table, fit = nd.maps.expar_features(segments, 2), nd.fit_expar(segments[1], 2, method="profile")
    assert table.shape == (3, 9)
    assert table.pi_2[1] == pytest.approx(fit.params["pi_2"])
    np.testing.assert_allclose(nd.maps.expar_features(1e-6 * segments, 2), table, rtol=1e-5)
    with pytest.raises(nd.InputError, match="Segment 'flat'"):
        nd.maps.expar_features({"good": segments[0], "flat": np.ones(99)}, 2)


def test_a_fit_survives_saving(tmp_path):
    fit = nd.fit_expar(oscillator(500, 0.3), 2, degree=1)
    fit.save(tmp_path / "fit.json")
    for copy in (nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.to_dict() == fit.to_dict()
    assert "Profile of gamma" in [axes.get_title("left") for axes in fit.plot().axes]


def test_too_many_lags_are_refused():
    with pytest.raises(nd.InputError, match="too short"):
        nd.fit_expar(oscillator(100), 30)
