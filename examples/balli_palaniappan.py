"""Does ExpAR describe a signal better than AR? Balli and Palaniappan's comparison, as a table.

With NOISYDYN_DATA set to the folder of real recordings it uses those, and otherwise simulations.
"""

import os
from pathlib import Path

import numpy as np

import noisydyn as nd

BONN = {"Z": "eyes open", "O": "eyes closed", "N": "far from focus", "F": "focus", "S": "seizure"}


def recordings(folder):
    def classic(name):
        return np.loadtxt(folder / "classic" / name, delimiter=",", skiprows=1, usecols=2)

    yield "lynx, log₁₀", 2, [np.log10(classic("lynx.csv"))]
    yield "lynx, log₁₀", 11, [np.log10(classic("lynx.csv"))]
    yield "sunspots", 2, [classic("sunspots_yearly.csv")]
    yield "sunspots", 9, [classic("sunspots_yearly.csv")]
    yield "Santa Fe laser", 8, [np.load(folder / "classic" / "santafe_laser_a.npy")]
    for letter, state in BONN.items():
        files = sorted((folder / "eeg" / "bonn").glob(f"{letter}*"))
        yield f"Bonn {letter}, {state}", 8, [np.loadtxt(file) for file in files]


def simulations():
    for name, pi in (("simulated ExpAR", [0.5, -0.4]), ("simulated AR", [0.0, 0.0])):
        model = nd.maps.ExpAR(phi=[1.3, -0.7], pi=pi, gamma=1.0, process_noise_std=0.2)
        yield name, 2, [model.simulate(1000, seed=seed) for seed in range(10)]


folder = os.environ.get("NOISYDYN_DATA")
if not folder:
    print("These series are simulated. Set NOISYDYN_DATA for the real ones.\n")
print("| series | order | AR | ExpAR | AR, held out | ExpAR, held out | ExpAR wins held out |")
print("|---" * 7 + "|")
for name, order, segments in recordings(Path(folder)) if folder else simulations():
    snr = np.array([nd.fit_expar(y, order, method="profile").snr for y in segments])
    means = " | ".join(f"{value:.2f}" for value in snr.mean(0)[[1, 0, 3, 2]])
    print(f"| {name} | {order} | {means} | {np.sum(snr[:, 2] > snr[:, 3])} of {len(snr)} |")
