"""A Gaussian-sum filter on the delay vector, for maps that bend within the state's uncertainty.

One Gaussian misses the skew that a curved map gives the state, and its likelihood is then biased.
Here the state is cut anew at each step into slices along one lag. Each is a narrow Gaussian, over
which the map is nearly straight. The cuts are soft, so the likelihood is smooth in the parameters,
and they keep the mean and the covariance. See ``kernels`` for the lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.filters.lanes import clip, load, spread, sqrt, store
from noisydyn.maps.kernels import CARRIED, FADED, SLOPES, Form, aligned, decay, transform

_SPAN = 7.2  # of all slices together, in the state's standard deviations
_SOFTNESS = 0.375  # of a cut, in slices. Sharper ones make the likelihood rough
_LOST = 1e-6  # the chance at each step that the filter has lost track
_ROUNDING = 1e-10  # of a variance, as a share of the observation noise's
_TINY = 1e-100  # keeps an empty slice from being 0/0

_piece = jit(_nrt=False, forceinline=True)


class Mixture(NamedTuple):
    """Gaussians, for each of which there is a row of weights and means, and ``order`` rows of the
    covariances' lower triangles."""

    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def empty(cls, count: int, order: int) -> "Mixture":
        """Room for ``count`` Gaussians."""
        return cls(aligned(count, 1), aligned(count, order), aligned(count * order, order))


class Cuts(NamedTuple):
    """How the old Gaussians, a row each, are shared among the slices."""

    shares: Array  # the weight that goes to each slice
    moves: Array  # how far that part lies from the Gaussian's mean, along its direction
    directions: Array  # the covariance of each lag with the one that is cut
    offsets: Array  # of the parts from the mean of the slice at hand
    misfits: Array  # half of each new Gaussian's squared standardised error

    @classmethod
    def empty(cls, count: int, order: int) -> "Cuts":
        """Room for ``count`` slices."""
        return cls(*(aligned(count + 1, columns) for columns in (count, count, order, order, 1)))


@jit(_nrt=False)
def mixture_bank(
    form: Form, lanes: Array, limits: Array, z: Array, delay: int, times: Array, fresh: Array,
    lag: int, state: Mixture, slices: Mixture, cuts: Cuts, root: Array, work: Array, results: Array,
) -> None:  # fmt: skip
    """As ``kernels.filter_bank``. ``slices`` has a spare Gaussian, as has each group's ``state``.

    The fourth and fifth ``results`` are a and u in the predictive density a·exp(−u)/√(2π).
    """
    order, count = form.order, len(slices.weights)
    top = np.intp(0)  # a literal would compile ``transform`` once more
    for row in range(len(times)):
        t = times[row]
        for group in range(len(lanes)):
            process, noise = load(lanes, group, form.size + 1), load(lanes, group, form.size + 2)
            first = group * count
            _cut(state, first, lag, cuts)
            _merge(state, first, cuts, slices)
            offered = _offer_restart(z, t, delay, fresh[row], noise, slices)
            mean = square = curved = spread(0.0)
            least = spread(math.inf)
            seen = not math.isnan(z[t])
            for k in range(count):
                _cholesky(slices.covariances, k * order, noise * _ROUNDING + _TINY, root)
                value, bent = transform(
                    form, lanes, group, limits, slices.means, k, root, top, work
                )
                variance = _shift(slices, k, root, work, value, bent + process, state, first + k)
                error, variance = spread(z[t] if seen else 0.0) - value, variance + noise
                weight, misfit = load(slices.weights, k, 0), spread(0.0)
                mean, curved = mean + weight * error, curved + weight * bent
                square = square + weight * (variance + error * error)
                if seen:
                    _observe(state, first + k, error, variance, work)
                    weight, misfit = weight / sqrt(variance), error * error / variance * 0.5
                store(state.weights, first + k, 0, weight)
                store(cuts.misfits, k, 0, misfit)
                least = clip(least, spread(0.0), misfit) if k < count - 1 or offered else least
            store(results[0], row, group, mean)
            store(results[1], row, group, square - mean * mean)
            store(results[2], row, group, curved)
            store(results[3], row, group, _reweigh(state.weights, first, cuts.misfits, least))
            store(results[4], row, group, least)


