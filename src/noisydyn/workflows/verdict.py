"""Which kind of dynamics: finding a recording's place in Timmer's table."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import check_samples, standardize
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.core.words import plural_unit
from noisydyn.linear import fit_damped_sinusoids
from noisydyn.report.content import p_value
from noisydyn.stats import Linearity, linearity, stationarity, welch, whiteness
from noisydyn.stats.lines import steady_lines, without_trend
from noisydyn.workflows import families
from noisydyn.workflows.kinds import Verdict

_MOST_SAMPLES = 4096
_PER_CYCLE = 12  # samples that a long record is thinned down to, at the most
_NONLINEAR, _WHITE = 0.0201, 0.005  # levels
_SIGNS = {
    "nonlinear prediction": "a cubic predicts them better than a linear model does",
    "time asymmetry": "they look different when time is reversed",
    "steady amplitude": "their amplitude fades less often",
}
_FREE_DECAY = (
    "The amplitude changes as that of a free linear system does: damped sinusoids leave nothing "
    "that can be told from white noise, and fit better than a model with dynamical noise."
)


def judge(signal: Signal, *, seed: int = 0) -> Verdict:
    """Place a signal in the table, or say why that can't be done. The cost is bounded."""
    found: dict[str, Any] = {"kind": "undecided"}
    said: list[str] = []
    try:
        check_samples(signal.values, linearity.FEWEST_SAMPLES)
        steady, changed = _steady_stretch(signal, seed, said)
        found |= changed
        if _rings_down(signal):
            return Verdict(kind="linear_deterministic", evidence=(_FREE_DECAY,))
        found |= _classify(_excerpt(steady, said), not changed, seed, said)
    except InputError as error:
        said.append(f"The tests of the kind of dynamics can't be run. {error}")
    return Verdict(**found, evidence=tuple(said))


def _steady_stretch(signal: Signal, seed: int, said: list[str]) -> tuple[Signal, dict[str, Any]]:
    """The longest stretch without a change, and what the verdict has to say of any changes."""
    if count_valid(signal.values) < stationarity.FEWEST_SAMPLES:
        said.append("The record is too short for a test of stationarity.")
        return signal, {}
    changes, figure = stationarity.stationarity_test(signal, seed=seed)
    if not changes:
        said.append("The amplitude and the spectrum are consistent with a stationary process.")
        return signal, {}
    times = tuple(signal.start + each / signal.rate for each in changes)
    said.append(
        f"The {figure} changes, near {', '.join(f'{time:.4g}' for time in times)}"
        f"{_unit(signal)}. That is not nonlinearity, but the estimates for the whole recording "
        "are averages over unlike stretches."
    )
    first, last = max(pairwise([0, *changes, len(signal)]), key=lambda span: span[1] - span[0])
    margin = len(signal) // 32  # a change is placed no better than this
    window = float(f"{signal.duration / 10:.1g}")
    advice = f"nd.track(signal, nd.analyze, window={window:g}), or noisydyn track"
    stretch = signal[first + margin * (first > 0) : last - margin * (last < len(signal))]
    return stretch, {"stationary": False, "change_points": times, "advice": advice}


def _rings_down(signal: Signal) -> bool:
    try:
        return families.is_free_decay(_excerpt(signal, [], from_start=True))
    except InputError:  # the start is mostly gaps, but another stretch may serve
        return False


def _excerpt(signal: Signal, said: list[str], from_start: bool = False) -> Signal:
    """The most complete part of a bounded length, thinned if it would hold few cycles."""
    step = _thinning(signal.values)
    missing = np.isnan(signal.values[::step])
    length = min(_MOST_SAMPLES, len(missing))
    first = int(missing.argmin()) if from_start else _fullest(missing, length)
    valid = first + np.flatnonzero(~missing[first : first + length])
    check_samples(signal.values[::step][valid], linearity.FEWEST_SAMPLES)
    excerpt = signal[valid[0] * step : valid[-1] * step + 1 : step]
    if 2 * len(valid) < len(excerpt):
        raise InputError("Over half of the samples are missing. Give a stretch with fewer gaps.")
    end, thinned = excerpt.start + excerpt.duration, f", one in {step}," if step > 1 else ""
    said.append(
        f"The tests use {len(valid):,} samples{thinned} from {excerpt.start:.5g} to {end:.5g}"
        f"{_unit(signal)}."
    )
    return excerpt


