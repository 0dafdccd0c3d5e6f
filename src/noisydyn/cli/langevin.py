"""``noisydyn fit drift-diffusion``."""

from typing import Literal

import noisydyn as nd
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source


def drift_diffusion(
    source: Source,
    *,
    method: Literal["auto", "smooth", "likelihood", "histogram", "kernel", "local_linear"] = "auto",
    bandwidth: float | Literal["cv", "simulation"] | None = None,
    kernel: str = "epanechnikov",
    bins: int | None = None,
    lag: int = 1,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Estimate the drift and diffusion coefficients of one channel, or of two together.

    Parameters
    ----------
    method
        auto uses the likelihood where it finds observation noise or coarse sampling, and else the
        smooth estimate. The other three are regressions, which allow for neither.
    bandwidth
        A regression's bandwidth in the data's units, or its selector: cv or simulation.
    kernel
        epanechnikov, gaussian, quartic, triangular or uniform.
    bins
        The histogram's number of bins.
    lag
        The increments' length in samples.
    seed
        For the simulation selector.
    """
    fit = nd.fit_drift_diffusion(
        source.recording(), method, bandwidth, kernel=kernel, bins=bins, lag=lag, seed=seed
    )
    output.deliver(fit, source.file)
