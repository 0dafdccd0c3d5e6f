"""Text to trees, by recursive descent. The text is never handed to Python or SymPy."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from noisydyn.core.errors import InputError
from noisydyn.equations import trees
from noisydyn.equations.trees import Tree, branch, number

MAX_LENGTH = 50_000
MAX_NESTING = 30

_TOKEN = re.compile(
    r"(?P<skip>[^\S\n]+|#[^\n]*)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>\w+)|(?P<mark>\*\*|.)",
    re.DOTALL,
)
# Marks that come with text pasted from a paper or a word processor.
_SYNONYMS = {"**": "^", "−": "-", "·": "*", "×": "*", "′": "'", "’": "'", "\n": ";"}


class Place(NamedTuple):
    """A position in a text, at which a mistake can be shown."""

    text: str
    offset: int

    def error(self, message: str) -> InputError:
        """The message with the line, the column, and a caret under the spot."""
        before = self.text[: self.offset].split("\n")
        left, right = before[-1][-50:], self.text[self.offset :].split("\n")[0][:30]
        shown = "".join(c if c.isprintable() else " " for c in left + right)
        where = f"line {len(before)}, column {len(before[-1]) + 1}"
        return InputError(f"{message} See {where}:\n  {shown}\n  {' ' * len(left)}^")


class Statement(NamedTuple):
    """``target = tree``, where the target is a state's rate, ``x(0)`` or a plain name."""

    target: str
    is_rate: bool
    tree: Tree
    place: Place


class _Token(NamedTuple):
    kind: str  # "number", "name", "end", or the mark itself
    text: str
    offset: int


def parse_statements(text: str) -> list[Statement]:
    """Equations, separated by semicolons or new lines."""
    parser, statements = _Parser(text), []
    while not parser.take("end"):
        if not parser.take(";"):
            statements.append(parser.statement())
    return statements


def parse_expressions(text: str) -> list[Statement]:
    """Expressions, separated by commas. One without ``name =`` is named by its own text."""
    parser = _Parser(text)
    found = [parser.labelled()]
    while parser.take(",") or parser.take(";"):
        found.append(parser.labelled())
    parser.close("end")
    return found


def parse_expression(text: str) -> Statement:
    """One expression."""
    parser = _Parser(text)
    found = parser.labelled()
    parser.close("end")
    return found


