"""Polynomial maps: terms chosen in a data-orthogonal basis, and written as plain monomials."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.types import Array
from noisydyn.maps import monomials
from noisydyn.maps.basis import Basis
from noisydyn.maps.kernels import Form
from noisydyn.maps.model import numbers
from noisydyn.maps.monomials import Monomial
from noisydyn.maps.parametric import ParametricMap
from noisydyn.maps.record import Record
from noisydyn.maps.regression import Estimate, forward, prune, regress, solve, triangle

HIGHEST_DEGREE = 12
_USUAL_DEGREE, _MOST_CANDIDATES = 4, 500  # how far the search goes by itself
_NEAR = 10  # standard deviations


@dataclass(frozen=True, kw_only=True, eq=False)
class PolynomialMap(ParametricMap):
    """z(t) = Σₖ coefficients[k] · Πᵢ z(t − (i+1)·delay)^powers[k, i], z = (x − center) / scale."""

    powers: np.ndarray
    coefficients: Array
    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("scale", self.scale)
        powers = numbers("powers", self.powers, (-1, -1))
        if (
            not powers.shape[1]
            or (powers % 1).any()
            or (powers < 0).any()
            or (powers.sum(1) > HIGHEST_DEGREE).any()
        ):
            raise InputError(f"Give whole powers from 0, of degree at most {HIGHEST_DEGREE} a row.")
        object.__setattr__(self, "powers", powers.astype(int))
        object.__setattr__(
            self, "coefficients", numbers("coefficients", self.coefficients, powers.shape[:1])
        )

    @property
    def degree(self) -> int:
        """The highest degree of a term."""
        return int(self.powers.sum(1).max(initial=0))

    @property
    def terms(self) -> dict[str, float]:
        """The coefficients of the monomials in the data's own units, as in {"x(t-1)^2": -1.4}."""
        form, weights, _ = self._terms
        closed = monomials.of_form(form)
        values = _shifted(closed, weights, self.center / self.scale) * _units(closed, self.scale)
        return {
            monomials.name(k, self.delay): v
            for k, v in zip(closed, values.tolist(), strict=True)
            if v
        }

    @property
    def equation(self) -> str:
        """The map as text, with enough digits for terms that nearly cancel."""
        low, high = self.limits or (-1.0, 1.0)
        offset = abs(low + high) / (high - low)
        digits = min(4 + int(self.degree * math.log10(max(offset / 2, 1))), 16)
        parts = [
            f" {'−' if value < 0 else '+'} {abs(value):.{digits}g}"
            + ("" if key == "1" else "·" + monomials.typeset(key))
            for key, value in self.terms.items()
        ]
        text = "".join(parts) or " + 0"
        return "x(t) = " + ("−" if text[1] == "−" else "") + text[3:]

    @property
    def _frame(self) -> tuple[float, float]:
        return self.center, self.scale

    @cached_property
    def _terms(self) -> tuple[Form, Array, float]:
        order = self.powers.shape[1]
        given = [tuple(np.repeat(np.arange(order), row).tolist()) for row in self.powers]
        closed = monomials.closure(given)
        weights = np.zeros(len(closed))
        for monomial, value in zip(given, self.coefficients, strict=True):
            weights[closed.index(monomial)] += value
        return monomials.as_form(closed, order), weights, 0.0


