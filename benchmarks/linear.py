"""The linear family on Timmer's oscillator: period 39.9, relaxation time 91.9, SNR 0.93."""

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

PERIOD, RELAXATION, SNR, SAMPLES = 39.9, 91.9, 0.93, 10_240


def oscillator(period=PERIOD, relaxation=RELAXATION, snr=SNR):
    """AR(2) of unit variance in white noise."""
    radius = np.exp(-1 / relaxation)
    A, Q = [[2 * radius * np.cos(2 * np.pi / period), -(radius**2)], [1, 0]], np.diag([1.0, 0])
    return nd.StateSpace(A, Q / solve_discrete_lyapunov(np.array(A), Q)[0, 0], [1, 0], snr**-2)


def two_oscillators(C, R):
    slow, fast = oscillator(), oscillator(12, 40)
    return nd.StateSpace(block_diag(slow.A, fast.A), block_diag(slow.Q, fast.Q), C, R)


def is_right(period, relaxation):
    return abs(period - PERIOD) < 1.3 and abs(relaxation - RELAXATION) < 42  # four standard errors


def races():
    y = oscillator().simulate(SAMPLES)
    yield from _statsforecast_races(y)
    yield from _celerite_races(y)
    yield _em_race(y)
    yield from _ar_races(y)


def _statsforecast_races(y):
    from statsforecast import arima
    from statsforecast.models import ARIMA

    arma = nd.fit_arma(y, (2, 2)).model
    model, centred = oscillator(), y - arma.mean
    peer_model = arima.make_arima(arma.ar, arma.ma, np.zeros(0))
    start = {name: peer_model[name].copy() for name in ("a", "P", "Pn")}

    def peer_likelihood():
        state = [start[name].copy().ravel() for name in ("a", "P", "Pn")]
        terms = peer_model["phi"], peer_model["theta"], peer_model["delta"]
        squares, logs, count = arima.arima_like(centred, *terms, *state, 0, False)[:3]
        return -(squares / arma.variance + logs + count * np.log(2 * np.pi * arma.variance)) / 2

    assert np.isclose(peer_likelihood(), arma.log_likelihood(y), rtol=1e-6)
    yield Race(
        "log-likelihood", lambda: model.log_likelihood(y), "statsforecast", peer_likelihood, 5
    )

    def peer_fit(order):
        return ARIMA(order=(order, 0, order)).fit(y).model_["loglik"]

    def peer_orders():
        return [peer_fit(order) for order in range(1, 6)]

    assert abs(peer_fit(2) - nd.fit_arma(y, (2, 2)).log_likelihood) < 1
    assert nd.fit_state_space(y, 5).order_table.bic.idxmin() == 2
    yield Race(
        "orders 1 to 5",
        lambda: nd.fit_state_space(y, 5).order_table,
        "statsforecast",
        peer_orders,
        10,
    )
    yield Race(
        "ARMA(2, 2) fit", lambda: nd.fit_arma(y, (2, 2)), "statsforecast", lambda: peer_fit(2)
    )


def _celerite_races(y):
    import celerite2
    from scipy.optimize import minimize

    t, model = np.arange(len(y), dtype=float), oscillator()

    def process(x):
        sigma, rho, tau, noise = np.exp(x)
        kernel = celerite2.terms.SHOTerm(sigma=sigma, rho=rho, tau=tau)
        return celerite2.GaussianProcess(kernel, t, diag=noise**2, check_sorted=False)

    def peer_smooth():
        return process(np.log([1, PERIOD, RELAXATION, 1 / SNR])).predict(y)

    def peer_fit():  # started by hand, and without standard errors
        start = np.log([0.7, 35, 50, 1.0])
        return np.exp(minimize(lambda x: -process(x).log_likelihood(y), start, method="L-BFGS-B").x)

    mode = nd.fit_state_space(y, 2).modes[0]
    assert np.std(peer_smooth() - model.smooth(y)) < 0.02
    assert is_right(*peer_fit()[1:3]) and is_right(mode.period, mode.relaxation_time)
    yield Race("smoother", lambda: model.smooth(y), "celerite2", peer_smooth)
    yield Race("order-2 fit", lambda: nd.fit_state_space(y, 2), "celerite2 + SciPy", peer_fit, 5)


