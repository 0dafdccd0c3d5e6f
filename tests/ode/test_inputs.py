"""Data and conditions as people have them, failures, and the fit as an object."""

import copy
import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks.ode import PREY_GUESS, prey_data

CHAIN = nd.System("a' = -k*a; b' = k*a - m*b")
T = np.linspace(0, 8, 25)
Y = CHAIN.simulate({"k": 1, "m": 0.3, "a(0)": 5, "b(0)": 1}, T, noise_std=[0.05, 0.2])
GUESS = {"k": 2, "m": 1}


@pytest.fixture(scope="module")
def base():
    return nd.fit_ode(CHAIN, Y, t=T, guess=GUESS)


def recovers(fit, truth):
    return fit.converged and all(
        abs(fit.params[k] - v) < 4 * fit.stderr[k] for k, v in truth.items()
    )


@pytest.mark.parametrize(
    ("y", "clock"),
    [
        (Y, {"dt": T[1]}),
        (Y.tolist(), {"t": T.tolist()}),
        ({"b": Y[:, 1], "a": Y[:, 0]}, {"t": T}),
        (pd.DataFrame({"who": "me", "b": Y[:, 1], "Time": T, "A": Y[:, 0]}), {}),
        (pd.DataFrame({"when": T, "a": Y[:, 0], "b": Y[:, 1]}), {"t": "when"}),
        (pd.DataFrame(Y, pd.Timestamp("2020-03-01") + pd.to_timedelta(T, "D"), ["a", "b"]), {}),
        (nd.Recording(nd.Signal(Y[:, i], times=T, name="ab"[i]) for i in (1, 0)), {}),
    ],
)
def test_every_container_gives_the_same_fit(base, y, clock):
    assert nd.fit_ode(CHAIN, y, guess=GUESS, **clock).params == pytest.approx(base.params, rel=1e-3)


def test_each_observable_has_its_own_noise_level(base):
    assert recovers(base, {"k": 1, "m": 0.3, "noise_std[a]": 0.05, "noise_std[b]": 0.2})


def test_unsorted_rows_keep_their_order(base):
    order = np.random.default_rng(0).permutation(len(T))
    fit = nd.fit_ode(CHAIN, Y[order], t=T[order], guess=GUESS)
    assert fit.residuals == pytest.approx(base.residuals[order], abs=1e-4)
    assert fit.diagnostics == pytest.approx(base.diagnostics, rel=1e-2)


def test_repeated_rows_and_given_errors_weigh_alike():
    once = nd.fit_ode(CHAIN, Y, t=T, guess=GUESS, noise_std=np.full(Y.shape, 0.1))
    twice = nd.fit_ode(CHAIN, np.r_[Y, Y], t=np.r_[T, T], guess=GUESS, noise_std=0.1 * 2**0.5)
    assert twice.params == pytest.approx(once.params, rel=1e-3)
    assert twice.stderr == pytest.approx(once.stderr, rel=1e-3)


def test_gaps_are_the_same_as_channels_on_their_own_times():
    gappy = Y.copy()
    gappy[1::2, 0] = gappy[:5, 1] = np.nan
    fit = nd.fit_ode(CHAIN, gappy, t=T, guess=GUESS)
    channels = [
        nd.Signal(Y[::2, 0], times=T[::2], name="a"),
        nd.Signal(Y[5:, 1], times=T[5:], name="b"),
    ]
    assert np.array_equal(np.isnan(fit.residuals), np.isnan(gappy))
    assert nd.fit_ode(CHAIN, channels, guess=GUESS).params == pytest.approx(fit.params)


def test_experiments_share_what_they_do_not_name():
    truths = {"low": {"m": 0.3, "a(0)": 2}, "high": {"m": 0.6, "a(0)": 9}}
    data = {
        name: CHAIN.simulate({"k": 1, "b(0)": 0} | own, T, noise_std=0.05, seed=len(name))
        for name, own in truths.items()
    }
    experiments = [
        nd.ode.Experiment(data["low"], name="low", fixed={"a(0)": 2}),
        nd.ode.Experiment(data["high"], name="high", guess={"m": 1}),
    ]
    fit = nd.fit_ode(CHAIN, experiments, t=T, guess=GUESS, fixed={"b(0)": 0})
    assert recovers(fit, {"k": 1, "m": 0.3, "m[high]": 0.6, "a(0)[high]": 9})
    assert fit.params["a(0)[low]"] == 2
    path = fit.trajectory(experiment="high")
    assert path["b"] == pytest.approx(fit.models["high"].predict()[:, 1], abs=1e-4)
    assert fit.residuals[len(T) :, 1] == pytest.approx(data["high"][:, 1] - path["b"], abs=1e-4)


