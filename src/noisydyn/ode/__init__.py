"""Differential equations, fitted by Bock's multiple shooting."""

from noisydyn.ode.estimate import fit_ode
from noisydyn.ode.experiments import Experiment
from noisydyn.ode.fit import Estimate, OdeFit
from noisydyn.ode.model import OdeModel
from noisydyn.ode.profiles import Profile
from noisydyn.ode.trajectory import Trajectory

__all__ = ["Estimate", "Experiment", "OdeFit", "OdeModel", "Profile", "Trajectory", "fit_ode"]
