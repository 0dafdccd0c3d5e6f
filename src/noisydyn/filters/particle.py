"""The particle filter and its fixed-lag smoother.

A model is two compiled functions that work on a whole cloud, a particle per column.

- ``advance(cloud, normals, t, h, params)`` takes the sub-step from t to t + h in place. ``normals``
  holds a standard normal for each particle and noise, one noise after the other.
- ``observe(cloud, t, params, seen, noise)`` is that of the Gaussian filter.

The record passes in blocks, so only the results grow with its length, and Ctrl-C gets through.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.types import Array
from noisydyn.filters.particle_kernel import caller, kernel

_BLOCK = 2**25  # particle sub-steps between returns to Python
_LAG = 32  # the smoother looks at least this many observations ahead


class Problem(NamedTuple):
    """A model with its record, as ``gaussian_filter`` takes them."""

    advance: Any
    observe: Any
    noises: int
    params: Array
    y: Array  # (times, observables), NaN at gaps
    times: Array
    steps: np.ndarray  # the sub-steps that lead to each time
    mean: Array  # of the state at ``start``
    covariance: Array
    start: float


class Weighed(NamedTuple):
    """One pass. Where every particle was lost the log-density is -inf, and NaN from there on."""

    log_densities: Array  # of each time's observations given the past; NaN at gaps
    survivors: Array  # the effective number of particles
    cloud: Array  # the last one, equally weighted


class Tracked(NamedTuple):
    """What a pass shows of the states and observations, a row per time."""

    predictions: Array  # the observables' means, given the past
    scores: Array  # the probability integral transform, as standard normals
    means: Array  # of the states, given the past and present
    covariances: Array
    smoothed_means: Array
    smoothed_covariances: Array


def particle_filter(problem: Problem, particles: int, seed: Any) -> Weighed:
    """The likelihood of each observation. The product of the densities is unbiased."""
    result = _blank(problem, particles)
    for _ in _run(problem, result, np.random.default_rng(seed), keep=False):
        pass
    return result


def particle_smoother(problem: Problem, particles: int, seed: Any) -> Tracked:
    """Predictions and states. Smoothing follows the particles' ancestry back over two blocks."""
    result, (count, channels) = _blank(problem, particles), problem.y.shape
    shapes = [(channels,)] * 2 + [problem.mean.shape, problem.covariance.shape] * 2
    out = Tracked(*(np.full((count, *shape), np.nan) for shape in shapes))
    noise = np.sqrt(_observed(problem, problem.mean[:, None])[1])
    recent: list[tuple[slice, Array, np.ndarray]] = []
    blocks = _run(problem, result, np.random.default_rng(seed), keep=True)
    for rows, clouds, forecasts, lineage in blocks:
        out.predictions[rows], out.scores[rows] = _transform(problem.y[rows], forecasts, noise)
        out.means[rows], out.covariances[rows] = moments(clouds)
        recent = [(rows, clouds, lineage), *recent[:1]]
        chosen = np.arange(particles)
        for past, states, parents in recent:
            paths = np.empty_like(states)
            for row in reversed(range(len(states))):
                paths[row], chosen = states[row].take(chosen, axis=1), parents[row].take(chosen)
            out.smoothed_means[past], out.smoothed_covariances[past] = moments(paths)
    return out


