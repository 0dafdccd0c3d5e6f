"""The compiled core: a map's free runs and its filter, eight paths or parameter sets at a time.

A lane is one parameter set: the weights, gamma, and the variances of the dynamical and the
observation noise. The last axis of ``lanes``, ``mean``, ``root`` and ``work`` runs over eight.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.gaussian import OBSERVE, TRANSITION
from noisydyn.filters.lanes import WIDTH, clip, load, spread, sqrt, store

POLYNOMIAL, RBF, SIGMOID, EXPAR = range(4)
LONGEST_GAP = 2  # missing steps that the filter bridges; after more it starts afresh
FADED = 48.0  # exp(−u) is zero to rounding from here on
_REACH = math.sqrt(3)  # of the sigma points, in standard deviations
POINT, TERMS, SLOPES, CARRIED, KICKS = range(5)  # the rows of ``work``

_piece = jit(_nrt=False, forceinline=True)


class Form(NamedTuple):
    """A map without its weights: ``size`` terms of ``order`` lags.

    A row of ``table`` is a monomial's parent and the lag that multiplies it, a Gaussian's centre
    and 1/(2·width²), or a sigmoid's direction and offset. The last two follow 1 and the lags.
    """

    kind: int
    order: int
    size: int
    table: Array


def aligned(rows: int, columns: int) -> Array:
    """A table of lanes, all zero. It begins at a cache line, so that no vector straddles two."""
    cells = np.zeros((rows * columns + 1) * WIDTH)
    first = -cells.ctypes.data // cells.itemsize % WIDTH
    return cells[first : first - WIDTH].reshape(rows, columns, WIDTH)


def workspace(form: Form) -> Array:
    """The kernels' ``work``."""
    return aligned(KICKS + 1, max(form.size, form.order))


@_piece
def decay(u: Any) -> Any:
    """exp(−u) for a float or for lanes, up to ``FADED``. Unlike the library's, it vectorises."""
    v = u * (-1 / 64)
    e = (((v * (1 / 3628800) + 1 / 362880) * v + 1 / 40320) * v + 1 / 5040) * v + 1 / 720
    e = (((((e * v + 1 / 120) * v + 1 / 24) * v + 1 / 6) * v + 1 / 2) * v + 1.0) * v + 1.0
    for _ in range(6):
        e = e * e
    return e


@_piece
def _image(form: Form, lanes: Array, group: int, work: Array) -> Any:
    """The map's value at the point in ``work``."""
    order, table, far = form.order, form.table, spread(FADED)
    if form.kind == EXPAR:
        first, total = load(work, POINT, 0), spread(0.0)
        gate = decay(clip(load(lanes, group, form.size) * first * first, spread(0.0), far))
        factor, k = spread(1.0), 0
        while k < form.size:  # the lags, and then the gated lags times each power of the first
            part = spread(0.0)
            for i in range(order):
                part = part + load(lanes, group, k + i) * load(work, POINT, i)
            total, factor, k = total + factor * part, factor * first if k else gate, k + order
        return total
    total = load(lanes, group, 0)
    if form.kind == POLYNOMIAL:
        store(work, TERMS, 0, spread(1.0))
        for k in range(1, form.size):
            term = load(work, TERMS, int(table[k, 0])) * load(work, POINT, int(table[k, 1]))
            store(work, TERMS, k, term)
            total = total + load(lanes, group, k) * term
        return total
    for i in range(order):
        total = total + load(lanes, group, 1 + i) * load(work, POINT, i)
    for k in range(len(table)):
        u = spread(0.0)
        for i in range(order):
            lag = load(work, POINT, i)
            apart = lag - table[k, i]
            u = u + (apart * apart if form.kind == RBF else lag * table[k, i])
        u = u * table[k, order] if form.kind == RBF else (u + table[k, order]) * 2.0
        unit = decay(clip(u, spread(-FADED), far))
        if form.kind == SIGMOID:
            unit = spread(2.0) / (unit + 1.0) - 1.0
        total = total + load(lanes, group, 1 + order + k) * unit
    return total


