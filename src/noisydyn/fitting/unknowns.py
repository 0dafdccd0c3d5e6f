"""What a fit of equations estimates: ``guess``, ``fixed`` and ``bounds``, checked."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array
from noisydyn.equations import System
from noisydyn.equations.values import by_name, numbers


class Unknowns(NamedTuple):
    """The free constants. ``start`` is NaN for an initial value that has no guess."""

    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array
    fixed: dict[str, float]

    def values(self, free: Array) -> dict[str, float]:
        """Every constant by name, given the free ones."""
        return dict(zip(self.names, map(float, free), strict=True)) | self.fixed


def with_formulas(system: System | str, fixed: Any) -> tuple[System, dict[str, Any]]:
    """Move what ``fixed`` gives as text, such as ``{"S(0)": "N - I(0)"}``, into the system."""
    system = system if isinstance(system, System) else System(system)
    given = by_name("fixed", fixed)
    formulas = {name: text for name, text in given.items() if isinstance(text, str)}
    by_name("fixed", formulas, system.constants)
    return system.define(formulas), {k: v for k, v in given.items() if k not in formulas}


def unknowns(names: Collection[str], guess: Any, fixed: Any, bounds: Any) -> Unknowns:
    """Sort ``names``, usually ``system.constants``, into free and fixed. ``fixed`` wins."""
    start, held = numbers("guess", guess, names), numbers("fixed", fixed, names)
    limits = {k: checked_limits(k, pair) for k, pair in by_name("bounds", bounds, names).items()}
    free = tuple(name for name in names if name not in held)
    if missing := [name for name in free if name not in start and "(0)" not in name]:
        raise InputError(
            f"There is no value for {', '.join(missing)}. Give a rough one in guess, or a known "
            "one in fixed. If it is no parameter, check its spelling in the equations."
        )
    _check_inside(start | held, limits)
    lower, upper = np.reshape([limits.get(k, (-np.inf, np.inf)) for k in free], (-1, 2)).T.copy()
    return Unknowns(free, np.array([start.get(k, np.nan) for k in free]), lower, upper, held)


def checked_limits(name: str, pair: Any) -> tuple[float, float]:
    """One entry of ``bounds`` as two numbers."""
    if isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2:
        low = -math.inf if pair[0] is None else pair[0]
        high = math.inf if pair[1] is None else pair[1]
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return float(low), float(high)
    raise InputError(
        f"The bounds {pair!r} of {name} can't be used. Give (low, high) with low below high, and "
        "None for an open end. A known value goes in fixed."
    )


def _check_inside(values: Mapping[str, float], limits: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in limits.items():
        if not low <= values.get(name, low) <= high:
            raise InputError(
                f"{name} = {values[name]:g} lies outside its bounds ({low:g}, {high:g}). "
                "Change one of them."
            )
