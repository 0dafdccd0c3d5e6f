"""From a series to the fields of its fit, for ``fit_map`` and ``fit_expar`` alike."""

import math
from collections.abc import Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from noisydyn.core.arrays import value_range
from noisydyn.core.door import standardize
from noisydyn.core.errors import check_choice, check_count, check_seed
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.fitting.orders import OrderScore
from noisydyn.maps import local
from noisydyn.maps.basis import Basis, check_demand
from noisydyn.maps.exponential import Exponentials
from noisydyn.maps.networks import RadialFunctions, Sigmoids
from noisydyn.maps.orbit import shoot
from noisydyn.maps.polynomial import Polynomials
from noisydyn.maps.record import Record
from noisydyn.maps.regression import EXACT, NO_NOISE, Estimate
from noisydyn.maps.search import choose, complete, reconsidered

HIGHEST_ORDER = 100
_USUAL_ORDER, _USUAL_EXPAR = 6, 20  # how far the search goes by itself,
_USUAL_DEMAND, _ROWS_A_TERM = 500, 4  # with at most so many terms, and so many rows for each
_LOW_ORDER, _FEW_ROWS = 3, 50  # up to this order it goes on whenever gaps leave so many rows
BASES: dict[str, type[Basis]] = {
    each.name: each for each in (Polynomials, RadialFunctions, Sigmoids)
}
_ENGINES = {
    "profile": "least_squares",
    "ga_rls": "least_squares",
    "multiple_shooting": "likelihood",
}
_Z99 = 2.33  # standard errors that a variance exceeds zero by, at the 1% level
_KICKED = (
    "The data show dynamical noise, which biases multiple shooting beyond its standard errors. "
    'Use method="auto".'
)
_ADVICE = {
    "likelihood": "The likelihood's maximum was not reached. Try a lower order or degree.",
    "ga_rls": 'The genetic algorithm missed the best gamma. Use method="profile".',
    "multiple_shooting": "No orbit was found near the data. They may hold dynamical "
    'noise, which method="auto" allows for.',
}


def shared_options(order: Any, max_order: Any, criterion: Any, seed: Any) -> dict[str, Any]:
    """The options that both estimators have, checked."""
    orders = {"order": order, "max_order": max_order}
    options = {
        k: v if v is None else check_count(k, v, high=HIGHEST_ORDER) for k, v in orders.items()
    }
    criterion = check_choice("criterion", criterion, ["bic", "aic"])
    return options | {"criterion": criterion, "seed": check_seed(seed)}


