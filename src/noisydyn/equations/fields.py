"""A system's expressions at given states, in NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.types import Array, Data
from noisydyn.equations import trees
from noisydyn.equations.system import System


def evaluate(
    system: System, parts: Sequence[trees.Tree], values: Mapping[str, float], states: Array, t: Any
) -> Array:
    """Some of the system's expressions, a row each, at ``states``, which has a row per state."""
    known = {**values, **dict(zip(system.states, states, strict=True)), trees.TIME: t}
    return np.array([np.broadcast_to(trees.evaluate(p, known), states.shape[1:]) for p in parts])


def at_points(
    system: System, parts: Sequence[trees.Tree], values: Mapping[str, float], x: Data, t: float
) -> Array:
    """An expression for each state, at a user's points and in their shape.

    The last axis of ``x`` holds the states, if there are several.
    """
    points, count = as_floats(np.atleast_1d(x), "x"), len(system.states)
    if count == 1:
        return evaluate(system, parts, values, points[None], t).reshape(np.shape(x))
    if points.shape[-1] != count:
        raise InputError(f"x needs a value for each of {', '.join(system.states)}.")
    return np.moveaxis(evaluate(system, parts, values, np.moveaxis(points, -1, 0), t), 0, -1)
