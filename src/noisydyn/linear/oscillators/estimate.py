"""``fit_oscillators``: from the chosen mixture to modes with their errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.door import as_channels, check_samples, stack_channels
from noisydyn.core.errors import check_count, check_seed
from noisydyn.core.types import Array, Data
from noisydyn.fitting.errors import covariance, propagate
from noisydyn.fitting.optimize import Optimum, maximize, prediction_score
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode, mode_parameters
from noisydyn.linear.oscillators import peaks
from noisydyn.linear.oscillators.channels import channel_shapes, scatter
from noisydyn.linear.oscillators.fit import OscillatorFit
from noisydyn.linear.oscillators.mixture import (
    HIGH_PASS,
    LOW_PASS,
    OSCILLATOR,
    PARAMETER_COUNTS,
    RELAXATOR,
    Mixture,
)
from noisydyn.linear.oscillators.realization import realize
from noisydyn.linear.oscillators.record import Record, prepare
from noisydyn.linear.oscillators.search import MAX_COMPONENTS, force_oscillator, search
from noisydyn.linear.oscillators.whittle import Bins, binned
from noisydyn.linear.wander import mark_wandering
from noisydyn.stats.spectra import check_band, noise_floor

SHORTEST = 20  # valid samples
_FINE = 0.06
_TOLERANCE = 0.01  # log-likelihood left to gain: a seventh of a standard error
_RANGE = [0.05, 0.25, 0.25, 4.0]  # the information in each parameter's limits alone
_EXACT_BUDGET = 2e7  # samples × parameters × states², above which Whittle's fit stands
_STALLED = "The search stalled before an optimum. Try a shorter stretch in which nothing changes."


class _Solution(NamedTuple):
    """The fitted mixture of a record, in standardised units."""

    record: Record
    bins: Bins
    mixture: Mixture
    optimum: Optimum
    exact: bool = False


def fit_oscillators(
    y: Data,
    count: int | None = None,
    band: Data = None,
    *,
    fs: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> OscillatorFit:
    """Fit oscillators and relaxators over a noise floor, in spite of trend, mains and filters.

    Parameters
    ----------
    y
        One channel, or several channels of one sensor, which then share their modes.
    count
        How many oscillations to report, up to 15. By default, all that the data support.
    band
        Report only the oscillations between these two frequencies. The rest of the spectrum is
        still fitted, so that it can't distort them.
    fs, dt
        The sampling rate or step of a plain array.
    seed
        For the draws that fill gaps before the periodogram is taken.
    """
    signals = as_channels(y, fs=fs, dt=dt)
    for signal in signals:
        check_samples(signal.values, SHORTEST)
    count = None if count is None else check_count("count", count, 0, MAX_COMPONENTS - 1)
    band = None if band is None else check_band(band, signals[0].rate)
    record = prepare(signals, check_seed(seed))
    solution, groups = _solve(record, count, band or (0, record.fs))
    solution = _exact(solution)
    mixture, bins = solution.mixture, solution.bins
    shapes, errors = channel_shapes(record, bins, mixture), _covariance(solution)
    slow = [i for i in mixture.find(RELAXATOR, OSCILLATOR) if peaks.is_trend(bins, mixture, i)]
    groups += [[i] for i in mixture.find(RELAXATOR) if i not in slow]
    modes = (_mode(solution, group, errors, shapes) for group in groups)
    kept = _wanted(mark_wandering(modes, stack_channels(signals), record.fs), count, band)
    noise, noise_error = _noise(solution, errors)
    params, stderr = mode_parameters([mode for mode in kept if mode.frequency])
    model = _in_units(realize(mixture, shapes), record, kept)
    wander = peaks.variances(bins, mixture, bins.power)[slow].sum() * record.scale**2
    return OscillatorFit(
        model=model,
        signals=tuple(signals),
        method="exact" if solution.exact else "whittle",
        params=params | {"noise_std": noise},
        stderr=stderr | {"noise_std": noise_error},
        parameter_count=int(PARAMETER_COUNTS[mixture.kinds].sum()) + 4 * solution.exact,
        converged=solution.optimum.converged,
        notes=() if solution.optimum.converged else (_STALLED,),
        options={"count": count, "band": band, "seed": seed},
        order=model.order,
        component_kinds=mixture.kinds,
        component_parameters=mixture.rows,
        mains=tuple(
            Mode(frequency=hum.frequency, relaxation_time=np.inf, rms=record.scale * hum.rms)
            for hum in record.ordinates.mains
        ),
        trend=float(np.sqrt(record.trend_rms**2 + wander)),
    )._remember(_record=record)


def _wanted(
    modes: tuple[Mode, ...], count: int | None, band: tuple[float, float] | None
) -> tuple[Mode, ...]:
    """The modes in the band, with at most ``count`` oscillations."""
    inside = [mode for mode in modes if not band or band[0] <= mode.frequency <= band[1]]
    surplus = [] if count is None else [mode for mode in inside if mode.frequency][count:]
    return tuple(mode for mode in inside if mode not in surplus)


def _in_units(model: StateSpace, record: Record, modes: tuple[Mode, ...]) -> StateSpace:
    C, R = model.C * record.scale, model.R * record.scale**2
    return replace(model, C=C, R=R, fs=record.fs, mean=record.means, estimated_modes=modes)


def _solve(
    record: Record, count: int | None, band: tuple[float, float]
) -> tuple[_Solution, list[list[int]]]:
    """The final fit and its rhythms, with more oscillators if ``count`` asks for them."""
    low, high = (2 * np.pi * edge / record.fs for edge in band)

    def inside(index: int) -> bool:
        return bool(low <= solution.mixture.rows[index, 2] <= high)

    solution = _polished(record, search(record.ordinates))
    groups = peaks.rhythms(solution.bins, solution.mixture)
    for _ in range((count or 0) - sum(inside(group[0]) for group in groups)):
        used = {index for group in groups for index in group}
        spare = [i for i in solution.mixture.find(OSCILLATOR) if inside(i) and i not in used]
        if not spare:
            spare = [len(solution.mixture.kinds)]
            forced = force_oscillator(record.ordinates, solution.mixture, (low, high))
            solution = _polished(record, forced)
        strength = peaks.variances(solution.bins, solution.mixture)
        groups.append([max(spare, key=lambda index: strength[index])])
    return solution, groups


def _polished(record: Record, mixture: Mixture) -> _Solution:
    """Twice, since the bins follow the peaks."""
    for _ in range(2):
        bins = binned(record.ordinates, mixture, _FINE)
        mixture, optimum = bins.fit(mixture, 200, _TOLERANCE)
    return _Solution(record, bins, mixture, optimum)


def _exact(solution: _Solution) -> _Solution:
    """With gaps, go on to the Kalman filter's likelihood wherever the model is the whole story."""
    record, mixture, data = solution.record, solution.mixture, solution.record.ordinates
    channels, samples = record.values.shape
    cost = samples * mixture.rows.size * (2 * len(mixture.kinds) - 2) ** 2
    filtered = data.cut_below or data.cut_above or data.notched or mixture.find(LOW_PASS, HIGH_PASS)
    values = record.values[0]
    if channels > 1 or cost > _EXACT_BUDGET or filtered or data.mains or not np.isnan(values).any():
        return solution

    def predict(x: Array) -> tuple[Array, Array]:
        return realize(mixture.moved(x)).prediction_errors(values)

    lower, upper = mixture.bounds(len(values))
    start = mixture.rows.ravel()
    optimum = maximize(
        lambda x: prediction_score(predict, x),
        start,
        lower=lower,
        upper=upper,
        iterations=30,
        tolerance=_TOLERANCE,
    )
    if not optimum.converged:
        return solution
    fitted = mixture.moved(optimum.x)
    return _Solution(record, binned(data, fitted, _FINE), fitted, optimum, exact=True)