@_piece
def _offer_restart(z: Array, t: int, delay: int, fresh: bool, noise: Any, slices: Mixture) -> bool:
    """Put the spare Gaussian around the latest observations. It has all the weight at a fresh
    start, and otherwise a little, so that it takes over when the slices have missed the state."""
    order, spare, weight = slices.means.shape[1], len(slices.means) - 1, 1.0 if fresh else _LOST
    for i in range(order):
        value = z[t - (i + 1) * delay]
        if math.isnan(value):
            value = weight = 0.0
        store(slices.means, spare, i, spread(value))
        store(slices.covariances, spare * order + i, i, noise)
    for k in range(spare):
        store(slices.weights, k, 0, load(slices.weights, k, 0) * (1 - weight))
    store(slices.weights, spare, 0, spread(weight))
    return weight > 0


@_piece
def _cut(state: Mixture, first: int, lag: int, cuts: Cuts) -> None:
    """Share each Gaussian among the slices, and take its parts' scatter off its covariance."""
    order, count = state.means.shape[1], cuts.shares.shape[1]
    centre, total = spread(0.0), spread(_TINY)
    for k in range(first, first + count + 1):
        centre = centre + load(state.weights, k, 0) * load(state.means, k, lag)
    for k in range(first, first + count + 1):
        apart, own = (
            load(state.means, k, lag) - centre,
            load(state.covariances, k * order + lag, lag),
        )
        total = total + load(state.weights, k, 0) * (apart * apart + own)
    step = sqrt(total) * (_SPAN / count)
    edge, window = step * ((count - 1) / 2), step * step * _SOFTNESS**2
    for j in range(count + 1):
        top = (first + j) * order
        for i in range(order):
            store(cuts.directions, j, i, load(state.covariances, top + max(i, lag), min(i, lag)))
        inverse = spread(1.0) / (load(cuts.directions, j, lag) + window)
        apart = clip(centre - load(state.means, first + j, lag), edge * -1.0, edge) - edge
        scatter = _share(apart, step, inverse, load(state.weights, first + j, 0), cuts, j)
        for i in range(order):
            taken = scatter * load(cuts.directions, j, i)
            for m in range(i + 1):
                rest = load(state.covariances, top + i, m) - taken * load(cuts.directions, j, m)
                store(state.covariances, top + i, m, rest)


@_piece
def _share(apart: Any, step: Any, inverse: Any, weight: Any, cuts: Cuts, j: int) -> Any:
    """Fill row ``j`` for slices ``step`` apart, the first ``apart`` from the Gaussian's mean.

    The result is the variance of the moves.
    """
    total = mean = square = spread(0.0)
    for k in range(cuts.shares.shape[1]):
        move = apart * inverse
        share = clip(spread(1.0) - apart * move * (1 / 128), spread(0.0), spread(1.0))
        for _ in range(6):  # (1 − u/64)⁶⁴ is close enough to exp(−u), and far cheaper
            share = share * share
        store(cuts.shares, j, k, share)
        store(cuts.moves, j, k, move)
        total, mean, square = total + share, mean + share * move, square + share * move * move
        apart = apart + step
    scale = spread(1.0) / total
    mean, weight = mean * scale, weight * scale
    for k in range(cuts.shares.shape[1]):
        store(cuts.shares, j, k, load(cuts.shares, j, k) * weight + _TINY)
        store(cuts.moves, j, k, load(cuts.moves, j, k) - mean)
    return square * scale - mean * mean