def iterate(form: Form, lane: Array, state: Array, x: Array, limits: Array) -> None:
    """Run a path from each column of ``state``. ``x`` holds the kicks, and gets the values."""
    _iterate(form, lane.repeat(WIDTH).reshape(1, -1, WIDTH), limits, state, x, workspace(form))


@jit(_nrt=False)
def _iterate(form: Form, lanes: Array, limits: Array, state: Array, x: Array, work: Array) -> None:
    order, count = state.shape
    group = np.intp(0)  # a literal would compile ``_image`` once more
    for first in range(0, count, WIDTH):
        paths = range(min(count - first, WIDTH))
        for i in range(order):
            for b in paths:
                work[POINT, i, b] = state[i, first + b]
        for t in range(len(x)):
            for b in paths:
                work[KICKS, 0, b] = x[t, first + b]
            value = _image(form, lanes, group, work) + load(work, KICKS, 0)
            for i in range(order - 1, 0, -1):
                store(work, POINT, i, load(work, POINT, i - 1))
            store(work, POINT, 0, clip(value, spread(limits[0]), spread(limits[1])))
            for b in paths:
                x[t, first + b] = work[POINT, 0, b]
        for i in range(order):
            for b in paths:
                state[i, first + b] = work[POINT, i, b]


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


@jit(_nrt=False)
def filter_bank(
    form: Form, lanes: Array, limits: Array, z: Array, delay: int, times: Array, fresh: Array,
    mean: Array, root: Array, work: Array, errors: Array, variances: Array, bends: Array,
) -> None:  # fmt: skip
    """The unscented filter of ``filters.gaussian`` on a delay vector, for each group of lanes.

    The state only shifts, so its Cholesky factor is carried along by rotations, in order² steps.
    ``bends`` gets the part of each variance that comes from the map's curvature.
    """
    order = form.order
    for row in range(len(times)):
        t = times[row]
        for group in range(len(lanes)):
            process, noise = load(lanes, group, form.size + 1), load(lanes, group, form.size + 2)
            top = group * order  # the group's first row of ``root``
            for i in range(order if fresh[row] else 0):
                store(mean, group, i, spread(z[t - (i + 1) * delay]))
                for j in range(i + 1):
                    store(root, top + i, j, sqrt(noise) if i == j else spread(0.0))

            predicted, bent = transform(form, lanes, group, limits, mean, group, root, top, work)
            square = _rotate(order, bent + process, root, top, work)
            error, variance = spread(z[t]) - predicted, square + noise
            store(errors, row, group, error)
            store(variances, row, group, variance)
            store(bends, row, group, bent)

            # Shift the state and observe its newest value, which only the first column reaches.
            length, gain, shrink = sqrt(square), spread(0.0), spread(1.0)
            if not math.isnan(z[t]):
                gain, shrink = length * error / variance, sqrt(noise / variance)
            for i in range(order - 1, -1, -1):
                before = load(mean, group, i - 1) if i else predicted
                column = load(work, CARRIED, i - 1) if i else length
                store(mean, group, i, before + column * gain)
                store(root, top + i, 0, column * shrink)


@_piece
def transform(
    form: Form, lanes: Array, group: int, limits: Array, means: Array, row: int, root: Array,
    top: int, work: Array,
) -> tuple[Any, Any]:  # fmt: skip
    """The unscented transform of a row of ``means``, whose factor begins at row ``top``.

    It gives the image's mean and the variance from curvature, and leaves the slopes in ``work``.
    """
    centre = above = mean = bent = spread(0.0)
    for point in range(2 * form.order + 1):  # the mean, and then a pair along each column
        j, reach = max(point - 1, 0) // 2, _REACH * (point > 0) * (2 * (point % 2) - 1)
        for i in range(form.order):
            store(work, POINT, i, load(means, row, i) + load(root, top + i, j) * reach)
        image = clip(_image(form, lanes, group, work), spread(limits[0]), spread(limits[1]))
        if point == 0:
            centre = mean = image
        elif point % 2:
            above = image
        else:
            bend = (above + image - centre * 2.0) * (1 / 6)
            mean, bent = mean + bend, bent + bend * bend * 2.0
            store(work, SLOPES, j, (above - image) * (0.5 / _REACH))
    return mean, bent


