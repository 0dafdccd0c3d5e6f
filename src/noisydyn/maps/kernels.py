"""The compiled core: a map's terms, its free runs, and its filter for many parameter sets at once.

Points are columns, and row i holds lag i + 1. Every inner loop runs along a row, so it vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

POLYNOMIAL, RBF, SIGMOID, EXPAR = range(4)
LONGEST_GAP = 2  # missing steps that the filter bridges; after more it starts afresh
_REACH = math.sqrt(3)


class Form(NamedTuple):
    """A map without its weights: ``size`` terms of ``order`` lags.

    A row of ``table`` is a monomial's parent and the lag that multiplies it, a Gaussian's centre
    and 1/(2·width²), or a sigmoid's direction and offset. The last two follow 1 and the lags.
    """

    kind: int
    order: int
    size: int
    table: Array


@jit(_nrt=False, forceinline=True)
def decay(u: float) -> float:
    """exp(−u) for u ≥ 0, to 1e-14. Unlike the library's, it vectorises."""
    v = min(u, 48.0) * (-1 / 64)
    e = 1 / 720 + v * (1 / 5040 + v * (1 / 40320 + v * (1 / 362880 + v * (1 / 3628800))))
    e = 1 + v * (1 + v * (1 / 2 + v * (1 / 6 + v * (1 / 24 + v * (1 / 120 + v * e)))))
    for _ in range(6):
        e *= e
    return e


@jit(_nrt=False)
def fill_terms(form: Form, gammas: Array, points: Array, terms: Array) -> None:
    """Write each term's value at each point. Only ExpAR reads ``gammas``, one for each point."""
    order, count = form.order, points.shape[1]
    if form.kind == EXPAR:
        _gated_lags(order, gammas, points, terms)
        return
    for m in range(count):
        terms[0, m] = 1.0
    if form.kind == POLYNOMIAL:
        for k in range(1, form.size):
            term, parent, lag = (
                terms[k],
                terms[int(form.table[k, 0])],
                points[int(form.table[k, 1])],
            )
            for m in range(count):
                term[m] = parent[m] * lag[m]
        return
    for i in range(order):
        for m in range(count):
            terms[1 + i, m] = points[i, m]
    for k in range(len(form.table)):
        _unit(form.kind, form.table[k], points, terms[1 + order + k])


@jit(_nrt=False)
def _gated_lags(order: int, gammas: Array, points: Array, terms: Array) -> None:
    gate = terms[0]  # until it takes the first lag
    for m in range(len(gate)):
        gate[m] = decay(gammas[m] * points[0, m] ** 2)
    for k in range(order, len(terms)):
        left, right = (gate, points[k - order]) if k < 2 * order else (terms[k - order], points[0])
        for m in range(len(gate)):
            terms[k, m] = left[m] * right[m]
    for i in range(order):
        for m in range(len(gate)):
            terms[i, m] = points[i, m]


@jit(_nrt=False)
def _unit(kind: int, shape: Array, points: Array, term: Array) -> None:
    last = shape[-1]
    for m in range(len(term)):
        term[m] = 0.0
    for i in range(len(shape) - 1):
        value = shape[i]
        for m in range(len(term)):
            term[m] += (points[i, m] - value) ** 2 if kind == RBF else points[i, m] * value
    if kind == RBF:
        for m in range(len(term)):
            term[m] = decay(last * term[m])
    else:
        for m in range(len(term)):
            small = decay(2 * abs(term[m] + last))
            term[m] = math.copysign((1 - small) / (1 + small), term[m] + last)


@jit
def iterate(
    form: Form, weights: Array, gamma: float, state: Array, x: Array, limits: Array
) -> None:
    """Run a path from each column of ``state``. ``x`` holds the kicks, and gets the values."""
    count = state.shape[1]
    terms, gammas = np.empty((form.size, count)), np.full(count, gamma)
    for t in range(len(x)):
        fill_terms(form, gammas, state, terms)
        for k in range(form.size):
            for m in range(count):
                x[t, m] += weights[k] * terms[k, m]
        for i in range(form.order - 1, 0, -1):
            for m in range(count):
                state[i, m] = state[i - 1, m]
        for m in range(count):
            state[0, m] = x[t, m] = min(max(x[t, m], limits[0]), limits[1])


