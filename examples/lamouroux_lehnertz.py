"""Redraw the results of Lamouroux and Lehnertz, Physics Letters A 373, 3507 (2009).

Usage: python examples/lamouroux_lehnertz.py [FOLDER]

The systems are simulated. The EEG is eeg/michigan/t3 in the folder that NOISYDYN_DATA names;
without that it is simulated too.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy.integrate import odeint
from scipy.signal import lfilter

import noisydyn as nd

GRID = np.linspace(-3, 3, 601)
WELLS = nd.langevin.Langevin(GRID, GRID - GRID**3, 0.25 + 0.1 * GRID**2, fs=100)
SIZES = (1000, 3000, 10_000, 30_000, 100_000)


def error(x, *method, **options):
    """The RMS error of the double well's drift over the central 95% of the data."""
    at = np.linspace(*np.quantile(x, [0.025, 0.975]), 60)
    drift = nd.fit_drift_diffusion(x, *method, fs=100, **options).model.drift(at)
    return np.sqrt(np.mean((np.nan_to_num(drift) - WELLS.drift(at)) ** 2))


def best_kernel(x):
    return min(error(x, "kernel", width) for width in np.geomspace(0.08, 2, 16))


def best_histogram(x):
    return min(error(x, bins=bins) for bins in (2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30, 40))


def against_length(title, estimators, seeds):
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    records = [[WELLS.simulate(n, seed=seed) for seed in range(seeds)] for n in SIZES]
    for name, estimator in estimators.items():
        errors = np.array([np.mean([estimator(x) for x in row]) for row in records])
        axes.loglog(SIZES, errors, "o-", label=name)
        print(f"{name}: {errors.round(3)}")
    axes.set(title=f"{title} (simulated double well)", xlabel="samples", ylabel="RMS drift error")
    axes.set_yticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
    axes.yaxis.set_minor_formatter("")
    axes.legend()
    return figure


def lorenz(rho, n, windows):
    def flow(state, _):
        x, y, z = state
        return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z

    path = odeint(flow, (1, 1, rho), np.arange((windows + 2) * n) / 100)
    return path[2 * n :, 0].reshape(windows, n)


def regimes():
    """Each window goes to the regime whose other windows' mean curve of log D2 is nearer."""
    figure, panels = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained", sharey=True)
    records, at = {rho: lorenz(rho, 1000, 30) for rho in (28, 45)}, np.linspace(-12, 12, 97)
    for axes, name in zip(panels, ("histogram", "kernel"), strict=True):
        fits = [[nd.fit_drift_diffusion(x, name, fs=100) for x in xs] for xs in records.values()]
        curves = np.log10([[fit.model.diffusion(at) for fit in row] for row in fits])
        right = []
        for regime, rho in enumerate(records):
            axes.plot(at, curves[regime, :10].T, color=f"C{regime}", linewidth=0.6)
            axes.plot([], color=f"C{regime}", label=f"ρ = {rho}")
            for index, curve in enumerate(curves[regime]):
                others = np.delete(curves[regime], index, axis=0), curves[1 - regime]
                own, other = (np.nanmean((curve - np.nanmean(c, axis=0)) ** 2) for c in others)
                right.append(own < other)
        axes.set(title=f"{name}: {np.mean(right):.0%} told apart", xlabel="x")
        print(axes.get_title())
    panels[0].set_ylabel("log₁₀ D2 (simulated Lorenz system)")
    panels[0].legend()
    return figure


def seizure():
    path = Path(os.environ.get("NOISYDYN_DATA", ""), "eeg/michigan/t3")
    if "NOISYDYN_DATA" in os.environ and path.exists():
        eeg, title = np.array(path.read_text().split(), float), "Michigan EEG, T3"
    else:
        calm, fit = np.random.default_rng(0).normal(size=(2, 16_340))
        eeg = np.append(lfilter([8], [1, -1.2, 0.3], calm), lfilter([18], [1, -1.4, 0.7], fit))
        title = "A simulation stands in for the EEG"
    table = nd.track(eeg, nd.fit_drift_diffusion, fs=100, window=10.0, step=1.0, method="kernel")
    figure, panels = plt.subplots(3, figsize=(7, 4.6), layout="constrained", sharex=True)
    panels[0].plot(np.arange(len(eeg)) / 100, eeg, color="grey", linewidth=0.3)
    for axes, name in zip(panels[1:], ("drift_slope", "mean_diffusion"), strict=True):
        value, reach = table[name], 1.96 * table[f"{name}_stderr"]
        axes.fill_between(table["time"], value - reach, value + reach, alpha=0.3, linewidth=0)
        axes.plot(table["time"], value)
        axes.set_ylabel(name.replace("_", " "))
        spans = (table["stop"] < 163.4, table["time"].between(193, 250))
        print(title, name, [round(float(value[span].median()), 1) for span in spans])
    for axes in panels:
        axes.axvline(163.4, color="C1")
    panels[0].set(title=f"{title}; the line marks the onset", ylabel="EEG")
    panels[2].set(xlabel="time (s)", yscale="log")
    panels[2].yaxis.set_minor_formatter("")
    return figure


def main(folder="examples/output"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    best = {"best histogram": best_histogram, "best kernel": best_kernel, "default": error}
    selectors = {
        "cross-validation": lambda x: error(x, "kernel", "cv"),
        "simulation": lambda x: error(x, "kernel", "simulation"),
        "best kernel": best_kernel,
    }
    for name, figure in {
        "error": against_length("Error against length", best, 30),
        "selectors": against_length("Bandwidth selectors", selectors, 8),
        "lorenz": regimes(),
        "seizure": seizure(),
    }.items():
        figure.savefig(Path(folder, f"lamouroux-lehnertz-{name}.png"), dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:2])
