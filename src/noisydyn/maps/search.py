"""Choosing the order, and deciding whether observation noise matters, for any basis."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from noisydyn.core.types import Array
from noisydyn.maps.basis import MOST_FILTERED, Basis
from noisydyn.maps.filtering import SINGLE
from noisydyn.maps.likelihood import refit, unflatten
from noisydyn.maps.record import EXCERPT, Record
from noisydyn.maps.regression import NO_NOISE, Estimate
from noisydyn.maps.slicing import affordable, finished, sliced, worth_slicing

_USUAL_TERMS, _BUDGET = 45, 250_000  # the terms and the work up to which it climbs
_FAR_OFF = 1e-3  # the doubt for each row from which one Gaussian can't be trusted to choose terms
_RECONSIDERED, _TRIES = 4000, 5  # the rows on which slices choose terms, and the fits that takes
_PATIENCE = 2  # orders in a row that may fail before the noise-aware search stops

Fitter = Callable[[Record, Estimate], Estimate]


def choose(basis: Basis, orders: range, method: str) -> tuple[Estimate, list[Estimate]]:
    """The best estimate, and the best of its kind at each order tried.

    Least squares hides noise in extra lags and terms, where no test can find it. So noise-aware
    maps climb from the lowest order, and the best of them meets the best of least squares.
    """
    ladders = [basis.ladder(order) for order in orders]
    plain = [ladder[-1] for ladder in ladders]
    best = min(plain, key=basis.cost)
    if method == "least_squares" or best.process <= NO_NOISE:
        return best, plain
    aware: list[Estimate] = []
    failures = 0
    for ladder in ladders:
        if failures >= _PATIENCE or sum(each.work for each in aware) > _BUDGET:
            if ladder[-1] is not best or _leader(basis, best, *aware) is not best:
                continue
            ladder = ladder[-1:]  # least squares leads, so its own terms get the last word
        most = _USUAL_TERMS if len(orders) > 1 else MOST_FILTERED
        if found := _climb(basis, ladder, aware, most):
            gained = _leader(basis, ladder[-1], *aware, found, margin=2) is found
            failures = 0 if gained or found.form.order == 1 else failures + 1
            aware.append(found)
    winner = _leader(basis, *([best] if method == "auto" or not aware else []), *aware)
    return winner, aware if winner.filtered else plain


def complete(basis: Basis, z: Array, chosen: Estimate, shift: float) -> Estimate:
    """The chosen map, fitted to all samples that its order allows and pruned for the last time."""
    order, delay = chosen.form.order, basis.record.delay
    known = Record.complete(z, order, delay)
    if not chosen.filtered:
        return basis.pruned(basis.whole(known, chosen, shift), shift)
    plain = basis.whole(known.excerpt(order, basis.excerpt), chosen, shift)
    record, start = Record.filtered(z, order, delay), chosen.restarted(plain)
    single = partial(_last_fit, basis, record, replace(start, slicing=SINGLE), shift, refit)
    if start.slicing == SINGLE and not (basis.slices and worth_slicing(start, len(record.rows))):
        return single()
    best = _last_fit(
        basis, record.excerpt(order, affordable(start) or EXCERPT), start, shift, sliced
    )
    if best.converged and best.slicing != SINGLE:
        return best
    fallback = single()
    return fallback if fallback.converged or best.slicing == SINGLE else best


def _last_fit(
    basis: Basis, record: Record, start: Estimate, shift: float, first: Fitter
) -> Estimate:
    """A rough fit and the last pruning on an excerpt, and then the maximum on all rows."""
    part = record.excerpt(start.form.order, basis.excerpt)
    rough = first(part, start)
    best = _settled(basis, part, rough, shift, finished)
    if best is rough:
        best = _settled(basis, part, finished(part, rough), shift, finished)
    return best if len(record.rows) <= len(part.rows) else finished(record, best)


def reconsidered(basis: Basis, chosen: Estimate) -> Estimate:
    """Where one Gaussian is far off it hides terms, so the nearest others are tried with slices."""
    if chosen.doubt - 1 < _FAR_OFF * chosen.observations:
        return chosen
    record = basis.record.excerpt(basis.order, _RECONSIDERED)
    if (larger := basis.enlarged(chosen)) is None or affordable(larger) < _TRIES * len(record.rows):
        return chosen
    better = sliced(record, chosen)
    if better.slicing.gaussians == 1:
        return chosen
    larger = refit(record, basis.enlarged(better) or better)
    return _leader(basis, better, _settled(basis, record, larger))


def _climb(
    basis: Basis, ladder: list[Estimate], lower: list[Estimate], most: int
) -> Estimate | None:
    """The noise-aware map of one order: richer terms are tried while they pay."""
    found, others, work = None, [_leader(basis, *lower)] if lower else [], 0
    for plain in ladder:
        if len(plain.coordinates) > most:
            break
        richer = _settled(basis, basis.record, unflatten(basis.record, plain, others))
        work += richer.work
        if not math.isfinite(richer.log_likelihood):
            continue
        if found and _leader(basis, found, richer, margin=2) is found:
            break
        found, others = richer, [richer]
    return found and replace(found, work=work)


def _leader(basis: Basis, best: Estimate, *rivals: Estimate, margin: float = 0.0) -> Estimate:
    """The estimate of least cost. A gain within the filter's own error is no evidence."""
    for rival in rivals:
        doubt = min((each.doubt for each in (best, rival) if each.filtered), default=1.0)
        if basis.cost(rival, doubt) + margin * doubt < basis.cost(best, doubt):
            best = rival
    return best


def _settled(
    basis: Basis,
    record: Record,
    estimate: Estimate,
    shift: float | None = None,
    fit: Fitter = refit,
) -> Estimate:
    """Prune and refit in turn, while that pays."""
    while math.isfinite(estimate.log_likelihood):
        smaller = basis.pruned(estimate, shift)
        if smaller is estimate:
            break
        smaller = fit(record, smaller)
        if basis.cost(smaller, 2 * estimate.doubt) > basis.cost(estimate, 2 * estimate.doubt):
            break  # the quadratic approximation misled the pruning
        estimate = replace(smaller, work=estimate.work + smaller.work)
    return estimate
