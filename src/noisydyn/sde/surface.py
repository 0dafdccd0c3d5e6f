"""Maximising a log-likelihood that is known only with Monte Carlo error.

Differences of a rough function say nothing, so each round evaluates it on a sphere a few standard
errors wide and fits a quadratic. Far from the top the fit gives the next centre. Near it, the
rounds add up until the estimate and the curvature are precise.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting.optimize import maximize

# The value and its Monte Carlo variance at each point.
Evaluate = Callable[[Sequence[Array]], tuple[Array, Array]]

_PRECISE = 0.25  # the estimate's Monte Carlo error, in standard errors
_NEAR = 0.45  # a top within this share of the radius is well inside the sphere
_PRIOR = 0.5  # how far the curvature may be from the last round's, as a share
_KEPT = 1 + 1.5 * _NEAR  # radii, within which earlier points still count
_VALID = 0.7  # the share of a sphere on which the model must have a value
_CLIFF = 10.0  # a fall of so many squared radii is 20 times that of the quadratic
_ROUNDS = 40


class Summit(NamedTuple):
    """Where a climb ended."""

    x: Array
    information: Array
    error: float  # the Monte Carlo error of x, in standard errors; inf short of the top
    noise: float  # the standard deviation of one evaluation


class _Points(NamedTuple):
    x: Array
    values: Array
    variances: Array


def climb(
    evaluate: Evaluate,
    x: Array,
    information: Array,
    bounds: tuple[Array, Array],
    noise: float,
    rng: np.random.Generator,
    *,
    settle: bool = True,
) -> Summit:
    """Climb from ``x``, whose coordinates are of order one. ``information`` is a first guess.

    Without ``settle`` the climb ends as soon as it is near the top.
    """
    seen = _Points(np.empty((0, len(x))), np.empty(0), np.empty(0))
    trust, span = 3.0, 1.0  # the longest step in radii, and the widest sphere in coordinates
    widest = math.inf  # the span at which the function was still something like a quadratic
    safe, height = x, -math.inf  # the last centre that was no worse than those before it
    for _ in range(_ROUNDS):
        radius = _radius(noise)
        axes = np.linalg.cholesky(_held_in(information, radius / span))
        batch = np.clip(x + radius * _sphere(len(x), rng) @ axes.T, *bounds)
        new = _Points(batch, *evaluate(list(batch)))
        centre, valid = new.values[:2].max(), np.isfinite(new.values)
        if span > 1 and not new.values.min() > centre - _CLIFF * radius**2:
            span = widest = span / 2
            continue
        if not centre > height - 3 * noise - 1:  # the step overshot
            x, trust = (x + safe) / 2, trust / 2
            continue
        safe, height = x, centre
        if valid.mean() < _VALID:  # the sphere reaches where the model breaks down
            information = 4 * np.linalg.inv(axes @ axes.T)
            continue
        inverse = np.linalg.inv(axes)
        kept = np.linalg.norm((seen.x - x) @ inverse.T, axis=1) < radius * _KEPT
        seen = _Points(
            *(np.concatenate([a[kept], b[valid]]) for a, b in zip(seen, new, strict=True))
        )
        noise = max(math.sqrt(np.median(seen.variances) * 1.2), 0.02)
        whitened = seen._replace(x=(seen.x - x) @ inverse.T)
        slope, curvature, wobble = _quadratic(*whitened, noise, axes.T @ information @ axes)
        information, gradient = inverse.T @ curvature @ inverse, inverse.T @ slope
        held = np.linalg.inv(_held_in(information, radius / span))
        step, free = (_top(gradient, each, x, bounds) - x for each in (held, information))
        distance = float(np.linalg.norm(inverse @ step))
        # A slope along a direction that is too flat for the sphere calls for a wider one.
        cramped = gradient @ (free - step) > 1 and abs(slope).max() > 3 * wobble
        span = min(2 * span, widest) if cramped else span
        x = x + step * min(1.0, trust * radius / max(distance, 1e-9))
        near = not cramped and distance < _NEAR * radius + (0 if settle else wobble)
        if near and (not settle or _is_settled(seen, noise / radius**2, wobble)):
            return Summit(x, information, wobble, noise)
    return Summit(safe, information, math.inf, noise)


def unskewed(
    evaluate: Evaluate, summit: Summit, bounds: tuple[Array, Array], rng: np.random.Generator
) -> Summit:
    """The top by the slope on a sphere of half the radius.

    A wide sphere puts the top of a skewed function too far along its gentle side, by an amount
    that grows with the radius squared.
    """
    (x, information, _, noise), radius = summit, _radius(summit.noise) / 2
    frames = math.ceil((noise / (radius * _PRECISE)) ** 2 / 2) + 1
    axes = np.linalg.cholesky(_held_in(information, 2 * radius))
    points = np.clip(x + radius * _frames(len(x), frames, rng) @ axes.T, *bounds)
    (values, variances), inverse = evaluate(list(points)), np.linalg.inv(axes)
    if not np.isfinite(values).all():
        return summit
    z, prior = (points - x) @ inverse.T, axes.T @ information @ axes
    slope, _, wobble = _quadratic(z, values, variances, noise, prior)
    if wobble > _PRECISE + 0.05:  # as it is where a bound flattens the sphere
        return summit
    top = _top(inverse.T @ slope, np.linalg.inv(axes @ axes.T), x, bounds)
    return Summit(top, information, wobble, noise)


def _radius(noise: float) -> float:
    """In standard errors: wide enough that the curvature, and then the slope, outgrow the noise.

    Noise comes with a long record, whose likelihood is a quadratic that much further out.
    """
    return min(max(2.7 * math.sqrt(noise), 1.6 * noise, 1.7), 24.0)


def _is_settled(seen: _Points, blur: float, wobble: float) -> bool:
    """Whether the top is precise and its standard errors good to about 7%, or enough was tried.

    ``blur`` is the noise over the squared radius. Without any, a quadratic still needs points.
    """
    points, count = seen.x.shape
    usual = 32 + 2 * count + count**2
    enough = max(usual * (5.8 * blur) ** 2, (count + 1) * (count + 3))
    return (points >= enough and wobble < _PRECISE) or points >= 3 * usual


def _held_in(information: Array, least: float) -> Array:
    """The covariance, with no standard error above 1/least, nor any that rounding would lose."""
    values, vectors = np.linalg.eigh(information)
    return (vectors / values.clip(least**2, 1e12 * least**2)) @ vectors.T


def _sphere(count: int, rng: np.random.Generator) -> Array:
    """The centre twice, and points around it."""
    return np.vstack([np.zeros((2, count)), _frames(count, 1 + 3 // (count + 1), rng)])


def _frames(count: int, turns: int, rng: np.random.Generator) -> Array:
    """Both ends of the axes, randomly turned so many times."""
    ends = np.vstack([np.linalg.qr(rng.standard_normal((count, count)))[0] for _ in range(turns)])
    return np.vstack([ends, -ends])


def _quadratic(
    z: Array, values: Array, variances: Array, noise: float, prior: Array
) -> tuple[Array, Array, float]:
    """The slope at z = 0, the curvature (positive), and the slope's typical error."""
    count = z.shape[1]
    rows, columns = np.triu_indices(count)
    pairs = z[:, rows] * z[:, columns] * np.where(rows == columns, 0.5, math.sqrt(0.5))
    design = np.column_stack([np.ones(len(z)), z, pairs])
    target = values - values.max() + np.einsum("ij,jk,ik->i", z, prior, z) / 2
    # A run that lost track has a large variance, and a value too low to be worth much.
    weights = 1 / np.maximum(variances / 3, noise**2 + 0.01)
    ridge = np.diag([0.0, *[1e-4] * count, *[_PRIOR**-2] * len(rows)])
    spread = np.linalg.inv((design.T * weights) @ design + ridge)
    fitted = spread @ ((design.T * weights) @ target)
    change = np.zeros((count, count))
    change[rows, columns] = fitted[count + 1 :] * np.where(rows == columns, 0.5, math.sqrt(0.5))
    levels, vectors = np.linalg.eigh(prior - change - change.T)
    floor = np.minimum(np.einsum("ji,jk,ki->i", vectors, prior, vectors) / 3, 1.0)
    curvature = (vectors * np.maximum(levels, floor)) @ vectors.T
    return fitted[1 : count + 1], curvature, math.sqrt(np.diag(spread)[1 : count + 1].mean())


def _top(slope: Array, information: np.ndarray, x: Array, bounds: tuple[Array, Array]) -> Array:
    """The top of a quadratic around x, inside the bounds."""

    def score(point: Array) -> tuple[float, Array, Array]:
        pull = information @ (point - x)
        return float((slope - pull / 2) @ (point - x)), slope - pull, information

    return maximize(score, x, lower=bounds[0], upper=bounds[1]).x