def _em_race(y):
    import jax
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    jax.config.update("jax_enable_x64", True)
    truth, column = oscillator(), jax.numpy.asarray(y[:, None])
    model = nd.StateSpace(truth.A, truth.Q + 1e-4 * np.eye(2), truth.C, truth.R)
    peer = LinearGaussianSSM(2, 1, has_dynamics_bias=False, has_emissions_bias=False)
    params, properties = peer.initialize(
        initial_covariance=model.state_covariance,
        dynamics_weights=model.A,
        dynamics_covariance=model.Q,
        emission_weights=model.C,
        emission_covariance=np.array([[model.R]]),
    )

    @jax.jit
    def step(params):
        stats, _ = jax.vmap(lambda each: peer.e_step(params, each))(column[None])
        return peer.m_step(params, properties, stats, None)[0]

    assert np.allclose(step(params).dynamics.weights, nd.linear.em_step(model, y).A, atol=1e-4)
    ours = lambda: nd.linear.em_step(model, y)  # noqa: E731
    return Race("EM iteration", ours, "dynamax", lambda: jax.block_until_ready(step(params)), 20)


def _ar_races(y):
    from statsmodels.regression.linear_model import burg

    long = oscillator().simulate(10**6)
    assert np.allclose(burg(long, 20)[0], nd.fit_ar(long, 20).model.ar, atol=1e-6)
    yield Race(
        "Burg AR(20), 1e6", lambda: nd.fit_ar(long, 20), "statsmodels", lambda: burg(long, 20)
    )


def loads():
    model = oscillator()
    sensor = two_oscillators([[1, 0, 0.2, 0], [0.5, 0, -0.8, 0], [0, 0, 0.3, 0]], [1, 0.5, 0.3])

    def on(call, source=model):
        def prepare(n):
            y = source.simulate(n)
            return lambda: call(y)

        return prepare

    def with_gaps(call):
        return lambda y: call(np.where(np.arange(len(y)) % 500 < 5, np.nan, y))

    tone = nd.linear.DampedSinusoids([0.03], [0], [1], [0], noise_std=1)
    yield Load("log_likelihood", on(model.log_likelihood))
    yield Load("smooth", on(model.smooth))
    yield Load("smooth, 1% gaps", on(with_gaps(model.smooth)))
    yield Load("forecast", on(lambda y: model.forecast(y, 100)))
    yield Load("simulate", lambda n: lambda: model.simulate(n))
    yield Load("fit_ar", on(nd.fit_ar))
    yield Load("fit_arma(2, 2)", on(lambda y: nd.fit_arma(y, (2, 2))))
    yield Load("fit_state_space, order 2", on(lambda y: nd.fit_state_space(y, 2)))
    yield Load("fit_state_space", on(nd.fit_state_space))
    yield Load("fit_state_space, EM", on(lambda y: nd.fit_state_space(y, 2, "em")))
    yield Load("fit_state_space, 3 channels", on(nd.fit_state_space, sensor), (10**3, 10**5, 10**6))
    yield Load("fit_damped_sinusoids", on(nd.fit_damped_sinusoids, tone))


def _mode_figures(mode, period, relaxation, rms):
    low, high = mode.relaxation_interval
    return {
        "period bias": mode.period / period - 1,
        "log relaxation bias": np.log(mode.relaxation_time / relaxation),
        "period covered": abs(mode.period - period) < 1.96 * mode.period_stderr,
        "relaxation covered": low < relaxation < high,
        "rms covered": abs(mode.rms - rms) < 1.96 * mode.rms_stderr,
    }


def _covers(fit, name, truth):
    low, high = fit.interval(name)
    return low < truth < high


_MODE = dict.fromkeys(["period covered", "relaxation covered", "rms covered"], COVERS)


