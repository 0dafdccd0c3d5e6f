"""Stochastic systems: the filters beside their peers, cost against size, and calibration."""

import math
from functools import partial
from itertools import product

import numpy as np
from numba import njit

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

POL = nd.System("x' = v; v' = mu*(1 - x**2)*v - x", observe="x", process_noise={"v": "sigma"})
WELL = nd.System("x' = a*x - b*x**3", observe="x", process_noise={"x": "sigma"})
DAMPED = nd.System("x' = v; v' = -gamma*v - k*x", observe="x", process_noise={"v": "sigma"})
RELAXING = nd.System("x' = -k*x", process_noise={"x": "sigma"})
DT = 0.5


@njit
def _euler(a, b, c, kicks, h):
    """x' = v, v' = (a − b·x²)·v − c·x, with a row of kicks to v for each sample."""
    x, v, path = 1.0, 0.0, np.empty(len(kicks))
    for i in range(len(kicks)):
        for kick in kicks[i]:
            v += h * ((a - b * x * x) * v - c * x) + kick
            x += h * v
        path[i] = x
    return path


@njit
def _euler_well(a, b, kicks, h):
    x, path = 1.0, np.empty(len(kicks))
    for i in range(len(kicks)):
        for kick in kicks[i]:
            x += h * (a * x - b * x**3) + kick
        path[i] = x
    return path


# The system, the truth, the guess, and a simulator that shares no code with the library.
CASES = {
    "van der Pol": (POL, {"mu": 3, "sigma": 1}, {"mu": 1, "sigma": 0.5}, partial(_euler, 3, 3, 1)),
    "double well": (
        WELL,
        {"a": 1, "b": 1, "sigma": 0.7},
        {"a": 0.5, "b": 2, "sigma": 0.35},
        partial(_euler_well, 1, 1),
    ),
    "linear oscillator": (
        DAMPED,
        {"gamma": 0.4, "k": 2, "sigma": 1},
        {"gamma": 1, "k": 1, "sigma": 0.5},
        partial(_euler, -0.4, 0.0, 2.0),
    ),
    "weak limit cycle": (None, {"sigma": 1}, None, partial(_euler, 0.3, 0.6, 2.0)),
    "fast oscillator": (None, {"sigma": 0.9}, None, partial(_euler, -0.3, 0.0, 12.0)),
}


def record(case, n, level, seed, substeps=1000):
    """Noisy positions, and the standard deviation of their noise."""
    _, truth, _, simulate = CASES[case]
    rng, h = np.random.default_rng(seed), DT / substeps
    x = simulate(truth["sigma"] * math.sqrt(h) * rng.standard_normal((n + 100, substeps)), h)[100:]
    return x + level * x.std() * rng.standard_normal(n), level * x.std()


def trial(case, n, level, seed, ekf=False):
    """Estimates over the truth, and whether each 95% interval covers it."""
    system, truth, guess, _ = CASES[case]
    y, noise = record(case, n, level, seed)
    fit = nd.fit_sde(system, y, dt=DT, guess=guess, seed=seed)
    figures = {name: fit.params[name] / value for name, value in truth.items()}
    for name, value in (truth | {"noise_std": noise}).items():
        low, high = fit.interval(name)
        figures[f"{name} covered"] = low <= value <= high
    figures["converged"] = fit.converged
    if ekf:
        biased = nd.fit_sde(system, y, dt=DT, guess=guess, method="ekf")
        figures |= {f"EKF {name}": biased.params[name] / value for name, value in truth.items()}
    return figures


def alarms(cases, system, seed):
    """Which checks reject, at 5%, a linear system that is fitted to the sum of some records."""
    y = sum(record(case, 300, 0.3, [seed, k], 200)[0] for k, case in enumerate(cases))
    fit = nd.fit_sde(system, y, dt=DT, guess=dict.fromkeys(system.parameters, 1.0))
    return {name.removesuffix("_p"): p < 0.05 for name, p in fit.diagnostics.items()}


def studies():
    def study(case, n, level, seeds, bias=None, run=trial):
        truth = CASES[case][1]
        expect = {f"{name} covered": COVERS for name in (*truth, "noise_std")}
        expect |= {"converged": (0.97, 1.0)}
        expect |= dict.fromkeys(truth, (1 - bias, 1 + bias)) if bias else {}
        name = f"{case}, {n:,} samples, {level:.0%} noise: estimate over truth"
        return Study(name, partial(run, case, n, level), expect, seeds)

    for case, level in product(("van der Pol", "double well"), (0.02, 0.2, 0.5)):
        yield study(case, 150, level, 200)
        yield study(case, 1000, level, 100, 0.05, partial(trial, ekf=True))
    for n, level in ((100, 0.2), (1000, 0.02), (1000, 1.0), (10_000, 0.2)):
        yield study("linear oscillator", n, level, 200, 0.05 if n > 100 else None)
    # Fitting takes out some of what whiteness and the spectrum test, so they alarm less than 5%.
    expect = dict.fromkeys(("whiteness", "spectrum"), (0.0, 0.08))
    expect |= dict.fromkeys(("normality", "amplitude"), (0.015, 0.08))
    right = partial(alarms, ["linear oscillator"], DAMPED)
    yield Study("checks at 5%: false alarms", right, expect, 600)
    for name, cases, system, check in (
        ("a weak limit cycle fitted as linear", ["weak limit cycle"], DAMPED, "amplitude"),
        ("a double well fitted as one well", ["double well"], RELAXING, "amplitude"),
        ("two rhythms fitted as one", ["linear oscillator", "fast oscillator"], DAMPED, "spectrum"),
        ("a rhythm fitted as a relaxation", ["linear oscillator"], RELAXING, "whiteness"),
    ):
        wrong = partial(alarms, cases, system)
        yield Study(f"checks at 5%: alarms on {name}", wrong, {check: (0.6, 1.0)}, 50)