def _thinning(values: Array) -> int:
    """The step that leaves a dozen samples in a cycle of the fastest strong rhythm."""
    if len(values) < 2 * _MOST_SAMPLES:
        return 1
    first = int(np.isnan(values).argmin())
    head = values[first : first + 16 * _MOST_SAMPLES]
    fastest = _fastest(head) if np.nanmin(head) < np.nanmax(head) else 0.5
    return max(min(len(values) // _MOST_SAMPLES, int(1 / (_PER_CYCLE * fastest))), 1)


def _fastest(values: Array) -> float:
    """The highest frequency, per sample, whose octave has much of the power above the floor."""
    frequencies, density = welch(standardize(values)[0])
    weight = frequencies * (density - 3 * np.median(density)).clip(0)
    return float(frequencies[weight >= weight.max() / 4][-1])


def _fullest(missing: np.ndarray, length: int) -> int:
    """The start of the stretch with the fewest gaps, nearest to the middle."""
    starts = np.unique(np.linspace(0, len(missing) - length, 257).astype(int)).tolist()
    middle = starts[-1] / 2
    return int(min(starts, key=lambda at: (missing[at : at + length].sum(), abs(at - middle))))


def _classify(signal: Signal, stationary: bool, seed: int, said: list[str]) -> dict[str, Any]:
    """The kind of an excerpt, with the tests behind it."""
    values, mean, scale = standardize(signal.values)
    lines, sinusoids, rest = _separate(signal.replace(values=values), said)
    if np.nanstd(rest) < 1e-6:
        said.append("Nothing else remains.")
        return {"kind": "linear_deterministic"}
    tests, white = linearity.linearity_test(rest, seed=seed), whiteness(rest).p
    nonlinear = tests.p <= _NONLINEAR
    if white > _WHITE:
        what = "What remains" if lines else "The spectrum"
        said.append(f"{what} is consistent with white noise ({p_value(white)}).")
    said.append(_linearity_sentence(tests))
    estimators = families.LINEAR | families.MAPS | (families.RIVAL if nonlinear else {})
    kind = "white_noise" if white > _WHITE else "linear_stochastic"
    if lines and white > _WHITE and not nonlinear:
        kind, rest = "linear_deterministic", rest + sinusoids
        estimators = families.LINEAR | {"sinusoids": partial(fit_damped_sinusoids, count=lines)}
    signal = signal.replace(values=mean + scale * rest)
    held = families.contest(signal, estimators)
    said += families.ranking(held, nonlinear)
    if nonlinear:
        kind, reason = families.noise_source(signal, held, 1 / _fastest(rest), seed)
        if not stationary and _may_be_drift(rest, tests, seed):
            kind, reason = "undecided", "This stretch changes too, which could explain that."
        said.append(reason)
    found = {"kind": kind, "linearity": tests, "comparison": held.scores}
    if nonlinear and stationary and held.scores and held.scores[0].model == families.EXPAR:
        found["advice"] = "nd.fit_expar(signal)"
    return found


def _separate(signal: Signal, said: list[str]) -> tuple[int, Array, Array]:
    """The number of steady sinusoids, their sum, and what they and the trend leave."""
    values = signal.values
    lines, rest = steady_lines(values)
    if (level := without_trend(rest)) is not rest:
        said.append("A slow trend is set apart.")
        values = values - rest + level
        lines, rest = steady_lines(values)
    sinusoids = values - rest
    if len(lines):
        said.append(_lines_sentence(np.sort(lines) * signal.rate, signal))
        rest = without_trend(rest)  # the sinusoids may have hidden some of it
    return len(lines), sinusoids, rest


def _may_be_drift(values: Array, tests: Linearity, seed: int) -> bool:
    """A drifting amplitude or frequency can fail the other tests, but is the same in reverse."""
    if "time asymmetry" in _failed(tests) or len(values) < 2 * stationarity.FEWEST_SAMPLES:
        return False
    return not stationarity.stationarity_test(values, seed=seed).stationary


def _failed(tests: Linearity) -> list[str]:
    return [test.name for test in tests.tests if len(tests.tests) * test.p <= _NONLINEAR]


def _unit(signal: Signal) -> str:
    return " s" if signal.time_unit == "s" else f" ({plural_unit(signal.time_unit)})"


def _lines_sentence(frequencies: Array, signal: Signal) -> str:
    listed = ", ".join(f"{each:.4g}" for each in frequencies)
    said = f"Sinusoids of constant amplitude and phase are set apart, at {listed} "
    said += f"{signal.frequency_unit}."
    multiples = np.round(frequencies / frequencies[0]) * frequencies[0]
    if len(frequencies) > 1 and np.abs(frequencies - multiples).max() * signal.duration < 0.25:
        said += " They are harmonics, as a limit cycle without dynamical noise would give too."
    return said


def _linearity_sentence(tests: Linearity) -> str:
    count = len(tests.tests[0].simulated)
    if tests.p > _NONLINEAR:
        return (
            f"Against {count} surrogates, the data are consistent with a linear Gaussian process, "
            f"perhaps seen through a monotone distortion ({p_value(tests.p)})."
        )
    signs = [_SIGNS[name] for name in _failed(tests)]
    return f"The data stand out from all {count} surrogates (p ≤ 0.02): {'; '.join(signs)}."
