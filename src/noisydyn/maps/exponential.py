"""Haggan and Ozaki's exponential autoregression: the model, what it does, and its least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from noisydyn.core.errors import InputError, check_positive
from noisydyn.core.types import Array, Data
from noisydyn.maps.basis import Basis
from noisydyn.maps.genetic import genetic_search, recursive_triangle
from noisydyn.maps.kernels import EXPAR, Form
from noisydyn.maps.model import numbers
from noisydyn.maps.parametric import ParametricMap
from noisydyn.maps.profile import Profile
from noisydyn.maps.record import Record, terms
from noisydyn.maps.regression import GAMMAS, Estimate, regress, solve

_FAR = np.array([-1e6, 1e6])  # in widths of the gate


class Backbone(NamedTuple):
    """The main oscillation of the coefficients frozen at each amplitude; NaN if there is none."""

    amplitude: Array
    frequency: Array
    damping: Array  # 1 / relaxation time, and negative where the oscillation grows


class LimitCycle(NamedTuple):
    """An oscillation that sustains itself. Its amplitude is half its range."""

    period: float
    amplitude: float
    values: Array  # a few cycles


class Sweep(NamedTuple):
    """The response's amplitude as a drive's frequency rises and then falls; NaN if it diverges."""

    frequencies: Array
    up: Array
    down: Array

    @property
    def hysteresis(self) -> Array:
        """The frequencies with two stable responses. At their ends the amplitude jumps."""
        return self.frequencies[np.abs(self.up - self.down) > 0.1 * (self.up + self.down)]


@dataclass(frozen=True, kw_only=True, eq=False)
class ExpAR(ParametricMap):
    """x(t) = Σᵢ (phi[i] + pi[i]·exp(−gamma·x(t−1)²))·x(t−i) + noise, for x less its ``mean``.

    In Ozaki's extended form ``pi`` has a row for each power of x(t−1), from 0.
    """

    phi: Array
    pi: Array
    gamma: float
    mean: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("gamma", self.gamma)
        phi = numbers("phi", self.phi, (-1,))
        shape = (-1, len(phi)) if np.ndim(self.pi) == 2 else phi.shape
        object.__setattr__(self, "phi", phi)
        object.__setattr__(self, "pi", numbers("pi", self.pi, shape))
        if not self.pi.size:
            raise InputError("phi and pi are empty. Give a coefficient for each lag.")

    def coefficients(self, amplitude: Data) -> Array:
        """The AR coefficients that act when x(t−1) is that far above the mean; a row for each."""
        x = np.asarray(amplitude, float)[..., None]
        pi = sum(row * x**power for power, row in enumerate(np.atleast_2d(self.pi)))
        return self.phi + pi * np.exp(-self.gamma * x**2)

    def backbone(self, amplitudes: Data) -> Backbone:
        """How frequency and damping depend on the amplitude."""
        given = numbers("amplitudes", np.atleast_1d(amplitudes), (-1,))
        matrices = np.tile(np.eye(self.order, k=-1), (1 + len(given), 1, 1))
        matrices[:, 0] = self.coefficients(np.append(0.0, given))
        poles = np.linalg.eigvals(matrices) + 0j
        poles[poles.imag <= 0] = complex(np.nan, np.nan)
        small = poles[0, np.nan_to_num(np.abs(poles[0])).argmax()]
        # Stay with the oscillation of small amplitudes, if there is one.
        nearness = np.abs(poles) if np.isnan(small) else -np.abs(poles - small)
        chosen = np.nan_to_num(nearness, nan=-np.inf).argmax(1)
        logs = np.log(poles[np.arange(len(poles)), chosen][1:]) * (self.fs / self.delay)
        return Backbone(given, logs.imag / (2 * math.pi), -logs.real)

    def limit_cycle(self) -> LimitCycle | None:
        """What the map settles into without noise, unless it comes to rest or diverges."""
        starts = [self._reduce(np.array(self.start))] * bool(self.start)
        for start in starts + [size * np.cos(np.arange(self.order)) for size in (0.1, 1, 3)]:
            x = np.zeros((24_000, 1))
            self._run(start[:, None].copy(), x, _FAR)
            earlier, late = x[8000:16_000, 0], x[16_000:, 0]
            level = late - late.mean()
            rises = np.flatnonzero((level[:-1] < 0) & (level[1:] >= 0))
            steady = abs(np.ptp(late) - np.ptp(earlier)) < 0.01 * np.ptp(late)
            if steady and len(rises) > 2 and np.ptp(late) > 1e-6 and np.abs(x).max() < _FAR[1]:
                period = np.ptp(rises) / (len(rises) - 1) * self.delay / self.fs
                shown = self._restore(late[rises[0] : rises[min(5, len(rises) - 1)] + 1])
                return LimitCycle(float(period), float(np.ptp(late) / 2 * self._frame[1]), shown)
        return None

    def sweep(self, frequencies: Data, force: float) -> Sweep:
        """The steady response to force·sin(2π·f·t), added at each step, as f rises and falls."""
        rising = np.sort(numbers("frequencies", frequencies, (-1,)))
        turns = rising * self.delay / self.fs
        if not len(turns) or turns[0] < 1e-4 or turns[-1] >= 0.5:
            nyquist = self.fs / self.delay / 2
            raise InputError(f"Give frequencies from {nyquist / 5000:g} to below {nyquist:g}.")
        drive = check_positive("force", force) / self._frame[1]
        state, phase, response = np.zeros((self.order, 1)), 0.0, []
        for turn in [*turns, *turns[::-1]]:
            phases = phase + 2 * math.pi * turn * np.arange(1, max(3000, 30 / turn))
            x, phase = drive * np.sin(phases)[:, None], phases[-1]
            self._run(state, x, _FAR)
            bounded = np.abs(x).max() < _FAR[1]
            response.append(math.sqrt(2) * x[len(x) // 2 :].std() if bounded else math.nan)
            state = state if bounded else np.zeros_like(state)
        up, down = np.reshape(response, (2, -1)) * self._frame[1]
        return Sweep(rising, up, down[::-1])

    @property
    def _frame(self) -> tuple[float, float]:
        return self.mean, self.gamma**-0.5

    @cached_property
    def _terms(self) -> tuple[Form, Array, float]:
        pi = np.atleast_2d(self.pi)
        reduced = pi * self._frame[1] ** np.arange(len(pi))[:, None]
        return expar_form(len(self.phi), len(pi) - 1), np.append(self.phi, reduced), 1.0


@dataclass
class Exponentials(Basis):
    """For a fixed gamma the model is linear, so least squares is a search along gamma."""

    name, plain_method = "expar", "profile"

    @staticmethod
    def demand(order: int, degree: int | None, size: int | None) -> int:
        return order * ((degree or 0) + 2)

    def regress(self, order: int) -> Estimate:
        return least_squares(self.record, expar_form(order, self.degree or 0))

    def whole(self, record: Record, estimate: Estimate, shift: float) -> Estimate:
        form = estimate.form
        if estimate.filtered:
            return super().whole(record, estimate, shift)
        if self.method == "ga_rls":
            grid = Profile(record, form).grid
            gamma = genetic_search(record, form, grid[0], grid[-1], self.seed)
            found = solve(
                form, recursive_triangle(record, form, gamma), len(record.rows), gamma=gamma
            )
            shortfall = least_squares(record, form).log_likelihood - found.log_likelihood
            estimate = replace(found, converged=shortfall < 0.01)
        elif len(record.rows) != estimate.observations:
            estimate = least_squares(record, form)
        return _with_gamma_error(record, estimate)

    def build(self, estimate: Estimate, mean: float, scale: float, **common: Any) -> ExpAR:
        phi, *pi = (estimate.weights * _units(estimate.form, scale)).reshape(
            -1, estimate.form.order
        )
        rows = np.array(pi) if self.degree else pi[0]
        return ExpAR(phi=phi, pi=rows, gamma=estimate.gamma / scale / scale, mean=mean, **common)

    def parameters(self, estimate: Estimate, mean: float, scale: float) -> dict[str, Any]:
        form, units = estimate.form, _units(estimate.form, scale)
        values, errors = estimate.weights * units, estimate.errors_of(np.eye(form.size)) * units
        pairs = zip(values.tolist(), errors.tolist(), strict=True)
        gamma = estimate.gamma / scale / scale
        named = dict(zip(coefficient_names(form), pairs, strict=True))
        return named | {"gamma": (gamma, gamma * estimate.stderr[0])}

    def notes(self, estimate: Estimate) -> tuple[str, ...]:
        if estimate.gamma < 1.01 * GAMMAS[0]:
            return (
                "gamma is at the low end of its range, where the model is a cubic polynomial: "
                "only phi + pi and pi·gamma have a meaning.",
            )
        return ()


def expar_form(order: int, degree: int) -> Form:
    """The lags, then the gated lags times each power of x(t−1) up to ``degree``."""
    return Form(EXPAR, order, order * (degree + 2), np.empty((0, 0)))


def coefficient_names(form: Form) -> list[str]:
    """phi_i, pi_i, and in the extended form pi_i_k for the power k."""
    patterns = ["phi_{}", "pi_{}", *(f"pi_{{}}_{k}" for k in range(1, form.size // form.order - 1))]
    return [pattern.format(lag) for pattern in patterns for lag in range(1, form.order + 1)]


def least_squares(record: Record, form: Form) -> Estimate:
    """The estimate at the bottom of the profile."""
    return regress(record, form, Profile(record, form).minimum())


def _units(form: Form, scale: float) -> Array:
    return np.array([scale ** -max(k // form.order - 1, 0) for k in range(form.size)])


def _with_gamma_error(record: Record, estimate: Estimate) -> Estimate:
    """Gauss–Newton standard errors that allow for the uncertainty of gamma."""
    form, order, weights = estimate.form, estimate.form.order, estimate.weights
    shared, length = np.zeros(form.size), 0.0
    for block in record.blocks(form.size):
        columns = terms(form, block.past(order), estimate.gamma)
        slope = -estimate.gamma * columns[0] ** 2 * (weights[order:] @ columns[order:])
        shared, length = shared + columns @ slope, length + slope @ slope
    variance = estimate.process / (1 - len(estimate.coordinates) / estimate.observations)
    pull = shared @ estimate.span / variance
    information = max(float(length / variance - pull @ pull), 1e-12 * length / variance, 1e-12)
    spread = estimate.spread + np.outer(pull, pull) / information
    return replace(estimate, spread=spread, stderr=(information**-0.5, *estimate.stderr[1:]))
