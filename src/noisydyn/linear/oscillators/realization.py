"""A mixture as a state space model."""

import numpy as np
from scipy.linalg import block_diag

from noisydyn.core.types import Array
from noisydyn.linear.model import StateSpace
from noisydyn.linear.oscillators.mixture import LOW_PASS, OSCILLATOR, RELAXATOR, Mixture

_MINOR = 0.05  # the share of a component's variance below which a direction gets no states


def realize(mixture: Mixture, shapes: Array | None = None) -> StateSpace:
    """``shapes`` holds each component's covariance across the channels, with unit trace."""
    shapes = np.ones((len(mixture.kinds), 1, 1)) if shapes is None else shapes
    mixture, shapes = _as_recorded(mixture, shapes)
    blocks, kicks, views = [np.zeros((0, 0))], [], [np.zeros((shapes.shape[1], 0))]
    for index in mixture.find(RELAXATOR, OSCILLATOR):
        build = _relaxator if mixture.kinds[index] == RELAXATOR else _oscillator
        block, view = build(*mixture.rows[index])
        shares, directions = np.linalg.eigh(shapes[index])
        for axis in np.flatnonzero(shares >= _MINOR * shares[-1]):
            blocks.append(block)
            kicks += [1.0, 0.0][: len(block)]
            views.append(np.outer(directions[:, axis] * np.sqrt(shares[axis]), view))
    noise = np.exp(mixture.rows[0, 0]) * shapes[0].diagonal()
    return StateSpace(block_diag(*blocks), np.diag(kicks), np.hstack(views), noise)


def _as_recorded(mixture: Mixture, shapes: Array) -> tuple[Mixture, Array]:
    """A stand-in for the filters, which a few states can't follow.

    Each oscillator gets the height that it has after them, and low-passed white noise becomes a
    heavily damped oscillator.
    """
    rows, peaks = mixture.rows.copy(), mixture.find(OSCILLATOR)
    rows[peaks, 0] = np.log(mixture.parts(rows[peaks, 2])[peaks].diagonal() + 1e-30)
    recorded = mixture.moved(rows)
    for index in mixture.find(LOW_PASS):
        level, corner = rows[0, 0], 0.7 * np.exp(rows[index, 2])
        recorded = recorded.add(OSCILLATOR, level, np.log(corner), corner, 0)
        recorded.rows[0, 0] = max(rows[index, 0], level - 15)
        shapes = np.concatenate([shapes, shapes[:1]])
    return recorded, shapes


def _relaxator(log_height: float, log_decay: float, *_: float) -> tuple[Array, Array]:
    pole = np.exp(-np.exp(log_decay))
    return np.array([[pole]]), np.array([np.exp(log_height / 2) * (1 - pole)])


def _oscillator(
    log_height: float, log_decay: float, frequency: float, mix: float
) -> tuple[Array, Array]:
    """A damped rotation that is kicked along its first axis, and the view that gives the mix."""
    pole = np.exp(-np.exp(log_decay) + 1j * frequency)
    gain = np.exp(log_height / 2) * (1 - abs(pole)) * abs(1 - pole * np.exp(1j * frequency))
    at_zero = gain * np.sqrt(max(1 - mix, 0)) / np.cos(frequency / 2)
    at_nyquist = gain * np.sqrt(max(mix, 0)) / np.sin(frequency / 2)
    now, before = (at_zero + at_nyquist) / 2, (at_zero - at_nyquist) / 2
    rotation = np.array([[pole.real, -pole.imag], [pole.imag, pole.real]])
    return rotation, np.array([now, (before + now * pole.real) / pole.imag])
