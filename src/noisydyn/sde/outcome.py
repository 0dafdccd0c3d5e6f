"""Which filter has the last word, and what there is to say about it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.gaussian import Z95
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Mask
from noisydyn.fitting.errors import covariance
from noisydyn.fitting.fit import FrozenDict
from noisydyn.report.content import with_error
from noisydyn.sde.fit import SDEFit
from noisydyn.sde.likelihood import FILTERS, Estimate
from noisydyn.sde.model import SDE, collapse
from noisydyn.sde.refine import Particles, Refined
from noisydyn.sde.search import Found
from noisydyn.sde.space import Free
from noisydyn.sde.start import is_linear

_SAME = 0.5  # log-likelihoods this close, beyond their error, agree
_FLAT = 30.0  # a standard error of so many units of a coordinate determines nothing
_ROUGH = 0.5  # the most Monte Carlo error in an estimate, in standard errors
_OPEN = np.array([[-math.inf], [math.inf]])

_UNSETTLED = "Halving the sub-step still changes the likelihood. Try a larger substeps."


class Outcome(NamedTuple):
    """A fit before it is dressed."""

    model: SDE
    ends: Array  # of the 95% intervals, in two rows
    log_likelihood: float
    error: float
    converged: bool
    notes: tuple[str, ...]


def of_gaussian(found: Found) -> Outcome:
    """A Gaussian filter's answer, as it stands."""
    space, optimum, model = found.space, found.optimum, found.model
    spread, flat = _spread(found)
    notes = [] if found.settled else [_UNSETTLED]
    if not optimum.converged:
        notes.append(
            f"The search reached no maximum of the {FILTERS[model.method]} filter's likelihood, "
            "which is rough where the filter loses track. Try another guess, or method='particle'."
        )
    ends = np.where(flat, _OPEN, space.ends(optimum.x, Z95 * np.sqrt(np.diag(spread))))
    converged = optimum.converged and found.settled
    return Outcome(model, ends, optimum.value, 0.0, converged, tuple(notes))


def with_particles(found: Found, cloud: Particles, insist: bool) -> Outcome:
    """The Gaussian answer if the particle likelihood bears it out, and else the particles'."""
    plain, name = of_gaussian(found), FILTERS[found.model.method]
    if not insist and is_linear(plain.model.system):
        exact = "The system is linear, so the Kalman filter is exact and no particles are needed."
        return plain._replace(notes=(*plain.notes, exact))
    model, check = cloud.pilot(plain.model)
    if abs(check.value - plain.log_likelihood) < 2 * _SAME + 4 * check.error:  # too close to call
        model, check = cloud.sized(model, check)
    compared = (
        f"At the {name} filter's optimum its log-likelihood is {plain.log_likelihood:.1f}, and the "
        f"particle filter's {with_error(check.value, check.error)}"
    )
    if not insist and _is_borne_out(plain, cloud, model, check):
        return plain._replace(
            notes=(*plain.notes, f"{compared}. They agree, so the former is used.")
        )
    model, check = cloud.livelier(found.space, model, check)
    if not insist and check.value <= plain.log_likelihood:
        model, check = cloud.sized(model, check)
        lost = check.collapses.size or not cloud.precise(check)
        if lost and check.value <= plain.log_likelihood:
            return _unchecked(plain, check, model, name)
    refined = cloud.refine(found.space.free, model, check)
    said = (
        ()
        if insist
        else (f"{compared}. Their predictions differ, so the fit went on with particles.",)
    )
    return _of_particles(refined, cloud, _spread(found)[1], said)


def as_fit(
    result: Outcome, free: Free, signals: Sequence[Signal], options: Mapping[str, Any]
) -> SDEFit:
    """The fit, with every constant and noise level by name.

    A standard error is such that 1.96 of them reach the further end of the interval.
    """
    model, notes, values = result.model, list(result.notes), free.read(result.model)
    params = {**model.params, **dict(zip(free.names, values, strict=True))}
    errors = np.abs(result.ends - values).max(axis=0) / Z95
    stderr = dict.fromkeys(params, 0.0) | dict(zip(free.names, errors, strict=True))
    ends = np.clip(result.ends, free.lower, free.upper).T.tolist()
    if flat := [name for name in free.names if stderr[name] == math.inf]:
        notes.append(f"The data don't determine {', '.join(flat)}. Give a known value in fixed.")
    limited = np.isclose(values, free.lower, 1e-9, 0) | np.isclose(values, free.upper, 1e-9, 0)
    for name in np.array(free.constants, str)[limited[: len(free.constants)]]:
        notes.append(f"{name} ended at its bound, {params[name]:g}, so its interval is one-sided.")
    return SDEFit(
        model=model,
        signals=tuple(signals),
        method=model.method,
        params=params,
        stderr=stderr,
        parameter_count=len(free.names),
        converged=result.converged,
        notes=tuple(notes),
        options=options,
        maximum=result.log_likelihood,
        log_likelihood_error=result.error,
        intervals=FrozenDict(zip(free.names, map(tuple, ends), strict=True)),
    )


def _spread(found: Found) -> tuple[Array, Mask]:
    """The covariance of the coordinates, and which of them the data leave open."""
    if not found.space.free.names:
        return np.empty((0, 0)), np.empty(0, bool)
    spread = covariance(found.optimum.information)
    return spread, np.diag(spread) > _FLAT**2


def _is_borne_out(plain: Outcome, cloud: Particles, model: SDE, check: Estimate) -> bool:
    """Whether the two filters agree, in the sum and sample by sample."""
    slack = _SAME + 2.5 * check.error
    agree = abs(check.value - plain.log_likelihood) <= slack and cloud.precise(check)
    return plain.converged and agree and cloud.departure(model, plain.model) <= slack


def _unchecked(plain: Outcome, check: Estimate, model: SDE, name: str) -> Outcome:
    note = (
        f"The {name} filter is used unchecked, since {model.particles:,} particles can't follow "
        "these data: the process noise is too weak, or the model misses some samples by far."
    )
    collapsed = [collapse(check.collapses)] if check.collapses.size else []
    return plain._replace(notes=(*plain.notes, note, *collapsed))


def _of_particles(refined: Refined, cloud: Particles, flat: Mask, said: Sequence[str]) -> Outcome:
    space, summit, found = refined.space, refined.summit, refined.estimate
    model, notes = refined.model, [*said] if refined.settled else [*said, _UNSETTLED]
    if summit.error > _ROUGH:
        notes.append(
            f"The particle likelihood, which scatters by {summit.noise:.2g} with "
            f"{model.particles:,} particles, showed no clear maximum. Try more particles or "
            "another guess, or fix a parameter."
        )
    if found.collapses.size:
        notes.append(collapse(found.collapses))
    if not math.isfinite(found.value):
        notes.append("Every particle diverged. Check the equations, or try more substeps.")
    spread = covariance(summit.information) * (1 + min(summit.error, 1.0) ** 2)
    ends = np.where(flat, _OPEN, space.ends(summit.x, cloud.reach(refined, spread)))
    converged = summit.error <= _ROUGH and refined.settled and math.isfinite(found.value)
    return Outcome(model, ends, found.value, found.error, converged, tuple(notes))
