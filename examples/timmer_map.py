"""Timmer's polynomial map of a Parkinsonian tremor (his Figs. 7 to 9): knee, whiteness, spectrum.

    python examples/timmer_map.py [FOLDER]

With NOISYDYN_DATA set to the folder of real recordings it uses one, and otherwise a simulation.
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import noisydyn as nd

RECORD = "g2r15of.rit"  # a clear rest tremor at 6 Hz

folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "output")
folder.mkdir(parents=True, exist_ok=True)

if data := os.environ.get("NOISYDYN_DATA"):
    values = np.loadtxt(Path(data) / "tremor" / "tremordb" / RECORD)
    signal = nd.Signal(values, fs=100, name=f"tremordb {RECORD}")
else:
    cycle = nd.maps.ExpAR(phi=[1.75, -0.85], pi=[0.3, -0.3], gamma=1.0, process_noise_std=0.03)
    signal = nd.Signal(cycle.simulate(6000), fs=100, name="a simulated limit cycle")

frequencies, density = nd.stats.welch(signal, signal.fs)
delay = round(signal.fs / frequencies[density.argmax()] / 4)
fit = nd.fit_map(signal, degree=4, delay=delay, max_order=8, method="least_squares")
table = fit.order_table
print(f"{signal.name}: delay {delay}, order {fit.order}, {len(fit.model.terms)} monomials")
print(f"significant orthogonal terms: {fit.orthogonal_terms.significant.sum()}")
print(f"bounded when run freely: {fit.bounded}")
print(table[["residual_variance", "bic", "whiteness_statistic", "whiteness_p", "knee"]].to_string())


def figure(name, xlabel, ylabel):
    plt.gca().set(title=signal.name, xlabel=xlabel, ylabel=ylabel)
    plt.savefig(folder / f"timmer-{name}.png", dpi=120, bbox_inches="tight")
    plt.clf()


plt.plot(table.residual_variance, "o-")
figure("7-knee", "order", "variance of the prediction errors")

plt.plot(table.whiteness_statistic, "o-")
plt.axhline(fit.order_scores[0].whiteness_critical, color="gray", label="5% level")
plt.legend()
figure("8-whiteness", "order", "Kolmogorov–Smirnov D")

plt.semilogy(fit.spectra.frequencies, fit.spectra.data, label="data")
run = "free run" if fit.bounded else "free run, restarted when it diverges"
plt.semilogy(fit.spectra.frequencies, fit.spectra.model, ":", label=run)
plt.legend()
figure("9-spectrum", f"frequency (Hz), at every {delay}th sample", "power density")
