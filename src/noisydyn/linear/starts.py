"""Where to start a model of the next order, given the fits of lower ones.

A new section goes where the residuals' spectrum is furthest from flat. Observation noise can't
bias that, as it does an autoregression.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.types import Array
from noisydyn.filters import kalman
from noisydyn.linear.sections import Layout, pair_parameters, root_parameters, roots_of
from noisydyn.stats.spectra import cosine_taper, quick_length

_INSIDE = 0.99  # a zero on the unit circle feels no pull from the likelihood


class Point(NamedTuple):
    """Parameters with their meaning."""

    layout: Layout
    x: Array


class Bump(NamedTuple):
    """A stretch of the spectrum that the model leaves unexplained, in radians per sample."""

    centre: float
    half_width: float
    amplitude: np.ndarray  # complex, per channel; its squared size is the variance
    excess: float  # the data's spectrum over the model's
    evidence: float  # the log-likelihood that explaining it would gain


def fourier(columns: Array, taper: float = 0.1) -> np.ndarray:
    """Fourier coefficients above zero frequency, whose mean square is the columns' variance."""
    columns = columns[: quick_length(len(columns))]
    valid = ~np.isnan(columns)
    window = cosine_taper(len(columns), taper)[:, None] * valid
    tapered = np.where(valid, columns, 0.0) * window
    return np.fft.rfft(tapered, axis=0)[1:] / np.sqrt(np.einsum("tj,tj->j", window, window) + 1e-9)


