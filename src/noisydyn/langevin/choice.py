"""What ``method="auto"`` looks for in the data, and what it concludes."""

import math
from typing import NamedTuple

from noisydyn.langevin.likelihood import NOISE_Z
from noisydyn.langevin.moments import describe
from noisydyn.langevin.series import Series
from noisydyn.langevin.smooth import COARSE, Smooth

_HARMLESS = 0.003  # a correlation of successive residuals biases D2 by twice its size
_MEMORY, _MEMORY_Z = 0.05, 4  # the correlation, and its standard errors, that show memory


class Choice(NamedTuple):
    """The method and why. Where the data are no ``diffusion``, the curves only describe them."""

    method: str
    reason: str
    diffusion: bool = True
    resolved: bool = True


_UNRESOLVED = (
    "Successive samples are not positively correlated, so the sampling resolves no diffusion "
    "process, and the curves only describe the steps. Sample faster, or lower the lag."
)


def choose(series: Series, smooth: Smooth, asked: str) -> Choice:
    """For "auto", the smooth estimate where it is sound, and else the likelihood."""
    if not _is_resolved(series, smooth):
        return Choice("smooth", _UNRESOLVED, diffusion=False, resolved=False)
    if asked != "auto":
        return Choice(asked, "")
    correlation, error = smooth.correlation(series.columns[0])
    coarseness = smooth.coarseness
    seen = f"successive residuals have a correlation of {correlation:.3f} ± {error:.3f}"
    if correlation > max(_MEMORY_Z * error, _MEMORY):
        return Choice(
            "smooth",
            f"The smooth estimate is used: {seen}. That is memory, as of an oscillation or a "
            "low-pass filter, which the likelihood of one hidden state can't take out.",
            diffusion=False,
        )
    if -correlation > max(NOISE_Z * error, _HARMLESS):
        return Choice("likelihood", f"The likelihood is used, for observation noise: {seen}.")
    if coarseness > COARSE:
        return Choice(
            "likelihood",
            "The likelihood is used, for coarse sampling: the finite step would distort a "
            f"regression's diffusion by about {coarseness:.0%}.",
        )
    return Choice(
        "smooth",
        f"The smooth estimate is used: no observation noise shows ({seen}), and the sampling is "
        f"fine (the finite step's effect on the diffusion, {coarseness:.1%}, is taken out).",
    )


def _is_resolved(series: Series, smooth: Smooth) -> bool:
    """Whether a sample remembers the one before, as that of any diffusion process does."""
    memory = 1 + describe(series, smooth.moments)[0]["drift_slope"] * series.tau
    return memory > min(3 / math.sqrt(smooth.moments.counts.sum()), 0.3)
