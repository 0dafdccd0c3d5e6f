"""What the fitted families add to the verdict."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.linear import fit_ar, fit_damped_sinusoids, fit_state_space
from noisydyn.report.content import p_value
from noisydyn.workflows.comparison import ModelScore, rank

_TRAINED = 0.7  # the share of the samples that the models are fitted to
_LINEAR: dict[str, Callable[[Signal], Any]] = {
    "white noise": partial(fit_ar, order=0),
    "autoregression": fit_ar,
    "state space, order 2": partial(fit_state_space, order=2),
}


def held_out(signal: Signal) -> tuple[ModelScore, ...]:
    """Each family, fitted to the start of the signal and scored on the rest."""
    first, densities = round(_TRAINED * len(signal)), {}
    for name, estimator in _LINEAR.items():
        try:
            densities[name] = estimator(signal[:first]).model.log_densities(signal)[first:]
        except InputError:
            continue  # too short or too gappy for this family
    return rank(densities) if len(densities) > 1 else ()


def ranking_sentence(scores: tuple[ModelScore, ...], nonlinear: bool) -> list[str]:
    return []


def noise_source(signal: Signal, seed: int) -> tuple[str, str]:
    return "nonlinear", "Whether noise drives the dynamics is left open."


def free_decay(signal: Signal) -> str:
    """The evidence, if the signal is a few sinusoids that die away or grow in white noise."""
    power = np.array([np.nanvar(part) for part in np.array_split(signal.values, 4)])
    if not (power[0] > 1.5 * power[1:].max() or power[-1] > 1.5 * power[:-1].max()):
        return ""
    fit = fit_damped_sinusoids(signal)
    p = fit.diagnostics["whiteness_p"]
    if not (fit.converged and 0 < len(fit.modes) <= 5 and p > 0.01):
        return ""
    return (
        "The amplitude changes as that of a free linear system does: damped sinusoids leave "
        f"residuals that are consistent with white noise ({p_value(p)})."
    )
