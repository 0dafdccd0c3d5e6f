"""Differential equations: speed beside CasADi, cost against size, and calibration."""

import itertools

import numpy as np

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

PREY = "x1' = k1*x1 - k2*x1*x2; x2' = k2*x1*x2 - k3*x2"
PREY_TRUTH = {"k1": 1.0, "k2": 1.5, "k3": 2.0, "x1(0)": 0.3, "x2(0)": 0.8}
PREY_GUESS = {"k1": 0.5, "k2": 0.75, "k3": 1.0, "x2(0)": 0.5}
CRAMER_RAO = {"k1": 0.159, "k2": 0.364, "k3": 0.487}
LORENZ = "x' = s*(y - x); y' = x*(r - z) - y; z' = x*y - b*z"
LORENZ_TRUTH = {"s": 10.0, "r": 28.0, "b": 8 / 3}
LORENZ_GUESS = {name: 2 * value for name, value in LORENZ_TRUTH.items()}


def prey_data(seed, n=101, noise=0.5):
    system, t = nd.System(PREY, observe="x1"), 0.2 * np.arange(n)
    return system, t, system.simulate(PREY_TRUTH, t, noise_std=noise, seed=seed)


def lorenz_data(seed, n=1001):
    """x on the attractor at steps of 0.02, without noise and with 10% of it."""
    system, t = nd.System(LORENZ, observe="x"), 0.02 * np.arange(n)
    rng = np.random.default_rng(seed)
    start = dict(zip(("x(0)", "y(0)", "z(0)"), rng.uniform(1, 20, 3), strict=True))
    x = system.simulate(LORENZ_TRUTH | start, t, t0=-10)
    return system, t, x, x + 0.1 * x.std() * rng.standard_normal(n)


def chain_data(seed, n=100):
    """A ring of 20 states with 20 rates and 10 saturations, of which every other is observed."""
    flows = [f"v{i} = k{i}*x{i}" + (f"/(1 + c{i}*x{i})" if i % 2 else "") for i in range(20)]
    rates = [f"x{i}' = v{(i - 1) % 20} - v{i}" for i in range(20)]
    system = nd.System(flows + rates, observe=[f"x{i}" for i in range(1, 20, 2)])
    rng, t = np.random.default_rng(seed), np.linspace(0, 20, n)
    truth = {name: rng.uniform(0.5, 1.5) for name in system.parameters}
    start = {f"x{i}(0)": 5.0 * (i % 4 == 0) for i in range(20)}
    y = system.simulate(truth | start, t, noise_std=0.01, seed=seed)
    guess = {name: value * 2 ** rng.uniform(-1, 1) for name, value in truth.items()}
    return truth, lambda: nd.fit_ode(system, y, t=t, guess=guess, fixed=start)


def casadi_shooting(rates, t, y, guess, hidden, every, substeps, slacks, lower):
    """Multiple shooting by IPOPT with a Gauss–Newton Hessian. Building it is not timed.

    Continuity is relaxed to each of ``slacks`` in turn, the last of which is zero.
    """
    import casadi as ca

    n, q, h = 1 + len(hidden), len(guess), (t[1] - t[0]) / substeps
    x, p = ca.SX.sym("x", n), ca.SX.sym("p", q)
    end = x
    for _ in range(substeps):
        a = ca.vertcat(*rates(end, p))
        b = ca.vertcat(*rates(end + h / 2 * a, p))
        c = ca.vertcat(*rates(end + h / 2 * b, p))
        end = end + h / 6 * (a + 2 * b + 2 * c + ca.vertcat(*rates(end + h * c, p)))
    step, firsts = ca.Function("step", [x, p], [end]), range(0, len(t) - 1, every)
    nodes = ca.SX.sym("nodes", n, len(firsts))
    residuals, gaps = [nodes[0, 0] - y[0]], []
    for k, first in enumerate(firsts):
        state = nodes[:, k]
        for sample in y[first + 1 : first + every + 1]:
            state = step(state, p)
            residuals.append(state[0] - sample)
        gaps += [state - nodes[:, k + 1]] if k + 1 < len(firsts) else []
    w, r, g = ca.veccat(p, nodes), ca.vertcat(*residuals), ca.vertcat(*gaps)
    slopes, factor = ca.jacobian(r, w), ca.SX.sym("factor")
    arguments = [w, ca.SX.sym("none", 0), factor, ca.SX.sym("multipliers", g.numel())]
    hessian = ca.Function("nlp_hess_l", arguments, [factor * ca.triu(slopes.T @ slopes)])
    quiet = {
        "print_time": False,
        "show_eval_warnings": False,
        "ipopt.max_iter": 300,
        "ipopt.print_level": 0,
        "ipopt.sb": "yes",
        "ipopt.tol": 1e-6,
    }
    problem = {"x": w, "f": ca.sumsqr(r) / 2, "g": g}
    solver = ca.nlpsol("fit", "ipopt", problem, quiet | {"hess_lag": hessian})
    start = np.concatenate([guess, *([y[first], *hidden] for first in firsts)])
    limits = np.append(np.full(q, lower), np.full(nodes.numel(), -np.inf))

    def fit():
        at = start
        for slack in slacks:
            at = solver(x0=at, lbx=limits, lbg=-slack, ubg=slack)["x"]
        return at.full().ravel()[:q]

    return fit


