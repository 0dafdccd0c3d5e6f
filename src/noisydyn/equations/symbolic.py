"""Trees as SymPy expressions, and those as lines of Python. Import this only where it is needed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy

from noisydyn.equations import trees
from noisydyn.equations.trees import Tree

_WHOLE = 16  # whole exponents up to this become products
_NAN = sympy.Symbol("#nan")  # SymPy can't sort expressions that hold its own
# The derivative of each plain function, given its value f at x.
_SLOPES: dict[str, Any] = {
    "exp": lambda f, x: f,
    "log": lambda f, x: 1 / x,
    "sin": lambda f, x: _BUILD["cos"](x),
    "cos": lambda f, x: -_BUILD["sin"](x),
    "tan": lambda f, x: 1 + f**2,
    "asin": lambda f, x: power(1 - x**2, -sympy.S.Half),
    "acos": lambda f, x: -power(1 - x**2, -sympy.S.Half),
    "atan": lambda f, x: 1 / (1 + x**2),
    "sinh": lambda f, x: _BUILD["cosh"](x),
    "cosh": lambda f, x: _BUILD["sinh"](x),
    "tanh": lambda f, x: 1 - f**2,
}
_BUILD: dict[str, Any] = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "neg": lambda value: -value,
    "inv": lambda value: 1 / value,
    "sqrt": lambda value: _power(value, sympy.S.Half),
    "pow": lambda base, exponent: _power(base, exponent),
    "abs": lambda value: magnitude(value),
    "step": lambda value: step(value),
    "max": lambda first, *rest: larger(first, _BUILD["max"](*rest)) if rest else first,
    "min": lambda *values: -_BUILD["max"](*(-value for value in values)),
}


class _Own(sympy.Function):
    """SymPy's own functions reason about complex values, in time exponential in their nesting."""

    is_number = False  # so that it is printed, never evaluated


class _Plain(_Own):
    """A function of ``math``, by its name."""

    def fdiff(self, argindex: int = 1) -> Any:
        return _SLOPES[type(self).__name__](self, self.args[0])


_BUILD |= {name: type(name, (_Plain,), {}) for name in _SLOPES}


class step(_Own):
    """1 from zero upwards, and 0 below."""

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero


class magnitude(_Own):
    """The absolute value of a real number."""

    def fdiff(self, argindex: int = 1) -> Any:
        return 2 * step(self.args[0]) - 1


class larger(_Own):
    """The larger of two real numbers."""

    def fdiff(self, argindex: int = 1) -> Any:
        first = step(self.args[0] - self.args[1])
        return first if argindex == 1 else 1 - first


class power(_Own):
    """A power with any exponent, whose slopes stay finite at zero, as a Hill term needs."""

    def fdiff(self, argindex: int = 1) -> Any:
        base, exponent = self.args
        if argindex == 1:
            return exponent * power(base, exponent - 1)
        return self * _BUILD["log"](larger(base, sympy.Float(1e-300)))


def symbol(name: str) -> Any:
    """The symbol that stands for a state, a parameter, an input or the time."""
    return sympy.Symbol(name)


def expression(tree: Tree) -> Any:
    """The tree in SymPy. Numbers are folded in floating point, so 9^9^9 costs nothing."""
    if tree.op == "name":
        return symbol(tree.value)
    if tree.op == "number":
        return _number(tree.value)
    args = [expression(arg) for arg in tree.args]
    if all(arg.is_Number for arg in args):
        return _number(trees.apply(tree.op, *map(float, args)))
    built = _BUILD[tree.op](*args)
    return _number(_real(built)) if built.is_number else built


def assignments(
    targets: Iterable[str], expressions: Sequence[Any], names: Mapping[Any, str], prefix: str = "c"
) -> list[str]:
    """Lines ``target = expression``, after lines for what the expressions share.

    ``names`` gives the code for each symbol, so that no name of the user's reaches the source.
    """
    spare = (sympy.Symbol(f"#{index}") for index in range(10**9))
    defined = [each.xreplace({sympy.nan: _NAN}) for each in expressions]
    shared, reduced = sympy.cse(defined, symbols=spare, order="none")
    code = {**names, _NAN: "math.nan"}
    code |= {each: f"{prefix}{index}" for index, (each, _) in enumerate(shared)}
    pairs = [*((code[each], value) for each, value in shared), *zip(targets, reduced, strict=True)]
    return [f"{target} = {source(value, code)}" for target, value in pairs]


def source(value: Any, names: Mapping[Any, str]) -> str:
    """An expression as Python that needs only ``math``."""
    if value.is_Symbol:
        return names[value]
    if value.is_number:
        return f"({_real(value)!r})" if math.isfinite(_real(value)) else "math.nan"
    args = [source(arg, names) for arg in value.args]
    if value.is_Add or value.is_Mul:
        return _joined(" + " if value.is_Add else " * ", args)
    if value.is_Pow and value.exp.is_Integer and abs(value.exp) <= _WHOLE:
        product = f"({args[0]} ** {abs(value.exp)})" if abs(value.exp) > 1 else args[0]
        return product if value.exp > 0 else f"(1.0 / {product})"
    if value.is_Pow and value.exp == sympy.S.Half:
        return f"math.sqrt({args[0]})"
    kind = type(value).__name__
    if kind == "step":
        return f"(1.0 * ({args[0]} >= 0.0))"
    special = {"magnitude": "abs", "larger": "max", "power": "math.pow", "Pow": "math.pow"}
    return f"{special.get(kind, f'math.{kind}')}({', '.join(args)})"


def _joined(sign: str, args: list[str]) -> str:
    """A long sum or product in halves, since Python's compiler recurses along it."""
    if len(args) > 16:
        args = [_joined(sign, args[: len(args) // 2]), _joined(sign, args[len(args) // 2 :])]
    return f"({sign.join(args)})"


def _power(base: Any, exponent: Any) -> Any:
    """SymPy works whole powers out exactly, so it gets only small ones of plain bases."""
    plain = exponent is sympy.S.Half or (exponent.is_Integer and abs(exponent) <= _WHOLE)
    if plain and (base.is_Symbol or base.is_Add):
        return base**exponent
    return power(base, exponent)


def _number(value: float) -> Any:
    if not math.isfinite(value):
        return sympy.nan
    return sympy.Integer(int(value)) if value in range(-_WHOLE, _WHOLE + 1) else sympy.Float(value)


def _real(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, OverflowError):  # complex, infinite in every direction, or huge
        return math.nan
