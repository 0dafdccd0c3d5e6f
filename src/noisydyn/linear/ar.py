"""Autoregressions by Burg's and by Durbin and Levinson's recursion."""

import math
from collections.abc import Iterator

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.jit import jit
from noisydyn.core.types import Array, Data
from noisydyn.linear.arma_fit import ARFit, arma_parameters
from noisydyn.linear.arma_model import ARMA, from_reflections

_HIGHEST = 200
_HIGHEST_CHOSEN = 50
_EXACT = 1e-10  # a residual variance below this share of the data's is lost in rounding


def fit_ar(
    y: Data,
    order: int | None = None,
    method: str = "burg",
    *,
    fs: float | None = None,
    dt: float | None = None,
) -> ARFit:
    """Fit x(t) = Σ aᵢ·x(t−i) + ε to the centred data. This ignores observation noise.

    Parameters
    ----------
    y
        One channel. The sums leave out terms that touch a missing sample.
    order
        Up to 200. By default the one with the lowest BIC, up to 50.
    method
        "burg", or "yule_walker" for the Durbin–Levinson recursion on the autocovariances.
    fs, dt
        The sampling rate or step of a plain array.
    """
    recursion = _RECURSIONS[check_choice("method", method, _RECURSIONS)]
    wanted = None if order is None else check_count("order", order, 0, _HIGHEST)
    signal = as_signal(y, fs=fs, dt=dt, minimum=max(8, 2 * (wanted or 0) + 2))
    rate, (values, mean, scale) = signal.rate, standardize(signal.values)
    count = count_valid(values)
    highest = min(_HIGHEST_CHOSEN, int(10 * math.log10(count)), count // 4)
    reflections, terms, exact = _reflect(recursion(values), highest if wanted is None else wanted)
    if wanted is None:
        gains = np.cumsum(terms * np.log1p(-(reflections**2)) + math.log(count))
        wanted = int(np.argmin([0, *gains]))
    elif len(reflections) < wanted and not exact:
        raise InputError(
            f"The gaps leave too few complete stretches for order {wanted}. "
            f"Use order {len(reflections)} or less, or fit_arma, which is exact with gaps."
        )
    reflections = np.pad(reflections, (0, max(wanted - len(reflections), 0)))
    used = terms[:wanted].min(initial=count) if count < len(values) else count
    ar, spread = from_reflections(reflections[:wanted]), np.zeros((wanted + 1, wanted + 1))
    spread[:-1, :-1], spread[-1, -1] = _inverse_autocovariance(ar) / used, 2 / used
    variance = float(np.prod(1 - reflections[:wanted] ** 2)) * scale**2
    model = ARMA(ar, (), variance, rate, mean, covariance=spread)
    note = "The data follow a recursion without noise. Try fit_damped_sinusoids."
    params, stderr = arma_parameters(model, variance**0.5 / max(1 - ar.sum(), 1e-16) / count**0.5)
    return ARFit(
        model=model,
        signals=(signal,),
        method=method,
        params=params,
        stderr=stderr,
        parameter_count=wanted + 2,
        converged=True,
        notes=(note,) if exact else (),
        options={"order": order, "method": method},
        order=wanted,
        partial_autocorrelations=reflections,
    )


def burg_reflections(values: Array, order: int) -> Array:
    """Partial autocorrelations of standardised values, up to ``order`` or as far as they go."""
    return _reflect(_burg(values.copy()), order)[0]


def _reflect(recursion: Iterator[tuple[float, int]], order: int) -> tuple[Array, Array, bool]:
    """Partial autocorrelations, the count of terms behind each, and whether no residual is left."""
    found, counts, left = [], [], 1.0
    for _, (reflection, terms) in zip(range(order), recursion, strict=False):
        largest = math.sqrt(max(1 - _EXACT / left, 0))
        found.append(max(-largest, min(largest, reflection)))
        counts.append(terms)
        left *= 1 - reflection**2
        if left <= _EXACT:
            break
    return np.array(found), np.array(counts), left <= _EXACT


def _burg(values: Array) -> Iterator[tuple[float, int]]:
    forward, backward, reflection = values.copy(), values, 0.0
    for lag in range(1, len(values)):
        cross, power, terms = _burg_step(forward[lag - 1 :], backward, reflection, lag > 1)
        if terms < 2 or not power:
            return
        reflection = 2 * cross / power
        yield reflection, terms


@jit
def _burg_step(
    forward: Array, backward: Array, reflection: float, update: bool
) -> tuple[float, float, int]:
    """Take the last reflection out of both errors, and sum what the next needs. NaN spreads."""
    for t in range(len(forward) if update else 0):
        ahead, behind = forward[t], backward[t]
        forward[t], backward[t] = ahead - reflection * behind, behind - reflection * ahead
    cross, power, terms = 0.0, 0.0, 0
    for t in range(len(forward) - 1):
        ahead, behind = forward[t + 1], backward[t]
        valid = not math.isnan(ahead * behind)
        cross += ahead * behind if valid else 0.0
        power += ahead * ahead + behind * behind if valid else 0.0
        terms += valid
    return cross, power, terms


def _durbin_levinson(values: Array) -> Iterator[tuple[float, int]]:
    valid = ~np.isnan(values)
    size, count = len(values), int(np.count_nonzero(valid))
    filled = values if count == size else np.where(valid, values, 0.0)
    ar, correlations, left = np.zeros(0), np.zeros(0), 1.0
    for lag in range(1, size):
        pairs = size - lag if count == size else int(np.count_nonzero(valid[lag:] & valid[:-lag]))
        if pairs < 2:
            return
        correlation = filled[lag:] @ filled[:-lag] / pairs * (1 - lag / size)
        reflection = float(correlation - ar @ correlations[::-1]) / left
        if abs(reflection) >= 1:  # gaps have left autocovariances that no process has
            return
        yield reflection, pairs
        ar = np.append(ar - reflection * ar[::-1], reflection)
        correlations, left = np.append(correlations, correlation), left * (1 - reflection**2)


def _inverse_autocovariance(ar: Array) -> Array:
    """For unit innovations, by Gohberg and Semencul's formula."""
    lags = np.subtract.outer(np.arange(len(ar)), np.arange(len(ar)))
    first, second = np.tril(np.append(1, -ar)[lags]), np.tril(ar[::-1][lags])
    return first @ first.T - second @ second.T


_RECURSIONS = {"burg": _burg, "yule_walker": _durbin_levinson}
