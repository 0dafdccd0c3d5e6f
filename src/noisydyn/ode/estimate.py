"""``fit_ode``: from the caller's arguments to a fit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError, check_choice, check_count, check_seed
from noisydyn.core.stored import plain
from noisydyn.core.types import Array, Data, Mask
from noisydyn.equations import System
from noisydyn.fitting.fit import noise_names
from noisydyn.fitting.unknowns import with_formulas
from noisydyn.ode import findings, search
from noisydyn.ode import noise as noises
from noisydyn.ode.experiments import Experiment, per_observable, prepare
from noisydyn.ode.fit import ODEFit
from noisydyn.ode.problem import Outcome, Task
from noisydyn.ode.samples import Samples
from noisydyn.ode.solution import ODESolution, named

METHODS = ("multiple_shooting", "initial_value")
MAX_SLOPES = 10**8  # samples times (states + unknowns)
_KEPT_NODES = 200  # of each iteration


def fit_ode(
    system: System | str,
    y: Data,
    *,
    t: Data = None,
    fs: float | None = None,
    dt: float | None = None,
    guess: Mapping[str, float] | None = None,
    t0: Any = None,
    fixed: Mapping[str, float | str] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    noise: str | Sequence[str] | Mapping[str, str] = "constant",
    noise_std: Any = None,
    inputs: Mapping[str, Any] | None = None,
    doses: Mapping[str, Any] | None = None,
    method: str = "multiple_shooting",
    nodes: int | None = None,
    restarts: int = search.RESTARTS,
    seed: int = 0,
) -> ODEFit:
    """Estimate the parameters and initial values of differential equations.

    Parameters
    ----------
    system
        The equations.
    y
        A column for each observable, matched by name where it has names; or a list of
        ``nd.ode.Experiment``. NaN marks a missing value.
    t, fs, dt
        The times, a column's name, or a sampling rate; by default the data's own clock. Times may
        be uneven, repeated or unsorted, and dates count in days.
    guess
        A rough value for each parameter. ``"x(0)"`` is the state x at ``t0``, and may be left out.
    t0
        When the initial values hold; by default the first time.
    fixed
        Known values, or formulas such as ``{"S(0)": "N - I(0)"}``.
    bounds
        Limits such as ``{"k": (0, None)}``.
    noise
        "constant", "proportional", "lognormal", "count" or "poisson", for all observables or each.
    noise_std
        The noise level where it is known: one number, one for each observable, or one for each
        sample. It is relative, unless the noise is constant.
    inputs
        Each input of the system as ``(times, values)``, a signal, or a value for each row.
    doses
        For a state, pairs of (time, amount) that are added to it.
    method
        "multiple_shooting", or "initial_value" for one trajectory from the guess.
    nodes
        The segments in each experiment; by default as many as the data's time scale needs.
    restarts, seed
        How many further starts may be tried, and the seed of their guesses.
    """
    check_choice("method", method, METHODS)
    count = None if nodes is None else check_count("nodes", nodes, high=10**6)
    effort = count, check_count("restarts", restarts, 0, 10**4), check_seed(seed)
    system, held = with_formulas(system, fixed)
    data = {"t": t, "fs": fs, "dt": dt, "t0": t0, "inputs": inputs, "doses": doses}
    common = Experiment(y, guess=guess, fixed=held, noise_std=noise_std, **data)
    task = _task(system, common, bounds, noise)
    options: dict[str, Any] = {"guess": guess, "fixed": fixed, "bounds": bounds, "noise": noise}
    options |= {"method": method, "nodes": nodes, "restarts": restarts, "seed": seed}
    with np.errstate(all="ignore"):  # a failed start is full of NaN, and is reported as such
        found = search.search(task, *effort) if method == METHODS[0] else search.shoot_once(task)
        failure = findings.failure(found)
        if method != METHODS[0]:
            failure = _beside_shooting(found, failure, effort)
        notes = [failure] if failure else findings.remarks(found)
        return _fit(found.best, method, not failure, notes, plain(options))


def _task(system: System, common: Experiment, bounds: Any, noise: Any) -> Task:
    if system.process_noise:
        raise InputError("This system has process noise. Fit it with fit_sde, or leave that out.")
    chosen = [kind or "constant" for kind in per_observable("noise", noise, system)]
    kinds = [noises.KINDS.index(check_choice("noise", kind, noises.KINDS)) for kind in chosen]
    records, unknowns = prepare(system, common, bounds)
    for record in records:
        for kind, signal, errors in zip(kinds, record.signals, record.errors, strict=True):
            noises.check_values(kind, signal)
            if kind == noises.POISSON and errors is not None:
                raise InputError("Poisson noise has no level. Leave out noise_std, or use 'count'.")
    samples, free = Samples(records, kinds), len(unknowns.names)
    if not free:
        raise InputError("Everything is fixed. Move a value to guess, or use System.simulate.")
    if len(samples.y) < (needed := free + len(samples.estimated)):
        raise InputError(
            f"The data are too short: {len(samples.y)} valid samples for {needed} unknowns. "
            "Give more data, or fix some values."
        )
    if np.ptp(samples.y) == 0 < len(samples.y) - 1:
        raise InputError("The data are constant, so there are no dynamics. Pick another channel.")
    if samples.times.max() <= min(record.t0 for record in records):
        raise InputError("All samples are at the initial time. Give later ones, or an earlier t0.")
    if len(samples.y) * (len(system.states) + free) > MAX_SLOPES:
        raise InputError(
            f"Samples times states and unknowns exceed {MAX_SLOPES:,}. Fit a shorter stretch."
        )
    return Task(system, records, unknowns, samples)


def _beside_shooting(found: search.Search, failure: str, effort: tuple[Any, int, int]) -> str:
    """One start can't tell a false optimum from a wrong model, so multiple shooting is asked."""
    if failure:
        return f"{failure} The default method='multiple_shooting' is far more robust."
    if search.starts_needed(found.best) > 1:
        rival = search.search(found.best.problem.task, *effort).best
        if (gain := rival.log_likelihood - found.best.log_likelihood) > 0.1:
            return (
                "This is a local optimum: method='multiple_shooting' reaches a log-likelihood "
                f"that is higher by {gain:.3g}."
            )
    return ""


