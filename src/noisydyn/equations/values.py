"""Values that users give by name."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array


def by_name(option: str, given: Any, names: Collection[str] | None = None) -> dict[str, Any]:
    """A dict whose keys are among ``names``. None is an empty one."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict from names to values, such as {{'k': 1.0}}.")
    found = {str(name).strip(): value for name, value in (given or {}).items()}
    if names is not None and (unknown := [name for name in found if name not in names]):
        cure = f"Choose from {', '.join(names)}." if names else "Leave it out."
        raise InputError(
            f"{option} names {unknown[0]!r}, which the equations don't have or don't leave open. "
            + cure
        )
    return found


def numbers(option: str, given: Any, names: Collection[str] | None = None) -> dict[str, float]:
    """The same, with a finite number for each name."""
    found = by_name(option, given, names)
    for name, value in found.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{option} gives {name} as {value!r}. Give a finite number.")
    return {name: float(value) for name, value in found.items()}


def noise_levels(noise_std: Any, count: int) -> Array:
    """A level of observation noise for each of ``count`` observables."""
    levels = as_floats(np.atleast_1d(noise_std), "noise_std")
    if levels.shape not in ((1,), (count,)) or not 0 <= levels.min() <= levels.max() < math.inf:
        raise InputError("noise_std must be one number of at least 0, or one for each observable.")
    return np.resize(levels, count)


def check_complete(params: Mapping[str, float], names: Collection[str]) -> None:
    """Refuse ``params`` that lack one of the ``names``."""
    if missing := [name for name in names if name not in params]:
        raise InputError(f"There is no value for {', '.join(missing)}. Give each in params.")
