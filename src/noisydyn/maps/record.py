"""A series as delay vectors: which samples can be predicted, and from what."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from noisydyn.core.arrays import value_range
from noisydyn.core.types import Array
from noisydyn.maps import kernels
from noisydyn.maps.kernels import EXPAR, FADED, POLYNOMIAL, RBF, Form

EXCERPT = 20_000  # the samples on which a long record's model is chosen
_CELLS = 2**20  # numbers in a block of work


class Record(NamedTuple):
    """Standardised values, and the ``rows``: the samples that are scored."""

    z: Array
    delay: int
    rows: np.ndarray

    @classmethod
    def complete(cls, z: Array, order: int, delay: int) -> "Record":
        """Score every sample whose ``order`` lags are all present."""
        present, first = ~np.isnan(z), min(order * delay, len(z))
        if present.all() or first == len(z):
            return cls(z, delay, np.arange(first, len(z)))
        usable = present[first:].copy()
        for lag in range(delay, first + 1, delay):
            usable &= present[first - lag : -lag]
        return cls(z, delay, first + np.flatnonzero(usable))

    @classmethod
    def filtered(cls, z: Array, order: int, delay: int) -> "Record":
        """Score every sample that the filter reaches, those after a short gap too."""
        times = np.sort(kernels.schedule(z, order, delay)[0])
        return cls(z, delay, times[~np.isnan(z[times])])

    @property
    def targets(self) -> Array:
        """The scored values."""
        return self.z[self.rows]

    def past(self, order: int) -> Array:
        """The delay vectors, a column for each row."""
        return kernels.delay_vectors(self.z, self.rows, order, self.delay)

    def thinned(self, most: int) -> "Record":
        """At most that many rows, spread over the record without keeping step with a rhythm."""
        if len(self.rows) <= most:
            return self
        kept = np.random.default_rng(0).choice(len(self.rows), most, replace=False)
        return self._replace(rows=self.rows[np.sort(kept)])

    def excerpt(self, order: int, most: int = EXCERPT) -> "Record":
        """Ten stretches from all over a long record, with gaps between them."""
        if len(self.rows) <= most:
            return self
        length, lead = most // 10, order * self.delay
        gap = np.full((kernels.LONGEST_GAP + 1) * self.delay, np.nan)
        firsts = np.linspace(0, len(self.rows) - length, 10).astype(int)
        pieces = [self.z[self.rows[i] - lead : self.rows[i + length - 1] + 1] for i in firsts]
        joined = np.concatenate([part for piece in pieces for part in (piece, gap)])
        return Record.complete(joined, order, self.delay)

    def blocks(self, width: int) -> Iterator["Record"]:
        """Runs of rows small enough to hold ``width`` numbers for each."""
        length = max(_CELLS // width, 2 * width)
        for first in range(0, len(self.rows), length):
            yield Record(self.z, self.delay, self.rows[first : first + length])


def terms(form: Form, points: Array, gamma: float = 0.0, out: Array | None = None) -> Array:
    """The value of each term (a row) at each point (a column), whose row i holds lag i + 1."""
    values, order = np.empty((form.size, points.shape[1])) if out is None else out, form.order
    if form.kind == EXPAR:
        values[:order], factor = points, np.exp(np.maximum(-gamma * points[0] ** 2, -FADED))
        for k in range(order, form.size, order):
            np.multiply(values[k - order : k], factor, out=values[k : k + order])
            factor = points[0]
        return values
    values[0] = 1.0
    if form.kind == POLYNOMIAL:
        for term, (parent, lag) in zip(
            values[1:], form.table[1:].astype(int).tolist(), strict=True
        ):
            np.multiply(values[parent], points[lag], out=term)
        return values
    values[1 : 1 + order] = points
    vectors, numbers = form.table[:, :-1], form.table[:, -1:]
    if form.kind == RBF:
        squares = (vectors**2).sum(1)[:, None] - 2 * vectors @ points + (points**2).sum(0)
        np.exp(np.maximum(-numbers * squares, -FADED), out=values[1 + order :])
    else:
        np.tanh(vectors @ points + numbers, out=values[1 + order :])
    return values


def widened(values: Array) -> Array:
    """Limits well outside the values. They keep a filter that loses track from overflowing."""
    low, high = value_range(values)
    return np.array([low - (high - low) / 2, high + (high - low) / 2])
