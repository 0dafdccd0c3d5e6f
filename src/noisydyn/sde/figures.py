"""The panels of a fitted stochastic system."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from noisydyn.core.gaussian import Z95
from noisydyn.core.signal import Signal
from noisydyn.equations import System
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.plots.panels import draw_band, labelled, make_logarithmic
from noisydyn.sde.adequacy import Comparison, Replicas
from noisydyn.sde.states import States

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 300  # samples: more would hide the waveform
_MOST = 4  # observables, and hidden states


def courses(signals: Sequence[Signal], states: States, system: System) -> list[Panel]:
    """The record's beginning with its smoothed version, and the hidden states with their bands."""
    rows = np.argsort(states.times, kind="stable")[:_SHOWN]
    times, part = states.times[rows], f", first {_SHOWN} samples" * (len(states.times) > _SHOWN)

    def finish(axes: "Axes", label: str) -> None:
        axes.set(xlabel=labelled("time", signals[0].time_unit), ylabel=label)
        axes.legend(loc="upper right", ncols=2)
        axes.margins(x=0, y=0.2)

    def seen(index: int, axes: "Axes") -> None:
        signal, smoothed = signals[index], states.signal.reshape(len(states.times), -1)
        axes.plot(times, signal.values[rows], ".", color=DATA, markersize=4, label="data")
        axes.plot(times, smoothed[rows, index], color=MODEL, label="smoothed")
        finish(axes, labelled(signal.name, signal.unit))

    def hidden(index: int, axes: "Axes") -> None:
        mean, reach = states.smoothed[rows, index], Z95 * states.smoothed_std[rows, index]
        draw_band(axes, times, mean - reach, mean + reach, label="95%")
        axes.plot(times, mean, color=MODEL, linewidth=0.9, label="smoothed")
        finish(axes, states.names[index])

    shifted = {arg.value for tree in system.outputs if tree.op == "add" for arg in tree.args}
    unseen = [
        i for i, s in enumerate(states.names) if i not in system.measured and s not in shifted
    ]
    return [
        *(Panel(f"Recording{part}", partial(seen, k), True) for k in range(len(signals))[:_MOST]),
        *(
            Panel(f"Hidden state {states.names[i]}", partial(hidden, i), True)
            for i in unseen[:_MOST]
        ),
    ]


def replicas(signal: Signal, found: Replicas) -> list[Panel]:
    """The data's curves inside the range of the simulations'."""

    def band(curves: Comparison, axes: "Axes") -> None:
        low, middle, high = np.quantile(curves.simulated, (0.025, 0.5, 0.975), axis=0)
        draw_band(axes, curves.x, low, high, label="simulations, 95%")
        axes.plot(curves.x, middle, color=MODEL, linewidth=0.8)
        axes.plot(curves.x, curves.observed, color=CONTRAST, linewidth=1, label="data")
        axes.legend(loc="upper right", ncols=2)
        axes.margins(x=0, y=0.15)

    def spectrum(curves: Comparison, axes: "Axes") -> None:
        axes.set(xlabel=labelled("frequency", signal.frequency_unit), ylabel="power density")
        make_logarithmic(axes, "y", "{x:.0e}")
        band(curves, axes)

    def amplitude(axes: "Axes") -> None:
        axes.set(xlabel=labelled(signal.name, signal.unit), ylabel="probability density")
        band(found.amplitude, axes)
        axes.set_ylim(bottom=0)

    spectra = [Panel("Spectrum", partial(spectrum, found.spectrum))] if found.spectrum else []
    return [*spectra, Panel("Amplitude distribution", amplitude)]