def spectral_floor(y: Array) -> float:
    """The variance of white noise at the lowest level that any channel's spectrum reaches."""
    power = np.abs(fourier(y, taper=1.0)) ** 2
    bands = np.array_split(power, min(8, 1 + len(power) // 8))
    return max(min(float(band.mean(axis=0).min()) for band in bands), 1e-10)


def find_bumps(data: np.ndarray, residuals: np.ndarray, count: int, *, at_ends: bool) -> list[Bump]:
    """The best separate bumps, from the coefficients of the data and of standardised residuals.

    Windows of all widths are scored by Whittle's likelihood ratio. A relaxator's lie ``at_ends``.
    """
    bins = len(residuals)
    power = np.abs(residuals) ** 2
    running = np.concatenate([np.zeros((1, power.shape[1])), np.cumsum(power / power.mean(0), 0)])
    starts, stops = _windows(bins, at_ends)
    excess = np.maximum((running[stops] - running[starts]).max(axis=1) / (stops - starts), 1)
    evidence = (stops - starts) * (excess - 1 - np.log(excess))
    bumps, least = [], evidence.max() / 5
    for _ in range(count):
        best = np.argmax(evidence)
        if evidence[best] < least:
            break
        start, stop = starts[best], stops[best]
        bumps.append(_bump(data, residuals, start, stop, excess[best], evidence[best]))
        evidence[(starts < stop) & (stops > start)] = -1
    return bumps


def _windows(bins: int, at_ends: bool) -> tuple[np.ndarray, np.ndarray]:
    widths = 2 ** np.arange(max(bins.bit_length() - 1, 1))
    if at_ends:
        return np.append(0 * widths, bins - widths), np.append(widths, 0 * widths + bins)
    starts = [np.arange(0, bins - width + 1, max(width // 4, 1)) for width in widths.tolist()]
    first = np.concatenate(starts)
    return first, first + np.repeat(widths, [len(each) for each in starts])


def _bump(
    data: np.ndarray, residuals: np.ndarray, start: int, stop: int, excess: float, evidence: float
) -> Bump:
    errors, unit = residuals[start:stop], np.pi / len(residuals)
    source = errors[:, 0]
    if errors.shape[1] > 1:
        source = errors @ np.linalg.eigh(errors.conj().T @ errors)[1][:, -1]
    weights = np.abs(source) ** 2 + 1e-300
    share = max(1 - 1 / excess, 0.02) / len(residuals) / weights.sum()
    amplitude = source.conj() @ data[start:stop] * math.sqrt(share)
    centre = np.arange(start + 1, stop + 1) @ weights / weights.sum()
    return Bump(centre * unit, (stop - start) * unit / 3, amplitude, excess, evidence)


def white(layout: Layout, y: Array) -> Point:
    """The model of order zero."""
    x = np.zeros(layout.size)
    x[: layout.channels] = layout.variance_parameter(np.nanvar(y, axis=0))
    return Point(layout, x)


def with_pair(point: Point, bump: Bump) -> Point:
    """One more oscillator, at the bump."""
    layout, radius = point.layout, math.exp(-bump.half_width)
    rows = np.zeros((2, 1 + layout.channels + layout.inputs))
    rows[:, 0] = pair_parameters(radius**2, 2 * radius * math.cos(bump.centre))
    if layout.by_variance:
        variance = layout.variance_parameter(abs(bump.amplitude[0]) ** 2)
        rows[:, 1] = variance, math.sin(rows[0, 0] / 2) ** 2  # the share of a pure AR(2)
    elif not layout.coupled:
        turned = bump.amplitude * np.exp(-0.5j * np.angle(bump.amplitude @ bump.amplitude))
        rows[:, 1 : 1 + layout.channels] = turned.real, -turned.imag
    zero = np.exp(1j * bump.centre - bump.half_width * math.sqrt(bump.excess))
    grown = _inserted(point, layout.order - layout.order % 2, rows, bump)
    return _with_zeros(grown, point, [zero, zero.conjugate()])


def with_single(point: Point, bump: Bump) -> Point:
    """One more relaxator, for a bump at either end of the spectrum. The order must be even."""
    layout = point.layout
    row = np.zeros((1, 1 + layout.channels + layout.inputs))
    sign = 1 if bump.centre < math.pi / 2 else -1
    row[0, 0] = sign * math.atanh(math.exp(-2 * bump.half_width))
    if layout.by_variance:
        row[0, 1] = layout.variance_parameter(abs(bump.amplitude[0]) ** 2)
    elif not layout.coupled:
        turned = bump.amplitude * np.exp(-0.5j * np.angle(bump.amplitude @ bump.amplitude))
        row[0, 1 : 1 + layout.channels] = turned.real
    zero = sign * math.exp(-2 * bump.half_width * math.sqrt(bump.excess))
    return _with_zeros(_inserted(point, layout.order, row, bump), point, [zero])


def without_single(point: Point) -> Point:
    """Independent sections of an odd order, less their relaxator."""
    table, rest = point.layout.split(point.x)
    return _assembled(point.layout, table[:-1], rest)


def with_single_split(point: Point) -> Point:
    """One channel's relaxator as two of half its variance, a slower one and a faster one."""
    table, rest = point.layout.split(point.x)
    pole = math.tanh(table[-1, 0])
    poles = math.copysign(1, pole) * abs(pole) ** np.array([1 / 4, 4])
    rows = np.tile(table[-1] / 2, (2, 1))
    rows[:, 0] = pair_parameters(poles.prod(), poles.sum())
    # Their sum's spectrum has a numerator, whose values at zero and at Nyquist set the share.
    at_zero, at_nyquist = ((1 - poles**2) @ (1 + side * poles[::-1]) ** 2 for side in (-1, 1))
    odds = math.tan(rows[0, 0] / 2) ** 2 * at_nyquist / at_zero
    rows[:, 1] = table[-1, 1], odds / (1 + odds)
    return _assembled(point.layout, np.concatenate([table[:-1], rows]), rest)


def _with_zeros(grown: Point, point: Point, zeros: list[complex]) -> Point:
    """A coupled model keeps its gain and zeros, and gets a new zero for each new pole."""
    if point.layout.coupled:
        old = point.layout.split(point.x)[0][:, 1]
        new = root_parameters(np.append(roots_of(old[1:]), zeros))
        grown.layout.split(grown.x)[0][:, 1] = old[0], *new
    return grown


def _inserted(point: Point, at: int, rows: Array, bump: Bump | None = None) -> Point:
    layout = point.layout
    table, rest = layout.split(point.x.copy())
    if bump is not None and layout.order == 0:  # so far the noise has stood in for everything
        noise = layout.floor * np.expm1(rest[: layout.channels])
        left = np.maximum(noise - np.abs(bump.amplitude) ** 2, 0.01 * noise)
        rest[: layout.channels] = layout.variance_parameter(left)
    if bump is not None and layout.channels > 1:
        _revive_noise(layout, rest)
    return _assembled(layout, np.concatenate([table[:at], rows, table[at:]]), rest)


def _revive_noise(layout: Layout, rest: Array) -> None:
    """A noise that a lower order has squeezed out could not return: its loadings have drifted."""
    levels, sources = rest[: layout.channels], np.tril_indices(layout.channels, -1)[1]
    faded = levels < layout.variance_parameter(layout.floor / 4)
    levels[faded] = layout.variance_parameter(layout.floor / 2)
    rest[layout.channels :][: len(sources)][faded[sources]] = 0


def _assembled(layout: Layout, table: Array, rest: Array) -> Point:
    grown = replace(layout, order=len(table))
    second_noise = np.zeros(grown.size - table.size - len(rest))
    return Point(grown, np.concatenate([table, rest, second_noise], axis=None))


def padded(point: Point) -> Point:
    """The same process with one more state, so that the likelihood can't fall with the order."""
    layout = point.layout
    if layout.order % 2 == 0:
        row = np.zeros((1, 1 + layout.channels + layout.inputs))
        row[0, 0] = 0.5 + layout.order / 100  # no two poles of a coupled model may coincide
        return _with_zeros(_inserted(point, layout.order, row), point, [math.tanh(row[0, 0])])
    table, rest = layout.split(point.x)
    angle, weights = math.acos(math.tanh(table[-1, 0])), slice(1, 1 + layout.channels)
    cos, sin = math.cos(angle / 2), math.sin(angle / 2)
    rows = np.outer([-cos, sin] if layout.channels == 1 else [-sin, cos], table[-1])
    rows /= math.sin(angle)
    rows[:, 0], rows[:, weights] = (angle, 0), np.outer([-cos, sin], table[-1, weights])
    if layout.by_variance:
        rows[:, 1] = table[-1, 1], sin**2
    return _with_zeros(_assembled(layout, np.concatenate([table[:-1], rows]), rest), point, [0.0])


def regrouped(point: Point) -> Point:
    """The same coupled process with neighbouring real roots in one section, where they can meet
    and part as a complex pair."""
    x = point.x.copy()
    table = point.layout.split(x)[0]
    for roots in (table[:, 0], table[1:, 1]):
        roots[:] = root_parameters(roots_of(roots))
    return Point(point.layout, x)


def coupled(point: Point) -> Point:
    """The same process with one noise for all sections: the signal's own innovations."""
    layout, systems = point.layout, point.layout.systems(point.x[None])
    A, Q, C = systems.A[0], systems.Q[0], systems.C[0]
    plant = kalman.Plant(A, Q, C, np.array([1e-9 * layout.floor]), Q)
    P = kalman.kalman_filter(plant, np.zeros((2000, 1)), np.zeros(1)).covariance
    c, x = C[0], point.x.copy()
    variance = c @ P @ c + plant.R[0]
    zeros = np.roots(np.poly(A - np.outer(P @ c / variance, c @ A)).real[:-1])
    zeros *= np.minimum(1, _INSIDE / (np.abs(zeros) + 1e-300))
    layout.split(x)[0][:, 1] = math.log(variance) / 2, *root_parameters(zeros)
    return Point(replace(layout, coupled=True), x)
