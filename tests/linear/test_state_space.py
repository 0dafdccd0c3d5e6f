import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

import noisydyn as nd
from benchmarks.linear import (
    PERIOD,
    RELAXATION,
    SAMPLES,
    is_right,
    oscillator,
    random_system,
    two_oscillators,
)
from benchmarks.oscillators import oscillator as ringing

LOADINGS = np.array([[1, 0, 0.2, 0], [0.5, 0, -0.8, 0], [0, 0, 0.3, 0]])
SHORT = oscillator().simulate(1500, seed=5)


def figures(fit):
    return np.array([(mode.frequency, mode.relaxation_time, mode.rms) for mode in fit.modes])


def test_the_papers_oscillator_is_found_without_hints():
    right, covered, shares = [], [], []
    for seed, scale in enumerate(np.logspace(-6, 6, 40)):
        fit = nd.fit_state_space(scale * (oscillator().simulate(SAMPLES, seed=seed) + 50 * seed))
        mode, noise = fit.model.modes[0], fit.model.noise_std
        low, high = mode.relaxation_interval
        right.append(
            fit.order == 2 and fit.converged and is_right(mode.period, mode.relaxation_time)
        )
        covered += [low < RELAXATION < high, abs(mode.period - PERIOD) < 1.96 * mode.period_stderr]
        shares.append(noise**2 / (noise**2 + mode.rms**2))
    assert sum(right) >= 38
    assert np.mean(covered) >= 0.88  # 2.5 standard errors below 95% for 80 intervals
    assert np.mean(shares) == pytest.approx(0.536, abs=0.012)


def test_the_optimum_is_that_of_a_general_optimiser():
    fit = nd.fit_state_space(SHORT, 2)

    def cost(x):
        A, kick = [[x[0], x[1]], [1, 0]], np.array([x[2], 0])
        if np.abs(np.linalg.eigvals(A)).max() >= 1:
            return 1e9
        model = nd.StateSpace(A, np.outer(kick, kick), [1, x[3]], x[4] ** 2, mean=SHORT.mean())
        return -model.log_likelihood(SHORT)

    found = optimize.minimize(cost, [*oscillator().A[0], 0.03, 0, 1], method="Nelder-Mead")
    assert -0.01 < fit.log_likelihood + found.fun < 0.5


def test_the_order_table_never_falls_and_has_its_knee_at_two():
    fit = nd.fit_state_space(oscillator().simulate(SAMPLES), 5)
    table = fit.order_table
    assert list(table.index) == [1, 2, 3, 4, 5]
    assert (np.diff(table.log_likelihood) > -1e-6).all()
    assert table.bic.idxmin() == table.knee.idxmax() == 2
    assert table.bic[5] == pytest.approx(fit.bic)
    assert table.whiteness_p[1] < 1e-6 < 0.01 < table.whiteness_p[2]


def _cascade():
    ar = np.convolve(np.append(1, -oscillator().A[0]), np.append(1, -oscillator(12, 40).A[0]))
    clean = nd.linear.ARMA(-ar[1:]).state_space
    return nd.StateSpace(clean.A, clean.Q, clean.C, 1.0)


@pytest.mark.parametrize("method", ["ml", "em"])
@pytest.mark.parametrize(
    "truth",
    [
        nd.StateSpace(0.9, 1, 1, 4.0),
        nd.StateSpace([[1.5, -0.54], [1, 0]], [[1, 0], [0, 0]], [1, 0], 1.0),
        two_oscillators([1, 0, 0.6, 0], 1.0),
        _cascade(),
        two_oscillators(LOADINGS, [[1, 0.3, 0], [0.3, 0.5, 0], [0, 0, 0.3]]),
        nd.StateSpace([[0.97, -0.2], [0.2, 0.97]], 0.02 * np.eye(2), [[1, 0], [0, 0.5]], 0.2),
    ],
    ids=["relaxator", "overdamped", "two oscillators", "cascade", "sensor", "ellipse"],
)
def test_the_fit_is_at_least_as_likely_as_the_truth(truth, method):
    y = truth.simulate(3000, seed=1)
    y[700:760] = np.nan
    fit = nd.fit_state_space(y, method=method)
    assert fit.converged
    assert fit.order == truth.order
    assert 0 < fit.log_likelihood - truth.log_likelihood(y) < fit.parameter_count + 5
    assert np.array_equal(np.isnan(fit.residuals), np.isnan(y))