@jit
def delay_vectors(z: Array, rows: Array, order: int, delay: int) -> Array:
    """The past of each of the rows."""
    past = np.empty((order, len(rows)))
    for i in range(order):
        for m in range(len(rows)):
            past[i, m] = z[np.uint64(rows[m] - (i + 1) * delay)]
    return past


@jit
def schedule(z: Array, order: int, delay: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples that the filter visits, chain by chain, and those where it starts afresh."""
    times, fresh, count = np.empty(len(z), np.int64), np.empty(len(z), np.bool_), 0
    for phase in range(delay):
        present, absent, running = 0, 0, False
        for t in range(phase, len(z), delay):
            if running or present >= order:
                times[count], fresh[count], running = t, not running, True
                count += 1
            present, absent = (0, absent + 1) if math.isnan(z[t]) else (present + 1, 0)
            running = running and absent <= LONGEST_GAP
    return times[:count], fresh[:count]


@jit
def filter_bank(
    form: Form, lanes: Array, limits: Array, z: Array, delay: int, times: Array, fresh: Array,
    mean: Array, root: Array, errors: Array, variances: Array, bends: Array,
) -> None:  # fmt: skip
    """The unscented filter of ``filters.gaussian`` on a delay vector, for each column of ``lanes``.

    A lane holds the weights, gamma, and the variances of the dynamical and the observation noise.
    The state only shifts, so its Cholesky factor is carried along by rotations, in order² steps.
    ``bends`` gets the part of each variance that comes from the map's curvature.
    """
    order, width = form.order, lanes.shape[1]
    count = 2 * order + 1
    points, terms = np.empty((order, count, width)), np.empty((form.size, count, width))
    gammas, images = np.empty((count, width)), np.empty((count, width))
    work = np.empty((order + 4, width))
    flat_points, flat_terms = points.reshape(order, -1), terms.reshape(form.size, -1)
    flat_gammas, process, noise = gammas.reshape(-1), lanes[-2], lanes[-1]
    for s in range(count):
        for b in range(width):
            gammas[s, b] = lanes[-3, b]
    for row in range(len(times)):
        if fresh[row]:
            _restart(z, times[row], delay, noise, mean, root)
        _spread(mean, root, points)
        fill_terms(form, flat_gammas, flat_points, flat_terms)
        _combine(lanes, terms, limits[0], limits[1], images)
        _shift(images, process, mean, root, bends[row], work)
        _correct(z[times[row]], noise, mean, root, errors[row], variances[row], work)


@jit(_nrt=False)
def _restart(z: Array, t: int, delay: int, noise: Array, mean: Array, root: Array) -> None:
    for i in range(len(mean)):
        for b in range(len(noise)):
            mean[i, b] = z[t - (i + 1) * delay]
            for j in range(len(mean)):
                root[i, j, b] = math.sqrt(noise[b]) if i == j else 0.0


@jit(_nrt=False)
def _spread(mean: Array, root: Array, points: Array) -> None:
    order, width = mean.shape
    for i in range(order):
        for b in range(width):
            points[i, 0, b] = mean[i, b]
        for j in range(order):
            above, below = points[i, 1 + j], points[i, 1 + order + j]
            for b in range(width):
                centre, reach = mean[i, b], _REACH * root[i, j, b]
                above[b], below[b] = centre + reach, centre - reach


@jit(_nrt=False)
def _combine(lanes: Array, terms: Array, low: float, high: float, images: Array) -> None:
    size, count, width = terms.shape
    for s in range(count):
        image = images[s]
        for b in range(width):
            image[b] = 0.0
        for k in range(0, size - 3, 4):  # four at a time, to spare loads and stores
            for b in range(width):
                first = lanes[k, b] * terms[k, s, b] + lanes[k + 1, b] * terms[k + 1, s, b]
                rest = lanes[k + 2, b] * terms[k + 2, s, b] + lanes[k + 3, b] * terms[k + 3, s, b]
                image[b] += first + rest
        for k in range(size - size % 4, size):
            for b in range(width):
                image[b] += lanes[k, b] * terms[k, s, b]
        for b in range(width):
            image[b] = min(max(image[b], low), high)


@jit(_nrt=False)
def _shift(
    images: Array, process: Array, mean: Array, root: Array, bent: Array, work: Array
) -> None:
    """Put the predicted value on top of the state, and rotate the factor back to a triangle."""
    order, width = mean.shape
    length, cos, sin = work[-1], work[-2], work[-3]
    for i in range(order - 1, 0, -1):
        for b in range(width):
            mean[i, b], work[i - 1, b] = mean[i - 1, b], 0.0
    for b in range(width):
        mean[0, b], bent[b] = images[0, b], 0.0
    for j in range(order):
        for b in range(width):
            bend = (images[1 + j, b] + images[1 + order + j, b] - 2 * images[0, b]) * (1 / 6)
            mean[0, b] += bend
            bent[b] += 2 * bend * bend
    for b in range(width):
        length[b] = math.sqrt(bent[b] + process[b] + 1e-200)  # so that no rotation is 0/0
    for j in range(order - 1, -1, -1):
        above, below = images[1 + j], images[1 + order + j]
        for b in range(width):
            slope, before = (above[b] - below[b]) * (0.5 / _REACH), length[b]
            after = math.sqrt(slope * slope + before * before)
            inverse = 1 / after
            length[b], cos[b], sin[b] = after, slope * inverse, before * inverse
        for i in range(j, order - 1):
            old, new, carried = root[i, j], root[i + 1, j + 1], work[i]
            for b in range(width):
                u, v, c, s = old[b], carried[b], cos[b], sin[b]
                carried[b], new[b] = c * u + s * v, s * u - c * v
    for i in range(order):
        column = work[i - 1] if i else length
        for b in range(width):
            root[i, 0, b] = column[b]


@jit(_nrt=False)
def _correct(
    value: float, noise: Array, mean: Array, root: Array, error: Array, variance: Array, work: Array
) -> None:
    """Observe the newest value, which only the factor's first column reaches."""
    gain, shrink = work[0], work[1]
    for b in range(len(noise)):
        error[b], variance[b] = value - mean[0, b], root[0, 0, b] ** 2 + noise[b]
    if math.isnan(value):
        return
    for b in range(len(noise)):
        inverse = 1 / variance[b]
        gain[b], shrink[b] = root[0, 0, b] * error[b] * inverse, math.sqrt(noise[b] * inverse)
    for i in range(len(mean)):
        for b in range(len(noise)):
            mean[i, b] += root[i, 0, b] * gain[b]
            root[i, 0, b] *= shrink[b]


def pack(form: Form, lane: Array, limits: Array) -> Array:
    """A map as the one vector that ``transition`` and ``observe`` take."""
    return np.concatenate([[form.kind, *form.table.shape], limits, form.table.ravel(), lane])


@jit
def transition(
    points: Array, t: float, h: float, packed: Array, moved: Array, noise: Array
) -> None:
    """A step of the delay vector, for ``filters.gaussian``."""
    (order, count), rows, columns = points.shape, int(packed[1]), int(packed[2])
    table, lane = packed[5 : 5 + rows * columns], packed[5 + rows * columns :]
    form = Form(int(packed[0]), order, len(lane) - 3, table.reshape(rows, columns))
    for i in range(order):
        for m in range(count):
            moved[i, m] = points[i, m]
    iterate(form, lane, lane[-3], moved, np.zeros((1, count)), packed[3:5])
    noise[0, 0] = lane[-2]


@jit
def observe(points: Array, t: float, packed: Array, seen: Array, noise: Array) -> None:
    """The newest value under observation noise, for ``filters.gaussian``."""
    for m in range(points.shape[1]):
        seen[0, m] = points[0, m]
    noise[0] = packed[-1]
