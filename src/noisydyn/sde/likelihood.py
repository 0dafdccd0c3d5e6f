"""One model under three filters, and the choice of their sub-step."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.gaussian import log_density
from noisydyn.core.threads import check_interrupt, thread_map
from noisydyn.core.types import Array
from noisydyn.equations import stochastic_code as code
from noisydyn.filters.gaussian import EXTENDED, UNSCENTED, Filtered, gaussian_filter
from noisydyn.filters.particle import Problem, particle_filter
from noisydyn.sde.samples import Samples
from noisydyn.sde.start import is_linear

if TYPE_CHECKING:
    from noisydyn.sde.model import SDE

FILTERS = {"ekf": "extended Kalman", "ukf": "unscented Kalman", "particle": "particle"}
MAX_SUBSTEPS = 1024
NOISE_FLOOR = 0.01  # particles need observation noise of this share of the prediction error
COLLAPSED = 1.5  # effective particles

_SPAN = 64  # the most sub-steps in one Gaussian prediction, whose cost grows with their square
_STRETCH = 16  # samples over which the runs' likelihoods are averaged


class Estimate(NamedTuple):
    """The log-likelihood from several runs of the particle filter."""

    value: float
    error: float  # its Monte Carlo standard error
    collapses: Array  # the times at which most runs were down to one particle


def gaussian(
    model: "SDE", samples: Samples, keep: bool = False, *, halved: bool = False
) -> Filtered:
    """Run the extended filter if that is the model's method, and else the unscented one.

    ``halved`` halves the sub-step alone. Doubling ``substeps`` may also split the predictions,
    which makes another filter of it.
    """
    check_interrupt()
    reach = EXTENDED if model.method == "ekf" else UNSCENTED
    substeps = model.substeps or 1
    step = samples.interval / substeps
    params = _params(model, model.noise_levels, reach, step / 2 if halved else step)
    steps = samples.steps(step * min(2 * substeps, _SPAN))
    functions = code.transition(model.system), code.observe(model.system)
    return gaussian_filter(
        *functions, params, samples.y, samples.times, steps, *model.start,
        start=samples.start, reach=reach, keep=keep,
    )  # fmt: skip


def gaussian_densities(run: Filtered) -> Array:
    """Each observation's log-density."""
    with np.errstate(all="ignore"):
        return log_density(run.errors, run.variances)


def prediction_std(model: "SDE", samples: Samples) -> Array:
    """Each observable's typical one-step spread; that of its increments if the filter diverges."""
    head = samples.head(256)
    variances = gaussian(model, head).variances
    spreads = []
    for k, column in enumerate(variances.T):
        usable = column[column > 0]
        if not usable.size:
            usable = np.diff(samples.y[~np.isnan(samples.y[:, k]), k]) ** 2
        spreads.append(math.sqrt(np.median(usable[usable > 0])) if usable.any() else 1.0)
    return np.array(spreads)


def problem(model: "SDE", samples: Samples, floor: Array | float | None = None) -> Problem:
    """What the particle filter takes."""
    floor = NOISE_FLOOR * prediction_std(model, samples) if floor is None else floor
    system, steps = model.system, samples.steps(samples.interval / (model.substeps or 1))
    functions = code.advance(system), code.observe(system), len(system.process_noise)
    params = _params(model, np.maximum(model.noise_levels, floor))
    return Problem(*functions, params, samples.y, samples.times, steps, *model.start, samples.start)


def estimate(task: Problem, particles: int, seeds: Any, each: Any = thread_map) -> Estimate:
    """Pool independent runs, stretch by stretch.

    The log of a run's likelihood is too low by half its variance, and that depends on the
    parameters. The jackknife takes this bias out, and gives the error.
    """
    edges = np.arange(0, len(task.y), _STRETCH)

    def run(seed: Any) -> tuple[Array, Array]:
        densities, survivors, _ = particle_filter(task, particles, seed)
        return np.add.reduceat(np.where(np.isnan(densities), 0.0, densities), edges), survivors

    sums, survivors = map(np.array, zip(*each(run, seeds), strict=True))
    count = len(sums)
    collapses = task.times[(survivors < COLLAPSED).mean(axis=0) > 0.5]
    if not np.isfinite(sums).all():
        return Estimate(-math.inf, math.inf, collapses)
    whole = special.logsumexp(sums, axis=0, b=1 / count)
    others = np.where(np.eye(count, dtype=bool)[:, :, None], -np.inf, sums)
    left_out = special.logsumexp(others, axis=1, b=1 / (count - 1))
    unbiased = np.minimum(count * whole - (count - 1) * left_out.mean(axis=0), sums.max(axis=0))
    error = math.sqrt((count - 1) * left_out.var(axis=0).sum())
    return Estimate(float(unbiased.sum()), error, collapses)


def choose_substeps(
    model: "SDE",
    samples: Samples,
    tolerance: float | None = None,
    least: int = 2,
    most: int = MAX_SUBSTEPS,
) -> tuple[int, bool]:
    """Halve the sub-step until that changes little, and say whether it came to that.

    The change is the root sum of squares over the samples' log-densities. It bounds how many
    standard errors any estimate could move.
    """
    tolerance = tolerance or _tolerance(model, len(samples.y))
    best, least_change, before = least, math.inf, _densities(model, samples, least)
    substeps = least
    while substeps < most and (substeps <= 4 * best or least_change == math.inf):
        after = _densities(model, samples, substeps, halved=True)
        change = math.inf if before is None or after is None else _size(after - before, model)
        # Up to 16 sub-steps cost particles little, and their tails need more than sigma points do.
        if change <= tolerance * (min(substeps / 16, 1) if model.method == "particle" else 1):
            return substeps, True
        if change < 0.7 * least_change:
            best, least_change = substeps, float(change)
        substeps *= 2
        before = after if 2 * substeps <= _SPAN else _densities(model, samples, substeps)
    return (2 * best if least_change < math.inf else max(least, 32)), False


def _tolerance(model: "SDE", count: int) -> float:
    """A linear system's filter has no error but the sub-step's, and a short record is cheap."""
    if is_linear(model.system):
        return min(0.005 + count / 40_000, 0.3) + 0.05 * (model.method == "particle")
    return 0.4 * math.sqrt(max(count / 10_000, 1))


def _size(changes: Array, model: "SDE") -> float:
    """The few samples at which the filter has lost track, and any change is amplified, don't
    count in full; all the less where it only stands in for particles."""
    most = 2 * np.quantile(np.abs(changes), 0.95 if model.method == "particle" else 0.999)
    return float(np.linalg.norm(changes.clip(-most, most)))


def _densities(model: "SDE", samples: Samples, substeps: int, halved: bool = False) -> Array | None:
    run = gaussian(replace(model, substeps=substeps), samples, halved=halved)
    return gaussian_densities(run)[~np.isnan(samples.y)] if run.log_likelihood > -math.inf else None


def _params(model: "SDE", noise: Array, *settings: float) -> Array:
    values = [model.params[name] for name in model.system.parameters]
    return np.array([*values, *noise**2, *settings], dtype=float)
