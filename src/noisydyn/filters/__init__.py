"""Filters on plain arrays."""
