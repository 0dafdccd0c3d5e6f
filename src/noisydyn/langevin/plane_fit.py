"""The result of a fit in two dimensions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.types import Array, Data
from noisydyn.langevin import adequacy, figures
from noisydyn.langevin.base import METHOD_NAMES, IncrementFit, normal_reach
from noisydyn.langevin.moments import Moments, response_units
from noisydyn.langevin.plane_model import MATRIX, PlanarLangevin
from noisydyn.langevin.regression import given_bandwidths, regress
from noisydyn.langevin.series import Series
from noisydyn.report.content import Section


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
        reach = normal_reach(level) * self.model.look_up(self._errors[2:], points)[..., MATRIX]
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