@dataclass
class Polynomials(Basis):
    """Terms enter one at a time, each orthogonal to those before it, and leave when not needed."""

    name = "polynomial"

    @staticmethod
    def demand(order: int, degree: int | None, size: int | None) -> int:
        return math.comb(order + (degree or 1), order)

    def regress(self, order: int) -> Estimate:
        return self.ladder(order)[-1]

    def ladder(self, order: int) -> list[Estimate]:
        candidates, factor = self._compressed
        count, top = len(self.record.rows), self._top_degree(order)
        degrees, reaches = self._shapes
        found: list[Estimate] = []
        for degree in range(1 if self.prune or not self.degree else top, top + 1):
            pool = np.flatnonzero((degrees <= degree) & (reaches <= order)).tolist()
            chosen = pool
            if self.prune:
                penalty = self._term_penalty(count, order, degree)
                picks = forward(
                    factor.T[pool], factor[:, -1], count, penalty, [0], min(len(pool), count // 2)
                )
                chosen = [pool[k] for k in picks]
            closed = monomials.closure(candidates[k] for k in chosen)
            columns = np.array([self._index[each] for each in closed])
            form, kept = monomials.as_form(closed, order), np.isin(columns, chosen)
            estimate = self.pruned(solve(form, factor[:, [*columns, -1]], count, kept))
            if not found or self.cost(estimate) < self.cost(found[-1]) - 1e-3:
                found.append(estimate)
        return found[1:] or found  # pruning finds the way back to a linear map

    def trimmed(self, estimate: Estimate) -> Estimate:
        closed = monomials.of_form(estimate.form)
        needed = monomials.closure(compress(closed, estimate.kept))
        order, rows = max(map(monomials.reach, needed)), [*map(closed.index, needed)]
        parts = {name: getattr(estimate, name)[rows] for name in ("span", "kept")}
        base = np.broadcast_to(estimate.base, len(closed))[rows]
        return replace(estimate, form=monomials.as_form(needed, order), base=base, **parts)

    def enlarged(self, estimate: Estimate) -> Estimate | None:
        if not self.prune:
            return None
        closed = monomials.of_form(estimate.form)
        used = monomials.closure(compress(closed, estimate.kept))
        order, last = min(max(map(monomials.reach, used)) + 1, self.order), used[-1]
        highest = last + last[-1:] * (self._top_degree(order) - len(last))
        larger = monomials.closure([*used, highest, *monomials.graded(order, 1)])
        weights = dict(zip(closed, estimate.weights, strict=True))
        plain = regress(self.record, monomials.as_form(larger, max(order, estimate.form.order)))
        base = np.array([weights.get(each, 0.0) for each in larger])
        return replace(estimate.restarted(plain), form=plain.form, base=base)

    def price(self, estimate: Estimate) -> float:
        penalty = self.penalty(estimate.observations)
        extra = (self._term_penalties(estimate) - penalty)[estimate.kept].sum()
        # Under noise x(t−3) can pass for x(t−2), so a lag that is skipped is paid for too.
        lags = set().union(*compress(monomials.of_form(estimate.form), estimate.kept))
        skipped = max(lags, default=-1) + 1 - len(lags)
        return super().price(estimate) + (extra + penalty * skipped) * self.prune

    def pruned(self, estimate: Estimate, shift: float | None = None) -> Estimate:
        if not self.prune:
            return estimate
        closed = monomials.of_form(estimate.form)
        shift = shift if shift and _near(shift) else 0.0
        functionals = monomials.shift_matrix(closed, shift)
        return prune(estimate, functionals, self._term_penalties(estimate), shift)

    def whole(self, record: Record, estimate: Estimate, shift: float) -> Estimate:
        closed = monomials.of_form(estimate.form)
        # About another origin a term brings its divisors along.
        needed = set(compress(closed, estimate.kept))
        needed = set(monomials.closure(needed)) if _near(shift) else needed
        return regress(record, estimate.form, kept=np.array([each in needed for each in closed]))

    def build(self, estimate: Estimate, mean: float, scale: float, **common: Any) -> PolynomialMap:
        closed, weights = monomials.of_form(estimate.form), estimate.weights
        if _near(mean / scale):
            weights, mean = _shifted(closed, weights, mean / scale), 0.0
        powers = np.array([np.bincount(each, minlength=estimate.form.order) for each in closed])
        kept = estimate.kept
        return PolynomialMap(
            powers=powers[kept], coefficients=weights[kept], center=mean, scale=scale, **common
        )

    def parameters(self, estimate: Estimate, mean: float, scale: float) -> dict[str, Any]:
        closed, delay = monomials.of_form(estimate.form), self.record.delay
        functionals = monomials.shift_matrix(closed, mean / scale)
        errors = estimate.errors_of(functionals) * _units(closed, scale)
        stderr = {monomials.name(each, delay): e for each, e in zip(closed, errors, strict=True)}
        model = self.build(estimate, mean, scale, delay=delay)
        return {key: (value, stderr[key]) for key, value in model.terms.items()}

    def _top_degree(self, order: int) -> int:
        most = min(len(self.record.rows) // 5, _MOST_CANDIDATES)
        fitting = [d for d in range(2, _USUAL_DEGREE + 1) if math.comb(order + d, d) <= most]
        return self.degree or max(fitting, default=1)

    def _term_penalty(self, count: int, order: int, degree: int) -> float:
        """The extended BIC's price: it adds that of picking one among so many candidates."""
        candidates = math.comb(order + degree, order)
        picking = 2 * self.overlap * math.log(candidates) if self.criterion == "bic" else 0.0
        return self.penalty(count) + picking

    def _term_penalties(self, estimate: Estimate) -> Array:
        shapes = [(monomials.reach(each), len(each)) for each in monomials.of_form(estimate.form)]
        prices = {each: self._term_penalty(estimate.observations, *each) for each in set(shapes)}
        return np.array([prices[each] for each in shapes])

    @cached_property
    def _compressed(self) -> tuple[list[Monomial], Array]:
        orders = range(1, self.order + 1)
        every = {each for k in orders for each in monomials.graded(k, self._top_degree(k))}
        candidates = sorted(every, key=lambda each: (len(each), each))
        return candidates, triangle(self.record, monomials.as_form(candidates, self.order))

    @cached_property
    def _shapes(self) -> np.ndarray:
        """Each candidate's degree and reach."""
        return np.transpose([(len(each), monomials.reach(each)) for each in self._compressed[0]])

    @cached_property
    def _index(self) -> dict[Monomial, int]:
        return {each: k for k, each in enumerate(self._compressed[0])}


def orthogonal_terms(record: Record, order: int, degree: int) -> dict[str, tuple[float, float]]:
    """Forsythe's polynomials by their leading monomial: coefficient and standard error.

    Each has mean square 1 over the data and is orthogonal to those before it.
    """
    graded, count = monomials.graded(order, degree), len(record.rows)
    form = monomials.as_form(graded, order)
    full = regress(record, form)
    signs = np.sign(full.span[full.kept].diagonal())
    unit = math.sqrt(full.process / (count - len(full.coordinates)))
    names = [
        monomials.name(each, record.delay)
        for each, kept in zip(graded, full.kept, strict=True)
        if kept
    ]
    return {key: (t * unit, unit) for key, t in zip(names, signs * full.coordinates, strict=True)}


def _near(shift: float) -> bool:
    """Whether zero is close enough to the data for monomials about it to be told apart."""
    return abs(shift) <= _NEAR


def _shifted(closed: list[Monomial], weights: Array, shift: float) -> Array:
    """The weights of the same map for z + ``shift``, which moves its value as well as its lags."""
    return monomials.shift_matrix(closed, shift) @ weights + shift * (np.arange(len(closed)) == 0)


def _units(closed: list[Monomial], scale: float) -> Array:
    with np.errstate(over="ignore"):
        return scale ** (1.0 - np.array([len(each) for each in closed]))
