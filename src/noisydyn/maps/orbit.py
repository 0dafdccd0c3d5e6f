"""A deterministic map by Bock's multiple shooting: one unbroken orbit through the noisy data."""

import math
from dataclasses import replace

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting.shooting import Segments, Sweep, solve, uncertainty
from noisydyn.maps.kernels import schedule
from noisydyn.maps.record import Record, terms
from noisydyn.maps.regression import EXACT, Estimate

MOST_SHOT = 100_000  # samples
_STEP = 1e-5


def shoot(z: Array, smoothed: Array, delay: int, start: Estimate) -> Estimate:
    """The map whose orbit comes closest to ``z``. Every step is a segment, with a node of its own.

    The nodes set out from ``smoothed``, and the orbit is only broken at long gaps.
    """
    form, order = start.form, start.form.order
    times, fresh = schedule(z, order, delay)
    # A segment is compared with the value that it predicts, and a chain's first with its node too.
    seen = np.column_stack([z[times], Record(z, delay, times).past(order).T])
    used = ~np.isnan(seen) & (fresh[:, None] | (np.arange(order + 1) == 0))
    size = len(start.coordinates)

    def sweep(nodes: Array, theta: Array) -> Sweep | None:
        weights, points = start.base + start.span @ theta, nodes.T.copy()
        columns = terms(form, points)
        states = np.zeros((len(nodes), order + 1, order + size + 1))  # the new value, then the node
        for i, shift in enumerate(_STEP * np.eye(order)[:, :, None]):
            change = terms(form, points + shift) - terms(form, points - shift)
            states[:, 0, i], states[:, 1 + i, i] = weights @ change / (2 * _STEP), 1
        states[:, 0, order:-1] = columns.T @ start.span
        states[:, 0, -1], states[:, 1:, -1] = weights @ columns, nodes
        rows = states[used]
        rows[:, -1] -= seen[used]
        cost = float(rows[:, -1] @ rows[:, -1]) / 2
        return Sweep(cost, rows, states[:, :-1].copy()) if math.isfinite(cost) else None

    first_row, free = np.append(0, used.sum(1).cumsum()), np.full(size, np.inf)
    joined = np.append(~fresh[1:], False)
    segments = Segments(sweep, first_row, joined, np.ones(order), -free, free, math.sqrt(EXACT))
    nodes, theta = Record(smoothed, delay, times).past(order).T.copy(), start.coordinates
    for stiffness in (3.0, 10.0, 30.0, 300.0):
        nodes, theta, *_ = solve(
            segments, nodes, theta, stiffness=stiffness, tolerance=0.1, iterations=30
        )
    best = solve(segments, nodes, theta, tolerance=1e-3)
    if best.sweep is None:
        return replace(start, converged=False)
    count = int(used.sum())
    spare = max(count - size - order * int(fresh.sum()), 1)
    variance = max(2 * best.sweep.cost / spare, EXACT)
    # Gauss–Newton's errors leave out the curvature within the noise, which the filter has measured.
    widening = math.sqrt(start.doubt)
    return replace(
        start,
        coordinates=best.theta,
        spread=widening * variance * uncertainty(segments, best.nodes, best.sweep).theta,
        process=0.0,
        noise=variance,
        stderr=(0.0, 0.0, variance * math.sqrt(2 / spare)),
        filtered=False,
        converged=best.converged,
    )