@_piece
def _rotate(order: int, square: Any, root: Array, top: int, work: Array) -> Any:
    """Put the slopes on top of the factor, and rotate it back to a triangle.

    ``square`` is the prediction's variance without the slopes, and the result is that with them.
    The new first column is left in ``work``.
    """
    square = square + 1e-200  # so that no rotation is 0/0
    before = sqrt(square)
    for j in range(order - 1, -1, -1):
        slope = load(work, SLOPES, j)
        square = square + slope * slope
        after = sqrt(square)
        inverse = spread(1.0) / after
        cos, sin, before = slope * inverse, before * inverse, after
        store(work, CARRIED, j, spread(0.0))
        for i in range(j, order - 1):
            old, carried = load(root, top + i, j), load(work, CARRIED, i)
            store(work, CARRIED, i, cos * old + sin * carried)
            store(root, top + i + 1, j + 1, sin * old - cos * carried)
    return square


def differences(errors: Array, variances: Array) -> tuple[Array, Array]:
    """How each lane differs from the first: in two rows a sample whose Gram matrix is Harvey's
    information, and in each sample's log-density."""
    count, width = errors.shape
    slopes, parts = np.empty((2 * count, width)), np.empty((count, width))
    arrays = errors, variances, slopes, parts
    _differences(*(each.reshape(-1, width // WIDTH, WIDTH) for each in arrays))
    return slopes, parts


@jit(_nrt=False)
def _differences(errors: Array, variances: Array, slopes: Array, parts: Array) -> None:
    for row in range(len(errors)):
        first, variance = errors[row, 0, 0], variances[row, 0, 0]
        inverse = 1 / math.sqrt(variance)
        z = first * inverse
        for group in range(errors.shape[1]):
            d_error = (load(errors, row, group) - first) * inverse
            d_variance = (load(variances, row, group) - variance) * (inverse * inverse)
            store(slopes, 2 * row, group, d_error)
            store(slopes, 2 * row + 1, group, d_variance * math.sqrt(0.5))
            store(parts, row, group, d_variance * ((z * z - 1) / 2) - d_error * z)


def pack(form: Form, lane: Array, limits: Array) -> Array:
    """A map as the one vector that ``shared_model`` takes."""
    header = [form.kind, *form.table.shape]
    return np.concatenate([header, limits, form.table.ravel(), lane.repeat(WIDTH)])


@cache
def shared_model() -> tuple[Any, Any]:
    """The transition and the observation, compiled for ``filters.gaussian`` to call by pointer."""
    return jit(_transition, signature=TRANSITION), jit(_observe, signature=OBSERVE)


def _transition(
    points: Array, t: float, h: float, packed: Array, moved: Array, noise: Array
) -> None:
    """A step of the delay vector."""
    (order, count), rows, columns = points.shape, int(packed[1]), int(packed[2])
    table = packed[5 : 5 + rows * columns].reshape(rows, columns)
    lanes = packed[5 + rows * columns :].reshape(1, -1, WIDTH)
    form = Form(int(packed[0]), order, lanes.shape[1] - 3, table)
    for i in range(order):
        for m in range(count):
            moved[i, m] = points[i, m]
    work = np.zeros((KICKS + 1, max(form.size, order), WIDTH))
    _iterate(form, lanes, packed[3:5], moved, np.zeros((1, count)), work)
    noise[0, 0] = lanes[0, -2, 0]


def _observe(points: Array, t: float, packed: Array, seen: Array, noise: Array) -> None:
    """The newest value under observation noise."""
    for m in range(points.shape[1]):
        seen[0, m] = points[0, m]
    noise[0] = packed[-1]
