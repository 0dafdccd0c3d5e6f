"""Nonlinear stochastic systems under observation noise."""

from noisydyn.sde.estimate import fit_sde
from noisydyn.sde.fit import SDEFit
from noisydyn.sde.model import SDE, FilterWarning
from noisydyn.sde.states import States
from noisydyn.sde.systems import SYSTEMS

__all__ = ["SDE", "SYSTEMS", "FilterWarning", "SDEFit", "States", "fit_sde"]
