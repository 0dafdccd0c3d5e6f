"""The oscillators and relaxators that a linear model is made of."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from noisydyn.core.gaussian import Z95
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored, plain
from noisydyn.core.words import plural_unit
from noisydyn.report.content import Table, cell, with_error

FIGURES = ("frequency", "relaxation_time", "rms")
_HIGHEST_HARMONIC = 12


@dataclass(frozen=True, kw_only=True)
class Mode(Stored):
    """A damped oscillator or, with frequency 0, a relaxator. Times are in the clock's unit."""

    frequency: float  # of the pole
    relaxation_time: float
    rms: float  # in the data's unit; of several channels, the root of their summed variances
    frequency_stderr: float = math.nan
    relaxation_time_stderr: float = math.nan
    rms_stderr: float = math.nan
    wandering: bool = False  # a wandering frequency, not damping, could explain the peak's width
    harmonic_of: float | None = None  # the fundamental's frequency
    direction: tuple[float, ...] | None = None  # the channels' loadings, of unit norm
    alternating: bool = False  # a relaxator with a negative pole: it changes sign at each sample

    @property
    def period(self) -> float:
        """The length of a cycle; infinite for a relaxator."""
        return 1 / self.frequency if self.frequency else math.inf

    @property
    def period_stderr(self) -> float:
        """The period's standard error."""
        return self.frequency_stderr * self.period**2 if self.frequency else math.nan

    @property
    def sharp(self) -> bool:
        """Timmer's rule for a significant oscillator: it outlasts its period."""
        return bool(self.relaxation_time > self.period)

    @property
    def damping(self) -> float:
        """Friction per unit mass: d in x'' + d·x' + k·x = force. NaN for a relaxator."""
        return 2 / self.relaxation_time if self.frequency else math.nan

    @property
    def stiffness(self) -> float:
        """Stiffness per unit mass: k in x'' + d·x' + k·x = force."""
        return (2 * math.pi * self.frequency) ** 2 + (self.damping / 2) ** 2

    @property
    def natural_frequency(self) -> float:
        """The frequency that the oscillator would have without damping."""
        return math.sqrt(self.stiffness) / (2 * math.pi)

    @property
    def damping_ratio(self) -> float:
        """The damping as a share of the critical one."""
        return self.damping / (2 * math.sqrt(self.stiffness))

    @property
    def relaxation_interval(self) -> tuple[float, float]:
        """The relaxation time's 95% interval. It has no upper end if the record is too short.

        A decay rate's variance grows with the rate, so the interval is symmetric in its root.
        """
        time = self.relaxation_time
        if not 0 < time < math.inf:
            return math.nan, time
        reach = Z95 * self.relaxation_time_stderr / time
        low = time / (1 + reach + reach * min(reach, 2) / 4)
        return low, math.inf if reach >= 1 else time / (1 - reach / 2) ** 2

    def to_dict(self) -> dict[str, Any]:
        """The fields and what follows from them, with None for what is not finite."""
        derived = ["period", "period_stderr", "relaxation_interval", "sharp", "natural_frequency"]
        derived += ["damping_ratio", "stiffness", "damping"]
        return plain(self._arguments() | {name: getattr(self, name) for name in derived})


def arrange(modes: Iterable[Mode]) -> tuple[Mode, ...]:
    """Harmonics marked, and the strongest first, except that a fundamental leads its harmonics."""
    marked: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: mode.frequency):
        bases = [base for base in marked if base.harmonic_of is None and _is_harmonic(mode, base)]
        fundamental = max(bases, key=lambda base: base.rms).frequency if bases else None
        marked.append(replace(mode, harmonic_of=fundamental))

    def rank(mode: Mode) -> tuple[float, float]:
        harmonics = [other.rms for other in marked if other.harmonic_of == mode.frequency]
        return -max([mode.rms, *harmonics]), mode.frequency

    return tuple(sorted(marked, key=rank))


