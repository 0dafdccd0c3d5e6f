"""Nonlinear maps."""
