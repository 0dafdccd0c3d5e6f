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

from noisydyn.core.gaussian import square_root
from noisydyn.core.threads import check_interrupt
from noisydyn.core.types import Array
from noisydyn.filters.particle_kernel import MARK, caller, kernel

_BLOCK = 2**25  # particle sub-steps between returns to Python
_ROWS = 2**14  # the most in a block
_FEWEST = 5.0  # effective parents, below which a stretch is repeated
_CROWD = 16  # times as many particles repeat it
_RESCUE_EVERY = 200  # samples, so that a model that misfits throughout costs little more
_RESCUED = 2**15  # the largest cloud for which that is done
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
    survivors: Array


def particle_filter(problem: Problem, particles: int, seed: Any) -> Weighed:
    """The likelihood of each observation.

    A rare event leaves few particles alive, and those few rule the error of the whole record. The
    filter then goes back some samples, and repeats them with a larger cloud.
    """
    run, rescues = _Run(problem, seed), 0
    _, cloud, logs = _first_cloud(problem, particles, run.rng)
    marks, first_logs = np.empty((2, *cloud.shape)), logs.copy()
    for block in _blocks(problem, particles, keep=False):
        row = block.start
        while row < block.stop:
            fewest = _FEWEST * (rescues < 2 + block.stop / _RESCUE_EVERY and particles <= _RESCUED)
            stop = run.filter(slice(row, block.stop), cloud, logs, fewest, marks)
            if stop < block.stop and run.log_densities[stop] > -np.inf:
                mark = max((stop - row) // MARK - 1, 0)
                row, rescues = row + mark * MARK, rescues + 1
                crowd = np.tile(marks[mark % 2], _CROWD)
                run.filter(slice(row, stop + 1), crowd, np.tile(first_logs * (row == 0), _CROWD))
                cloud[:] = crowd[:, run.rng.integers(_CROWD) :: _CROWD]
            if np.isinf(run.log_densities[row : stop + 1]).any():
                return Weighed(run.log_densities, run.survivors, cloud)
            row = min(stop + 1, block.stop)
    return Weighed(run.log_densities, run.survivors, cloud)


def particle_smoother(problem: Problem, particles: int, seed: Any) -> Tracked:
    """Predictions and states. Smoothing follows the particles' ancestry back over two blocks."""
    run, (count, channels) = _Run(problem, seed), problem.y.shape
    shapes = [(channels,)] * 2 + [problem.mean.shape, problem.covariance.shape] * 2
    out = Tracked._make([*(np.full((count, *shape), np.nan) for shape in shapes), run.survivors])
    prior, cloud, logs = _first_cloud(problem, particles, run.rng)
    first_forecast, noise = _observed(problem, prior)
    densities = particle_filter(problem, particles, run.rng).log_densities
    recent: list[tuple[slice, Array, np.ndarray]] = []
    for rows in _blocks(problem, particles, keep=True):
        clouds, forecasts, lineage = history = _history(problem, particles, rows.stop - rows.start)
        if run.filter(rows, cloud, logs, history=history) < rows.stop:
            break
        if rows.start == 0 and problem.steps[0] == 0:
            forecasts[0] = first_forecast
        out.predictions[rows], out.scores[rows] = _transform(
            problem.y[rows], forecasts, noise**0.5, densities[rows]
        )
        out.means[rows], out.covariances[rows] = moments(clouds)
        recent, chosen = [(rows, clouds, lineage), *recent[:1]], np.arange(particles)
        for past, states, parents in recent:
            paths = np.empty_like(states)
            for row in reversed(range(len(states))):
                paths[row], chosen = states[row].take(chosen, axis=1), parents[row].take(chosen)
            out.smoothed_means[past], out.smoothed_covariances[past] = moments(paths)
    return out


def moments(clouds: Array) -> tuple[Array, Array]:
    """The mean and covariance of each cloud, without the particles that were lost."""
    with np.errstate(all="ignore"):
        alive = np.isfinite(clouds).all(axis=-2, keepdims=True)
        count = alive.sum(axis=-1, keepdims=True)
        mean = np.where(alive, clouds, 0.0).sum(axis=-1, keepdims=True) / count
        centred = np.where(alive, clouds - mean, 0.0)
        return mean[..., 0], centred @ centred.mT / count


class _Run:
    """The random numbers and the results of one pass."""

    def __init__(self, problem: Problem, seed: Any) -> None:
        self.problem, self.rng = problem, np.random.default_rng(seed)
        self.log_densities, self.survivors = np.full((2, len(problem.y)), np.nan)
        self.horizon = 4 * int(np.median(problem.steps[:1000])) + 4  # the sub-steps that are guided

    def filter(
        self, rows: slice, cloud: Array, logs: Array, fewest: float = 0.0,
        marks: Array | None = None, history: tuple[np.ndarray, ...] | None = None,
    ) -> int:  # fmt: skip
        """Move the cloud through the rows, and return the row at which that stopped."""
        check_interrupt()
        problem, size = self.problem, cloud.shape[1]
        y, times, steps = problem.y[rows], problem.times[rows], problem.steps[rows]
        model = problem.advance, problem.observe, problem.params, problem.noises, self.horizon
        pool = _normal_pool(max(2**15, 1 << (4 * size * problem.noises).bit_length()))
        before = problem.times[rows.start - 1] if rows.start else problem.start
        results = self.log_densities[rows], self.survivors[rows]
        history = history or _history(problem, size, 0)
        return rows.start + kernel()(
            *model, pool, self.rng.random(steps.sum() + 2 * len(y)), fewest, before, cloud, logs,
            np.empty((0, 0, 0)) if marks is None else marks, y, times, steps,
            *results, *history,
        )  # fmt: skip


def _history(problem: Problem, size: int, rows: int) -> tuple[np.ndarray, ...]:
    """Room for the clouds, their forecasts, and each particle's parent."""
    clouds, forecasts = (np.empty((rows, k, size)) for k in (len(problem.mean), problem.y.shape[1]))
    return clouds, forecasts, np.tile(np.arange(size + 1, dtype=np.uint32), (max(rows, 1), 1))


def _blocks(problem: Problem, size: int, keep: bool) -> Iterator[slice]:
    """Stretches of bounded work; with ``keep``, of one lag, in which a gap counts for little."""
    for first in range(0, len(problem.y), _ROWS):
        rows = slice(first, first + _ROWS)
        if keep:
            work = np.where(np.isnan(problem.y[rows]).all(axis=1), 1 / 16, 1.0) / _LAG
        else:
            work = (problem.steps[rows] + 8) * (size / _BLOCK)
        edges = np.flatnonzero(np.diff(np.cumsum(work) // 1)) + 1
        yield from (slice(first + a, first + b) for a, b in pairwise([0, *edges, len(work)]))


@lru_cache(maxsize=8)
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
    caller()(
        problem.observe, np.ascontiguousarray(cloud), problem.start, problem.params, seen, noise
    )
    return seen, noise


def _transform(y: Array, forecasts: Array, noise: Array, densities: Array) -> tuple[Array, Array]:
    """The forecasts' means, and the normal quantile at which each observation falls.

    Beyond the outermost particles the cloud says nothing. A Gaussian tail takes over there, but no
    further out than where it has the density that the filter found, since forecasts can be skewed.
    """
    (mean, covariance), size = moments(forecasts), forecasts.shape[-1]
    with np.errstate(all="ignore"):
        share = moments(special.ndtr((y[..., None] - forecasts) / noise[:, None]))[0]
        scores, edge = special.ndtri(share), -special.ndtri(1 / size)
        std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) + noise**2)
        peak = np.log(2 * np.pi * std**2).sum(axis=1, where=~np.isnan(y))
        furthest = np.sqrt((-2 * densities - peak).clip(0))[:, None]
        beyond = np.sign(scores) * np.fmin(np.abs(y - mean) / std, furthest).clip(edge)
    return mean, np.where(np.abs(scores) > edge, beyond, scores)
