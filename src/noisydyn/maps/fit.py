"""A fitted map, with its checks and its figures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from noisydyn.core.door import standardize
from noisydyn.core.errors import InputError
from noisydyn.core.gaussian import Z95
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.fitting.fit import Fit
from noisydyn.fitting.orders import OrderScore, order_frame, order_section
from noisydyn.maps.basis import check_demand
from noisydyn.maps.fields import rising_orders
from noisydyn.maps.model import Map
from noisydyn.maps.polynomial import PolynomialMap, orthogonal_terms
from noisydyn.maps.record import Record
from noisydyn.plots import panels
from noisydyn.plots.figure import DATA, MODEL, Panel
from noisydyn.report.content import Section, p_value, with_error
from noisydyn.stats.checks import cumulative_periodogram
from noisydyn.stats.spectra import welch

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_LEVELS = "process_noise_std", "noise_std"
_METHODS = {
    "likelihood": "Observation and dynamical noise are estimated together with the map, by the "
    "likelihood of a {} filter.",
    "multiple_shooting": "The map is fitted by multiple shooting, which takes all noise for "
    "observation noise.",
}


class Spectra(NamedTuple):
    """The spectral densities of the data and of a free run, both taken at every delay-th sample."""

    frequencies: Array
    data: Array
    model: Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MapFit(Fit[Any]):
    """A nonlinear map on delay vectors."""

    title = "Nonlinear map"

    order_scores: tuple[OrderScore, ...] = ()  # empty if the order was given

    @property
    def order(self) -> int:
        """How many past values the map reads."""
        return int(self.model.order)

    @property
    def order_table(self) -> "pd.DataFrame":
        """Residual variance, criteria and whiteness by order, all on the same samples.

        If the order was given, it holds least squares up to that order.
        """
        return order_frame(self._order_scores)

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors."""
        return self._predictions[0] * self.model._frame[1]

    @cached_property
    def standardized_residuals(self) -> Array:
        """The errors over their predicted standard deviations."""
        return self._predictions[0] / np.sqrt(self._predictions[1])

    @cached_property
    def log_likelihood(self) -> float:
        """The log-density of the data in their own units, given the first order·delay samples."""
        unit = self.observations * math.log(self.model._frame[1])
        return float(np.nansum(self._predictions[2])) - unit

    @property
    def process_noise_p(self) -> float:
        """The p-value of "there is no dynamical noise"; NaN if the method can't tell."""
        if self.params["process_noise_std"] <= 1e-9 * np.nanstd(self.signal.values):
            return 1.0 if self.method != "multiple_shooting" else math.nan
        if self.method != "likelihood" and not self._tested:
            return math.nan
        error = self._variance_error("process_noise_std")
        return float(special.ndtr(-1 / error)) if error else math.nan

    @cached_property
    def bounded(self) -> bool:
        """Whether a free run as long as the record, up to 10,000 samples, stays bounded."""
        return bool(self.model.stays_bounded(min(len(self.signal), 10_000)))

    @cached_property
    def spectra(self) -> Spectra:
        """The data's spectrum beside a free run's, which starts again if it diverges."""
        delay, rate = self.model.delay, self.signal.rate
        data = _chains(self.signal.values, delay)
        length = int(np.clip(len(self.signal) // delay // 8, 16, 512))
        frequencies, density = welch(data, rate / delay, length=length)
        run = welch(_chains(self._free_run, delay), rate / delay, length=min(length, len(data)))
        return Spectra(frequencies, density, np.interp(frequencies, *run))

    @cached_property
    def orthogonal_terms(self) -> "pd.DataFrame":
        """Forsythe's data-orthogonal polynomials, each judged alone, by least squares.

        A row is named by its leading monomial, and its coefficient is in the data's unit.
        """
        import pandas as pd

        if not isinstance(self.model, PolynomialMap):
            raise InputError('Only a polynomial map has them. Fit with basis="polynomial".')
        z, _, scale = standardize(self.signal.values)
        record = Record.complete(z, self.order, self.model.delay)
        degree = self.options.get("degree") or max(self.model.degree, 1)
        check_demand(math.comb(self.order + degree, degree), len(record.rows), "least_squares")
        found = orthogonal_terms(record, self.order, degree)
        frame = pd.DataFrame(found, index=["coefficient", "stderr"]).T * scale
        t = frame["coefficient"] / frame["stderr"]
        p = 2 * special.stdtr(len(record.rows) - len(t), -t.abs())
        return frame.assign(t=t, p=p, significant=p < 0.05 / len(t))

    @property
    def headline(self) -> dict[str, float]:
        """The order."""
        return {"order": self.order}

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% confidence interval. A noise level's is that of its variance, and may reach 0."""
        if name not in _LEVELS or name not in self.params:
            return super().interval(name)
        level, error = self.params[name], self.stderr[name]
        if not level:
            return 0.0, math.sqrt(Z95) * error
        reach = Z95 * self._variance_error(name)
        return level * math.sqrt(max(1 - reach, 0)), level * math.sqrt(1 + reach)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data."""
        more = {"delay": self.model.delay, "bounded": self.bounded}
        more |= {"process_noise_p": self.process_noise_p}
        return super().to_dict() | plain(more | {"equation": getattr(self.model, "equation", None)})

    @property
    def _tested(self) -> bool:
        """Whether least squares was used because a test found no observation noise."""
        return self.options.get("method") == "auto" and self.options.get("basis") != "local_linear"

    @cached_property
    def _predictions(self) -> Array:
        """Errors, variances and log-densities in the model's unit, where nothing overflows."""
        return self.model._predictions(self.model._reduce(self.signal.values))

    @cached_property
    def _cumulative_periodogram(self) -> Array:
        """Of one chain: a map claims white errors only among samples a delay apart."""
        chain = int(np.argmax(~np.isnan(self.residuals)))
        return cumulative_periodogram(self.standardized_residuals[chain :: self.model.delay])

    @cached_property
    def _order_scores(self) -> tuple[OrderScore, ...]:
        return self.order_scores or rising_orders(self.signal.values, self.order, self.options)

    @cached_property
    def _free_run(self) -> Array:
        length = int(np.clip(len(self.signal), 4096, 10_000))
        return self.model.simulate(length, clip=not self.model.stays_bounded(length))

    def _variance_error(self, name: str) -> float:
        """A noise variance's relative standard error. The level's own is the step up to it."""
        ratio = self.stderr[name] / self.params[name]
        return ratio * (2 + ratio)

    def _lead(self) -> str:
        return f"{self._description()}\n{self._noise_statement()}"

    def _description(self) -> str:
        model = self.model
        shape = f"of order {model.order}" + f" and delay {model.delay}" * (model.delay > 1)
        if isinstance(model, PolynomialMap):
            return f"A polynomial map {shape}, with {len(model.terms)} terms:\n{model.equation}"
        kind = {"rbf": "radial basis functions", "sigmoid": "sigmoids"}.get(self.options["basis"])
        if kind:
            return f"A linear map {shape}, plus {model.size} {kind}."
        return f"Local linear models {shape}, each from {model.size} neighbours."

    def _noise_statement(self) -> str:
        process, noise = (with_error(self.params[name], self.stderr[name]) for name in _LEVELS)
        if self.method == "multiple_shooting":
            return f"{_METHODS[self.method]} Its standard deviation is {noise}."
        if self.method == "likelihood":
            p = self.process_noise_p
            verdict = "differs from zero" if p < 0.01 else "is consistent with zero"
            how = _METHODS[self.method].format("Gaussian" + "-sum" * (self.model.slices > 1))
            return (
                f"{how} The observation noise has a standard deviation of "
                f"{noise}. The dynamical noise, {process}, {verdict} ({p_value(p)})."
            )
        reason = ", which observation noise would flatten"
        if self._tested:
            reason = ", since allowing for observation noise does not fit significantly better"
        return (
            f"Plain least squares is used{reason}. The residuals' standard deviation is {process}."
        )

    def _sections(self) -> list[Section]:
        shown = [self._prediction_panel()]
        parameters = Section("Parameters", [], [self.parameter_table()], shown)
        return [parameters, *self._own_sections(), self._order_section(), self._run_section()]

    def _own_sections(self) -> list[Section]:
        return []

    def _order_section(self) -> Section:
        section = order_section(self._order_scores, self.order)
        aware = self.order_scores and self.method == "likelihood"
        how = "The rows are " + ("noise-aware fits." if aware else "least-squares fits.")
        if aware and self.model.slices > 1:
            how += " They use one Gaussian, so their likelihoods lie below the fit's own."
        if self.order_scores and self.order == self.order_scores[-1].order:
            how += " The order used is the highest that was tried, so a higher one may do better."
        if self.model.delay > 1:
            how += " Whiteness is tested, here and below, on samples a delay apart."
        return section._replace(paragraphs=[*section.paragraphs, how])

    def _run_section(self) -> Section:
        text = "Run freely, the map stays bounded."
        if not self.bounded:
            text = (
                "Run freely, the map diverges, so trust it for short forecasts only. "
                "The figures show a run that starts again whenever it leaves the data behind."
            )

        def spectrum(axes: "Axes") -> None:
            frequencies, data, model = self.spectra
            curves = {"free run": (frequencies, model)}
            panels.spectrum(self.signal, frequencies, data, curves).draw(axes)
            axes.lines[0].set(linewidth=1.5)

        shown = [Panel("Delay plot", self._draw_delays), Panel("Spectrum", spectrum)]
        return Section("Free simulation", [text], [], shown)

    def _prediction_panel(self) -> Panel:
        def draw(axes: "Axes") -> None:
            first = int(np.argmax(~np.isnan(self.residuals)))
            part = slice(first, first + min(100 * self.model.delay, 400) + 50)
            fitted = (self.signal.values - self.residuals)[part]
            panels.series(self.signal[part], fitted, label="one step ahead").draw(axes)

        return Panel("The start of the recording", draw, wide=True)

    def _draw_delays(self, axes: "Axes") -> None:
        model: Map = self.model
        layers = ("data", self.signal.values, DATA), ("free run", self._free_run, MODEL)
        for label, values, color in layers:
            shown = values[: min(len(self.signal), 2000) + model.delay]
            pairs = shown[: -model.delay], shown[model.delay :]
            axes.plot(*pairs, ".", color=color, markersize=2.5, alpha=0.6, label=label)
        axes.set_xlabel(panels.labelled(f"x(t−{model.delay})", self.signal.unit))
        axes.set_ylabel(panels.labelled("x(t)", self.signal.unit))
        axes.legend(markerscale=4)


def _chains(values: Array, delay: int) -> Array:
    """The chains of samples a delay apart, one after another."""
    return np.concatenate([values[phase::delay] for phase in range(delay)])
