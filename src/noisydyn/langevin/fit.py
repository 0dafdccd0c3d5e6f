"""The result of a fit in one dimension."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from noisydyn.core.errors import check_count
from noisydyn.core.types import Array, Data
from noisydyn.core.words import in_prose
from noisydyn.langevin import adequacy, figures
from noisydyn.langevin.base import LEVEL, METHOD_NAMES, IncrementFit, normal_reach
from noisydyn.langevin.model import FixedPoint, Langevin
from noisydyn.langevin.prior import PosteriorCurves
from noisydyn.langevin.regression import fourth_coefficient
from noisydyn.langevin.smooth import fit_smooth
from noisydyn.report.content import Section, Table, p_value, with_error

_TOP_DEGREE = 9


class Polynomials(NamedTuple):
    """Coefficients of 1, (x − center), (x − center)², … with their standard errors."""

    drift: Array
    drift_stderr: Array
    diffusion: Array
    diffusion_stderr: Array
    center: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DriftDiffusionFit(IncrementFit[Langevin]):
    """D1(x) and D2(x) of a series, with their bands and checks. ``model`` holds the curves."""

    dimensions = 1

    posterior: PosteriorCurves | None = None  # a regression has none of its own

    @property
    def headline(self) -> dict[str, float]:
        """The relaxation time of the drift's straight line; NaN if that does not fall."""
        slope = self.params["drift_slope"]
        time = -1 / slope if slope < 0 else math.nan
        error = self.stderr["drift_slope"] * time * time
        return {"relaxation_time": time, "relaxation_time_stderr": error}

    @cached_property
    def standardized_residuals(self) -> Array:
        """Residuals in units of the spread that the model predicts for each."""
        return self._in_trials(adequacy.standardized(self.model, self._values)[0])

    def drift_band(self, x: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper end of D1's pointwise confidence band."""
        curves = self.posterior_curves
        return self._band(x, self.model.drift(x), curves.d1, curves.d1_root, level)

    def diffusion_band(self, x: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper end of D2's pointwise confidence band."""
        curves = self.posterior_curves
        logs = np.log(np.maximum(self.model.diffusion(x), 1e-3 * curves.d2.min()))
        lower, upper = self._band(
            x, logs, np.log(curves.d2), curves.d2_root / curves.d2[:, None], level
        )
        return np.exp(lower), np.exp(upper)

    @cached_property
    def fixed_points(self) -> tuple[FixedPoint, ...]:
        """The zeros of the drift that the data support: those between two stretches where the
        band lies on opposite sides of zero. ``model.fixed_points`` has all."""
        x = self.posterior_curves.x
        lower, upper = self.drift_band(x, 0.9)
        signs = (lower > 0) * 1 - (upper < 0)
        clear = np.flatnonzero(signs)
        errors, found = np.hypot.reduce(self.posterior_curves.d1_root, axis=1), []
        slopes = np.gradient(self.posterior_curves.d1, x[1] - x[0])
        for left, right in pairwise(clear):
            between = [p for p in self.model.fixed_points if x[left] <= p.x <= x[right]]
            if signs[left] != signs[right] and between:
                at = between[len(between) // 2].x
                slope, error = (float(np.interp(at, x, table)) for table in (slopes, errors))
                found.append(FixedPoint(at, bool(signs[left] > 0), slope, error / abs(slope)))
        return tuple(found)

    def polynomial(self, drift: int = 3, diffusion: int = 2, *, center: float = 0.0) -> Polynomials:
        """The polynomials of these degrees that fit D1 and D2 best where the data lie."""
        curves = self.posterior_curves
        d1 = curves.polynomial("d1", check_count("drift", drift, 0, _TOP_DEGREE), center)
        d2 = curves.polynomial("d2", check_count("diffusion", diffusion, 0, _TOP_DEGREE), center)
        return Polynomials(*d1, *d2, center)

    def fourth_coefficient(self, x: Data) -> Array:
        """D4 = ⟨Δx⁴ | x⟩ / 24τ of the observations. A diffusion process has about τ·D2²/2."""
        return cast(Array, np.interp(x, *fourth_coefficient(self._series), np.nan, np.nan))

    @cached_property
    def posterior_curves(self) -> PosteriorCurves:
        """The posterior behind the bands. A regression borrows the smooth estimate's."""
        return self.posterior or fit_smooth(self._series.thinned()).at_zero_step()

    @cached_property
    def _reference(self) -> Langevin:
        """The model at the increments' lag that the checks use. A regression's is the smooth
        estimate, so that they judge the data and not the bandwidth."""
        curves, rate = self.posterior_curves, 1 / self._series.tau
        if self.posterior:
            return replace(self.model, fs=rate)
        return Langevin(curves.x, curves.d1, curves.d2, rate, exact=False)

    def _band(
        self, x: Data, estimate: Array, mean: Array, root: Array, level: float
    ) -> tuple[Array, Array]:
        """Centred on the estimate, and wide enough to hold that much of the posterior. For a
        regression it therefore allows for the smoothing bias."""
        points = self.posterior_curves.x
        error = np.interp(x, points, np.hypot.reduce(root, axis=1))
        shift = abs(estimate - np.interp(x, points, mean))
        reach = np.maximum(
            normal_reach(level) * error, shift + normal_reach(level, sides=1) * error
        )
        return estimate - reach, estimate + reach

    def _diagnostics(self) -> dict[str, float]:
        values = self._series.thinned().columns[0][: adequacy.MOST_SAMPLES]
        residuals, states = adequacy.standardized(self._reference, values)
        ratio, p = adequacy.pawula(self._reference, residuals)
        markov = adequacy.markov_p(residuals[:, None], states[:, None])
        return super()._diagnostics() | {"markov_p": markov, "pawula_ratio": ratio, "pawula_p": p}

    def _tables(self) -> dict[str, Any]:
        x = np.linspace(self.model.x[0], self.model.x[-1], 65)
        curves = {
            "x": x,
            "drift": self.model.drift(x),
            "diffusion": self.model.diffusion(x),
            "drift_band": self.drift_band(x),
            "diffusion_band": self.diffusion_band(x),
        }
        points = [point._asdict() for point in self.fixed_points]
        return {"noise_std": self.model.noise_std, "fixed_points": points, "curves": curves}

    def _lead(self) -> str:
        stable = [with_error(point.x, point.stderr) for point in self.fixed_points if point.stable]
        wells = "no fixed point that is clearly stable"
        if stable:
            wells = f"{'a stable fixed point' if len(stable) == 1 else 'stable fixed points'} at "
            wells += in_prose(stable)
        level = with_error(self.params["mean_diffusion"], self.stderr["mean_diffusion"])
        noise = ""
        if self.model.noise_std:
            size = with_error(self.model.noise_std, self.stderr["noise_std"])
            noise = f" Observation noise has a standard deviation of {size}."
        return (
            f"By {METHOD_NAMES[self.method]}, the drift has {wells}, and the mean diffusion is "
            f"{level} {self.signal.unit or 'units'}² per {self.signal.time_unit}.{noise} "
            + self._markov_sentence()
        )

    def _sections(self) -> list[Section]:
        widths = ", ".join(f"{name} {width:.4g}" for name, width in self.bandwidth.items())
        about = ["The model is dx = D1 dt + √(2·D2) dW, with drift D1 and diffusion D2."]
        about += [f"Bandwidths: {widths}."] * bool(widths)
        curves = [figures.drift(self), figures.diffusion(self)]
        shape = [figures.potential(self), figures.density(self, self._values)]
        checks = [figures.spreading(self, self._values), figures.fourth(self, self._series)]
        return [
            Section("Coefficients", about, [self.parameter_table()], curves),
            Section(
                "Fixed points", [], [self._fixed_point_table()] * bool(self.fixed_points), shape
            ),
            self._polynomial_section(),
            Section("Is it a diffusion process?", self._verdicts(), [], checks),
        ]

    def _fixed_point_table(self) -> Table:
        wells = [point.x for point in self.fixed_points if point.stable]
        rows = []
        for point in self.fixed_points:
            left = [well for well in wells if well < point.x][-1:]
            right = [well for well in wells if well > point.x][:1]
            times = [
                self.model.escape_time(point.x, side[0]) if side and point.stable else None
                for side in (left, right)
            ]
            rows.append((point.x, point.stderr, point.stable, point.slope, *times))
        unit = self.signal.time_unit
        escapes = (f"time to the well below ({unit})", f"above ({unit})")
        return Table(("x", "std. error", "stable", "slope", *escapes), rows)

    def _polynomial_section(self) -> Section:
        curves, (low, high) = self.posterior_curves, self._series.ranges[0]
        digits = 1 - math.floor(math.log10(high - low))
        center = 0.0 if low < 0 < high else round(float(curves.shares @ curves.x), digits)
        reading = self.polynomial(center=center)
        drift = map(with_error, reading.drift, reading.drift_stderr)
        diffusion = [*map(with_error, reading.diffusion, reading.diffusion_stderr), None]
        rows = list(zip(("1", "u", "u²", "u³"), drift, diffusion, strict=True))
        text = f"In powers of u = x{f' {-center:+.12g}' if center else ''}."
        return Section("As polynomials", [text], [Table(("term", "D1", "D2"), rows)])

    def _verdicts(self) -> list[str]:
        ratio, p = self.diagnostics["pawula_ratio"], self.diagnostics["pawula_p"]
        jumps = "more than" if p < LEVEL else "consistent with"
        said = [
            self._markov_sentence(),
            f"The steps' fourth moment is {ratio:.2f} times the model's, which is {jumps} what "
            f"continuous paths give (Pawula's check, {p_value(p)}).",
        ]
        if not self.markov and self.posterior is None:
            said.append(
                'Observation noise also breaks the assumption: method="auto" allows for it.'
            )
        return said
