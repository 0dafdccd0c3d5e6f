"""Timmer (1998), sections II and III: Table 1, the attenuation of eq. 19, and Figs. 1 to 5.

The paper's recording is no longer public, so a simulation of its fitted model stands in.
Fig. 6 is drawn by timmer_shooting.py, and Figs. 7 to 9 by timmer_map.py.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy import stats

import noisydyn as nd

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "examples/output")
folder.mkdir(parents=True, exist_ok=True)
tremor = nd.example("tremor")
y = (tremor.values - tremor.values.mean()) / tremor.values.std()
orders = range(1, 6)
fits = {
    "AR": [nd.fit_ar(y, order) for order in orders],
    "state space": [nd.fit_state_space(y, order) for order in orders],
}

print("| order | model | relaxation time / period / RMS of each mode | whiteness p |")
print("|---|---|---|---|")
for order in orders:
    for name, fitted in fits.items():
        fit = fitted[order - 1]
        modes = [f"{m.relaxation_time:.3g} / {m.period:.3g} / {m.rms:.2f}" for m in fit.modes]
        listed = "; ".join(modes).replace("inf", "–")
        print(f"| {order} | {name} | {listed} | {fit.diagnostics['whiteness_p']:.2g} |")
for name, (first, *_) in fits.items():
    print(f"Order 1, {name}: a = {np.exp(-1 / first.modes[0].relaxation_time):.3f}")

best = fits["state space"][1]
frequencies, density = nd.stats.periodogram(y, tremor.fs)
low = frequencies < 20
figure, axes = plt.subplot_mosaic("111222;334455", figsize=(11, 6), layout="constrained")
axes["1"].plot(tremor.times[:600], y[:600], linewidth=0.7)
axes["1"].set(title="Fig. 1: two seconds, simulated", xlabel="time (s)")
axes["2"].semilogy(frequencies, density, linewidth=0.4)
axes["2"].set(title="Fig. 2: periodogram", xlabel="frequency (Hz)")
for (name, fitted), marker in zip(fits.items(), "+D", strict=True):
    axes["3"].plot(orders, [np.nanvar(fit.residuals) for fit in fitted], marker + "-", label=name)
axes["3"].set(title="Fig. 3: residual variance", xlabel="order", xticks=orders)
axes["3"].legend()
axes["4"].plot(*stats.probplot(best.standardized_residuals, fit=False), ".", markersize=2)
axes["4"].axline((0, 0), slope=1, color="grey", linewidth=0.8)
axes["4"].set(title="Fig. 4: residuals, order 2", xlabel="Gaussian quantile")
axes["5"].semilogy(frequencies[low], density[low], color="silver", linewidth=0.5)
axes["5"].semilogy(frequencies[low], best.model.spectrum(frequencies[low] / tremor.fs) / tremor.fs)
axes["5"].set(title="Fig. 5: spectrum, order 2", xlabel="frequency (Hz)")
figure.savefig(folder / "timmer-linear.png", dpi=80)