def _is_harmonic(mode: Mode, base: Mode) -> bool:
    """Whether two clear peaks lie at a whole ratio, and the lower one is no mere speck."""
    half_width = 1 / (2 * math.pi * mode.relaxation_time)
    if not base.sharp or base.rms < 0.2 * mode.rms or half_width > 0.35 * base.frequency:
        return False
    ratio = round(mode.frequency / base.frequency)
    base_width = 1 / (2 * math.pi * base.relaxation_time)
    if half_width < 0.1 * base_width and not math.isinf(base.relaxation_interval[1]):
        return False  # a harmonic is no steadier than its fundamental
    error = math.hypot(mode.frequency_stderr, ratio * base.frequency_stderr)
    drift = 0.03 if base.wandering or mode.wandering else 0.01
    reach = max(drift * mode.frequency, half_width, 0 if math.isnan(error) else 3 * error)
    miss = abs(mode.frequency - ratio * base.frequency)
    reach = min(reach, (0.06 + 6 * drift) * base.frequency)
    return 2 <= ratio <= _HIGHEST_HARMONIC and miss <= reach


def mode_headline(modes: Sequence[Mode]) -> dict[str, float]:
    """The first mode's figures and their standard errors; NaN if there is no mode."""
    names = [name + suffix for name in FIGURES for suffix in ("", "_stderr")]
    return {name: getattr(modes[0], name) if modes else math.nan for name in names}


def mode_parameters(modes: Sequence[Mode]) -> tuple[dict[str, float], dict[str, float]]:
    """The modes' figures as a fit's ``params`` and ``stderr``: frequency_1, rms_2 and so on."""
    keys = [(f"{name}_{i + 1}", mode, name) for i, mode in enumerate(modes) for name in FIGURES]
    return (
        {key: getattr(mode, name) for key, mode, name in keys},
        {key: getattr(mode, f"{name}_stderr") for key, mode, name in keys},
    )


def mode_table(modes: Sequence[Mode], signal: Signal) -> Table:
    """The modes for a report, in the signal's units."""
    time, unit = signal.time_unit, f" ({signal.unit})" if signal.unit else ""
    columns = ["mode", f"frequency ({signal.frequency_unit})", f"period ({time})", f"RMS{unit}"]
    columns += [f"relaxation time ({time})", "its 95% interval", "damping ratio"]
    rows: list[list[Any]] = [
        [
            _kind(mode),
            with_error(mode.frequency, mode.frequency_stderr) if mode.frequency else None,
            mode.period if mode.frequency else None,
            with_error(mode.rms, mode.rms_stderr),
            mode.relaxation_time,
            _interval(mode),
            mode.damping_ratio,
        ]
        for mode in modes
    ]
    if any(mode.direction for mode in modes):
        columns.append("direction")
        for row, mode in zip(rows, modes, strict=True):
            row.append(" ".join(f"{loading:+.2f}" for loading in mode.direction or ()))
    return Table(columns, rows)


def describe(mode: Mode, signal: Signal) -> str:
    """The mode in one sentence, in the signal's units."""
    time = plural_unit(signal.time_unit)
    what = "A relaxator"
    if mode.frequency:
        what = f"{'An' if mode.sharp else 'A broad'} oscillation at "
        what += f"{with_error(mode.frequency, mode.frequency_stderr)} {signal.frequency_unit}"
        if time != "s":
            what += f" (period {with_error(mode.period, mode.period_stderr)} {time})"
    low, high = mode.relaxation_interval
    if math.isnan(low):
        lasting = f"{mode.relaxation_time:.3g} {time}"
    elif high == math.inf:
        lasting = f"at least {_rounded(low)} {time}"
    else:
        lasting = f"{_rounded(mode.relaxation_time)} {time} (95%: {_interval(mode)})"
    amplitude = f"{with_error(mode.rms, mode.rms_stderr)} {signal.unit}".strip()
    doubt = ", which may reflect a wandering frequency and not damping" if mode.wandering else ""
    return f"{what} has an RMS amplitude of {amplitude} and a relaxation time of {lasting}{doubt}."


def _kind(mode: Mode) -> str:
    if not mode.frequency:
        return "alternating relaxator" if mode.alternating else "relaxator"
    kind = "oscillator" if mode.sharp else "broad oscillator"
    if mode.harmonic_of is not None:
        kind = f"harmonic of {mode.harmonic_of:.3g}"
    return f"{kind}, wandering" if mode.wandering else kind


def _interval(mode: Mode) -> str | None:
    low, high = mode.relaxation_interval
    if math.isnan(low):
        return None
    return f"above {_rounded(low)}" if high == math.inf else f"{_rounded(low)} to {_rounded(high)}"


def _rounded(value: float) -> str:
    return cell(float(f"{value:.3g}")).removesuffix(".0")
