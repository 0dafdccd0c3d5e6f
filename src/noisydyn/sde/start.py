"""The distribution of the state when a record begins.

A state whose initial value is given starts there. The others are drawn from a Gaussian: the exact
stationary one for a stable linear system, and else one with the states' long-run moments.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array
from noisydyn.equations import System, trees
from noisydyn.equations.fields import evaluate
from noisydyn.equations.stochastic import paths
from noisydyn.filters.particle import moments

Gaussian = tuple[Array, Array]  # a mean and a covariance
Values = Mapping[str, float]

_PATHS = 64


def given(system: System, values: Values) -> dict[int, float]:
    """The initial values that ``values`` determine, by the state's position."""
    known = (i for i, tree in enumerate(system.starts) if set(trees.names(tree)) <= set(values))
    return {index: float(trees.evaluate(system.starts[index], values)) for index in known}


def pin(spread: Gaussian, known: Mapping[int, float]) -> Gaussian:
    """The distribution with some states held at known values."""
    mean, covariance = np.array(spread[0], dtype=float), np.array(spread[1], dtype=float)
    for index, value in known.items():
        mean[index], covariance[index], covariance[:, index] = value, 0.0, 0.0
    return mean, covariance


def stationary(system: System, values: Values) -> Gaussian | None:
    """The stationary distribution of a stable linear system; None for any other."""
    if not is_linear(system, observed=False):
        return None
    n = len(system.states)
    both = evaluate(system, system.rates + system.amplitudes, values, np.eye(n, n + 1, 1), 0.0)
    with np.errstate(all="ignore"):
        drift, force, noise = both[:n, 1:] - both[:n, :1], both[:n, 0], np.diag(both[n:, 0] ** 2)
    if not np.isfinite(both + noise.sum()).all():
        return None
    poles = np.linalg.eigvals(drift)
    if poles.real.max() >= -1e-12 * np.abs(poles).max():
        return None
    lyapunov = np.kron(drift, np.eye(n)) + np.kron(np.eye(n), drift)
    mean, covariance = np.linalg.solve(drift, force), np.linalg.solve(lyapunov, noise.ravel())
    return -mean.astype(float), -covariance.astype(float).reshape(n, n)


@lru_cache(maxsize=64)
def is_linear(system: System, observed: bool = True) -> bool:
    """Whether the system, with its observables or without, is linear with additive noise."""
    parts = system.rates + system.outputs * observed
    straight = all(_degree(tree, system.states) <= 1 for tree in parts)
    return straight and not any(_degree(tree, system.states) for tree in system.amplitudes)


def visited(
    system: System, values: Values, cloud: Array, times: Array, rng: np.random.Generator
) -> Array | None:
    """Paths from a cloud at the first of the even ``times``, or None if nearly all diverge."""
    for substeps in (16, 128, 1024):
        found = paths(system, values, cloud, times, times[0], (times[1] - times[0]) / substeps, rng)
        alive = np.isfinite(found[-1]).all(axis=0)
        if alive.mean() > (0.9 if substeps < 1024 else 0.1):
            return found[:, :, alive]
    return None


def pooled(found: Array) -> Gaussian:
    """The moments of paths (times, states, paths) over all of their times."""
    return moments(np.concatenate(found, axis=1))


def long_run(system: System, values: Values, t0: float, dt: float) -> Gaussian:
    """The moments of the states, from paths that run until their spread has settled."""
    rng = np.random.default_rng(0)
    cloud, spread = rng.standard_normal((len(system.states), _PATHS)), np.full(1, np.inf)
    for doubling in range(6):
        found = visited(system, values, cloud, t0 + dt * np.arange(128 << doubling), rng)
        if found is None:
            break
        result, cloud, before = pooled(found), found[-1], spread
        spread = np.sqrt(np.diag(result[1]))
        if not np.isfinite(spread).all():
            break
        if (np.abs(spread - before) <= 0.1 * spread).all():
            return result
    raise InputError(
        "The system settles into no stationary state to start from. Give each state's initial "
        f"value in params, as in {{'{system.states[0]}(0)': 1.0}}."
    )


def around_data(system: System, values: Values, y: Array, times: Array, level: float) -> Gaussian:
    """A first start for a fit: the data's moments, and what the noise makes of the hidden states,
    which begin at ``level``."""
    rng, count = np.random.default_rng(0), len(system.states)
    cloud = np.full((count, _PATHS), level)
    seen = {state: y[~np.isnan(y[:, k]), k] for state, k in system.measured.items()}
    for state, column in seen.items():
        cloud[state] = rng.choice(column, _PATHS)
    for state, value in given(system, values).items():
        cloud[state] = value
    found = visited(system, values, cloud, times, rng)
    mean, covariance = pooled(cloud[None] if found is None else found)
    variances = np.diag(covariance).copy()
    for state, column in seen.items():
        mean[state], variances[state] = column.mean(), column.var()
    return mean, np.diag(np.where(variances > 0, variances, mean**2))


def _degree(tree: trees.Tree, states: tuple[str, ...]) -> int:
    """0 for a constant, 1 for a straight line in the states, and more for anything else."""
    if tree.op == "name":
        return 2 if tree.value == trees.TIME else int(tree.value in states)
    degrees = [_degree(arg, states) for arg in tree.args]
    if tree.op in ("add", "neg"):
        return max(degrees)
    return sum(degrees) if tree.op == "mul" else 2 * any(degrees)
