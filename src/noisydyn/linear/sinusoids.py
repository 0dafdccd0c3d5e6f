"""Fitting damped sinusoids."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import check_count
from noisydyn.core.types import Array, Data
from noisydyn.linear.fit import ModalFit
from noisydyn.linear.modes import mode_parameters
from noisydyn.linear.sinusoid_model import DampedSinusoids
from noisydyn.linear.sinusoid_search import Terms, search
from noisydyn.plots import panels
from noisydyn.plots.figure import Panel
from noisydyn.report.content import Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST = 30
_MOST_CHOSEN = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SinusoidFit(ModalFit[DampedSinusoids]):
    """Fitted damped sinusoids. ``order`` counts two states for each, and one for an exponential."""

    title: ClassVar[str] = "Damped sinusoids"

    @cached_property
    def residuals(self) -> Array:
        """The data minus the curve; NaN at gaps."""
        return self.signal.values - self.model.smooth(self.signal.values)

    def _sections(self) -> list[Section]:
        def draw(axes: "Axes") -> None:
            panels.series(self.signal, self.model.smooth(self.signal.values)).draw(axes)

        said = [
            "RMS amplitudes are over the record. Amplitudes and phases are at its first sample."
        ]
        if self.diagnostics["whiteness_p"] < 0.01:
            said.append(
                "The standard errors assume white residuals, and these are not. If noise drives "
                "the oscillation, use fit_state_space."
            )
        figure = [Panel("Recording", draw, wide=True)]
        return [
            self._modes_section(*said),
            Section("Parameters", [], [self.parameter_table()], figure),
        ]


def fit_damped_sinusoids(
    y: Data, count: int | None = None, *, fs: float | None = None, dt: float | None = None
) -> SinusoidFit:
    """Fit y = mean + Σ amplitude·exp(−t/τ)·cos(2π·frequency·t + phase) + white noise.

    Parameters
    ----------
    y
        One channel. Missing samples are left out.
    count
        The number of terms, up to 30; a term may be a plain exponential. By default as many as
        the data support, up to 10.
    fs, dt
        The sampling rate or step of a plain array.
    """
    wanted = None if count is None else check_count("count", count, 0, _MOST)
    signal = as_signal(y, fs=fs, dt=dt, minimum=4 * (wanted or 0) + 8)
    rate, (values, mean, scale) = signal.rate, standardize(signal.values)
    valid = count_valid(values)
    terms = search(values, wanted, min(_MOST_CHOSEN, valid // 8))
    size = int(terms.free.sum())
    # Small samples: the errors use the residuals' variance per degree of freedom.
    spread = terms.spread * valid / (valid - size)
    noise = scale * np.exp(-terms.optimum.value / valid)
    (frequencies, rates, amplitudes, phases), covariances = _polar(
        terms, spread, signal.duration, scale
    )
    level = mean + scale * terms.optimum.x[0]
    model = DampedSinusoids(
        frequencies,
        rates,
        amplitudes,
        phases,
        noise,
        rate,
        level,
        duration=signal.duration,
        covariances=covariances,
    )
    params, stderr = _parameters(model)
    return SinusoidFit(
        model=model,
        signals=(signal,),
        method="least_squares",
        params=params | {"mean": level, "noise_std": noise},
        stderr=stderr
        | {"mean": scale * spread[0, 0] ** 0.5, "noise_std": noise / (2 * valid) ** 0.5},
        parameter_count=size + 1,
        converged=terms.optimum.converged,
        notes=_notes(terms, wanted),
        options={"count": count},
        order=(size - 1) // 2,
    )


def _polar(terms: Terms, spread: Array, duration: float, scale: float) -> tuple[Array, Array]:
    """Frequencies, decay rates, amplitudes and phases in the user's units, with covariances."""
    columns, covariances = np.empty((4, len(terms.waves))), np.empty((len(terms.waves), 4, 4))
    for i, (a, b, rate, angle) in enumerate(terms.table):
        size = (np.hypot(a, b) if terms.waves[i] else a) or 1e-150
        phase = np.arctan2(b, a) if terms.waves[i] else 0.0
        columns[:, i] = angle / (2 * np.pi * duration), rate / duration, size * scale, phase
        slopes = np.zeros((4, 4))
        slopes[0, 3], slopes[1, 2] = 1 / (2 * np.pi * duration), 1 / duration
        slopes[2:, :2] = [scale * a / size, scale * b / size], [-b / size**2, a / size**2]
        block = slice(1 + 4 * i, 5 + 4 * i)
        covariances[i] = slopes @ spread[block, block] @ slopes.T
    return columns, covariances


def _parameters(model: DampedSinusoids) -> tuple[dict[str, float], dict[str, float]]:
    """Each mode's figures with its amplitude and phase, numbered as the modes are."""
    assert model.covariances is not None
    params, stderr = mode_parameters(model.modes)
    for number, mode in enumerate(model.modes, 1):
        miss = np.abs(model.decay_rates - 1 / mode.relaxation_time)
        i = np.argmin(miss + np.abs(model.frequencies - mode.frequency))
        params |= {f"amplitude_{number}": model.amplitudes[i], f"phase_{number}": model.phases[i]}
        errors = np.sqrt(model.covariances[i].diagonal().clip(0))
        stderr |= {f"amplitude_{number}": errors[2], f"phase_{number}": errors[3]}
    return params, stderr


def _notes(terms: Terms, wanted: int | None) -> tuple[str, ...]:
    notes = []
    if not terms.optimum.converged:
        notes.append("The search stopped short of an optimum. Try fewer terms.")
    if wanted is None and len(terms.waves) == _MOST_CHOSEN:
        notes.append(
            f"The search ends at {_MOST_CHOSEN} terms. Give a larger count or, if noise drives the "
            "oscillation, use fit_state_space."
        )
    if (terms.table[:, 2] < 0).any():
        notes.append("A term grows. Its relaxation time is negative: minus the time to grow by e.")
    return tuple(notes)
