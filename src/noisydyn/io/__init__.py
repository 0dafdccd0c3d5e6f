"""Recordings from files, and their cleaning."""

from noisydyn.io.cleaning import clean, skip_reason
from noisydyn.io.reading import read

__all__ = ["clean", "read", "skip_reason"]
