"""``noisydyn fit ode``."""

from typing import Literal

import noisydyn as nd
from noisydyn.cli.equations import (
    constants,
    equations_text,
    items,
    number,
    one_or_each,
    pairs,
    parts,
)
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source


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
    text = equations_text(equations, output)
    recording = source.recording()
    columns = {k: v or k for k, _, v in (parts(item, "=") for item in items(input))}
    system = nd.System(text, observe=observe, inputs=list(columns))
    data = [signal for signal in recording if signal.name not in columns.values()]
    names = {signal.name.casefold() for signal in data}
    if not observe and (found := [state for state in system.states if state.casefold() in names]):
        system = nd.System(text, observe=found, inputs=list(columns))
    doses: dict[str, list[tuple[float, float]]] = {}
    for state, given in pairs("dose", dose):
        amount, _, time = parts(given, "@")
        doses.setdefault(state, []).append((number("dose", time), number("dose", amount)))
    fit = nd.fit_ode(
        system,
        data,
        **constants(guess, fixed, bounds),
        t0=t0,
        noise=one_or_each(items(noise)) or "constant",
        noise_std=one_or_each(noise_std),
        inputs={name: recording[column] for name, column in columns.items()},
        doses=doses,
        method=method,
        nodes=nodes,
        restarts=restarts,
        seed=seed,
    )
    output.deliver(fit, source.file)
