"""The verdict's confusion table, and the cost of it and of surrogates."""

import numpy as np

import noisydyn as nd
from benchmarks import systems
from benchmarks.jobs import Load, Study

SAMPLES = 3000
KINDS = (
    "white_noise",
    "linear_stochastic",
    "linear_deterministic",
    "nonlinear_stochastic",
    "nonlinear_deterministic",
    "nonlinear",
    "undecided",
)
MOSTLY = (0.9, 1)
LINEAR = {"any nonlinear": (0, 0.07), "linear_deterministic": (0, 0.05)}
CHAOTIC = {"any nonlinear": MOSTLY, "nonlinear_stochastic": (0, 0.1)}
DRIVEN = {
    "any nonlinear": MOSTLY,
    "nonlinear_deterministic": (0, 0.1),
    "linear_deterministic": (0, 0.1),
}


def ring_down(rng, n):
    """A damped sinusoid that lasts from a twentieth of the record to three times its length."""
    t, time = np.arange(n), n * np.exp(rng.uniform(np.log(0.05), np.log(3)))
    return np.exp(-t / time) * np.cos(2 * np.pi * t / rng.uniform(8, 40) + rng.uniform(0, 7))


def case(name, system, noise, expect, distort=None, **options):
    def trial(seed):
        rng = np.random.default_rng(seed)
        y = systems.noisy(system(rng, SAMPLES, **options), noise, rng)
        verdict = nd.analyze(distort(y) if distort else y).verdict
        shares = {kind: verdict.kind == kind for kind in KINDS}
        nonlinear = verdict.kind.startswith("nonlinear")
        return shares | {"any nonlinear": nonlinear, "not stationary": not verdict.stationary}

    return Study(f"{name}, {noise:.0%} noise" if noise else name, trial, expect)


def studies():
    broad, sharp = {"relaxation": 10}, {"relaxation": 200}
    yield case("white noise", lambda rng, n: rng.standard_normal(n), 0, {"white_noise": MOSTLY})
    yield case("broad oscillator", systems.oscillator, 0.5, LINEAR, **broad)
    yield case("sharp oscillator", systems.oscillator, 0.3, LINEAR, **sharp)
    yield case("tanh of a broad oscillator", systems.oscillator, 0.3, LINEAR, np.tanh, **broad)
    yield case("tanh of a sharp oscillator", systems.oscillator, 0.1, LINEAR, np.tanh, **sharp)
    yield case("two sinusoids", systems.sinusoids, 0.5, {"linear_deterministic": MOSTLY})
    yield case("ring-down", ring_down, 0.5, {"linear_deterministic": MOSTLY})
    yield case("Hénon", systems.henon, 0.1, {"nonlinear_deterministic": MOSTLY})
    yield case("Lorenz, dt = 0.03", systems.lorenz, 0.1, CHAOTIC, dt=0.03)
    yield case("Lorenz, dt = 0.1", systems.lorenz, 0.1, CHAOTIC, dt=0.1)
    yield case("stochastic van der Pol", systems.van_der_pol, 0.2, DRIVEN)
    yield case("limit-cycle ExpAR", systems.expar, 0.1, DRIVEN)


def loads():
    def timed(call, system=systems.oscillator):
        def prepare(n):
            rng = np.random.default_rng(0)
            signal = nd.Signal(systems.noisy(system(rng, n), 0.2, rng), 100)
            return lambda: call(signal)

        return prepare

    def compared(n):
        y = timed(lambda signal: signal)(n)()
        fits = [nd.fit_ar(y, 4), nd.fit_state_space(y, 2)]
        return lambda: nd.compare(fits)

    def judged(system):
        def prepare(n):
            fit = timed(nd.analyze, system)(n)().fit
            return lambda: nd.Analysis(fit).verdict

        return prepare

    yield Load("verdict, linear", judged(systems.oscillator), (6000, 10**5, 10**7))
    yield Load("verdict, nonlinear", judged(systems.lorenz), (6000, 10**5, 10**7))
    yield Load("one surrogate, random phases", timed(lambda y: nd.surrogates(y, 1, method="phase")))
    yield Load("one surrogate, IAAFT", timed(lambda y: nd.surrogates(y, 1)))
    yield Load("compare, two linear fits", compared)
