"""``fit_expar``: the exponential autoregression, and how it compares with AR."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.stored import plain
from noisydyn.core.types import Array, Data
from noisydyn.fitting.fit import Z95
from noisydyn.maps.estimators import HIGHEST_ORDER, fit_fields, shared_options
from noisydyn.maps.exponential import coefficient_names, expar_form, least_squares
from noisydyn.maps.fit import MapFit
from noisydyn.maps.kernels import Form
from noisydyn.maps.profile import Profile
from noisydyn.maps.record import Record
from noisydyn.maps.regression import EXACT, Estimate, regress, triangle
from noisydyn.maps.search import check_demand
from noisydyn.plots import panels
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.report.content import Section, Table, cell

if TYPE_CHECKING:
    import pandas as pd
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
        inside = _snrs(record, *_both(record, form))
        if len(early.rows) < form.size + 2:
            return SNR(*inside, math.nan, math.nan)
        # The mean must come from the early part too.
        z = record.z - np.nanmean(record.z[: late.rows[0]])
        return SNR(*inside, *_snrs(late._replace(z=z), *_both(early._replace(z=z), form)))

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
            unit = self.signal.time_unit
            period = f"{cell(cycle.period)} {unit}" + "s" * (unit in ("sample", "day", "year"))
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


def fit_expar(
    y: Data,
    order: int | None = None,
    *,
    method: str = "auto",
    degree: int = 0,
    max_order: int | None = None,
    criterion: str = "bic",
    fs: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> ExpARFit:
    """Fit x(t) = Σᵢ (φᵢ + πᵢ·exp(−γ·x(t−1)²))·x(t−i) + noise to the centred series.

    Parameters
    ----------
    y
        One channel. NaN marks a gap.
    order
        The number of lags. By default it is chosen, up to ``max_order`` (20).
    method
        "profile" and "ga_rls" are least squares: by a search along gamma, and by Balli and
        Palaniappan's genetic algorithm. "likelihood" allows for observation noise, and "auto"
        takes it where a test finds such noise.
    degree
        Above 0, each πᵢ is a polynomial of this degree in x(t−1): Ozaki's extended form.
    criterion
        "bic" or "aic".
    seed
        For the genetic algorithm.
    """
    check_choice("method", method, ["auto", "profile", "ga_rls", "likelihood"])
    options = shared_options(order, max_order, criterion, seed)
    options |= {"basis": "expar", "degree": check_count("degree", degree, 0, 5), "delay": 1}
    options |= {"method": method, "size": None, "prune": False}
    return ExpARFit(**fit_fields(as_signal(y, fs=fs, dt=dt, minimum=10), options))


def expar_features(segments: Iterable[Data] | Mapping[Any, Data], order: int) -> "pd.DataFrame":
    """Least-squares AR and ExpAR coefficients, a row for each segment, ready for scikit-learn.

    ``segments`` is a list, a dict, or an array with a segment per row. The columns are ``ar_i``,
    ``phi_i``, ``pi_i``, ``log_gamma`` (log₁₀ of gamma times the variance) and the two SNRs. None
    depends on the data's unit.
    """
    import pandas as pd

    form = expar_form(check_count("order", order, high=HIGHEST_ORDER), 0)
    if not isinstance(segments, Iterable):
        raise InputError("The segments must be a list, a dict, or an array with one per row.")
    rows = {}
    for key, segment in segments.items() if hasattr(segments, "items") else enumerate(segments):
        try:
            record = Record.complete(standardize(as_signal(segment).values)[0], order, 1)
            check_demand(form.size, len(record.rows), "least_squares")
        except InputError as error:
            raise InputError(f"Segment {key!r}: {error}") from None
        expar, ar = _both(record, form)
        rows[key] = [
            *ar.weights[:order],
            *expar.weights,
            math.log10(expar.gamma),
            *_snrs(record, expar, ar),
        ]
    names = [f"ar_{lag}" for lag in range(1, order + 1)] + coefficient_names(form)
    return pd.DataFrame(
        list(rows.values()), list(rows), [*names, "log_gamma", "expar_snr", "ar_snr"]
    )


def _both(record: Record, form: Form) -> tuple[Estimate, Estimate]:
    """ExpAR, and AR as the same model without its gated terms."""
    return least_squares(record, form), regress(
        record, form, 1.0, np.arange(form.size) < form.order
    )


def _snrs(record: Record, expar: Estimate, ar: Estimate) -> tuple[float, float]:
    factor, power = triangle(record, expar.form, expar.gamma), record.targets @ record.targets
    squares = (np.sum((factor @ np.append(each.weights, -1)) ** 2) for each in (expar, ar))
    first, second = (10 * math.log10(float(power) / (each + EXACT) + EXACT) for each in squares)
    return first, second
