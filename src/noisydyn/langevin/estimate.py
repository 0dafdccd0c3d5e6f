"""``fit_drift_diffusion``."""

from noisydyn.core.errors import check_choice
from noisydyn.core.types import Data
from noisydyn.langevin.fit import DriftDiffusionFit
from noisydyn.langevin.model import Langevin
from noisydyn.langevin.moments import describe
from noisydyn.langevin.regression import regress
from noisydyn.langevin.series import as_trials, prepare


def fit_drift_diffusion(
    y: Data, method: str = "kernel", *, fs: float | None = None, dt: float | None = None
) -> DriftDiffusionFit:
    """Estimate D1(x) and D2(x)."""
    check_choice("method", method, ("histogram", "kernel", "local_linear"))
    signals, dimensions = as_trials(y, fs, dt)
    series, _ = prepare(signals, dimensions, 1)
    tables = regress(series, method, "epanechnikov", None)
    params, stderr = describe(series, tables.moments)
    return DriftDiffusionFit(
        model=Langevin(tables.axes[0], *tables.values, signals[0].rate, exact=False),
        signals=signals,
        method=method,
        params=params,
        stderr=stderr,
        parameter_count=float(
            (series.ranges[0][1] - series.ranges[0][0]) * (1 / tables.bandwidths).sum()
        ),
        converged=True,
    )
