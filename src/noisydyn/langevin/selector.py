"""Lamouroux and Lehnertz's bandwidth selector, as later papers describe it.

Estimate, simulate the estimate, and estimate again: a good bandwidth reproduces itself.
"""

import numpy as np

from noisydyn.core.arrays import without_gaps
from noisydyn.core.types import Array
from noisydyn.langevin.model import Langevin
from noisydyn.langevin.regression import regress
from noisydyn.langevin.series import Series

_SHARES = np.geomspace(0.015, 0.5, 13)  # of the range
_RUNS = 4


def by_simulation(series: Series, method: str, kernel: str, seed: int) -> tuple[float, str]:
    """The bandwidth, and a note on the rule that gave it."""
    low, high = series.ranges[0]
    bandwidths = _SHARES * (high - low) / (2.2 if kernel == "gaussian" else 1)
    distances = np.array([_distance(series, method, kernel, h, seed) for h in bandwidths])
    index, rule = pick(distances)
    note = f"The bandwidth is at the {rule} of the re-estimation distance."
    return float(bandwidths[index]), note


def pick(distances: Array) -> tuple[int, str]:
    """The first local minimum. A curve without one is taken where it lies furthest below the line
    between its ends, since from there on more smoothing gains little."""
    inner = distances[1:-1]
    minima = np.flatnonzero((inner < distances[:-2]) & (inner < distances[2:]))
    if len(minima):
        return int(minima[0]) + 1, "first local minimum"
    chord = np.linspace(distances[0], distances[-1], len(distances))
    return int(np.argmax(chord - distances)), "knee"


def _distance(series: Series, method: str, kernel: str, bandwidth: float, seed: int) -> float:
    """The density-weighted distance between the two estimates: D2's in units of its mean, and
    D1's in units of that mean over the standard deviation."""

    def estimate(data: Series) -> Langevin:
        tables = regress(data, method, kernel, np.full((2, 1), bandwidth))
        return Langevin(tables.axes[0], tables.values[0], tables.values[1], series.lag / series.tau)

    model, values = estimate(series), series.columns[0]
    valid = without_gaps(values)
    x = np.quantile(valid[:: 1 + len(valid) // 10**5], np.linspace(0.01, 0.99, 99))
    distances = []
    for run in np.random.SeedSequence(seed).generate_state(_RUNS):
        path = model.simulate(len(valid), seed=int(run), start=float(x[49]))
        again = estimate(series.like(path))
        drift = abs(again.drift(x) - model.drift(x)) * x.std()
        distances.append(drift + abs(again.diffusion(x) - model.diffusion(x)))
    return float(np.nanmean(distances) / np.nanmean(model.diffusion(x)))
