"""What a filter makes of a record: hidden states, predictions and residuals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.gaussian import square_root
from noisydyn.core.types import Array
from noisydyn.equations.fields import evaluate
from noisydyn.filters.gaussian import gaussian_smoother
from noisydyn.filters.particle import Tracked, particle_smoother
from noisydyn.sde import likelihood
from noisydyn.sde.samples import Samples
from noisydyn.sde.start import is_linear

if TYPE_CHECKING:
    from noisydyn.sde.model import SDE


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """The states, a column for each of ``names``, and the observables, shaped like the data.

    Filtered values know the past and the present, and smoothed ones the future too.
    ``states["v"]`` is the smoothed course of v.
    """

    names: tuple[str, ...]
    times: Array
    filtered: Array
    filtered_std: Array
    smoothed: Array
    smoothed_std: Array
    signal: Array  # the smoothed observables, without their noise
    residuals: Array  # one-step prediction errors
    scores: Array  # their probability integral transform, as standard normals
    collapses: Array  # the times at which the particles were down to one

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise InputError(f"There is no state {name!r}. Choose from {', '.join(self.names)}.")
        return self.smoothed[:, self.names.index(name)]

    def __repr__(self) -> str:
        return f"<States {', '.join(self.names)} at {len(self.times):,} times>"


def track_states(model: "SDE", samples: Samples, seed: int) -> States:
    """Filter and smooth with a model whose sub-step is chosen."""
    if model.method == "particle":
        # Ancestries merge, so a smoother needs more particles than a likelihood does.
        task = likelihood.problem(model, samples)
        track = particle_smoother(task, max(model.particles, 2000), seed)
    else:
        run = likelihood.gaussian(model, samples, keep=True)
        scored = samples.y - run.errors, run.errors / np.sqrt(run.variances)
        track = Tracked(*scored, run.means, run.covariances, *gaussian_smoother(run), np.empty(0))
    if not np.isfinite(track.smoothed_means).all():
        raise InputError(divergence(model, samples, np.isnan(track.means).any(axis=1)))
    filtered = track.means, _std(track.covariances)
    smoothed = track.smoothed_means, _std(track.smoothed_covariances)
    columns = _observables(model, samples, track), samples.y - track.predictions, track.scores
    collapses = samples.times[np.flatnonzero(track.survivors < likelihood.COLLAPSED)]
    rows = map(samples.restore, (samples.times, *filtered, *smoothed))
    return States(model.system.states, *(*rows, *map(samples.like_y, columns), collapses))


def divergence(model: "SDE", samples: Samples, lost: Any) -> str:
    """What to tell of a filter that broke down at the first row that is ``lost``."""
    other = "more particles" if model.method == "particle" else "method='particle'"
    return (
        f"The {likelihood.FILTERS[model.method]} filter diverged near t = "
        f"{samples.times[lost.argmax()]:.6g}. Check the parameters and the data there, or try "
        f"more substeps or {other}."
    )


def _std(covariances: Array) -> Array:
    return np.sqrt(np.diagonal(covariances, axis1=1, axis2=2).clip(0))


def _observables(model: "SDE", samples: Samples, track: Tracked) -> Array:
    """Their smoothed means, to second order in the states' spread."""

    def at(states: Array) -> Array:
        return evaluate(model.system, model.system.outputs, model.params, states.T, samples.times).T

    means, centre = track.smoothed_means, at(track.smoothed_means)
    if is_linear(model.system):
        return centre
    offsets = np.moveaxis(square_root(track.smoothed_covariances), 2, 0)
    bends = sum((at(means + offset) + at(means - offset)) / 2 - centre for offset in offsets)
    return centre + np.nan_to_num(bends)