def test_doses_on_dates_and_an_observable_with_a_parameter():
    system = nd.System("gut' = -ka*gut; body' = ka*gut - ke*body", observe="body/V")
    truth, empty = {"ka": 3, "ke": 0.4, "V": 20}, {"gut(0)": 0, "body(0)": 0}
    first = datetime.datetime(2024, 5, 1)
    t = [first + datetime.timedelta(hours=5 * (i + 1)) for i in range(40)]
    driven = {
        "t0": first,
        "doses": {"gut": [(first + datetime.timedelta(d), 100) for d in (0, 2, 3)]},
    }
    y = system.simulate(truth | empty, t, noise_std=0.1, **driven)
    fit = nd.fit_ode(system, y, t=t, guess={"ka": 1.5, "ke": 0.2, "V": 10}, fixed=empty, **driven)
    assert recovers(fit, truth)


def test_a_measured_input_and_a_narrow_pulse():
    system = nd.System("x' = g*u + h*1e4*pulse(t, 3.01, 3.0101) - k*x", inputs="u")
    truth, inputs = {"g": 2, "h": 3, "k": 0.8}, {"u": np.sin(2 * T)}
    y = system.simulate(truth | {"x(0)": 0}, T, noise_std=0.05, inputs=inputs)
    assert recovers(
        nd.fit_ode(system, y, t=T, guess=dict.fromkeys(truth, 0.3), inputs=inputs), truth
    )


def test_a_root_that_starts_at_zero():
    system, truth = nd.System("h' = q - k*sqrt(h)"), {"q": 1, "k": 0.8}
    y = system.simulate(truth | {"h(0)": 0}, T, noise_std=0.02)
    assert recovers(nd.fit_ode(system, y, t=T, guess={"q": 2, "k": 0.5}, fixed={"h(0)": 0}), truth)


def test_a_hill_term_that_starts_at_zero():
    system = nd.System("s' = 1 - s/2; x' = s^n/(1 + s^n) - k*sqrt(x)", observe="x")
    truth, start = {"n": 3, "k": 0.4}, {"s(0)": 0, "x(0)": 0.1}
    y = system.simulate(truth | start, T, noise_std=0.01)
    assert recovers(nd.fit_ode(system, y, t=T, guess={"n": 1.5, "k": 0.2}, fixed=start), truth)


def test_daily_cases_with_a_missing_day():
    system = nd.System("x' = r*x*(1 - x/K)", observe="accumulate(r*x*(1 - x/K))")
    t, truth = np.arange(1.0, 41), {"r": 0.3, "K": 5000, "x(0)": 10}
    y = np.random.default_rng(0).poisson(system.simulate(truth, t)).astype(float)
    y[20] = np.nan
    fit = nd.fit_ode(system, y, t=t, guess={"r": 0.6, "K": 3000}, noise="poisson")
    assert recovers(fit, truth)
    ahead = fit.trajectory([40, 40.5, 41])[system.observables[0]]
    assert np.isnan(ahead[1])
    assert ahead[[0, 2]] == pytest.approx(fit.model.predict(np.arange(1, 42))[-2:], rel=1e-3)