def _tokens(text: str) -> Iterator[_Token]:
    brackets = 0
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        brackets += (word == "(") - (word == ")")
        if kind == "name" and not word.isidentifier():
            raise Place(text, match.start()).error("This is no name. Write a power as x^2.")
        if kind != "skip" and not (word == "\n" and brackets > 0):
            yield _Token(_SYNONYMS.get(word, word) if kind == "mark" else kind, word, match.start())
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f'Equations are text such as "x\' = -k*x", not {type(text).__name__}.')
        if len(text) > MAX_LENGTH:
            raise InputError(f"The text is longer than {MAX_LENGTH:,} characters. Shorten it.")
        self.text, self.tokens = text, list(_tokens(text))
        self.index = self.nesting = 0

    @property
    def place(self) -> Place:
        return Place(self.text, self.tokens[self.index].offset)

    def ahead(self, *kinds: str) -> bool:
        coming = self.tokens[self.index : self.index + len(kinds)]
        return tuple(token.kind for token in coming) == kinds

    def take(self, kind: str) -> _Token | None:
        token = self.tokens[self.index]
        if token.kind != kind:
            return None
        self.index += kind != "end"
        return token

    def expect(self, kind: str, message: str) -> str:
        if token := self.take(kind):
            return token.text
        raise self.place.error(message)

    def close(self, kind: str) -> None:
        """Expect what ends an expression."""
        if self.ahead("name") or self.ahead("number") or self.ahead("("):
            raise self.place.error("An operator is missing. Write a product as 2*x.")
        wanted = "a closing bracket" if kind == ")" else "the end of the equation"
        self.expect(kind, f"Expected {wanted} or one of + - * / ^.")

    def statement(self) -> Statement:
        place, form = self.place, "This is not an equation. Write one as x' = -k*x."
        target, is_rate = self.expect("name", form), bool(self.take("'"))
        if self.ahead("'"):
            raise self.place.error("Write a second-order equation as two: x' = v; v' = ...")
        if not is_rate and self.ahead("/", "name") and self.tokens[self.index + 1].text == "dt":
            if target[0] != "d" or not target[1:].isidentifier():
                raise place.error(form)
            target, is_rate, self.index = target[1:], True, self.index + 2
        elif not is_rate:
            target += self.initial_mark()
        self.expect("=", form)
        tree = self.sum()
        self.close("end" if self.ahead("end") else ";")
        return Statement(target, is_rate, tree, place)

    def labelled(self) -> Statement:
        place, label = self.place, ""
        if self.ahead("name", "="):
            label, self.index = self.tokens[self.index].text, self.index + 2
        tree = self.sum()
        label = label or self.text[place.offset : self.place.offset].strip()
        return Statement(label, False, tree, place)

    def initial_mark(self) -> str:
        if self.ahead("(", "number", ")") and self.tokens[self.index + 1].text == "0":
            self.index += 3
            return "(0)"
        return ""

    def sum(self) -> Tree:
        terms = [self.product()]
        while sign := self.take("+") or self.take("-"):
            terms.append(self.product() if sign.kind == "+" else branch("neg", self.product()))
        return branch("add", *terms) if len(terms) > 1 else terms[0]

    def product(self) -> Tree:
        factors = [self.power()]
        while sign := self.take("*") or self.take("/"):
            factors.append(self.power() if sign.kind == "*" else branch("inv", self.power()))
        return branch("mul", *factors) if len(factors) > 1 else factors[0]

    def power(self) -> Tree:
        """A signed power. Every recursion passes through here, so here it is limited."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise self.place.error(f"This is nested more than {MAX_NESTING} deep. Simplify it.")
        if sign := self.take("+") or self.take("-"):
            tree = self.power() if sign.kind == "+" else branch("neg", self.power())
        else:
            tree = self.atom()
            tree = branch("pow", tree, self.power()) if self.take("^") else tree
        self.nesting -= 1
        return tree

    def atom(self) -> Tree:
        place = self.place
        if token := self.take("number"):
            if math.isinf(float(token.text)):
                raise place.error("This number is too large. Use other units.")
            return number(float(token.text))
        if self.take("("):
            tree = self.sum()
            self.close(")")
            return tree
        word = self.expect("name", "Expected a number, a name or an opening bracket.")
        if word not in trees.ARITY:
            word += self.initial_mark()
        if not word.endswith(")") and self.take("("):
            return self.call(word, place)
        return number(math.pi) if word in ("pi", "π") else trees.name(word)

    def call(self, function: str, place: Place) -> Tree:
        if function not in trees.ARITY:
            raise place.error(
                f"There is no function {function[:40]!r}. Write a product as k*(...), "
                f"or choose from {', '.join(trees.ARITY)}."
            )
        args = [self.sum()]
        while self.take(","):
            args.append(self.sum())
        self.close(")")
        fewest, most = trees.ARITY[function]
        if not fewest <= len(args) <= most:
            count = fewest if fewest == most else f"{fewest} to {most}"
            raise place.error(f"{function} takes {count} argument{'s' * (most > 1)}.")
        return _in_basic_terms(function, args)


def _in_basic_terms(function: str, args: list[Tree]) -> Tree:
    if function in ("log10", "log2"):
        return branch("mul", branch("log", *args), number(1 / math.log(int(function[3:]))))
    if function == "pulse":
        on, off = (branch("step", branch("add", args[0], branch("neg", at))) for at in args[1:])
        return branch("add", on, branch("neg", off))
    return branch("log" if function == "ln" else function, *args)
