"""Profile likelihood: one parameter is moved, and all others are fitted again."""

import math
from dataclasses import dataclass

import numpy as np

from noisydyn.core.types import Array
from noisydyn.ode.problem import Problem

_STRIDE = 0.5  # of the deviance's root, between points
_TRIES = 40


@dataclass(frozen=True, eq=False)
class Profile:
    """Twice the loss of log-likelihood along a parameter, and its 95% interval.

    An end that the data leave open is the parameter's bound, or infinite.
    """

    values: Array
    deviance: Array
    threshold: float
    lower: float
    upper: float


def profile(
    problem: Problem, nodes: Array, theta: Array, top: float, index: int, error: float, limit: float
) -> Profile:
    """Walk both ways from the optimum, of log-likelihood ``top``, to a deviance of ``limit``."""
    first = min(_STRIDE * error, abs(theta[index]) / 4 or math.inf)
    ends, points = [], [(theta[index], 0.0)]
    for step, bound in ((-first, problem.lower[index]), (first, problem.upper[index])):
        values, roots = _walk(problem, nodes, theta, top, index, step, bound, math.sqrt(limit))
        crossed = roots[-1] >= math.sqrt(limit)
        ends.append(np.interp(math.sqrt(limit), roots[-2:], values[-2:]) if crossed else bound)
        points += [(v, root * abs(root)) for v, root in zip(values[1:], roots[1:], strict=True)]
    values, deviance = np.array(sorted(points)).T
    return Profile(values, deviance, limit, float(ends[0]), float(ends[1]))


def _walk(
    problem: Problem,
    nodes: Array,
    theta: Array,
    top: float,
    index: int,
    step: float,
    bound: float,
    goal: float,
) -> tuple[list[float], list[float]]:
    """Values of the parameter, and the deviance's root at each; negative above the optimum."""
    lower, upper = problem.lower, problem.upper
    values, roots, heading = [theta[index]], [0.0], 0 * theta
    for _ in range(_TRIES):
        if roots[-1] >= goal or values[-1] == bound:
            break
        moved = np.clip(theta + step * heading, lower, upper)
        moved[index] = np.clip(values[-1] + step, lower[index], upper[index])
        problem.lower, problem.upper = lower.copy(), upper.copy()
        problem.lower[index] = problem.upper[index] = moved[index]
        outcome = problem.polish(nodes, moved, iterations=50)
        loss = 2 * (top - outcome.log_likelihood)
        root = math.copysign(math.sqrt(abs(loss)), loss)
        if not root - roots[-1] < 2 * _STRIDE or (root >= goal and not outcome.solution.converged):
            step /= 3
            continue
        heading = (outcome.solution.theta - theta) / (moved[index] - values[-1] or step)
        nodes, theta = outcome.solution[:2]
        step *= _STRIDE / max(root - roots[-1], _STRIDE / 2)
        values.append(moved[index])
        roots.append(root)
    problem.lower, problem.upper = lower, upper
    return values, roots
