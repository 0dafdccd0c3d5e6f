"""Drift and diffusion against kramersmoyal and statsmodels, and against simulated truths."""

from functools import cache, partial
from itertools import product

import numba
import numpy as np

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

SYSTEMS = OU, WELLS, TANH, RIPPLED = range(4)
NAMES = ("Ornstein–Uhlenbeck", "double well", "tanh drift", "rippled drift")
DT = 0.01
FALSE_ALARMS = (0.0, 0.09)  # of a test at 5%, over a few hundred seeds


@numba.njit(cache=True)
def drift(system, x):
    if system == OU:
        return -x
    if system == WELLS:
        return x - x**3
    return -2 * np.tanh(2 * x) if system == TANH else 1.5 * np.sin(3 * x) - x


@numba.njit(cache=True)
def diffusion(system, x):
    return 0.25 + 0.1 * x**2 if system == WELLS else 0.5 + 0 * x


@numba.njit(cache=True)
def _push(system, x, step):
    return np.sqrt(2 * diffusion(system, x) * step)


@numba.njit(cache=True)
def _integrate(system, n, dt, rng):
    substeps = round(dt / 0.005)
    path, x, step = np.empty(n + int(10 / dt)), 0.0, dt / substeps
    for t in range(len(path)):
        for _ in range(substeps):
            # Platen's scheme of weak order two: Euler's bias would show in D2's narrow bands.
            pull, push, kick = drift(system, x) * step, _push(system, x, step), rng.normal()
            up, down = _push(system, x + pull + push, step), _push(system, x + pull - push, step)
            x += (pull + drift(system, x + pull + push * kick) * step) / 2
            x += ((up + down + 2 * push) * kick + (up - down) * (kick * kick - 1)) / 4
        path[t] = x
    return path[-n:]


def simulate(system, n, seed, dt=DT, noise=0.0):
    """The state, by fine steps, and its observations with this share of noise."""
    rng = np.random.default_rng([seed, system, n])
    x = _integrate(system, n, dt, rng)
    return x, x + noise * x.std() * rng.standard_normal(n) if noise else x


def central(x):
    return np.linspace(*np.quantile(x, [0.025, 0.975]), 60)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def errors(fit, system, x):
    """The relative RMS errors of D1 and D2 over the central 95% of the states."""
    at = central(x)
    pairs = (fit.model.drift, drift), (fit.model.diffusion, diffusion)
    return tuple(rms(ours(at) - true(system, at)) / rms(true(system, at)) for ours, true in pairs)


