"""The data's spectrum and amplitude distribution among those of simulations."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.sde import simulation
from noisydyn.sde.model import SDE
from noisydyn.sde.samples import Samples
from noisydyn.stats.spectra import welch

_SIMULATIONS = 99
_LONGEST = 20_000  # samples that are compared
_BINS = 30  # of the histogram that is drawn
_QUANTILES = (np.arange(12) + 0.5) / 12  # of the shape that is tested


class Comparison(NamedTuple):
    """A curve of the data, and the same curve of each simulation."""

    x: Array
    observed: Array
    simulated: Array
    p: float  # the rank of the data's distance from the curves' mean


class Replicas(NamedTuple):
    """One observable's comparisons. Uneven or very short data have no spectrum."""

    spectrum: Comparison | None
    amplitude: Comparison


def replicate(model: SDE, samples: Samples) -> list[Replicas]:
    """Simulate at the data's times and with their gaps."""
    head, rng = samples.head(_LONGEST), np.random.default_rng(_SIMULATIONS)
    found = simulation.paths(model, head.times, _SIMULATIONS, rng)
    simulated = simulation.observations(model, found, head.times, rng).transpose(2, 0, 1)
    records = np.concatenate([head.y[None], np.where(np.isnan(head.y), np.nan, simulated)])
    even = len(head.y) >= 32 and np.allclose(np.diff(head.times) / head.interval, 1, atol=0.05)
    columns = np.moveaxis(records, 2, 0)
    return [Replicas(_spectra(each, head) if even else None, _amplitudes(each)) for each in columns]


def _spectra(records: Array, samples: Samples) -> Comparison:
    frequencies = welch(records[0], 1 / samples.interval)[0]
    curves = np.array([welch(record, 1 / samples.interval)[1] for record in records])
    return Comparison(frequencies, curves[0], curves[1:], _rank(np.log(curves + 1e-300)))


def _amplitudes(records: Array) -> Comparison:
    valid = records[:, ~np.isnan(records[0])]
    edges = np.histogram_bin_edges(valid, _BINS, tuple(np.quantile(valid, (0.001, 0.999))))
    counts = np.array([np.histogram(record.clip(*edges[[0, -1]]), edges)[0] for record in valid])
    curves = counts / (valid.shape[1] * (edges[1] - edges[0]))
    return Comparison((edges[1:] + edges[:-1]) / 2, curves[0], curves[1:], _rank(_shapes(valid)))


def _shapes(records: Array) -> Array:
    """Each record's mean, log-spread and standardised quantiles.

    Any fit gets the first two about right, and left in the quantiles their scatter hides the rest.
    """
    mean, std = records.mean(axis=1), np.maximum(records.std(axis=1), np.finfo(float).tiny)
    quantiles = (np.quantile(records, _QUANTILES, axis=1) - mean) / std
    return np.column_stack([mean, np.log(std), *quantiles])


def _rank(curves: Array) -> float:
    """All curves are treated alike, so the rank of the first is uniform if the model is right."""
    centred = curves - curves.mean(axis=0)
    spread = centred.var(axis=0)
    distances = (centred**2 / np.where(spread > 0, spread, 1.0)).sum(axis=1)
    return float(np.mean(distances >= distances[0]))
