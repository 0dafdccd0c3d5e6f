"""The two filters of a map behind one call, for many parameter sets at once."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from noisydyn.core.gaussian import log_density, square_root
from noisydyn.core.types import Array
from noisydyn.filters.lanes import WIDTH
from noisydyn.maps import kernels
from noisydyn.maps.kernels import Form, aligned
from noisydyn.maps.mixture import Cuts, Mixture, mixture_bank
from noisydyn.maps.record import Record

_BLOCK = 2048  # rows times groups of lanes, few enough to stay in the cache


class Slicing(NamedTuple):
    """The filter's Gaussians: how many, and along which lag they lie, from 0 for the newest."""

    gaussians: int = 1
    lag: int = 0


SINGLE = Slicing()


class Predictions(NamedTuple):
    """A row for each of ``rows``, and a column for each lane, padded to whole groups."""

    rows: np.ndarray
    errors: Array
    variances: Array
    bends: Array  # the part of the variances that comes from curvature within a Gaussian
    densities: Array | None = None  # their logarithms, if they are not Gaussian

    def log_densities(self, lanes: int | slice) -> Array:
        """The predictive log-densities in those lanes."""
        if self.densities is not None:
            return self.densities[:, lanes]
        return log_density(self.errors[:, lanes], self.variances[:, lanes])


class Bank:
    """A filter for each column of ``lanes``. It keeps its state from one stretch to the next."""

    def __init__(self, form: Form, lanes: Array, limits: Array, slicing: Slicing) -> None:
        self.groups, self.slicing = -(-lanes.shape[1] // WIDTH), slicing
        columns = np.arange(self.groups * WIDTH).reshape(-1, WIDTH)
        self.model = form, lanes.take(columns, 1, mode="wrap").transpose(1, 0, 2).copy(), limits
        count = self.groups * (slicing.gaussians + (slicing.gaussians > 1))  # with a spare
        self.state = Mixture.empty(count, form.order)  # a single Gaussian keeps Cholesky's factor

    def run(self, z: Array, delay: int, times: np.ndarray, fresh: np.ndarray) -> Array:
        """Filter the samples at ``times``. The result holds the kernel's, one after another."""
        (count, lag), (form, *_), state = self.slicing, self.model, self.state
        results = np.empty((3 if count == 1 else 5, len(times), self.groups, WIDTH))
        given, work = (*self.model, z, delay, times, fresh), kernels.workspace(form)
        if count == 1:
            kernels.filter_bank(*given, state.means, state.covariances, work, *results)
        else:
            room = Mixture.empty(count + 1, form.order), Cuts.empty(count, form.order)
            mixture_bank(*given, lag, state, *room, aligned(form.order, form.order), work, results)
        return results.reshape(len(results), len(times), self.groups * WIDTH)

    def predictions(self, record: Record) -> Iterator[Predictions]:
        """The results on the record's rows, block by block."""
        times, fresh = kernels.schedule(record.z, self.model[0].order, record.delay)
        scored = np.zeros(len(record.z), bool)
        scored[record.rows] = True
        length = _BLOCK // self.groups + 1
        for first in range(0, len(times), length):
            block = slice(first, first + length)
            results = self.run(record.z, record.delay, times[block], fresh[block])
            kept = scored[times[block]]
            results = results if kept.all() else results.compress(kept, axis=1)
            densities = None
            if self.slicing.gaussians > 1:
                densities = np.log(results[3]) - results[4] - math.log(2 * math.pi) / 2
            yield Predictions(times[block][kept], results[0], results[1], results[2], densities)

    def by_sample(self, record: Record) -> Array:
        """The first lane's errors, variances and log-densities, in rows as long as the series."""
        results = np.full((3, len(record.z)), np.nan)
        for block in self.predictions(record):
            results[:, block.rows] = (
                block.errors[:, 0],
                block.variances[:, 0],
                block.log_densities(0),
            )
        return results

    def last_state(self) -> tuple[Array, Array, Array]:
        """The first lane's weights, means and root covariances, in a bank of one group."""
        order = self.model[0].order
        weights, means, triangles = (each[..., 0] for each in self.state)
        triangles = triangles.reshape(-1, order, order)
        if self.slicing.gaussians == 1:
            return np.ones(1), means, triangles
        return weights[:, 0], means, square_root(triangles + np.tril(triangles, -1).mT)
