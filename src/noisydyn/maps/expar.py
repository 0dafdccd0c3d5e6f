"""``fit_expar``, and its coefficients as features of many segments."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.types import Data
from noisydyn.maps.basis import check_demand
from noisydyn.maps.expar_fit import ExpARFit, expar_and_ar, snrs
from noisydyn.maps.exponential import coefficient_names, expar_form
from noisydyn.maps.fields import HIGHEST_ORDER, fit_fields, shared_options
from noisydyn.maps.record import Record

if TYPE_CHECKING:
    import pandas as pd


def fit_expar(
    y: Data,
    order: int | None = None,
    method: str = "auto",
    *,
    degree: int = 0,
    max_order: int | None = None,
    criterion: str = "bic",
    fs: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> ExpARFit:
    """Fit x(t) = Σᵢ (φᵢ + πᵢ·exp(−γ·x(t−1)²))·x(t−i) + noise to the centred series.

    Parameters
    ----------
    y
        One channel. NaN marks a gap.
    order
        The number of lags. By default it is chosen, up to ``max_order`` (20).
    method
        "profile" and "ga_rls" are least squares: by a search along gamma, and by Balli and
        Palaniappan's genetic algorithm. "likelihood" allows for observation noise, and "auto"
        takes it where a test finds such noise.
    degree
        Above 0, each πᵢ is a polynomial of this degree in x(t−1): Ozaki's extended form.
    criterion
        "bic" or "aic".
    fs, dt
        The sampling rate or step of a plain array.
    seed
        For the genetic algorithm.
    """
    check_choice("method", method, ["auto", "profile", "ga_rls", "likelihood"])
    options = shared_options(order, max_order, criterion, seed)
    options |= {"basis": "expar", "degree": check_count("degree", degree, 0, 5), "delay": 1}
    options |= {"method": method, "size": None, "prune": False}
    return ExpARFit(**fit_fields(as_signal(y, fs=fs, dt=dt, minimum=10), options))


def expar_features(segments: Iterable[Data] | Mapping[Any, Data], order: int) -> "pd.DataFrame":
    """Least-squares AR and ExpAR coefficients, a row for each segment, ready for scikit-learn.

    ``segments`` is a list, a dict, or an array with a segment per row. The columns are ``ar_i``,
    ``phi_i``, ``pi_i``, ``log_gamma`` (log₁₀ of gamma times the variance) and the two SNRs. None
    depends on the data's unit.
    """
    import pandas as pd

    form = expar_form(check_count("order", order, high=HIGHEST_ORDER), 0)
    if not isinstance(segments, Iterable):
        raise InputError("The segments must be a list, a dict, or an array with one per row.")
    rows = {}
    for key, segment in segments.items() if hasattr(segments, "items") else enumerate(segments):
        try:
            record = Record.complete(standardize(as_signal(segment).values)[0], order, 1)
            check_demand(form.size, len(record.rows), "least_squares")
        except InputError as error:
            raise InputError(f"Segment {key!r}: {error}") from None
        expar, ar = expar_and_ar(record, form)
        rows[key] = [
            *ar.weights[:order],
            *expar.weights,
            math.log10(expar.gamma),
            *snrs(record, expar, ar),
        ]
    names = [f"ar_{lag}" for lag in range(1, order + 1)] + coefficient_names(form)
    return pd.DataFrame(
        list(rows.values()), list(rows), [*names, "log_gamma", "expar_snr", "ar_snr"]
    )
