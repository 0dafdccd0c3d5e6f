"""ExpAR's least squares as a function of gamma: the profile search, and the genetic algorithm."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.maps.kernels import FADED, Form, decay
from noisydyn.maps.record import Record, terms
from noisydyn.maps.regression import GAMMAS

_CHUNK = 128  # samples whose gates stay in the fastest cache
_BITS, _POPULATION, _GENERATIONS, _CROSSOVER = 16, 24, 25, 0.8


class Profile:
    """The residual sum of squares at any gamma, from weighted sums of products of the lags.

    The square of the gate at gamma is the gate at twice that, so a grid needs one sum a point.
    """

    def __init__(self, record: Record, form: Form) -> None:
        self.order, size, first = form.order, form.size - form.order, 0
        self.columns = np.empty((size + 1, len(record.rows)))
        for block in record.blocks(size):
            part, past = self.columns[:, first : first + len(block.rows)], block.past(form.order)
            part[: form.order], part[-1], first = past, block.targets, first + len(block.rows)
            for row in range(form.order, size):  # the extended form's powers of the first lag
                part[row] = part[row - form.order] * past[0]
        self.squares = self.columns[0] ** 2
        _orthonormalize(self.columns, form.order)
        # With few rows the profile is rough, and a narrow gate would fit its samples exactly.
        few = len(record.rows) < max(40 * form.size, 500)
        top, self.octave = (GAMMAS[1] / 8, 2) if few else (GAMMAS[1], 1)
        step = math.log(2) / self.octave
        self.grid = np.arange(math.log(GAMMAS[0]), math.log(top) + step / 2, step)

    def on_grid(self) -> Array:
        """The sums of squares at each log gamma of ``grid``."""
        return _sums_of_squares(self.columns, self.squares, self.order, self.grid, self.octave)

    def minimum(self) -> float:
        """The best gamma. Every dip of the grid that might be the deepest is refined."""
        return math.exp(_deepest(self.columns, self.squares, self.order, self.grid, self.on_grid()))


@jit
def _orthonormalize(columns: Array, order: int) -> None:
    """Gram–Schmidt in place. The targets, the last row, become the residuals of AR."""
    last = len(columns) - 1
    for i in range(len(columns)):
        row, before = columns[i], _dot(columns[i], columns[i])
        for j in range(i if i < last else order):
            shared = _dot(row, columns[j])
            for t in range(len(row)):
                row[t] -= shared * columns[j, t]
        if i < last:
            after = _dot(row, row)
            inverse = 1 / math.sqrt(after) if after > 1e-20 * before else 0.0
            for t in range(len(row)):
                row[t] *= inverse


@jit(_nrt=False, forceinline=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for t in range(len(a)):
        total += a[t] * b[t]
    return total


@jit
def _gated_sums(columns: Array, squares: Array, gammas: Array) -> Array:
    """Σ exp(−gamma·square)·columns[i]·columns[j] for j ≤ i, at an even number of gammas."""
    size = len(columns)
    sums, gates = np.zeros((len(gammas), size, size)), np.zeros((len(gammas), _CHUNK))
    part, product = np.zeros((size, _CHUNK)), np.zeros(_CHUNK)
    for first in range(0, len(squares), _CHUNK):
        near = squares[first : first + _CHUNK]
        for g in range(len(gammas)):
            gamma = gammas[g]
            for t in range(len(near)):
                gates[g, t] = decay(min(gamma * near[t], FADED))
        for i in range(size):
            source = columns[i, first : first + _CHUNK]
            for t in range(len(near)):
                part[i, t] = source[t]
        _accumulate(part, gates, product, -(-len(near) // 32) * 32, len(near), sums)
    return sums


@jit(_nrt=False)
def _accumulate(
    part: Array, gates: Array, product: Array, padded: int, count: int, sums: Array
) -> None:
    for t in range(count, padded):  # zeros up to whole vector registers
        product[t] = 0.0
    for i in range(len(part)):
        for j in range(i + 1):
            for t in range(count):
                product[t] = part[i, t] * part[j, t]
            for g in range(0, len(gates), 2):
                one, two = 0.0, 0.0
                for t in range(padded):
                    one += product[t] * gates[g, t]
                    two += product[t] * gates[g + 1, t]
                sums[g, i, j] += one
                sums[g + 1, i, j] += two


@jit
def _sums_of_squares(columns: Array, squares: Array, order: int, grid: Array, octave: int) -> Array:
    """The residual sum of squares on a grid of log gamma that has ``octave`` points an octave."""
    count, size = len(grid) + octave, len(columns) - 1
    gammas = np.zeros(count + count % 2)
    for g in range(count):
        gammas[g] = math.exp(grid[g]) if g < len(grid) else 2 * gammas[g - octave]
    sums, total = _gated_sums(columns, squares, gammas), _dot(columns[size], columns[size])
    results, root = np.empty(len(grid)), np.zeros((size + 1, size + 1))
    for g in range(len(grid)):
        once, twice = sums[g], sums[g + octave]
        for i in range(size):
            for j in range(i):
                once[j, i] = once[i, j]
        # Cholesky's factor of the gated terms, less what the plain lags explain of them.
        results[g] = total
        for j in range(size):
            for i in range(j, size + 1):
                rest = twice[i, j] if i < size else once[i, j]
                for k in range(order if i < size else 0):
                    rest -= once[i, k] * once[j, k]
                for k in range(j):
                    rest -= root[i, k] * root[j, k]
                if i == j:
                    root[j, j] = 1 / math.sqrt(rest) if rest > 1e-12 * twice[j, j] else 0.0
                else:
                    root[i, j] = rest * root[j, j]
            results[g] -= root[size, j] ** 2
    return results


@jit
def _deepest(columns: Array, squares: Array, order: int, grid: Array, sums: Array) -> float:
    lowest = sums[0]
    for g in range(len(grid)):
        lowest = min(lowest, sums[g])
    best, where = math.inf, grid[0]
    for g in range(len(grid)):
        left, right = sums[max(g - 1, 0)], sums[min(g + 1, len(grid) - 1)]
        if sums[g] <= min(left, right) and sums[g] - lowest <= (max(left, right) - sums[g]) / 2:
            bottom, x = _refine(columns, squares, order, grid, sums, g)
            if bottom < best:
                best, where = bottom, x
    return where


@jit
def _refine(
    columns: Array, squares: Array, order: int, grid: Array, sums: Array, dip: int
) -> tuple[float, float]:
    """The sum of squares and log gamma at the bottom of a dip, by parabolas inside a bracket."""
    left, right = max(dip - 1, 0), min(dip + 1, len(grid) - 1)
    a, b, c, fa, fb, fc = grid[left], grid[dip], grid[right], sums[left], sums[dip], sums[right]
    point = np.empty(1)
    for _ in range(12):
        p, q = (b - a) * (fb - fc), (b - c) * (fb - fa)
        x = b - ((b - a) * p - (b - c) * q) / (2 * (p - q))
        if b in (a, c):  # at the grid's end: does the sum fall inwards?
            x = b + (a + c - 2 * b) / 16
        if not (a < x < c and abs(x - b) > 2e-4):
            break
        point[0] = x
        fx = _sums_of_squares(columns, squares, order, point, 1)[0]
        if fx < fb:
            a, fa, c, fc = (b, fb, c, fc) if x > b else (a, fa, b, fb)
            b, fb = x, fx
        elif b in (a, c):
            break
        else:
            a, fa, c, fc = (a, fa, x, fx) if x > b else (x, fx, c, fc)
    return fb, b


def genetic_search(record: Record, form: Form, low: float, high: float, seed: int) -> float:
    """Balli and Palaniappan's gamma: a binary genetic algorithm on log gamma from low to high.

    It has tournaments of two, one-point crossover, bit flips and one elite, on Gray codes.
    """
    rng, known = np.random.default_rng(seed), dict[int, float]()

    def gamma(code: int) -> float:
        for shift in (1, 2, 4, 8):
            code ^= code >> shift
        return math.exp(low + (high - low) * code / (2**_BITS - 1))

    def misfit(code: int) -> float:
        if code not in known:
            known[code] = recursive_triangle(record, form, gamma(code))[-1, -1]
        return known[code]

    codes = rng.integers(2**_BITS, size=_POPULATION)
    for _ in range(_GENERATIONS):
        ranked = np.array(sorted(codes.tolist(), key=misfit))
        mothers, fathers = ranked[rng.integers(_POPULATION, size=(2, 2, _POPULATION)).min(0)]
        tails = (2 ** rng.integers(1, _BITS, _POPULATION) - 1) * (
            rng.random(_POPULATION) < _CROSSOVER
        )
        flips = (rng.random((_POPULATION, _BITS)) < 1 / _BITS) @ 2 ** np.arange(_BITS)
        codes = (mothers & ~tails | fathers & tails) ^ flips
        codes[0] = ranked[0]
    return gamma(min(codes.tolist(), key=misfit))


def recursive_triangle(record: Record, form: Form, gamma: float) -> Array:
    """Recursive least squares, in the square-root form that needs no prior. As ``triangle``."""
    factor = np.zeros((form.size + 1, form.size + 1))
    for block in record.blocks(form.size):
        columns = terms(form, block.past(form.order), gamma)
        _rotate_in(factor, np.column_stack([columns.T, block.targets]).copy())
    return factor


@jit(_nrt=False)
def _rotate_in(factor: Array, samples: Array) -> None:
    for t in range(len(samples)):
        for i in range(len(factor)):
            row, sample = factor[i, i:], samples[t, i:]
            length = math.sqrt(row[0] ** 2 + sample[0] ** 2)
            if length > 0:
                cos, sin = row[0] / length, sample[0] / length
                for j in range(len(row)):
                    row[j], sample[j] = (
                        cos * row[j] + sin * sample[j],
                        cos * sample[j] - sin * row[j],
                    )
