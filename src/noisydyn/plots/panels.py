"""The panels that every model family uses."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.plots.figure import ACCENT, CONTRAST, DATA, MODEL, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 2000  # more than a panel has pixels


def labelled(name: str, unit: str) -> str:
    """An axis label."""
    return f"{name} ({unit})" if unit else name


def legend_above(axes: "Axes") -> None:
    """A legend in the title's line, where it hides no data."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0, borderpad=0.2)


def draw_line(axes: "Axes", x: Array, y: Array, **style: Any) -> None:
    """Plot a line. A long one is cut down to its extremes, which looks the same."""
    if len(x) > 2 * _POINTS:
        starts = np.linspace(0, len(x), _POINTS, endpoint=False).astype(int)
        extremes = [np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]
        x, y = np.repeat(x[starts], 2), np.column_stack(extremes).ravel()
    axes.plot(x, y, **style)


def draw_band(axes: "Axes", x: Array, lower: Array, upper: Array, **style: Any) -> None:
    """Shade the range around a model's curve."""
    style.setdefault("color", MODEL)
    axes.fill_between(x, lower, upper, alpha=0.2, linewidth=0, **style)


def make_logarithmic(axes: "Axes", axis: Literal["x", "y"], ticks: str = "{x:g}") -> None:
    """A logarithmic scale with plain ticks, since figures here parse no formulas."""
    axes.set(**{f"{axis}scale": "log"})
    scale = axes.xaxis if axis == "x" else axes.yaxis
    scale.set_major_formatter(ticks)
    scale.set_minor_formatter("")


def series(
    signal: Signal, fitted: Array | None = None, *, label: str = "model", title: str = "Recording"
) -> Panel:
    """A signal against time, with a model's version of it."""

    def draw(axes: "Axes") -> None:
        draw_line(axes, signal.times, signal.values, color=DATA, linewidth=0.7, label="data")
        if fitted is not None:
            draw_line(axes, signal.times, fitted, color=MODEL, linewidth=0.9, label=label)
            legend_above(axes)
        axes.set_xlabel(labelled("time", signal.time_unit))
        axes.set_ylabel(labelled(signal.name, signal.unit))
        axes.margins(x=0)

    return Panel(title, draw, wide=True)


def spectrum(
    signal: Signal,
    frequencies: Array,
    density: Array,
    curves: Mapping[str, tuple[Array, Array]],
    *,
    title: str = "Spectrum",
    wide: bool = True,
) -> Panel:
    """The data's spectral ``density`` under up to three ``curves`` of (frequencies, density)."""

    def draw(axes: "Axes") -> None:
        draw_line(axes, frequencies, density, color=DATA, linewidth=0.6, label="data")
        for (label, curve), color in zip(curves.items(), (MODEL, CONTRAST, ACCENT), strict=False):
            draw_line(axes, *curve, color=color, label=label)
        make_logarithmic(axes, "y", "{x:.0e}")
        axes.set_ylim(bottom=np.quantile(density[density > 0], 0.02) / 3)
        axes.set_xlabel(labelled("frequency", signal.frequency_unit))
        axes.set_ylabel("power density")
        axes.legend(loc="upper right")
        axes.margins(x=0)

    return Panel(title, draw, wide)


def whiteness(cumulative: Array, critical: float) -> Panel:
    """How far a cumulative periodogram strays from the straight line of white noise."""

    def draw(axes: "Axes") -> None:
        position = np.arange(1, len(cumulative) + 1) / len(cumulative)
        axes.axhspan(-critical, critical, color=DATA, alpha=0.25, lw=0, label="white noise, 95%")
        draw_line(axes, position, cumulative - position, color=MODEL, label="residuals")
        axes.set_xlabel("share of the frequency range")
        axes.set_ylabel("excess of cumulative power")
        axes.legend(loc="upper right", ncols=2)
        axes.margins(x=0, y=0.25)

    return Panel("Are the residuals white?", draw)


def quantiles(expected: Array, observed: Array) -> Panel:
    """The QQ plot of standardised residuals."""

    def draw(axes: "Axes") -> None:
        axes.axline((0, 0), slope=1, color=DATA)
        axes.plot(expected, observed, ".", color=MODEL, markersize=3)
        axes.set_xlabel("Gaussian quantile")
        axes.set_ylabel("residual quantile")

    return Panel("Are the residuals Gaussian?", draw)
