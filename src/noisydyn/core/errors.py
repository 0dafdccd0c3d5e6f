"""The error that bad input raises, and the checks that options share."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The input can't be used. The message names the cause and the cure."""


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown. Choose from {', '.join(choices)}.")
    return value


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return ``value`` if it is a whole number from ``low`` to ``high``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name}={value!r} can't be used. Give a whole number {span}.")
    return int(value)


def check_positive(name: str, value: Any) -> float:
    """Return ``value`` if it is a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}={value!r} can't be used. Give a finite number above zero.")
    return float(value)


def check_seed(seed: Any) -> int:
    """Return ``seed`` if it can start a random generator."""
    return check_count("seed", seed, low=0)
