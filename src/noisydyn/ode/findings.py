"""What a fit has to say about itself, in plain words."""

import math
from collections.abc import Sequence

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.core.words import in_prose
from noisydyn.equations import steppers
from noisydyn.ode import noise
from noisydyn.ode.problem import Outcome
from noisydyn.ode.search import PATTERN, Search

_TIED, _LINKED = 0.995, 0.9  # correlations that group any two parameters, and two loose ones
_LOOSE, _LOOSE_IF_TIED = 0.5, 0.15  # relative errors beyond which a parameter is undetermined


def failure(found: Search) -> str:
    """Why the result is no checked optimum, and what to try; empty if it is one."""
    best = found.best
    if not best.solution.converged and best.problem.work > best.problem.limit:
        return (
            "The search was stopped, because the equations take too many steps to integrate. Check "
            "the guess and the unit of time, give bounds, or raise restarts to allow more work."
        )
    if best.solution.sweep is None:
        return _cannot_run(best)
    if best.log_likelihood == -math.inf:
        return (
            "The segments could not be joined into one trajectory. Check the equations and the "
            "fixed values, give a closer guess or bounds, or raise nodes or restarts."
        )
    strongest, share = best.pattern
    if strongest > PATTERN and share > 0.5:
        return (
            "The trajectory misses most of the pattern in the data, so this is a false optimum or "
            "the wrong model. Check the equations and the unit of time, give a closer guess, or "
            "raise restarts. If noise drives the dynamics, use fit_sde."
        )
    if not best.solution.converged:
        return (
            "The search stopped before it reached an optimum, as it does where a parameter runs "
            "off without limit. Give bounds or a closer guess, or fix undetermined parameters."
        )
    if strongest > 2 * PATTERN and found.agreeing == 1 < found.starts:
        return (
            f"The residuals are far from white, and only one of {found.starts} starts led here, so "
            "a better optimum may exist. Raise restarts, or give a closer guess."
        )
    return _collapsed(best)


def _cannot_run(best: Outcome) -> str:
    if best.problem.status == steppers.EXHAUSTED:
        return "The solution varies too fast to follow. Check the guess and the time unit."
    advice = (
        "The equations can't be run from the guess: the solution blows up, divides by zero or "
        "leaves the range of a function. Check the equations and the initial values, or give "
        "another guess or bounds."
    )
    relative = any(kind != noise.CONSTANT for kind in best.problem.task.samples.kinds)
    return advice + relative * " This kind of noise also needs predictions above zero."


def _collapsed(best: Outcome) -> str:
    """The likelihood has no maximum where the curve can pass through all of an observable."""
    system, _, unknowns, samples = best.problem.task
    for index, group in samples.estimated.items():
        exact = (
            samples.kinds[index] < noise.COUNT and best.levels[index] <= 10 * samples.finest[index]
        )
        if exact and len(group) <= len(unknowns.names):
            return (
                f"{system.observables[index]} has too few samples to show its noise level, since "
                "the curve can pass through them all. Give its noise_std."
            )
    return ""


def remarks(found: Search) -> list[str]:
    """What to know about a checked optimum."""
    best, (_, _, unknowns, samples) = found.best, found.best.problem.task
    said, theta = [], best.solution.theta
    if best.pattern[0] > PATTERN:
        said.append(
            "Neighbouring residuals are alike, so the model misses something and the standard "
            f"errors are too small. {found.agreeing} of {found.starts} starts led to this optimum."
        )
    held = (theta == unknowns.lower) | (theta == unknowns.upper)
    if names := [name for name, at in zip(unknowns.names, held, strict=True) if at]:
        said.append(f"At a bound, where only a profile interval is reliable: {in_prose(names)}.")
    z = samples.deviations(best.predicted, best.levels)
    z = z[~np.isnan(samples.given) | (samples.kind_of == noise.POISSON)]
    if len(z) and z @ z > 1.5 * len(z) + 5 * math.sqrt(len(z)):
        said.append(
            f"The data scatter {math.sqrt(z @ z / len(z)):.2g} times as much as the given noise "
            "allows, so the standard errors are too small. Leave out noise_std, or use "
            "noise='count' in place of 'poisson'."
        )
    if len(z) > len(theta) + 10 and z @ z < 0.1 * (len(z) - len(theta)):
        said.append(
            "The data scatter far less than the given noise, so the standard errors may be too "
            "large. Leave out noise_std to have it estimated."
        )
    return said


def undetermined(relative_errors: Array, correlation: Array, flat: Mask) -> list[list[int]]:
    """The parameters that the data don't determine, in groups that trade off against each other."""
    likeness = np.fmax(np.abs(correlation - np.eye(len(flat))), 0.0)
    allowed = np.where(likeness.max(axis=0, initial=0) > _TIED, _LOOSE_IF_TIED, _LOOSE)
    loose = np.flatnonzero(flat | (relative_errors > allowed))
    groups: list[list[int]] = []
    for index in loose:
        partners = {int(index), *np.flatnonzero(likeness[index] > _TIED).tolist()}
        partners |= {int(other) for other in loose if likeness[index, other] > _LINKED}
        merged = partners.union(*(group for group in groups if partners & set(group)))
        groups = [*(group for group in groups if not merged & set(group)), sorted(merged)]
    return groups


def statement(group: Sequence[str]) -> str:
    """The sentence for one such group."""
    if len(group) == 1:
        return f"The data cannot determine {group[0]}. Fix it, or measure more."
    return (
        f"The data cannot separate {in_prose(group)}: a change in one is made up by the "
        f"other{'s' * (len(group) > 2)}. Fix one of them, or measure more."
    )