def _covariance(solution: _Solution) -> Array:
    """Of the mixture's parameters. Several channels scatter less than the likelihood assumes."""
    record, bins, mixture, optimum, _ = solution
    limits = np.diag(np.tile(_RANGE, len(mixture.kinds)))
    errors = covariance(optimum.information + limits)
    if len(record.values) == 1:
        return errors
    information = bins._replace(counts=bins.counts * scatter(record, bins)).score(mixture)[2]
    return errors @ (information + limits) @ errors


def _mode(solution: _Solution, group: list[int], errors: Array, shapes: Array) -> Mode:
    """The amplitude is the share of the measured power, which holds for a peak of any shape."""
    bins, mixture, fs = solution.bins, solution.mixture, solution.record.fs
    members = group + mixture.find(LOW_PASS, HIGH_PASS)
    own = Mixture(mixture.kinds[members], mixture.rows[members])
    measured = peaks.variances(bins, mixture, bins.power)[group]
    correction = measured / peaks.variances(bins, own)[: len(group)]

    def figures(x: Array) -> Array:
        weights = correction * peaks.variances(bins, own.moved(x))[: len(group)]
        return peaks.reading(own.moved(x).rows[: len(group)], weights)

    places = (4 * np.array(members)[:, None] + np.arange(4)).ravel()
    omega, log_time, log_rms = figures(own.rows.ravel())
    spread = propagate(figures, own.rows.ravel(), errors[np.ix_(places, places)])
    if np.exp(log_time) > bins.data.samples / 3:  # the record can't tell this from no damping
        spread[1] = max(spread[1], 0.6)
    time, rms = float(np.exp(log_time) / fs), float(np.exp(log_rms) * solution.record.scale)
    axis = np.linalg.eigh(np.tensordot(measured, shapes[group], 1))[1][:, -1]
    axis *= np.sign(axis[np.argmax(np.abs(axis))])
    return Mode(
        frequency=float(omega * fs / (2 * np.pi)),
        frequency_stderr=float(spread[0] * fs / (2 * np.pi)) if omega else 0.0,
        relaxation_time=time,
        relaxation_time_stderr=float(time * spread[1]),
        rms=rms,
        rms_stderr=float(rms * spread[2]),
        wandering=len(group) > 1,
        direction=tuple(axis.tolist()) if len(axis) > 1 else None,
    )


def _noise(solution: _Solution, errors: Array) -> tuple[float, float]:
    """The white floor with its error; NaN where a filter or the dynamics hide it."""
    record, mixture, top = solution.record, solution.mixture, solution.bins.omega[-1:] * 0.9
    if record.ordinates.cut_above:
        return np.nan, np.nan
    if not mixture.find(LOW_PASS) and mixture.parts(top)[0, 0] > 0.1 * mixture.density(top)[0]:
        level = record.scale * np.exp(mixture.rows[0, 0] / 2)
        return level, level * np.sqrt(errors[0, 0]) / 2
    level = record.scale * np.linalg.norm([noise_floor(row).std for row in record.filled])
    return level, level * 1.5 / np.sqrt(record.ordinates.samples * record.ordinates.worth)
