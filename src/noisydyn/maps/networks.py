"""Radial basis functions and sigmoids: a linear map plus units that are added one at a time."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from noisydyn.core.errors import InputError, check_choice, check_positive
from noisydyn.core.types import Array
from noisydyn.fitting.optimize import Score, maximize
from noisydyn.maps import monomials
from noisydyn.maps.basis import Basis
from noisydyn.maps.kernels import RBF, SIGMOID, Form
from noisydyn.maps.model import numbers
from noisydyn.maps.parametric import ParametricMap
from noisydyn.maps.record import terms
from noisydyn.maps.regression import Estimate, forward, regress

MOST_UNITS = 200
_KINDS = {"rbf": RBF, "sigmoid": SIGMOID}
_SAMPLE, _POOL = 3000, 100  # the rows on which units are placed, and the places that are tried
_ROWS_A_PARAMETER = 10  # limits the units that are added unasked
_BROAD, _NARROW = 4.0, 1.0  # the two breadths of units, in standard deviations
_WIDTHS = np.array([0.35, 0.7, 1.4])  # of radial functions, in breadths
_FORCED = -1e9  # a penalty at which every term is taken


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworkMap(ParametricMap):
    """z(t) = weights · (1, the lags, the units), for z = (x − center) / scale.

    A row of ``units`` holds a vector v and a number b. With the lags as a vector p, the unit is
    exp(−b·|p − v|²) for the basis "rbf", and tanh(v·p + b) for "sigmoid".
    """

    basis: str
    units: Array
    weights: Array
    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("basis", self.basis, _KINDS)
        check_positive("scale", self.scale)
        units = numbers("units", self.units, (-1, -1))
        if units.shape[1] < 2 or (self.basis == "rbf" and (units[:, -1] < 0).any()):
            raise InputError("Give each unit a vector and a number, which for rbf is positive.")
        object.__setattr__(self, "units", units)
        object.__setattr__(self, "weights", numbers("weights", self.weights, (sum(units.shape),)))

    @property
    def size(self) -> int:
        """The number of units."""
        return len(self.units)

    @property
    def _frame(self) -> tuple[float, float]:
        return self.center, self.scale

    @cached_property
    def _terms(self) -> tuple[Form, Array, float]:
        return _form(self.basis, self.units), self.weights, 0.0


@dataclass
class Network(Basis):
    """The units' shapes come from least squares, and stay fixed in a noise-aware fit."""

    usual: ClassVar[int]  # the most units that are added unasked
    slices = False  # the fixed shapes cost more accuracy than one Gaussian does
    excerpt = 8000  # their filter is the costliest, and their units come from fewer rows anyway

    @staticmethod
    def demand(order: int, degree: int | None, size: int | None) -> int:
        return 1 + order + (size or 0)

    @abstractmethod
    def _place(
        self, past: Array, targets: Array, breadth: float, rng: np.random.Generator
    ) -> tuple[Array, int]:
        """The units, and the number of parameters that their shapes count as."""

    def regress(self, order: int) -> Estimate:
        return self.ladder(order)[-1]

    def ladder(self, order: int) -> list[Estimate]:
        # Narrow units follow the kinks that noise puts in a regression, so broad ones come first.
        broad, narrow = (self._fitted(order, breadth) for breadth in (_BROAD, _NARROW))
        return [broad, narrow] if self.cost(narrow) < self.cost(broad) else [broad]

    def _fitted(self, order: int, breadth: float) -> Estimate:
        sample, rng = self.record.thinned(_SAMPLE), np.random.default_rng(self.seed)
        units, shapes = self._place(sample.past(order), sample.targets, breadth, rng)
        return self.pruned(replace(regress(self.record, _form(self.name, units)), shapes=shapes))

    def build(self, estimate: Estimate, mean: float, scale: float, **common: Any) -> NetworkMap:
        form, linear = estimate.form, np.arange(estimate.form.size) <= estimate.form.order
        weights = (estimate.weights * estimate.kept)[estimate.kept | linear]
        units = form.table[estimate.kept[~linear]]
        return NetworkMap(
            basis=self.name, units=units, weights=weights, center=mean, scale=scale, **common
        )

    def parameters(self, estimate: Estimate, mean: float, scale: float) -> dict[str, Any]:
        order, size, kept = estimate.form.order, estimate.form.size, estimate.kept
        names = [monomials.name(each, self.record.delay) for each in monomials.graded(order, 1)]
        names += [f"{self.name}_{k}" for k in kept[1 + order :].cumsum()]
        functionals = scale * np.eye(size)
        functionals[1 : 1 + order] /= scale
        functionals[0, 1 : 1 + order] = -mean
        values, errors = functionals @ estimate.weights, estimate.errors_of(functionals)
        values[0] += mean
        return {names[k]: (values[k], errors[k]) for k in range(size) if kept[k] or k == 0}

    def _most(self, count: int, each: int) -> int:
        return self.size or min(self.usual, count // (_ROWS_A_PARAMETER * each))


class RadialFunctions(Network):
    """Gaussians of several widths around points of the data, picked by forward selection."""

    name, usual = "rbf", 30

    def _place(
        self, past: Array, targets: Array, breadth: float, rng: np.random.Generator
    ) -> tuple[Array, int]:
        (order, count), widths = past.shape, breadth * _WIDTHS
        centres = past.T[rng.choice(count, min(count, max(_POOL, self.size or 0)), replace=False)]
        pool = np.vstack(
            [np.c_[centres, np.full(len(centres), 0.5 / order / w**2)] for w in widths]
        )
        penalty = _FORCED if self.size else self.penalty(count) + 2 * math.log(len(pool))
        most = 1 + order + self._most(count, 1)
        columns = terms(_form(self.name, pool), past)
        picks = forward(columns, targets, count, penalty, list(range(1 + order)), most)[1 + order :]
        return pool[np.array(picks, dtype=int) - 1 - order], len(picks)


class Sigmoids(Network):
    """Each new unit is the best of many random ones. Then all are tuned together."""

    name, usual = "sigmoid", 10

    def _place(
        self, past: Array, targets: Array, breadth: float, rng: np.random.Generator
    ) -> tuple[Array, int]:
        order, count = past.shape
        slopes = rng.standard_normal((_POOL, order)) * rng.uniform(0.3, 2, (_POOL, 1))
        slopes = slopes / breadth / math.sqrt(order)
        pool = np.c_[slopes, -(slopes * past.T[rng.choice(count, _POOL)]).sum(1)]
        price = (order + 2) * self.penalty(count)
        units = pool[:0]
        tried = [(_misfit(units, past, targets)[0], units)]
        for size in range(1, 1 + self._most(count, order + 2)):
            both, known = np.vstack([units, pool]), list(range(order + size))
            picks = forward(
                terms(_form(self.name, both), past), targets, count, _FORCED, known, len(known) + 1
            )
            if len(picks) == len(known):
                break
            units = _tuned(np.vstack([units, both[picks[-1] - 1 - order]]), past, targets, breadth)
            tried.append((_misfit(units, past, targets)[0] + price * size, units))
            costs = [cost for cost, _ in tried]
            if not self.size and min(costs[-2:]) > min(costs):
                break
        best = units if self.size else min(tried, key=lambda each: each[0])[1]
        return best, best.size


def _form(basis: str, units: Array) -> Form:
    return Form(_KINDS[basis], units.shape[1] - 1, sum(units.shape), np.ascontiguousarray(units))


def _misfit(units: Array, past: Array, targets: Array) -> tuple[float, Array, Array]:
    """Minus twice the log-likelihood at the best weights, and its Gauss–Newton gradient and
    information in the units' shapes (variable projection)."""
    columns = terms(_form("sigmoid", units), past)
    # Broad units are nearly linear, and a slight ridge keeps their weights from following rounding.
    gram = columns @ columns.T
    inverse = np.linalg.inv(gram + 1e-7 * np.diag(gram.diagonal()))
    weights = inverse @ (columns @ targets)
    errors = targets - weights @ columns
    variance, first = max(float(errors @ errors) / len(errors), 1e-16), 1 + len(past)
    steepness = weights[first:, None] * (1 - columns[first:] ** 2)
    slopes = (steepness[:, None] * np.vstack([past, columns[:1]])).reshape(-1, len(errors))
    slopes -= slopes @ columns.T @ inverse @ columns
    return (
        len(errors) * math.log(variance),
        slopes @ errors / variance,
        slopes @ slopes.T / variance,
    )


def _tuned(units: Array, past: Array, targets: Array, breadth: float) -> Array:
    """Better shapes. A prior keeps a sigmoid from turning into a step."""
    prior = breadth**6 / 4

    def score(x: Array) -> Score:
        misfit, gradient, information = _misfit(x.reshape(units.shape), past, targets)
        return (
            -(misfit + prior * float(x @ x)) / 2,
            gradient - prior * x,
            information + prior * np.eye(len(x)),
        )

    return maximize(score, units.ravel(), iterations=15, tolerance=0.5).x.reshape(units.shape)
