"""Is the series a diffusion process? Tests on standardised one-step residuals."""

import math

import numpy as np
from scipy import special

from noisydyn.core.arrays import without_gaps
from noisydyn.core.threads import thread_map
from noisydyn.core.types import Array
from noisydyn.langevin.model import Langevin

MOST_SAMPLES = 2**20  # of a longer record, the tests see the first this many
_BLOCK = 2**15  # samples that are worked on at once, which stay in the processor's cache
_FEWEST = 40  # residuals for a Markov test
_MEAN_WINDOWS, _SPREAD_WINDOWS = (1, 2, 4, 8), (1, 8)  # how far back the past is summed
_OWN_PER_SAMPLE, _FEWEST_OWN = 16, 100_000  # simulated samples, so many that their error is small


def markov_p(residuals: Array, states: Array, *, spread: bool = True) -> float:
    """The Chapman–Kolmogorov condition: given the present, the past predicts neither the mean nor
    the ``spread`` of the next step. A score test; both arrays have a column per dimension."""
    rows = np.flatnonzero(~np.isnan(residuals).any(axis=1))
    if len(rows) < _FEWEST:
        return math.nan
    totals, scatters = [], []
    for block in np.array_split(rows, math.ceil(len(rows) / _BLOCK)):
        scores = _markov_scores(residuals[block].T.copy(), states[block].T.copy(), spread)
        totals.append(scores.sum(axis=1))
        scatters.append(scores @ scores.T)
    total = np.sum(totals, axis=0)
    statistic = total @ np.linalg.lstsq(np.sum(scatters, axis=0), total)[0]
    return float(special.chdtrc(len(total), statistic))


def _markov_scores(z: Array, states: Array, spread: bool) -> Array:
    """Products of a residual with sums of earlier ones, less what the present explains of each."""
    u = np.arcsinh((states - states.mean(1, keepdims=True)) / states.std(1, keepdims=True))
    present = np.vstack([np.ones(u.shape[1]), u, u * u, u * u * u, u[:1] * u[1:]])
    inverse = np.linalg.pinv(present @ present.T, hermitian=True)

    def unexplained(rows: Array) -> Array:
        return rows - rows @ present.T @ inverse @ present

    terms = []
    for response, windows in [(z, _MEAN_WINDOWS), (abs(z), _SPREAD_WINDOWS)][: 1 + spread]:
        response, longest = unexplained(response), max(windows)
        running = np.pad(response, ((0, 0), (longest + 1, 0))).cumsum(axis=1)
        sums = [running[:, longest:-1] - running[:, longest - w : -1 - w] for w in windows]
        past = unexplained(np.vstack(sums))
        terms += [row * past for row in response]
    return np.vstack(terms)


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
    count = np.clip(_OWN_PER_SAMPLE * len(z), _FEWEST_OWN, MOST_SAMPLES) // _BLOCK

    def own_moments(seed: int) -> Array:
        return _even_moments(standardized(model, model.simulate(_BLOCK, seed=seed))[0][1:])

    seen, own = _even_moments(z), np.mean(thread_map(own_moments, range(count)), axis=0)
    _, kurtosis, sixth, eighth = own / own[0] ** np.arange(1, 5)
    ratio = seen[1] / seen[0] ** 2 / kurtosis
    # The variance of a log kurtosis, by the delta method.
    variance = eighth / kurtosis**2 - 4 * sixth / kurtosis + 4 * kurtosis - 1
    error = math.sqrt(variance * (1 / len(z) + 1 / (count * _BLOCK)))
    return float(ratio), float(special.ndtr(-math.log(ratio) / error))


def _even_moments(z: Array) -> Array:
    """The means of z², z⁴, z⁶ and z⁸."""
    squares = z * z
    fourths = squares * squares
    return np.array([z @ z, squares @ squares, fourths @ squares, fourths @ fourths]) / len(z)
