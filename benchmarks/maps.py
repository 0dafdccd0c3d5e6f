"""Nonlinear maps and the exponential autoregression."""

import numpy as np

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

HENON = {"1": 1.0, "x(t-1)^2": -1.4, "x(t-2)": 0.3}
LOGISTIC = {"x(t-1)": 3.7, "x(t-1)^2": -3.7}
CUBIC = {"x(t-1)": 2.4, "x(t-1)^3": -1.0}


def observed(model, n, noise, seed):
    clean = model.simulate(n, seed=seed)
    return clean + noise * clean.std() * np.random.default_rng([seed, 1]).standard_normal(n)


def henon(n=2000, noise=0.1, seed=0):
    model = nd.maps.PolynomialMap(powers=[[0, 0], [2, 0], [0, 1]], coefficients=[1, -1.4, 0.3])
    return observed(model, n, noise, seed)


def logistic(n=2000, noise=0.1, seed=0):
    model = nd.maps.PolynomialMap(
        powers=[[1], [2]], coefficients=[3.7, -3.7], process_noise_std=0.01, start=(0.4,)
    )
    return observed(model, n, noise, seed)


def cubic(n=2000, noise=0.1, seed=0):
    model = nd.maps.PolynomialMap(
        powers=[[1], [3]], coefficients=[2.4, -1], process_noise_std=0.02, start=(0.4,)
    )
    return observed(model, n, noise, seed)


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


def polynomial_trial(data, truth, n, noise, **options):
    top = list(truth)[1]
    order, degree = 1 + ("x(t-2)" in truth), int(top[-1])

    def trial(seed):
        y = data(n, noise, seed)
        fit = nd.fit_map(y, **options)
        plain = nd.fit_map(y, order, degree=degree, method="least_squares")
        exact = set(fit.model.terms) == set(truth)  # else the coefficient is not comparable
        return {
            "leading coefficient": abs(fit.params[top]) if exact else np.nan,
            "by least squares": abs(plain.params.get(top, 0.0)),
            "exact terms": exact,
            "covers": covers(fit, truth),
            "dynamical noise found": fit.process_noise_p < 0.01,
            "converged": fit.converged,
        }

    return trial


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


def forecast_trial(seed):
    y = logistic(1010, 0.1, seed)
    forecast = nd.fit_map(y[:1000], 1, degree=2).model.forecast(y[:1000], 10)
    return {"covers": np.mean((forecast.lower <= y[1000:]) & (y[1000:] <= forecast.upper))}


def studies():
    good = {"exact terms": (0.8, 1), "covers": COVERS, "converged": (0.95, 1)}
    calm, kicked = {"dynamical noise found": (0, 0.05)}, {"dynamical noise found": (0.95, 1)}
    for n, noise, within in (
        (2000, 0.02, 0.02),
        (2000, 0.1, 0.02),
        (2000, 0.3, 0.06),
        (300, 0.1, 0.02),
    ):
        expect = good | calm | {"leading coefficient": (1.4 - within, 1.4 + within)}
        case = f"Hénon (1.4), {n:,} samples, {noise:.0%} noise"
        yield Study(case, polynomial_trial(henon, HENON, n, noise), expect, 60)
    for noise, within in ((0.0, 0.02), (0.1, 0.02), (0.3, 0.06)):
        expect = (
            good
            | {"leading coefficient": (3.7 - within, 3.7 + within)}
            | (kicked if noise < 0.3 else {})
        )
        case = f"logistic (3.7) with dynamical noise, {noise:.0%} noise"
        yield Study(case, polynomial_trial(logistic, LOGISTIC, 2000, noise), expect, 60)
    case = "cubic (1) with dynamical noise, 10% noise"
    yield Study(case, polynomial_trial(cubic, CUBIC, 2000, 0.1), good | kicked, 60)
    shooting = {"order": 2, "degree": 2, "method": "multiple_shooting"}
    for noise in (0.02, 0.1, 0.3):
        trial = polynomial_trial(henon, HENON, 2000, noise, **shooting)
        yield Study(f"Hénon (1.4) by multiple shooting, {noise:.0%} noise", trial, good, 60)
    for n, noise in ((500, 0.0), (5000, 0.0), (2000, 0.2), (2000, 0.5)):
        expect = {"covers": COVERS, "noise found": (0.95, 1) if noise else (0, 0.05)}
        yield Study(
            f"ExpAR(2), {n:,} samples, {noise:.0%} noise", expar_trial(n, noise), expect, 80
        )
    yield Study(
        "a noisy linear oscillator",
        linear_trial,
        {"nonlinear terms": (0, 0.05), "covers": COVERS},
        60,
    )
    yield Study("forecasts of the logistic map, 1 to 10 steps", forecast_trial, {"covers": COVERS})
