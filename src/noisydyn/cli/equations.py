"""The options that ``fit ode`` and ``fit sde`` share, from text to values."""

from pathlib import Path
from typing import Any

from noisydyn.cli.output import Output, check_targets
from noisydyn.core.errors import InputError


def constants(
    guess: list[str] | None, fixed: list[str] | None, bounds: list[str] | None
) -> dict[str, Any]:
    """The keywords of these names."""
    return {
        "guess": {name: number("guess", value) for name, value in pairs("guess", guess)},
        "fixed": {name: _number_or_formula(value) for name, value in pairs("fixed", fixed)},
        "bounds": {name: _limits(value) for name, value in pairs("bounds", bounds)},
    }


def equations_text(equations: str, output: Output) -> str:
    """The equations themselves, which always hold an equals sign, or those in a file."""
    if "=" in equations:
        return equations
    check_targets(equations, output.report, output.save)
    try:
        with Path(equations).expanduser().open(encoding="utf-8-sig") as file:
            return file.read(10**6)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{equations[:80]!r} is neither an equation nor a UTF-8 text file. "
            'Write --equations "x\' = -k*x".'
        ) from error


def items(options: list[str] | None) -> list[str]:
    """The parts of a repeated option, split at commas outside brackets."""
    found = [""]
    for piece in ",".join(options or []).split(","):
        inside = found[-1].count("(") > found[-1].count(")")
        found += [f"{found.pop()},{piece}" if inside else piece]
    return [item.strip() for item in found if item.strip()]


def parts(text: str, mark: str) -> list[str]:
    """What precedes the first ``mark``, the mark, and what follows it."""
    return [part.strip() for part in text.partition(mark)]


def pairs(option: str, options: list[str] | None) -> list[tuple[str, str]]:
    """The names and values of an option such as --guess "a=1, b=2"."""
    found = [parts(item, "=") for item in items(options)]
    if wrong := [name for name, _, value in found if not value]:
        raise InputError(f"--{option} has no value for {wrong[0]!r}. Write name=value.")
    return [(name, value) for name, _, value in found]


def number(option: str, text: str) -> float:
    """The number that ``text`` spells."""
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--{option} needs a number in place of {text!r}. See --help.") from None


def _number_or_formula(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _limits(text: str) -> tuple[float | None, float | None]:
    low, mark, high = parts(text, ":")
    if not mark:
        raise InputError(f"--bounds can't use {text!r}. Write k=0:10, or k=0: for an open end.")
    return number("bounds", low) if low else None, number("bounds", high) if high else None


def one_or_each(values: list[Any] | None) -> Any:
    """A single value by itself, since it then serves every observable."""
    return values[0] if values and len(values) == 1 else values or None
