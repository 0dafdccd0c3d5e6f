"""What the fits of the linear family share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import stack_channels
from noisydyn.core.gaussian import log_density
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.fitting.fit import Fit
from noisydyn.fitting.orders import OrderScore, order_frame, order_section
from noisydyn.linear.modes import Mode, describe, mode_headline, mode_table
from noisydyn.plots import panels
from noisydyn.plots.figure import Panel
from noisydyn.report.content import Section
from noisydyn.stats import checks, spectra

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

M = TypeVar("M", bound=Any)

_CURVE_POINTS = 1500


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModalFit(Fit[M]):
    """A fit whose model has modes."""

    order: Any

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The oscillators and relaxators with their standard errors, strongest first."""
        return self.model.modes

    @property
    def headline(self) -> dict[str, float]:
        """The first mode's frequency, relaxation time and RMS amplitude, with standard errors."""
        return mode_headline(self.modes)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for what is not finite."""
        more = {"order": self.order, "modes": self.modes, "noise_std": self.model.noise_std}
        return super().to_dict() | plain(more)

    def _lead(self) -> str:
        if not self.modes:
            return "There is no oscillator and no relaxator."
        rhythm = next((mode for mode in self.modes if mode.sharp), self.modes[0])
        return " ".join(describe(m, self.signal) for m in dict.fromkeys([self.modes[0], rhythm]))

    def _modes_section(self, *paragraphs: str) -> Section:
        tables = [mode_table(self.modes, self.signal)] if self.modes else []
        return Section("Modes", paragraphs, tables)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FilterFit(ModalFit[M]):
    """A fit whose model predicts each sample from the past, and has a spectrum."""

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors in the data's shape and units; NaN at gaps."""
        return self._call(self.model.prediction_errors)[0]

    @cached_property
    def standardized_residuals(self) -> Array:
        """Prediction errors over their own standard deviations, which are larger after a gap."""
        errors, variances = self._call(self.model.prediction_errors)
        return errors / np.sqrt(variances)

    @cached_property
    def log_likelihood(self) -> float:
        """The exact log-density of the valid samples in their own units, with constants."""
        return float(self._call(self.model.log_likelihood))

    @cached_property
    def observations(self) -> int:
        """How many values the log-likelihood covers."""
        return sum(count_valid(each.values) for each in self.signals)

    @cached_property
    def order_scores(self) -> tuple[OrderScore, ...]:
        """The rows of the order table."""
        return tuple(self._score(*candidate) for candidate in self._candidates())

    @property
    def order_table(self) -> "pd.DataFrame":
        """The order table as a DataFrame: residual variance, its knee, AIC, BIC, MDL, whiteness."""
        return order_frame(self.order_scores)

    def _candidates(self) -> list[tuple[int, Any, float]]:
        """The order, model and parameter count of each row of the order table."""
        return []

    def _score(self, order: int, model: Any, parameter_count: float) -> OrderScore:
        errors, variances = self._call(model.prediction_errors)
        whiteness = checks.whiteness((errors / np.sqrt(variances)).T)
        value = np.nansum(log_density(errors, variances))
        size = float(np.nanmean(errors**2))
        return OrderScore(order, float(value), parameter_count, self.observations, size, *whiteness)

    def _call(self, method: Any) -> Any:
        """A model's method, applied to the data."""
        return method(stack_channels(self.signals))

    def _order_sections(self) -> list[Section]:
        return [order_section(self.order_scores, self.order)] if len(self.order_scores) > 1 else []

    def _spectrum_panel(self, channel: int = 0) -> Panel:
        signal = self.signals[channel]
        title = f"Spectrum of {signal.name}" if len(self.signals) > 1 else "Spectrum"

        def draw(axes: "Axes") -> None:
            values = signal.values[: spectra.quick_length(len(signal))]
            frequencies, density = spectra.periodogram(values, signal.rate, taper=0.1)
            grid = np.linspace(frequencies[0], frequencies[-1], _CURVE_POINTS)
            grid = np.union1d(grid, [mode.frequency or grid[0] for mode in self.modes])
            curve = self.model.spectrum(grid).reshape(len(grid), -1)[:, channel]
            panels.spectrum(signal, frequencies, density, {"model": (grid, curve)}).draw(axes)

        return Panel(title, draw, wide=True)
