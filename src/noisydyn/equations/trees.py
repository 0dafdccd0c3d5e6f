"""Expressions as trees, which hold nothing but numbers, names and listed operations."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

TIME = "t"


def _folded(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: functools.reduce(operation, values)


# What users may call, with the fewest and most arguments.
UNARY = ["exp", "log", "sqrt", "abs", "sin", "cos", "tan", "asin", "acos", "atan"]
UNARY += ["sinh", "cosh", "tanh"]
ARITY = dict.fromkeys((*UNARY, "ln", "log10", "log2", "step", "accumulate"), (1, 1))
ARITY |= {"pow": (2, 2), "min": (2, 8), "max": (2, 8), "pulse": (3, 3)}

OPERATIONS: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in UNARY} | {
    "add": _folded(np.add),
    "mul": _folded(np.multiply),
    "min": _folded(np.minimum),
    "max": _folded(np.maximum),
    "neg": np.negative,
    "inv": np.reciprocal,
    "pow": np.power,
    "step": lambda value: np.heaviside(value, 1.0),
}


class Tree(NamedTuple):
    """An operation on ``args``, or a leaf: a "number" or a "name" with its ``value``."""

    op: str
    args: tuple["Tree", ...] = ()
    value: Any = None
    size: int = 1
    depth: int = 1


def number(value: float) -> Tree:
    """A leaf that holds a number."""
    return Tree("number", value=float(value))


def name(text: str) -> Tree:
    """A leaf that holds a name."""
    return Tree("name", value=text)


def branch(op: str, *args: Tree) -> Tree:
    """An operation on other trees."""
    return Tree(op, args, None, 1 + sum(a.size for a in args), 1 + max(a.depth for a in args))


def walk(*trees: Tree) -> Iterator[Tree]:
    """Every part of the trees, in reading order."""
    stack = list(reversed(trees))
    while stack:
        yield (tree := stack.pop())
        stack.extend(reversed(tree.args))


def names(*trees: Tree) -> tuple[str, ...]:
    """The names in the trees, in order of appearance."""
    return tuple(dict.fromkeys(part.value for part in walk(*trees) if part.op == "name"))


def apply(op: str, *values: Any) -> Any:
    """One operation in floating point, where a division by zero is no error."""
    with np.errstate(all="ignore"):
        return OPERATIONS[op](*values)


def evaluate(tree: Tree, values: Mapping[str, Any]) -> Any:
    """The tree's value, for floats or arrays of them."""
    if tree.op == "name":
        return values[tree.value]
    if tree.op == "number":
        return tree.value
    return apply(tree.op, *(evaluate(arg, values) for arg in tree.args))


def is_linear(tree: Tree, variable: str) -> bool:
    """Whether the tree is written as a straight line in ``variable``."""
    varying = [arg for arg in tree.args if variable in names(arg)]
    allowed = tree.op in ("add", "neg") or (tree.op == "mul" and len(varying) == 1)
    return not varying or (allowed and all(is_linear(arg, variable) for arg in varying))