@_piece
def _merge(state: Mixture, first: int, cuts: Cuts, slices: Mixture) -> None:
    """Give each slice the weight, the mean and the covariance of its parts."""
    order, parts = state.means.shape[1], range(len(cuts.shares))
    for k in range(cuts.shares.shape[1]):
        weight = spread(0.0)
        for j in parts:
            weight = weight + load(cuts.shares, j, k)
        store(slices.weights, k, 0, weight)
        scale = spread(1.0) / weight
        for i in range(order):
            mean = spread(0.0)
            for j in parts:
                move = load(cuts.directions, j, i) * load(cuts.moves, j, k)
                store(cuts.offsets, j, i, load(state.means, first + j, i) + move)
                mean = mean + load(cuts.offsets, j, i) * load(cuts.shares, j, k)
            mean = mean * scale
            store(slices.means, k, i, mean)
            for j in parts:
                store(cuts.offsets, j, i, load(cuts.offsets, j, i) - mean)
            for m in range(i + 1):
                total = spread(0.0)
                for j in parts:
                    own = load(state.covariances, (first + j) * order + i, m)
                    between = load(cuts.offsets, j, i) * load(cuts.offsets, j, m)
                    total = total + load(cuts.shares, j, k) * (own + between)
                store(slices.covariances, k * order + i, m, total * scale)


@_piece
def _cholesky(covariances: Array, top: int, ridge: Any, root: Array) -> None:
    for j in range(len(root)):
        inverse = ridge
        for i in range(j, len(root)):
            rest = load(covariances, top + i, j)
            for m in range(j):
                rest = rest - load(root, i, m) * load(root, j, m)
            if i == j:
                rest = clip(rest + ridge, ridge, spread(math.inf))
                inverse = spread(1.0) / sqrt(rest)
            store(root, i, j, rest * inverse)


@_piece
def _shift(
    slices: Mixture, k: int, root: Array, work: Array, value: Any, variance: Any, state: Mixture,
    into: int,
) -> Any:  # fmt: skip
    """Put the predicted value on top of a slice. ``variance`` lacks the slopes, which the result
    has."""
    order = len(root)
    for j in range(order):
        variance = variance + load(work, SLOPES, j) * load(work, SLOPES, j)
    store(state.means, into, 0, value)
    store(state.covariances, into * order, 0, variance)
    for i in range(order - 1):
        shared = spread(0.0)
        for j in range(i + 1):
            shared = shared + load(root, i, j) * load(work, SLOPES, j)
            older = load(slices.covariances, k * order + i, j)
            store(state.covariances, into * order + i + 1, j + 1, older)
        store(state.means, into, i + 1, load(slices.means, k, i))
        store(state.covariances, into * order + i + 1, 0, shared)
    return variance


@_piece
def _observe(state: Mixture, k: int, error: Any, variance: Any, work: Array) -> None:
    """Kalman's update of one Gaussian, whose newest value is seen with that error."""
    order = state.means.shape[1]
    for i in range(order):
        store(work, CARRIED, i, load(state.covariances, k * order + i, 0))
        gain = load(work, CARRIED, i) / variance
        store(state.means, k, i, load(state.means, k, i) + gain * error)
        for j in range(i + 1):
            rest = load(state.covariances, k * order + i, j) - gain * load(work, CARRIED, j)
            store(state.covariances, k * order + i, j, rest)


@_piece
def _reweigh(weights: Array, first: int, misfits: Array, least: Any) -> Any:
    """Multiply the weights by exp(least − misfit), and bring their sum, the result, back to 1."""
    total, count = spread(0.0), len(misfits)
    for k in range(count):
        excess = clip(load(misfits, k, 0) - least, spread(0.0), spread(FADED))
        store(weights, first + k, 0, load(weights, first + k, 0) * decay(excess))
        total = total + load(weights, first + k, 0)
    for k in range(first, first + count):
        store(weights, k, 0, load(weights, k, 0) / total)
    return total