def test_an_em_step_equals_the_dense_one():
    model = nd.StateSpace(
        [[0.8, -0.3], [0.4, 0.7]], [[1, 0.2], [0.2, 0.5]], [[1, 0], [1, 2]], [1, 2]
    )
    y, n = model.simulate(150), 150
    y[60:65, 0] = y[100:103] = np.nan
    lags = [np.linalg.matrix_power(model.A, k) @ model.state_covariance for k in range(n)]
    prior = np.block(
        [[lags[s - t] if s >= t else lags[t - s].T for t in range(n)] for s in range(n)]
    )
    seen = ~np.isnan(y.ravel())
    view, noise = np.kron(np.eye(n), model.C)[seen], np.diag(np.tile([1, 2], n)[seen])
    gain = prior @ view.T @ np.linalg.inv(view @ prior @ view.T + noise)
    mean = gain @ y.ravel()[seen]
    second = (prior - gain @ view @ prior + np.outer(mean, mean)).reshape(n, 2, n, 2)
    same, lagged = np.einsum("titj->tij", second), np.einsum("titj->ij", second[1:, :, :-1])
    A = lagged @ np.linalg.inv(same[:-1].sum(0))
    valid = ~np.isnan(y[:, 0])
    c = np.linalg.solve(same[valid].sum(0), y[valid, 0] @ mean.reshape(n, 2)[valid])

    stepped = nd.linear.em_step(model, y)
    np.testing.assert_allclose(stepped.A, A, rtol=1e-8)
    np.testing.assert_allclose(stepped.Q, (same[1:].sum(0) - A @ lagged.T) / (n - 1), rtol=1e-8)
    np.testing.assert_allclose(stepped.C[0], c, rtol=1e-8)
    assert stepped.log_likelihood(y) > model.log_likelihood(y)


def test_channels_share_modes_however_the_sensor_is_turned():
    y = two_oscillators(LOADINGS, [1, 0.5, 0.3]).simulate(3000)
    turn = linalg.expm([[0, 1, 0.5], [-1, 0, 2], [-0.5, -2, 0]])
    fit, turned = nd.fit_state_space(y, 4), nd.fit_state_space(y @ turn.T, 4)
    np.testing.assert_allclose(figures(turned), figures(fit), rtol=1e-3)
    assert [fit.params[f"noise_std[{name}]"] for name in "012"] == pytest.approx(
        fit.model.noise_std
    )
    assert abs(turn @ fit.modes[0].direction @ turned.modes[0].direction) > 0.9999
    y[:1000, 0] = y[2000:, 1] = np.nan
    for mode in nd.fit_state_space(y, 4).modes:
        truth = LOADINGS[:, 0 if mode.period > 20 else 2]
        assert abs(truth @ mode.direction) > 0.99 * np.linalg.norm(truth)


