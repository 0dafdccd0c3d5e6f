"""One experiment's data and conditions: as users give them, and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.equations import System
from noisydyn.equations.clock import as_start
from noisydyn.equations.schedule import checked_doses, checked_inputs, default_start
from noisydyn.equations.values import by_name
from noisydyn.fitting.table import observed
from noisydyn.fitting.unknowns import Unknowns, unknowns


@dataclass(frozen=True, eq=False)
class Experiment:
    """One of several records that ``fit_ode`` fits together. The options are those of ``fit_ode``.

    Each experiment has initial values of its own. A parameter is shared, except by an experiment
    that names it in its own ``guess`` or ``fixed``.
    """

    y: Data
    _: KW_ONLY
    name: str | None = None
    t: Data = None
    fs: float | None = None
    dt: float | None = None
    t0: Any = None
    guess: Mapping[str, float] | None = None
    fixed: Mapping[str, float] | None = None
    noise_std: Any = None
    inputs: Mapping[str, Any] | None = None
    doses: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ODERecord(Stored):
    """An experiment after the checks."""

    name: str
    signals: tuple[Signal, ...]  # one for each observable
    errors: tuple[Array | None, ...]  # each sample's noise level, where it is given
    t0: float
    inputs: Mapping[str, Any]
    doses: Mapping[str, Array]
    labels: Mapping[str, str]  # each of the system's constants, and its name in the fit


def prepare(
    system: System, common: Experiment, bounds: Any
) -> tuple[tuple[ODERecord, ...], Unknowns]:
    """Check the data and the constants. ``common`` holds the arguments of ``fit_ode``."""
    experiments = _experiments(common)
    several = len(experiments) > 1
    records = tuple(_record(system, each, several) for each in experiments)
    if len({record.name for record in records}) < len(records):
        raise InputError("Two experiments have the same name. Give each its own.")
    names = list(dict.fromkeys(label for each in records for label in each.labels.values()))
    options = {"guess": common.guess, "fixed": common.fixed, "bounds": bounds}
    spread = {key: _spread(key, given, records, names) for key, given in options.items()}
    for each, record in zip(experiments, records, strict=True):
        guess, fixed = (
            {record.labels[k]: v for k, v in by_name(key, getattr(each, key)).items()}
            for key in ("guess", "fixed")
        )
        spread["guess"] |= guess
        spread["fixed"] = {k: v for k, v in spread["fixed"].items() if k not in guess} | fixed
    return records, unknowns(names, **spread)


def _experiments(common: Experiment) -> list[Experiment]:
    """The experiments, with the common options wherever they have none of their own."""
    listed = list(common.y) if isinstance(common.y, list | tuple) else [common.y]
    if not listed or not isinstance(listed[0], Experiment):
        return [replace(common, name="1", guess=None, fixed=None)]
    if not all(isinstance(each, Experiment) for each in listed):
        raise InputError("The data mix experiments with other things. Make each an Experiment.")
    shared = ("t", "fs", "dt", "t0", "noise_std", "inputs", "doses")
    return [
        replace(
            each,
            name=str(index + 1 if each.name is None else each.name),
            **{key: getattr(common, key) for key in shared if getattr(each, key) is None},
        )
        for index, each in enumerate(listed)
    ]


def _spread(option: str, given: Any, records: Sequence[ODERecord], names: list[str]) -> Any:
    """A value for "x(0)" serves every experiment, and one for "x(0)[a]" only that one."""
    values = by_name(option, given, dict.fromkeys([*records[0].labels, *names]))
    labels = [pair for record in records for pair in record.labels.items()]
    general = {label: values[name] for name, label in labels if name in values}
    return general | {label: values[label] for label in names if label in values}


def _record(system: System, given: Experiment, several: bool) -> ODERecord:
    signals, origin = observed(system.observables, given.y, t=given.t, fs=given.fs, dt=given.dt)
    if all(np.isnan(signal.values).all() for signal in signals):
        raise InputError(
            "The data are too short: 0 valid samples. Give values that are not all NaN."
        )
    times = np.concatenate([signal.times for signal in signals])
    t0 = as_start(given.t0, origin, default_start(system, times))
    own = {*by_name("guess", given.guess, system.constants)}
    own |= {*by_name("fixed", given.fixed, system.constants)}
    return ODERecord(
        name=str(given.name),
        signals=signals,
        errors=_errors(system, given.noise_std, signals),
        t0=t0,
        inputs=checked_inputs(system, given.inputs, signals[0].times, origin),
        doses=checked_doses(system, given.doses, origin),
        labels={
            name: f"{name}[{given.name}]" if several and (name in own or "(0)" in name) else name
            for name in system.constants
        },
    )


def per_observable(option: str, given: Any, system: System) -> list[Any]:
    """One value for all observables, a list of one for each, or a dict for some of them."""
    names = system.observables
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        found = by_name(option, dict(given.items()), names)
        return [found.get(name) for name in names]
    if isinstance(given, np.ndarray) and given.ndim == 2 and given.shape[1] == len(names):
        return list(given.T)
    listed = isinstance(given, list | tuple) or np.ndim(given) == 1
    return list(given) if listed and len(given) == len(names) else [given] * len(names)


def _errors(system: System, noise_std: Any, signals: Sequence[Signal]) -> tuple[Array | None, ...]:
    def checked(level: Any, signal: Signal) -> Array:
        errors = as_floats(np.atleast_1d(level), "noise_std")
        errors = np.full(len(signal), errors[0]) if errors.shape == (1,) else errors.copy()
        usable = (errors > 0) & (errors < np.inf)
        if errors.shape != signal.values.shape or not (usable | np.isnan(signal.values)).all():
            raise InputError(
                f"noise_std can't be used for {signal.name}. Give a number above zero, one for "
                "each observable, or one for each sample."
            )
        return errors

    pairs = zip(per_observable("noise_std", noise_std, system), signals, strict=True)
    return tuple(None if level is None else checked(level, signal) for level, signal in pairs)
