"""Fig. 6 of Timmer (1998): Bock's algorithm on simulated, noisy Lotka–Volterra data.

python examples/timmer_shooting.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import noisydyn as nd

prey = nd.System("x1' = k1*x1 - k2*x1*x2; x2' = k2*x1*x2 - k3*x2", observe="x1")
truth = {"k1": 1.0, "k2": 1.5, "k3": 2.0, "x1(0)": 0.3, "x2(0)": 0.8}
t = np.linspace(0, 20, 101)
y = prey.simulate(truth, t, noise_std=0.5)

guess = {"k1": 0.5, "k2": 0.75, "k3": 1.0, "x2(0)": 0.5}
fit = nd.fit_ode(prey, y, t=t, guess=guess, nodes=30)
print(fit.summary())

last = len(fit.iterations) - 1
stages = {0: "A: the start", 3: "B: after 3 iterations", last: f"C: converged after {last}"}
figure, rows = plt.subplots(3, sharex=True, sharey=True, figsize=(8, 8), layout="constrained")
for axes, (index, title) in zip(rows, stages.items(), strict=True):
    path, values = fit.iteration(index), fit.iterations[index]
    axes.plot(t, y, ".", color="0.6", label="simulated data")
    axes.plot(path.times, path["x1"], label="segments")
    axes.set_title(title, loc="left")
    axes.set_title(", ".join(f"{k} = {values[k]:.2f}" for k in prey.parameters), loc="right")
    axes.set_ylabel("x1")
fine = np.linspace(0, 20, 500)
axes.plot(fine, prey.simulate(truth, fine), "k--", linewidth=1, label="truth")
axes.set_xlabel("time (s)")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "output"
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "timmer-shooting.png", dpi=90)
