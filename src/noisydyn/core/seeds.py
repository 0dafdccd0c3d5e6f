"""Random draws from a caller's seed."""

import numpy as np

from noisydyn.core.errors import check_seed


def generator(seed: int) -> np.random.Generator:
    """The generator of a ``seed=`` option, which is checked."""
    return np.random.default_rng(check_seed(seed))
