"""The last fit of a map: by a sum of Gaussians if it is curved, and with honest errors."""

import math
from dataclasses import replace

import numpy as np

from noisydyn.core.gaussian import Z95
from noisydyn.core.types import Array
from noisydyn.filters.lanes import WIDTH
from noisydyn.fitting.quadratic import bounded_step
from noisydyn.maps.filtering import SINGLE, Slicing
from noisydyn.maps.likelihood import FINE, Likelihood, refit
from noisydyn.maps.record import Record, terms
from noisydyn.maps.regression import Estimate

_SLICES, _FEWER = 9, 6  # of the fit, and of its check
_MOST_WEIGHTS = 12  # a map that needs more is itself further off than one Gaussian is
_ITERATIONS = 40  # with slices. A search that needs more has met a rough likelihood
_GAIN = 1.1  # the factor in squared error from which slices are worth their cost
_BUDGET = 2e7  # the work of one pass of the filter: 200,000 rows of Hénon's map
_KICKS = np.array([0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3])  # dynamical over observation variance
_LOOSEST = 20  # times the usual tolerance, with slices, whose bias widens only one direction
_HOPELESS = 0.1  # log-likelihood a row by which slices that start behind will stay behind
_SAMPLE = 500  # the rows on which the most curved lag is found


def affordable(estimate: Estimate) -> int:
    """The most rows that are fitted with slices."""
    if len(estimate.coordinates) > _MOST_WEIGHTS:
        return 0
    form, groups = estimate.form, -(-(len(estimate.coordinates) + 4) // WIDTH)
    terms_cost = (form.size + form.order) * (2 * form.order + 1)
    return int(_BUDGET / groups / (terms_cost + 8 * (form.order + 1) ** 2))


def worth_slicing(estimate: Estimate, count: int) -> bool:
    """Whether slices on the affordable rows should beat one Gaussian on all ``count``."""
    return _doubt(estimate, count) * min(affordable(estimate), count) > _GAIN * count


def sliced(record: Record, estimate: Estimate) -> Estimate:
    """A rough fit with slices; or with one Gaussian, where that fits better, as it may if there are
    outliers or the map is wrong."""
    single = refit(record, replace(estimate, slicing=SINGLE))
    likelihood = Likelihood(record, replace(estimate, slicing=_slicing(record, estimate)))
    # A single Gaussian blurs the state, and so can mistake the dynamical noise.
    levels = [estimate.process, *_KICKS * estimate.noise]
    given = estimate.coordinates, estimate.gamma
    starts = np.transpose([likelihood.position(*given, each, estimate.noise) for each in levels])
    values = likelihood.values(starts)
    if not values.max() > single.log_likelihood - _HOPELESS * len(record.rows):
        return single
    found = likelihood.maximize(starts[:, values.argmax()])[1]
    return found if found.log_likelihood > single.log_likelihood else single


def finished(record: Record, estimate: Estimate) -> Estimate:
    """The maximum near an estimate, to full accuracy and with the filter's bias in its errors."""
    likelihood = Likelihood(record, estimate)
    # There is no use in finding the maximum much more closely than the filter has it.
    doubt = _doubt(estimate, len(record.rows))
    effort = FINE[0] * doubt, FINE[1]
    if estimate.slicing.gaussians > 1:
        effort = FINE[0] * min(doubt, _LOOSEST), _ITERATIONS
    x, best = likelihood.maximize(likelihood.start, effort)
    if not best.converged and math.isfinite(best.log_likelihood):
        likelihood = Likelihood(record, best.sharpened())
        x, best = likelihood.maximize(likelihood.start, effort)
    if not math.isfinite(best.log_likelihood):
        return best
    here, doubt = likelihood.slope(x), best.doubt
    spread = here.covariance * doubt
    if best.slicing != SINGLE:
        bias, hidden = _bias(likelihood, x)
        # Dynamical noise blurs what a slice can't resolve. Without it, a slice's own doubt counts.
        spread = (here.covariance if best.process else spread) + np.outer(bias, bias)
        spread[-2, -2] += hidden**2
        doubt = 1 + float(bias @ here.information @ bias)
    spread[-2, -2] = _process_error(likelihood, x, math.sqrt(max(spread[-2, -2], 0))) ** 2
    return replace(likelihood.with_errors(best, spread), doubt=doubt)


def _process_error(likelihood: Likelihood, x: Array, error: float) -> float:
    """The dynamical noise's standard error, widened to where the likelihood has really fallen.

    Near zero it is far sharper than further out, so its curvature understates the upper limit.
    """
    if not x[-2] < Z95 * error:
        return error
    steps = Z95 * error * 1.5 ** np.arange(WIDTH)
    values = likelihood.values(x[:, None] + np.outer(np.arange(len(x)) == len(x) - 2, steps))
    falls = np.maximum.accumulate((likelihood.slope(x).value - values).clip(0, 1e6))
    return float(np.interp(Z95, np.sqrt(2 * falls), steps)) / Z95


def _doubt(estimate: Estimate, count: int) -> float:
    """The doubt on ``count`` rows: the bias stays, and the standard errors shrink."""
    return 1 + (estimate.doubt - 1) * count / estimate.observations


def _bias(fine: Likelihood, x: Array) -> tuple[Array, float]:
    """How far the slices' width may have moved the maximum, and the dynamical noise it hides.

    Both are extrapolated from the move that wider slices bring, as by Richardson. The share of the
    move that chance explains is taken off first, as in Hausman's test.
    """
    fewer, factor = Slicing(_FEWER), 1 / (_SLICES / _FEWER - 1)
    if fine.estimate.slicing.lag:  # an older lag has lost its skew, however narrow the slices
        fewer, factor = SINGLE, 1.0
    coarse = Likelihood(fine.record, replace(fine.estimate, slicing=fewer))
    here, there = fine.slope(x), coarse.slope(x)
    if not np.isfinite(there.scatter).all():
        return np.zeros(len(x)), 0.0
    room = fine.lower - x, fine.upper - x
    move = bounded_step(there.gradient, there.information, *room, 0.0, np.inf)[0]
    size = move @ here.information @ move
    # Merging blurs the state as dynamical noise does, which a variance held at zero can't show.
    unbounded = [each.gradient[-2] / each.information[-2, -2] for each in (here, there)]
    hidden = factor * max(unbounded[0] - unbounded[1] + move[-2], 0.0)
    here, there = here.within(x > fine.lower), there.within(x > fine.lower)
    chance = max(np.sum(here.information * (there.covariance - here.covariance)), 0.0)
    share = math.sqrt(1 - chance / size) if size > chance else 0.0
    return factor * share * move, hidden


def _slicing(record: Record, estimate: Estimate) -> Slicing:
    """Along the lag whose slope changes most within the reach of the noise."""
    form, reach = estimate.form, math.sqrt(estimate.noise)
    past = record.thinned(_SAMPLE).past(form.order)
    nearby = past + reach * np.random.default_rng(0).standard_normal(past.shape)

    def slope(points: Array, shift: Array) -> Array:
        above, below = (terms(form, points + each, estimate.gamma) for each in (shift, -shift))
        return estimate.weights @ (above - below)

    shifts = reach * np.eye(form.order)[:, :, None]
    changes = [np.var(slope(nearby, each) - slope(past, each)) for each in shifts]
    return Slicing(_SLICES, int(np.argmax(changes)))
