"""``fit_drift_diffusion``: the options, and the way to each method."""

from typing import Any

import numpy as np

from noisydyn.core.errors import InputError, check_choice, check_count, check_positive, check_seed
from noisydyn.core.types import Array, Data, Mask
from noisydyn.langevin.base import METHOD_NAMES
from noisydyn.langevin.choice import Choice, choose
from noisydyn.langevin.fit import DriftDiffusionFit
from noisydyn.langevin.kernels import KERNELS
from noisydyn.langevin.likelihood import GridTooFine, fit_hidden
from noisydyn.langevin.model import Langevin
from noisydyn.langevin.moments import describe
from noisydyn.langevin.plane_fit import PlanarFit, describe_plane, planar_markov_p
from noisydyn.langevin.plane_model import PlanarLangevin
from noisydyn.langevin.prior import PosteriorCurves
from noisydyn.langevin.regression import given_bandwidths, regress
from noisydyn.langevin.selector import by_simulation
from noisydyn.langevin.series import Series, as_trials, prepare
from noisydyn.langevin.smooth import Smooth, fit_smooth

_REGRESSIONS = ("histogram", "kernel", "local_linear")
_METHODS = ("auto", *METHOD_NAMES)
_QUICK_TEST, _CLEAR_P = 20_000, 0.001  # the samples and the level of the warning for two channels

Fields = dict[str, Any]  # of a fit


