"""ExpAR's least squares as a function of gamma, and the search along it."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.maps.kernels import FADED, Form, decay
from noisydyn.maps.record import Record
from noisydyn.maps.regression import GAMMAS

_CHUNK = 128  # samples whose gates stay in the fastest cache
_PARABOLAS, _CLOSE = 12, 2e-4  # the most steps towards a dip's bottom, and the least in log gamma

_Point = tuple[float, float]  # log gamma and the sum of squares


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
        self.total = float(self.columns[-1] @ self.columns[-1])
        rows = len(self.grid) + self.octave + 2  # an even number of gammas, and a row to work in
        self.sums, self.gates = np.zeros((rows, size + 1, size + 1)), np.zeros((rows, _CHUNK))

    def on_grid(self) -> Array:
        """The sums of squares at each log gamma of ``grid``."""
        return self._at(self.grid, self.octave)

    def minimum(self) -> float:
        """The best gamma. Every dip of the grid that might be the deepest is refined."""
        grid, sums = self.grid.tolist(), self.on_grid().tolist()
        lowest, last, bottoms = min(sums), len(sums) - 1, []
        for dip, (left, here, right) in enumerate(
            zip(sums[:1] + sums, sums, sums[1:] + sums[-1:], strict=False)
        ):
            if left >= here <= right and here - lowest <= (max(left, right) - here) / 2:
                around = max(dip - 1, 0), dip, min(dip + 1, last)
                bottoms.append(self._bottom(*((grid[k], sums[k]) for k in around)))
        return math.exp(min(bottoms, default=(0, grid[0]))[1])

    def _at(self, grid: Array, octave: int) -> Array:
        results = np.empty(len(grid))
        _gated_sums(self.columns, self.squares, grid, octave, self.sums, self.gates)
        _residual_squares(self.sums, self.order, octave, self.total, results)
        return results

    def _bottom(self, left: _Point, middle: _Point, right: _Point) -> tuple[float, float]:
        """The sum of squares and log gamma at a dip's bottom, by parabolas inside a bracket."""
        (a, fa), (b, fb), (c, fc), point = left, middle, right, np.empty(1)
        for _ in range(_PARABOLAS):
            p, q = (b - a) * (fb - fc), (b - c) * (fb - fa)
            if b in (a, c):  # at the grid's end: does the sum fall inwards?
                x = b + (a + c - 2 * b) / 16
            else:
                x = b - ((b - a) * p - (b - c) * q) / (2 * (p - q) or math.inf)
            if not (a < x < c and abs(x - b) > _CLOSE):
                break
            point[0] = x
            if (fx := self._at(point, 1).item()) < fb:
                a, fa, c, fc = (b, fb, c, fc) if x > b else (a, fa, b, fb)
                b, fb = x, fx
            elif b in (a, c):
                break
            else:
                a, fa, c, fc = (a, fa, x, fx) if x > b else (x, fx, c, fc)
        return fb, b


@jit(_nrt=False)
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


@jit(_nrt=False)
def _gated_sums(
    columns: Array, squares: Array, grid: Array, octave: int, sums: Array, gates: Array
) -> None:
    """Σ exp(−gamma·square)·columns[i]·columns[j] for j ≤ i, on the grid and an octave beyond it."""
    count, product = len(grid) + octave, gates[-1]
    for first in range(0, len(squares), _CHUNK):
        near = squares[first : first + _CHUNK]
        for g in range(count):
            gamma = math.exp(grid[g]) if g < len(grid) else 2 * math.exp(grid[g - octave])
            for t in range(len(near)):
                gates[g, t] = decay(min(gamma * near[t], FADED))
        padded = -(-len(near) // 32) * 32
        for t in range(len(near), padded):  # zeros up to whole vector registers
            product[t] = 0.0
        for i in range(len(columns)):
            for j in range(i + 1):
                left, right = columns[i, first:], columns[j, first:]
                for t in range(len(near)):
                    product[t] = left[t] * right[t]
                for g in range(0, count, 2):
                    one, two = (sums[g, i, j], sums[g + 1, i, j]) if first else (0.0, 0.0)
                    for t in range(padded):
                        one += product[t] * gates[g, t]
                        two += product[t] * gates[g + 1, t]
                    sums[g, i, j], sums[g + 1, i, j] = one, two


@jit(_nrt=False)
def _residual_squares(sums: Array, order: int, octave: int, total: float, results: Array) -> None:
    """By Cholesky's factor of the gated terms, less what the plain lags explain of them."""
    size, root = sums.shape[1] - 1, sums[-1]
    for g in range(len(results)):
        once, twice = sums[g], sums[g + octave]
        for i in range(size):
            for j in range(i):
                once[j, i] = once[i, j]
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
