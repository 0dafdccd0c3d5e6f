"""A system's rates, observables and initial values, with their derivatives, as source code.

Each is ``kernel(t, z, p, out)`` on pointers. ``z`` holds blocks as long as the state: the state,
its derivative by each state at the segment's start, and its derivative by each parameter. ``p``
holds the constants and then the inputs. Accumulators follow the system's own states.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from numba import types

from noisydyn.equations.compiler import compiled
from noisydyn.equations.system import System
from noisydyn.equations.trees import TIME, Tree, number, walk

_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.void(types.float64, _POINTER, _POINTER, _POINTER)


@lru_cache(maxsize=256)
def address(system: System, part: str, *, slopes: bool = False) -> int:
    """Where the machine code for the "rates", "outputs" or "starts" is.

    The result has the same blocks as ``z``, or only the first without ``slopes``. For "starts" the
    later blocks are the derivatives by each constant.
    """
    key = f"{part} {slopes} {system.key}"
    return int(compiled(key, lambda: source(system, part, slopes=slopes), _SIGNATURE).address)


def source(system: System, part: str, *, slopes: bool) -> str:
    """The Python that ``address`` compiles."""
    from noisydyn.equations.symbolic import assignments, expression, symbol

    written: Sequence[Tree] = getattr(system, part)
    if part != "outputs":
        nothing = number(0.0)
        written = [*written, *(a.rate if part == "rates" else nothing for a in system.accumulators)]
    values = [expression(tree) for tree in written]
    states = [symbol(name) for name in (*system.states, *(a.name for a in system.accumulators))]
    constants = [symbol(name) for name in (*system.constants, *system.inputs)]
    n, m = len(states), len(values)
    places = {each: f"z[{i}]" for i, each in enumerate(states)}
    places |= {each: f"p[{i}]" for i, each in enumerate(constants)}
    used = set().union(*(value.free_symbols for value in values))
    names = {each: f"v{i}" for i, each in enumerate(places) if each in used}
    lines = [f"{name} = {places[each]}" for each, name in names.items()]
    names[symbol(TIME)] = "t"
    varied = system.constants if part == "starts" else system.parameters
    by_state = _slopes(values, states) if slopes else {}
    by_constant = _slopes(values, constants[: len(varied)]) if slopes else {}
    targets = [f"out[{i}]" for i in range(m)]
    targets += [f"a{i}_{j}" for i, j in by_state] + [f"b{i}_{j}" for i, j in by_constant]
    lines += assignments(targets, [*values, *by_state.values(), *by_constant.values()], names)
    if slopes:
        # A root has no finite slope where its state sits at zero, but there the state has none.
        if any(each.op in ("sqrt", "pow") for each in walk(*written)):
            entries = (f"a{i}_{j}" for i, j in by_state)
            lines += [f"{a} = {a} if abs({a}) < math.inf else 0.0" for a in entries]
        first = 1 if part == "starts" else 1 + n
        lines += _chain_rule(list(by_state), n, m, first + len(varied))
        lines += [f"out[{(first + j) * m + i}] += b{i}_{j}" for i, j in by_constant]
    return "\n    ".join(["def kernel(t, z, p, out):", *lines])


def _slopes(values: list[Any], symbols: list[Any]) -> dict[tuple[int, int], Any]:
    """The derivatives that are not zero throughout."""
    return {
        (i, j): value.diff(each)
        for i, value in enumerate(values)
        for j, each in enumerate(symbols)
        if each in value.free_symbols
    }


def _chain_rule(entries: list[tuple[int, int]], n: int, m: int, blocks: int) -> list[str]:
    """A loop that multiplies each later block of ``z`` by the sparse Jacobian."""
    lines = [f"for k in range(1, {blocks}):", f"    at, to = k * {n}, k * {m}"]
    lines += [f"    s{j} = z[at + {j}]" for j in sorted({j for _, j in entries})]
    for row in range(m):
        terms = " + ".join(f"a{i}_{j} * s{j}" for i, j in entries if i == row)
        lines.append(f"    out[to + {row}] = {terms or '0.0'}")
    return lines
