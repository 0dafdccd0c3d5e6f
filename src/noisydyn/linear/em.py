"""Expectation–maximisation for the state space model, as in Shumway and Stoffer."""

from dataclasses import replace

import numpy as np

from noisydyn.core.door import check_samples
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array, Data
from noisydyn.filters.kalman import Plant, stationary_covariance
from noisydyn.filters.kalman_moments import moments
from noisydyn.linear.arguments import as_columns
from noisydyn.linear.model import StateSpace
from noisydyn.linear.search import Search
from noisydyn.linear.sections import pair_parameters
from noisydyn.linear.starts import Point

_CYCLES = 25  # of three steps each
_STALLED = 0.05  # log-likelihood gained in a cycle


def em_step(model: StateSpace, y: Data) -> StateSpace:
    """One iteration with free A, Q and C, and a noise variance for each channel.

    The mean stays. Directions in which Q is singular can't move, so start from a regular one.
    """
    if model.B is not None or not model.order:
        raise InputError("em_step needs a model with states and no inputs. Use fit_state_space.")
    values = as_columns(y, len(model.C)) - model.mean
    check_samples(values, minimum=2 * model.order + 2)
    plant = Plant(
        model.A, model.Q, model.C, np.atleast_1d(model.noise_std**2), model.state_covariance
    )
    A, Q, C, R, _ = _step(plant, values, np.ones_like(model.A))[1]
    return replace(model, A=_stable(A, len(values)), Q=Q, C=C, R=R, estimated_modes=None)


def improve_by_em(search: Search, start: Point) -> Point:
    """EM on independent sections until it stalls, sped up by Varadhan and Roland's SQUAREM."""
    plant, y = search.undriven(start)
    plant = _regular(plant, start.layout.order, start.layout.floor)
    section = np.arange(start.layout.order) // 2
    blocks, reached = np.equal.outer(section, section).astype(float), -np.inf
    for _ in range(_CYCLES):
        value, once = _step(plant, y, blocks)
        if not value > reached + _STALLED:
            break
        reached, twice = _step(once, y, blocks)
        leap = _extrapolated(plant, once, twice)
        plant = twice
        if leap is not None and (tried := _step(leap, y, blocks))[0] > reached:
            plant = tried[1]
        reached = value
    return _as_point(plant, start) if all(np.isfinite(each).all() for each in plant) else start


def _step(plant: Plant, y: Array, blocks: Array) -> tuple[float, Plant]:
    """The log-likelihood, and the next plant. A and Q keep to ``blocks``, and x(0)'s law stays."""
    sums = moments(plant, y)
    if not all(np.isfinite(each).all() for each in sums):
        return -np.inf, plant
    lagged = sums.lagged * blocks
    inverses = np.linalg.pinv(np.concatenate([[sums.earlier * blocks], sums.seen]))
    A = lagged @ inverses[0] * blocks
    Q = (sums.later * blocks - A @ lagged.T) / (len(y) - 1)
    C = (inverses[1:] @ sums.crossed[..., None])[..., 0]
    squares, counts = np.nansum(y * y, axis=0), np.sum(~np.isnan(y), axis=0)
    R = (squares - np.sum(C * sums.crossed, axis=1)).clip(0) / counts
    return sums.log_likelihood, Plant(A, (Q + Q.T) / 2, C, R, plant.P)


def _extrapolated(plant: Plant, once: Plant, twice: Plant) -> Plant | None:
    """A leap along the path of two steps, unless it leaves the valid models."""
    steps = [b - a for a, b in zip(plant, once, strict=True)]
    bends = [c - b - step for b, c, step in zip(once, twice, steps, strict=True)]
    length, bend = (sum(np.sum(each**2) for each in parts) for parts in (steps, bends))
    for reach in np.geomspace(np.clip(np.sqrt(length / (bend + 1e-300)), 1, 100), 1, 4)[:-1]:
        leap = Plant(
            *(a + 2 * reach * s + reach**2 * b for a, s, b in zip(plant, steps, bends, strict=True))
        )
        stable = np.abs(np.linalg.eigvals(leap.A)).max() < 1
        if stable and leap.R.min() > 0 and np.linalg.eigvalsh(leap.Q)[0] > 0:
            return leap
    return None


def _regular(plant: Plant, order: int, floor: float) -> Plant:
    """The plant without noise states, and with some noise everywhere, which EM needs to move."""
    state, noise = slice(order), slice(order, None)
    A, Q, C = plant.A[state, state].copy(), plant.Q[state, state], plant.C[:, state].copy()
    R = plant.R + plant.C[:, noise] ** 2 @ plant.Q.diagonal()[noise]
    sizes = np.repeat(np.add.reduceat(Q.diagonal(), np.arange(0, order, 2)), 2)[:order]
    Q = Q + np.diag(0.01 * sizes + 1e-9 * floor)
    return Plant(A, Q, C, np.maximum(R, 0.01 * floor), stationary_covariance(A, Q))


def _stable(A: Array, length: int) -> Array:
    radius = np.abs(np.linalg.eigvals(A)).max()
    return A if radius < 1 - 1e-9 else A * (1 - 0.1 / length) / radius


def _as_point(plant: Plant, like: Point) -> Point:
    """The sections with the plant's poles, variances and directions."""
    layout, x = like.layout, like.x.copy()
    table, rest = layout.split(x)
    channels = layout.channels
    rest[: channels * (channels + 1) // 2] = 0
    rest[:channels] = layout.variance_parameter(plant.R)
    for first in range(0, layout.order, 2):
        block = slice(first, first + 2)
        A, Q, C = (
            _stable(plant.A[block, block], layout.length),
            plant.Q[block, block],
            plant.C[:, block],
        )
        P, paired = stationary_covariance(A, Q), len(A) == 2
        poles = pair_parameters(np.linalg.det(A), A.trace()) if paired else np.arctanh(A[0])
        table[block, 0] = poles
        target = layout.systems(np.clip(x, *layout.bounds)[None])
        new_A, variance = target.A[0, block, block][: len(A), : len(A)], np.trace(C @ P @ C.T)
        if channels > 1:
            old, new = (
                _reached(A, Q),
                _reached(new_A, target.Q[0, block, block][: len(A), : len(A)]),
            )
            loadings = C @ old @ np.linalg.pinv(new)
            table[block, 1 : 1 + channels] = loadings.T * np.sqrt(
                variance / (np.sum(loadings**2) + 1e-300)
            )
            continue
        table[first, 1] = layout.variance_parameter(variance)
        if paired:  # the share that gives the same correlation at lag one
            correlation = np.trace(C @ A @ P @ C.T) / (variance + 1e-300)
            table[first + 1, 1] = (new_A[0, 0] - correlation) / (new_A[0, 0] - new_A[1, 1] + 1e-300)
    return Point(layout, x)


def _reached(A: Array, Q: Array) -> Array:
    """The main direction of the noise, and where one step takes it."""
    kick = np.linalg.eigh(Q)[1][:, -1]
    return np.column_stack([kick, A @ kick])[:, : len(A)]
