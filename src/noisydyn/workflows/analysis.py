"""The main job: what oscillates in a recording, how sure that is, and whether the model fits."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.door import as_channels, check_samples, stack_channels
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored, plain
from noisydyn.core.types import Data
from noisydyn.io import clean, read, skip_reason
from noisydyn.linear import Mode, fit_ar
from noisydyn.linear.modes import mode_table
from noisydyn.linear.oscillators import OscillatorFit, fit_oscillators
from noisydyn.linear.oscillators.estimate import SHORTEST
from noisydyn.report.content import Article, Section, cell
from noisydyn.report.result import Reportable
from noisydyn.workflows.verdict import Verdict, judge

_PER_SAMPLE = "The data have no clock, so results are per sample. Give fs to get Hz and seconds."


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Stored, Reportable):
    """What ``analyze`` found. The verdict is worked out on first use."""

    fit: OscillatorFit
    skipped: tuple[str, ...] = ()  # a sentence for each channel that was left out
    saved_verdict: Verdict | None = None

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The channels as they were analysed, with their artefacts made missing."""
        return self.fit.signals

    @property
    def name(self) -> str:
        """The channel's name, or those of the sensor's channels."""
        return ", ".join(signal.name for signal in self.signals)

    @property
    def oscillations(self) -> tuple[Mode, ...]:
        """The rhythms that the data support, strongest first; a fundamental leads its harmonics."""
        return self.fit.oscillations

    @property
    def mains(self) -> tuple[Mode, ...]:
        """The lines of mains hum."""
        return self.fit.mains

    @property
    def trend(self) -> float:
        """The RMS of the baseline wander."""
        return self.fit.trend

    @property
    def noise_std(self) -> float:
        """The white observation noise; NaN where it is not measurable, as after a filter."""
        return self.fit.noise_std

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio in amplitude; NaN where the noise is not measurable."""
        return self.fit.snr

    @property
    def converged(self) -> bool:
        """Whether the fit ended at a checked optimum."""
        return self.fit.converged

    @property
    def diagnostics(self) -> Mapping[str, float]:
        """p-values of the fit's adequacy checks."""
        return self.fit.diagnostics

    @property
    def band_rms(self) -> float:
        """The RMS in the band that was asked for, rhythm or not; NaN without a band."""
        return self.fit.band_rms

    @cached_property
    def verdict(self) -> Verdict:
        """Which kind of dynamics this is, with the evidence."""
        return self.saved_verdict or judge(self._main_axis, seed=self.fit.options["seed"])

    @property
    def headline(self) -> dict[str, float]:
        """The figures that a row of ``track`` or ``batch`` holds."""
        return self.fit.headline | {"band_rms": self.band_rms, "noise_std": self.noise_std}

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for what is not finite."""
        signal, fitted = self.fit.signal, self.fit.to_dict()
        about = {"name": self.name, "fs": signal.fs, "samples": len(signal), "unit": signal.unit}
        names = ["time_unit", "oscillations", "mains", "trend", "noise_std", "snr", "converged"]
        found = {name: fitted[name] for name in [*names, "diagnostics"]}
        band = {"band": self.fit.options["band"], "band_rms": self.band_rms}
        return plain(about | found | band | {"verdict": self.verdict, "notes": self._notes()})

    def article(self) -> Article:
        """The answer, then the modes, the data, the checks, and what ignoring noise would give."""
        fit, blind = self.fit, fit_ar(self._main_axis, 2) if self._has_runs() else None
        lead = [fit.lead(), self._band_sentence(), self.verdict.sentence]
        if not fit.converged:
            lead.insert(0, "The fit did not converge, so don't rely on it.")
        curves = {"noise-blind AR(2)": blind.model} if blind and len(self.signals) == 1 else {}
        shown = [*fit.series_panels(), fit.spectrum_panel(**curves)]
        sections = [
            fit.modes_section(),
            Section("Notes", self._notes()),
            Section("The data and the fit", panels=shown),
            fit.checks_section(),
            self.verdict.section(),
            *([self._blind_section(blind.modes)] if blind else []),
        ]
        return Article(f"Analysis of {self.name}", " ".join(filter(None, lead)), sections)

    @cached_property
    def _main_axis(self) -> Signal:
        """The data without mains; of several channels, along the first oscillation's direction."""
        if len(self.signals) == 1:
            return self.fit.without_mains[0]
        columns = stack_channels(self.fit.without_mains)
        centred = columns - np.nanmean(columns, axis=0)
        axis: Any = self.oscillations[0].direction if self.oscillations else None
        axis = axis or np.linalg.svd(np.nan_to_num(centred), full_matrices=False)[2][0]
        return self.fit.signal.replace(values=centred @ axis, name=self.name)

    def _has_runs(self) -> bool:
        """Whether the gaps leave an autoregression something to work on."""
        values = self._main_axis.values
        return count_valid(values[2:] + values[1:-1] + values[:-2]) > 10

    def _band_sentence(self) -> str:
        amplitude = f"{cell(self.band_rms)} {self.fit.signal.unit}".strip()
        return f"The band's whole RMS is {amplitude}." if self.fit.options["band"] else ""

    def _blind_section(self, modes: tuple[Mode, ...]) -> Section:
        kinds = "one oscillator" if any(mode.frequency for mode in modes) else "no oscillation"
        said = (
            f"An autoregression of order 2, which ignores observation noise, finds {kinds}. "
            "Noise shortens its relaxation times, and can turn an oscillator into two relaxators."
        )
        table = mode_table(modes, self.fit.signal)
        return Section("What a noise-blind fit would have said", [said], [table])

    def _notes(self) -> list[str]:
        notes = [*self.fit.notes, *(note for each in self.signals for note in each.notes)]
        if self.fit.signal.time_unit == "sample" and not any("per sample" in n for n in notes):
            notes.append(_PER_SAMPLE)
        return list(dict.fromkeys([*notes, *self.skipped]))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"saved_verdict": self.verdict}

    def __repr__(self) -> str:
        return f"<Analysis of {self.name!r}: {self.fit.lead()}>"


