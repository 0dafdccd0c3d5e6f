"""Simulated records, forecasts and spectra of a stochastic system."""

from typing import TYPE_CHECKING

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.gaussian import square_root
from noisydyn.core.types import Array
from noisydyn.equations import fields, stochastic, trees
from noisydyn.filters.particle import particle_filter
from noisydyn.fitting.forecast import Forecast
from noisydyn.sde import likelihood, start
from noisydyn.sde.samples import Samples
from noisydyn.sde.states import divergence
from noisydyn.stats.spectra import welch

if TYPE_CHECKING:
    from noisydyn.sde.model import SDE

_BURN_IN = 256  # samples, from the start's Gaussian onto the attractor
_PATHS = 4000  # of a forecast


def simulate(model: "SDE", times: Array, seed: int, states: bool = False) -> Array:
    """One record at ``times``, which may be in any order."""
    rng, order = np.random.default_rng(seed), np.argsort(times, kind="stable")
    found = paths(model, times[order], 1, rng)
    rows = (found if states else observations(model, found, times[order], rng))[:, :, 0]
    rows[order] = rows.copy()
    return rows if states or rows.shape[1] > 1 else rows[:, 0]


def paths(model: "SDE", times: Array, count: int, rng: np.random.Generator) -> Array:
    """Independent paths (times, states, count) at sorted times."""
    system, values = model.system, model.params
    t0 = model.t0 if start.given(system, values) and model.t0 is not None else times[0]
    if t0 > times[0]:
        raise InputError(f"The times begin before the initial values, at t0 = {t0:g}. Start later.")
    cloud = _first_cloud(model, t0, count, rng)
    step = stochastic.choose_step(system, values, cloud[:, 0], times, t0)
    found = stochastic.paths(system, values, cloud, times, t0, step, rng)
    if not np.isfinite(found[-1]).all():
        raise stochastic.divergence(times[np.isfinite(found).all(axis=(1, 2)).argmin()])
    return found


def observations(model: "SDE", found: Array, times: Array, rng: np.random.Generator) -> Array:
    """The noisy observables (times, observables, count) of paths."""
    system, states = model.system, found.swapaxes(0, 1)
    y = fields.evaluate(system, system.outputs, model.params, states, times[:, None])
    y = y.swapaxes(0, 1)
    return y + model.noise_levels[:, None] * rng.standard_normal(y.shape)


def forecast(model: "SDE", samples: Samples, steps: int, seed: int) -> Forecast:
    """Means, spreads and quantiles of paths from the last filtered state."""
    system, rng, now = model.system, np.random.default_rng(seed), samples.times[-1]
    cloud = _last_cloud(model, samples, rng)
    step, blocks = model.dt / (2 * (model.substeps or 1)), []
    for times in np.array_split(now + model.dt * np.arange(1, steps + 1), 1 + steps // 128):
        found = stochastic.paths(system, model.params, cloud, times, now, step, rng)
        y = observations(model, found, times, rng).transpose(2, 0, 1)
        y = y[np.isfinite(y).all(axis=(1, 2))]
        if len(y) < 0.99 * cloud.shape[1]:
            raise stochastic.divergence(times[-1])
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


def _first_cloud(model: "SDE", t0: float, count: int, rng: np.random.Generator) -> Array:
    """Draws from the start. Where that only has the right moments, they are run in first."""
    system, (mean, covariance) = model.system, model.start
    draws = mean[:, None] + square_root(covariance) @ rng.standard_normal((len(mean), count + 15))
    timed = trees.TIME in trees.names(*system.rates, *system.amplitudes)
    if timed or start.given(system, model.params) or start.is_linear(system, observed=False):
        return draws[:, :count]
    found = start.visited(system, model.params, draws, model.dt * np.arange(float(_BURN_IN)), rng)
    if found is None:
        raise stochastic.divergence(t0)
    return found[-1].take(range(count), axis=1, mode="wrap")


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
