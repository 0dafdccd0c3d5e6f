"""Nonlinear maps and the exponential autoregression."""

from dataclasses import replace

import numpy as np

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

HENON = {"1": 1.0, "x(t-1)^2": -1.4, "x(t-2)": 0.3}
LOGISTIC = {"x(t-1)": 3.7, "x(t-1)^2": -3.7}

# Each map's powers and coefficients, the leading one last, and its dynamical noise if it has any.
MAPS = {
    "Hénon": ([[0, 0], [0, 1], [2, 0]], [1, 0.3, -1.4], 0.003),
    "logistic": ([[1], [2]], [3.7, -3.7], 0.01),
    "cubic": ([[1], [3]], [2.4, -1], 0.02),
    "Duffing": ([[0, 1], [3, 0], [1, 0]], [-0.2, -1, 2.75], None),  # any noise lets it escape
    "delayed logistic": ([[1, 0], [1, 1]], [2.1, -2.1], 0.01),
    "Ricker-like": ([[2], [3], [1]], [-12, 6, 6], 0.003),
    "smooth Lozi": ([[0, 0], [0, 1], [4, 0], [2, 0]], [0.9, 0.2, 0.7, -2.2], 0.01),
    "Hénon of order 3": ([[0, 0, 1], [0, 2, 0], [0, 0, 0]], [-0.1, -1, 1.65], 0.005),
}


def polynomial(name, kicked):
    powers, coefficients, kick = MAPS[name]
    return nd.maps.PolynomialMap(
        powers=powers,
        coefficients=coefficients,
        process_noise_std=kick if kicked else 0.0,
        start=() if name == "Hénon" else (0.4, 0.3, 0.3)[: len(powers[0])],
    )


def observed(model, n, noise, seed):
    clean = model.simulate(n, seed=seed)
    return clean + noise * clean.std() * np.random.default_rng([seed, 1]).standard_normal(n)


def henon(n=2000, noise=0.1, seed=0):
    return observed(polynomial("Hénon", False), n, noise, seed)


def logistic(n=2000, noise=0.1, seed=0):
    return observed(polynomial("logistic", True), n, noise, seed)


def oscillator(n=2000, noise=0.0, seed=0):
    """An ExpAR(2) whose small oscillations grow and whose large ones die."""
    model = nd.maps.ExpAR(phi=[1.3, -0.7], pi=[0.5, -0.4], gamma=1.0, process_noise_std=0.2)
    return observed(model, n, noise, seed)


def plain_search(y, order):
    """The least sum of squares over 60 values of gamma."""
    x = y - y.mean()
    lags = np.column_stack([x[order - lag : -lag] for lag in range(1, order + 1)])
    best = np.inf
    for gamma in np.geomspace(0.01, 100, 60) / x.var():
        design = np.hstack([lags, lags * np.exp(-gamma * lags[:, :1] ** 2)])
        errors = x[order:] - design @ np.linalg.lstsq(design, x[order:])[0]
        best = min(best, errors @ errors)
    return best


def races():
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS

    for n, order in ((114, 11), (1000, 2), (4097, 8)):
        y = oscillator(n, 0.1)

        def profile(y=y, order=order):
            return nd.fit_expar(y, order, method="profile")

        assert np.nansum(profile().residuals ** 2) <= plain_search(y, order)
        job = f"ExpAR({order}) by least squares, {n:,} samples"
        yield Race(job, profile, "NumPy, 60 gammas", lambda y=y, p=order: plain_search(y, p), 10)

    noisy = henon()

    def frols():
        model = FROLS(
            ylag=6,
            order_selection=True,
            n_info_values=30,
            info_criteria="bic",
            basis_function=Polynomial(degree=4),
            model_type="NAR",
        )
        return model.fit(y=noisy[:, None])

    assert set(nd.fit_map(noisy).model.terms) == set(HENON)
    job = "Hénon's terms among 6 lags to degree 4"
    for method, label in (("least_squares", "least squares"), ("auto", "noise-aware")):
        call = lambda method=method: nd.fit_map(noisy, method=method)  # noqa: E731
        yield Race(f"{job}, {label}", call, "sysidentpy", frols, 50 if method != "auto" else 2)


