"""Data containers, errors and the JIT decorator."""
