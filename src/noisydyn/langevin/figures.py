"""The panels of drift and diffusion."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.core.arrays import without_gaps
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.langevin.regression import fourth_coefficient
from noisydyn.langevin.series import Series
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.plots.panels import draw_band, labelled, make_logarithmic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from noisydyn.langevin.fit import DriftDiffusionFit
    from noisydyn.langevin.plane_fit import PlanarFit

_SHOWN = 200_000  # samples behind a panel


def drift(fit: "DriftDiffusionFit") -> Panel:
    """D1 with its band and fixed points."""

    def draw(axes: "Axes") -> None:
        axes.axhline(0, color=DATA, linewidth=0.7)
        _curve(axes, fit, fit.model.drift, fit.drift_band)
        _mark_fixed_points(axes, fit, np.zeros_like)
        axes.set_ylabel(f"D1 (per {fit.signal.time_unit})")
        axes.legend()

    return Panel("Drift", draw)


def diffusion(fit: "DriftDiffusionFit") -> Panel:
    """D2 with its band."""

    def draw(axes: "Axes") -> None:
        _curve(axes, fit, fit.model.diffusion, fit.diffusion_band)
        axes.set_ylim(bottom=0)
        axes.set_ylabel(f"D2 (per {fit.signal.time_unit})")

    return Panel("Diffusion", draw)


def potential(fit: "DriftDiffusionFit") -> Panel:
    """−∫D1 dx."""

    def draw(axes: "Axes") -> None:
        x = _shown_range(axes, fit)
        axes.plot(x, fit.model.potential(x), color=MODEL)
        _mark_fixed_points(axes, fit, fit.model.potential)
        axes.set_ylabel("−∫D1 dx")

    return Panel("Potential", draw)


def density(fit: "DriftDiffusionFit", values: Array) -> Panel:
    """The model's stationary density over the data's histogram."""

    def draw(axes: "Axes") -> None:
        model, x = fit.model, np.linspace(fit.model.x[0], fit.model.x[-1], 400)
        valid = without_gaps(values)
        counts, edges = np.histogram(valid, int(np.clip(len(valid) ** 0.4, 10, 60)), density=True)
        axes.stairs(counts, edges, fill=True, color=DATA, alpha=0.5, label="data")
        state = model.stationary_density(x)
        axes.plot(x, state, color=MODEL, label="model")
        if model.noise_std:
            y = np.linspace(edges[0], edges[-1], 400)
            seen = np.exp(-(((y[:, None] - x) / model.noise_std) ** 2) / 2) @ np.nan_to_num(state)
            if model.noise_std > x[1] - x[0]:
                axes.plot(y, seen / np.trapezoid(seen, y), color=CONTRAST, label="with noise")
        axes.set(xlabel=_label(fit.signal), ylabel="density")
        axes.margins(y=0.25)
        axes.legend(ncols=3, loc="upper center")

    return Panel("Stationary density", draw)


def spreading(fit: "DriftDiffusionFit", values: Array) -> Panel:
    """Chapman–Kolmogorov by eye: a model of one step must predict the spread after many."""

    def draw(axes: "Axes") -> None:
        longest = np.clip(min(map(len, fit.signals)) // 10, 2, 1000)
        lags = np.unique(np.geomspace(1, longest, 30).astype(int))
        for label, path, style, color in (
            ("data", values[:_SHOWN], "o", DATA),
            ("model", fit.model.simulate(_SHOWN), "-", MODEL),
        ):
            squares = [np.ma.masked_invalid((path[k:] - path[:-k]) ** 2).mean() for k in lags]
            axes.plot(lags / fit.model.fs, np.ma.array(squares), style, color=color, label=label)
        make_logarithmic(axes, "x")
        axes.set_ylim(bottom=0)
        axes.set(xlabel=labelled("lag", fit.signal.time_unit), ylabel="mean squared increment")
        axes.legend()

    return Panel("Spread over longer lags", draw)


def fourth(fit: "DriftDiffusionFit", series: Series) -> Panel:
    """The fourth coefficient beside that of the model's own paths, at the same step and noise."""

    def draw(axes: "Axes") -> None:
        x, path = _shown_range(axes, fit), fit.model.simulate(_SHOWN)
        own = fourth_coefficient(series.like(path))
        axes.plot(x, fit.fourth_coefficient(x), color=DATA, label="data")
        axes.plot(x, np.interp(x, *own, np.nan, np.nan), color=MODEL, label="model")
        axes.set_ylim(bottom=0)
        axes.set_ylabel("D4")
        axes.legend()

    return Panel("Fourth coefficient", draw)


def flow(fit: "PlanarFit") -> Panel:
    """The drift's streamlines over the samples."""

    def draw(axes: "Axes") -> None:
        x, y, points = _mesh(axes, fit)
        first, second = (signal.values for signal in fit.signals[:2])
        stride = 1 + len(first) // 3000
        axes.plot(first[::stride], second[::stride], ".", color=DATA, markersize=1.5, zorder=0)
        across, up = np.moveaxis(fit.model.drift(points), -1, 0)
        axes.streamplot(x, y, across, up, color=MODEL, linewidth=0.8)

    return Panel("Drift", draw)


def diffusion_map(fit: "PlanarFit", row: int, column: int) -> Panel:
    """One entry of the diffusion matrix."""

    def draw(axes: "Axes") -> None:
        x, y, points = _mesh(axes, fit)
        matrix = fit.model.diffusion(points)
        top = np.nanquantile(np.sqrt(matrix[..., row, row] * matrix[..., column, column]), 0.98)
        colors: Any = (
            {"cmap": "viridis", "vmin": 0} if row == column else {"cmap": "RdBu", "vmin": -top}
        )
        axes.figure.colorbar(axes.pcolormesh(x, y, matrix[..., row, column], vmax=top, **colors))

    return Panel(f"Diffusion, entry {row + 1}{column + 1}", draw)


def _mesh(axes: "Axes", fit: "PlanarFit") -> tuple[Array, Array, Array]:
    x, y = (np.linspace(axis[0], axis[-1], 80) for axis in (fit.model.x, fit.model.y))
    axes.set(xlabel=_label(fit.signals[0]), ylabel=_label(fit.signals[1]))
    return x, y, np.stack(np.meshgrid(x, y), axis=-1)


def _label(signal: Signal) -> str:
    return labelled(signal.name, signal.unit)


def _shown_range(axes: "Axes", fit: "DriftDiffusionFit") -> Array:
    """Points over the central 99.8% of the states. The rest would set the scale."""
    axes.set_xlabel(_label(fit.signal))
    curves = fit.posterior_curves
    low, high = np.interp([0.001, 0.999], np.cumsum(curves.shares), curves.x)
    return np.linspace(low, high, 400)


def _curve(axes: "Axes", fit: "DriftDiffusionFit", curve: Callable, band: Callable) -> None:
    x = _shown_range(axes, fit)
    draw_band(axes, x, *band(x), label="95% band")
    axes.plot(x, curve(x), color=MODEL)


def _mark_fixed_points(axes: "Axes", fit: "DriftDiffusionFit", height: Callable) -> None:
    for stable, label, face in ((True, "stable", CONTRAST), (False, "unstable", "white")):
        x = np.array([point.x for point in fit.fixed_points if point.stable == stable])
        if len(x):
            axes.plot(x, height(x), "o", color=CONTRAST, markerfacecolor=face, label=label)
