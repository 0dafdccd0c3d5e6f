"""The exact filter of a one-dimensional diffusion seen through white noise, on an even grid.

Positions are in grid steps and time is in samples. The Fokker–Planck operator is the generator of
a chain that hops between neighbouring nodes with the diffusion's mean and variance.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array

# Derivatives run over this many parameters, of which the last is the noise variance. The number is
# fixed so that the inner loops compile to straight vector code.
PARAMETERS = 40

_CEILING = 130.0  # of D1 and D2, which bounds the cost of exp(L)
_BLUR = 0.7  # the variance that makes the emission smooth enough to be summed over nodes
_FLOOR = 1e-8  # the chance of landing on a node that the dynamics can't reach
_NEGLIGIBLE = 1e-7
_CHUNK = 8192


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
    run = _Run(step._replace(slopes=step.slopes[:0]), noise, longest_gap)
    rows = np.concatenate([rows for rows, _ in run.chunks(y)])
    return Filtered(*rows.T.copy(), run.state)  # type: ignore[call-arg]


def score(
    y: Array, step: Transition, noise: float, longest_gap: int
) -> tuple[float, Array, Array, Array]:
    """The log-likelihood, its gradient, the outer product of the samples' gradients, and the
    number of samples that the filter places at each node."""
    run = _Run(step, noise, longest_gap)
    value, gradient, information = 0.0, np.zeros(PARAMETERS), np.zeros((PARAMETERS, PARAMETERS))
    for rows, scores in run.chunks(y):
        value += np.nansum(rows[:, 0])
        gradient += scores.sum(axis=0)
        information += scores.T @ scores
    return value, gradient, information, run.visits


def smooth(y: Array, step: Transition, noise: float) -> Array:
    """The mean of the state given all samples, in stretches that overlap by the filter's memory."""
    nodes, width = step.matrix.shape
    hops = step.matrix @ (np.arange(width) - width // 2) ** 2
    margin = int(min(64 + 40 * math.sqrt(noise / np.median(hops)), 2048))
    length = max(2**21 // nodes, 2 * margin)
    means = np.empty(len(y))
    for start in range(0, len(y), length):
        first = max(start - margin, 0)
        part = _smooth(y[first : start + length + margin], step.matrix, noise)
        means[start : start + length] = part[start - first :][:length]
    return means


class _Run:
    """One pass of the filter, which returns to Python between chunks."""

    def __init__(self, step: Transition, noise: float, longest_gap: int) -> None:
        self.settings = (*step, float(noise), longest_gap)
        self.state, self.visits = np.zeros((2, len(step.matrix)))
        self.slopes = np.zeros((len(step.slopes), PARAMETERS))
        self.cursor = np.array([0, 0, longest_gap + 1])  # the state's window, and the gap so far

    def chunks(self, y: Array) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(y), _CHUNK):
            part = y[start : start + _CHUNK]
            rows = np.full((len(part), 3), np.nan)
            scores = np.zeros((len(part) if len(self.slopes) else 0, PARAMETERS))
            carried = (self.state, self.slopes, self.cursor, self.visits)
            _filter(part, *self.settings, *carried, rows, scores)
            yield rows, scores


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


@jit
def _emit(y: float, noise: float, weights: Array, slopes: Array) -> tuple[int, int]:
    """Weights that integrate a smooth density against the noise, and their derivatives by its
    variance. Returns their window.

    They are a wider Gaussian, sharpened again by two Hermite terms. That keeps the noise's first
    five moments on any grid, down to no noise at all, where it interpolates.
    """
    variance = noise + _BLUR
    r, reach, last = _BLUR / variance, 6 * math.sqrt(variance), len(weights) - 1
    y = min(max(y, 1 - reach), last + reach - 1)
    first, stop = max(math.ceil(y - reach), 0), min(math.floor(y + reach), last) + 1
    bell = math.exp(-((first - y) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)
    ratio, decay = math.exp((y - first - 0.5) / variance), math.exp(-1 / variance)
    for j in range(first, stop):
        zz = (j - y) ** 2 / variance
        h2, h4, h6 = zz - 1, (zz - 6) * zz + 3, ((zz - 15) * zz + 45) * zz - 15
        weights[j] = bell * (1 - r / 2 * h2 + r * r / 8 * h4)
        slopes[j] = bell * (h2 - r / 2 * h4 + r * r / 8 * h6) / (2 * variance)
        bell, ratio = bell * ratio, ratio * decay
    return first, stop


@jit
def _filter(
    y: Array,
    matrix: Array,
    matrix_slopes: Array,
    noise: float,
    longest_gap: int,
    state: Array,
    slopes: Array,
    cursor: Array,
    visits: Array,
    rows: Array,
    scores: Array,
) -> None:
    """The forward recursion with its derivatives, on the nodes that matter at each sample."""
    nodes, reach, derive = len(matrix), matrix.shape[1] // 2, len(slopes) > 0
    ahead, d_ahead = np.zeros(nodes), np.zeros((nodes, PARAMETERS))
    weights, d_weights, gradient = np.zeros(nodes), np.zeros(nodes), np.zeros(PARAMETERS)
    hop, hop_square = np.zeros(nodes), np.zeros(nodes)
    for i in range(nodes):
        for j in range(matrix.shape[1]):
            hop[i] += matrix[i, j] * (j - reach)
            hop_square[i] += matrix[i, j] * (j - reach) ** 2
    low, high, gap = cursor[0], cursor[1], cursor[2]
    for t in range(len(y)):
        seen, fresh = not np.isnan(y[t]), gap > longest_gap
        gap = 0 if seen else gap + 1
        if gap > longest_gap:
            continue
        if seen:
            first, stop = _emit(y[t], noise, weights, d_weights)
        else:
            first, stop = max(low - reach, 0), min(high + reach, nodes)
            weights[first:stop], d_weights[first:stop] = 1.0, 0.0
        ahead[first:stop] = _FLOOR
        if derive:
            d_ahead[first:stop] = 0.0
        mean = square = 0.0
        for i in range(low, low if fresh else high):
            mass, offset = state[i], i - low
            mean += mass * (offset + hop[i])
            square += mass * (offset * (offset + 2 * hop[i]) + hop_square[i])
            for j in range(max(first, i - reach), min(stop, i + reach + 1)):
                band = j - i + reach
                chance = matrix[i, band]
                ahead[j] += mass * chance
                if derive and abs(mass) * chance > _FLOOR:
                    for k in range(PARAMETERS):
                        d_ahead[j, k] += chance * slopes[i, k] + mass * matrix_slopes[i, band, k]
        total = 0.0
        for j in range(first, stop):
            total += ahead[j] * weights[j]
        lost = not total > _FLOOR / 4  # beyond the grid, or where interpolation undershoots
        if lost:
            total = 0.0
            for j in range(first, stop):
                ahead[j], weights[j] = _FLOOR, abs(weights[j]) + _FLOOR
                total += ahead[j] * weights[j]
        if seen and not fresh:
            rows[t, 0] = math.log(_FLOOR / 4 if lost else total)
            rows[t, 1], rows[t, 2] = low + mean, max(square - mean * mean + noise, 1e-3)
        state[low:high] = 0.0
        low, high = first, stop
        while abs(ahead[low] * weights[low]) < _NEGLIGIBLE * total:
            low += 1
        while abs(ahead[high - 1] * weights[high - 1]) < _NEGLIGIBLE * total:
            high -= 1
        for j in range(low, high):
            state[j] = ahead[j] * weights[j] / total
            visits[j] += state[j] * seen
        if derive and lost:
            slopes[low:high] = 0.0
        elif derive:
            gradient[:] = 0.0
            for j in range(low, high):
                share = weights[j] / total
                for k in range(PARAMETERS):
                    slopes[j, k] = d_ahead[j, k] * share
                slopes[j, PARAMETERS - 1] += ahead[j] * d_weights[j] / total
                for k in range(PARAMETERS):
                    gradient[k] += slopes[j, k]
            for j in range(low, high):
                mass = state[j]
                for k in range(PARAMETERS):
                    slopes[j, k] -= mass * gradient[k]
            if seen and not fresh:
                for k in range(PARAMETERS):
                    scores[t, k] = gradient[k]
    cursor[0], cursor[1], cursor[2] = low, high, gap


@jit
def _smooth(y: Array, matrix: Array, noise: float) -> Array:
    """Forward and backward recursions; the state's mean comes from their product."""
    nodes, reach = len(matrix), matrix.shape[1] // 2
    forward, means = np.empty((len(y), nodes)), np.empty(len(y))
    weights, unused, carried = np.zeros(nodes), np.zeros(nodes), np.empty(nodes)
    for backward in (False, True):
        carried[:] = 1.0
        for count in range(len(y)):
            t = len(y) - 1 - count if backward else count
            first, stop = 0, nodes
            if np.isnan(y[t]):
                weights[:] = 1.0
            else:
                first, stop = _emit(y[t], noise, weights, unused)
            total = mass = moment = 0.0
            for j in range(first, stop):
                weights[j] *= carried[j]
                total += abs(weights[j])
                if backward:
                    mass += weights[j] * forward[t, j]
                    moment += weights[j] * forward[t, j] * j
                else:
                    forward[t, j] = carried[j]
            means[t] = moment / mass
            carried[:] = _FLOOR
            for j in range(first, stop):
                for i in range(max(j - reach, 0), min(j + reach + 1, nodes)):
                    chance = matrix[i, j - i + reach] if backward else matrix[j, i - j + reach]
                    carried[i] += weights[j] / total * chance
    return means
