"""``noisydyn fit ode``."""

from pathlib import Path
from typing import Any, Literal

import noisydyn as nd
from noisydyn.cli.output import PRINT, Output, check_targets
from noisydyn.cli.source import Source
from noisydyn.core.errors import InputError


def ode(
    source: Source,
    *,
    equations: str,
    observe: list[str] | None = None,
    guess: list[str] | None = None,
    fixed: list[str] | None = None,
    bounds: list[str] | None = None,
    t0: float | None = None,
    noise: list[str] | None = None,
    noise_std: list[float] | None = None,
    input: list[str] | None = None,
    dose: list[str] | None = None,
    method: Literal["multiple_shooting", "initial_value"] = "multiple_shooting",
    nodes: int | None = None,
    restarts: int = 30,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Fit differential equations by multiple shooting.

    Parameters
    ----------
    equations
        Text such as "x' = a*x - b*x*y; y' = b*x*y - c*y", or a file that holds it.
    observe
        What a column measures, as x or "in_bed = I". By default, the states that have a column.
    guess
        Rough values, as "a=1, b=0.5, y(0)=2".
    fixed
        Known values or formulas, as "N=763, S(0)=N-I(0)".
    bounds
        Limits, as "a=0:, b=0:10".
    t0
        When the initial values hold; by default the first time.
    noise
        constant, proportional, lognormal, count or poisson: once, or once for each observable.
    noise_std
        The noise level, if it is known: once, or once for each observable.
    input
        A column that the equations use as a measured input, as u or "u=column".
    dose
        An amount added to a state at a time, as "gut=100@0, gut=50@12".
    method
        initial_value fits one trajectory from the guess, for comparison.
    nodes
        The number of segments; by default as many as the data's time scale needs.
    restarts
        How many further starts may be tried.
    seed
        The seed of those starts.
    """
    text = _text(equations, output)
    recording = source.recording()
    columns = {k: v or k for k, _, v in (_parts(item, "=") for item in _items(input))}
    system = nd.System(text, observe=observe, inputs=list(columns))
    data = [signal for signal in recording if signal.name not in columns.values()]
    names = {signal.name.casefold() for signal in data}
    if not observe and (found := [state for state in system.states if state.casefold() in names]):
        system = nd.System(text, observe=found, inputs=list(columns))
    doses: dict[str, list[tuple[float, float]]] = {}
    for state, given in _pairs("dose", dose):
        amount, _, time = _parts(given, "@")
        doses.setdefault(state, []).append((_number("dose", time), _number("dose", amount)))
    fit = nd.fit_ode(
        system,
        data,
        guess={name: _number("guess", value) for name, value in _pairs("guess", guess)},
        fixed={name: _number_or_formula(value) for name, value in _pairs("fixed", fixed)},
        bounds={name: _limits(value) for name, value in _pairs("bounds", bounds)},
        t0=t0,
        noise=_one_or_each(_items(noise)) or "constant",
        noise_std=_one_or_each(noise_std),
        inputs={name: recording[column] for name, column in columns.items()},
        doses=doses,
        method=method,
        nodes=nodes,
        restarts=restarts,
        seed=seed,
    )
    output.deliver(fit, source.file)


def _text(equations: str, output: Output) -> str:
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


def _items(options: list[str] | None) -> list[str]:
    """The parts of a repeated option, split at commas outside brackets."""
    items = [""]
    for piece in ",".join(options or []).split(","):
        inside = items[-1].count("(") > items[-1].count(")")
        items += [f"{items.pop()},{piece}" if inside else piece]
    return [item.strip() for item in items if item.strip()]


def _parts(text: str, mark: str) -> list[str]:
    return [part.strip() for part in text.partition(mark)]


def _pairs(option: str, options: list[str] | None) -> list[tuple[str, str]]:
    parts = [_parts(item, "=") for item in _items(options)]
    if wrong := [name for name, _, value in parts if not value]:
        raise InputError(f"--{option} has no value for {wrong[0]!r}. Write name=value.")
    return [(name, value) for name, _, value in parts]


def _number(option: str, text: str) -> float:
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
    low, mark, high = _parts(text, ":")
    if not mark:
        raise InputError(f"--bounds can't use {text!r}. Write k=0:10, or k=0: for an open end.")
    return _number("bounds", low) if low else None, _number("bounds", high) if high else None


def _one_or_each(values: list[Any] | None) -> Any:
    return values[0] if values and len(values) == 1 else values or None
