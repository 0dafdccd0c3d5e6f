"""Every command from a CSV file, start-up included."""

import numpy as np
from scipy.signal import lfilter

from benchmarks.jobs import SIZES
from benchmarks.oscillators import oscillator


def writer(make):
    def write(n, path):
        values = make(n, np.random.default_rng(n))
        rows = (f"{k / 100:.2f},{value:.5f}\n" for k, value in enumerate(values.tolist()))
        with path.open("w") as file:
            file.write("time (s),x\n")
            file.writelines(rows)

    return write


@writer
def tremor(n, rng):
    return oscillator(n, 17, 60, rng) + 0.5 * rng.standard_normal(n)


@writer
def relaxing(n, rng):
    return lfilter([0.2], [1, -0.98], rng.standard_normal(n))


@writer
def swinging(n, rng):
    return np.cos(np.arange(n) / 50) + 0.3 * rng.standard_normal(n)


def commands():
    yield "info", "info data.csv", SIZES, tremor
    yield "analyze with a report", "analyze data.csv --report a.html", (6000, *SIZES[1:]), tremor
    for model in "oscillators", "state-space", "ar", "arma --order 2 2", "expar --order 2":
        yield f"fit {model}", f"fit {model} data.csv", SIZES, tremor
    yield "fit map", "fit map data.csv --order 2 --degree 3", (10**3, 10**5), tremor
    yield "fit damped-sinusoids", "fit damped-sinusoids data.csv", SIZES, swinging
    yield "fit drift-diffusion", "fit drift-diffusion data.csv", SIZES, relaxing
    equations = "--equations \"x' = v; v' = -k*x\" --guess k=3"
    yield "fit ode", f"fit ode data.csv {equations}", SIZES[:2], swinging
    equations = '--equations "x\' = -k*x" --process-noise x=s --guess k=1,s=1'
    yield "fit sde", f"fit sde data.csv {equations}", (10**3, 10**4), relaxing
    windows = "--model state-space --order 2 --window 5 --step 5"
    yield "track with a report", f"track data.csv {windows} --report a.html", SIZES, tremor
    yield "batch of one file", "batch data.csv --out out", SIZES[:2], tremor
