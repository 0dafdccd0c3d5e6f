"""A deterministic map by Bock's multiple shooting: an orbit through the noisy data."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.fitting.shooting import Segments, Solution, Sweep, solve, uncertainty
from noisydyn.maps.kernels import iterate, schedule
from noisydyn.maps.record import Record, terms, widened
from noisydyn.maps.regression import EXACT, NO_NOISE, Estimate

MOST_SHOT = 100_000  # samples
_STEP = 1e-5  # of the map's finite differences
_STRETCH = 2500  # the most steps solved together. With more, some fold holds up every iteration
_PENALTIES = 3.0, 10.0, 30.0, 300.0  # the stiffnesses of continuity, before it becomes a constraint
_ATTEMPTS, _ITERATIONS = 3, 15  # under the constraint, and the steps of each stage
_STUBBORN = 15  # times the median gap: one that does not close
_MOST_BROKEN = 0.2  # the share of the steps that may be left unjoined or unsolved
_REPLICATES, _REPLICATED = 4, 40_000  # the most refits that measure the bias, and their samples
_VAGUER = 4  # times the fit's variance, beyond which a refit is left out
_SPARE, _BURN_IN, _DIGITS = 7, 100, 5  # a free run's extra starts, unused steps and decimals


class Stretch(NamedTuple):
    """The map that one stretch of the record gives."""

    theta: Array
    spread: Array  # for residuals of variance one
    squares: float
    spare: int  # degrees of freedom
    joins: int  # steps that end where the next begins


def shoot(
    z: Array, delay: int, start: Estimate, smooth: Callable[[Array], Array], seed: int
) -> Estimate:
    """The map whose orbit comes closest to ``z``, less that estimate's bias.

    At each fold of a chaotic map an orbit can follow the noise, which steepens the map. A
    parametric bootstrap measures by how much, on noisy runs of ``start``. ``smooth`` takes the
    noise off a series.
    """
    smoothed, rng, twins = smooth(z), np.random.default_rng(seed), []
    first = _closest(z, delay, start, smoothed)
    if not first.converged or min(first.noise, start.noise) <= NO_NOISE:
        return first
    known = Record.complete(smoothed, start.form.order, delay)
    for _ in range(np.clip(_REPLICATED // len(z), 1, _REPLICATES)):
        if (run := _free_run(known, start, rng)) is not None:
            run += np.where(
                np.isnan(z), np.nan, math.sqrt(start.noise) * rng.standard_normal(len(z))
            )
            twin = _closest(run, delay, start, smooth(run))
            # A run that falls into a short cycle says little about the map.
            if twin.converged and np.trace(twin.spread) < _VAGUER * np.trace(first.spread):
                twins.append(twin)
    if not twins:  # the bias is unknown, but can't be far from the distance to the start
        apart = first.coordinates - start.coordinates
        return replace(first, spread=first.spread + np.outer(apart, apart))
    bias = np.mean([each.coordinates for each in twins], axis=0) - start.coordinates
    inflation = 1 + 1 / len(twins)
    return replace(
        first,
        coordinates=first.coordinates - bias,
        spread=inflation * first.spread,
        noise=first.noise * start.noise / np.mean([each.noise for each in twins]),
        stderr=(0.0, 0.0, math.sqrt(inflation) * first.stderr[2]),
    )


def _free_run(known: Record, start: Estimate, rng: np.random.Generator) -> Array | None:
    """An orbit as long as the record, from among its delay vectors; None if it diverges.

    Chaos would blow up the rounding errors that a change of units brings, so all is rounded first.
    """
    form, limits, delay = start.form, widened(known.z), known.delay
    states = known._replace(rows=rng.choice(known.rows, delay + _SPARE)).past(form.order)
    runs = np.zeros((_BURN_IN + len(known.z) // delay + 1, delay + _SPARE))
    iterate(form, start.lane.round(_DIGITS), states.round(_DIGITS), runs, limits)
    runs = runs[_BURN_IN:, ((limits[0] < runs) & (runs < limits[1])).all(0)]
    return runs[:, :delay].ravel()[: len(known.z)] if runs.shape[1] >= delay else None


def _closest(z: Array, delay: int, start: Estimate, smoothed: Array) -> Estimate:
    """Least squares over maps and their orbits, which set out from ``smoothed``.

    A long record is solved in stretches, whose maps are averaged. None weighs more than the median
    one, since an orbit that grazes a fold seems to pin the map down.
    """
    times, fresh = schedule(z, start.form.order, delay)
    parts = np.array_split(np.arange(len(times)), len(times) // _STRETCH + 1)
    stretches = (_stretch(Record(z, delay, times[k]), fresh[k], start, smoothed) for k in parts)
    solved = [each for each in stretches if each]
    if not solved:
        return replace(start, converged=False)
    thetas, spreads, squares, spare, joins = map(np.array, zip(*solved, strict=True))
    vagueness = np.trace(spreads, axis1=1, axis2=2)
    weights = 1 / np.maximum(vagueness, np.median(vagueness))
    weights, freedom = weights / weights.sum(), max(spare.sum(), 1)
    variance = max(squares.sum() / freedom, EXACT)
    return replace(
        start,
        coordinates=weights @ thetas,
        spread=variance * np.tensordot(weights**2, spreads, 1),
        process=0.0,
        noise=variance,
        stderr=(0.0, 0.0, variance * math.sqrt(2 / freedom)),
        filtered=False,
        converged=joins.sum() >= (1 - _MOST_BROKEN) * np.sum(~fresh),
    )


def _stretch(record: Record, fresh: Mask, start: Estimate, smoothed: Array) -> Stretch | None:
    nodes = record._replace(z=smoothed).past(start.form.order).T.copy()
    segments, best = _tightened(_segments(record, fresh, start), nodes, start.coordinates)
    if best.sweep is None or not best.converged:
        return None
    spread, joins = uncertainty(segments, best.nodes, best.sweep).theta, int(segments.joined.sum())
    spare = len(best.sweep.rows) - len(best.theta) - start.form.order * (len(nodes) - joins)
    return Stretch(best.theta, spread, 2 * best.sweep.cost, spare, joins)


def _tightened(segments: Segments, nodes: Array, theta: Array) -> tuple[Segments, Solution]:
    """Close the gaps step by step, and break the orbit where one stays open.

    Noise can put the data on the side of a fold that no orbit of the map reaches. Closing such a
    gap would bend the whole map to suit one sample.
    """
    for stiffness in (*_PENALTIES, *[math.inf] * _ATTEMPTS):
        rigid = stiffness == math.inf
        tolerance = 1e-3 if rigid else 0.1
        best = solve(
            segments, nodes, theta, stiffness=stiffness, tolerance=tolerance, iterations=_ITERATIONS
        )
        if best.sweep is None or (rigid and best.converged):
            break
        nodes, theta = best.nodes, best.theta
        gaps = np.abs(best.sweep.links[:, :, -1] - np.roll(nodes, -1, axis=0)).max(1)
        widest = max(_STUBBORN * np.median(gaps), segments.floor)
        segments = segments._replace(joined=segments.joined & (gaps <= widest))
    return segments, best


def _segments(record: Record, fresh: Mask, start: Estimate) -> Segments:
    """Every step is a segment, with a node of its own."""
    form, order, size = start.form, start.form.order, len(start.coordinates)
    # A segment is compared with the value that it predicts, and a chain's first with its node too.
    seen = np.column_stack([record.targets, record.past(order).T])
    used = ~np.isnan(seen) & (fresh[:, None] | (np.arange(order + 1) == 0))
    picks, targets = np.flatnonzero(used), seen[used]

    def sweep(nodes: Array, theta: Array) -> Sweep | None:
        weights, points = start.base + start.span @ theta, nodes.T.copy()
        columns = terms(form, points)
        states = np.zeros((len(nodes), order + 1, order + size + 1))  # the new value, then the node
        for i, shift in enumerate(_STEP * np.eye(order)[:, :, None]):
            change = terms(form, points + shift) - terms(form, points - shift)
            states[:, 0, i], states[:, 1 + i, i] = weights @ change / (2 * _STEP), 1
        states[:, 0, order:-1] = columns.T @ start.span
        states[:, 0, -1], states[:, 1:, -1] = weights @ columns, nodes
        rows = states.reshape(used.size, -1).take(picks, axis=0)
        rows[:, -1] -= targets
        cost = float(rows[:, -1] @ rows[:, -1]) / 2
        return Sweep(cost, rows, states[:, :-1].copy()) if math.isfinite(cost) else None

    first_row, free = np.append(0, used.sum(1).cumsum()), np.full(size, np.inf)
    joined = np.append(~fresh[1:], False)
    return Segments(sweep, first_row, joined, np.ones(order), -free, free, math.sqrt(EXACT))