def _paper(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-6, 6)
    fit = nd.fit_state_space(
        scale * (oscillator().simulate(SAMPLES, seed=seed) + rng.uniform(-1e3, 1e3))
    )
    mode, noise = fit.modes[0], fit.model.noise_std
    return _mode_figures(mode, PERIOD, RELAXATION, scale) | {
        "order 2 and right": fit.order == 2 and is_right(mode.period, mode.relaxation_time),
        "noise share": noise**2 / (noise**2 + mode.rms**2),
        "noise covered": _covers(fit, "noise_std", scale / SNR),
        "called wandering": mode.wandering,
        "whiteness rejected": fit.diagnostics["whiteness_p"] < 0.05,
    }


def _order_two(samples, snr=SNR, missing=0.0, method="ml"):
    def trial(seed):
        y = oscillator(snr=snr).simulate(samples, seed=seed)
        y[np.random.default_rng([seed, 1]).random(samples) < missing] = np.nan
        fit = nd.fit_state_space(y, 2, method)
        return _mode_figures(fit.modes[0], PERIOD, RELAXATION, 1) | {"converged": fit.converged}

    return trial


def _forecasts(seed):
    y = oscillator(15, 30).simulate(1020, seed=seed)
    fit = nd.fit_state_space(y[:1000])
    ahead = fit.model.forecast(y[:1000], 20)
    covered = (ahead.lower < y[1000:]) & (y[1000:] < ahead.upper)
    feature = fit.check_feature(lambda run: np.mean(np.diff(run) ** 3), simulations=39, seed=seed)
    return {
        "1 step covered": covered[0],
        "20 steps covered": covered[-1],
        "normality rejected": fit.diagnostics["normality_p"] < 0.05,
        "feature rejected": feature.p <= 0.05,
    }


def _table_one(seed):
    y = oscillator().simulate(SAMPLES, seed=seed)
    modes = nd.fit_ar(y, 2).modes
    return {
        "AR(2) gives two relaxators": [mode.frequency for mode in modes] == [0, 0],
        "slower": modes[0].relaxation_time,
        "faster": modes[1].relaxation_time,
        "AR(1)": nd.fit_ar(y, 1).params["a1"],
        "state space order 1": nd.fit_state_space(y, 1).model.A.item(),
    }


def _white(seed):
    y = np.random.default_rng(seed).standard_normal(2000)
    fits = {"state space": nd.fit_state_space, "sinusoids": nd.fit_damped_sinusoids}
    return {name: any(mode.frequency for mode in fit(y).modes) for name, fit in fits.items()}


def _sensor(seed):
    C = np.array([[1, 0, 0.2, 0], [0.5, 0, -0.8, 0], [0, 0, 0.3, 0]])
    y = two_oscillators(C, [1, 0.5, 0.3]).simulate(3000, seed=seed)
    y[500:900, 0] = np.nan
    mode = min(nd.fit_state_space(y, 4).modes, key=lambda mode: abs(mode.period - PERIOD))
    size = np.linalg.norm(C[:, 0])
    angle = np.degrees(np.arccos(min(abs(C[:, 0] @ mode.direction) / size, 1)))
    return _mode_figures(mode, PERIOD, RELAXATION, size) | {"direction error in degrees": angle}


def _wandering(seed):
    rng = np.random.default_rng([seed, 1])
    drift = nd.linear.ARMA([0.998], variance=0.004).simulate(6000, seed=seed)
    y = np.cos(np.cumsum(0.3 + 0.01 * drift)) + 0.5 * rng.standard_normal(6000)
    return {"called wandering": nd.fit_state_space(y, 2).modes[0].wandering}


def _arma(seed):
    y = nd.linear.ARMA([1.2, -0.5], [0.4], 4.0, mean=3).simulate(500, seed=seed)
    fit, truth = nd.fit_arma(y, (2, 1)), {"a1": 1.2, "b1": 0.4, "process_noise_std": 2, "mean": 3}
    plain = nd.linear.ARMA([1.2, -0.5]).simulate(500, seed=seed)
    found = {f"{name} covered": _covers(fit, name, value) for name, value in truth.items()}
    for method in ("burg", "yule_walker"):
        found[f"{method} covered"] = _covers(nd.fit_ar(plain, 2, method), "a2", -0.5)
    return found | {"AR order found": nd.fit_ar(plain).order == 2}


