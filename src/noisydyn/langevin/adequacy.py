"""Is the series a diffusion process? Tests on standardised one-step residuals."""

import math

import numpy as np
from scipy import special

from noisydyn.core.arrays import without_gaps
from noisydyn.core.types import Array
from noisydyn.langevin.model import Langevin

MOST_SAMPLES = 2**20  # of a longer record, the tests see the first this many


def markov_p(residuals: Array, states: Array, *, spread: bool = True) -> float:
    """The Chapman–Kolmogorov condition: given the present, the past predicts neither the mean nor
    the ``spread`` of the next step. A score test; both arrays have a column per dimension."""
    valid = ~np.isnan(residuals).any(axis=1)
    z, states = residuals[valid], states[valid]
    if len(z) < 40:
        return math.nan
    u = np.arcsinh((states - states.mean(axis=0)) / states.std(axis=0))
    present = np.column_stack([u[:, :1] ** 0, u, u**2, u**3, u[:, :1] * u[:, 1:]])
    projection = np.linalg.pinv(present.T @ present, hermitian=True) @ present.T

    def unexplained(columns: Array) -> Array:
        return columns - present @ (projection @ columns)

    terms = []
    for response, windows in [(z, (1, 2, 4, 8)), (abs(z), (1, 8))][: 1 + spread]:
        response = unexplained(response)
        running = np.cumsum(np.vstack([np.zeros((max(windows) + 1, z.shape[1])), response]), axis=0)
        latest = running[max(windows) : -1]
        past = unexplained(
            np.hstack([latest - running[max(windows) - w : -1 - w] for w in windows])
        )
        terms += [column[:, None] * past for column in response.T]
    scores = np.hstack(terms)
    total = scores.sum(axis=0)
    statistic = total @ np.linalg.lstsq(scores.T @ scores, total)[0]
    return float(special.chdtrc(len(total), statistic))


def standardized(model: Langevin, values: Array) -> tuple[Array, Array]:
    """Residuals in units of their predicted spread, and the predictions."""
    means, variances, _ = model.predict(values)
    return (values - means) / np.sqrt(variances), means


def pawula(model: Langevin, residuals: Array) -> tuple[float, float]:
    """The residuals' kurtosis over that of the model's own paths, and the p-value of its excess.

    A continuous process has no fourth coefficient beyond what the finite step makes, so the
    ratio is 1. Jumps raise it.
    """
    z = without_gaps(residuals)
    path = model.simulate(int(np.clip(16 * len(z), 100_000, MOST_SAMPLES)))
    own = standardized(model, path)[0][1:]
    seen, expected = (np.mean(each**4) / np.mean(each**2) ** 2 for each in (z, own))
    squares = own**2 / np.mean(own**2)
    error = np.std(squares**2 / expected - 2 * squares) * math.sqrt(1 / len(z) + 1 / len(own))
    return float(seen / expected), float(special.ndtr(-math.log(seen / expected) / error))