def loads():
    sizes = (10**3, 10**5, 10**6)

    def fitting(fit, data, **options):
        def prepare(n):
            y = data(n)
            return lambda: fit(y, **options)

        return prepare

    def using(name):
        def prepare(n):
            model, y = nd.fit_map(henon(), 2, degree=2).model, henon(n)
            arguments = {"simulate": (n,), "forecast": (y, 20)}.get(name, (y,))
            options = {"clip": True} if name == "simulate" else {}  # noise lets Hénon escape
            return lambda: getattr(model, name)(*arguments, **options)

        return prepare

    yield Load("fit_expar, profile", fitting(nd.fit_expar, oscillator, method="profile"))
    yield Load("fit_expar, noisy", fitting(nd.fit_expar, lambda n: oscillator(n, 0.3)), sizes)
    genetic = fitting(nd.fit_expar, oscillator, order=2, method="ga_rls")
    yield Load("fit_expar, ga_rls", genetic, (10**3, 10**4, 10**5))
    yield Load("fit_map, least squares", fitting(nd.fit_map, logistic, method="least_squares"))
    for basis in ("polynomial", "rbf", "sigmoid", "local_linear"):
        yield Load(f"fit_map, {basis}", fitting(nd.fit_map, henon, basis=basis), sizes)
    shooting = fitting(nd.fit_map, henon, order=2, degree=2, method="multiple_shooting")
    yield Load("fit_map, multiple shooting", shooting, (10**3, 10**4, 10**5))
    for name in ("simulate", "log_densities", "smooth", "forecast"):
        yield Load(f"a map's {name}", using(name))


def covers(fit, truth):
    """The share of the true values that lie in their intervals."""
    intervals = (fit.interval(name) if name in fit.params else (0, 0) for name in truth)
    return np.mean(
        [low <= v <= high for (low, high), v in zip(intervals, truth.values(), strict=True)]
    )


def polynomial_trial(model, n, noise, **options):
    leading = next(iter(replace(model, powers=model.powers[-1:], coefficients=[1.0]).terms))

    def trial(seed):
        y = observed(model, n, noise, seed)
        fit = nd.fit_map(y, **options)
        plain = nd.fit_map(y, model.order, degree=model.degree, method="least_squares", prune=False)
        exact = set(fit.model.terms) == set(model.terms)  # else the coefficients are not comparable
        levels = {"noise_std": noise * model.simulate(n, seed=seed).std()}
        levels["process_noise_std"] = model.process_noise_std
        return {
            "leading coefficient": abs(fit.params[leading]) if exact else np.nan,
            "by least squares": abs(plain.params[leading]),
            "exact terms": exact,
            "covers": covers(fit, model.terms),
            "given exact terms": covers(fit, model.terms) if exact else np.nan,
            "noise covered": covers(fit, {name: v for name, v in levels.items() if v}),
            "dynamical noise found": fit.process_noise_p < 0.01,
            "converged": fit.converged,
        }

    return trial


def polynomial_study(name, kicked, noise, n=2000, seeds=200, **options):
    model, shooting = polynomial(name, kicked), "method" in options
    true, faint = abs(model.coefficients[-1]), model.process_noise_std < 0.01
    within = 0.06 if noise > 0.1 else 0.02
    within *= 1 if name in ("Hénon", "logistic") else true
    expect = dict.fromkeys(["given exact terms", "noise covered"], COVERS)
    expect |= {"leading coefficient": (true - within, true + within), "converged": (0.95, 1)}
    expect["exact terms"] = (0.5, 1)
    if noise <= 0.1 or name in ("Hénon", "logistic"):
        expect |= {"exact terms": (0.8, 1), "covers": COVERS}
    if not kicked:
        expect["dynamical noise found"] = (0, 0.05)
    elif noise <= 0.1 and not faint:
        expect["dynamical noise found"] = (0.8, 1)
    case = (
        f"{name} ({true:g})" + " with dynamical noise" * kicked + " by multiple shooting" * shooting
    )
    case += f", {n:,} samples, {noise:.0%} noise"
    return Study(case, polynomial_trial(model, n, noise, **options), expect, seeds)


