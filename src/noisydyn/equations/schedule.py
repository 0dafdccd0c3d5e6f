"""The times at which the integrator stops, and what happens at each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Mask
from noisydyn.equations import trees
from noisydyn.equations.clock import as_times
from noisydyn.equations.system import System
from noisydyn.equations.trees import TIME
from noisydyn.equations.values import by_name


class Schedule(NamedTuple):
    """Arrays with a row for each stop. No step of the integrator crosses one."""

    times: Array
    inputs: Array  # (stops, inputs, 2): each input's value, and its slope up to the next stop
    doses: Array  # (stops, states), added on arrival
    resets: Mask  # (stops, states): the accumulators that start again on leaving
    margin: float  # how far the time that equations see keeps from a stop, so that step() is exact


def checked_inputs(system: System, inputs: Any, times: Array, origin: Any = None) -> dict[str, Any]:
    """Each input as (times, values) in order of time. Bare values belong to ``times``."""
    given = by_name("inputs", inputs, system.inputs)
    if missing := [name for name in system.inputs if name not in given]:
        raise InputError(
            f"The input {missing[0]} has no data. Give inputs={{{missing[0]!r}: (times, values)}}."
        )
    return {name: _checked_input(name, given[name], times, origin) for name in system.inputs}


def _checked_input(name: str, given: Any, times: Array, origin: Any) -> tuple[Array, Array]:
    if isinstance(given, Signal) and given.time_unit != "sample":
        given = (given.times, given.values)
    if isinstance(given, list | tuple) and len(given) == 2 and np.ndim(given[0]) == 1:
        times, given = as_times(given[0], origin, f"The times of {name}"), given[1]
    values = as_floats(np.full(len(times), given) if np.isscalar(given) else given, f"Input {name}")
    known = ~np.isnan(values)
    if values.shape != times.shape or np.isinf(values).any() or not known.any():
        raise InputError(
            f"The input {name} doesn't have a finite value for each of its {len(times)} times. "
            "Give (times, values), or a value for each row of the data."
        )
    order = np.argsort(times[known], kind="stable")
    return times[known][order], values[known][order]


def checked_doses(system: System, doses: Any, origin: Any = None) -> dict[str, Array]:
    """Each state's doses as rows of (time, amount)."""
    checked = {}
    for state, given in by_name("doses", doses, system.states).items():
        try:
            pairs = list(given.items() if isinstance(given, Mapping) else given)
            when, amounts = zip(*pairs, strict=True) if pairs else ((), ())
        except (TypeError, ValueError):
            raise InputError(
                f"The doses of {state} can't be read. Give a list of (time, amount) pairs."
            ) from None
        if pairs:
            columns = as_times(when, origin, "Dose times"), as_times(amounts, None, "Dose amounts")
            checked[state] = np.column_stack(columns)
    return checked


def default_start(system: System, times: Array) -> float:
    """The first time, or one interval before it if the first count needs room to accumulate."""
    first = float(times.min())
    later = times[times > first] if system.accumulators else times[:0]
    return first - float(later.min() - first) if len(later) else first


def schedule(
    system: System,
    t0: float,
    clocks: Sequence[Array],
    values: Mapping[str, float],
    inputs: Mapping[str, Any],
    doses: Mapping[str, Array],
    further: Array | None = None,
) -> Schedule:
    """Stops at ``t0``, at each observable's sample times, at ``further`` ones and at all events."""
    distinct = {id(each): each for each in (*clocks, further) if each is not None}
    sampled = np.concatenate(list(distinct.values()))
    if t0 > sampled.min():
        raise InputError(f"t0={t0:g} lies after the first time, {sampled.min():g}. Start earlier.")
    if early := [state for state, pairs in doses.items() if pairs[:, 0].min() < t0]:
        raise InputError(f"A dose of {early[0]} comes before the start at {t0:g}. Give t0.")
    edges = [_count_edges(clocks[each.observable]) for each in system.accumulators]
    events: list[Any] = [[t0], sampled, _switch_times(system, values), *edges]
    events += [pairs[:, 0] for pairs in doses.values()] + [when for when, _ in inputs.values()]
    times = np.unique(np.concatenate(events))
    times = times[np.searchsorted(times, t0) : np.searchsorted(times, sampled.max(), "right")]
    shape = len(times), len(system.states) + len(system.accumulators)
    added, resets = np.zeros(shape), np.zeros(shape, bool)
    for state, pairs in doses.items():
        when, amounts = pairs[pairs[:, 0] <= times[-1]].T
        np.add.at(added[:, system.states.index(state)], np.searchsorted(times, when), amounts)
    for index, edge in enumerate(edges):
        resets[:, len(system.states) + index] = np.isin(times, edge)
    lines = np.zeros((len(times), len(inputs), 2))
    for index, name in enumerate(system.inputs):
        lines[:, index] = _line_pieces(times, *inputs[name])
    margin = 8 * np.spacing(np.abs(times).max()) if system.switches else 0.0
    return Schedule(times, lines, added, resets, float(margin))


def _count_edges(times: Array) -> Array:
    """Where counts begin anew. On an even clock the first covers one interval like the rest."""
    edges = np.unique(times)
    steps = np.diff(edges)
    even = len(steps) and np.ptp(steps) < 1e-6 * steps[0]
    return np.append(edges, edges[0] - steps[0]) if even else edges


def _switch_times(system: System, values: Mapping[str, float]) -> Array:
    if unknown := [n for n in trees.names(*system.switches) if n != TIME and n not in values]:
        raise InputError(
            f"{unknown[0]} sets the time of a step or pulse, so it must be fixed. To estimate it, "
            f"use a smooth switch such as (1 + tanh((t - {unknown[0]})/width))/2."
        )

    def root(line: trees.Tree) -> float:
        def at(time: float) -> Any:
            return np.float64(trees.evaluate(line, {**values, TIME: time}))

        reach = abs(at(0.0)) or 1.0
        with np.errstate(all="ignore"):
            return float(-at(0.0) / ((at(reach) - at(0.0)) / reach))

    return np.array([root(line) for line in system.switches])


def _line_pieces(stops: Array, times: Array, values: Array) -> Array:
    """Straight lines between an input's samples, level beyond its ends. A repeated time jumps."""
    after = np.searchsorted(times, stops, side="right")
    left, right = np.maximum(after - 1, 0), np.minimum(after, len(times) - 1)
    span = times[right] - times[left]
    slope = np.divide(values[right] - values[left], span, np.zeros(len(stops)), where=span > 0)
    return np.column_stack([values[left] + slope * (stops - times[left]), slope])
