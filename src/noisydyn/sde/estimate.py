"""``fit_sde``: a Gaussian filter first, and particles where that is not enough."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from noisydyn.core.arrays import without_gaps
from noisydyn.core.door import check_samples
from noisydyn.core.errors import InputError, check_choice
from noisydyn.core.progress import progress
from noisydyn.core.seeds import generator
from noisydyn.core.types import Array, Data
from noisydyn.equations import System, trees
from noisydyn.equations.clock import as_start
from noisydyn.equations.values import by_name, noise_levels
from noisydyn.fitting.fit import noise_names
from noisydyn.fitting.table import observed
from noisydyn.fitting.unknowns import checked_limits, unknowns, with_formulas
from noisydyn.sde import likelihood, outcome, search, start, systems
from noisydyn.sde.fit import SDEFit
from noisydyn.sde.model import SDE, check_settings, check_system
from noisydyn.sde.refine import Particles
from noisydyn.sde.samples import Samples, as_samples
from noisydyn.sde.space import Free, is_amplitude

MAX_SAMPLES = 2 * 10**6


def fit_sde(
    system: System | str,
    y: Data,
    *,
    t: Data = None,
    fs: float | None = None,
    dt: float | None = None,
    t0: Any = None,
    guess: Mapping[str, float] | None = None,
    fixed: Mapping[str, float | str] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    noise_std: float | Sequence[float] | None = None,
    method: str = "auto",
    substeps: int | None = None,
    particles: int | None = None,
    seed: int = 0,
) -> SDEFit:
    """Estimate a stochastic system's parameters, its process noise and the observation noise.

    Parameters
    ----------
    system
        A ``System`` with ``process_noise``, or a ready-made one, which needs no guess:
        "van-der-pol", "duffing", "hopf", "double-well" or "fitzhugh-nagumo".
    y
        The data, with a column for each observable. NaN marks a gap.
    t, fs, dt
        The times, which may be uneven, or the sampling, where ``y`` has no clock.
    guess, fixed, bounds
        Starting values, known values and (low, high) limits, by name. A state is drawn at random
        when the record begins, unless its initial value, such as "x(0)", is guessed or fixed.
    t0
        The time of those initial values; by default the first time.
    noise_std
        The observation noise, if it is known: one level, or one for each observable.
    method
        "ekf" and "ukf" maximise the likelihood of a Gaussian filter, which is fast, and biased if
        the system is strongly nonlinear. "particle" maximises the true one. "auto" checks the
        unscented filter against it, and goes on with particles if they differ.
    substeps, particles
        Integration steps per sample, and the size of the cloud. Both are chosen by checks.
    seed
        For the particles and the starts. The answer does not depend on the number of cores.
    """
    options: dict[str, Any] = {"guess": guess, "fixed": fixed, "bounds": bounds, "method": method}
    options |= {"noise_std": noise_std, "substeps": substeps, "particles": particles, "seed": seed}
    check_choice("method", method, ("auto", *likelihood.FILTERS))
    check_settings(substeps, particles)
    rng = generator(seed)
    ready = systems.ready_made(system) if isinstance(system, str) else None
    equations = ready.system if ready else system
    check_system(equations)
    guess, fixed, noise_std = _without_noise(equations, guess, fixed, noise_std)
    equations, fixed = with_formulas(equations, fixed)
    signals, origin = observed(equations.observables, y, t=t, fs=fs, dt=dt)
    samples = as_samples(signals, as_start(t0, origin, signals[0].times.min()))
    _check_record(samples, len(equations.parameters))
    guesses = [guess]
    if ready:
        bounds = {**ready.bounds, **by_name("bounds", bounds)}
        guesses = [_inside(each, bounds) | guess for each in ready.starts(samples)]
    free, models = _starts(equations, samples, guesses, fixed, bounds, noise_std)
    if not start.given(equations, models[0].params):
        samples = replace(samples, start=samples.times[0])
    settings: dict[str, Any] = {"method": "ekf" if method == "ekf" else "ukf", "substeps": substeps}
    starts = [search.with_first_start(replace(each, **settings), samples) for each in models]
    with progress("Fitting the stochastic system") as tick:
        found = _gaussian(free, starts, samples, rng, tick, method)
        result = outcome.of_gaussian(found)
        if method in ("auto", "particle"):
            cloud = Particles(samples, substeps, particles, seed, tick)
            result = outcome.with_particles(found, cloud, insist=method == "particle")
    return outcome.as_fit(result, free, signals, options)


def _gaussian(
    free: Free, starts: list[SDE], samples: Samples, rng: Any, tick: search.Tick, method: str
) -> search.Found:
    """Unless the caller chose the unscented filter, the extended one steps in where that fails."""
    try:
        return search.search(free, starts, samples, rng, tick)
    except InputError:
        if method in ("ekf", "ukf"):
            raise
    return search.search(free, [replace(each, method="ekf") for each in starts], samples, rng, tick)


def _check_record(samples: Samples, parameters: int) -> None:
    if len(samples.y) > MAX_SAMPLES:
        raise InputError(
            f"fit_sde takes up to {MAX_SAMPLES:,} samples, and these are {len(samples.y):,}. "
            "Fit a stretch of the record, or every few samples of it."
        )
    check_samples(samples.y, max(10, 2 * parameters))
    for column in samples.y.T:
        check_samples(column)


def _without_noise(system: Any, guess: Any, fixed: Any, noise_std: Any) -> tuple[Any, ...]:
    """Take the noise levels out, so that a fit's ``params`` can serve as guess or fixed."""
    names = noise_names(system.observables)
    if set(names) & set(system.constants):
        raise InputError("noise_std is the observation noise. Give the parameter another name.")
    guess, fixed = by_name("guess", guess), by_name("fixed", fixed)
    if noise_std is None and set(names) <= set(fixed):
        noise_std = [fixed.pop(name) for name in names]
    return {name: value for name, value in guess.items() if name not in names}, fixed, noise_std