def race(job, system, t, y, guess, peer, target):
    def ours():
        return nd.fit_ode(system, y, t=t, guess=guess)

    fit = ours()
    assert fit.converged
    for name, value in zip(system.parameters, peer(), strict=True):
        assert abs(fit.params[name] - value) < 0.2 * fit.stderr[name], (name, value)
    return Race(job, ours, "CasADi, IPOPT", peer, target)


def prey_rates(x, k):
    return k[0] * x[0] - k[1] * x[0] * x[1], k[1] * x[0] * x[1] - k[2] * x[1]


def lorenz_rates(x, p):
    return p[0] * (x[1] - x[0]), x[0] * (p[1] - x[2]) - x[1], x[0] * x[1] - p[2] * x[2]


def races():
    system, t, y = prey_data(0)
    peer = casadi_shooting(prey_rates, t, y, [0.5, 0.75, 1.0], [0.5], 3, 4, [0], 0)
    yield race("Lotka–Volterra, 101 samples", system, t, y, PREY_GUESS, peer, 10)
    system, t, _, y = lorenz_data(0)
    guess = list(LORENZ_GUESS.values())
    peer = casadi_shooting(lorenz_rates, t, y, guess, [0.0, 20.0], 5, 2, [2.0, 0], 0)
    guess = LORENZ_GUESS | {"y(0)": 0.0, "z(0)": 20.0}
    yield race("Lorenz from x, 1,001 samples", system, t, y, guess, peer, 5)


def loads():
    sizes = (10**3, 10**4, 10**5)

    def prey(n):
        """One record takes from 5 to 30 iterations at any length, so several are timed."""
        records = [prey_data(seed, n) for seed in range(5)]
        return lambda: [nd.fit_ode(system, y, t=t, guess=PREY_GUESS) for system, t, y in records]

    def lorenz(n):
        system, t, _, y = lorenz_data(0, n)
        return lambda: nd.fit_ode(system, y, t=t, guess=LORENZ_GUESS)

    def bands(n):
        system, t, y = prey_data(0, n)
        return nd.fit_ode(system, y, t=t, guess=PREY_GUESS).trajectory

    def simulate(n):
        system, t = nd.System(PREY), 0.2 * np.arange(n)
        return lambda: system.simulate(PREY_TRUTH, t)

    def new_equations(n):
        """The number in the text is never the same, so nothing comes from the cache."""
        _, t, y = prey_data(0, n)
        texts = (f"{PREY} + {np.random.default_rng().random()}*1e-12" for _ in itertools.count())
        return lambda: nd.fit_ode(nd.System(next(texts), observe="x1"), y, t=t, guess=PREY_GUESS)

    yield Load("fit_ode, Lotka–Volterra, five records", prey, sizes)
    yield Load("fit_ode, Lorenz", lorenz, sizes)
    yield Load("fit_ode, 20 states and 30 parameters", lambda n: chain_data(0, n)[1], (100, 1000))
    yield Load("fit_ode, with compiling new equations", new_equations, (100,))
    yield Load("trajectory with bands", bands, sizes)
    yield Load("System.simulate", simulate)


def covers(interval, value):
    return interval[0] <= value <= interval[1]


def coverage(fit, truth):
    return {f"{name} covered": covers(fit.interval(name), value) for name, value in truth.items()}


def at_optimum(fit, y, clean):
    """The optimum fits at least as well as the truth."""
    return fit.converged and np.sum(fit.residuals**2) <= np.sum((y - clean) ** 2)


