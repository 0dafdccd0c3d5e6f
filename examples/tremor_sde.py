"""A stochastic oscillator for a Parkinsonian tremor, beside linear and deterministic models.

Every model is fitted to the first 20 s and scored on the next 20 s. Set NOISYDYN_DATA to a folder
that holds tremor/tremordb/g2r15of.rit (PhysioNet's tremordb); otherwise a simulation stands in.
"""

import os
from pathlib import Path

import numpy as np

import noisydyn as nd

FS, HALF = 100.0, 2000

if folder := os.environ.get("NOISYDYN_DATA"):
    y = np.loadtxt(Path(folder) / "tremor" / "tremordb" / "g2r15of.rit")[: 2 * HALF]
    print("Finger velocity of a patient at rest: tremordb, record g2r15of.")
else:
    truth = {"mu": 3.0, "a": 9.0, "omega": 33.0, "b": 15.0, "offset": 0.0, "sigma": 0.5}
    y = nd.sde.SDE(nd.sde.SYSTEMS["hopf"].system, truth, 0.02, dt=1 / FS).simulate(2 * HALF)
    print("NOISYDYN_DATA is not set, so this is a simulated tremor.")

train = y[:HALF]
fits = {
    "stochastic Hopf oscillator": nd.fit_sde("hopf", train, fs=FS),
    "linear, order 2": nd.fit_state_space(train, fs=FS, order=2),
    "linear, order chosen": nd.fit_state_space(train, fs=FS),
    "linear oscillators": nd.fit_oscillators(train, fs=FS),
}
scores = {name: fit.model.log_densities(y)[HALF:] for name, fit in fits.items()}
hopf = fits["stochastic Hopf oscillator"]
print(hopf.summary())

# The same equations without process noise: one trajectory has to pass through all of the data.
system = nd.System(hopf.model.system.equations, observe="x + offset")
guess = {name: hopf.params[name] for name in system.parameters}
guess |= {"x(0)": hopf.states["x"][0], "y(0)": hopf.states["y"][0]}
ode = nd.fit_ode(system, train, fs=FS, guess=guess, bounds={"a": (0, None)}, restarts=0)
misses = (y - system.simulate(ode.params, np.arange(len(y)) / FS))[HALF:] / ode.model.noise_std
scores["deterministic Hopf oscillator"] = (
    -(misses**2 + np.log(2 * np.pi * ode.model.noise_std**2)) / 2
)
print(
    f"\nThe deterministic fit leaves {np.var(ode.residuals) / np.var(train):.0%} of the variance."
)

print("\nHeld-out log-likelihood per sample, and its lead over the stochastic oscillator:")
for name, score in scores.items():
    lead = (score - scores["stochastic Hopf oscillator"]).reshape(20, -1).mean(axis=1)
    error = lead.std(ddof=1) / np.sqrt(len(lead))  # from stretches of one second
    print(f"  {name:30} {score.mean():7.3f}  {lead.mean():+.3f} ± {error:.3f}")
