"""Named expressions, written out in full wherever they are used."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

from noisydyn.equations import trees
from noisydyn.equations.parser import Statement
from noisydyn.equations.trees import TIME, Tree

MAX_SIZE = 10_000
MAX_DEPTH = 60


class Definitions:
    """Intermediate expressions and initial values, which may refer to each other in any order."""

    def __init__(
        self, statements: Iterable[Statement], states: Collection[str], inputs: Collection[str]
    ) -> None:
        self._starts = {f"{state}(0)" for state in states}
        self._moving = {*states, *inputs}
        self.trees: dict[str, Tree] = {}
        given = {statement.target: statement for statement in statements}
        uses = {key: [n for n in trees.names(s.tree) if n in given] for key, s in given.items()}
        try:
            for target in TopologicalSorter(uses).static_order():
                self.trees[target] = self.expand(given[target], accumulating=True)
        except CycleError as cycle:
            raise given[cycle.args[1][0]].place.error(
                f"{cycle.args[1][0]} is defined by itself. For a rate of change write x' = ..."
            ) from None
        self.trees = {target: self.trees[target] for target in given}
        for target, statement in given.items():
            if target.endswith(")") and not (target in self._starts and self.is_constant(target)):
                raise statement.place.error(
                    "An initial value belongs to a state, and may use only numbers, parameters "
                    "and other initial values, as in S(0) = N - I(0)."
                )

    def is_constant(self, target: str) -> bool:
        """Whether a definition holds only numbers, parameters and initial values."""
        parts = trees.walk(self.trees[target])
        moving = {TIME, *self._moving}
        return not any(part.value in moving or part.op == "accumulate" for part in parts)

    def expand(self, statement: Statement, *, accumulating: bool = False) -> Tree:
        """The statement's tree without defined names, checked."""
        tree = self._substitute(statement.tree)
        if tree.size > MAX_SIZE or tree.depth > MAX_DEPTH:
            raise statement.place.error(
                f"Written out, this has more than {MAX_SIZE:,} terms or {MAX_DEPTH} levels. "
                "Simplify it."
            )
        for part in trees.walk(tree):
            if mistake := self._mistake(part, accumulating):
                raise statement.place.error(mistake)
        return tree

    def _substitute(self, tree: Tree) -> Tree:
        if tree.args:
            return trees.branch(tree.op, *map(self._substitute, tree.args))
        return self.trees.get(tree.value, tree)

    def _mistake(self, part: Tree, accumulating: bool) -> str:
        if part.op == "name" and part.value.endswith(")") and part.value not in self._starts:
            return f"{part.value} is not the initial value of a state. Check the name."
        if part.op == "accumulate" and (not accumulating or _holds(part, "accumulate")):
            return "accumulate(rate) belongs in an observable, and can't be nested."
        if part.op == "step" and (
            self._moving.intersection(trees.names(part))
            or _holds(part, "accumulate")
            or not trees.is_linear(part.args[0], TIME)
        ):
            return (
                "step and pulse switch at set times, as in step(t - 5) or pulse(t, 5, 6). "
                "For a switch on a state use min, max or tanh."
            )
        return ""


def _holds(tree: Tree, op: str) -> bool:
    return any(part.op == op for part in trees.walk(*tree.args))
