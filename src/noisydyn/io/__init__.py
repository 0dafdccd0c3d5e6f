"""Readers: a file in, a Recording out."""