@pytest.mark.parametrize(
    ("text", "start", "said"),
    [
        ("x' = x^2 + 1000 + k^2", 1, "blows up"),
        ("x' = k/x", 0, "divides by zero"),
        ("x' = k/(x - x)", 1, "divides by zero"),
        ("x' = -k*x", 1, "misses most of the pattern"),
    ],
)
@pytest.mark.parametrize("method", ["multiple_shooting", "initial_value"])
def test_a_failure_says_so_and_can_still_be_shown(tmp_path, text, start, said, method):
    t = np.linspace(0, 20, 100)
    fit = nd.fit_ode(text, np.sin(t), t=t, guess={"k": 1}, fixed={"x(0)": start}, method=method)
    assert not fit.converged
    assert said in fit.notes[0]
    assert "did not converge" in fit.to_html()
    fit.save(tmp_path / "fit.json")
    assert nd.load(tmp_path / "fit.json").to_dict() == json.loads(json.dumps(fit.to_dict()))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"guess": {"k": 1}}, "no value for m"),
        ({"guess": GUESS | {"kk": 1}}, "names 'kk'"),
        ({"guess": GUESS | {"k": np.nan}}, "finite number"),
        ({"guess": [1, 2]}, "must be a dict"),
        ({"bounds": {"k": (3, 4)}}, "outside its bounds"),
        ({"bounds": {"k": (4, 3)}}, "low below high"),
        ({"fixed": GUESS | {"a(0)": 1, "b(0)": 1}}, "Everything is fixed"),
        ({"fixed": {"a(0)": "1; b = 2"}}, "Expected"),
        ({"t": T[1:]}, "don't match"),
        ({"t": T * np.nan}, "without missing"),
        ({"t": 0 * T}, "initial time"),
        ({"t0": 1}, "after the first time"),
        ({"dt": 1}, "only one"),
        ({"y": Y[:, 0]}, "don't match the observables"),
        ({"y": Y[:2], "t": T[:2]}, "too short"),
        ({"y": Y * np.nan}, "0 valid samples"),
        ({"y": Y * np.inf}, "infinite"),
        ({"y": 0 * Y}, "constant"),
        ({"y": Y - 1, "noise": "lognormal"}, "can't give"),
        ({"noise": "pink"}, "unknown"),
        ({"noise_std": 0}, "above zero"),
        ({"doses": {"a": [(-1, 5)]}}, "before the start"),
        ({"doses": {"a": 5}}, "pairs"),
        ({"method": "guessing"}, "unknown"),
        ({"system": nd.System("a' = -k*a; b' = step(t - m)")}, "must be fixed"),
        ({"system": nd.System("a' = -k*a; b' = m*u", inputs="u")}, "has no data"),
        ({"system": nd.System("a' = -k*a; b' = m", process_noise={"a": 1})}, "fit_sde"),
    ],
)
def test_bad_input_is_refused(change, said):
    with pytest.raises(nd.InputError, match=said):
        nd.fit_ode(**{"system": CHAIN, "y": Y, "t": T, "guess": GUESS} | change)


def test_the_iterations_go_from_a_broken_path_to_a_whole_one():
    system, t, y = prey_data(0)
    fit = nd.fit_ode(system, y, t=t, guess=PREY_GUESS, nodes=30)

    def jumps(index):
        x = fit.iteration(index)["x1"]
        breaks = np.flatnonzero(np.isnan(x))[:-1]
        assert len(breaks) == 29
        return np.abs(x[breaks + 1] - x[breaks - 1]).max()

    assert fit.iterations[0].items() >= PREY_GUESS.items()
    assert fit.iterations[-1]["k1"] == fit.params["k1"]
    assert jumps(0) > 0.5
    assert jumps(-1) < 1e-4


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_a_fit_survives_save_and_pickle(tmp_path, seed):
    system, t, y = prey_data(seed)
    fit = nd.fit_ode(system, y, t=t, guess=PREY_GUESS)
    summary, band = fit.summary(), fit.trajectory().to_frame()
    fit.save(tmp_path / "fit.json")
    for other in (nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)), copy.copy(fit)):
        assert other.summary() == summary
        assert other.trajectory().to_frame().equals(band)
        assert np.array_equal(other.model.simulate(50), fit.model.simulate(50))


def test_threads_get_the_same_answer(base):
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: nd.fit_ode(CHAIN, Y, t=T, guess=GUESS), range(8)))
    assert all(fit.params == base.params for fit in fits)


def test_the_model_gives_rates_and_features_can_be_checked(base):
    k, m = base.params["k"], base.params["m"]
    assert base.model.drift([[1, 2]]) == pytest.approx(np.array([[-k, k - 2 * m]]))
    assert base.check_feature(np.std, simulations=39).p > 0.05
