"""A fitted exponential autoregression, and how it compares with AR."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from noisydyn.core.door import standardize
from noisydyn.core.gaussian import Z95
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.core.words import plural_unit
from noisydyn.maps.exponential import expar_form, least_squares
from noisydyn.maps.fit import MapFit
from noisydyn.maps.kernels import Form
from noisydyn.maps.profile import Profile
from noisydyn.maps.record import Record
from noisydyn.maps.regression import EXACT, Estimate, regress, triangle
from noisydyn.plots import panels
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.report.content import Section, Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SNR(NamedTuple):
    """10·log₁₀(Σx² / Σe²) in dB, for least-squares ExpAR and AR of one order on the same samples.

    Held out, both are fitted to the first two thirds and scored on the rest.
    """

    expar: float
    ar: float
    expar_held_out: float
    ar_held_out: float


class GammaProfile(NamedTuple):
    """The mean squared residual of least squares at each gamma."""

    gamma: Array
    residual_variance: Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExpARFit(MapFit):
    """An exponential autoregression."""

    title = "Exponential AR"

    @cached_property
    def snr(self) -> SNR:
        """ExpAR against AR. Both ignore observation noise, so a gain is due to nonlinearity."""
        record, form = self._record, self._form
        early, late = (
            record._replace(rows=part)
            for part in np.split(record.rows, [len(record.rows) * 2 // 3])
        )
        inside = snrs(record, *expar_and_ar(record, form))
        if len(early.rows) < form.size + 2:
            return SNR(*inside, math.nan, math.nan)
        # The mean must come from the early part too.
        z = record.z - np.nanmean(record.z[: late.rows[0]])
        return SNR(*inside, *snrs(late._replace(z=z), *expar_and_ar(early._replace(z=z), form)))

    @cached_property
    def gamma_profile(self) -> GammaProfile:
        """How well each gamma does by least squares. Where it is flat, gamma is undetermined."""
        profile, variance = Profile(self._record, self._form), np.nanvar(self.signal.values)
        squares = profile.on_grid().clip(0) / len(self._record.rows)
        return GammaProfile(np.exp(profile.grid) / variance, squares * variance)

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% confidence interval. That of gamma is symmetric in its logarithm."""
        if name != "gamma":
            return super().interval(name)
        gamma = self.params[name]
        factor = math.exp(min(Z95 * self.stderr[name] / gamma, 20))
        return gamma / factor, gamma * factor

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data."""
        cycle = self.model.limit_cycle()
        sizes = cycle and {"period": cycle.period, "amplitude": cycle.amplitude}
        return super().to_dict() | plain({"snr": self.snr._asdict(), "limit_cycle": sizes})

    @cached_property
    def _record(self) -> Record:
        return Record.complete(standardize(self.signal.values)[0], self.order, 1)

    @property
    def _form(self) -> Form:
        return expar_form(self.order, self.options["degree"])

    def _description(self) -> str:
        gain = self.snr.expar_held_out - self.snr.ar_held_out
        text = f"An exponential autoregression of order {self.order}."
        if math.isnan(gain):
            return text
        side = "better" if gain > 0 else "worse"
        return f"{text} On held-out samples it predicts {abs(gain):.2f} dB {side} than AR."

    def _own_sections(self) -> list[Section]:
        snr, cycle = self.snr, self.model.limit_cycle()
        rows = [("ExpAR", snr.expar, snr.expar_held_out), ("AR", snr.ar, snr.ar_held_out)]
        table = Table(("least squares", "SNR in sample (dB)", "held out (dB)"), rows)
        warning = "ExpAR contains AR and always wins in sample, so judge by the held-out third."
        text = "Without noise the model has no limit cycle."
        if cycle:
            period = f"{cell(cycle.period)} {plural_unit(self.signal.time_unit)}"
            size = f"period {period} and amplitude {cell(cycle.amplitude)}"
            text = f"Without noise the model has a limit cycle of {size}."
        shown = [
            Panel("Profile of gamma", self._draw_profile),
            Panel("Frequency and damping", self._draw_backbone),
        ]
        return [
            Section("Against AR", [warning], [table]),
            Section("Dependence on amplitude", [text], [], shown),
        ]

    def _draw_profile(self, axes: "Axes") -> None:
        gamma, variance = self.gamma_profile
        axes.plot(np.log10(gamma), variance, color=MODEL)
        axes.axvline(math.log10(self.model.gamma), color=DATA, linestyle=":", label="gamma used")
        level = variance.min() * math.exp(Z95**2 / len(self._record.rows))
        axes.axhline(level, color=CONTRAST, linewidth=0.8, label="95% interval below")
        axes.set(xlabel="log₁₀ gamma", ylabel="residual variance, least squares")
        axes.legend()

    def _draw_backbone(self, axes: "Axes") -> None:
        reach = np.nanmax(np.abs(self.signal.values - self.model.mean))
        amplitude, frequency, damping = self.model.backbone(np.linspace(0, reach, 200))
        axes.plot(amplitude, frequency, color=MODEL)
        axes.set_xlabel(panels.labelled("amplitude", self.signal.unit))
        axes.set_ylabel(panels.labelled("frequency", self.signal.frequency_unit), color=MODEL)
        right = axes.twinx()
        right.plot(amplitude, damping, color=CONTRAST)
        right.axhline(0, color=CONTRAST, linestyle=":", linewidth=0.8)
        right.set_ylabel(f"damping (1/{self.signal.time_unit})", color=CONTRAST)


def expar_and_ar(record: Record, form: Form) -> tuple[Estimate, Estimate]:
    """ExpAR, and AR as the same model without its gated terms."""
    ungated = np.arange(form.size) < form.order
    return least_squares(record, form), regress(record, form, 1.0, ungated)


def snrs(record: Record, expar: Estimate, ar: Estimate) -> tuple[float, float]:
    """The two models' signal-to-noise ratios on the record's rows, in dB."""
    factor, power = triangle(record, expar.form, expar.gamma), record.targets @ record.targets
    squares = (np.sum((factor @ np.append(each.weights, -1)) ** 2) for each in (expar, ar))
    first, second = (10 * math.log10(float(power) / (each + EXACT) + EXACT) for each in squares)
    return first, second
