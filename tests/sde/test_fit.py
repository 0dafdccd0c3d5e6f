"""``fit_sde`` on simulated truth. The many-seed claims are in ``benchmarks/sde.py``."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import noisydyn as nd
from benchmarks.sde import DAMPED, POL, RELAXING, WELL, alarms, record, trial
from noisydyn.sde import SDE, SYSTEMS
from noisydyn.sde.likelihood import choose_substeps

GUESS = {"mu": 1.0, "sigma": 0.5}
LINEAR = {"gamma": 1.0, "k": 1.0, "sigma": 0.5}


def assert_recovers(fit, truth):
    assert fit.converged
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < 3.5 * fit.stderr[name] < 1.5 * (abs(value) or 1), (
            name
        )


@pytest.fixture(scope="module")
def pol():
    y, noise = record("van der Pol", 1000, 0.2, 0)
    return y, noise, nd.fit_sde(POL, y, dt=0.5, guess=GUESS)


def test_default_goes_on_with_particles_where_the_ekf_is_biased(pol):
    y, noise, fit = pol
    assert_recovers(fit, {"mu": 3, "sigma": 1, "noise_std": noise})
    assert fit.method == "particle" and "went on with particles" in fit.notes[0]
    assert 0 < fit.log_likelihood_error < 1
    assert min(fit.diagnostics.values()) > 0.001
    assert nd.fit_sde(POL, y, dt=0.5, guess=GUESS, method="ekf").params["mu"] < 2.5


def test_likelihood_is_comparable_with_the_linear_models(pol):
    y, _, fit = pol
    linear = nd.fit_state_space(y, dt=0.5, order=2)
    assert fit.coverage == linear.coverage and fit.bic < linear.bic - 100


def test_checks_reject_a_linear_model_of_a_limit_cycle(pol):
    fit = nd.fit_sde(DAMPED, pol[0], dt=0.5, guess=LINEAR)
    assert max(fit.diagnostics["spectrum_p"], fit.diagnostics["amplitude_p"]) <= 0.02


def test_amplitude_check_sees_a_weak_limit_cycle():
    assert sum(alarms(["weak limit cycle"], DAMPED, seed)["amplitude"] for seed in range(5)) >= 3


def test_report_and_plain_data(pol):
    fit = pol[2]
    assert "Monte Carlo" in fit.summary()
    assert "Hidden state v" in [axes.get_title(loc="left") for axes in fit.plot().axes]
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["particles"] >= 512
    assert fit.residuals.shape == (1000,) and pickle.loads(pickle.dumps(fit)).params == fit.params


def test_answer_does_not_depend_on_the_cores(monkeypatch):
    y, fits = record("double well", 200, 0.3, 0)[0], []
    for cores in (1, 3):
        monkeypatch.setattr("noisydyn.core.threads.core_count", lambda cores=cores: cores)
        fits.append(nd.fit_sde(WELL, y, guess={"a": 1, "b": 1, "sigma": 1}, method="particle"))
    assert fits[0].params == fits[1].params and fits[0].maximum == fits[1].maximum


def test_linear_intervals_cover():
    trials = pd.DataFrame([trial("linear oscillator", 400, 0.3, seed) for seed in range(50)])
    assert 0.9 <= trials.filter(like="covered").mean(axis=None) <= 0.985 and trials.converged.all()


def test_weak_nonlinearity_keeps_the_checked_gaussian_filter():
    y = SDE(WELL, {"a": -1, "b": 0.02, "sigma": 0.5}, 0.2, dt=0.3).simulate(300)
    fit = nd.fit_sde(WELL, y, dt=0.3, guess={"a": -0.5, "sigma": 1}, fixed={"b": 0.02})
    assert fit.method == "ukf" and "They agree" in fit.notes[0] and fit.stderr["b"] == 0


@pytest.mark.parametrize("seed", [0, 21], ids=["sums agree by chance", "sigma ends at zero"])
def test_a_misled_unscented_filter_is_not_kept(seed):
    y, noise = record("van der Pol", 150, 0.5, seed)
    fit = nd.fit_sde(POL, y, dt=0.5, guess=GUESS, seed=seed)
    truth = SDE(POL, {"mu": 3, "sigma": 1}, noise, dt=0.5).particle_likelihood(y).value
    assert fit.method == "particle" and fit.log_likelihood > truth - 1


def test_particles_that_cannot_follow_leave_the_unscented_filter_unchecked():
    system = nd.System("x' = r*x*(1 - x)", process_noise={"x": "s"})
    t = np.linspace(0, 10, 40)
    y = 1 / (1 + 19 * np.exp(-t)) + 1e-3 * np.random.default_rng(0).standard_normal(40)
    fit = nd.fit_sde(system, y, t=t, guess={"r": 0.7}, fixed={"s": 0}, particles=16)
    assert fit.method == "ukf" and "unchecked" in " ".join(fit.notes)
    assert abs(fit.params["r"] - 1) < 3.5 * fit.stderr["r"] < 0.01


def test_a_long_record_is_approached_on_its_beginning_unless_that_is_unlike_the_rest(monkeypatch):
    monkeypatch.setattr("noisydyn.sde.refine._APPROACH", 60)
    y = SDE(RELAXING, {"k": 1, "sigma": 1}, 0.3, dt=0.5).simulate(300)
    for first in (1, 0.1):
        y[:60] *= first
        options = {"dt": 0.5, "guess": {"k": 2, "sigma": 2}, "noise_std": 0.3}
        exact, rough = (nd.fit_sde(RELAXING, y, method=m, **options) for m in ("ekf", "particle"))
        for name in ("k", "sigma"):
            assert abs(rough.params[name] - exact.params[name]) < 0.6 * exact.stderr[name]
            assert rough.stderr[name] == pytest.approx(exact.stderr[name], rel=0.3)


def test_an_interval_follows_a_skewed_likelihood():
    """Without observation noise, the likelihood of a variance is known: n·log(v) + n/v."""
    system = nd.System("x' = -40*x", process_noise={"x": "sqrt(80*v)"})
    y = np.random.default_rng(0).standard_normal(20)
    options = {"guess": {"v": 1}, "noise_std": 0.05, "method": "particle", "substeps": 200}
    fit = nd.fit_sde(system, y / np.sqrt(np.mean(y**2)), dt=0.25, **options)
    wald, exact = 1 + 1.96 * np.sqrt(2 / 20), brentq(lambda v: np.log(v) + 1 / v - 1.192, 1, 9)
    assert (wald + exact) / 2 < fit.interval("v")[1] < 1.1 * exact


def test_sub_steps_settle_beyond_the_longest_gaussian_prediction():
    y, noise = record("van der Pol", 300, 0.2, 0)
    model = SDE(POL, {"mu": 3, "sigma": 1}, noise, dt=0.5, method="ukf")
    assert choose_substeps(*model.prepare(y), least=64) == (64, True)


def test_gaps_and_uneven_times():
    y, _ = record("van der Pol", 400, 0.2, 1)
    y[:5] = y[100:160] = np.nan
    rows = np.random.default_rng(0).permutation(400)[:320]
    fit = nd.fit_sde(POL, y[rows], t=0.5 * rows, guess=GUESS)
    assert_recovers(fit, {"mu": 3, "sigma": 1})
    np.testing.assert_array_equal(np.isnan(fit.residuals), np.isnan(y[rows]))


def test_state_dependent_noise_nonlinear_observables_and_initial_values():
    system = nd.System(
        "x' = a*x - x*y; y' = x*y - c*y",
        observe={"prey": "log(x)", "hunters": "log(y)"},
        process_noise={"x": "s*x", "y": "s*y"},
    )
    truth = {"a": 1.0, "c": 1.5, "s": 0.1, "x(0)": 1.0, "y(0)": 0.5}
    y = SDE(system, truth, (0.1, 0.2), dt=0.3).simulate(150)
    table = pd.DataFrame({"hunters": y[:, 1], "prey": y[:, 0]})
    guess = {"a": 0.7, "c": 1, "s": -0.3, "x(0)": 1.2, "y(0)": 0.7}
    fit = nd.fit_sde(system, table, dt=0.3, guess=guess)
    assert_recovers(fit, truth | {"noise_std[prey]": 0.1, "noise_std[hunters]": 0.2})
    assert fit.residuals.shape == (150, 2) and "prey" in fit.summary()


def test_guess_at_which_the_filter_is_lost():
    y, _ = record("van der Pol", 300, 0.05, 2)
    fit = nd.fit_sde(POL, y, dt=0.5, guess={"mu": 30, "sigma": 1e-3}, method="ukf")
    assert fit.converged and 2 < fit.params["mu"] < 4


def test_everything_fixed_gives_the_likelihood():
    y, noise = record("linear oscillator", 200, 0.2, 0)
    known = {"gamma": 0.4, "k": 2, "sigma": 1, "noise_std": noise}
    exact, rough = (
        nd.fit_sde(DAMPED, y, dt=0.5, fixed=known, method=m) for m in ("ekf", "particle")
    )
    assert exact.parameter_count == 0 and exact.converged
    assert abs(rough.log_likelihood - exact.log_likelihood) < 4 * rough.log_likelihood_error


def test_undetermined_parameters_and_bounds_are_told():
    y, _ = record("linear oscillator", 200, 0.2, 0)
    product = nd.System("x' = -a*b*x", process_noise={"x": "s"})
    fit = nd.fit_sde(product, y, guess={"a": 1, "b": 1, "s": 1})
    assert fit.undetermined == ("a", "b") and "don't determine a, b" in " ".join(fit.notes)
    fit = nd.fit_sde(DAMPED, y, dt=0.5, guess=LINEAR, bounds={"k": (0, 1.5)})
    assert fit.params["k"] == pytest.approx(1.5) and "bound" in " ".join(fit.notes)


def test_collapse_is_told():
    y, noise = record("van der Pol", 60, 0.2, 0)
    y[30] = 6.0
    fit = nd.fit_sde(POL, y, dt=0.5, fixed={"mu": 3, "sigma": 1}, noise_std=noise)
    assert "collapsed" in " ".join(fit.notes)


READY = {
    "van-der-pol": ({"mu": 1, "scale": 1, "omega": 1, "offset": 0, "sigma": 0.4}, 0.25),
    "duffing": ({"gamma": 0.3, "alpha": -1, "beta": 1, "offset": 0, "sigma": 0.4}, 0.3),
    "hopf": ({"mu": 0.3, "a": 0.3, "omega": 2, "b": 0.5, "offset": 0, "sigma": 0.25}, 0.3),
    "double-well": ({"a": 1, "b": 1, "offset": 0, "sigma": 0.6}, 0.1),
    "fitzhugh-nagumo": (
        {"a": 1, "b": 1 / 3, "c": 0.08, "rest": -0.7, "d": 0.064, "offset": 0, "sigma": 0.2},
        1.0,
    ),
}


def ready_record(name, n):
    truth, dt = READY[name]
    return SDE(SYSTEMS[name].system, truth, 0.05, dt=dt).simulate(n), dt


@pytest.mark.parametrize("name", SYSTEMS)
def test_ready_made_systems_need_no_guess(name):
    y, dt = ready_record(name, 1500)
    assert_recovers(nd.fit_sde(name, y, dt=dt, method="ukf"), READY[name][0])


@settings(max_examples=8)
@given(st.integers(-9, 9), st.floats(-1e3, 1e3), st.integers(-4, 4))
def test_units_and_offset_change_nothing(tmp_path_factory, power, offset, pace):
    (y, dt), scale, unit = ready_record("van-der-pol", 200), 10.0**power, 10.0**pace
    plain = nd.fit_sde("van-der-pol", y, dt=dt, method="ukf")
    fit = nd.fit_sde("van-der-pol", scale * (y + offset), dt=dt * unit, method="ukf")
    factors = {"mu": 1 / unit, "omega": 1 / unit, "scale": scale, "sigma": scale * unit**-1.5}
    for name, factor in factors.items():
        assert abs(fit.params[name] / factor - plain.params[name]) < 0.05 * plain.stderr[name]
        assert fit.stderr[name] / factor == pytest.approx(plain.stderr[name], rel=0.02)
    assert fit.log_likelihood + 200 * np.log(scale) == pytest.approx(plain.log_likelihood, abs=0.02)
    fit.save(path := tmp_path_factory.mktemp("fits") / "fit.json")
    loaded = nd.load(path)
    assert (loaded.params, loaded.log_likelihood) == (fit.params, fit.log_likelihood)
    np.testing.assert_array_equal(loaded.residuals, fit.residuals)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"system": nd.System("x' = -mu*x")}, "fit_ode"),
        ({"system": nd.System("x' = u", inputs="u", process_noise={"x": 1})}, "function of t"),
        ({"system": "lorenz"}, "van-der-pol"),
        ({"guess": {"mu": 1}}, "no value for sigma"),
        ({"guess": GUESS | {"nu": 1}}, "nu"),
        ({"y": np.ones(50)}, "constant"),
        ({"y": [1.0, 2.0, 3.0]}, "too short"),
        ({"y": np.arange(100.0).reshape(50, 2)}, "observables"),
        ({"method": "kalman"}, "particle"),
        ({"particles": 1}, "particles"),
        ({"noise_std": -1}, "noise_std"),
        ({"t0": 5}, "t0"),
        ({"t": np.append(np.arange(49.0), 1e9)}, "long gaps"),
        ({"t": np.zeros(50)}, "one time"),
    ],
)
def test_bad_input_is_named(changes, words):
    arguments = {"system": POL, "y": np.sin(np.arange(50.0)), "guess": GUESS} | changes
    with pytest.raises(nd.InputError, match=words):
        nd.fit_sde(**arguments)