def prey_reach(random):
    def trial(seed):
        system, t, y = prey_data(seed)
        clean, rng = system.simulate(PREY_TRUTH, t), np.random.default_rng([1, seed])
        scattered = {name: PREY_TRUTH[name] * 4 ** rng.uniform(-1, 1) for name in PREY_GUESS}
        guess = scattered if random else PREY_GUESS
        fit = nd.fit_ode(system, y, t=t, guess=guess)
        single = nd.fit_ode(system, y, t=t, guess=guess, method="initial_value")
        wrong = [each.converged and not at_optimum(each, y, clean) for each in (fit, single)]
        return {
            "optimum": at_optimum(fit, y, clean),
            "optimum by initial value": at_optimum(single, y, clean),
            "false success": any(wrong),
        }

    return trial


def prey_errors(n, noise):
    def trial(seed):
        system, t, y = prey_data(seed, n, noise)
        fit = nd.fit_ode(system, y, t=t, guess=PREY_GUESS)
        found = coverage(fit, {name: PREY_TRUTH[name] for name in CRAMER_RAO})
        found["k2 profile covered"] = covers(fit.interval("k2", "profile"), 1.5)
        found["k2 bias"] = fit.params["k2"] / 1.5 - 1
        path = fit.trajectory([t[n // 2]])
        middle = system.simulate(PREY_TRUTH, [t[n // 2]], t0=0)[0]
        found["band covered"] = covers((path.lower["x1"][0], path.upper["x1"][0]), middle)
        found["false alarm"] = fit.diagnostics["whiteness_p"] < 0.05
        if (n, noise) == (101, 0.5):
            found |= {f"{k} error / Cramér–Rao": fit.stderr[k] / v for k, v in CRAMER_RAO.items()}
        return found

    return trial


def lorenz_trial(seed):
    system, t, x, y = lorenz_data(seed)
    fit = nd.fit_ode(system, y, t=t, guess=LORENZ_GUESS)
    return {"optimum": at_optimum(fit, y, x)} | coverage(fit, LORENZ_TRUTH)


def unstable_trial(seed):
    system = nd.System("x1' = x2; x2' = mu^2*x1 - (mu^2 + p^2)*sin(p*t)", observe="x1")
    t = np.linspace(0, 1, 21)
    y = np.sin(np.pi * t) + 0.05 * np.random.default_rng(seed).standard_normal(len(t))
    fit = nd.fit_ode(system, y, t=t, guess={"p": 1}, fixed={"mu": 60, "x1(0)": 0, "x2(0)": np.pi})
    return {"p = pi to 1e-6": fit.converged and abs(fit.params["p"] - np.pi) < 1e-6}


def robertson_trial(seed):
    system = nd.System("a' = -k1*a + k3*b*c; b' = k1*a - k3*b*c - k2*b^2; c' = k2*b^2")
    truth, start = {"k1": 0.04, "k2": 3e7, "k3": 1e4}, {"a(0)": 1, "b(0)": 0, "c(0)": 0}
    t, rng = np.logspace(-3, 5, 30), np.random.default_rng(seed)
    y = system.simulate(truth | start, t, t0=0) * np.exp(0.05 * rng.standard_normal((30, 3)))
    guess = {name: value * 4 ** rng.uniform(-1, 1) for name, value in truth.items()}
    fit = nd.fit_ode(system, y, t=t, t0=0, guess=guess, fixed=start, noise="lognormal")
    return {"converged": fit.converged} | coverage(fit, truth)


def epidemic_trial(noise, level, days):
    system = nd.System(
        "S' = -beta*S*I/N; I' = beta*S*I/N - gamma*I; S(0) = N - I(0); R0 = beta/gamma; N = 1e5",
        observe="cases = accumulate(beta*S*I/N)",
    )
    truth, t = {"beta": 0.5, "gamma": 0.25, "I(0)": 20.0}, np.arange(1.0, days + 1)
    model = nd.ode.ODE(
        system=system, params=truth, t0=0.0, times=t, noise=(noise,), noise_std=level
    )

    def trial(seed):
        y, guess = model.simulate(seed=seed), {"beta": 1.0, "gamma": 0.4, "I(0)": 5}
        fit = nd.fit_ode(system, y, t=t, guess=guess, noise=noise)
        found = {"called inseparable": {"beta", "gamma"} <= set(fit.undetermined)}
        if days > 30:
            found |= {"converged": fit.converged} | coverage(fit, {"beta": 0.5, "R0": 2.0})
        return found

    return trial


def chain_trial(seed):
    truth, fit = chain_data(seed)
    fit = fit()
    return {"converged": fit.converged, "covered": np.mean(list(coverage(fit, truth).values()))}


# Equations, what is observed, typical constants, and the span of a record.
ASSORTED = (
    (PREY, "x1", PREY_TRUTH, 20),
    ("x' = r*x*(1 - x/K)", "x", {"r": 1, "K": 10, "x(0)": 0.3}, 10),
    ("x' = v; v' = -c*v - k*sin(x)", "x", {"c": 0.2, "k": 4, "x(0)": 1, "v(0)": 0.5}, 15),
    ("x' = v; v' = mu*(1 - x^2)*v - k*x", "x", {"mu": 1.5, "k": 1, "x(0)": 1, "v(0)": 1}, 30),
    ("s' = -v*s/(K + s)", "s", {"v": 1, "K": 2, "s(0)": 6}, 15),
)


def random_trial(seed):
    """A random system, length, noise, share of gaps and guess."""
    rng = np.random.default_rng([2, seed])
    equations, observe, typical, span = ASSORTED[seed % len(ASSORTED)]
    system = nd.System(equations, observe=observe)
    truth = {name: value * 1.5 ** rng.uniform(-1, 1) for name, value in typical.items()}
    t = np.sort(np.append(0, rng.uniform(0, span, int(10 ** rng.uniform(1.8, 3.3)))))
    clean = system.simulate(truth, t)
    y = clean + clean.std() * 10 ** rng.uniform(-3, -0.5) * rng.standard_normal(len(t))
    y[rng.random(len(t)) < rng.uniform(0, 0.3)] = np.nan
    guess = {name: truth[name] * 3 ** rng.uniform(-1, 1) for name in system.parameters}
    fit = nd.fit_ode(system, y, t=t, guess=guess)
    best = np.nansum(fit.residuals**2) <= np.nansum((y - clean) ** 2)
    return {
        "optimum": fit.converged and best,
        "false success": fit.converged and not best,
        "covered": np.mean(list(coverage(fit, truth).values())),
    }


def studies():
    def covering(*names):
        return {f"{name} covered": COVERS for name in names}

    never, always = (0, 0), (1, 1)
    expect = {"optimum": always, "false success": never}
    yield Study("Lotka–Volterra, the paper's guess", prey_reach(False), expect)
    expect = {"optimum": (0.96, 1), "false success": never}
    yield Study("Lotka–Volterra, guesses within a factor of 4", prey_reach(True), expect)
    expect = covering("k1", "k2", "k3", "k2 profile", "band") | {"false alarm": (0, 0.08)}
    expect |= {f"{name} error / Cramér–Rao": (0.8, 1.25) for name in CRAMER_RAO}
    for n, noise in ((101, 0.5), (41, 0.2), (1001, 0.5), (101, 0.001), (401, 1.0)):
        case = f"Lotka–Volterra, {n:,} samples, noise {noise}"
        yield Study(case, prey_errors(n, noise), expect, 300)
    expect = {"optimum": (0.95, 1)} | covering(*LORENZ_TRUTH)
    yield Study("Lorenz from x, 20 time units, 10% noise, guesses doubled", lorenz_trial, expect)
    yield Study("Bock's unstable problem, mu = 60", unstable_trial, {"p = pi to 1e-6": always})
    expect = {"converged": always} | covering("k1", "k2", "k3")
    yield Study("Robertson's stiff kinetics, 5% log-normal noise", robertson_trial, expect)
    expect = {"converged": always, "called inseparable": never} | covering("beta", "R0")
    for noise, level in (("poisson", 0), ("count", 0.2), ("proportional", 0.1), ("constant", 100)):
        trial = epidemic_trial(noise, level, 70)
        yield Study(f"SIR from daily cases, {noise} noise", trial, expect, 300)
    expect = {"called inseparable": (0.95, 1)}
    yield Study("SIR from early growth alone", epidemic_trial("poisson", 0, 12), expect)
    expect = {"optimum": (0.98, 1), "false success": never, "covered": COVERS}
    yield Study("five systems with random constants, times, noise and gaps", random_trial, expect)
    expect = {"converged": always, "covered": COVERS}
    yield Study("20 states, 30 parameters", chain_trial, expect)
