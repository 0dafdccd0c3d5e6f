"""Fuzz the equation language: any text is refused with InputError, or gives valid source.

python fuzz/equations.py -max_total_time=120 -rss_limit_mb=2048 -timeout=20 -max_len=300
"""

import ast
import math
import pickle
import sys

import atheris

with atheris.instrument_imports(include=["noisydyn"]):
    from noisydyn.core.errors import InputError
    from noisydyn.equations import System, codegen, symbolic, trees  # noqa: F401

WORDS = ["x", "y", "k", "a", "t", "x(0)", "0", "1", "2", "0.5", "16", "1e308", "pi", "lambda"]
WORDS += [*"+-*/^(),;", ")", "^", "; y' = ", "; a = ", "; y(0) = ", "(x-x)", "((x+x)/x)"]
WORDS += [f"{name}(" for name in trees.ARITY]
CALLS = {"math", "range", "abs", "max"}


def grown(data: atheris.FuzzedDataProvider, depth: int = 0) -> str:
    """A well-formed expression, since few random texts get past the parser."""
    choice = data.ConsumeIntInRange(0, 2) if depth < 12 else 0
    if choice == 1:
        return (
            f"({grown(data, depth + 1)}{data.PickValueInList([*'+-*/^'])}{grown(data, depth + 1)})"
        )
    if choice == 2:
        name = data.PickValueInList(list(trees.ARITY))
        return f"{name}({','.join(grown(data, depth + 1) for _ in range(trees.ARITY[name][0]))})"
    return data.PickValueInList(WORDS[:14])


def check(raw: bytes) -> None:
    data = atheris.FuzzedDataProvider(raw)
    kind = data.ConsumeIntInRange(0, 2)
    if kind == 0:
        text = data.ConsumeUnicode(len(raw))
    elif kind == 1:
        text = "x' = " + "".join(WORDS[byte % len(WORDS)] for byte in raw)
    else:
        text = "x' = " + grown(data)
    equations, _, observe = text.partition("@")
    try:
        system = System(equations, observe=observe or None)
    except InputError:
        return
    assert pickle.loads(pickle.dumps(system)) == system
    system.initial_state(dict.fromkeys(system.constants, 0.0))
    for part in ("rates", "outputs", "starts"):
        for node in ast.walk(ast.parse(codegen.source(system, part, slopes=True))):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                assert hasattr(math, node.func.attr), node.func.attr
            elif isinstance(node, ast.Call):
                assert isinstance(node.func, ast.Name) and node.func.id in CALLS


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