def _inside(values: dict[str, float], bounds: Any) -> dict[str, float]:
    """A ready-made start, moved into the caller's bounds."""
    limits = {name: checked_limits(name, pair) for name, pair in bounds.items() if name in values}
    return values | {name: float(np.clip(values[name], *pair)) for name, pair in limits.items()}


def _starts(
    system: System, samples: Samples, guesses: Sequence[Any], fixed: Any, bounds: Any, noise: Any
) -> tuple[Free, list[SDE]]:
    """What is free, and a model for each guess."""
    formulas = (tree for tree in system.starts if tree.op != "name")
    named = {*guesses[0], *fixed, *by_name("bounds", bounds), *trees.names(*formulas)}
    by_name("guess", guesses[0], system.constants)
    names = [name for name in system.constants if name in system.parameters or name in named]
    parts = [unknowns(names, each, fixed, bounds) for each in guesses]
    first = parts[0]
    if missing := [name for name, x in zip(first.names, first.start, strict=True) if math.isnan(x)]:
        raise InputError(f"There is no value for {', '.join(missing)}. Give a rough one in guess.")
    noises = noise_names(system.observables) if noise is None else ()
    levels = (
        _first_noise(samples.y) if noise is None else noise_levels(noise, len(system.observables))
    )
    amplitude = np.array([is_amplitude(system, name) for name in first.names], bool)
    amplitude &= first.upper > 0
    # A free initial value could meet its first observation exactly, and the likelihood has no top.
    least = 1e-4 * levels[: len(noises)] * bool(start.given(system, dict.fromkeys(names, 1.0)))
    values = [
        np.where(amplitude, np.abs(each.start) + (each.start == 0), each.start) for each in parts
    ]
    free = Free(
        first.names,
        noises,
        np.append(np.where(amplitude, first.lower.clip(0), first.lower), least),
        np.append(first.upper, [math.inf] * len(noises)),
        np.append(amplitude, np.ones(len(noises), bool)),
        np.append(np.abs(values).max(axis=0), levels[: len(noises)]),
    )
    clock: dict[str, Any] = {"dt": samples.interval, "t0": float(samples.start)}
    return free, [SDE(system, first.values(each), levels, **clock) for each in values]


def _first_noise(y: Array) -> Array:
    """Half of what the second differences would give if they were noise alone."""
    columns = [without_gaps(column) for column in y.T]
    rough = [np.diff(each, min(2, len(each) - 1)).std() / math.sqrt(24) for each in columns]
    return np.maximum(rough, [1e-6 * each.std() for each in columns])
