"""Information criteria. Of two models of the same data, the one with the lower is preferred."""

import math


def aic(log_likelihood: float, parameter_count: float) -> float:
    """Akaike's."""
    return 2 * parameter_count - 2 * log_likelihood


def bic(log_likelihood: float, parameter_count: float, observations: int) -> float:
    """Schwarz's, the Bayesian one."""
    return parameter_count * math.log(observations) - 2 * log_likelihood
