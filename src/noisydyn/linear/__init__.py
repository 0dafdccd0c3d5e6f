"""Linear models: autoregressions, the state space model and damped sinusoids."""

from noisydyn.linear.ar import ARFit, ARMAFit, fit_ar
from noisydyn.linear.arma_model import ARMA
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode
from noisydyn.linear.state_space import StateSpaceFit, fit_state_space

__all__ = [
    "ARMA",
    "ARFit",
    "ARMAFit",
    "Mode",
    "StateSpace",
    "StateSpaceFit",
    "fit_ar",
    "fit_state_space",
]
