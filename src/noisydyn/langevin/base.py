"""What the fits in one and in two dimensions share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.fitting.fit import Fit, FrozenDict, M
from noisydyn.langevin.series import Series, reopen, unjoined
from noisydyn.report.content import p_value

LEVEL = 0.01  # of the tests that say whether the data are a diffusion process
METHOD_NAMES = {
    "histogram": "histogram regression",
    "kernel": "kernel regression",
    "local_linear": "local linear regression",
    "smooth": "the smooth estimate",
    "likelihood": "the Fokker–Planck likelihood",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class IncrementFit(Fit[M]):
    """A fit of drift and diffusion. Residuals run through the trials in turn."""

    title = "Drift and diffusion"
    dimensions: ClassVar[int]

    # A regression's bandwidths or bin widths for "drift" and "diffusion", in the data's units.
    bandwidth: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bandwidth", FrozenDict(self.bandwidth))

    @cached_property
    def residuals(self) -> Array:
        """One-step prediction errors; NaN at gaps and at each trial's first sample."""
        return self._in_trials(self._values - self.model.predict(self._values)[0])

    @cached_property
    def log_likelihood(self) -> float:
        """The log-density of the data, given each trial's first sample."""
        return float(self.model.log_likelihood(self._values))

    @property
    def markov(self) -> bool:
        """Whether the data are consistent with a Markov process, at the 1% level."""
        return not self.diagnostics["markov_p"] < LEVEL

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with the coefficients as tables."""
        own = {"bandwidth": self.bandwidth, "markov": self.markov} | self._tables()
        return super().to_dict() | plain(own)

    @abstractmethod
    def _tables(self) -> dict[str, Any]:
        """The coefficients, for ``to_dict``."""

    @cached_property
    def _series(self) -> Series:
        return reopen(self.signals, self.dimensions, self.options.get("lag", 1))

    @property
    def _values(self) -> Array:
        columns = self._series.columns
        return columns[0] if self.dimensions == 1 else np.column_stack(columns)

    def _in_trials(self, rows: Array) -> Array:
        return np.concatenate(unjoined(rows, self.signals[:: self.dimensions], self._series.lag))

    def _markov_sentence(self) -> str:
        p = self.diagnostics["markov_p"]
        if np.isnan(p):
            return "The data are too few to test the Markov assumption."
        if self.markov:
            return f"The data are consistent with the Markov assumption ({p_value(p)})."
        return (
            f"The Markov assumption does not hold ({p_value(p)}): the coefficients describe the "
            "series, but are not its equation of motion."
        )


def normal_reach(level: float, *, sides: int = 2) -> float:
    """The standard errors that an interval at this ``level`` extends."""
    if not 0.5 <= check_positive("level", level) < 1:
        raise InputError(
            f"level={level!r} can't be used. Give a share from 0.5 to 1, such as 0.95."
        )
    return float(special.ndtri(1 - (1 - level) / sides))
