"""Equations from text to compiled code, and their integrators."""

from noisydyn.equations.system import System

__all__ = ["System"]
