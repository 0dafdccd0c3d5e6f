"""Simulated records, forecasts and spectra of a stochastic system."""

from typing import TYPE_CHECKING

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array
from noisydyn.equations import stochastic, trees
from noisydyn.filters.particle import particle_filter, square_root
from noisydyn.fitting.forecast import Forecast
from noisydyn.sde import likelihood, start
from noisydyn.sde.record import Samples
from noisydyn.sde.states import divergence
from noisydyn.stats.spectra import welch

if TYPE_CHECKING:
    from noisydyn.sde.model import SDE

_BURN_IN = 256  # samples, from the start's Gaussian onto the attractor
_PATHS = 4000  # of a forecast


def simulate(model: "SDE", times: Array, seed: int, states: bool = False) -> Array:
    """One record at ``times``, which may be in any order."""
    system, rng, order = model.system, np.random.default_rng(seed), np.argsort(times, kind="stable")
    pinned = start.given(system, model.params)
    t0 = model.t0 if pinned and model.t0 is not None else float(times.min())
    if t0 > times.min():
        raise InputError(f"The times begin before the initial values, at t0 = {t0:g}. Start later.")
    state = _first_state(model, t0, rng)
    step = stochastic.choose_step(system, model.params, state, times[order], t0)
    path = np.empty((len(times), len(state)))
    path[order] = stochastic.paths(
        system, model.params, state[:, None], times[order], t0, step, rng
    )[:, :, 0]
    if (lost := ~np.isfinite(path).all(axis=1)).any():
        raise stochastic.divergence(times[lost].min())
    if states:
        return path
    y = stochastic.evaluate(system, system.outputs, model.params, path.T, times).T
    y = y + model.noise_levels * rng.standard_normal(y.shape)
    return y[:, 0] if y.shape[1] == 1 else y


def forecast(model: "SDE", samples: Samples, steps: int, seed: int) -> Forecast:
    """Means, spreads and quantiles of paths from the last filtered state."""
    system, rng, now = model.system, np.random.default_rng(seed), samples.times[-1]
    cloud = _last_cloud(model, samples, rng)
    step, blocks = model.dt / (2 * (model.substeps or 1)), []
    for times in np.array_split(now + model.dt * np.arange(1, steps + 1), 1 + steps // 128):
        found = stochastic.paths(system, model.params, cloud, times, now, step, rng)
        y = stochastic.evaluate(
            system, system.outputs, model.params, found.swapaxes(0, 1), times[:, None]
        )
        alive = np.isfinite(y).all(axis=(0, 1))
        if alive.mean() < 0.99:
            raise stochastic.divergence(times[-1])
        y = y[:, :, alive].T
        y = y + model.noise_levels * rng.standard_normal(y.shape)
        blocks.append([y.mean(axis=0), y.std(axis=0), *np.quantile(y, (0.025, 0.975), axis=0)])
        cloud, now = found[-1], times[-1]
    columns = np.concatenate(blocks, axis=1)
    return Forecast(*(columns[..., 0] if len(system.outputs) == 1 else columns))


def spectrum(model: "SDE", frequencies: Array) -> Array:
    """Welch's estimate from 2¹⁸ samples, good to about 10%; a column per observable."""
    y = model.simulate(2**18)
    folded = np.abs((frequencies * model.dt + 0.5) % 1 - 0.5) / model.dt
    columns = [np.interp(folded, *welch(column, 1 / model.dt)) for column in np.atleast_2d(y.T)]
    return columns[0] if y.ndim == 1 else np.stack(columns, axis=-1)


def _first_state(model: "SDE", t0: float, rng: np.random.Generator) -> Array:
    """A draw from the start. Where that only has the right moments, it is run in first."""
    system, (mean, covariance) = model.system, model.start
    draws = mean[:, None] + square_root(covariance) @ rng.standard_normal((len(mean), 16))
    timed = trees.TIME in trees.names(*system.rates, *system.amplitudes)
    if timed or start.given(system, model.params) or start.is_linear(system, observed=False):
        return draws[:, 0]
    found = start.visited(system, model.params, draws, model.dt * np.arange(_BURN_IN), rng)
    if found is None:
        raise stochastic.divergence(t0)
    return found[-1, :, 0]


def _last_cloud(model: "SDE", samples: Samples, rng: np.random.Generator) -> Array:
    if model.method == "particle":
        run = particle_filter(likelihood.problem(model, samples), model.particles, rng)
        if np.isinf(run.log_densities).any():
            raise InputError(divergence(model, samples, np.isinf(run.log_densities)))
        return np.tile(run.cloud, 1 + (_PATHS - 1) // model.particles)
    last = likelihood.gaussian(model, samples)
    if not np.isfinite(last.log_likelihood):
        raise InputError(
            divergence(model, samples, (np.isnan(last.errors + samples.y)).all(axis=1))
        )
    normals = rng.standard_normal((len(last.mean), _PATHS // 2))
    return last.mean[:, None] + square_root(last.covariance) @ np.hstack([normals, -normals])
