"""Figures from panels. No panel here knows a model."""
