"""The algebra of monomials. One is a sorted tuple of its factors' lags: (0, 0, 1) is x₁²·x₂."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from noisydyn.core.types import Array
from noisydyn.maps.kernels import POLYNOMIAL, Form

Monomial = tuple[int, ...]

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def graded(order: int, degree: int) -> list[Monomial]:
    """All monomials of ``order`` lags up to ``degree``, the lowest degree first."""
    lags = range(order)
    return [each for d in range(degree + 1) for each in combinations_with_replacement(lags, d)]


def reach(monomial: Monomial) -> int:
    """The lowest order of a map that has this term."""
    return monomial[-1] + 1 if monomial else 1


@lru_cache(4096)
def divisors(monomial: Monomial) -> dict[Monomial, int]:
    """The monomials that appear when this one's variables are shifted, and how often each does."""
    return Counter(
        part for size in range(len(monomial) + 1) for part in combinations(monomial, size)
    )


def closure(monomials: Iterable[Monomial]) -> list[Monomial]:
    """The monomials with all their divisors. Their span is the same about any origin."""
    return sorted({()}.union(*map(divisors, monomials)), key=lambda each: (len(each), each))


def as_form(closed: Sequence[Monomial], order: int) -> Form:
    """A closure as the kernels take it."""
    index = {each: k for k, each in enumerate(closed)}
    table = [(index[each[:-1]], each[-1]) if each else (0, 0) for each in closed]
    return Form(POLYNOMIAL, order, len(closed), np.array(table, dtype=float))


def of_form(form: Form) -> list[Monomial]:
    """The inverse of ``as_form``."""
    closed: list[Monomial] = [()]
    for parent, lag in form.table[1:].astype(int).tolist():
        closed.append((*closed[parent], lag))
    return closed


def shift_matrix(closed: Sequence[Monomial], shift: float) -> Array:
    """Takes a polynomial's coefficients in z to those in z + ``shift``."""
    index = {each: k for k, each in enumerate(closed)}
    if not shift:
        return np.eye(len(closed))
    matrix = np.zeros((len(closed), len(closed)))
    for column, whole in enumerate(closed):
        for part, ways in divisors(whole).items():
            matrix[index[part], column] = ways * (-shift) ** (len(whole) - len(part))
    return matrix


def name(monomial: Monomial, delay: int) -> str:
    """As in x(t-1)^2*x(t-2): a key that can be typed."""
    factors = [
        f"x(t-{(lag + 1) * delay})" + (f"^{power}" if power > 1 else "")
        for lag, power in Counter(monomial).items()
    ]
    return "*".join(factors) or "1"


def typeset(key: str) -> str:
    """A ``name`` as it is printed: x(t−1)²·x(t−2)."""
    factors = (factor.partition("^") for factor in key.replace("-", "−").split("*"))
    return "·".join(base + power.translate(_SUPERSCRIPTS) for base, _, power in factors)
