"""A system with process noise as the compiled functions that filters and simulations call.

All take the same sub-step, Heun's with the noise's amplitude at its start (Itô), which has weak
order two for additive noise and one otherwise. They work on a state per row and a point per
column. Their ``params`` are the system's parameters, then each observable's noise variance, then
the reach of the sigma points and the longest sub-step.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from noisydyn.equations import trees
from noisydyn.equations.compiler import compiled
from noisydyn.equations.system import System

_REAL = types.float64
_VECTOR, _MATRIX = _REAL[::1], _REAL[:, ::1]
ADVANCE = types.void(_MATRIX, _VECTOR, _REAL, _REAL, _VECTOR)
OBSERVE = types.void(_MATRIX, _REAL, _VECTOR, _MATRIX, _VECTOR)
TRANSITION = types.void(_MATRIX, _REAL, _REAL, _VECTOR, _MATRIX, _MATRIX)


def driven(system: System) -> list[int]:
    """The positions of the states that noise drives."""
    return [index for index, state in enumerate(system.states) if state in system.process_noise]


def advance(system: System) -> Any:
    """``(cloud, normals, t, h, params)``: one noisy sub-step in place."""
    return _compiled(system, _advance, ADVANCE)


def observe(system: System) -> Any:
    """``(points, t, params, seen, noise)``: the observables and their noise variances."""
    return _compiled(system, _observe, OBSERVE)


def transition(system: System) -> Any:
    """``(points, t, span, params, moved, noise)``: a Gaussian filter's prediction."""
    return _compiled(system, _transition, TRANSITION)


def _compiled(system: System, write: Callable[[System], list[str]], signature: Any) -> Any:
    return compiled(write.__name__ + system.key, lambda: "\n".join(write(system)), signature)


def _advance(system: System) -> list[str]:
    noises = range(len(driven(system)))
    body = [
        *_parameters(system),
        "size = cloud.shape[1]",
        *(f"w{j} = normals[{j} * size : {j + 1} * size]" for j in noises),
        *_substep(system, [f"w{j}[i]" for j in noises]),
    ]
    return _block("def kernel(cloud, normals, t, h, params)", body)


def _transition(system: System) -> list[str]:
    """The sigma points cross the whole span, and each noise of each sub-step adds a pair.

    Forming a new Gaussian after every sub-step instead loses track of a relaxation oscillator.
    """
    count, noises = len(system.states), len(driven(system))
    given, states = 2 * count + 1, range(count)
    lower = [(a, b) for a in states for b in range(a + 1)]
    normals = [f"reach * ((i == first + {j}) - (i == first + pairs + {j}))" for j in range(noises)]
    sides = [f"cloud[{s}, {given} + i], cloud[{s}, {given} + pairs + i]" for s in states]
    gather = [
        *(f"above{s}, below{s} = {sides[s]}" for s in states),
        *(f"d{s} = (above{s} - below{s}) * (0.5 / reach)" for s in states),
        *(f"b{s} = curved * (above{s} + below{s} - 2 * cloud[{s}, 0])" for s in states),
        *(f"m{s} += b{s}" for s in states),
        *(f"v{a}_{b} += d{a} * d{b} + 2 * b{a} * b{b}" for a, b in lower),
    ]
    body = [
        *_parameters(system),
        "reach, steps = params[-2], max(int(span / params[-1] + 0.99), 1)",
        f"h, pairs, curved = span / steps, {noises} * steps, 0.0 if reach < 1 else 1 / 6",
        f"size = ({given} + 2 * pairs + 15) // 16 * 16",  # whole vector registers
        f"cloud = numpy.empty(({count}, size))",
        f"for s in range({count}):",
        "    for i in range(size):",
        "        cloud[s, i] = points[s, 0]",
        f"    for i in range({given}):",
        "        cloud[s, i] = points[s, i]",
        *_block(
            "for k in range(steps)",
            [f"t, first = start + k * h, {given} + {noises} * k", *_substep(system, normals)],
        ),
        *(f"m{s} = 0.0" for s in states),
        *(f"v{a}_{b} = 0.0" for a, b in lower),
        *_block("for i in range(pairs)", gather),
        *(f"noise[{a}, {b}] = v{a}_{b}" for a, b in lower),
        f"for i in range({given}):",
        *(f"    moved[{s}, i] = cloud[{s}, i] + m{s}" for s in states),
    ]
    return ["import numpy", *_block("def kernel(points, start, span, params, moved, noise)", body)]


def _observe(system: System) -> list[str]:
    channels = range(len(system.observables))
    seen = _lines(system, [f"seen[{k}, i]" for k in channels], system.symbolic.observables)
    body = [
        *_parameters(system),
        *(f"noise[{k}] = params[{len(system.parameters) + k}]" for k in channels),
        *_block("for i in range(cloud.shape[1])", [*_states(system), *seen]),
    ]
    return _block("def kernel(cloud, t, params, seen, noise)", body)


def _substep(system: System, normals: list[str]) -> list[str]:
    """The loop that moves ``cloud`` from t to t + h, given the code for each noise's normal."""
    states, noisy, symbolic = range(len(system.states)), driven(system), system.symbolic
    kicked = [f"x{s} + k{s}" if s in noisy else f"x{s}" for s in states]
    varying = [s for s in noisy if set(trees.names(system.amplitudes[s])) & set(system.states)]
    body = [
        *_states(system),
        *_lines(system, [f"g{s}" for s in noisy], [symbolic.noise[s] for s in noisy]),
        # A sub-step may overshoot to where an amplitude such as sqrt(x) is undefined.
        *(f"g{s} = 0.0 if math.isnan(g{s}) else g{s}" for s in varying),
        *(f"k{s} = g{s} * root * ({normal})" for s, normal in zip(noisy, normals, strict=True)),
        *_lines(system, [f"e{s}" for s in states], symbolic.drift),
        *(f"y{s} = {kicked[s]} + h * e{s}" for s in states),
        *_lines(system, [f"f{s}" for s in states], symbolic.drift, "y", "(t + h)"),
        *(f"cloud[{s}, i] = {kicked[s]} + 0.5 * h * (e{s} + f{s})" for s in states),
    ]
    return ["root = math.sqrt(h)", *_block("for i in range(size)", body)]


def _parameters(system: System) -> list[str]:
    return [f"p{index} = params[{index}]" for index in range(len(system.parameters))]


def _states(system: System) -> list[str]:
    return [f"x{index} = cloud[{index}, i]" for index in range(len(system.states))]


def _lines(
    system: System, targets: list[str], expressions: Sequence[Any], state: str = "x", t: str = "t"
) -> list[str]:
    from noisydyn.equations.symbolic import assignments

    symbolic = system.symbolic
    names = {symbol: f"{state}{index}" for index, symbol in enumerate(symbolic.states)}
    names |= {symbol: f"p{index}" for index, symbol in enumerate(symbolic.parameters)}
    return assignments(targets, expressions, names | {symbolic.time: t})


def _block(head: str, body: list[str]) -> list[str]:
    return [f"{head}:", *(f"    {line}" for line in body)]
