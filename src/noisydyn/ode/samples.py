"""Every valid sample of every experiment, in the order in which the integrator meets them."""

import math
from collections.abc import Sequence

import numpy as np

from noisydyn.core.types import Array
from noisydyn.ode import noise
from noisydyn.ode.experiments import ODERecord

PRECISION = 1e-9  # noise below this share of the data is not told from the integrator's error


class Samples:
    """Flat arrays with an entry for each sample, and the likelihood of predictions for them."""

    def __init__(self, records: Sequence[ODERecord], kinds: Sequence[int]) -> None:
        parts = [_in_order(record) for record in records]
        self.times, self.y, self.given, picks, places = np.concatenate(parts, axis=1)
        self.picks, self.places = picks.astype(np.int64), places.astype(np.int64)
        self.edges = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.kinds, self.kind_of = tuple(kinds), np.array(kinds, np.int64)[self.picks]
        self.groups = [np.flatnonzero(self.picks == index) for index in range(len(kinds))]
        # The samples whose level must be estimated, for each observable that has such.
        unknown = [group[np.isnan(self.given[group])] for group in self.groups]
        self.estimated = {
            i: group for i, group in enumerate(unknown) if len(group) and kinds[i] != noise.POISSON
        }
        self.spreads = np.array([_spread(self.y[group]) for group in self.groups])
        sizes = [np.abs(self.y[group]).max(initial=0) or 1.0 for group in self.groups]
        # What each observable's noise level is small or large against.
        self.sizes = np.where(np.equal(kinds, noise.CONSTANT), sizes, 1.0)
        self.finest = PRECISION * self.sizes
        self._exact = np.minimum(1e-5 * np.array(sizes), 1e-3 * self.spreads)

    def of(self, record: int) -> slice:
        """One experiment's samples."""
        return slice(self.edges[record], self.edges[record + 1])

    def best_levels(self, predicted: Array) -> Array:
        """Each observable's noise level: the most likely one, or NaN where it is given."""
        levels = np.where(np.equal(self.kinds, noise.POISSON), 0.0, np.nan)
        for index, group in self.estimated.items():
            kind = self.kinds[index]
            level = noise.best_level(kind, self.y[group], predicted[group])
            levels[index] = level if kind == noise.COUNT else max(level, self.finest[index])
        return levels

    def each_level(self, levels: Array) -> Array:
        """The noise level of each sample."""
        return np.where(np.isnan(self.given), levels[self.picks], self.given)

    def rough_errors(self) -> Array:
        """Standard deviations that need no model, for the first stages of a fit."""
        errors = np.empty(len(self.y))
        for kind, group, spread in zip(self.kinds, self.groups, self.spreads, strict=True):
            size, level = np.abs(self.y[group]), self.given[group]
            level = np.where(
                np.isnan(level), 0.1 * (spread if kind == noise.CONSTANT else 1), level
            )
            if kind >= noise.COUNT:
                level = np.sqrt(size + 1 + (level * size) ** 2)
            elif kind == noise.PROPORTIONAL:  # which may bring a sample close to zero
                level = level * np.maximum(
                    size, np.maximum(np.roll(size, 1), np.roll(size, -1)) / 10
                )
            elif kind == noise.LOGNORMAL:
                level = level * size
            errors[group] = level
        return errors

    def log_likelihood(self, predicted: Array, levels: Array) -> float:
        """The log-density of all samples."""
        each = self.each_level(levels)
        parts = zip(self.kinds, self.groups, strict=True)
        return sum(
            float(noise.log_densities(kind, self.y[g], predicted[g], each[g]).sum())
            for kind, g in parts
        )

    def deviations(self, predicted: Array, levels: Array) -> Array:
        """The standardised residuals."""
        each, z = self.each_level(levels), np.empty(len(self.y))
        for kind, g in zip(self.kinds, self.groups, strict=True):
            z[g] = noise.deviations(kind, self.y[g], predicted[g], each[g])
        return z

    def pattern(self, predicted: Array, levels: Array) -> tuple[float, float]:
        """What the fit leaves unexplained, judged by the likeness of neighbouring residuals.

        First the strongest likeness in standard errors, and then its size as a share of the same
        in the data: near zero for a good fit, and near one for a level line.
        """
        z, strongest, share = self.deviations(predicted, levels), 0.0, math.inf
        for index, group in enumerate(self.groups):
            y, left = self.y[group], self.y[group] - predicted[group]
            if len(group) > 3 and left @ left > len(y) * self._exact[index] ** 2:
                own, y = z[group], y - y.mean()
                strongest = max(strongest, float(own[1:] @ own[:-1] / (own @ own)) * len(y) ** 0.5)
                share = min(share, float(left[1:] @ left[:-1]) / max(float(y[1:] @ y[:-1]), 1e-300))
        return strongest, share if strongest else 0.0


def _in_order(record: ODERecord) -> Array:
    """Rows of the samples' times, values, given levels, observables and rows in the data."""
    parts = []
    for index, (signal, errors) in enumerate(zip(record.signals, record.errors, strict=True)):
        rows = np.flatnonzero(~np.isnan(signal.values))
        given = np.full(len(rows), np.nan) if errors is None else errors[rows]
        parts.append([signal.times[rows], signal.values[rows], given, 0 * rows + index, rows])
    table = np.concatenate(parts, axis=1)
    return table.take(np.argsort(table[0], kind="stable"), axis=1)


def _spread(y: Array) -> float:
    return float(y.std() + 1e-3 * abs(y.mean())) or 1.0 if len(y) else 1.0
