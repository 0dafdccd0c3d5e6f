"""Speed beside the peers, cost against size, and calibration. See ``python -m benchmarks -h``."""