def _dynamax(y, noise, mean, covariance, substeps, stepwise):
    """Its filters, compiled whole, which add a fixed covariance at each of their steps.

    For our model, with noise in every sub-step, each sub-step is a step of the filter, and an
    enormous variance marks those without an observation. Without ``stepwise`` the noise comes once
    a sample, which is cheaper and another model.
    """
    import jax
    import jax.numpy as jnp
    from dynamax import nonlinear_gaussian_ssm as ssm

    jax.config.update("jax_enable_x64", True)
    h, stride, blind = DT / substeps, substeps if stepwise else 1, 1e12
    span = DT / stride

    def rate(state):
        x, v = state
        return jnp.array([v, 3 * (1 - x**2) * v - x])

    def heun(state, _):
        slope = rate(state)
        return state + h / 2 * (slope + rate(state + h * slope)), None

    data, variances = np.zeros((stride * len(y), 1)), np.full((stride * len(y), 1, 1), blind)
    data[::stride, 0], variances[::stride] = y, noise**2
    unseen = (len(data) - len(y)) * math.log(2 * math.pi * blind) / 2
    model = ssm.ParamsNLGSSM(
        initial_mean=jnp.array(mean),
        initial_covariance=jnp.array(covariance),
        dynamics_function=lambda x: jax.lax.scan(heun, x, length=substeps // stride)[0],
        dynamics_covariance=jnp.array([[span**3 / 3, span**2 / 2], [span**2 / 2, span]]),
        emission_function=lambda state: state[:1],
        emission_covariance=jnp.array(variances),
    )
    filters = {
        "ekf": lambda data: ssm.extended_kalman_filter(model, data, output_fields=[]),
        "ukf": lambda data: ssm.unscented_kalman_filter(model, data, ssm.UKFHyperParams(1, 0, 1)),
    }
    data = jnp.array(data)
    for method, run in filters.items():
        compiled = jax.jit(lambda data, run=run: jnp.ravel(run(data).marginal_loglik)[-1])
        yield method, lambda compiled=compiled: float(compiled(data)) + unseen


def _particles(y, noise, mean, covariance, substeps):
    """A bootstrap filter, with NumPy's fastest generator."""
    import particles

    rng, h = np.random.default_rng(0), DT / substeps

    class Model(particles.FeynmanKac):
        def M0(self, N):
            return rng.multivariate_normal(mean, covariance, N)

        def M(self, t, xp):
            x, v = xp.T.copy()
            for kick in math.sqrt(h) * rng.standard_normal((substeps, len(x))):
                force = 3 * (1 - x * x) * v - x
                x1, v1 = x + h * v, v + h * force + kick
                x, v = (
                    x + h / 2 * (v + v1),
                    v + h / 2 * (force + 3 * (1 - x1 * x1) * v1 - x1) + kick,
                )
            return np.column_stack([x, v])

        def logG(self, t, xp, x):
            misses = np.nan_to_num((y[t] - x[:, 0]) / noise, nan=1e100)
            return -(misses**2 + math.log(2 * math.pi * noise**2)) / 2

    def run():
        smc = particles.SMC(fk=Model(len(y)), N=1000, collect="off")
        with np.errstate(all="ignore"):
            smc.run()
        return smc.logLt

    return run


def races():
    y, noise = record("van der Pol", 1000, 0.2, 0)
    model = nd.sde.SDE(POL, {"mu": 3, "sigma": 1}, noise, dt=DT, substeps=25, particles=1000)
    peers = y, noise, *model.start, 25
    exact = model.particle_likelihood(y).value
    for name, stepwise, target in (
        ("dynamax", True, 20),
        ("dynamax, noise once a sample", False, 2),
    ):
        for method, peer in _dynamax(*peers, stepwise):
            ours = partial(model.log_likelihood, y, method=method)
            # Gaussian filters fall far short of the true likelihood here, each in its own way.
            assert all(exact - 1500 < value < exact for value in (ours(), peer())), (ours(), peer())
            yield Race(f"van der Pol log-likelihood, {method.upper()}", ours, name, peer, target)
    ours, peer = partial(model.log_likelihood, y, method="particle"), _particles(*peers)
    assert abs(ours() - exact) < 15 and abs(peer() - exact) < 15
    yield Race("van der Pol log-likelihood, 1,000 particles", ours, "particles", peer, 20)


def loads():
    model = nd.sde.SDE(POL, {"mu": 3, "sigma": 1}, 0.3, dt=DT, substeps=16)
    guess = CASES["van der Pol"][2]

    def given(call, **options):
        return lambda n: partial(call, model.simulate(n), **options)

    fit, limit = partial(nd.fit_sde, POL, dt=DT, guess=guess), (10**3, 10**5, 2 * 10**6)
    yield Load("SDE.simulate", lambda n: partial(model.simulate, n))
    yield Load("SDE.log_likelihood, ukf", given(model.log_likelihood, method="ukf"))
    yield Load("SDE.log_likelihood, particle", given(model.log_likelihood), limit)
    yield Load("SDE.states, ukf", given(model.states, method="ukf"), limit)
    yield Load("SDE.states, particle", given(model.states), (10**3, 10**4, 10**5))
    yield Load("fit_sde, ukf", given(fit, method="ukf"), (10**4, 10**5, 10**6))
    yield Load("fit_sde, default (particles)", given(fit), (300, 1000, 10_000))
