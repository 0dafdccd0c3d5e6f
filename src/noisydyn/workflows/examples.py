"""Simulated recordings to try things on. None is a measurement."""

from collections.abc import Callable

import numpy as np

from noisydyn.core.errors import check_choice
from noisydyn.core.seeds import generator
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array

_BURN_IN = 2000


def example(name: str = "tremor", *, seed: int = 0) -> Signal:
    """A simulated signal with a known truth.

    - ``tremor``: Timmer's oscillator (7.52 Hz, relaxation time 0.306 s), with as much noise.
    - ``double-well``: D1 = x − x³ and D2 = 0.25 + 0.1x², with 30% noise.
    - ``henon``: the Hénon map (a = 1.4, b = 0.3), with 10% noise.
    - ``van-der-pol``: the stochastic oscillator (mu = 3, sigma = 1), with 20% noise.
    """
    simulate, fs, noise = _EXAMPLES[check_choice("name", name, _EXAMPLES)]
    rng = generator(seed)
    clean = simulate(rng)
    values = clean + noise * clean.std() * rng.standard_normal(len(clean))
    return Signal(values, fs, name=name, notes=["This example is simulated, not measured."])


def _tremor(rng: np.random.Generator) -> Array:
    radius = np.exp(-1 / 91.9)
    a1, a2 = 2 * radius * np.cos(2 * np.pi / 39.9), -(radius**2)
    x = [0.0, 0.0]
    for kick in rng.standard_normal(_BURN_IN + 10_240):
        x.append(a1 * x[-1] + a2 * x[-2] + kick)
    return np.array(x[-10_240:]) / np.std(x)


def _double_well(rng: np.random.Generator) -> Array:
    step, x = 0.002, [1.0]
    for kick in (rng.standard_normal(250_000) * np.sqrt(2 * step)).tolist():
        now = x[-1]
        x.append(now + (now - now**3) * step + (0.25 + 0.1 * now**2) ** 0.5 * kick)
    return np.array(x[1::5])


def _henon(rng: np.random.Generator) -> Array:
    x = list(rng.uniform(0, 0.1, 2))
    for _ in range(_BURN_IN + 2000):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[-2000:])


def _van_der_pol(rng: np.random.Generator) -> Array:
    step, x, v, path = 0.002, 2.0, 0.0, []
    for kick in (rng.standard_normal(1100 * 250) * np.sqrt(step)).tolist():
        v += (3 * (1 - x * x) * v - x) * step + kick
        x += v * step
        path.append(x)
    return np.array(path[100 * 250 :: 250])


# name: the simulation, its sampling rate, and the noise's share of its standard deviation
_EXAMPLES: dict[str, tuple[Callable[[np.random.Generator], Array], float | None, float]] = {
    "tremor": (_tremor, 300.0, 1 / 0.93),
    "double-well": (_double_well, 100.0, 0.3),
    "henon": (_henon, None, 0.1),
    "van-der-pol": (_van_der_pol, 2.0, 0.2),
}
