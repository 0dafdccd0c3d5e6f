"""ARMA models by exact maximum likelihood."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from noisydyn.core.door import as_signal, standardize
from noisydyn.core.errors import InputError, check_count
from noisydyn.core.types import Array, Data
from noisydyn.filters import kalman_score
from noisydyn.fitting.errors import STEP, covariance, neighbours
from noisydyn.fitting.optimize import Optimum, Score, maximize
from noisydyn.linear.ar import burg_reflections
from noisydyn.linear.arma_fit import ARMAFit, arma_parameters
from noisydyn.linear.arma_model import ARMA, from_reflections, lattice
from noisydyn.linear.search import Search, richest_part

_HIGHEST = 20
_HIGHEST_SEARCHED = 8  # above this the state space model's search costs more than it finds
_REACH = 7.0  # of the partial autocorrelations' artanh: 1 − 2e-6
_HEAT = 10  # iterations that every start gets


def fit_arma(
    y: Data, order: tuple[int, int], *, fs: float | None = None, dt: float | None = None
) -> ARMAFit:
    """Fit x(t) = Σ aᵢ·x(t−i) + ε(t) + Σ bⱼ·ε(t−j) and y = mean + x by exact likelihood.

    Parameters
    ----------
    y
        One channel. Missing samples are handled exactly.
    order
        (p, q), the numbers of AR and MA coefficients, each up to 20.
    fs, dt
        The sampling rate or step of a plain array.
    """
    p, q = _check_order(order)
    signal = as_signal(y, fs=fs, dt=dt, minimum=2 * (p + q) + 8)
    rate, (values, mean, scale) = signal.rate, standardize(signal.values)
    z = values[:, None]
    part = z[richest_part(z)]
    runs = [_climb(p, part, start, _HEAT) for start in _starts(part, p, q)]
    runs.sort(key=lambda run: -np.nan_to_num(run.value, nan=-np.inf))
    close = [run for run in runs[1:] if len(part) == len(z) and run.value > runs[0].value - 3]
    best = max((_climb(p, z, run.x) for run in [runs[0], *close]), key=lambda run: run.value)

    figures = np.column_stack(_unpack(p, neighbours(best.x)))
    slopes = (figures[1:] - figures[0]) / STEP
    spread = slopes.T @ covariance(best.information) @ slopes
    ar, ma, (log_variance, level) = np.split(figures[0], [p, p + q])
    variance = np.exp(log_variance) * scale**2
    model = ARMA(ar, ma, variance, rate, mean + scale * level, covariance=spread[:-1, :-1])
    params, stderr = arma_parameters(model, scale * spread[-1, -1] ** 0.5)
    return ARMAFit(
        model=model,
        signals=(signal,),
        method="ml",
        params=params,
        stderr=stderr,
        parameter_count=p + q + 2,
        converged=best.converged,
        notes=_notes(best, p, len(z)),
        options={"order": (p, q)},
        order=(p, q),
    )


def _check_order(order: Any) -> tuple[int, int]:
    try:
        p, q = order
    except (TypeError, ValueError):
        raise InputError(f"order={order!r} can't be used. Give (p, q), as in (2, 1).") from None
    return check_count("p", p, 0, _HIGHEST), check_count("q", q, 0, _HIGHEST)


def _unpack(p: int, stack: Array) -> tuple[Array, Array, Array, Array]:
    """AR and MA coefficients, ln variance and mean. Any parameters are stable and invertible."""
    reflections = np.tanh(stack[:, :-2])
    ar, ma = from_reflections(reflections[:, :p]), -from_reflections(reflections[:, p:])
    return ar, ma, stack[:, -2], stack[:, -1]


def _climb(p: int, z: Array, start: Array, iterations: int = 200) -> Optimum:
    reach = np.append(np.full(len(start) - 2, _REACH), [40, np.inf])
    score = partial(_score, p, z, np.ones_like(z))
    return maximize(score, start, lower=-reach, upper=reach, iterations=iterations)


def _score(p: int, z: Array, ones: Array, x: Array) -> Score:
    """The mean enters as the direct gain of a constant input."""
    ar, ma, log_variance, mean = _unpack(p, neighbours(x))
    A, Q, C = lattice(ar, ma, np.exp(log_variance))
    count, size, _ = A.shape
    R, B, spans = np.zeros((count, 1)), np.zeros((count, size, 1)), np.tile([0, size], (size, 1))
    systems = kalman_score.Systems(A, Q, C, R, B, mean.copy(), spans)
    return kalman_score.score(systems, z, ones, STEP)


def _starts(z: Array, p: int, q: int) -> Iterator[Array]:
    """Burg's autoregression, and AR parts that noise can't bias, with MA parts to match."""
    long = burg_reflections(z[:, 0], min(len(z) // 4, max(3 * (p + q), int(len(z) ** 0.5))))
    short = np.pad(long, (0, p))[:p]
    yield np.concatenate([np.arctanh(short), np.zeros(q), [np.log1p(-(short**2)).sum(), 0]])
    if not q or not len(long):
        return
    response = _impulse_response(from_reflections(long), len(long) + p + q + 1)
    past = np.pad(response, (p, 0))[np.arange(q + 1, len(response))[:, None] + np.arange(p)[::-1]]
    parts = [np.linalg.lstsq(past, response[q + 1 :])[0]]
    if 0 < p <= _HIGHEST_SEARCHED:
        layout, x = next(itertools.islice(Search(z).orders(len(z)), p, None)).point
        parts.append(-np.poly(layout.systems(x[None]).A[0])[1:])
    for ar in parts:
        ma = np.convolve(response, np.append(1, -ar))[1 : q + 1]
        reflections = [*_reflections(ar, 1 - 1e-6), *_reflections(-ma, 0.98)]
        yield np.concatenate([np.arctanh(reflections), [np.log1p(-(long**2)).sum(), 0]])


def _impulse_response(ar: Array, length: int) -> Array:
    response = np.zeros(len(ar) + length)
    response[len(ar)] = 1
    for t in range(1, length):
        response[len(ar) + t] = response[t : len(ar) + t] @ ar[::-1]
    return response[len(ar) :]


def _reflections(ar: Array, largest: float) -> Array:
    """Partial autocorrelations, once the roots are mirrored and drawn inside the unit circle."""
    roots = np.roots(np.append(1, -ar))
    sizes = np.abs(roots) + 1e-150
    inside = np.poly(roots / sizes * np.minimum(np.minimum(sizes, 1 / sizes), largest))
    ar = -np.atleast_1d(inside).real[1:]
    for order in range(len(ar) - 1, -1, -1):
        last = ar[order] = np.clip(ar[order], -np.tanh(_REACH), np.tanh(_REACH))
        ar[:order] = (ar[:order] + last * ar[:order][::-1]) / (1 - last**2)
    return ar


def _notes(best: Optimum, p: int, length: int) -> tuple[str, ...]:
    if not best.converged:
        return (
            "The search stopped short of an optimum. Try lower orders, whose roots don't cancel.",
        )
    ar, ma, _, _ = _unpack(p, best.x[None])
    return tuple(
        f"An {part} root lies on the unit circle as far as the record tells, so the standard "
        "errors are only a guide."
        for part, terms in (("AR", -ar[0]), ("MA", ma[0]))
        if np.abs(np.roots(np.append(1, terms))).max(initial=0) > 1 - 1 / length
    )
