"""Recordings from files, and their cleaning."""

from noisydyn.io.cleaning import clean, skip_reason
from noisydyn.io.describing import describe
from noisydyn.io.reading import read

__all__ = ["clean", "describe", "read", "skip_reason"]
