"""The result of ``fit_oscillators``."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.fft

from noisydyn.core.arrays import bridged, count_valid
from noisydyn.core.signal import Signal
from noisydyn.core.stored import plain
from noisydyn.core.types import Array
from noisydyn.core.words import counted
from noisydyn.linear.fit import FilterFit
from noisydyn.linear.model import StateSpace
from noisydyn.linear.modes import Mode, describe, mode_headline
from noisydyn.linear.oscillators.mains import hum_waves
from noisydyn.linear.oscillators.mixture import OSCILLATOR, RELAXATOR, Mixture
from noisydyn.linear.oscillators.record import Record, prepare
from noisydyn.linear.oscillators.whittle import Bins, binned
from noisydyn.plots import panels
from noisydyn.plots.figure import Panel
from noisydyn.report.content import Section, cell, with_error
from noisydyn.stats import checks, spectra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIGHT_TAPER = 0.05  # stops a trend from leaking in, and still weighs nearly all samples alike


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OscillatorFit(FilterFit[StateSpace]):
    """Oscillations and relaxators, with the mains and the trend set apart.

    ``model`` leaves out the mains and the polynomial trend, and follows a filter only roughly. Its
    states include broad components that draw the background and are not listed as modes.
    """

    title: ClassVar[str] = "Oscillators"

    component_kinds: np.ndarray
    component_parameters: Array
    mains: tuple[Mode, ...]
    trend: float  # the RMS of what repeats less than about three times in the record

    @property
    def oscillations(self) -> tuple[Mode, ...]:
        """The rhythms, strongest first, except that a fundamental leads its harmonics."""
        return tuple(mode for mode in self.modes if mode.frequency)

    @property
    def noise_std(self) -> float:
        """The white observation noise of all channels together; NaN where it is not measurable."""
        return self.params["noise_std"]

    @property
    def snr(self) -> float:
        """The dynamics' standard deviation over the noise's, without trend and mains."""
        variance = float(self._bins.power @ self._bins.counts) * 2 / self._record.ordinates.samples
        return math.sqrt(max(variance * (self._record.scale / self.noise_std) ** 2 - 1, 0))

    @cached_property
    def band_rms(self) -> float:
        """The detrended data's RMS in the band that was asked for, rhythm or not; else NaN."""
        if (band := self.options["band"]) is None:
            return math.nan
        record = self._record
        taper = min(record.ordinates.taper, _LIGHT_TAPER)
        variances = [spectra.band_variance(row, band, record.fs, taper) for row in record.filled]
        return record.scale * math.sqrt(sum(variances))

    @property
    def headline(self) -> dict[str, float]:
        """The first oscillation's figures with their standard errors; NaN if there is none."""
        return mode_headline(self.oscillations)

    @cached_property
    def log_likelihood(self) -> float:
        """Whittle's log-density of the Fourier coefficients that ``coverage`` names, or the exact
        one of the detrended samples."""
        if self.method == "exact":
            return float(self._call(self.model.log_likelihood))
        value = self._bins.log_likelihood(self._mixture) / self._record.ordinates.worth
        return value - self.observations * math.log(math.sqrt(2 * math.pi) * self._record.scale)

    @cached_property
    def observations(self) -> int:
        """How many real values the log-likelihood covers."""
        if self.method == "exact":
            return count_valid(self.signal.values)
        return 2 * len(self._record.ordinates.omega)

    @property
    def coverage(self) -> str:
        """The band that was fitted, or the samples."""
        if self.method == "exact":
            return f"{self.observations:,} detrended samples"
        low, high = self._record.ordinates.omega[[0, -1]] * self._cycles
        return f"{low:.3g} to {high:.3g} {self.signal.frequency_unit}"

    @property
    def without_mains(self) -> tuple[Signal, ...]:
        """The channels with the hum taken out."""
        if not self.mains:
            return self.signals
        pairs = zip(self.signals, self._hum * self._record.scale, strict=True)
        return tuple(signal.replace(values=signal.values - hum) for signal, hum in pairs)

    @cached_property
    def denoised(self) -> Array:
        """The data without noise and mains, by Wiener's filter; NaN at gaps."""
        omega, mixture = self._bins.omega, self._mixture
        dynamics = mixture.parts(omega)[mixture.find(RELAXATOR, OSCILLATOR)].sum(axis=0)
        noise_share = 1 - dynamics / mixture.density(omega)
        rest = np.array([bridged(row) for row in self._record.values - self._hum])
        length = scipy.fft.next_fast_len(rest.shape[1], real=True)
        share = np.interp(2 * np.pi * np.fft.rfftfreq(length), omega, noise_share, 0, 1)
        noise = np.fft.irfft(np.fft.rfft(rest, length) * share, length)[:, : rest.shape[1]]
        clean = np.array(self.without_mains) - noise * self._record.scale
        return clean[0] if len(clean) == 1 else clean.T

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for what is not finite."""
        names = ("oscillations", "trend", "noise_std", "snr")
        mains = [{"frequency": hum.frequency, "rms": hum.rms} for hum in self.mains]
        return super().to_dict() | plain({n: getattr(self, n) for n in names} | {"mains": mains})

    def spectrum_panel(self, **others: Any) -> Panel:
        """The periodogram under the fitted spectrum, and under those of ``others`` models."""

        def draw(axes: "Axes") -> None:
            record = self._record
            rate, scale, taper = record.fs, record.scale, record.ordinates.taper
            each = [spectra.periodogram(row * scale, rate, taper=taper) for row in record.filled]
            frequencies, grid = each[0][0], self._bins.omega * self._cycles
            curves = {"fit": (grid, self._mixture.density(self._bins.omega) * 2 * scale**2 / rate)}
            curves |= {label: (grid, model.spectrum(grid)) for label, model in others.items()}
            shown = frequencies <= self._highest_shown
            density = np.sum([density for _, density in each], axis=0)
            panels.spectrum(self.signal, frequencies[shown], density[shown], curves).draw(axes)
            axes.set_xlim(0, frequencies[shown][-1])

        return Panel("Spectrum", draw, wide=True)

    def series_panels(self) -> list[Panel]:
        """Up to three channels with their denoised signal, and a close-up of a few cycles."""

        def panel(channel: int, span: slice, title: str) -> Panel:
            def draw(axes: "Axes") -> None:
                clean = self.denoised.reshape(len(self.signal), -1)[span, channel]
                panels.series(self.signals[channel][span], clean, label="denoised").draw(axes)

            return Panel(title, draw, wide=True)

        shown = [panel(k, slice(None), "Recording") for k in range(min(len(self.signals), 3))]
        first = self.oscillations[0] if self.oscillations else None
        length = int(15 * first.period * self.signal.rate) if first else 500
        if 3 * length < len(self.signal):
            channel = int(np.argmax(np.abs(first.direction or 0))) if first else 0
            valid = np.flatnonzero(~np.isnan(self.signals[channel].values))
            start = min(valid[len(valid) // 2], len(self.signal) - length)
            shown.append(panel(channel, slice(start, start + length), "Close-up"))
        return shown

    def modes_section(self) -> Section:
        """The modes, and what was set apart from them."""
        return self._modes_section(self._noise_sentence(), *self._set_apart())

    def lead(self) -> str:
        """The strongest oscillation in a sentence or two."""
        band = self.options["band"]
        where = f" from {band[0]:g} to {band[1]:g} {self.signal.frequency_unit}" if band else ""
        if not self.oscillations:
            return f"The data support no oscillation{where}."
        first, *rest = self.oscillations
        harmonics = sum(mode.harmonic_of == first.frequency for mode in rest)
        said = [describe(first, self.signal)]
        if harmonics:
            said.append(f"It has {counted(harmonics, 'harmonic')}.")
        if others := len(rest) - harmonics:
            said.append(f"The table lists {counted(others, 'more oscillation')}{where}.")
        return " ".join(said)

    _lead = lead

    def _sections(self) -> list[Section]:
        shown = [*self.series_panels(), self.spectrum_panel()]
        return [self.modes_section(), Section("The data and the fit", panels=shown)]

    def _noise_sentence(self) -> str:
        if math.isnan(self.noise_std):
            return (
                "The noise level is not measurable: the spectrum does not end in a flat floor, "
                "so the recording was filtered or its dynamics reach the Nyquist frequency."
            )
        level = f"{with_error(self.noise_std, self.stderr['noise_std'])} {self.signal.unit}".strip()
        return (
            f"The observation noise has a standard deviation of {level}, "
            f"and the signal-to-noise ratio is {self.snr:.3g} in amplitude."
        )

    def _set_apart(self) -> list[str]:
        def amplitude(rms: float) -> str:
            return f"RMS {cell(rms)} {self.signal.unit}".strip()

        said = []
        if self.mains:
            lines = ", ".join(
                f"{hum.frequency:.1f} Hz ({amplitude(hum.rms)})" for hum in self.mains
            )
            said.append(f"Mains hum is set apart: {lines}.")
        if self.trend > 0.3 * self._record.scale:
            said.append(f"A slow trend is set apart ({amplitude(self.trend)}).")
        return said

    @cached_property
    def _record(self) -> Record:
        return prepare(self.signals, self.options["seed"])

    @cached_property
    def _bins(self) -> Bins:
        return binned(self._record.ordinates, self._mixture, 0.03)

    @property
    def _mixture(self) -> Mixture:
        return Mixture(self.component_kinds, self.component_parameters)

    @property
    def _cycles(self) -> float:
        """Cycles per unit of time in one radian per sample."""
        return self.signal.rate / (2 * math.pi)

    @property
    def _highest_shown(self) -> float:
        lines = [mode.frequency for mode in (*self.oscillations, *self.mains[:1])]
        return max(1.3 * max(lines), 6 * lines[0]) if self.oscillations else math.inf

    @cached_property
    def _hum(self) -> Array:
        """The mains in each channel, in standardised units."""
        record = self._record
        return hum_waves(record.values, record.ordinates.mains, record.fs)

    def _call(self, method: Any) -> Any:
        """The model sees the data without trend and mains."""
        record = self._record
        return method((record.values - self._hum).T * record.scale + record.means)

    @cached_property
    def _cumulative_periodogram(self) -> Array:
        """The residuals' periodogram is the data's over the spectrum, in the fitted band."""
        if self.method == "exact":
            return checks.cumulative_periodogram(self.standardized_residuals)
        density = np.repeat(self._mixture.density(self._bins.omega), self._bins.counts.astype(int))
        return checks.cumulative_share(self._record.ordinates.power / density)

    @property
    def _whiteness(self) -> checks.Whiteness:
        """Draws in the gaps echo the chance ripples of the valid pairs, and add their own."""
        pairs = 1.0 if self.method == "exact" else self._record.valid_pairs
        return checks.flatness(self._cumulative_periodogram, pairs * (2 - pairs) / (3 - 2 * pairs))
