"""Drift and diffusion."""
