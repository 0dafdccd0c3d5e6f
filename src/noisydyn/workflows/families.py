"""What the fitted families add to the verdict."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.arrays import bridged, count_valid
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.linear import fit_ar, fit_damped_sinusoids, fit_state_space
from noisydyn.maps import fit_expar, fit_map
from noisydyn.report.content import cell, p_value
from noisydyn.stats import whiteness
from noisydyn.workflows.comparison import ModelScore, rank

Estimators = dict[str, Callable[[Signal], Any]]

_TRAINED = 0.7  # the share of the samples that the models are fitted to
EXPAR, _LOCAL = "ExpAR, order 2", "local linear map"
LINEAR: Estimators = {
    "white noise": partial(fit_ar, order=0),
    "autoregression": fit_ar,
    "state space, order 2": partial(fit_state_space, order=2),
}
MAPS: Estimators = {
    EXPAR: partial(fit_expar, order=2),
    "polynomial map": partial(fit_map, max_order=3, degree=3),
}
# It has no formula, so it finds the structure that the others lack.
RIVAL: Estimators = {_LOCAL: partial(fit_map, order=4, basis="local_linear", size=60)}
_FEWEST_CYCLES = 35  # in fewer, chaos passes for a noisy cycle
# In log-likelihood. The filter's own approximation costs a chaotic map up to half of this.
_DECISIVE = 30.0


class Contest(NamedTuple):
    """Fits to the start of a signal, and their scores on the rest, best first."""

    fits: dict[str, Any]
    scores: tuple[ModelScore, ...]

    def trails(self, name: str) -> bool:
        """Whether a model lies over two standard errors below the best one."""
        return any(s.model == name and s.difference < -2 * s.difference_stderr for s in self.scores)


def contest(signal: Signal, estimators: Estimators) -> Contest:
    """Fit each family to the start of the signal, and score it on the rest."""
    first, fits, densities = round(_TRAINED * len(signal)), {}, {}
    for name, estimator in estimators.items():
        try:
            fit = estimator(signal[:first])
            scored = fit.model.log_densities(signal)[first:]
        except InputError:
            continue  # too short or too gappy for this family
        if count_valid(scored) >= len(scored) / 4:
            fits[name], densities[name] = fit, scored
    return Contest(fits, rank(densities) if len(fits) > 1 else ())


def ranking(held: Contest, nonlinear: bool) -> list[str]:
    """What the held-out samples say of the families."""
    if not held.scores:
        return []
    best = held.scores[0]
    linear = next((each for each in held.scores if each.model not in MAPS | RIVAL), best)
    where = f"On {best.samples:,} held-out samples"
    if not held.trails(linear.model):
        said = f"{where}, no model predicts clearly better than this linear one: {linear.model}."
        doubt = (
            " A linear system that is driven by pulses or skewed noise would fail the tests too."
        )
        return [said + doubt * nonlinear]
    said = f"{where}, a nonlinear model predicts best: {best.model}."
    return [said if nonlinear else f"{said} A distortion in the measurement would explain that."]


def noise_source(signal: Signal, held: Contest, period: float, seed: int) -> tuple[str, str]:
    """The kind of a nonlinear signal whose cycles last ``period`` samples, and the reason.

    Whatever a model misses counts as its dynamical noise. So that noise is believed only where two
    past values are enough, which rules out a chaotic flow, and nothing more can be predicted.
    """
    name = held.scores[0].model if held.scores else ""
    fit, open_ = held.fits.get(name), "so dynamical noise can't be told from a wrong model."
    beaten = all(held.trails(other) for other in held.fits if other not in MAPS)
    if not (fit and _LOCAL in held.fits and beaten and fit.converged):
        return "nonlinear", f"No small nonlinear model stands out, {open_}"
    if whiteness(fit.standardized_residuals).p < 1e-4:
        return "nonlinear", f"The best nonlinear model's residuals are not white, {open_}"
    unit = f" {signal.unit}".rstrip()
    kicks, noise = (cell(fit.params[each]) + unit for each in ("process_noise_std", "noise_std"))
    beside = f"beside observation noise of {noise}."
    if _loss_without_noise(fit.model, signal) < _DECISIVE:
        alone = all(held.trails(other) for other in held.fits if other != name)
        if alone and (p := fit.process_noise_p) > 0.001:
            said = f"Its dynamical noise is consistent with zero ({p_value(p)}), {beside}"
            return "nonlinear_deterministic", said
    elif fit.order <= 2 and len(signal) >= _FEWEST_CYCLES * period:
        run = np.where(
            np.isnan(signal), np.nan, fit.model.simulate(len(signal), seed=seed, clip=True)
        )
        if _unpredictability(signal.values, period) < 0.87 * _unpredictability(run, period):
            return "nonlinear", f"The data are more predictable than that model's runs, {open_}"
        return "nonlinear_stochastic", f"The best model needs dynamical noise of {kicks}, {beside}"
    return "nonlinear", "The record is too short or too complex to tell noise from chaos."


def _loss_without_noise(model: Any, signal: Signal) -> float:
    """The log-likelihood that a map loses when its dynamical noise is switched off."""
    if not (model.process_noise_std and model.noise_std):
        return math.inf if model.process_noise_std > 1e-6 * np.nanstd(signal.values) else 0.0
    silent = dataclasses.replace(model, process_noise_std=0.0)
    return float(model.log_likelihood(signal) - silent.log_likelihood(signal))


def _unpredictability(values: Array, period: float) -> float:
    """The relative error of a local linear map on the means of quarter periods."""
    step = max(round(period / 4), 1)
    means = bridged(values)[: len(values) // step * step].reshape(-1, step).mean(1)
    fit = fit_map(means, 4, basis="local_linear", size=30)
    return float(fit.params["process_noise_std"] / means.std())


def is_free_decay(signal: Signal) -> bool:
    """Whether the signal is a few sinusoids that die away or grow in white noise.

    A sharp random rhythm swells and fades too, so they must beat the best stochastic model.
    """
    variance = left = float(np.nanvar(signal.values))
    for count in range(1, 5):
        fit = fit_damped_sinusoids(signal, count)
        if fit.model.noise_std**2 > 0.9 * left:
            return False
        left = fit.model.noise_std**2
        exact = left < 1e-12 * variance
        if exact or whiteness(fit.residuals).p > 0.01:
            damped = any(abs(m.relaxation_time) > 3 * m.relaxation_time_stderr for m in fit.modes)
            return damped and bool(exact or fit.bic < fit_state_space(signal).bic)
    return False
