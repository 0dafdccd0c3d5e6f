"""Differential equations, given as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.equations import trees
from noisydyn.equations.definitions import Definitions
from noisydyn.equations.parser import (
    Statement,
    parse_expression,
    parse_expressions,
    parse_statements,
)
from noisydyn.equations.trees import TIME, Tree

MAX_STATES = 100
MAX_TERMS = 50_000


class Accumulator(NamedTuple):
    """The integral of a rate since the previous sample of one observable."""

    name: str
    rate: Tree
    observable: int


class Symbolic(NamedTuple):
    """A system in SymPy, with every named expression written out."""

    time: Any
    states: tuple[Any, ...]
    parameters: tuple[Any, ...]
    inputs: tuple[Any, ...]
    drift: tuple[Any, ...]
    noise: tuple[Any, ...]  # the amplitude of dW for each state; zero where there is none
    observables: tuple[Any, ...]


class System(Stored):
    """Differential equations, such as ``System("x' = v; v' = -k*x", observe="x")``.

    Parameters
    ----------
    equations
        Rates (``x' = ...`` or ``dx/dt = ...``), named expressions (``R0 = beta/gamma``) and initial
        values (``S(0) = N - I(0)``), separated by semicolons or new lines. ``t`` is the time, and
        any other name is a parameter.
    observe
        What is measured: an expression, a list of them, or a dict from column names to them.
        By default, every state.
    process_noise
        For each state that noise drives, the expression that multiplies dW (Itô).
    inputs
        The names that stand for measured inputs.
    """

    def __init__(
        self,
        equations: str | Sequence[str],
        *,
        observe: str | Sequence[str] | Mapping[str, str] | None = None,
        process_noise: Mapping[str, str | float] | None = None,
        inputs: str | Iterable[str] = (),
    ) -> None:
        listed = isinstance(equations, list | tuple) and all(isinstance(e, str) for e in equations)
        self.equations = cast(str, "\n".join(equations) if listed else equations)
        self.inputs = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        statements = parse_statements(self.equations)
        _check_targets(statements, self.inputs)
        rates = [statement for statement in statements if statement.is_rate]
        self.states = tuple(statement.target for statement in rates)
        named = (statement for statement in statements if not statement.is_rate)
        self.definitions = Definitions(named, self.states, self.inputs)
        self.rates = tuple(map(self.definitions.expand, rates))
        self._observe(self.states if observe is None else observe)
        self._drive(process_noise or {})
        starts = (f"{state}(0)" for state in self.states)
        self.starts = tuple(self.definitions.trees.get(key, trees.name(key)) for key in starts)
        self._name_constants()

    def _observe(self, observe: Any) -> None:
        if isinstance(observe, Mapping):
            self.observe: Any = {str(key): text for key, text in observe.items()}
            found = [parse_expression(text)._replace(target=k) for k, text in self.observe.items()]
        else:
            self.observe = tuple(observe) if isinstance(observe, list | tuple) else (observe,)
            found = [each for text in self.observe for each in parse_expressions(text)]
        self.observables = tuple(each.target for each in found)
        if not found or len(set(self.observables)) < len(found):
            raise InputError("observe needs one or more expressions, with different names.")
        self.accumulators: list[Accumulator] = []
        outputs = []
        for index, each in enumerate(found):
            tree = self.definitions.expand(each, accumulating=True)
            if not set(trees.names(tree)) & {*self.states, *self.inputs, TIME}:
                raise each.place.error(
                    f"This observes no state. The states are {', '.join(self.states)}."
                )
            outputs.append(self._extract_accumulators(tree, index))
        self.outputs = tuple(outputs)

    def _extract_accumulators(self, tree: Tree, observable: int) -> Tree:
        if tree.op == "accumulate":
            name = f"accumulate[{len(self.accumulators)}]"
            self.accumulators.append(Accumulator(name, tree.args[0], observable))
            return trees.name(name)
        args = [self._extract_accumulators(arg, observable) for arg in tree.args]
        return trees.branch(tree.op, *args) if args else tree

    def _drive(self, process_noise: Any) -> None:
        if not isinstance(process_noise, Mapping) or not set(process_noise) <= set(self.states):
            raise InputError(
                f"process_noise={process_noise!r} can't be used. Give a dict such as "
                f"{{{self.states[-1]!r}: 'sigma'}}, with keys among {', '.join(self.states)}."
            )
        self.process_noise = {state: _as_text(value) for state, value in process_noise.items()}
        texts = (self.process_noise.get(state, "0") for state in self.states)
        self.amplitudes = tuple(self.definitions.expand(parse_expression(text)) for text in texts)

    def _name_constants(self) -> None:
        used = [*self.rates, *(each.rate for each in self.accumulators), *self.outputs]
        used += self.amplitudes
        if sum(tree.size for tree in (*used, *self.starts)) > MAX_TERMS:
            raise InputError(f"The system has more than {MAX_TERMS:,} terms. Simplify it.")
        moving = {TIME, *self.states, *self.inputs, *(each.name for each in self.accumulators)}
        in_starts = [name for name in trees.names(*self.starts) if not name.endswith(")")]
        found = dict.fromkeys([*trees.names(*used), *in_starts])
        self.parameters = tuple(name for name in found if name not in moving)
        # All that a run must be told: the parameters, then the initial values without a formula.
        self.constants = tuple(dict.fromkeys([*self.parameters, *trees.names(*self.starts)]))
        self.switches = tuple(part.args[0] for part in trees.walk(*used) if part.op == "step")

    @cached_property
    def key(self) -> str:
        """Text that tells this system from any other."""
        return repr(self._arguments())

    @cached_property
    def symbolic(self) -> Symbolic:
        """The system in SymPy, which this loads."""
        from noisydyn.equations.symbolic import expression, symbol

        symbols = (tuple(map(symbol, each)) for each in (self.states, self.parameters, self.inputs))
        parts = (self.rates, self.amplitudes, self.outputs)
        return Symbolic(symbol(TIME), *symbols, *(tuple(map(expression, each)) for each in parts))

    @cached_property
    def derived(self) -> dict[str, Tree]:
        """The named expressions and initial values that follow from the constants alone."""
        known = set(self.constants)
        return {k: v for k, v in self.definitions.trees.items() if known >= set(trees.names(v))}

    @cached_property
    def measured(self) -> dict[int, int]:
        """For each state that is observed as it is, the position of its observable."""
        plain = [(tree.value, index) for index, tree in enumerate(self.outputs)]
        return {self.states.index(name): i for name, i in reversed(plain) if name in self.states}

    def define(self, formulas: Mapping[str, str]) -> "System":
        """This system with further named expressions or initial values."""
        for text in formulas.values():
            parse_expression(text)
        lines = [self.equations, *(f"{name} = {text}" for name, text in formulas.items())]
        arguments: dict[str, Any] = self._arguments() | {"equations": lines}
        return System(**arguments) if formulas else self

    def initial_state(self, values: Mapping[str, float]) -> Array:
        """The states at ``t0``, given the constants."""
        return np.array([trees.evaluate(tree, values) for tree in self.starts], dtype=float)

    def simulate(
        self,
        params: Mapping[str, float],
        t: Data,
        *,
        t0: float | None = None,
        noise_std: float | Sequence[float] = 0.0,
        seed: int = 0,
        inputs: Mapping[str, Any] | None = None,
        doses: Mapping[str, Any] | None = None,
        states: bool = False,
    ) -> Array:
        """The observables at the times ``t``: a flat array for one, or else a column each.

        ``params`` holds the parameters and initial values, as in ``{"k": 2, "x(0)": 1}``.
        ``states=True`` gives a column for each state instead, without observation noise.
        """
        from noisydyn.equations.simulation import simulate

        return simulate(self, params, t, t0, noise_std, seed, inputs, doses, states)

    def _arguments(self) -> dict[str, Any]:
        names = ("equations", "observe", "process_noise", "inputs")
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(System, **self._arguments()), ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, System) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        given = [f"{k}={v!r}" for k, v in self._arguments().items() if v and k != "equations"]
        return f"System({', '.join([repr(self.equations), *given])})"


def _as_text(value: Any) -> Any:
    return repr(float(value)) if isinstance(value, Real) and math.isfinite(value) else value


def _check_targets(statements: list[Statement], inputs: tuple[str, ...]) -> None:
    if not all(isinstance(name, str) and name.isidentifier() and name != TIME for name in inputs):
        raise InputError(f"inputs={inputs!r} can't be used. Give names, such as ['u'].")
    taken = {TIME, "pi", "π", *inputs}
    for statement in statements:
        if statement.target in taken:
            raise statement.place.error(f"{statement.target} has a meaning already. Rename it.")
        taken.add(statement.target)
    count = sum(statement.is_rate for statement in statements)
    if not 1 <= count <= MAX_STATES:
        raise InputError(
            f"The text has {count} differential equations. Give 1 to {MAX_STATES}, as in x' = -k*x."
        )
