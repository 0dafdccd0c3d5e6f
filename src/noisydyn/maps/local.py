"""Local linear models: each prediction is a regression on the nearest delay vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.types import Array
from noisydyn.fitting.orders import OrderScore
from noisydyn.maps.basis import order_score
from noisydyn.maps.model import Map, numbers
from noisydyn.maps.record import Record
from noisydyn.maps.regression import EXACT

MOST_NEIGHBOURS, _USUAL_NEIGHBOURS = 2000, 256  # the limit, and how far the search goes by itself
_SIZE_ROWS, _ORDER_ROWS = 500, 4000  # the rows that choose the neighbours' number, and the order


@dataclass(frozen=True, kw_only=True, eq=False)
class LocalLinearMap(Map):
    """A row of ``library`` holds a delay vector and the value that followed, as (x − center)/scale.

    Scoring the data that made the library leaves each sample's own row out.
    """

    library: Array
    size: int  # the number of neighbours
    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "library", numbers("library", self.library, (-1, -1)))
        check_count("size", self.size, 2, len(self.library) - 1)
        check_positive("scale", self.scale)
        if self.noise_std or self.order < 1:
            raise InputError("A local linear map needs lags in its library, and has no noise_std.")

    @property
    def order(self) -> int:
        """How many past values the map reads."""
        return self.library.shape[1] - 1

    @property
    def _frame(self) -> tuple[float, float]:
        return self.center, self.scale

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.library[:, :-1])

    def _predict(self, record: Record) -> Array:
        return self._at(record.past(self.order).T, record.targets)

    def _run(self, state: Array, x: Array, limits: Array) -> None:
        for row in x:
            row[:] = (row + self._at(state.T)).clip(*limits)
            state[1:], state[0] = state[:-1].copy(), row

    def _at(self, points: Array, targets: Array | None = None) -> Array:
        values, length = np.empty(len(points)), 1 + 2**19 // (self.size * self.order)
        for first in range(0, len(points), length):
            block = slice(first, first + length)
            near = self.library[self._tree.query(points[block], self.size + 1)[1]]
            near[:, :, :-1] -= points[block, None]
            values[block] = _intercepts(near, None if targets is None else targets[block])
        return values


def _intercepts(near: Array, targets: Array | None) -> Array:
    """Weighted regressions on neighbours (points, neighbours, offsets and value), at offset 0."""
    squares = np.einsum("ijk,ijk->ij", near[:, :, :-1], near[:, :, :-1])
    reach = 1.1 * squares[:, -1:] + 1e-20
    weights = (1 - squares / reach) ** 2
    if targets is not None:
        own = (squares < 1e-20) & (np.abs(near[:, :, -1] - targets[:, None]) < 1e-10)
        weights[own & (own.cumsum(1) == 1)] = 0
    weights /= weights.sum(1, keepdims=True)
    means = weights[:, None] @ near
    near -= means
    moments = (near * weights[:, :, None]).transpose(0, 2, 1) @ near
    # Neighbours on a thin attractor leave some slopes undetermined, and the ridge zeroes those.
    gram = moments[:, :-1, :-1] + 1e-5 * reach[:, :, None] * np.eye(near.shape[2] - 1)
    slopes = np.linalg.solve(gram, moments[:, :-1, -1:])
    return means[:, 0, -1] - (means[:, :, :-1] @ slopes)[:, 0, 0]


def local_linear(record: Record, order: int, size: int, **common: Any) -> LocalLinearMap:
    """The map that the record's rows make."""
    return LocalLinearMap(library=np.c_[record.past(order).T, record.targets], size=size, **common)


def best_size(record: Record, order: int) -> int:
    """The number of neighbours with the least leave-one-out error."""
    sizes, most = [2 * order + 2], min(len(record.rows) - 1, _USUAL_NEIGHBOURS)
    while 2 * sizes[-1] <= most:
        sizes.append(2 * sizes[-1])
    sample = record.thinned(_SIZE_ROWS)
    return min(sizes, key=lambda size: float(np.mean(left_out(record, sample, order, size) ** 2)))


def cross_validate(record: Record, order: int, size: int | None, scale: float) -> OrderScore:
    """An order's row of the table, from leave-one-out errors."""
    scored = record._replace(rows=record.rows[:_ORDER_ROWS])
    errors = left_out(record, scored, order, size or best_size(record, order))
    return order_score(scored, order, errors, max(np.mean(errors**2), EXACT), order + 1, scale)


def left_out(record: Record, sample: Record, order: int, size: int) -> Array:
    """The errors on the sample's rows, each predicted from the record's other rows."""
    return sample.targets - local_linear(record, order, size)._predict(sample)
