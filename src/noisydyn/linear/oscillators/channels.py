"""What the cross-spectra of a sensor's channels add to the sum of their periodograms."""

import numpy as np

from noisydyn.core.types import Array
from noisydyn.linear.oscillators.mixture import Mixture
from noisydyn.linear.oscillators.record import Record
from noisydyn.linear.oscillators.whittle import Bins
from noisydyn.stats.spectra import cosine_taper

_POOLED = 7  # bins


def channel_shapes(record: Record, bins: Bins, mixture: Mixture) -> Array:
    """Each component's covariance across the channels, from the frequencies that it dominates."""
    if len(record.filled) == 1:
        return np.ones((len(mixture.kinds), 1, 1))
    transform, density = _coefficients(record), mixture.density(bins.omega)
    shapes = []
    for part in mixture.parts(bins.omega):
        weights = np.repeat((part / part.max()) ** 2 / density, bins.counts.astype(int))
        shapes.append(((transform * weights) @ transform.conj().T).real)
    return np.array([shape / shape.trace() for shape in shapes])


def scatter(record: Record, bins: Bins) -> Array:
    """The summed periodogram's variance over its squared mean, in each bin.

    That is tr(S²)/tr(S)² of the cross-spectral matrix S: 1 where the channels move as one, and 1/k
    for k equal and independent ones. Neighbouring coefficients estimate both traces.
    """
    own = _coefficients(record)
    other = np.roll(own, 1, axis=1)
    shared = np.abs(np.sum(own * other.conj(), axis=0)) ** 2
    whole = np.sum(np.abs(own) ** 2, axis=0) * np.sum(np.abs(other) ** 2, axis=0)
    starts = (np.cumsum(bins.counts) - bins.counts).astype(int)

    def pooled(products: Array) -> Array:
        sums = np.convolve(np.add.reduceat(products, starts), np.ones(_POOLED))
        return sums[_POOLED // 2 :][: len(starts)] + np.finfo(float).tiny

    # The taper makes neighbours a little alike.
    weights = np.abs(np.fft.rfft(cosine_taper(1000, record.ordinates.taper) ** 2))
    alike, ratio = (weights[1] / weights[0]) ** 2, pooled(shared) / pooled(whole)
    return ((ratio - alike) / (1 - alike * ratio)).clip(1 / len(own), 1)


def _coefficients(record: Record) -> np.ndarray:
    """The Fourier coefficients behind the ordinates, a row for each channel."""
    data = record.ordinates
    cycles = np.rint(data.omega * data.samples / (2 * np.pi)).astype(int)
    return np.fft.rfft(record.filled * cosine_taper(data.samples, data.taper))[:, cycles]
