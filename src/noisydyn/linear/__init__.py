"""Linear models: autoregressions, the state space model and damped sinusoids."""

from noisydyn.linear.ar import fit_ar
from noisydyn.linear.arma import fit_arma
from noisydyn.linear.arma_fit import ARFit, ARMAFit
from noisydyn.linear.arma_model import ARMA
from noisydyn.linear.em import em_step
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode
from noisydyn.linear.sinusoid_model import DampedSinusoids
from noisydyn.linear.sinusoids import SinusoidFit, fit_damped_sinusoids
from noisydyn.linear.state_space import StateSpaceFit, fit_state_space

__all__ = [
    "ARMA",
    "ARFit",
    "ARMAFit",
    "DampedSinusoids",
    "Mode",
    "SinusoidFit",
    "StateSpace",
    "StateSpaceFit",
    "em_step",
    "fit_ar",
    "fit_arma",
    "fit_damped_sinusoids",
    "fit_state_space",
]
