"""Simulated records of known kinds, for the verdict's confusion table and its tests."""

import numpy as np
from numba import njit
from scipy.signal import lfilter

BURN_IN = 2000


def noisy(clean, level, rng):
    """Scaled to unit variance, with white observation noise of standard deviation ``level``."""
    return clean / clean.std() + level * rng.standard_normal(len(clean))


def oscillator(rng, n, period=20.0, relaxation=40.0):
    radius = np.exp(-1 / relaxation)
    poles = [1, -2 * radius * np.cos(2 * np.pi / period), radius**2]
    return lfilter([1], poles, rng.standard_normal(n + BURN_IN))[-n:]


def relaxator(rng, n, relaxation=10.0):
    return lfilter([1], [1, -np.exp(-1 / relaxation)], rng.standard_normal(n + BURN_IN))[-n:]


def sinusoids(rng, n, periods=(23.3, 7.9)):
    phases = 2 * np.pi * (np.arange(n)[:, None] / periods + rng.random(len(periods)))
    return np.sin(phases) @ 0.6 ** np.arange(len(periods))


def henon(rng, n):
    x = list(rng.uniform(0, 0.1, 2))
    for _ in range(n + 200):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[-n:])


def driven_logistic(rng, n, kick=0.05):
    x = [0.3]
    for shock in kick * rng.standard_normal(n + 200):
        x.append(min(max(1 - 1.5 * x[-1] ** 2 + shock, -1.1), 1.1))
    return np.array(x[-n:])


def expar(rng, n, kick=0.1):
    """Ozaki's limit cycle."""
    x = [0.1, 0.1]
    for shock in kick * rng.standard_normal(n + 500):
        near = np.exp(-(x[-1] ** 2))
        x.append((1.95 + 0.23 * near) * x[-1] - (0.96 + 0.24 * near) * x[-2] + shock)
    return np.array(x[-n:])


def lorenz(rng, n, dt=0.05):
    steps = max(round(dt / 0.0025), 1)
    return _lorenz(*rng.normal((1, 1, 25)), dt / steps, steps, n + 500)[-n:]


def van_der_pol(rng, n, mu=3.0, sigma=1.0, dt=0.5):
    steps = round(dt / 0.005)
    kicks = sigma * np.sqrt(dt / steps) * rng.standard_normal((n + 200, steps))
    return _van_der_pol(mu, dt / steps, kicks)[-n:]


@njit
def _lorenz(x, y, z, h, steps, n):
    path = np.empty(n)
    for i in range(n):
        for _ in range(steps):  # the midpoint rule
            a, b = x + h * 5 * (y - x), y + h / 2 * (x * (28 - z) - y)
            c = z + h / 2 * (x * y - 8 / 3 * z)
            x, y, z = x + h * 10 * (b - a), y + h * (a * (28 - c) - b), z + h * (a * b - 8 / 3 * c)
        path[i] = x
    return path


@njit
def _van_der_pol(mu, h, kicks):
    x, v, path = 2.0, 0.0, np.empty(len(kicks))
    for i in range(len(kicks)):
        for kick in kicks[i]:
            v += (mu * (1 - x * x) * v - x) * h + kick
            x += v * h
        path[i] = x
    return path


def logistic(rng, n):
    x = [rng.uniform(0.1, 0.9)]
    for _ in range(n + 200):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    return np.array(x[-n:])
