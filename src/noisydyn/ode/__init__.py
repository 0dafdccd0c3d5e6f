"""Differential equations, fitted by Bock's multiple shooting."""

from noisydyn.ode.estimate import fit_ode
from noisydyn.ode.experiments import Experiment
from noisydyn.ode.fit import Estimate, ODEFit
from noisydyn.ode.model import ODE
from noisydyn.ode.profiles import Profile
from noisydyn.ode.trajectory import Trajectory

__all__ = ["ODE", "Estimate", "Experiment", "ODEFit", "Profile", "Trajectory", "fit_ode"]