def _fit(best: Outcome, method: str, converged: bool, notes: list[str], options: Any) -> ODEFit:
    system, records, _, samples = best.problem.task
    nodes, theta = best.solution[:2]
    whole = best.log_likelihood > -math.inf
    spread = best.problem.uncertainty(nodes, theta, best.levels) if whole else None
    solution = _solution(best, spread.theta if spread else np.full((len(theta),) * 2, np.nan))
    params, stderr = _estimates(best, solution)
    groups = _undetermined(best, solution, spread.flat) if spread else []
    return ODEFit(
        model=solution.model(system, records[0], samples.kinds),
        signals=tuple(signal for record in records for signal in record.signals),
        method=method,
        params=params,
        stderr=stderr,
        parameter_count=len(theta) + len(samples.estimated),
        converged=converged,
        notes=(*notes, *map(findings.statement, groups)),
        options=options,
        records=records,
        solution=solution,
        undetermined=tuple(name for group in groups for name in group),
    )


def _solution(best: Outcome, covariance: Array) -> ODESolution:
    problem, path = best.problem, best.solution.path
    unknowns, kept = problem.task.unknowns, min(len(problem.node_times[0]), _KEPT_NODES)
    return ODESolution(
        names=unknowns.names,
        bounds=np.array([unknowns.lower, unknowns.upper]),
        fixed=unknowns.fixed,
        covariance=covariance,
        levels=best.levels,
        scale=problem.scale,
        node_times=tuple(problem.node_times),
        nodes=best.solution.nodes,
        past_theta=np.array([each for _, each in path]),
        past_nodes=np.array([each[:kept] for each, _ in path]),
    )


def _estimates(best: Outcome, solution: ODESolution) -> tuple[dict[str, float], dict[str, float]]:
    """The constants, derived quantities and noise levels by name, and their standard errors."""
    system, records, unknowns, samples = best.problem.task
    values = unknowns.values(best.solution.theta)
    params = {label: values[label] for record in records for label in record.labels.values()}
    stderr = dict.fromkeys(params, 0.0) | dict(zip(unknowns.names, solution.errors, strict=True))
    for name, (tree, record) in named(system, records).items():
        params[name], stderr[name] = solution.derive(tree, record)
    for index, group in samples.estimated.items():
        name = noise_names(system.observables)[index]
        name = f"{name} (observation)" if name in params else name
        params[name] = level = best.levels[index]
        stderr[name] = noises.level_error(samples.kinds[index], best.predicted[group], level)
    return params, stderr


def _undetermined(best: Outcome, solution: ODESolution, flat: Mask) -> list[list[str]]:
    """An error is judged against the estimate or the guess, and that of x(0) against x as well."""
    system, records, unknowns, _ = best.problem.task
    sizes = np.fmax(np.abs(best.solution.theta), np.abs(unknowns.start))
    for record in records:
        for state, scale in zip(system.states, best.problem.scale, strict=False):
            if (label := record.labels.get(f"{state}(0)")) in unknowns.names:
                index = unknowns.names.index(label)
                sizes[index] = max(sizes[index], scale)
    groups = findings.undetermined(solution.errors / sizes, solution.correlation, flat)
    return [[unknowns.names[index] for index in group] for group in groups]
