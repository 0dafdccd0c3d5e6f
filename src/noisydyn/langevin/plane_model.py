"""The Langevin equation in two dimensions: the drift vector and the diffusion matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats, check_finite
from noisydyn.core.door import as_channels
from noisydyn.core.errors import InputError, check_count
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.fitting.forecast import LONGEST_RUN
from noisydyn.langevin.paths import plane_path, substep_count

MATRIX = [[0, 1], [1, 2]]  # where a symmetric matrix's entries stand among its three components
_CELLS = 256


@dataclass(frozen=True, eq=False, repr=False)
class PlanarLangevin(Stored):
    """dx = D1 dt + √(2·D2) dW (Itô) for a state of two numbers, sampled at the rate ``fs``.

    On the grid of ``x`` and ``y``, ``d1`` holds the drift's two components and ``d2`` the
    diffusion's entries 11, 12 and 22, with NaN where they are unknown.
    """

    x: Array
    y: Array
    d1: Array
    d2: Array
    fs: float = 1.0

    @property
    def noise_std(self) -> float:
        """The model has no observation noise."""
        return 0.0

    def drift(self, points: Data) -> Array:
        """The drift vector at points of shape (…, 2); NaN where there were no data."""
        return self.look_up(self.d1, points)

    def diffusion(self, points: Data) -> Array:
        """The diffusion matrix, of shape (…, 2, 2); NaN where there were no data."""
        return self.look_up(self.d2, points)[..., MATRIX]

    def look_up(self, table: Array, points: Data) -> Array:
        """Bilinear interpolation of components that lie on the model's grid."""
        points = as_floats(points, "The points")
        if points.shape[-1] != 2:
            raise InputError(f"The points have shape {points.shape}. Give them as (…, 2).")
        (i, right), (j, up) = map(_locate, (self.x, self.y), np.moveaxis(points, -1, 0))
        below = table[:, i, j] * (1 - right) + table[:, i + 1, j] * right
        above = table[:, i, j + 1] * (1 - right) + table[:, i + 1, j + 1] * right
        return np.moveaxis(below * (1 - up) + above * up, 0, -1)

    def simulate(self, n: int, *, seed: int = 0, start: Data = None) -> Array:
        """``n`` rows that follow ``start``, by default after a run-in from the data's middle."""
        low, cell = self._frame
        rate = max(
            abs(np.median(np.diff(self._cells[..., k], axis=j))) for k in (0, 1) for j in (0, 1)
        )
        skipped = int(min(5 / max(rate, 1e-9), 10**5)) if start is None else 0
        if start is not None and np.isnan(self.drift(start)).any():
            raise InputError(f"start={start!r} is outside the model. Give a point among the data.")
        first = np.full(2, _CELLS / 2) if start is None else (as_floats(start) - low) / cell
        length = skipped + check_count("n", n, high=LONGEST_RUN)
        path = plane_path(self._cells, first, length, substep_count(rate), generator(seed))
        return low + cell * path[skipped:]

    def predict(self, y: Data) -> tuple[Array, Array, Array]:
        """Each row's mean after one Euler step, its whitened residual, and its log-density."""
        values = _as_rows(y)
        low, cell = self._frame
        means, whitened = np.full((2, *values.shape), np.nan)
        logs = np.full(len(values), np.nan)
        rows = np.flatnonzero(~np.isnan(values[1:] + values[:-1]).any(axis=1))
        for part in np.array_split(rows, 1 + len(rows) // 2**16):
            index = np.rint((values[part] - low) / cell).clip(0, _CELLS).astype(int)
            dx, dy, xx, yx, yy = self._cells[index[:, 0], index[:, 1]].T
            means[part + 1] = values[part] + np.column_stack([dx, dy]) * cell
            ex, ey = ((values[part + 1] - means[part + 1]) / cell).T
            whitened[part + 1] = z = np.column_stack([ex / xx, (ey - yx * ex / xx) / yy])
            logs[part + 1] = -(z * z).sum(axis=1) / 2 - np.log(2 * np.pi * xx * yy)
        return means, whitened, logs - np.log(cell).sum()

    def log_densities(self, y: Data) -> Array:
        """Each row's one-step predictive log-density; NaN at gaps and at the first row."""
        return self.predict(y)[2]

    def log_likelihood(self, y: Data) -> float:
        """The log-density of ``y``, given its first row."""
        return float(np.nansum(self.log_densities(y)))

    @property
    def _frame(self) -> tuple[Array, Array]:
        """The corner and the size of the cells."""
        return np.array([self.x[0], self.y[0]]), np.array([np.ptp(self.x), np.ptp(self.y)]) / _CELLS

    @cached_property
    def _cells(self) -> Array:
        """Per cell and sample, in cells: the mean step and a triangular root of its covariance.
        A cell without data takes those of the nearest one with data."""
        from scipy.ndimage import distance_transform_edt

        axes = (np.linspace(axis[0], axis[-1], _CELLS + 1) for axis in (self.x, self.y))
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        cell = self._frame[1]
        table = self.look_up(np.concatenate([self.d1, 2 * self.d2]), points) / self.fs
        table = table / cell[[0, 1, 0, 0, 1]] / np.append([1, 1], cell[[0, 1, 1]])
        unknown = np.isnan(table).any(axis=-1)
        nearest = distance_transform_edt(unknown, return_distances=False, return_indices=True)
        dx, dy, xx, xy, yy = np.moveaxis(table[tuple(nearest)], -1, 0)
        xx, yy = (entry.clip(1e-3 * entry.mean()) for entry in (xx, yy))
        roots = np.sqrt(xx), xy / np.sqrt(xx), np.sqrt((yy - xy * xy / xx).clip(1e-6 * yy))
        return np.stack([dx, dy, *roots], axis=-1)


def _locate(axis: Array, values: Array) -> tuple[Any, Array]:
    """The cell of each value and its share of the way through it; NaN outside."""
    cell = (np.searchsorted(axis, values, "right") - 1).clip(0, len(axis) - 2)
    share = (values - axis[cell]) / (axis[cell + 1] - axis[cell])
    return cell, np.where((axis[0] <= values) & (values <= axis[-1]), share, np.nan)


def _as_rows(y: Data) -> Array:
    channels = as_channels(y)
    if len(channels) != 2:
        raise InputError(f"The model takes two channels, not {len(channels)}. Give two columns.")
    values = np.column_stack([channel.values for channel in channels])
    check_finite(values)
    return values
