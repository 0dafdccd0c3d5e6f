"""The result of a fit in one dimension."""

from dataclasses import dataclass
from functools import cached_property

from noisydyn.core.types import Array
from noisydyn.fitting.fit import Fit
from noisydyn.langevin.model import Langevin
from noisydyn.report.content import Section


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DriftDiffusionFit(Fit[Langevin]):
    """Drift and diffusion of a series."""

    title = "Drift and diffusion"

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors."""
        return self.signal.values - self.model.predict(self.signal.values)[0]

    @property
    def headline(self) -> dict[str, float]:
        """The relaxation time of the drift's straight line."""
        slope = self.params["drift_slope"]
        time = -1 / slope if slope < 0 else float("nan")
        return {
            "relaxation_time": time,
            "relaxation_time_stderr": self.stderr["drift_slope"] * time * time,
        }

    def _lead(self) -> str:
        return f"The drift's slope is {self.params['drift_slope']:.3g}."

    def _sections(self) -> list[Section]:
        return [Section("Descriptors", tables=[self.parameter_table()])]