def test_an_input_drives_the_state():
    plain = oscillator()
    truth = nd.StateSpace(plain.A, plain.Q, plain.C, plain.R, B=[0.02, 0], input_mean=7)
    emg = 7 + 5 * np.random.default_rng(99).standard_normal(4020)
    y = truth.simulate(4020, inputs=emg)
    fit = nd.fit_state_space(y[:4000], inputs=emg[:4000])
    assert fit.order == 2
    assert fit.log_likelihood > nd.fit_state_space(y[:4000], 2).log_likelihood + 100
    assert fit.modes[0].rms == pytest.approx(np.sqrt(y.var() - plain.R), rel=0.1)
    forecast = fit.model.forecast(y[:4000], 20, inputs=emg)
    assert np.abs(forecast.mean - truth.forecast(y[:4000], 20, inputs=emg).mean).max() < 0.3
    with pytest.raises(nd.InputError, match="inputs="):
        fit.model.log_likelihood(y)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_sinusoid_is_undamped_as_far_as_the_record_tells(noise):
    y = np.sin(0.3 * np.arange(3000)) + noise * np.random.default_rng(0).standard_normal(3000)
    fit = nd.fit_state_space(y)
    assert (fit.order, fit.converged) == (2, True)
    assert fit.modes[0].frequency == pytest.approx(0.3 / (2 * np.pi), rel=1e-3)
    assert fit.modes[0].rms == pytest.approx(0.5**0.5, rel=0.1)
    assert fit.modes[0].relaxation_interval[1] == np.inf
    assert "unit circle" in fit.notes[0]


def test_a_random_walk_and_white_noise_have_no_oscillation():
    steps = np.random.default_rng(1).standard_normal(3000)
    assert nd.fit_state_space(steps).modes == ()
    fit = nd.fit_state_space(steps.cumsum())
    assert (fit.order, fit.converged) == (1, True)
    assert np.std(fit.residuals[1:]) == pytest.approx(1, abs=0.05)


def test_a_long_record_is_searched_in_part_and_fitted_whole():
    fit = nd.fit_state_space(oscillator().simulate(400_000), 2)
    assert fit.modes[0].period_stderr == pytest.approx(0.31 * (SAMPLES / 400_000) ** 0.5, rel=0.25)
    assert abs(fit.modes[0].period - PERIOD) < 4 * fit.modes[0].period_stderr


