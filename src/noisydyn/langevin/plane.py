"""Two dimensions: the drift vector and the diffusion matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats, check_finite
from noisydyn.core.door import as_channels
from noisydyn.core.errors import InputError, check_count
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.langevin import adequacy, figures
from noisydyn.langevin.base import METHOD_NAMES, IncrementFit, normal_reach
from noisydyn.langevin.moments import Moments, response_units
from noisydyn.langevin.paths import plane_path, substep_count
from noisydyn.langevin.regression import given_bandwidths, regress
from noisydyn.langevin.series import Series
from noisydyn.report.content import Section

_MATRIX = [[0, 1], [1, 2]]  # where a symmetric matrix's entries stand among its three components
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
        return self.look_up(self.d2, points)[..., _MATRIX]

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
        rng = np.random.default_rng(seed)
        path = plane_path(
            self._cells, first, skipped + check_count("n", n), substep_count(rate), rng
        )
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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlanarFit(IncrementFit[PlanarLangevin]):
    """The drift vector and the diffusion matrix of two channels, by regression."""

    dimensions = 2

    @cached_property
    def standardized_residuals(self) -> Array:
        """Residuals whitened by the diffusion matrix, a column per channel."""
        return self._in_trials(self.model.predict(self._values)[1])

    def drift_band(self, points: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The pointwise band of the drift's sampling error, without the smoothing bias."""
        reach = normal_reach(level) * self.model.look_up(self._errors[:2], points)
        return self.model.drift(points) - reach, self.model.drift(points) + reach

    def diffusion_band(self, points: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The same for the diffusion matrix."""
        reach = normal_reach(level) * self.model.look_up(self._errors[2:], points)[..., _MATRIX]
        return self.model.diffusion(points) - reach, self.model.diffusion(points) + reach

    @cached_property
    def _errors(self) -> Any:
        options = self.options
        given = given_bandwidths(self._series, options["bandwidth"], options["bins"])
        return regress(self._series, self.method, options["kernel"], given, errors=True).errors

    def _simulate(self, seed: int) -> Array:
        return super()._simulate(seed)[:, 0]

    def _diagnostics(self) -> dict[str, float]:
        return super()._diagnostics() | {"markov_p": planar_markov_p(self.model, self._series)}

    def _tables(self) -> dict[str, Any]:
        model = self.model
        return {"curves": {"x": model.x, "y": model.y, "drift": model.d1, "diffusion": model.d2}}

    def _lead(self) -> str:
        slopes = [[self.params[f"drift_slope_{i}{j}"] for j in "12"] for i in "12"]
        poles = np.linalg.eigvals(np.nan_to_num(slopes))
        motion = f"has the rates {poles[0].real:.3g} and {poles[1].real:.3g}"
        if poles.imag.any():
            turns = f"{abs(poles[0].imag) / (2 * np.pi):.3g} {self.signal.frequency_unit}"
            motion = f"turns at {turns} and has the rate {poles[0].real:.3g}"
        return (
            f"By {METHOD_NAMES[self.method]}, the drift's linear part {motion} per "
            f"{self.signal.time_unit}. {self._markov_sentence()}"
        )

    def _sections(self) -> list[Section]:
        first, second = (signal.name for signal in self.signals[:2])
        text = f"Index 1 is {first} and 2 is {second}. The slope ij is that of drift i along j."
        maps = [figures.diffusion_map(self, *entry) for entry in ((0, 0), (0, 1), (1, 1))]
        return [
            Section("Coefficients", [text], [self.parameter_table()], [figures.flow(self), *maps])
        ]


def describe_plane(series: Series, moments: Moments) -> tuple[dict[str, float], dict[str, float]]:
    """The Jacobian of the drift's linear part and the mean diffusion matrix, then their errors."""
    counts, sums = moments.counts.ravel(), moments.totals[1:].reshape(5, -1)
    squares, units = moments.squares.reshape(5, -1), response_units(series)
    nodes = np.indices(moments.counts.shape).reshape(2, -1) / (len(moments.counts) - 1)
    design = np.vstack([np.ones(len(counts)), nodes])
    params, stderr = {}, {}
    for r, name in enumerate(("1", "2", "11", "12", "22")):
        terms = design if r < 2 else design[:1]
        lever = np.linalg.pinv(terms * counts @ terms.T) @ terms
        fitted = (coefficients := lever @ sums[r]) @ terms
        errors = np.sqrt(lever**2 @ (squares[r] - fitted * (2 * sums[r] - fitted * counts)).clip(0))
        keys = {f"mean_diffusion_{name}": (0, units[r])}
        if r < 2:
            keys = {
                f"drift_slope_{name}{j}": (j, units[r] / np.ptp(series.ranges[j - 1]))
                for j in (1, 2)
            }
        for key, (index, unit) in keys.items():
            params[key], stderr[key] = coefficients[index] * unit, errors[index] * unit
    return params, stderr


def planar_markov_p(
    model: PlanarLangevin, series: Series, most: int = adequacy.MOST_SAMPLES
) -> float:
    """The Markov test at the increments' lag, on the first ``most`` of them."""
    rows = np.column_stack([column[:: series.lag][:most] for column in series.columns])
    means, whitened, _ = replace(model, fs=1 / series.tau).predict(rows)
    return adequacy.markov_p(whitened, means, spread=False)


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
