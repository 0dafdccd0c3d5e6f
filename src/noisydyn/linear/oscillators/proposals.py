"""Where the search should try a component: wherever the periodogram strays from the spectrum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.oscillators.mixture import (
    HIGH_PASS,
    LOW_PASS,
    OSCILLATOR,
    RELAXATOR,
    Mixture,
    white,
)
from noisydyn.linear.oscillators.ordinates import Ordinates, eighth_octaves
from noisydyn.linear.oscillators.whittle import binned

_FINENESS = 0.1


class Window(NamedTuple):
    """A stretch of ordinates, with their mean ratio to the spectrum."""

    evidence: float
    centre: int
    length: int
    mean: float


def starts(data: Ordinates) -> Iterator[Mixture]:
    """White noise behind the filters that the spectrum's ends suggest.

    A filter is hard to bring in once oscillators have taken its place, so it starts a search.
    """
    firsts, levels = eighth_octaves(data.omega, data.power)
    omega = data.omega[firsts]
    start = white(np.median(data.power))
    if data.cut_above:
        yield start  # in case the filter slides down onto a strong peak
        corner = omega[levels >= np.median(levels[omega > omega[-1] / 3]) / 2][-1]
        start = start.add(LOW_PASS, np.log(levels[-1]) - 3, 2, np.log(corner), 0.5)
    yield start
    rise = np.flatnonzero(levels > levels.max() / 4)[0]
    lowest = levels[: rise + 1].min()
    if omega[rise] < np.pi / 3 and (data.cut_below or lowest < levels[rise : rise + 8].mean() / 8):
        floor = levels[: rise // 2 + 1].mean() / 2
        pushed = start.add(HIGH_PASS, np.log(floor), 2, np.log(omega[rise]))
        yield pushed.add(RELAXATOR, np.log(levels.max()), np.log(omega[rise]))


def tallest_lines(data: Ordinates, count: int) -> Mixture:
    """White noise with a narrow oscillator on each of the highest peaks."""
    mixture, left = white(np.median(data.power)), data.power.copy()
    for _ in range(count):
        top, decay = int(np.argmax(left)), np.pi / data.samples
        mixture = mixture.add(
            OSCILLATOR, np.log(data.power[top]), np.log(decay), data.omega[top], 0.2
        )
        left[max(top - 8, 0) : top + 9] = 0
    return mixture


def additions(data: Ordinates, mixture: Mixture) -> Iterator[Mixture]:
    """Starts for one more component, placed where the periodogram strays most from the spectrum."""
    ratio, level = misfit(data, mixture)
    yield from oscillators(data, mixture, ratio, level)
    lengths = np.unique(np.geomspace(1, len(ratio) - 1, 48).astype(int))
    first = np.cumsum(ratio)[lengths - 1] / lengths
    last = np.cumsum(ratio[::-1])[lengths - 1] / lengths
    best = np.argmax(_evidence(first, lengths) * (first > 1))
    end = lengths[best]
    height = max(first[best] - 1, 0.2) * np.median(level[:end])
    yield mixture.add(RELAXATOR, np.log(height), np.log(data.omega[end // 2]))
    for kind, means, ends in ((HIGH_PASS, first, lengths), (LOW_PASS, last, -lengths)):
        evidence = _evidence(means, lengths) * (means < 1)
        if kind not in mixture.kinds and evidence.max() > 2:
            end = ends[np.argmax(evidence)]
            floor = np.quantile(data.power[:end] if end > 0 else data.power[end:], 0.1)
            corner = data.omega[end] * (1.3 if end > 0 else 0.7)
            yield mixture.add(kind, np.log(floor), 1.8, np.log(corner))


def oscillators(data: Ordinates, base: Mixture, ratio: Array, level: Array) -> Iterator[Mixture]:
    """Starts at the two most telling windows of excess power that are unlike each other."""
    found = windows(ratio)
    _, centre, length, _ = best = max(found)
    unlike = [
        w for w in found if abs(w.centre - centre) > length or not 1 / 8 < w.length / length < 8
    ]
    for _, centre, length, mean in [best, *sorted(unlike)[-1:]]:
        frequency, decay = data.omega[centre], length * np.pi / data.samples
        height = max(mean - 1, 0.5) * level[centre]
        yield base.add(OSCILLATOR, np.log(height), np.log(decay), frequency, 0.2)


def misfit(data: Ordinates, mixture: Mixture) -> tuple[Array, Array]:
    """The periodogram over the spectrum, and the spectrum as it is before the filters."""
    bins = binned(data, mixture, _FINENESS)
    counts = bins.counts.astype(int)
    unfiltered = mixture.unfiltered().density(bins.omega)
    return data.power / np.repeat(mixture.density(bins.omega), counts), np.repeat(
        unfiltered, counts
    )


def windows(ratio: Array) -> list[Window]:
    """For each length of 1, 2, 4 and so on, the window with the highest mean."""
    total, found = np.concatenate([[0], np.cumsum(ratio)]), []
    for length in (2**power for power in range(int(np.log2(len(ratio))))):
        stride = max(length // 2, 1)
        sums = np.diff(total[::stride])
        sums = sums[1:] + sums[:-1] if length > 1 else sums
        mean, centre = sums.max() / length, int(np.argmax(sums)) * stride + length // 2
        found.append(Window(float(_evidence(max(mean, 1), length)), centre, length, mean))
    return found


def _evidence(mean: Array | float, count: np.ndarray | int) -> Array:
    """The log-likelihood gained by scaling the spectrum to a mean ratio over ``count`` values."""
    return count * (mean - 1 - np.log(mean))
