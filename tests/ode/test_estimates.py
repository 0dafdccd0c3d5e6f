"""The estimates, against SciPy, published figures and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import noisydyn as nd
from benchmarks import ode as cases
from benchmarks.ode import PREY_GUESS, prey_data

DECAY = nd.System("x' = -k*x")
SIR = "S' = -beta*S*I/N; I' = beta*S*I/N - gamma*I; R0 = beta/gamma"


def rate(trial, name, seeds):
    return np.mean([trial(seed)[name] for seed in range(seeds)])


def test_the_papers_example_is_solved_where_one_trajectory_fails():
    trials = pd.DataFrame(map(cases.prey_reach(False), range(20))).mean()
    assert trials["optimum"] == 1
    assert trials["optimum by initial value"] < 0.5
    assert trials["false success"] == 0


def test_random_guesses_reach_the_optimum():
    assert rate(cases.prey_reach(True), "optimum", 50) >= 0.96


def test_errors_are_near_cramer_rao_and_cover():
    found = pd.DataFrame(map(cases.prey_errors(101, 0.5), range(200))).mean()
    assert found.filter(like="covered").between(0.9, 0.98).all()
    assert found.filter(like="Rao").between(0.85, 1.2).all()


def test_lorenz_from_x_alone():
    assert rate(cases.lorenz_trial, "optimum", 20) >= 0.95


def test_the_trajectory_follows_chaos_to_the_end_of_a_long_record():
    system, t, x, y = cases.lorenz_data(0, 5000)
    fit = nd.fit_ode(system, y, t=t, guess=cases.LORENZ_GUESS)
    path = fit.trajectory()
    assert np.std(path["x"] - x) < 0.03 * x.std()
    # In least squares, the variances of the fitted values add up to one for each unknown.
    assert np.sum(path.stderr["x"] ** 2) / fit.model.noise_std**2 == pytest.approx(6, rel=0.01)


def test_bocks_unstable_problem():
    assert rate(cases.unstable_trial, "p = pi to 1e-6", 5) == 1


def test_robertsons_stiff_kinetics():
    found = pd.DataFrame(map(cases.robertson_trial, range(10))).mean()
    assert found["converged"] == 1
    assert found.filter(like="covered").mean() > 0.8


def test_stiff_standard_errors_match_finite_differences():
    system, t = nd.System("x' = -a*(x - y^2); y' = -b*x*y", observe="x"), np.logspace(-5, 1, 30)
    start, truth = {"x(0)": 0.0, "y(0)": 1.0}, {"a": 1e4, "b": 1.0}
    y = system.simulate(truth | start, t, t0=0, noise_std=0.01)
    fit = nd.fit_ode(system, y, t=t, t0=0, guess=truth, fixed=start, noise_std=0.01)

    def moved(name, by):
        return system.simulate({**fit.params, name: fit.params[name] * by}, t, t0=0)

    slopes = np.array([(moved(k, 1.001) - moved(k, 0.999)) / 0.002 / fit.params[k] for k in truth])
    expected = 1e-4 * np.linalg.inv(slopes @ slopes.T)
    assert np.diag(fit.covariance) == pytest.approx(np.diag(expected), rel=1e-3)


def test_twenty_states_and_thirty_parameters():
    found = cases.chain_trial(0)
    assert found["converged"]
    assert found["covered"] > 0.75


def test_data_without_noise_give_the_truth():
    system, t, y = prey_data(0, noise=0.0)
    fit = nd.fit_ode(system, y, t=t, guess=PREY_GUESS)
    assert fit.converged
    assert fit.model.params == pytest.approx(cases.PREY_TRUTH, rel=1e-6)


def test_estimates_errors_and_bands_match_curve_fit():
    t = np.linspace(0, 4, 15)
    y = DECAY.simulate({"k": 0.7, "x(0)": 3}, t, noise_std=0.1)
    best, spread = optimize.curve_fit(lambda t, k, x: x * np.exp(-k * t), t, y, [1, 1])
    fit = nd.fit_ode(DECAY, y, t=t, guess={"k": 5})
    assert [fit.params["k"], fit.params["x(0)"]] == pytest.approx(best, rel=1e-3)
    assert fit.covariance.values == pytest.approx(spread, rel=1e-3)
    slopes = np.exp(-6 * best[0]) * np.array([-6 * best[1], 1])
    assert fit.trajectory([6]).stderr["x"][0] ** 2 == pytest.approx(
        slopes @ spread @ slopes, rel=1e-2
    )
    assert fit.derive("log(2)/k").stderr == pytest.approx(
        np.log(2) * np.sqrt(spread[0, 0]) / best[0] ** 2, rel=1e-3
    )


LAWS = {
    "constant": lambda y, h, s: stats.norm.logpdf(y, h, s),
    "proportional": lambda y, h, s: stats.norm.logpdf(y, h, s * h),
    "lognormal": lambda y, h, s: stats.lognorm.logpdf(y, s, scale=h),
    "count": lambda y, h, s: stats.nbinom.logpmf(y, s**-2, 1 / (1 + s**2 * h)),
    "poisson": lambda y, h, s: stats.poisson.logpmf(y, h),
}


@pytest.mark.parametrize("noise", LAWS)
def test_each_noise_gives_the_maximum_of_its_likelihood(noise):
    t, truth = np.linspace(0, 4, 60), {"k": 0.7, "x(0)": 300.0}
    model = nd.ode.ODE(
        system=DECAY,
        params=truth,
        t0=0,
        times=t,
        noise=(noise,),
        noise_std=0.2 * (noise != "poisson"),
    )
    y = model.simulate(seed=1)

    def cost(logs):
        k, x, level = np.exp(logs)
        return -LAWS[noise](y, x * np.exp(-k * t), level).sum()

    best = optimize.minimize(cost, np.log([0.7, 300, 0.2]), method="Nelder-Mead", tol=1e-9)
    fit = nd.fit_ode(DECAY, y, t=t, guess={"k": 2}, noise=noise)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    assert fit.model.log_likelihood(y) == pytest.approx(fit.log_likelihood, abs=1e-3)
    assert fit.params["k"] == pytest.approx(np.exp(best.x[0]), rel=1e-3)
    ahead = fit.model.forecast(y, 2)
    draws = np.array([fit.model.simulate(62, seed=seed)[-1] for seed in range(400)])
    assert draws.std() == pytest.approx(ahead.std[1], rel=0.15)
    assert 0.9 < np.mean((ahead.lower[1] <= draws) & (draws <= ahead.upper[1])) < 0.995


def test_the_profile_interval_matches_a_direct_search():
    t = np.linspace(0, 4, 12)
    y = DECAY.simulate({"k": 0.7, "x(0)": 3}, t, noise_std=0.6)
    fit = nd.fit_ode(DECAY, y, t=t, guess={"k": 1}, noise_std=0.6)

    def squares(k):
        return np.linalg.lstsq(np.exp(-k * t)[:, None], y)[1][0] / 0.36

    k = fit.params["k"]
    ends = [optimize.brentq(lambda x: squares(x) - squares(k) - 3.8415, k, far) for far in (0, 5)]
    assert fit.interval("k", "profile") == pytest.approx(ends, rel=0.01)


def test_a_product_of_parameters_is_known_but_its_factors_are_not():
    t = np.linspace(0, 4, 50)
    y = DECAY.simulate({"k": 0.7, "x(0)": 3}, t, noise_std=0.05)
    fit = nd.fit_ode("x' = -a*b*x", y, t=t, guess={"a": 1, "b": 2}, bounds={"a": (0, None)})
    plain = nd.fit_ode(DECAY, y, t=t, guess={"k": 1})
    assert fit.converged
    assert fit.undetermined == ("a", "b")
    assert fit.derive("a*b")[:2] == pytest.approx((plain.params["k"], plain.stderr["k"]), rel=0.05)
    assert fit.interval("a", "profile") == (0, np.inf)
    assert not plain.undetermined


def test_early_growth_cannot_separate_beta_and_gamma():
    system, t = nd.System(SIR, observe="I"), np.arange(15.0)
    truth = {"beta": 0.5, "gamma": 0.2, "N": 1e6, "S(0)": 1e6, "I(0)": 10}
    for seed in range(10):
        y = system.simulate(truth, t, noise_std=10, seed=seed)
        fixed = {"N": 1e6, "S(0)": "N - I(0)"}
        fit = nd.fit_ode(system, y, t=t, guess={"beta": 1, "gamma": 0.5}, fixed=fixed)
        assert "cannot separate beta and gamma" in fit.summary()


def test_a_bound_holds_and_is_reported():
    t = np.linspace(0, 4, 50)
    y = DECAY.simulate({"k": 0.7, "x(0)": 3}, t, noise_std=0.3)
    fit = nd.fit_ode(DECAY, y, t=t, guess={"k": 0.1}, bounds={"k": (None, 0.55)})
    assert fit.converged
    assert fit.params["k"] == 0.55 == fit.interval("k")[1]
    assert "At a bound" in fit.summary()


@given(scale=st.floats(-9, 9), pace=st.floats(-6, 6), start=st.floats(-1e4, 1e4))
def test_the_fit_does_not_depend_on_units(scale, pace, start):
    system, t, y = prey_data(1)
    base, size, unit = nd.fit_ode(system, y, t=t, guess=PREY_GUESS), 10**scale, 10**pace
    factors = {"k1": 1 / unit, "k2": 1 / unit / size, "k3": 1 / unit, "x2(0)": size}
    guess = {name: value * factors[name] for name, value in PREY_GUESS.items()}
    fit = nd.fit_ode(system, y * size, t=(t + start) * unit, guess=guess)
    assert fit.converged
    for name, factor in factors.items():
        assert fit.params[name] / factor == pytest.approx(base.params[name], rel=3e-3)
        assert fit.stderr[name] / factor == pytest.approx(base.stderr[name], rel=1e-2)


@given(offset=st.floats(-1e5, 1e5))
def test_the_fit_does_not_depend_on_an_offset(offset):
    system, t = nd.System("x' = k*(level - x)"), np.linspace(0, 5, 60)
    y = system.simulate({"k": 1, "level": 0, "x(0)": 1}, t, noise_std=0.02)
    base, fit = (
        nd.fit_ode(system, y + by, t=t, guess={"k": 3, "level": by + 0.3}) for by in (0, offset)
    )
    assert fit.converged
    assert fit.params["k"] == pytest.approx(base.params["k"], rel=1e-3)
    assert fit.stderr["k"] == pytest.approx(base.stderr["k"], rel=1e-2)


@pytest.mark.parametrize(
    ("name", "text", "start", "objective"),
    [
        (
            "pinene",
            "y1' = -(a + b)*y1; y2' = a*y1; y3' = b*y1 - (c + d)*y3 + e*y5; y4' = c*y3;"
            "y5' = d*y3 - e*y5",
            [100, 0, 0, 0, 0],
            19.8721,
        ),
        ("gasoil", "y1' = -(a + c)*y1^2; y2' = a*y1^2 - b*y2", [1, 0], 5.2366e-3),
    ],
)
def test_the_cops_objectives(data, name, text, start, objective):
    system, table = nd.System(text), nd.read(data / "classic" / f"cops_{name}.csv")
    fit = nd.fit_ode(
        system,
        table,
        t0=0,
        guess=dict.fromkeys(system.parameters, 0),
        bounds=dict.fromkeys(system.parameters, (0, None)),
        fixed={f"{state}(0)": value for state, value in zip(system.states, start, strict=True)},
        noise_std=1,
    )
    assert fit.converged
    assert np.sum(fit.residuals**2) == pytest.approx(objective, rel=1e-5)


def test_hare_and_lynx_are_matched_by_name(data):
    system = nd.System("hare' = a*hare - b*hare*lynx; lynx' = d*hare*lynx - c*lynx")
    pelts = nd.read(data / "classic" / "hudson_bay_lynx_hare.csv")
    fit = nd.fit_ode(system, pelts, guess={"a": 1, "b": 0.1, "c": 1, "d": 0.1}, noise="lognormal")
    assert fit.converged
    assert [signal.name for signal in fit.signals] == ["Hare", "Lynx"]
    assert 9 < fit.derive("2*pi/sqrt(a*c)").value < 11  # the ten-year cycle


def test_the_school_influenza_in_days(data):
    path, system = (
        data / "classic" / "influenza_1978_school.csv",
        nd.System(SIR, observe="in_bed=I"),
    )
    options = {"guess": {"beta": 1, "gamma": 1}, "fixed": {"N": 763, "S(0)": "N - I(0)"}}
    fit = nd.fit_ode(system, nd.read(path), **options)
    same = nd.fit_ode(system, pd.read_csv(path, parse_dates=["date"]), **options)
    assert fit.converged
    assert fit.signal.time_unit == same.signal.time_unit == "day"
    assert same.params == pytest.approx(fit.params)
    assert 2 < 1 / fit.params["gamma"] < 2.4
    assert 3.5 < fit.params["R0"] < 4.2
