"""Does a record's spectrum stay the same from start to end?"""

import math
from typing import NamedTuple

import numpy as np

from noisydyn.core.door import standardize
from noisydyn.core.seeds import generator
from noisydyn.core.types import Array, Data
from noisydyn.stats import changes
from noisydyn.stats.lines import without_trend
from noisydyn.stats.spectra import cosine_taper
from noisydyn.stats.surrogates import gridded_values, normal_scores, randomize_phases

FEWEST_SAMPLES = 128
_BLOCKS = 32
_SHORTEST, _LONGEST = 16, 1024  # samples of a block that are looked at
_SURROGATES = 49
_LEVEL = 0.02
_MARGIN = 1.15  # over the surrogates' largest contrast, since there are several figures
_FIGURES = ("amplitude", "main frequency", *["spectrum"] * 4)


class Stationarity(NamedTuple):
    """The samples at which a record changes, and the plainest figure that does."""

    changes: tuple[int, ...]
    figure: str = ""

    @property
    def stationary(self) -> bool:
        """Whether the record is consistent with stationarity, at the 2% level."""
        return not self.changes


def stationarity_test(y: Data, *, seed: int = 0) -> Stationarity:
    """Look for changes of amplitude, main frequency and spectrum between 32 blocks.

    A change must stand out from the scatter between blocks, and from what phase-randomised
    surrogates show, since a sharp rhythm swells and fades slowly by itself. Of a long record,
    the first 1,024 samples of each block are used. Gaps are closed up, and ranks stand in for
    the values, so that a spike or a distortion counts for little.
    """
    values = gridded_values(y, FEWEST_SAMPLES)
    valid = np.flatnonzero(~np.isnan(values))
    count = min(_BLOCKS, len(valid) // _SHORTEST)
    starts = np.arange(count) * len(valid) // count
    places = valid[starts[:, None] + np.arange(min(len(valid) // count, _LONGEST))]
    blocks = values[places]
    if not np.ptp(blocks):
        return Stationarity(())
    rng = generator(seed)
    level = without_trend(standardize(blocks.ravel())[0], places.ravel())
    blocks = normal_scores(level).reshape(blocks.shape)
    figures = _figures(blocks)
    scan = changes.contrasts(figures)
    strength = changes.surprise(scan) + math.log(_LEVEL / (2 * figures.size))
    if strength.max() > 0:
        strength *= scan.t > _MARGIN * _largest_by_chance(blocks, rng)
    rows = changes.locate(scan, strength, figures)
    figure = _FIGURES[np.argmax(strength.max(0) > 0)] if rows else ""
    return Stationarity(tuple(int(valid[starts[row]]) for row in rows), figure)


def _figures(blocks: Array) -> Array:
    """Each block's log power, log main frequency, and log power in the top four octaves."""
    tapered = (blocks - blocks.mean(1, keepdims=True)) * cosine_taper(blocks.shape[1], 0.5)
    power = np.abs(np.fft.rfft(tapered)[:, 1:]) ** 2 + 1e-12
    bins = power.shape[1]
    mean = power.mean(0)
    strong = power * (mean > 0.1 * mean.max())
    main = strong @ np.arange(1, bins + 1) / strong.sum(1)
    octaves = np.add.reduceat(power, [0, bins // 8, bins // 4, bins // 2], axis=1)
    return np.log(np.column_stack([power.sum(1), main, octaves]))


def _largest_by_chance(blocks: Array, rng: np.random.Generator) -> Array:
    """The largest contrast of each figure in stationary records with the same spectrum."""
    # The taper keeps the jump between the ends from adding a floor that would hide slow swells.
    spectrum = np.fft.rfft(blocks.ravel() * cosine_taper(blocks.size, 0.1))
    levels, ranked, figures = np.sort(blocks, axis=None), np.empty_like(blocks), []
    for _ in range(_SURROGATES):
        ranked.flat[np.argsort(randomize_phases(spectrum, blocks.size, rng))] = levels
        figures.append(_figures(ranked))
    return changes.contrasts(np.hstack(figures)).t.reshape(-1, len(_FIGURES)).max(0)
