"""The exact filter of a one-dimensional diffusion seen through white noise, on an even grid.

Positions are in grid steps and time is in samples. The Fokker–Planck operator is the generator of
a chain that hops between neighbouring nodes with the diffusion's mean and variance.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.threads import thread_map
from noisydyn.core.types import Array

# Derivatives run over this many parameters, of which the last is the noise variance. The number is
# fixed so that the inner loops compile to straight vector code.
PARAMETERS = 40

_CEILING = 130.0  # of D1 and D2, which bounds the cost of exp(L)
_BLUR = 0.7  # the variance that makes the emission smooth enough to be summed over nodes
_FLOOR = 1e-8  # the chance of landing on a node that the dynamics can't reach
_LOST = _FLOOR / 4  # the density of a sample that the filter can't place
_NEGLIGIBLE = 1e-7  # a share of the state
_UNROLLED = 4  # nodes whose derivatives are added in one sweep, which saves loads and stores
_PIECE = 8192  # samples
_KEPT = 2**19  # samples times nodes that the smoother holds at once

T = TypeVar("T")


class Transition(NamedTuple):
    """exp(L) as a band: from node i to i + j − reach is ``matrix[i, j]``."""

    matrix: Array
    slopes: Array  # its derivatives, along a last axis; empty if there are none


class Filtered(NamedTuple):
    """Each sample's predictive log-density, mean and variance: NaN where it is not scored."""

    log_densities: Array
    means: Array
    variances: Array
    state: Array  # the weights of the nodes after the last sample


def transition(
    drift: Array,
    diffusion: Array,
    drift_slopes: Array | None = None,
    diffusion_slopes: Array | None = None,
) -> Transition:
    """One sample's transition, with derivatives if those of D1 and D2 are given (a row per node).

    Coefficients above about 90 saturate: choose the grid so that few samples meet them.
    """
    (drift, drift_gain), (diffusion, diffusion_gain) = saturate(drift), saturate(diffusion)
    # Central differences add no diffusion of their own. Where the drift is so strong that a rate
    # would turn negative, this smooth maximum adds just enough.
    spread = (diffusion**4 + (drift / 2) ** 4) ** 0.25
    rates = np.array([spread + drift / 2, spread - drift / 2])
    slopes = np.zeros((2, 0, PARAMETERS))
    if drift_slopes is not None and diffusion_slopes is not None:
        drift_slopes = drift_gain[:, None] * drift_slopes
        shared = (diffusion_gain * (diffusion / spread) ** 3)[:, None] * diffusion_slopes
        shared += ((drift / 2 / spread) ** 3)[:, None] * drift_slopes / 2
        slopes = np.array([shared + drift_slopes / 2, shared - drift_slopes / 2])
        slopes[0, -1] = slopes[1, 0] = 0
    rates[0, -1] = rates[1, 0] = 0  # the ends reflect
    reach = min(int((abs(drift) + 5.5 * np.sqrt(2 * spread)).max()) + 3, len(drift) - 1)
    matrix = np.zeros((len(drift), 2 * reach + 1))
    step = Transition(matrix, np.zeros((slopes.shape[1], 2 * reach + 1, PARAMETERS)))
    _exponentiate(rates, slopes, *step)
    return step


def saturate(values: Array) -> tuple[Array, Array]:
    """The values under a smooth ceiling, and its derivative."""
    factor = (1 + (values / _CEILING) ** 8) ** -0.125
    return values * factor, factor**9


def run_filter(y: Array, step: Transition, noise: float, longest_gap: int) -> Filtered:
    """Filter ``y``, whose noise has the variance ``noise``.

    The first sample, and the first after a gap of more than ``longest_gap``, only sets the state.
    """
    chain, rows = _chain(step._replace(slopes=step.slopes[:0]), noise), np.empty((3, len(y)))

    def run(piece: _Piece) -> Array:
        done = _run(y, piece, chain, longest_gap)
        rows[:, piece.start : piece.stop] = done.rows[:, piece.skipped :]
        return done.state if piece.stop >= len(y) else done.state[:0].copy()

    state = _in_pieces(run, len(y), _PIECE, chain.memory)[-1]
    return Filtered(rows[0], rows[1], rows[2], state[chain.reach :][: len(step.matrix)])


