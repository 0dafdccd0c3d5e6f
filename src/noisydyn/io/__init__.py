"""Recordings from files, and their cleaning."""

from noisydyn.io.reading import read

__all__ = ["read"]