def races():
    from kramersmoyal import km
    from statsmodels.nonparametric.kernel_regression import KernelReg

    for n in (10**6, 10**7):
        x, _ = simulate(WELLS, n, 0)
        given = partial(nd.fit_drift_diffusion, x, "kernel", 0.1, dt=DT)
        default = partial(nd.fit_drift_diffusion, x, dt=DT)
        peer, at = partial(km, x, powers=2, bw=0.1), central(x)
        coefficients, (edges,) = peer()
        assert np.allclose(
            given().model.drift(at), np.interp(at, edges, coefficients[1]) / DT, atol=0.02
        )
        assert errors(default(), WELLS, x)[0] < 0.1
        yield Race(f"kernel regression, {n:,} samples", given, "kramersmoyal", peer, 10)
        yield Race(
            f"default, clean, {n:,} samples", default, "kramersmoyal", partial(km, x, powers=2)
        )

    pair = np.column_stack([simulate(system, 10**6, 0)[0] for system in (OU, WELLS)])
    ours = partial(nd.fit_drift_diffusion, pair, dt=DT)
    powers = [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    peer = partial(km, pair, powers=np.array(powers))
    assert abs(ours().model.diffusion([0, 0])[0, 0] - 0.5) < 0.03
    assert abs(np.median(peer()[0][3, 40:60, 40:60]) / DT - 0.5) < 0.03
    yield Race("default, two channels, 1,000,000 samples", ours, "kramersmoyal", peer)

    x, _ = simulate(WELLS, 1000, 0, dt=0.1)
    ours = partial(nd.fit_drift_diffusion, x, "kernel", "cv", kernel="gaussian", dt=0.1)
    peer = partial(KernelReg, np.diff(x), x[:-1], "c", reg_type="lc", bw="cv_ls")
    theirs = peer()
    widths = np.array([ours().bandwidth["drift"]]), theirs.bw
    assert np.isclose(*(theirs.cv_loo(width, theirs.est["lc"]) for width in widths), rtol=1e-3)
    yield Race("cross-validated bandwidth, 1,000 samples", ours, "statsmodels", peer, 1000)


def loads():
    def fitting(method, noise=0.0, **options):
        def prepare(n):
            y = simulate(WELLS, n, 0, noise=noise)[1]
            return partial(nd.fit_drift_diffusion, y, method, dt=DT, **options)

        return prepare

    def planar(n):
        pair = np.column_stack([simulate(system, n, 0)[0] for system in (OU, WELLS)])
        return partial(nd.fit_drift_diffusion, pair, dt=DT)

    def using(call):
        def prepare(n):
            model = nd.fit_drift_diffusion(simulate(WELLS, 20_000, 0, noise=0.3)[1], dt=DT).model
            return partial(call, model, simulate(WELLS, n, 1, noise=0.3)[1])

        return prepare

    def summary(n):
        fit = fitting("auto")(n)
        return lambda: fit().summary()

    slow = (10**3, 10**5, 10**6)
    for method in ("auto", "histogram", "kernel", "local_linear"):
        yield Load(f"fit_drift_diffusion, {method}, clean", fitting(method))
    yield Load("fit_drift_diffusion, auto, 30% noise", fitting("auto", 0.3))
    yield Load(
        "fit_drift_diffusion, simulation selector", fitting("kernel", bandwidth="simulation"), slow
    )
    yield Load("fit_drift_diffusion, two channels", planar)
    yield Load("fit_drift_diffusion and summary", summary)
    yield Load("Langevin.simulate", using(lambda model, y: model.simulate(len(y))))
    yield Load("Langevin.log_likelihood", using(lambda model, y: model.log_likelihood(y)))
    yield Load("Langevin.smooth", using(lambda model, y: model.smooth(y)))


def studies():
    yield from _against_regression()
    coverage = dict.fromkeys(("D1 band", "D2 band"), COVERS) | {"converged": (0.98, 1)}
    for name, noise, dt, most in (
        ("30% noise", 0.3, DT, (0.15, 0.08)),
        ("100% noise", 1.0, DT, (0.35, 0.20)),
        ("dt = 0.3", 0.0, 0.3, (0.15, 0.10)),
    ):
        expect = {"D1 error": (0, most[0]), "D2 error": (0, most[1]), "noise error": (0, 0.05)}
        trial = partial(_accuracy, WELLS, 10**5, dt, noise)
        yield Study(f"double well, 100,000 samples, {name}", trial, expect | coverage)
    expect = coverage | dict.fromkeys(("slope covers", "mean D2 covers"), COVERS)
    expect |= {"mean D2 bias": (-0.05, 0.05)}
    expect |= dict.fromkeys(("Markov alarms", "Pawula alarms"), FALSE_ALARMS)
    for n, dt, noise, method in (
        (200, 0.1, 0.0, "auto"),
        (1000, DT, 0.0, "auto"),
        (10**4, DT, 0.0, "auto"),
        (10**5, DT, 0.0, "auto"),
        (10**4, DT, 0.0, "kernel"),
        (10**4, DT, 0.3, "auto"),
        (5000, 0.3, 0.0, "auto"),
    ):
        case = f"four systems in turn, {method}, {n:,} samples, dt = {dt}, {noise:.0%} noise"
        yield Study(case, partial(_calibration, n, dt, noise, method), expect, 400)
    case = "random systems, lengths, steps, noise, gaps and scales"
    yield Study(case, _random_system, coverage | {"gross misses": (0, 0.02)}, 400)
    yield Study("cubic reading of the double well, 30,000 samples", _reading, {"covers": COVERS})


def _against_regression():
    """The peer's default is our Epanechnikov kernel (``races`` checks that) at Silverman's h."""

    def error(system, x, *arguments, **options):
        at = central(x)
        estimate = nd.fit_drift_diffusion(x, *arguments, dt=DT, **options).model.drift(at)
        return rms(np.nan_to_num(estimate) - drift(system, at))

    def log_ratios(seed):
        logs = np.zeros((len(SYSTEMS), 3))
        for system, power in product(SYSTEMS, range(3)):
            x, _ = simulate(system, 1000 * 10**power, seed)
            silverman = x.std() * (4 / (3 * len(x))) ** 0.2
            logs[system, power] = np.log(error(system, x) / error(system, x, "kernel", silverman))
        each = dict(zip(NAMES, logs.mean(axis=1), strict=True))
        return each | {"first three": logs[:3].mean(), "all four": logs.mean()}

    def best_histogram(system, x):
        return min(error(system, x, bins=bins) for bins in np.geomspace(3, 60, 20).astype(int))

    def best_kernel(system, x):
        return min(error(system, x, "kernel", h * x.std()) for h in np.geomspace(0.08, 2.5, 20))

    def economy(estimate, fewer, seed):
        logs = {}
        for system in SYSTEMS:
            ours = estimate(system, simulate(system, fewer, seed)[0])
            logs[NAMES[system]] = np.log(
                ours / best_histogram(system, simulate(system, 10**5, seed)[0])
            )
        return logs | {"first three": np.mean([*logs.values()][:3])}

    half, even = (-np.inf, np.log(0.5)), {"first three": (-np.inf, 0)}
    case = "log drift error, default over kramersmoyal's default, 1,000 to 100,000 samples"
    yield Study(case, log_ratios, {"first three": half, "all four": half})
    case = "log drift error, default on 20,000 samples over the best histogram on 100,000"
    yield Study(case, partial(economy, error, 20_000), even)
    case = "log drift error, best kernel on 50,000 samples over the best histogram on 100,000"
    yield Study(case, partial(economy, best_kernel, 50_000), even)


def _covers(band, truth):
    return np.mean((band[0] <= truth) & (truth <= band[1]))


def _bands(fit, system, x):
    at = central(x)
    return {
        "D1 band": _covers(fit.drift_band(at), drift(system, at)),
        "D2 band": _covers(fit.diffusion_band(at), diffusion(system, at)),
    }


def _accuracy(system, n, dt, noise, seed):
    x, y = simulate(system, n, seed, dt, noise)
    fit = nd.fit_drift_diffusion(y, dt=dt)
    figures = dict(zip(("D1 error", "D2 error"), errors(fit, system, x), strict=True))
    figures["noise error"] = abs(fit.model.noise_std / x.std() - noise)
    return figures | _bands(fit, system, x) | {"converged": fit.converged}


@cache
def _long_run(system):
    return simulate(system, 50_000, 0, dt=0.5)[0]


def _calibration(n, dt, noise, method, seed):
    system = seed % len(SYSTEMS)
    x, y = simulate(system, n, seed, dt, noise)
    fit = nd.fit_drift_diffusion(y, method, dt=dt)
    # A regression's errors are those of the stationary process's figures. The others' are those of
    # the figures over the states that were visited.
    states = _long_run(system) if method == "kernel" else x
    slope, level = np.polyfit(states, drift(system, states), 1)[0], diffusion(system, states).mean()
    bias = fit.params["mean_diffusion"] / level - 1
    if method == "kernel":  # it estimates ⟨Δx²⟩/2τ, which the finite step puts below D2
        level -= dt / 2 * np.mean(drift(system, states) ** 2)
    return _bands(fit, system, x) | {
        "slope covers": _covers(fit.interval("drift_slope"), slope),
        "mean D2 covers": _covers(fit.interval("mean_diffusion"), level),
        "mean D2 bias": bias,
        "Markov alarms": fit.diagnostics["markov_p"] < 0.05,
        "Pawula alarms": fit.diagnostics["pawula_p"] < 0.05,
        "likelihood used": fit.method == "likelihood",
        "converged": fit.converged,
    }


def _random_system(seed):
    rng, z = np.random.default_rng(seed), np.linspace(-6, 6, 601)
    slope, cube, ripple, tilt, bowl = rng.uniform([-1, 0.1, -1, -0.7, -0.5], [2, 1, 1, 0.7, 1])
    d1 = -slope * z - cube * z**3 + ripple * np.sin(2 * z + rng.uniform(0, 6))
    d2 = 0.5 * np.exp(tilt * np.tanh(z) + bowl * z**2 / (2 + z**2))
    n, dt, scale = 10 ** rng.uniform([3, -2.3, -6], [4.5, -0.6, 6])
    true = nd.langevin.Langevin(scale * z, scale * d1, scale**2 * d2, 1 / dt)
    x = true.simulate(int(n), seed=seed)
    y = x + rng.choice([0, 0.05, 0.3, 0.7]) * x.std() * rng.normal(size=len(x))
    y[rng.random(len(y)) < rng.choice([0, 0.2])] = np.nan
    fit, at = nd.fit_drift_diffusion(y, dt=dt), central(x)
    pairs = (fit.drift_band, true.drift(at)), (fit.diffusion_band, true.diffusion(at))
    d1_band, d2_band = (_covers(band(at), truth) for band, truth in pairs)
    gross = any(_covers(band(at, 0.9999), truth) < 0.9 for band, truth in pairs)
    figures = {"D1 band": d1_band, "D2 band": d2_band, "gross misses": gross}
    return figures | {"converged": fit.converged}


def _reading(seed):
    reading = nd.fit_drift_diffusion(simulate(WELLS, 30_000, seed)[0], dt=DT).polynomial()
    misses = np.append(reading.drift - [0, 1, 0, -1], reading.diffusion - [0.25, 0, 0.1])
    reach = 1.96 * np.append(reading.drift_stderr, reading.diffusion_stderr)
    return {"covers": np.mean(abs(misses) < reach), "cubic term": reading.drift[3]}
