"""Balli and Palaniappan's estimator of ExpAR: a genetic algorithm with recursive least squares."""

import math

import numpy as np

from noisydyn.core.jit import jit
from noisydyn.core.types import Array
from noisydyn.maps.kernels import Form
from noisydyn.maps.record import Record, terms

_BITS, _POPULATION, _GENERATIONS, _CROSSOVER = 16, 24, 25, 0.8


def genetic_search(record: Record, form: Form, low: float, high: float, seed: int) -> float:
    """The best gamma by a binary genetic algorithm on log gamma from low to high.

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
