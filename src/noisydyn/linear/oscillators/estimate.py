"""``fit_oscillators``: from the chosen mixture to modes with their errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from noisydyn.core.door import as_channels, check_samples, stack_channels
from noisydyn.core.errors import check_count, check_seed
from noisydyn.core.types import Array, Data
from noisydyn.fitting.errors import covariance, propagate
from noisydyn.fitting.optimize import Optimum, maximize, prediction_score
from noisydyn.linear.modes import Mode, arrange, mode_parameters
from noisydyn.linear.oscillators import peaks
from noisydyn.linear.oscillators.fit import OscillatorFit
from noisydyn.linear.oscillators.mixture import (
    HIGH_PASS,
    LOW_PASS,
    OSCILLATOR,
    PARAMETER_COUNTS,
    RELAXATOR,
    Mixture,
)
from noisydyn.linear.oscillators.realization import channel_shapes, realize
from noisydyn.linear.oscillators.record import Record, prepare
from noisydyn.linear.oscillators.search import MAX_COMPONENTS, force_oscillator, search
from noisydyn.linear.oscillators.whittle import Bins, binned
from noisydyn.linear.wander import is_wandering
from noisydyn.stats.spectra import check_band, noise_floor

SHORTEST = 20  # valid samples
_FINE = 0.06
_TOLERANCE = 0.01  # log-likelihood left to gain: a seventh of a standard error
_RANGE = [0.05, 0.25, 0.25, 4.0]  # the information in each parameter's limits alone
_EXACT_BUDGET = 2e7  # samples × parameters × states², above which Whittle's fit stands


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
    rate, columns = signals[0].rate, stack_channels(signals)
    count = None if count is None else check_count("count", count, 0, MAX_COMPONENTS - 1)
    band = None if band is None else check_band(band, rate)
    low, high = 2 * np.pi / rate * np.array(band or (0, rate))
    record = prepare(signals, check_seed(seed))
    solution, groups = _solve(record, count, (low, high))
    solution = _exact(solution, rate)
    mixture, bins = solution.mixture, solution.bins
    shapes = channel_shapes(record, bins, mixture)
    errors = covariance(solution.optimum.information + np.diag(np.tile(_RANGE, len(mixture.kinds))))
    slow = [i for i in mixture.find(RELAXATOR, OSCILLATOR) if peaks.is_trend(bins, mixture, i)]
    groups += [[i] for i in mixture.find(RELAXATOR) if i not in slow and not low]
    modes = [_mode(solution, group, errors, shapes, rate) for group in groups]
    modes = [replace(m, wandering=m.wandering or is_wandering(columns, m, rate)) for m in modes]
    inside = [m for m in arrange(modes) if low <= 2 * np.pi * m.frequency / rate <= high]
    surplus = [] if count is None else [mode for mode in inside if mode.frequency][count:]
    kept = tuple(mode for mode in inside if mode not in surplus)
    noise, noise_error = _noise(solution, errors)
    params, stderr = mode_parameters([mode for mode in kept if mode.frequency])
    unit = realize(mixture, shapes)
    wander = peaks.variances(bins, mixture, bins.power)[slow].sum() * record.scale**2
    return OscillatorFit(
        model=replace(
            unit,
            C=unit.C * record.scale,
            R=unit.R * record.scale**2,
            fs=rate,
            mean=record.means,
            estimated_modes=kept,
        ),
        signals=tuple(signals),
        method="exact" if solution.exact else "whittle",
        params=params | {"noise_std": noise},
        stderr=stderr | {"noise_std": noise_error},
        parameter_count=int(PARAMETER_COUNTS[mixture.kinds].sum()) + 4 * solution.exact,
        converged=solution.optimum.converged,
        notes=() if solution.optimum.converged else (_STALLED,),
        options={"count": count, "band": band, "seed": seed},
        order=unit.order,
        component_kinds=mixture.kinds,
        component_parameters=mixture.rows,
        mains=tuple(
            Mode(frequency=hum.frequency, relaxation_time=np.inf, rms=record.scale * hum.rms)
            for hum in record.ordinates.mains
        ),
        trend=float(np.sqrt(record.trend_rms**2 + wander)),
    )


_STALLED = "The search stalled before an optimum. Try a shorter stretch in which nothing changes."


def _solve(
    record: Record, count: int | None, band: tuple[float, float]
) -> tuple[_Solution, list[list[int]]]:
    """The final fit and its rhythms, with more oscillators if ``count`` asks for them."""

    def inside(index: int) -> bool:
        return bool(band[0] <= solution.mixture.rows[index, 2] <= band[1])

    solution = _polished(record, search(record.ordinates))
    groups = peaks.rhythms(solution.bins, solution.mixture)
    for _ in range((count or 0) - sum(inside(group[0]) for group in groups)):
        used = {index for group in groups for index in group}
        spare = [i for i in solution.mixture.find(OSCILLATOR) if inside(i) and i not in used]
        if not spare:
            spare = [len(solution.mixture.kinds)]
            solution = _polished(record, force_oscillator(record.ordinates, solution.mixture, band))
        strength = peaks.variances(solution.bins, solution.mixture)
        groups.append([max(spare, key=lambda index: strength[index])])
    return solution, groups


def _polished(record: Record, mixture: Mixture) -> _Solution:
    """Twice, since the bins follow the peaks."""
    for _ in range(2):
        bins = binned(record.ordinates, mixture, _FINE)
        mixture, optimum = bins.fit(mixture, 200, _TOLERANCE)
    return _Solution(record, bins, mixture, optimum)


def _exact(solution: _Solution, fs: float) -> _Solution:
    """With gaps, go on to the Kalman filter's likelihood wherever the model is the whole story."""
    record, mixture, data = solution.record, solution.mixture, solution.record.ordinates
    channels, samples = record.values.shape
    cost = samples * mixture.rows.size * (2 * len(mixture.kinds) - 2) ** 2
    filtered = data.cut_below or data.cut_above or data.notched or mixture.find(LOW_PASS, HIGH_PASS)
    if record.filled is record.values or channels > 1 or cost > _EXACT_BUDGET or filtered:
        return solution
    values = (record.values - record.hum(fs))[0]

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


def _mode(solution: _Solution, group: list[int], errors: Array, shapes: Array, fs: float) -> Mode:
    """The amplitude is the share of the measured power, which holds for a peak of any shape."""
    bins, mixture = solution.bins, solution.mixture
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
