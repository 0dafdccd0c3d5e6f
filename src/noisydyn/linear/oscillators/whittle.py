"""Whittle's likelihood of a mixture, at a cost that does not grow with the record."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting.optimize import Optimum, Score, maximize
from noisydyn.linear.oscillators.mixture import HIGH_PASS, LOW_PASS, OSCILLATOR, Mixture
from noisydyn.linear.oscillators.ordinates import Ordinates


class Bins(NamedTuple):
    """The periodogram, averaged wherever a mixture's spectrum is nearly constant."""

    omega: Array
    power: Array
    counts: Array
    data: Ordinates

    def log_likelihood(self, mixture: Mixture) -> float:
        """Up to a constant."""
        return self._value(mixture.density(self.omega))

    def score(self, mixture: Mixture) -> Score:
        """The log-likelihood with its gradient and Fisher's information."""
        density, slopes = mixture.evaluate(self.omega)
        root = np.sqrt(self.counts * self.data.worth)
        slopes *= root / density
        return self._value(density), slopes @ (root * (self.power / density - 1)), slopes @ slopes.T

    def fit(self, start: Mixture, iterations: int, tolerance: float) -> tuple[Mixture, Optimum]:
        """The nearest optimum."""
        lower, upper = start.bounds(self.data.samples)
        optimum = maximize(
            lambda x: self.score(start.moved(x)),
            start.rows.ravel(),
            lower=lower,
            upper=upper,
            iterations=iterations,
            tolerance=tolerance,
        )
        return start.moved(optimum.x), optimum

    def _value(self, density: Array) -> float:
        return -self.data.worth * float(self.counts @ (np.log(density) + self.power / density))


def binned(data: Ordinates, mixture: Mixture, fineness: float) -> Bins:
    """Bins whose width is ``fineness`` times their distance from the nearest peak or corner."""
    step = 2 * np.pi / data.samples
    features = [(0.0, step)]
    for _, decay, frequency, _ in mixture.rows[mixture.find(OSCILLATOR)]:
        features.append((frequency, np.exp(decay)))
    for _, exponent, corner, _ in mixture.rows[mixture.find(LOW_PASS, HIGH_PASS)]:
        features.append((np.exp(corner), np.exp(corner - exponent)))
    edges = [np.arange(0, np.pi, fineness / 5)]
    for centre, width in features:
        offsets = width * np.sinh(np.arange(0, np.arcsinh(0.2 / width), fineness))
        edges += [centre - offsets, centre + offsets]
    starts = np.unique(np.searchsorted(data.omega, np.concatenate([*edges, data.breaks])))
    starts = starts[starts < len(data.omega)]
    counts = np.diff(starts, append=len(data.omega)).astype(float)
    omega = (data.omega[starts] + data.omega[starts + counts.astype(int) - 1]) / 2
    return Bins(omega, np.add.reduceat(data.power, starts) / counts, counts, data)
