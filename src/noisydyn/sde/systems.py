"""Ready-made systems in the data's own units, with starts taken from the data."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.equations import System
from noisydyn.sde.samples import Samples
from noisydyn.stats.spectra import welch

Guess = dict[str, float]


class Features(NamedTuple):
    """What the starts are made from."""

    mean: float
    std: float
    middle: float  # of the range
    half_range: float
    omega: float  # the angular frequency of the strongest rhythm
    interval: float


class ReadyMade(NamedTuple):
    """A system, the parameters that must be positive, and its guesses for given features."""

    system: System
    positive: tuple[str, ...]
    guesses: Callable[[Features], Iterator[Guess]]

    @property
    def bounds(self) -> dict[str, tuple[float, None]]:
        """The limits that keep the parameters unambiguous."""
        return dict.fromkeys(self.positive, (0.0, None))

    def starts(self, samples: Samples) -> list[Guess]:
        """Guesses that span the system's kinds of behaviour."""
        return list(self.guesses(_features(samples)))


def _van_der_pol(data: Features) -> Iterator[Guess]:
    for strength in (0.3, 0.03, 0.1, 1.0, 3.0, 6.0):
        omega = data.omega * math.sqrt(1 + strength**2 / (8 + strength))  # a strong one is slower
        mu, scale = strength * omega, data.std / math.sqrt(2)
        sigma = 0.5 * scale * omega * math.sqrt(mu)
        yield {"mu": mu, "scale": scale, "omega": omega, "offset": data.mean, "sigma": sigma}


def _duffing(data: Features) -> Iterator[Guess]:
    for cubic, damping in product((0.5, 0.1, 1.0, 2.0, 5.0), (0.3, 0.05)):
        stiffness, gamma = data.omega**2, damping * data.omega
        yield {
            "gamma": gamma,
            "alpha": stiffness * (1 - cubic),
            "beta": stiffness * cubic / ((3 if cubic <= 1 else 1.5) * data.std**2),
            "offset": data.mean if cubic <= 1 else data.middle,
            "sigma": data.std * data.omega * math.sqrt(2 * gamma),
        }


def _hopf(data: Features) -> Iterator[Guess]:
    for growth in (0.1, 0.02, 0.5, -0.02, -0.2):
        rate = abs(growth) * data.omega
        yield {
            "mu": growth * data.omega,
            "a": rate / ((2 if growth > 0 else 10) * data.std**2),
            "omega": data.omega,
            "b": 0.0,
            "offset": data.mean,
            "sigma": data.std * math.sqrt(rate),
        }


def _double_well(data: Features) -> Iterator[Guess]:
    for rate in np.array([0.1, 0.003, 0.01, 0.03, 0.3, 1.0]) / data.interval:
        well = 0.65 * data.half_range
        sigma = 0.6 * well * math.sqrt(rate)
        yield {"a": rate, "b": rate / well**2, "offset": data.middle, "sigma": sigma}


def _fitzhugh_nagumo(data: Features) -> Iterator[Guess]:
    unit = data.half_range / 2  # the textbook's v spans about ±2
    for (slowness, pace), rest in product(((0.08, 6.0), (0.3, 2.5), (0.02, 20.0)), (0, -0.7, 0.7)):
        a = pace * data.omega
        yield {
            "a": a,
            "b": a / (3 * unit**2),
            "c": slowness * a**2,
            "rest": rest * unit,
            "d": 0.8 * slowness * a,
            "offset": data.middle,
            "sigma": 0.2 * unit * math.sqrt(a),
        }


def _system(equations: str, observe: str, *noisy: str) -> System:
    noise = dict.fromkeys(noisy, "sigma")
    return System(equations, observe={"signal": f"{observe} + offset"}, process_noise=noise)


SYSTEMS = {
    "van-der-pol": ReadyMade(
        _system("x' = v; v' = mu*(1 - (x/scale)^2)*v - omega^2*x", "x", "v"),
        ("scale", "omega"),
        _van_der_pol,
    ),
    "duffing": ReadyMade(
        _system("x' = v; v' = -gamma*v - alpha*x - beta*x^3", "x", "v"), ("gamma",), _duffing
    ),
    "hopf": ReadyMade(
        _system(
            "x' = (mu - a*(x^2 + y^2))*x - (omega + b*(x^2 + y^2))*y; "
            "y' = (mu - a*(x^2 + y^2))*y + (omega + b*(x^2 + y^2))*x",
            *"xxy",
        ),
        ("a", "omega"),
        _hopf,
    ),
    "double-well": ReadyMade(_system("x' = a*x - b*x^3", "x", "x"), ("b",), _double_well),
    "fitzhugh-nagumo": ReadyMade(
        _system("v' = a*v - b*v^3 - w; w' = c*(v - rest) - d*w", "v", "v"),
        ("b", "c"),
        _fitzhugh_nagumo,
    ),
}


def ready_made(name: str) -> ReadyMade:
    """The system of this name."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-").replace("–", "-")
    if key not in SYSTEMS:
        raise InputError(
            f"There is no ready-made system {name!r}. Choose from {', '.join(SYSTEMS)}, or give a "
            "System with process_noise."
        )
    return SYSTEMS[key]


def _features(samples: Samples) -> Features:
    valid = ~np.isnan(samples.y[:, 0])
    times, values = samples.times[valid], samples.y[valid, 0]
    count = min(int(np.ptp(times) / samples.interval) + 1, 4 * len(samples.y))
    even = np.interp(times[0] + samples.interval * np.arange(count), times, values)
    frequencies, density = welch(even if count > 3 else values, 1 / samples.interval)
    peak = frequencies[np.argmax(density * np.sqrt(frequencies))]  # the weight discounts a trend
    low, high = np.quantile(values, (0.01, 0.99))
    spans = (low + high) / 2, max((high - low) / 2, values.std())
    return Features(values.mean(), values.std(), *spans, 2 * math.pi * peak, samples.interval)