def _sinusoid(noise):
    def trial(seed):
        model = nd.linear.DampedSinusoids([0.05], [0.005], [2], [1], noise, duration=600)
        fit = nd.fit_damped_sinusoids(model.simulate(600, seed=seed))
        figures = _mode_figures(fit.modes[0], 20, 200, model.modes[0].rms)
        return figures | {"count found": len(fit.modes) == 1}

    return trial


def random_system(rng, channels):
    """Up to three oscillators and two relaxators of any strength, in weak or strong noise."""
    parts = []
    for period in np.exp(rng.uniform(np.log(2.3), np.log(80), rng.integers(1, 4))):
        parts.append(oscillator(period, period * np.exp(rng.uniform(0, 3))))
    for pole in np.exp(-1 / np.exp(rng.uniform(0, 5, rng.integers(3)))):
        parts.append(nd.StateSpace([[pole]], [[1 - pole**2]], [1], 0))
    C = np.hstack(
        [
            np.outer(rng.uniform(0.3, 1, channels) * rng.choice([-1, 1], channels), part.C)
            for part in parts
        ]
    )
    A, Q = (block_diag(*(getattr(part, name) for part in parts)) for name in "AQ")
    return nd.StateSpace(A, Q, C, rng.choice([0.01, 0.3, 1]) ** 2)


def _optimum(seed, channels=1):
    """A maximum of the likelihood can't lie below the truth."""
    rng = np.random.default_rng(seed)
    truth = random_system(rng, channels)
    y = truth.simulate(int(rng.integers(1000, 6000)), seed=seed)
    y[rng.random(len(y)) < rng.choice([0, 0, 0.15])] = np.nan
    fit = nd.fit_state_space(y, truth.order)
    short = truth.log_likelihood(y) - fit.log_likelihood
    return {"at least the truth's likelihood": short < 0.01, "converged": fit.converged}


def studies():
    rare, usual = (0, 0.05), (0.95, 1)
    paper = {"order 2 and right": usual, "noise share": (0.526, 0.546), "noise covered": COVERS}
    paper |= {"called wandering": rare, "whiteness rejected": rare}
    yield Study("the paper's oscillator, any scale and offset, no hints", _paper, _MODE | paper)
    for case, trial in {
        "short: 1,000 samples": _order_two(1000),
        "long: 50,000 samples": _order_two(50_000),
        "quiet: SNR 10": _order_two(5000, snr=10),
        "noisy: SNR 0.4": _order_two(SAMPLES, snr=0.4),
        "30% missing": _order_two(5000, missing=0.3),
        "by EM": _order_two(5000, method="em"),
    }.items():
        yield Study(f"order 2, {case}", trial, _MODE | {"converged": (0.99, 1)})
    expect = {"at least the truth's likelihood": (0.98, 1), "converged": usual}
    yield Study("random systems of order 2 to 8", _optimum, expect)
    yield Study("the same in two channels", lambda seed: _optimum(seed, 2), expect, 100)
    expect = {"1 step covered": COVERS, "20 steps covered": COVERS}
    expect |= dict.fromkeys(["normality rejected", "feature rejected"], (0, 0.09))
    yield Study("forecasts and checks, 1,000 samples", _forecasts, expect, 400)
    yield Study("Table 1 and eq. 19", _table_one, {"AR(2) gives two relaxators": usual})
    yield Study("an oscillation in white noise", _white, {"state space": rare, "sinusoids": rare})
    yield Study("three channels with a gap in one", _sensor, _MODE)
    yield Study("a sinusoid whose frequency wanders", _wandering, {"called wandering": usual})
    names = ["a1", "b1", "process_noise_std", "mean", "burg", "yule_walker"]
    yield Study("ARMA(2, 1) and AR(2)", _arma, {f"{name} covered": COVERS for name in names})
    for noise in (0.05, 1.0):
        yield Study(
            f"a damped sinusoid, noise {noise}", _sinusoid(noise), _MODE | {"count found": usual}
        )