def score(
    y: Array, step: Transition, noise: float, longest_gap: int
) -> tuple[float, Array, Array, Array]:
    """The log-likelihood, its gradient, the outer product of the samples' gradients, and the
    number of samples that the filter places at each node."""
    chain = _chain(step, noise)

    def run(piece: _Piece) -> tuple[Any, ...]:
        done = _run(y, piece, chain, longest_gap)
        logs, scores = done.rows[0, piece.skipped :], done.scores[piece.skipped :]
        return np.nansum(logs), scores.sum(axis=0), scores.T @ scores, done.visits

    parts = _in_pieces(run, len(y), _PIECE, chain.memory)
    value, gradient, information, visits = map(np.add.reduce, zip(*parts, strict=True))
    return value, gradient, information, visits


def smooth(y: Array, step: Transition, noise: float) -> Array:
    """The mean of the state given all samples."""
    chain, means = _chain(step, noise), np.empty(len(y))

    def run(piece: _Piece) -> None:
        done = _run(y, piece._replace(stop=piece.stop + chain.memory), chain, len(y), keep=True)
        part = _look_back(step.matrix, done.windows, done.history)
        means[piece.start : piece.stop] = part[piece.skipped :][: piece.stop - piece.start]

    _in_pieces(run, len(y), max(_KEPT // len(step.matrix), 4 * chain.memory), chain.memory)
    return means


class _Piece(NamedTuple):
    """A stretch of the record, and how many samples before it the filter begins."""

    start: int
    stop: int
    skipped: int


def _in_pieces(run: Callable[[_Piece], T], samples: int, length: int, memory: int) -> list[T]:
    """Pieces overlap by the filter's memory, so they can run side by side."""
    pieces = [_Piece(at, at + length, min(at, memory)) for at in range(0, samples, length)]
    return thread_map(run, pieces) if len(pieces) > 1 else [run(piece) for piece in pieces]


class _Chain(NamedTuple):
    """A transition by where it arrives: ``arrivals[j, b]`` is from node j + b − reach to node j.

    The state is padded by ``reach`` nodes, so that its entry j + b is that same node.
    """

    arrivals: Array
    slopes: Any  # in single precision, which halves their cost
    spans: Any  # how far from each node a chance that matters comes
    hops: Array  # the mean and the mean square of a hop from each node
    noise: float
    reach: int
    memory: int  # the samples after which the filter has forgotten how it began


def _chain(step: Transition, noise: float) -> _Chain:
    nodes, width = step.matrix.shape
    offsets = np.arange(width) - width // 2
    sources = np.arange(nodes)[:, None] + offsets
    inside, sources = (sources >= 0) & (sources < nodes), sources.clip(0, nodes - 1)
    arrivals = np.zeros((nodes, width + _UNROLLED))
    arrivals[:, :width] = step.matrix[sources, width // 2 - offsets] * inside
    matters = arrivals[:, :width] > _FLOOR / 100
    slopes = np.zeros((len(step.slopes), width + _UNROLLED, PARAMETERS), np.float32)
    if len(slopes):
        slopes[:, :width] = step.slopes[sources, width // 2 - offsets] * matters[:, :, None]
    hops = np.array([step.matrix @ offsets, step.matrix @ offsets**2])
    memory = int(min(64 + 40 * math.sqrt(noise / np.median(hops[1])), 2048))
    spans = (matters * abs(offsets)).max(axis=1)
    return _Chain(arrivals, slopes, spans, hops, float(noise), width // 2, memory)


class _Pass(NamedTuple):
    """What the filter writes. Arrays that are not wanted have no rows."""

    state: Array
    visits: Array
    rows: Array  # as in ``Filtered``
    scores: Array
    windows: Any  # for each sample, the first node that matters and the one after the last
    history: Array  # for each sample, the state and the emission's weights


def _run(y: Array, piece: _Piece, chain: _Chain, longest_gap: int, *, keep: bool = False) -> _Pass:
    """Filter one piece. With ``keep``, it begins evenly spread and records every state."""
    y = y[piece.start - piece.skipped : piece.stop]
    nodes, width = chain.arrivals.shape
    done = _Pass(
        np.zeros(nodes + width),
        np.zeros(nodes),
        np.full((3, len(y)), np.nan),
        np.zeros((len(y) if len(chain.slopes) else 0, PARAMETERS)),
        np.empty((len(y) * keep, 2), np.int64),
        np.empty((len(y) * keep, 2, nodes)),
    )
    done.state[chain.reach :][:nodes] = keep / nodes
    _filter(y, piece.skipped, longest_gap, *chain[:-1], *done)
    return done


@jit
def _exponentiate(rates: Array, rate_slopes: Array, matrix: Array, slopes: Array) -> None:
    """Uniformisation: a Poisson mixture of the powers of a stochastic matrix, row by row."""
    nodes, width = matrix.shape
    reach, derive = width // 2, len(slopes) > 0
    now, after = np.zeros(width), np.zeros(width)
    d_now, d_after = np.zeros((width, PARAMETERS)), np.zeros((width, PARAMETERS))
    for row in range(nodes):
        shift = row - reach
        first, stop = max(-shift, 0), min(nodes - shift, width)
        pace = 1e-3
        for j in range(first, stop):
            pace = max(pace, rates[0, j + shift] + rates[1, j + shift])
        now[:], after[:], d_now[:], d_after[:] = 0.0, 0.0, 0.0, 0.0
        now[reach], weight = 1.0, math.exp(-pace)
        for term in range(int(pace + 6 * math.sqrt(pace)) + 8):
            low, high = max(reach - term, first), min(reach + term + 1, stop)
            for j in range(low, high):
                matrix[row, j] += weight * now[j]
                after[j] = now[j]
                if derive:
                    for k in range(PARAMETERS):
                        slopes[row, j, k] += weight * d_now[j, k]
                        d_after[j, k] = d_now[j, k]
            for j in range(max(low - 1, first), min(high, stop - 1)):  # the flow from j to j + 1
                up, down = rates[0, j + shift] / pace, rates[1, j + shift + 1] / pace
                flow = up * now[j] - down * now[j + 1]
                after[j] -= flow
                after[j + 1] += flow
                if derive:
                    here, there = now[j] / pace, now[j + 1] / pace
                    for k in range(PARAMETERS):
                        flow = up * d_now[j, k] + here * rate_slopes[0, j + shift, k]
                        flow -= down * d_now[j + 1, k] + there * rate_slopes[1, j + shift + 1, k]
                        d_after[j, k] -= flow
                        d_after[j + 1, k] += flow
            now, after, d_now, d_after = after, now, d_after, d_now
            weight *= pace / (term + 1)


@jit(inline="always")
def _span(first: int, stop: int) -> range:
    """An unsigned range, whose indices need no check for a negative one."""
    return range(np.uint64(first), np.uint64(max(stop, first)))


@jit
def _emit(y: float, noise: float, weights: Array, slopes: Array) -> tuple[int, int]:
    """Weights that integrate a smooth density against the noise, and their derivatives by its
    variance. Returns their window.

    They are a wider Gaussian, sharpened again by two Hermite terms. That keeps the noise's first
    five moments on any grid, down to no noise at all, where it interpolates.
    """
    variance, precision = noise + _BLUR, 1 / (noise + _BLUR)
    r, reach, last = _BLUR / variance, 6 * math.sqrt(variance), len(weights) - 1
    y = min(max(y, 1 - reach), last + reach - 1)
    first, stop = max(math.ceil(y - reach), 0), min(math.floor(y + reach), last) + 1
    bell = math.exp(-((first - y) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)
    ratio, decay = math.exp((y - first - 0.5) / variance), math.exp(-1 / variance)
    for j in _span(first, stop):
        zz = (j - y) ** 2 * precision
        h2, h4, h6 = zz - 1, (zz - 6) * zz + 3, ((zz - 15) * zz + 45) * zz - 15
        weights[j] = bell * (1 - r / 2 * h2 + r * r / 8 * h4)
        slopes[j] = bell * (h2 - r / 2 * h4 + r * r / 8 * h6) * (precision / 2)
        bell, ratio = bell * ratio, ratio * decay
    return first, stop


@jit
def _filter(
    y: Array,
    skipped: int,
    longest_gap: int,
    arrivals: Array,
    arrival_slopes: Array,
    spans: Array,
    hops: Array,
    noise: float,
    reach: int,
    state: Array,
    visits: Array,
    rows: Array,
    scores: Array,
    windows: Array,
    history: Array,
) -> None:
    """The forward recursion with its derivatives, on the nodes that matter at each sample.

    Those are from ``low`` to ``high``, and outside them the state and its slopes are zero.
    """
    nodes, derive = len(arrivals), len(scores) > 0
    here, ahead = state[reach:], np.zeros(nodes)
    weights, weight_slopes = np.zeros(nodes), np.zeros(nodes)
    slopes = np.zeros((len(state) * derive, PARAMETERS), np.float32)
    work = np.zeros((len(slopes), PARAMETERS), np.float32)
    low, high, gap = 0, nodes * (here[0] > 0), 0
    for t in range(len(y)):
        seen, fresh = not np.isnan(y[t]), low == high
        gap = 0 if seen else gap + 1
        if not seen and (fresh or gap > longest_gap):
            _clear(state, slopes, low + reach, high + reach)
            high = low
            continue
        if seen:
            first, stop = _emit(y[t], noise, weights, weight_slopes)
        else:
            first, stop = max(low - reach, 0), min(high + reach, nodes)
            for j in _span(first, stop):
                weights[j], weight_slopes[j] = 1.0, 0.0
        total = _advance(arrivals, spans, reach, state, low, high, weights, ahead, first, stop)
        lost = not total > _LOST  # beyond the grid, or where interpolation undershoots
        if lost:
            total = 0.0
            for j in _span(first, stop):
                ahead[j], weights[j] = _FLOOR, abs(weights[j]) + _FLOOR
                total += ahead[j] * weights[j]
        if seen and not fresh:
            mean, variance = _next_moments(here, hops, low, high)
            rows[0, t] = math.log(_LOST if lost else total)
            rows[1, t], rows[2, t] = mean, max(variance + noise, 1e-3)
        while abs(ahead[first] * weights[first]) < _NEGLIGIBLE * total:
            first += 1
        while abs(ahead[stop - 1] * weights[stop - 1]) < _NEGLIGIBLE * total:
            stop -= 1
        scale = 1 / total
        for j in range(first, stop if derive and not lost else first):
            bands = max(low + reach - j, reach - spans[j]), min(high - j, spans[j] + 1) + reach
            _arrive(arrivals, arrival_slopes, state, slopes, j, bands, weights[j] * scale, work)
            work[j, PARAMETERS - 1] += ahead[j] * weight_slopes[j] * scale
        _clear(state, slopes, low + reach, high + reach)
        low, high, counts = first, stop, seen and t >= skipped
        for j in _span(low, high):
            here[j] = ahead[j] * weights[j] * scale
            visits[j] += here[j] * counts
        if derive and not lost:
            _normalize(work, here, low, high, slopes, reach)
            for k in range(PARAMETERS * (seen and not fresh)):
                scores[t, k] = work[-1, k]
        if len(windows):
            windows[t, 0], windows[t, 1] = low, high
            for j in _span(low, high):
                history[t, 0, j], history[t, 1, j] = here[j], weights[j]


@jit(inline="always")
def _clear(state: Array, slopes: Array, low: int, high: int) -> None:
    for i in _span(low, high):
        state[i] = 0.0
    for i in _span(low, min(high, len(slopes))):
        for k in range(PARAMETERS):
            slopes[i, k] = 0.0


@jit
def _advance(
    arrivals: Array,
    spans: Array,
    reach: int,
    state: Array,
    low: int,
    high: int,
    weights: Array,
    ahead: Array,
    first: int,
    stop: int,
) -> float:
    """Carry the state one sample on, into ``ahead``. Returns that sample's density."""
    total = 0.0
    for j in range(first, stop):
        node, mass = np.uint64(j), _FLOOR
        near = max(low + reach - j, reach - spans[node])
        for band in _span(near, min(high - j, spans[node] + 1) + reach):
            mass += arrivals[node, band] * state[node + band]
        ahead[node] = mass
        total += mass * weights[node]
    return total


@jit
def _next_moments(state: Array, hops: Array, low: int, high: int) -> tuple[float, float]:
    """The state's mean and variance one sample on."""
    mean = square = 0.0
    for i in _span(low, high):
        offset = np.int64(i) - low
        mean += state[i] * (offset + hops[0, i])
        square += state[i] * (offset * (offset + 2 * hops[0, i]) + hops[1, i])
    return low + mean, square - mean * mean


@jit
def _arrive(
    arrivals: Array,
    arrival_slopes: Array,
    state: Array,
    slopes: Array,
    j: int,
    bands: tuple[int, int],
    share: float,
    work: Array,
) -> None:
    """The derivatives of the mass that arrives at node ``j``, times its ``share``."""
    node, (first, stop) = np.uint64(j), bands
    least = _NEGLIGIBLE / abs(share)
    while first < stop and abs(arrivals[node, first] * state[j + first]) < least:
        first += 1
    while first < stop and abs(arrivals[node, stop - 1] * state[j + stop - 1]) < least:
        stop -= 1
    for k in range(PARAMETERS):
        work[node, k] = 0.0
    for begin in range(first, stop, _UNROLLED):
        for k in range(PARAMETERS):
            total = work[node, k]
            for offset in range(_UNROLLED):
                band = np.uint64(begin + offset)
                total += np.float32(share * arrivals[node, band]) * slopes[node + band, k]
                total += np.float32(share * state[node + band]) * arrival_slopes[node, band, k]
            work[node, k] = total


@jit
def _normalize(work: Array, state: Array, low: int, high: int, slopes: Array, reach: int) -> None:
    """The slopes of a state that sums to 1. The last row of ``work`` gets the sample's score."""
    last = np.uint64(len(work) - 1)
    count = work.shape[1]  # with the constant, these loops would be unrolled, not vectorised
    for k in range(count):
        work[last, k] = 0.0
    for j in _span(low, high):
        for k in range(count):
            work[last, k] += work[j, k]
    for j in _span(low, high):
        mass, row = np.float32(state[j]), j + np.uint64(reach)
        for k in range(count):
            slopes[row, k] = work[j, k] - mass * work[last, k]


@jit
def _look_back(matrix: Array, windows: Array, history: Array) -> Array:
    """The backward recursion. The state's mean comes from its product with the forward one."""
    reach, means = matrix.shape[1] // 2, np.empty(len(windows))
    later, now = np.zeros(len(matrix)), np.zeros(len(matrix))
    first = stop = 0
    for t in range(len(windows) - 1, -1, -1):
        low, high = windows[t, 0], windows[t, 1]
        total = mass = moment = 0.0
        for i in range(low, high):
            node, shift, chance = np.uint64(i), np.uint64(reach - i), _FLOOR
            for j in _span(max(first, i - reach), min(stop, i + reach + 1)):
                chance += matrix[node, j + shift] * later[j]
            now[node] = chance * history[t, 1, node]
            total += abs(now[node])
            mass += chance * history[t, 0, node]
            moment += chance * history[t, 0, node] * i
        means[t], first, stop, scale = moment / mass, low, high, 1 / total
        for j in _span(low, high):
            later[j] = now[j] * scale
    return means
