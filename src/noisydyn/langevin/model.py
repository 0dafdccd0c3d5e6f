"""The Langevin equation in one dimension, as tables of its coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from noisydyn.core.arrays import as_floats, as_values
from noisydyn.core.errors import InputError, check_count, check_positive
from noisydyn.core.seeds import generator
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.filters import grid
from noisydyn.fitting.forecast import LONGEST_RUN, Forecast
from noisydyn.langevin.paths import euler_predictions, line_paths, substep_count
from noisydyn.langevin.series import LONGEST_GAP

_POINTS = 1025
_ENSEMBLE = 4000
_RECENT = 4096  # samples, which hold all that is known of the last state
_MOST_NODES = 2**15


class FixedPoint(NamedTuple):
    """A zero of the drift. It is stable if the drift falls through it."""

    x: float
    stable: bool
    slope: float
    stderr: float = math.nan


class _Lattice(NamedTuple):
    """A model on the filter's grid."""

    nodes: Array
    step: float
    transition: grid.Transition
    noise: float


@dataclass(frozen=True, eq=False, repr=False)
class Langevin(Stored):
    """dx = D1 dt + √(2·D2) dW (Itô), sampled at the rate ``fs`` through white noise.

    ``d1`` and ``d2`` hold the coefficients at the rising points ``x``, with straight lines between
    them and NaN where they are unknown. Whatever needs the whole line bridges those holes, and
    reflects at the ends. With ``exact``, or with noise, predictions solve the Fokker–Planck
    equation. Otherwise they take one Euler step, as a regression does.
    """

    x: Array
    d1: Array
    d2: Array
    fs: float = 1.0
    noise_std: float = 0.0
    exact: bool = True

    def __post_init__(self) -> None:
        for name in ("x", "d1", "d2"):
            object.__setattr__(self, name, as_floats(getattr(self, name), name))
        x = self.x
        if not (x.ndim == 1 and x.shape == self.d1.shape == self.d2.shape and len(x) > 1):
            raise InputError("x, d1 and d2 don't match. Give three lists of one length.")
        if not (x[0] < x[-1] and (x[1:] >= x[:-1]).all() and self.noise_std >= 0):
            raise InputError("x must rise, and noise_std can't be negative. Check both.")
        check_positive("fs", self.fs)

    def drift(self, x: Data) -> Array:
        """D1 at ``x``; NaN where there were no data."""
        return cast(Array, np.interp(x, self.x, self.d1, np.nan, np.nan))

    def diffusion(self, x: Data) -> Array:
        """D2 at ``x``; NaN where there were no data."""
        return cast(Array, np.interp(x, self.x, self.d2, np.nan, np.nan))

    def potential(self, x: Data) -> Array:
        """−∫D1 dx, which is zero at its lowest point."""
        points, drift, _ = self._tables
        depth = -_integral(drift, points)
        return np.interp(x, points, depth - depth.min()) + 0 * self.drift(x)

    def stationary_density(self, x: Data) -> Array:
        """The density exp(∫D1/D2 dx)/D2, normalised over the range of the data."""
        return np.interp(x, self._tables[0], self._density) + 0 * self.drift(x)

    @cached_property
    def fixed_points(self) -> tuple[FixedPoint, ...]:
        """Every change of the drift's sign, from left to right."""
        points, drift, _ = self._tables
        found = []
        for j in np.flatnonzero((drift[:-1] > 0) != (drift[1:] > 0)):
            slope = float((drift[j + 1] - drift[j]) / (points[j + 1] - points[j]))
            found.append(FixedPoint(float(points[j] - drift[j] / slope), slope < 0, slope))
        return tuple(point for point in found if not np.isnan(self.drift(point.x)))

    def escape_time(self, start: float, target: float) -> float:
        """The mean time to get from ``start`` to ``target``; NaN if data lack on the way."""
        if np.isnan(self.drift(np.linspace(start, target, _POINTS))).any():
            return math.nan
        order = slice(None, None, 1 if target > start else -1)
        points, _, diffusion = (table[order] for table in self._tables)
        density, way = self._density[order] + 1e-200 * self._density.max(), abs(points - points[0])
        slowness = _integral(density, way) / (density * diffusion)
        route = np.linspace(abs(start - points[0]), abs(target - points[0]), _POINTS)
        return float(_integral(np.interp(route, way, slowness), route)[-1])

    def simulate(self, n: int, *, seed: int = 0, start: float | None = None) -> Array:
        """``n`` observations that follow ``start``, by default a draw of the stationary state."""
        rng, points = generator(seed), self._tables[0]
        if start is None:
            start = rng.choice(points, p=self._density / self._density.sum())
        elif not points[0] <= start <= points[-1]:
            raise InputError(
                f"start={start} is outside the model. Give {points[0]:g} to {points[-1]:g}."
            )
        n = check_count("n", n, high=LONGEST_RUN)
        return self._observe(np.array([start], float), n, rng)[:, 0]

    def forecast(self, y: Data, steps: int, *, seed: int = 0) -> Forecast:
        """The observations that follow ``y``, from 4,000 simulated paths."""
        values, rng = as_values(y), generator(seed)
        seen = np.flatnonzero(~np.isnan(values))
        if not len(seen):
            raise InputError("All samples are missing. Give at least one to forecast from.")
        starts = self._last_states(values[: seen[-1] + 1], rng)
        skipped = len(values) - 1 - seen[-1]
        steps = check_count("steps", steps, high=10**4)
        paths = self._observe(starts, skipped + steps, rng)[skipped:]
        return Forecast(paths.mean(1), paths.std(1), *np.quantile(paths, [0.025, 0.975], axis=1))

    def predict(self, y: Data) -> tuple[Array, Array, Array]:
        """Each sample's one-step predictive mean, variance and log-density; NaN if not scored."""
        values = as_values(y)
        if self.exact or self.noise_std:
            nodes, step = self._lattice[:2]
            logs, means, variances, _ = self._filter(values)
            means *= step  # in place, since a record may be long
            means += nodes[0]
            variances *= step**2
            logs -= math.log(step)
        else:
            points, drift, diffusion = self._tables
            tables = points, drift / self.fs, 2 * diffusion / self.fs
            means, variances, logs = euler_predictions(values, *tables)
        return means, variances, logs

    def log_densities(self, y: Data) -> Array:
        """Each sample's one-step predictive log-density; NaN at gaps and at the first sample."""
        return self.predict(y)[2]

    def log_likelihood(self, y: Data) -> float:
        """The log-density of ``y``, given its first sample."""
        return float(np.nansum(self.log_densities(y)))

    def smooth(self, y: Data) -> Array:
        """The mean of the state given all of ``y``: noise is taken out, and gaps are filled."""
        values, (nodes, step, transition, noise) = as_values(y), self._lattice
        means = nodes[0] + step * grid.smooth((values - nodes[0]) / step, transition, noise)
        return means if self.noise_std else np.where(np.isnan(values), means, values)

    def spectrum(self, frequencies: Data) -> Array:
        """The one-sided spectral density of the observations, aliases included."""
        from scipy.linalg import eigh_tridiagonal

        points, diffusion, mass = (
            table[::4]
            for table in (*self._tables[::2], self._density + 1e-14 * self._density.max())
        )
        mass = mass / mass.sum()
        flux = np.sqrt((mass * diffusion)[1:] * (mass * diffusion)[:-1]) / np.diff(points) ** 2
        outflow = np.append(flux, 0) + np.append(0, flux)
        rates, modes = eigh_tridiagonal(outflow / mass, -flux / np.sqrt(mass[1:] * mass[:-1]))
        variances = ((np.sqrt(mass) * (points - mass @ points)) @ modes[:, 1:]) ** 2
        poles = np.exp(-abs(rates[1:]) / self.fs)
        turn = np.sin(np.pi * np.asarray(frequencies, float) / self.fs) ** 2
        density = np.full(turn.shape, self.noise_std**2)
        for variance, pole in zip(variances, poles, strict=True):
            density += variance * (1 - pole**2) / ((1 - pole) ** 2 + 4 * pole * turn + 1e-300)
        return 2 * density / self.fs

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """Even points over the known range, with D1 and a positive D2 that have no holes."""
        known = ~np.isnan(self.d1 + self.d2)
        x, drift, diffusion = self.x[known], self.d1[known], self.d2[known]
        if len(x) < 2 or not diffusion.max() > 0:
            raise InputError(
                "The model has no diffusion. Give a positive d2 at two points or more."
            )
        points = np.linspace(x[0], x[-1], _POINTS)
        floor = 1e-3 * np.median(diffusion[diffusion > 0])
        return points, np.interp(points, x, drift), np.interp(points, x, diffusion).clip(floor)

    @cached_property
    def _density(self) -> Array:
        points, drift, diffusion = self._tables
        log = _integral(drift / diffusion, points) - np.log(diffusion)
        density = np.exp(log - log.max())
        return density / _integral(density, points)[-1]

    @cached_property
    def _lattice(self) -> _Lattice:
        points, drift, diffusion = self._tables
        # A record need not be stationary, so the whole range counts too.
        weights = 0.9 * self._density / self._density.sum() + 0.1 / _POINTS
        steps = grid_steps(points, weights, drift / self.fs, diffusion / self.fs, self.noise_std**2)
        step = max(*steps, np.ptp(points) / _MOST_NODES)
        margin = 6 * step + 0.1 * np.ptp(points)
        nodes = np.arange(points[0] - margin, points[-1] + margin, step)
        pull = np.interp(nodes, points, drift) / (self.fs * step)
        push = np.interp(nodes, points, diffusion) / (self.fs * step**2)
        return _Lattice(nodes, step, grid.transition(pull, push), (self.noise_std / step) ** 2)

    def _filter(self, values: Array) -> grid.Filtered:
        nodes, step, transition, noise = self._lattice
        return grid.run_filter((values - nodes[0]) / step, transition, noise, LONGEST_GAP)

    def _last_states(self, values: Array, rng: np.random.Generator) -> Array:
        """Draws of the state at the last sample."""
        if not self.noise_std:
            return np.full(_ENSEMBLE, values[-1])
        weights, (nodes, step) = self._filter(values[-_RECENT:]).state, self._lattice[:2]
        draws = rng.choice(nodes, _ENSEMBLE, p=weights.clip(0) / weights.clip(0).sum())
        # Dropping the negative weights widens the state a little: narrow it again.
        mean = weights @ nodes / weights.sum()
        width = step * math.sqrt(max(weights @ ((nodes - mean) / step) ** 2, 0))
        return mean + (draws - draws.mean()) * width / (draws.std() or 1)

    def _observe(self, starts: Array, n: int, rng: np.random.Generator) -> Array:
        points, drift, diffusion = self._tables
        row = np.ptp(points) / (_POINTS - 1)
        pull, push = drift / (row * self.fs), diffusion / (row**2 * self.fs)
        substeps = substep_count(float(self._density @ pull**2 / (self._density @ push)))
        rows = ((starts - points[0]) / row).clip(0, _POINTS - 1)
        paths = line_paths(pull, push, rows, n, substeps, rng)
        paths *= row
        paths += points[0]
        if self.noise_std:
            paths += rng.normal(0, self.noise_std, paths.shape)
        return paths

    def __repr__(self) -> str:
        return f"<Langevin on {self.x[0]:.4g} to {self.x[-1]:.4g}, noise_std={self.noise_std:.4g}>"


def grid_steps(
    x: Array, weights: Array, drift: Array, diffusion: Array, noise: float
) -> tuple[float, float]:
    """Two steps for the filter's grid, for coefficients per sample and weights that sum to 1.

    The wanted one resolves an observed step where that is narrow, the state's spread and the
    drift's pull. The least one is what the cost allows, but still resolves the typical step.
    """
    quantiles = np.quantile(diffusion, [0.03, 0.3, 0.999], weights=weights, method="inverted_cdf")
    narrow, usual, wide = np.sqrt(2 * quantiles)
    spread, blur = math.sqrt(weights @ (x - weights @ x) ** 2), math.sqrt(noise)
    pull = math.sqrt(weights @ (drift / diffusion) ** 2)
    fine = min(math.hypot(narrow, blur) / 2.8, spread / 7, 0.25 / (pull + 1e-3 / spread))
    affordable = wide * max(1 / 12, (np.ptp(x) / wide / 2e5) ** 0.25)  # exp(L) costs 1/step⁴
    return fine, max(min(affordable, math.hypot(usual, blur) / 2.5, spread / 5), blur / 25)


def _integral(values: Array, x: Array) -> Array:
    """The running trapezoid sum."""
    return np.append(0.0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(x)))
