"""Equations as text, compiled, and their integrators."""