def random_trial(seed):
    """Any of the maps, a little detuned, at any length and noise, and often with gaps."""
    rng = np.random.default_rng([seed, 2])
    name = rng.choice(list(MAPS))
    model = polynomial(name, MAPS[name][2] and rng.random() < 0.5)
    model = replace(model, coefficients=model.coefficients * rng.uniform(0.97, 1))
    n = int(10 ** rng.uniform(2.5, 3.6))
    y = observed(model, n, rng.uniform(0.01, 0.3), seed)
    y[rng.random(n) < rng.choice([0, 0, 0.05, 0.2])] = np.nan
    fit = nd.fit_map(y, max_order=4)
    exact = set(fit.model.terms) == set(model.terms)
    found = {"exact terms": exact, "converged": fit.converged}
    return found | {"given exact terms": covers(fit, model.terms) if exact else np.nan}


def expar_trial(n, noise):
    truth = {"phi_1": 1.3, "phi_2": -0.7, "pi_1": 0.5, "pi_2": -0.4, "gamma": 1.0}

    def trial(seed):
        y = oscillator(n, noise, seed)
        fit, plain = nd.fit_expar(y, max_order=4), nd.fit_expar(y, 2, method="profile")
        return {
            "phi_1 + pi_1 (1.8)": fit.params["phi_1"] + fit.params["pi_1"],
            "by least squares": plain.params["phi_1"] + plain.params["pi_1"],
            "order 2": fit.order == 2,
            "covers": covers(fit, truth),
            "noise found": fit.method == "likelihood",
            "converged": fit.converged,
        }

    return trial


def linear_trial(seed):
    A, Q = [[1.6, -0.8], [1.0, 0.0]], np.diag([1.0, 0.0])
    fit = nd.fit_map(nd.StateSpace(A, Q, [[1.0, 0.0]], 2.0).simulate(2000, seed=seed))
    truth = {"x(t-1)": 1.6, "x(t-2)": -0.8, "process_noise_std": 1.0, "noise_std": 2**0.5}
    return {"nonlinear terms": fit.model.degree > 1, "covers": covers(fit, truth)}


def forecast_trial(data, noise, order, basis):
    def trial(seed):
        past, future = np.split(data(1010, noise, seed), [1000])
        forecast = nd.fit_map(past, order, basis=basis).model.forecast(past, 10)
        inside = (forecast.lower <= future) & (future <= forecast.upper)
        return {"covers": inside.mean()}

    return trial


def studies():
    for noise in (0.02, 0.1, 0.3):
        yield polynomial_study("Hénon", False, noise)
    yield polynomial_study("Hénon", False, 0.1, n=300)
    yield polynomial_study("Hénon", False, 0.1, n=10_000, seeds=100, order=2, degree=2)
    yield polynomial_study("logistic", True, 0.0, seeds=400)
    for name in ("logistic", "cubic"):
        for noise in (0.1, 0.3):
            yield polynomial_study(name, True, noise)
    yield polynomial_study("Duffing", False, 0.1, max_order=3)
    yield polynomial_study("Duffing", False, 0.3, seeds=100, max_order=3)
    for name, kicked in (
        ("delayed logistic", False),
        ("Ricker-like", True),
        ("smooth Lozi", False),
        ("Hénon of order 3", True),
    ):
        yield polynomial_study(name, kicked, 0.1, max_order=4)
        yield polynomial_study(name, not kicked, 0.3, max_order=4)
    for noise in (0.02, 0.1, 0.3):
        yield polynomial_study("Hénon", False, noise, order=2, degree=2, method="multiple_shooting")
    expect = {"given exact terms": COVERS, "converged": (0.95, 1)}
    yield Study("random maps, lengths, noise levels and gaps", random_trial, expect, 300)
    for n, noise in ((500, 0.0), (5000, 0.0), (2000, 0.2), (2000, 0.5)):
        expect = {"covers": COVERS, "noise found": (0.95, 1) if noise else (0, 0.05)}
        yield Study(
            f"ExpAR(2), {n:,} samples, {noise:.0%} noise", expar_trial(n, noise), expect, 400
        )
    expect = {"nonlinear terms": (0, 0.05), "covers": COVERS}
    yield Study("a noisy linear oscillator", linear_trial, expect)
    forecasts = [("the logistic map", logistic, 0.1, 1, "polynomial")]
    forecasts += [("Hénon", henon, 0.3, 2, "polynomial")]
    forecasts += [("Hénon", henon, 0.1, 2, basis) for basis in ("rbf", "sigmoid", "local_linear")]
    for name, data, noise, order, basis in forecasts:
        case = f"forecasts of {name} by {basis}, 1 to 10 steps, {noise:.0%} noise"
        yield Study(case, forecast_trial(data, noise, order, basis), {"covers": COVERS})