def fit_drift_diffusion(
    y: Data,
    method: str = "auto",
    bandwidth: float | tuple[float, float] | str | None = None,
    *,
    kernel: str = "epanechnikov",
    bins: int | None = None,
    lag: int = 1,
    fs: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> DriftDiffusionFit | PlanarFit:
    """Estimate D1(x) and D2(x) of dx = D1 dt + √(2·D2) dW from a series.

    Parameters
    ----------
    y
        One channel, two channels (a Recording, a DataFrame or two columns), or a list of trials.
    method
        "auto" looks for observation noise and coarse sampling, and uses "likelihood" if it finds
        either and "smooth" if not. "histogram", "kernel" and "local_linear" are regressions of the
        increments, which allow for neither. Two channels take a regression.
    bandwidth
        A regression's, in the data's units: the kernel's half-width, the Gaussian's standard
        deviation or the bins' width. A pair is for the drift and the diffusion, or for the two
        channels. "cv" (the default) cross-validates, and "simulation" is the selector of Lamouroux
        and Lehnertz. With "auto", giving one selects kernel regression.
    kernel
        "epanechnikov", "gaussian", "quartic", "triangular" or "uniform".
    bins
        The histogram's number of bins per axis, in place of a bandwidth.
    lag
        The increments' length in samples.
    fs, dt
        The sampling rate or step of data without a clock.
    seed
        For the simulation selector.

    Returns
    -------
    DriftDiffusionFit, or PlanarFit for two channels
    """
    options = {
        "method": check_choice("method", method, _METHODS),
        "bandwidth": _checked_bandwidth(bandwidth),
        "kernel": check_choice("kernel", kernel, KERNELS),
        "bins": None if bins is None else check_count("bins", bins, 1, 4096),
        "lag": check_count("lag", lag, 1, 10**6),
        "seed": check_seed(seed),
    }
    signals, dimensions = as_trials(y, fs, dt)
    used = _settled(options, dimensions)
    series, wild = prepare(signals, dimensions, int(lag))
    fields = _regression(series, used, options) if used in _REGRESSIONS else _bayes(series, used)
    if dimensions == 2 and method == "auto":
        fields["notes"] += (_planar_note(fields["model"], series, used),)
    if wild:
        fields["notes"] += (f"Samples left out as wild, or as part of a flat line: {wild:,}.",)
    result = DriftDiffusionFit if dimensions == 1 else PlanarFit
    return result(signals=signals, options=options, **fields)


def _checked_bandwidth(bandwidth: Any) -> Any:
    if bandwidth is None:
        return None
    if isinstance(bandwidth, str):
        return check_choice("bandwidth", bandwidth, ("cv", "simulation"))
    if isinstance(bandwidth, list | tuple | np.ndarray) and np.shape(bandwidth) == (2,):
        return tuple(check_positive("bandwidth", each) for each in bandwidth)
    return check_positive("bandwidth", bandwidth)


def _settled(options: Fields, dimensions: int) -> str:
    """The method, as far as the options and the dimension decide it."""
    method, bandwidth, bins = options["method"], options["bandwidth"], options["bins"]
    tuned = bandwidth is not None or options["kernel"] != "epanechnikov"
    if method == "auto" and (bins or tuned or dimensions == 2):
        method = "histogram" if bins else "kernel" if tuned else "local_linear"
    if bins and (method != "histogram" or bandwidth is not None):
        raise InputError('bins goes with method="histogram" and no bandwidth. Leave one out.')
    if method not in _REGRESSIONS and (tuned or dimensions == 2):
        raise InputError(
            f"method={method!r} takes one channel, and no bandwidth or kernel. "
            f"For those, choose from {', '.join(_REGRESSIONS)}."
        )
    if bandwidth == "simulation" and dimensions == 2:
        raise InputError('The simulation selector takes one channel. Use bandwidth="cv".')
    return str(method)


def _regression(series: Series, method: str, options: Fields) -> Fields:
    bandwidth, kernel, rate = options["bandwidth"], options["kernel"], series.lag / series.tau
    notes: tuple[str, ...] = ()
    if bandwidth == "simulation":
        bandwidth, note = by_simulation(series, method, kernel, options["seed"])
        notes = (note,)
    tables = regress(series, method, kernel, given_bandwidths(series, bandwidth, options["bins"]))
    model: Any
    if len(tables.axes) == 1:
        model = Langevin(tables.axes[0], tables.values[0], tables.values[1], rate, exact=False)
        params, stderr = describe(series, tables.moments)
        widths = tables.bandwidths[:, 0].tolist()
    else:
        (x, y), d1, d2 = tables.axes, tables.values[:2], tables.values[2:]
        model = PlanarLangevin(x, y, d1, d2, rate)
        params, stderr = describe_plane(series, tables.moments)
        widths = [tuple(row) for row in tables.bandwidths.tolist()]
    return {
        "model": model,
        "method": method,
        "params": params,
        "stderr": stderr,
        "parameter_count": tables.freedom,
        "converged": True,
        "notes": notes,
        "bandwidth": {"drift": widths[0], "diffusion": widths[1]},
    }


def _planar_note(model: PlanarLangevin, series: Series, method: str) -> str:
    said = f"Two channels take {METHOD_NAMES[method]}, which ignores noise and coarse steps."
    if planar_markov_p(model, series, _QUICK_TEST) < _CLEAR_P:
        return said + " These residuals have memory, as noise gives them, so the result is biased."
    return said


def _bayes(series: Series, method: str) -> Fields:
    """The smooth estimate, and from there the likelihood if it is asked for or needed."""
    rate, series = series.lag / series.tau, series.thinned()
    smooth = fit_smooth(series)
    choice = choose(series, smooth, method)
    if choice.method == "likelihood":
        try:
            return _likelihood(series, smooth, choice, rate)
        except GridTooFine as error:
            if method != "auto":
                raise
            reason = f"{error} Observation noise is not taken out."
            choice = Choice("smooth", reason, resolved=False)
    return _smooth(series, smooth, choice, rate)


def _smooth(series: Series, smooth: Smooth, choice: Choice, rate: float) -> Fields:
    curves, (params, stderr) = smooth.curves, describe(series, smooth.moments)
    if choice.diffusion:  # otherwise only the scatter between stretches gives honest errors
        curves = smooth.at_zero_step()
        params, errors = curves.descriptors()
        stderr = {name: np.fmax(error, stderr[name]) for name, error in errors.items()}
    return {
        "model": Langevin(*_known(curves, smooth.covered), fs=rate, exact=False),
        "method": "smooth",
        "params": params,
        "stderr": stderr,
        "parameter_count": smooth.freedom,
        "converged": choice.resolved,
        "notes": (choice.reason,) * bool(choice.reason),
        "posterior": curves,
    }


def _likelihood(series: Series, smooth: Smooth, choice: Choice, rate: float) -> Fields:
    hidden = fit_hidden(series)
    params, stderr = hidden.curves.descriptors()
    covered = hidden.covered & (np.interp(hidden.curves.x, smooth.curves.x, smooth.covered) > 0)
    stalled = (
        "The likelihood has no maximum that its grid resolves. The series may have jumps or be "
        'clipped, or its diffusion may vary too much: transform it, or try method="smooth".'
    )
    return {
        "model": Langevin(*_known(hidden.curves, covered), fs=rate, noise_std=hidden.noise_std),
        "method": "likelihood",
        "params": params | {"noise_std": hidden.noise_std},
        "stderr": stderr | {"noise_std": hidden.noise_stderr},
        "parameter_count": hidden.freedom,
        "converged": hidden.converged,
        "notes": (choice.reason,) * bool(choice.reason) + (stalled,) * (not hidden.converged),
        "posterior": hidden.curves,
    }


def _known(curves: PosteriorCurves, covered: Mask) -> tuple[Array, Array, Array]:
    return curves.x, np.where(covered, curves.d1, np.nan), np.where(covered, curves.d2, np.nan)
