"""Fitting the linear state space model, in which observation noise is part of the model."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import as_channels, stack_channels
from noisydyn.core.errors import check_choice, check_count
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data
from noisydyn.filters.kalman import respond, stationary_covariance
from noisydyn.fitting.errors import covariance, neighbours, propagate_stack
from noisydyn.fitting.fit import noise_names
from noisydyn.linear.arguments import check_inputs
from noisydyn.linear.em import improve_by_em
from noisydyn.linear.fit import FilterFit
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode, arrange, mode_parameters
from noisydyn.linear.poles import modes_of
from noisydyn.linear.search import Search, Solution, richest_part
from noisydyn.linear.sections import Layout
from noisydyn.linear.starts import Point
from noisydyn.linear.units import Units, matrices, standardized, thinned
from noisydyn.linear.wander import mark_wandering
from noisydyn.plots import panels
from noisydyn.plots.figure import Panel
from noisydyn.report.content import Section, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HIGHEST = 40
_HIGHEST_CHOSEN = 10
_FINISH = 200  # iterations
_SHOWN = 3  # channels that get panels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StateSpaceFit(FilterFit[StateSpace]):
    """A fitted state space model."""

    title: ClassVar[str] = "State space model"

    candidates: tuple[StateSpace, ...] = ()  # the best model of each order that was tried
    inputs: Array | None = None

    @cached_property
    def smoothed(self) -> Array:
        """The data without their observation noise, and with gaps filled."""
        return self._call(self.model.smooth)

    def _call(self, method: Any) -> Any:
        return method(stack_channels(self.signals), inputs=self.inputs)

    def _simulate(self, seed: int) -> Array:
        y = self.model.simulate(len(self.signal), seed=seed, inputs=self.inputs)
        return y.reshape(len(y), -1)[:, 0]

    def _candidates(self) -> list[tuple[int, Any, float]]:
        channels, inputs = len(self.signals), 0 if self.inputs is None else self.inputs.shape[1]
        return [
            (model.order, model, Layout(model.order, channels, inputs, 1, 1.0).size + channels)
            for model in self.candidates
            if model.order or not self.order
        ]

    def _sections(self) -> list[Section]:
        noise = [
            f"{with_error(value, self.stderr[name])} {signal.unit}".strip()
            + (f" in {signal.name}" if len(self.signals) > 1 else "")
            for name, signal in zip(_noise_names(self.signals), self.signals, strict=True)
            for value in [self.params[name]]
        ]
        said = [f"The observation noise has a standard deviation of {', '.join(noise)}."]
        if self.inputs is not None:
            said.append("Amplitudes include what the inputs drive; the model's spectrum does not.")
        shown = range(min(len(self.signals), _SHOWN))
        figure = [*map(self._series_panel, shown), *map(self._spectrum_panel, shown)]
        return [self._modes_section(*said)._replace(panels=figure), *self._order_sections()]

    def _series_panel(self, channel: int) -> Panel:
        def draw(axes: "Axes") -> None:
            smoothed = self.smoothed.reshape(len(self.signal), -1)[:, channel]
            panels.series(self.signals[channel], smoothed, label="without noise").draw(axes)

        return Panel("Recording", draw, wide=True)


def fit_state_space(
    y: Data,
    order: int | None = None,
    method: str = "ml",
    *,
    inputs: Data = None,
    fs: float | None = None,
    dt: float | None = None,
) -> StateSpaceFit:
    """Fit x(t) = A·x(t−1) + N(0, Q) and y = mean + C·x + N(0, R) by maximum likelihood.

    Parameters
    ----------
    y
        One channel, or up to 16 that share their modes. Each may have its own gaps.
    order
        The number of states, up to 40: two for each oscillator and one for each relaxator. By
        default the one with the lowest BIC, up to 10.
    method
        "ml" for Fisher scoring, or "em" for expectation–maximisation with a finish by scoring.
    inputs
        Measured signals that drive the state, on the same clock and without gaps.
    fs, dt
        The sampling rate or step of a plain array.
    """
    check_choice("method", method, ("ml", "em"))
    wanted = None if order is None else check_count("order", order, 0, _HIGHEST)
    signals = as_channels(y, fs=fs, dt=dt)
    drives = None if inputs is None else check_inputs(stack_channels(as_channels(inputs)))
    signals, thinning = thinned(signals) if len(signals) > 1 and drives is None else (signals, ())
    z, u, units = standardized(signals, drives, minimum=4 * (wanted or 0) + 8)
    part = richest_part(z)
    search = Search(z[part], u[part], improve_by_em if method == "em" else None)
    tried, best = _choose(search, len(z), wanted)
    if len(search.y) < len(z):
        best = Solution(Search(z, u), best.point)
    best.climb(_FINISH)

    spread = covariance(best.information)
    modes, noise, noise_stderr = _figures(best.point, spread, units, u[part])
    columns = stack_channels(signals)
    slow = signals[0].duration / 8
    if drives is None and any(mode.relaxation_time > slow for mode in modes):
        modes = _as_recorded(_model(best.point, units, modes), columns[part], slow)
    model = _model(best.point, units, mark_wandering(modes, columns, units.fs))
    params, stderr = mode_parameters(model.modes)
    names = _noise_names(signals)
    return StateSpaceFit(
        model=model,
        signals=tuple(signals),
        method=method,
        params=params | dict(zip(names, noise, strict=True)),
        stderr=stderr | dict(zip(names, noise_stderr, strict=True)),
        parameter_count=best.layout.size + len(signals),
        converged=best.converged,
        notes=thinning + _notes(best, model, wanted),
        options={"order": order, "method": method},
        order=model.order,
        candidates=tuple(
            model if each.layout.order == model.order else _model(each.point, units)
            for each in tried
        ),
        inputs=drives,
    )


def _choose(search: Search, length: int, wanted: int | None) -> tuple[list[Solution], Solution]:
    """The orders that were tried, and the one wanted or else with the lowest BIC."""
    if wanted is not None:
        tried = list(itertools.islice(search.orders(length), wanted + 1))
        return tried, tried[-1]
    count, tried = count_valid(search.y), []
    highest = min(_HIGHEST_CHOSEN, max(count // search.y.shape[1] // 8, 2))
    for solution in search.orders(length):
        tried.append(solution)
        best = max(tried, key=lambda each: each.value - each.layout.size * math.log(count) / 2)
        # Two further orders have had the chance to add a relaxator or an oscillator.
        if solution.layout.order >= min(best.layout.order + 2, highest) or best.is_exact(count):
            break
    return tried, best


def _model(point: Point, units: Units, modes: tuple[Mode, ...] | None = None) -> StateSpace:
    A, Q, C, R, B, D = (matrix[0] for matrix in matrices(point.layout, point.x[None], units))
    driven: dict[str, Any] = {"B": B, "D": D, "input_mean": units.input_mean} if D.size else {}
    return StateSpace(A, Q, C, R, units.fs, units.mean, estimated_modes=modes, **driven)


def _figures(
    point: Point, spread: Array, units: Units, u: Array
) -> tuple[tuple[Mode, ...], Array, Array]:
    """The modes, the noise levels and their standard errors."""
    A, Q, C, R, B, _ = matrices(point.layout, neighbours(point.x), units)
    P, order = stationary_covariance(A, Q), point.layout.order
    for k in range(len(A) if u.size else 0):  # a mode's amplitude includes what the inputs drive
        driven = respond(A[k], B[k] * units.input_scale, np.eye(order), u, np.zeros(order))
        P[k] += driven.T @ driven / len(u)
    variances = R.diagonal(axis1=1, axis2=2)
    errors = propagate_stack(variances, spread)
    noise = np.sqrt(variances[0])
    # A root's delta-method error is infinite at zero, and this form of it is not.
    noise_stderr = errors / np.maximum(2 * noise, np.sqrt(errors) + 1e-300)
    return modes_of(A, P, C, units.fs, spread), noise, noise_stderr


def _as_recorded(model: StateSpace, columns: Array, slow: float) -> tuple[Mode, ...]:
    """The modes, with the amplitude that the record shows for those that relax more slowly than
    ``slow``. The record says next to nothing about their variance in the long run."""
    parts = model.components(columns).reshape(len(model.modes), *columns.shape)
    sizes = np.sqrt(parts.var(axis=1).sum(axis=1)).tolist()
    return arrange(
        replace(mode, rms=size, rms_stderr=mode.rms_stderr * size / mode.rms)
        if mode.relaxation_time > slow and mode.rms > 0
        else mode
        for mode, size in zip(model.modes, sizes, strict=True)
    )


def _noise_names(signals: Sequence[Signal]) -> tuple[str, ...]:
    return noise_names(Recording(signals).channels)  # which numbers the names that repeat


def _notes(best: Solution, model: StateSpace, wanted: int | None) -> tuple[str, ...]:
    notes = []
    if not best.converged:
        notes.append(
            "The search stopped short of an optimum, as it does when the data don't determine all "
            "modes. Try a lower order, or fit_oscillators."
        )
    if wanted is None and model.order >= _HIGHEST_CHOSEN - 1:
        notes.append(
            f"The search for the order ends at {_HIGHEST_CHOSEN}, and a higher one may fit better. "
            "Filters and harmonics take up many states; fit_oscillators allows for both."
        )
    if any(mode.relaxation_time * model.fs > best.layout.length for mode in model.modes):
        notes.append(
            "A mode outlasts the record, so its pole can't be told from one on the unit circle: "
            "an undamped sinusoid (try fit_damped_sinusoids) or a random walk."
        )
    return tuple(notes)