def analyze(
    y: Data, band: Data = None, *, fs: float | None = None, dt: float | None = None, seed: int = 0
) -> Analysis:
    """Find the oscillations in a recording, and the kind of its dynamics.

    Flat and clipped stretches and electrode pops are left out first.

    Parameters
    ----------
    y
        One channel, or several channels of one sensor, which get one answer; or a file's path.
    band
        Report only the oscillations between these two frequencies, and that band's whole RMS.
    fs, dt
        The sampling rate or step of a plain array.
    seed
        For the surrogates, and for the draws that fill gaps.
    """
    if isinstance(y, os.PathLike) or (isinstance(y, str) and os.path.isfile(y)):  # noqa: PTH113
        y = read(y, fs=fs)
    recording = y if isinstance(y, Recording) else Recording(as_channels(y, fs=fs, dt=dt))
    usable, skipped = usable_channels(recording)
    signals = [recording[name] for name in usable]
    sensor = Counter(map(_sensor, signals)).most_common(1)[0][0]
    for signal in signals:
        if _sensor(signal) != sensor:
            skipped[signal.name] = "its rate or unit differs from the others'"
    kept = [clean(signal) for signal in signals if signal.name not in skipped]
    return Analysis(fit_oscillators(kept, band=band, fs=fs, dt=dt, seed=seed), say_skipped(skipped))


def usable_channels(recording: Recording) -> tuple[list[str], dict[str, str]]:
    """The channels that are worth analysing, and the reason for each that is not."""
    if len(recording) == 1:  # it was chosen, so only what can't be fitted is refused
        check_samples(recording[0].values, SHORTEST)
        return list(recording.channels), {}
    skipped = {}
    for name in recording.channels:
        try:
            signal = recording[name]
            if reason := skip_reason(signal):
                skipped[name] = reason
            else:
                check_samples(signal.values, SHORTEST)
        except InputError as error:
            skipped[name] = f"it can't be used: {error}".rstrip(".")
    if len(skipped) == len(recording):
        raise InputError(f"No channel can be analysed. {' '.join(say_skipped(skipped)[:5])}")
    return [name for name in recording.channels if name not in skipped], skipped


def say_skipped(skipped: dict[str, str]) -> tuple[str, ...]:
    """A sentence for each channel that was left out."""
    return tuple(f"Skipped {name}, because {reason}." for name, reason in skipped.items())


def _sensor(signal: Signal) -> tuple[Any, ...]:
    return signal.fs, len(signal), signal.unit