def fit_fields(signal: Signal, options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a parametric map's fit."""
    (z, mean, scale), asked = _standardized(signal), options["method"]
    engine, shooting = _ENGINES.get(asked, asked), asked == "multiple_shooting"
    record, orders = _shared_rows(z, options, engine)
    basis = _basis(record, orders[-1], options)
    chosen, tried = choose(basis, orders, engine)
    chosen = reconsidered(basis, chosen)
    chosen = chosen if options["order"] else basis.trimmed(chosen)
    best = complete(basis, record.z if shooting else z, chosen, mean / scale)
    common, notes = _common(signal, record, best.form.order, mean, scale), basis.notes(best)
    if shooting:
        notes += (_KICKED,) if best.process > max(_Z99 * best.stderr[1], NO_NOISE) else ()
        smooth = partial(_smoothed, _model(basis, best, mean, scale, common), mean, scale)
        best = shoot(z, record.delay, best, smooth, basis.seed)
    best = best.widened(basis.overlap)
    method = basis.plain_method if asked in ("auto", "likelihood") else asked
    method = "likelihood" if best.filtered else method
    pairs = basis.parameters(best, mean, scale) | {
        "process_noise_std": _level(best.process, best.stderr[1], scale),
        "noise_std": _level(best.noise, best.stderr[2], scale),
    }
    return {
        "model": _model(basis, best, mean, scale, common),
        "signals": (signal,),
        "method": method,
        "params": {name: value for name, (value, _) in pairs.items()},
        "stderr": {name: error for name, (_, error) in pairs.items()},
        "parameter_count": best.parameter_count,
        "converged": best.converged,
        "notes": notes + (() if best.converged else (_ADVICE[method],)),
        "options": options,
        "order_scores": () if options["order"] else basis.table(tried, scale),
    }


def _model(
    basis: Basis, estimate: Estimate, mean: float, scale: float, common: dict[str, Any]
) -> Any:
    process, noise = (scale * math.sqrt(each) for each in (estimate.process, estimate.noise))
    own = {"process_noise_std": process, "noise_std": noise}
    own |= {"slices": estimate.slicing.gaussians, "sliced_lag": estimate.slicing.lag + 1}
    return basis.build(estimate, mean, scale, **own, **common)


def _smoothed(model: Any, mean: float, scale: float, z: Array) -> Array:
    return (model.smooth(mean + scale * z) - mean) / scale


def rising_orders(values: Array, top: int, options: Mapping[str, Any]) -> tuple[OrderScore, ...]:
    """The order table of least squares, up to ``top``."""
    z, _, scale = standardize(values)
    record, orders = Record.complete(z, top, options["delay"]).excerpt(top), range(1, top + 1)
    if options["basis"] == "local_linear":
        return tuple(local.cross_validate(record, each, options["size"], scale) for each in orders)
    basis = _basis(record, top, options)
    return basis.table([basis.regress(order) for order in orders], scale)


def local_fields(signal: Signal, options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a local linear map's fit."""
    z, mean, scale = _standardized(signal)
    shared, orders = _shared_rows(z, options, "least_squares")
    order, tried = options["order"], []
    if not order:
        tried = [local.cross_validate(shared, each, options["size"], scale) for each in orders]
        order = min(tried, key=attrgetter(options["criterion"])).order
    record = Record.complete(z, order, shared.delay).excerpt(order)
    size = options["size"] or local.best_size(record, order)
    errors = local.left_out(record, record, order, size)
    variance = max(float(np.mean(errors**2)), EXACT)
    level, error = _level(variance, np.std(errors**2) / math.sqrt(len(errors)), scale)
    common = _common(signal, record, order, mean, scale) | {"center": mean, "scale": scale}
    return {
        "model": local.local_linear(record, order, size, process_noise_std=level, **common),
        "signals": (signal,),
        "method": "least_squares",
        "params": {"process_noise_std": level, "noise_std": 0.0},
        "stderr": {"process_noise_std": error, "noise_std": 0.0},
        "parameter_count": order + 1,
        "converged": True,
        "notes": ("Each residual comes from a prediction that leaves its own sample out.",),
        "options": options,
        "order_scores": tuple(tried),
    }


def _shared_rows(z: Array, options: Mapping[str, Any], method: str) -> tuple[Record, range]:
    """The orders to try, and the rows on which all are scored. Too large a request is refused."""
    order, delay = options["order"], options["delay"]
    asked = order or options["max_order"]

    def demand(lags: int) -> int:
        if options["basis"] == "local_linear":
            return max(lags + 1, (options["size"] or 0) // 2)
        return _kind(options).demand(lags, options["degree"], options["size"])

    top = asked or 1
    check_demand(demand(top), len(z) - top * delay, method)
    record = Record.complete(z, top, delay)
    check_demand(demand(top), len(record.rows), method)
    usual = _USUAL_EXPAR if options["basis"] == "expar" else _USUAL_ORDER
    half = len(record.rows) / 2  # gaps must not leave a high order only a few rows
    for higher in range(1 if asked else usual, 1, -1):
        needed = _ROWS_A_TERM * demand(higher)
        if demand(higher) <= _USUAL_DEMAND and needed <= len(z) - higher * delay:
            rows = Record.complete(z, higher, delay)
            if len(rows.rows) >= max(needed, half if higher > _LOW_ORDER else min(half, _FEW_ROWS)):
                record, top = rows, higher
                break
    return record.excerpt(top, _kind(options).excerpt), range(order or 1, top + 1)


def _standardized(signal: Signal) -> tuple[Array, float, float]:
    _ = signal.rate  # refuses uneven times before any work is done
    return standardize(signal.values)


def _kind(options: Mapping[str, Any]) -> type[Basis]:
    return BASES.get(options["basis"], Exponentials)


def _basis(record: Record, top: int, options: Mapping[str, Any]) -> Basis:
    names = "criterion", "degree", "size", "prune", "seed", "method"
    return _kind(options)(record, top, **{name: options[name] for name in names})


def _common(
    signal: Signal, record: Record, order: int, mean: float, scale: float
) -> dict[str, Any]:
    """The fields that all models have. The start is the first complete delay vector."""
    values, delay = signal.values, record.delay
    start = mean + scale * record.z[record.rows[0] - delay * np.arange(1, order + 1)]
    low, high = value_range(values)
    return {
        "delay": delay,
        "fs": signal.rate,
        "limits": (float(low), float(high)),
        "start": tuple(start.tolist()),
    }


def _level(variance: float, error: float, scale: float) -> tuple[float, float]:
    """A standard deviation, and how far one standard error of its variance raises it."""
    level = math.sqrt(variance)
    return level * scale, (math.sqrt(variance + error) - level) * scale
