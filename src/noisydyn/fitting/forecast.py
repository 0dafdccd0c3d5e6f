"""What a model expects to follow a record, and how far it may be run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from noisydyn.core.gaussian import Z95
from noisydyn.core.types import Array

LONGEST_RUN = 10**9  # samples in a simulation, unless a family has a lower limit


@dataclass(frozen=True, eq=False)
class Forecast:
    """The coming observations, a row per step: mean, standard deviation and 95% interval.

    As an array it is the mean.
    """

    mean: Array
    std: Array
    lower: Array
    upper: Array

    @classmethod
    def gaussian(cls, mean: Array, std: Array) -> "Forecast":
        """The forecast of observations that are Gaussian."""
        return cls(mean, std, mean - Z95 * std, mean + Z95 * std)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.mean, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.mean)
