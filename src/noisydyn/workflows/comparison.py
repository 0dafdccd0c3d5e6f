"""Models of any family, scored on the same samples."""

import inspect
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

import noisydyn as nd
from noisydyn.core.door import as_channels
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored
from noisydyn.core.types import Array, Data
from noisydyn.fitting import criteria
from noisydyn.fitting.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_BLOCKS = 20  # for the error of a difference, whose terms may be correlated
_ESTIMATORS = {
    "ARFit": "fit_ar",
    "ARMAFit": "fit_arma",
    "StateSpaceFit": "fit_state_space",
    "OscillatorFit": "fit_oscillators",
    "SinusoidFit": "fit_damped_sinusoids",
    "DriftDiffusionFit": "fit_drift_diffusion",
    "PlanarFit": "fit_drift_diffusion",
    "ExpARFit": "fit_expar",
    "MapFit": "fit_map",
    "SDEFit": "fit_sde",
}


@dataclass(frozen=True)
class ModelScore(Stored):
    """A model's one-step predictive log-likelihood, and how far it lies below the best one's."""

    model: str
    samples: int
    log_likelihood: float
    difference: float
    difference_stderr: float


def compare(fits: Iterable[Any] | Mapping[str, Any], *, held_out: Data = None) -> "pd.DataFrame":
    """Rank fits of one record by how well they predict each sample from those before it.

    All are scored on the samples that every one of them predicts, so the likelihoods are alike,
    which the fits' own need not be. ``fits`` is a list, or a dict that names them.

    By default the fitted samples are scored, and BIC ranks. With a share such as ``held_out=0.3``,
    each fit is repeated on the start of the record, and the rest ranks. ``held_out`` may also be
    new data. A model that can't be scored is a row with its reason in ``error``.
    """
    import pandas as pd

    named = _named(fits)
    fresh = held_out is not None and not isinstance(held_out, Real)
    signals = as_channels(held_out) if fresh else _common_data(named)
    first = 0 if fresh or held_out is None else _first_held_out(held_out, len(signals[0]))
    densities = {}
    rows: dict[str, tuple[float, bool, str | None]] = {}
    for name, fit in named.items():
        try:
            fit = _refitted(fit, first) if first else fit
            densities[name] = _log_densities(fit, signals)[first:]
            rows[name] = (fit.parameter_count, fit.converged, None)
        except InputError as error:
            rows[name] = (fit.parameter_count, fit.converged, str(error))
    if not densities:
        raise InputError(f"No fit can be scored. {next(iter(rows.values()))[-1]}")
    table = pd.DataFrame(map(vars, rank(densities))).set_index("model")
    counts, converged, errors = zip(*rows.values(), strict=True)
    table = table.reindex(list(rows)).assign(parameters=counts)
    if held_out is None:
        scored = table["log_likelihood"], table["parameters"]
        table["aic"] = criteria.aic(*scored)
        table["bic"] = criteria.bic(*scored, table["samples"].max())
    table = table.assign(converged=converged, error=pd.Series(errors, table.index, object))
    in_sample = held_out is None
    return table.sort_values("bic" if in_sample else "difference", ascending=in_sample)


def rank(densities: Mapping[str, Array]) -> tuple[ModelScore, ...]:
    """Score each model's log-densities on the samples that all of them cover, best first."""
    table = np.array(list(densities.values()))
    table = table[:, ~np.isnan(table).any(0)]
    count = table.shape[1]
    if count < 2:
        raise InputError("The models predict no samples in common. Give more data.")
    totals = table.sum(1)
    with np.errstate(invalid="ignore"):  # a model may hold a sample impossible
        behind = table - table[totals.argmax()]
        blocks = np.add.reduceat(behind, np.unique(np.arange(_BLOCKS) * count // _BLOCKS), axis=1)
        errors = blocks.std(1, ddof=1) * math.sqrt(blocks.shape[1])
    figures = zip(densities, totals.tolist(), behind.sum(1).tolist(), errors.tolist(), strict=True)
    scores = [ModelScore(name, count, *numbers) for name, *numbers in figures]
    return tuple(sorted(scores, key=lambda score: -score.log_likelihood))


def _named(fits: Any) -> dict[str, Fit[Any]]:
    """The fits by distinct names. An analysis stands for its fit."""
    items = fits.values() if isinstance(fits, Mapping) else fits
    given: list[Any] = (
        [getattr(each, "fit", each) for each in items] if isinstance(items, Iterable) else []
    )
    if not given or not all(isinstance(each, Fit) for each in given):
        raise InputError("There are no fits to compare. Give a list of what the fit_ calls return.")
    names = list(map(str, fits) if isinstance(fits, Mapping) else map(_title, given))
    names = [f"{n} #{at + 1}" if names.count(n) > 1 else n for at, n in enumerate(names)]
    return dict(zip(names, given, strict=True))


def _title(fit: Any) -> str:
    order = getattr(fit, "order", None)
    return fit.title if order is None else f"{fit.title}, order {order}"


def _common_data(fits: Mapping[str, Fit[Any]]) -> list[Signal]:
    (first, signals), *others = ((name, list(fit.signals)) for name, fit in fits.items())
    for name, theirs in others:
        alike = [len(each) for each in theirs] == [len(each) for each in signals]
        if not alike or not all(map(_agree, theirs, signals)):
            raise InputError(
                f"{first!r} and {name!r} were fitted to different data, so their likelihoods are "
                "unlike. Fit both to the same samples, or give new data as held_out."
            )
    return signals


def _agree(first: Signal, second: Signal) -> bool:
    """Whether the samples that both have are equal."""
    return not (np.abs(first.values - second.values) > 0).any()


def _first_held_out(share: float, length: int) -> int:
    if not 0 < share < 1:
        raise InputError(f"held_out={share!r} can't be used. Give a share such as 0.3, or data.")
    return max(round((1 - share) * length), 1)


def _refitted(fit: Fit[Any], count: int) -> Fit[Any]:
    """The same call on the first ``count`` samples."""
    if type(fit).__name__ not in _ESTIMATORS:
        raise InputError(f"{fit.title} can't be fitted again. Give new data as held_out.")
    estimator = getattr(nd, _ESTIMATORS[type(fit).__name__])
    system = [fit.model.system] if hasattr(fit.model, "system") else []
    taken = inspect.signature(estimator).parameters
    options = {name: value for name, value in fit.options.items() if name in taken}
    refit: Fit[Any] = estimator(*system, Recording(s[:count] for s in fit.signals), **options)
    return refit


def _log_densities(fit: Fit[Any], signals: list[Signal]) -> Array:
    """A value for each time."""
    if not hasattr(fit.model, "log_densities"):
        raise InputError(f"{fit.title} doesn't predict a sample from those before it.")
    if any(len(signal) != len(signals[0]) for signal in signals):
        raise InputError("Several trials can't be scored at once. Give one as held_out.")
    data = signals[0] if len(signals) == 1 else np.column_stack([s.values for s in signals])
    densities = np.reshape(fit.model.log_densities(data), (len(signals[0]), -1))
    return np.where(np.isnan(densities).all(1), np.nan, np.nansum(densities, 1))