@given(st.integers(-100, 100), st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_units_and_offset_do_not_matter(power, offset, fs):
    fit, scale = nd.fit_state_space(SHORT, 2), 10.0**power
    moved = nd.fit_state_space(scale * (SHORT + offset), 2, fs=fs)
    np.testing.assert_allclose(figures(moved), figures(fit) * [fs, 1 / fs, scale], rtol=1e-3)
    assert moved.log_likelihood + len(SHORT) * np.log(scale) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    "fitter",
    [
        nd.fit_state_space,
        lambda y: nd.fit_state_space(y, 0),
        lambda y: nd.fit_state_space(np.column_stack([y, y[::-1]]), 2, inputs=np.cos(SHORT**2)),
        nd.fit_ar,
        lambda y: nd.fit_ar(y, 0),
        lambda y: nd.fit_arma(y, (2, 1)),
        lambda y: nd.fit_damped_sinusoids(y, 2),
        lambda y: nd.fit_damped_sinusoids(y, 0),
    ],
)
def test_fits_are_saved_pickled_and_shown(fitter, tmp_path):
    fit = fitter(np.where(np.arange(len(SHORT)) % 400 == 9, np.nan, SHORT))
    fit.save(tmp_path / "fit.json")
    for copy in (nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        assert json.dumps(copy.to_dict(), allow_nan=False) == json.dumps(fit.to_dict())
    assert fit.check_feature(np.nanstd, simulations=5).simulated.std() > 0
    assert "data:image/png" in fit.to_html()


@pytest.mark.parametrize(
    "fitter",
    [nd.fit_state_space, nd.fit_ar, lambda y: nd.fit_arma(y, (1, 1)), nd.fit_damped_sinusoids],
)
def test_containers_work_and_bad_data_are_refused(fitter):
    counts = np.round(100 * SHORT[:300])
    frozen = np.repeat(counts, 2)[::2]
    frozen.flags.writeable = False
    expected = fitter(counts).log_likelihood
    for y in (list(counts), counts.astype(int), counts.astype("f4"), pd.Series(counts), frozen):
        assert fitter(y).log_likelihood == expected
    for y in ([], [1.0] * 50, [1.0, 2.0], [*counts, np.inf], counts * 1j, ["a"] * 50):
        with pytest.raises(nd.InputError):
            fitter(y)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": 41}, "whole number"),
        ({"method": "bayes"}, "unknown"),
        ({"inputs": SHORT[1:]}, "1,499 samples"),
        ({"inputs": np.where(SHORT > 2, np.nan, SHORT)}, "missing"),
        ({"y": np.column_stack([SHORT, 2 * SHORT])}, "copy"),
        ({"y": [nd.Signal(SHORT, 1), nd.Signal(SHORT, 2)]}, "one clock"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.fit_state_space(**({"y": SHORT} | options))


@pytest.mark.parametrize(
    ("name", "peak"), [("g2rof.rit", 5.75), ("s6r15of.let", 4.875), ("s7ref.rit", 4.625)]
)
def test_real_tremor(data, name, peak):
    fit = nd.fit_state_space(np.loadtxt(data / "tremor/tremordb" / name), fs=100)
    assert fit.modes[0].frequency == pytest.approx(peak, abs=0.3)


def test_a_real_sensor_with_a_steep_roll_off(data):
    table = pd.read_csv(data / "tremor/unm/820_1_10s-40s.csv")
    for y in (table.x, table[["x", "y", "z"]]):
        first, *others = nd.fit_state_space(y, fs=500).modes
        assert first.frequency == pytest.approx(4.4, abs=0.15)
        assert any(mode.harmonic_of and abs(mode.frequency - 8.8) < 0.2 for mode in others)


def test_sunspots_and_lynx(data):
    sunspots, lynx = (
        pd.read_csv(data / f"classic/{n}.csv").value for n in ("sunspots_yearly", "lynx")
    )
    assert 10 < nd.fit_state_space(sunspots).modes[0].period < 11.5
    assert 9 < nd.fit_state_space(np.log10(lynx)).modes[0].period < 10


@pytest.mark.parametrize("seed", range(6))
def test_a_relaxator_does_not_keep_a_slow_oscillator_s_place(seed):
    rng = np.random.default_rng(seed)
    rhythms = [(4.8, 50, 0.42), (16, 200, 0.36), (62, 1000, 0.62)]
    y = sum(rms * ringing(6000, period, time, rng) for period, time, rms in rhythms)
    fit = nd.fit_state_space(y + 0.3 * rng.standard_normal(len(y)), 6)
    assert sorted(mode.period for mode in fit.modes) == pytest.approx([4.8, 16, 62], rel=0.02)


def test_two_relaxators_beside_an_oscillator_reach_the_truth_s_likelihood():
    poles, rhythm = np.exp(-1 / np.array([2, 100])), oscillator(10, 90)
    A, Q = linalg.block_diag(rhythm.A, *poles), linalg.block_diag(rhythm.Q, *(1 - poles**2))
    truth = nd.StateSpace(A, Q, [0.3, 0, 0.55, 0.35], 0.09)
    for seed in range(20):
        y = truth.simulate(3000, seed=seed)
        assert nd.fit_state_space(y, 4).log_likelihood > truth.log_likelihood(y)


def test_a_quiet_oscillator_s_flank_is_not_taken_for_a_filter():
    rhythm = oscillator(10, 30)
    y = nd.StateSpace(rhythm.A, rhythm.Q, [[1, 0], [0.3, 0.5]], 1e-4).simulate(3000)
    assert len(nd.fit_state_space(y, 2).signal) == len(y)


def test_noise_that_a_lower_order_squeezed_out_comes_back():
    truth = random_system(rng := np.random.default_rng(44), 2)
    y = truth.simulate(int(rng.integers(1000, 6000)), seed=44)
    assert nd.fit_state_space(y, truth.order).log_likelihood > truth.log_likelihood(y)
