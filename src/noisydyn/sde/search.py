"""Maximum likelihood with a Gaussian filter: starts, the climb, and the check of the sub-step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.threads import thread_map
from noisydyn.core.types import Array
from noisydyn.filters.gaussian import gaussian_smoother
from noisydyn.fitting.optimize import Optimum, Score, maximize, prediction_score
from noisydyn.sde import likelihood, start
from noisydyn.sde.model import SDE
from noisydyn.sde.samples import Samples
from noisydyn.sde.space import Free, Space
from noisydyn.stats.checks import whiteness

Tick = Callable[[], None]

_HEAD = 1500  # samples on which starts are compared
_CLIMBS, _ATTEMPTS = 3, 4
_LONG, _PART = 40_000, 5  # beyond so many samples, the first fifth is climbed before the whole
_SHORT = 300  # samples on which a start's sub-step and noise are tuned
_ITERATIONS, _FIRST_ITERATIONS = 200, 40  # of a climb, and of one that only compares starts
_FINEST = 256  # sub-steps at a start
_BETTER = 2.0  # the log-likelihood by which another start must beat the first
# The log-likelihood that a climb may leave: from a hundredth to a tenth of a standard error.
_GAIN_PER_SAMPLE, _GAINS = 5e-8, (1e-4, 5e-3)


class Found(NamedTuple):
    """A Gaussian filter's optimum."""

    space: Space
    optimum: Optimum
    settled: bool = True  # whether halving the sub-step came to change nothing

    @property
    def model(self) -> SDE:
        """The model there."""
        return self.space.model(self.optimum.x)