def square_root(covariance: Array) -> Array:
    """A factor of each covariance, which may be singular, whatever the units of its rows."""
    scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(0))[..., None]
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(covariance / divisor / divisor.mT)
    return scale * (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT


def moments(clouds: Array) -> tuple[Array, Array]:
    """The mean and covariance of each cloud, without the particles that were lost."""
    with np.errstate(all="ignore"):
        alive = np.isfinite(clouds).all(axis=-2, keepdims=True)
        count = alive.sum(axis=-1, keepdims=True)
        mean = np.where(alive, clouds, 0.0).sum(axis=-1, keepdims=True) / count
        centred = np.where(alive, clouds - mean, 0.0)
        return mean[..., 0], centred @ centred.mT / count


def _blank(problem: Problem, particles: int) -> Weighed:
    densities, survivors = np.full((2, len(problem.y)), np.nan)
    return Weighed(densities, survivors, np.empty((len(problem.mean), particles)))


def _run(
    problem: Problem, result: Weighed, rng: np.random.Generator, keep: bool
) -> Iterator[tuple[slice, Array, Array, np.ndarray]]:
    """Fill ``result`` block by block, and yield each block's history (empty without ``keep``)."""
    (states, size), (count, channels) = result.cloud.shape, problem.y.shape
    prior, result.cloud[:], logs = _first_cloud(problem, size, rng)
    pool = _normal_pool(max(2**15, 1 << (8 * size * problem.noises).bit_length()))
    horizon = 4 * int(np.median(problem.steps[:1000])) + 4
    for rows in _blocks(problem, size, keep):
        y, steps = problem.y[rows], problem.steps[rows]
        kept = len(y) * keep
        clouds, forecasts = np.empty((kept, states, size)), np.empty((kept, channels, size))
        lineage = np.tile(np.arange(size + 1, dtype=np.uint32), (max(kept, 1), 1))
        before = problem.times[rows.start - 1] if rows.start else problem.start
        kernel()(
            problem.advance, problem.observe, problem.params, problem.noises, horizon, pool,
            rng.random(steps.sum() + len(y)), before, result.cloud, logs, y, problem.times[rows],
            steps, result.log_densities[rows], result.survivors[rows], clouds, forecasts, lineage,
        )  # fmt: skip
        if np.isinf(result.log_densities[rows]).any():
            return
        if keep and rows.start == 0 and steps[0] == 0:
            forecasts[0] = _observed(problem, prior)[0]
        yield rows, clouds, forecasts, lineage


def _blocks(problem: Problem, size: int, keep: bool) -> Iterator[slice]:
    """Stretches of bounded work; with ``keep``, of one lag, in which a gap counts for little."""
    for first in range(0, len(problem.y), 2**14):
        rows = slice(first, first + 2**14)
        if keep:
            work = np.where(np.isnan(problem.y[rows]).all(axis=1), 1 / 16, 1.0) / _LAG
        else:
            work = (problem.steps[rows] + 8) * (size / _BLOCK)
        edges = np.flatnonzero(np.diff(np.cumsum(work) // 1)) + 1
        yield from (slice(first + a, first + b) for a, b in pairwise([0, *edges, len(work)]))


@lru_cache(maxsize=4)
def _normal_pool(size: int) -> Array:
    """Normals that the filter reads at random offsets, since fresh ones cost ten times its steps.

    They are shuffled quantiles, so the pool's own moments carry no sampling error.
    """
    pool = special.ndtri((np.arange(size) + 0.5) / size)
    return np.random.default_rng(size).permutation(pool / pool.std())


def _first_cloud(problem: Problem, size: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """A draw from the start, the cloud to begin with, and its log-weights.

    The start is far wider than a precise first observation, so half of the cloud is drawn near it.
    """
    count, root, mean = len(problem.mean), square_root(problem.covariance), problem.mean[:, None]
    normals = rng.standard_normal((count, size))
    prior = mean + root @ normals
    seen, noise = _observed(problem, mean + 1e-3 * root @ np.eye(count, count + 1, 1))
    with np.errstate(all="ignore"):
        slopes = (seen[:, 1:] - seen[:, :1]) / (1e-3 * np.sqrt(noise)[:, None])
        miss = (problem.y[0] - seen[:, 0]) / np.sqrt(noise)
    usable = np.isfinite(slopes).all(axis=1) & np.isfinite(miss)
    if problem.steps[0] or not usable.any():
        return prior, prior, np.zeros(size)
    values, vectors = np.linalg.eigh(slopes[usable].T @ slopes[usable])
    width = (1 + values.clip(0))[:, None] ** -0.5
    centre = width**2 * (vectors.T @ (miss[usable] @ slopes[usable]))[:, None]
    half = size // 2
    normals[:, :half] = centre + width * normals[:, :half]
    odds = (normals**2 - ((normals - centre) / width) ** 2 - 2 * np.log(width)).sum(axis=0) / 2
    logs = -np.logaddexp(np.log(half / size) + odds, np.log(1 - half / size))
    return prior, mean + root @ vectors @ normals, logs


def _observed(problem: Problem, cloud: Array) -> tuple[Array, Array]:
    """The observables of a cloud at the start, and their noise variances."""
    seen, noise = np.empty((problem.y.shape[1], cloud.shape[1])), np.empty(problem.y.shape[1])
    caller()(problem.observe, np.ascontiguousarray(cloud), problem.start, problem.params, seen, noise)
    return seen, noise


def _transform(y: Array, forecasts: Array, noise: Array) -> tuple[Array, Array]:
    """The forecasts' means, and the normal quantile at which each observation falls.

    Beyond the outermost particles the cloud says nothing, and a Gaussian tail takes over.
    """
    (mean, covariance), size = moments(forecasts), forecasts.shape[-1]
    with np.errstate(all="ignore"):
        share = moments(special.ndtr((y[..., None] - forecasts) / noise[:, None]))[0]
        scores, edge = special.ndtri(share), -special.ndtri(1 / size)
        std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) + noise**2)
        beyond = np.sign(scores) * np.maximum(edge, np.abs(y - mean) / std)
    return mean, np.where(np.abs(scores) > edge, beyond, scores)
