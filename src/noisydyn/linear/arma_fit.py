"""The results of ``fit_ar`` and ``fit_arma``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.arma_model import ARMA, from_reflections
from noisydyn.linear.fit import FilterFit
from noisydyn.linear.modes import Mode
from noisydyn.linear.wander import mark_wandering
from noisydyn.report.content import Section


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ARMAFit(FilterFit[ARMA]):
    """A fitted ARMA model."""

    title: ClassVar[str] = "ARMA model"

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The oscillators and relaxators with their standard errors, strongest first."""
        return mark_wandering(self.model.modes, self.signal.values, self.model.fs)

    def _sections(self) -> list[Section]:
        parameters = Section("Parameters", [], [self.parameter_table()], [self._spectrum_panel()])
        return [self._modes_section(), parameters, *self._order_sections()]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ARFit(ARMAFit):
    """A fitted autoregression."""

    title: ClassVar[str] = "Autoregression"

    partial_autocorrelations: Array  # up to the highest order that was tried

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors; NaN at gaps and at the first ``order`` samples."""
        errors = self._call(self.model.prediction_errors)[0]
        errors[: self.order] = np.nan
        return errors

    def _lead(self) -> str:
        return (
            f"{super()._lead()} This model ignores observation noise, which shortens relaxation "
            "times and can hide an oscillator; the state space model allows for it."
        )

    def _candidates(self) -> list[tuple[int, Any, float]]:
        reflections = self.partial_autocorrelations
        falls = np.cumprod([1, *(1 - reflections**2)])
        variances = falls * (self.model.variance / falls[self.order])
        clock = self.model.fs, self.model.mean
        return [
            (p, ARMA(from_reflections(reflections[:p]), (), variances[p], *clock), p + 2)
            for p in range(min(len(reflections), self.order + 4) + 1)
        ]


def arma_parameters(model: ARMA, mean_stderr: float) -> tuple[dict[str, float], dict[str, float]]:
    """A fitted model's parameters by name, and their standard errors."""
    assert model.covariance is not None
    names = [f"a{i + 1}" for i in range(len(model.ar))]
    names += [*(f"b{i + 1}" for i in range(len(model.ma))), "process_noise_std", "mean"]
    sigma, errors = model.variance**0.5, np.sqrt(model.covariance.diagonal().clip(0))
    values = [*model.ar, *model.ma, sigma, model.mean]
    stderr = [*errors[:-1], errors[-1] * sigma / 2, mean_stderr]
    return dict(zip(names, values, strict=True)), dict(zip(names, stderr, strict=True))