def search(
    free: Free, starts: Sequence[SDE], samples: Samples, rng: np.random.Generator, tick: Tick
) -> Found:
    """The best optimum from the starts and from around them. The first start has precedence."""
    head = samples.head(_HEAD)
    model = _with_visited_start(_explore(free, starts, head, rng, tick).model, head)
    if len(samples.y) > _LONG:  # a nearer start saves passes over the whole record
        part = samples.head(len(samples.y) // _PART)
        nearer = _climb(free, model, part, _FIRST_ITERATIONS, tick).model
        model = max(model, nearer, key=lambda each: _value(each, samples))
    if starts[0].substeps is not None:
        return _climb(free, model, samples, _ITERATIONS, tick)
    substeps, _ = likelihood.choose_substeps(model, samples)
    while True:  # the sub-steps only grow, up to their limit
        found = _climb(free, replace(model, substeps=substeps), samples, _ITERATIONS, tick)
        needed, settled = likelihood.choose_substeps(found.model, samples, least=substeps)
        if needed == substeps or not settled:
            return found._replace(settled=settled)
        model, substeps = found.model, needed


def with_first_start(model: SDE, samples: Samples) -> SDE:
    """The model with a start around the data. Hidden states begin at 0, or at 1 if that fails."""
    times = samples.start + samples.interval * np.arange(128)
    head = samples.head(_HEAD)
    for level in (0.0, 1.0):
        mean, covariance = start.around_data(model.system, model.params, samples.y, times, level)
        value, trial = _started(replace(model, substeps=32), head, mean, covariance)
        if np.diag(covariance).all() and value > -math.inf:
            break
    return replace(trial, substeps=model.substeps)


def _with_visited_start(model: SDE, samples: Samples) -> SDE:
    """The model with the moments that the states have over the record as its start."""
    means, covariances = gaussian_smoother(likelihood.gaussian(model, samples, keep=True))
    with np.errstate(all="ignore"):
        spread = np.cov(means.T, bias=True) + np.median(covariances, axis=0) * np.eye(len(means.T))
    if not np.isfinite(spread).all():
        return model
    value, visited = _started(model, samples, means.mean(axis=0), spread)
    return visited if value > _value(model, samples) - 20 else model


def score(space: Space, samples: Samples, x: Array, least: float = -math.inf) -> Score:
    """The log-likelihood at ``x``, with its gradient and information if it exceeds ``least``."""
    centre = likelihood.gaussian(space.model(x), samples)
    if not centre.log_likelihood > least:
        return centre.log_likelihood, x * math.nan, np.outer(x, x) * math.nan

    def predict(point: Array) -> tuple[Array, Array]:
        run = centre if point is x else likelihood.gaussian(space.model(point), samples)
        return run.errors * (1.0 if run.log_likelihood > -math.inf else math.nan), run.variances

    return prediction_score(predict, x)


def _explore(
    free: Free, starts: Sequence[SDE], samples: Samples, rng: np.random.Generator, tick: Tick
) -> Found:
    """Look ever wider, until an optimum convinces or a round finds no better one."""
    first, best = starts[0], None
    trials = starts if len(starts) > 1 else [first, *_neighbours(free, first, rng, wide=False)]
    for attempt in range(_ATTEMPTS):
        found = _best_of(free, trials, samples, tick)
        gained = found and (not best or found.optimum.value > best.optimum.value + _BETTER)
        best = found if gained else best
        if best and (_is_convincing(best, samples) or (attempt and not gained)):
            break
        centre = replace(best.model, substeps=first.substeps) if best else first
        trials = _neighbours(free, centre, rng, wide=True)
    if not best:
        raise InputError(
            f"The {likelihood.FILTERS[first.method]} filter diverges at the guess and all around "
            "it. Check the signs and units of the guess and of the times, and give hidden states "
            "a rough initial value, as in 'x(0)'."
        )
    return best


def _neighbours(free: Free, model: SDE, rng: np.random.Generator, wide: bool) -> list[SDE]:
    """Models whose constants are within a factor of 3 of this one's, or of 10 and of any sign."""
    values = free.read(model)
    varied = ~free.amplitude & np.array([not name.endswith("(0)") for name in free.names], bool)
    count = min(4 + 4 * varied.sum(), 24) * varied.any()
    # A Latin hypercube, so that even a few starts span each range.
    strata = rng.permuted(np.tile(np.linspace(-1, 1, count), (len(values), 1)), axis=1).T
    trials = values * (10.0 if wide else 3.0) ** (strata * varied)
    flipped = wide & varied & (free.lower < 0) & (rng.random(trials.shape) < 0.25)
    trials = np.clip(np.where(flipped, -trials, trials), free.lower, free.upper)
    return [free.write(model, trial) for trial in trials]


def _best_of(free: Free, starts: Sequence[SDE], samples: Samples, tick: Tick) -> Found | None:
    """Climb from the first start and from the most promising others."""
    tuned = thread_map(lambda model: _tuned(free, model, samples), starts)
    if not (usable := [pair for pair in tuned if pair[0] > -math.inf]):
        return None
    ranked = [usable[0], *sorted(usable[1:], key=lambda pair: -pair[0])][:_CLIMBS]
    found = thread_map(lambda pair: _climb(free, pair[1], samples, _FIRST_ITERATIONS, tick), ranked)
    return max(found, key=lambda each: each.optimum.value + _BETTER * (each is found[0]))


def _is_convincing(found: Found, samples: Samples) -> bool:
    """Whether this is an optimum whose prediction errors leave no clear pattern."""
    run = likelihood.gaussian(found.model, samples)
    return (
        found.optimum.converged and not whiteness((run.errors / np.sqrt(run.variances)).T).p < 1e-3
    )


def _climb(free: Free, model: SDE, samples: Samples, iterations: int, tick: Tick) -> Found:
    space, highest = Space.around(free, model, samples), -math.inf

    def ticking(x: Array) -> Score:
        nonlocal highest
        tick()
        found = score(space, samples, x, highest)
        if np.isfinite(found[1]).all():
            highest = found[0]
        return found

    lower, upper = space.bounds
    gain = float(np.clip(_GAIN_PER_SAMPLE * len(samples.y), *_GAINS))
    limits: dict[str, Any] = {"lower": lower, "upper": upper, "iterations": iterations}
    return Found(space, maximize(ticking, space.start, tolerance=gain, **limits))


def _tuned(free: Free, model: SDE, samples: Samples) -> tuple[float, SDE]:
    """A start with a sub-step that holds, and the levels of noise that suit it best."""
    short = samples.head(_SHORT)
    if model.substeps is None:
        model = replace(
            model, substeps=2 * likelihood.choose_substeps(model, short, 3.0, 4, _FINEST // 2)[0]
        )
    values, process = free.read(model), free.process
    measured = free.amplitude & ~process
    best = _value(model, short), model
    for factors in (
        product(10.0 ** np.arange(-3, 4), (1.0,)),
        product((0.3, 1, 3), (0.1, 0.3, 1, 3)),
    ):
        for first, second in factors:
            trial = np.clip(values * first**process * second**measured, free.lower, free.upper)
            if not np.array_equal(trial, values):
                other = free.write(model, trial)
                best = max(best, (_value(other, short), other), key=lambda pair: pair[0])
        values = free.read(best[1])
    return _value(best[1], samples), best[1]


def _started(model: SDE, samples: Samples, mean: Array, covariance: Array) -> tuple[float, SDE]:
    """The model with this start, narrowed if its sigma points leave the equations' domain."""
    for share in (1, 1 / 2, 1 / 4, 1 / 16, 1):
        trial = replace(model, start_mean=mean, start_covariance=share * covariance)
        if (value := _value(trial, samples)) > -math.inf:
            break
    return value, trial


def _value(model: SDE, samples: Samples) -> float:
    return likelihood.gaussian(model, samples).log_likelihood
