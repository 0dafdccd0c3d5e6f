"""The panels of a fit of differential equations."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.ode.trajectory import Trajectory, observable_names
from noisydyn.plots.figure import DATA, MODEL, Panel
from noisydyn.plots.panels import draw_band, draw_line, labelled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from noisydyn.ode.fit import ODEFit

_SHOWN = 8  # panels of a kind, and experiments in one
_POINTS = 3000


def courses(fit: "ODEFit") -> list[Panel]:
    """Each observable over its data, and each hidden state, with their bands."""

    @cache
    def path(index: int) -> Trajectory:
        record, span = fit.records[index], fit.span(index)
        count = int(np.clip(len(record.signals[0]), 600, 10**5))
        counted = [record.signals[each.observable].times for each in system.accumulators]
        times = np.unique(np.concatenate([np.linspace(*span, count), *counted]))
        return fit.trajectory(times, experiment=index)

    system = fit.model.system
    names = observable_names(system)
    hidden = [name for i, name in enumerate(system.states) if i not in system.measured][:_SHOWN]
    wide = len(names) == 1 or len(fit.signal) > 200
    return [
        Panel(f"{name}: data and fit", _drawer(fit, path, name, index), wide)
        for index, name in enumerate(names[:_SHOWN])
    ] + [
        Panel(f"{name}: hidden state", _drawer(fit, path, name, None), len(hidden) == 1)
        for name in hidden
    ]


def _drawer(
    fit: "ODEFit", path: Callable[[int], Trajectory], name: str, observable: int | None
) -> Callable[["Axes"], None]:
    def draw(axes: "Axes") -> None:
        several = len(fit.records) > 1
        for index, record in enumerate(fit.records[:_SHOWN]):
            color, label = (f"C{index}", record.name) if several else (MODEL, "fit, with 95% band")
            if observable is not None:
                signal = record.signals[observable]
                step, size = len(signal) // _POINTS + 1, 6 if len(signal) < 200 else 2
                dots: dict[str, Any] = {"color": color if several else DATA, "markersize": size}
                axes.plot(signal.times[::step], signal.values[::step], ".", **dots)
            _draw_path(axes, path(index), name, color, label)
        axes.autoscale_view()
        axes.set_xlabel(labelled("t", fit.signal.time_unit))
        unit = "" if observable is None else fit.records[0].signals[observable].unit
        axes.set_ylabel(labelled(name, unit))
        axes.legend(loc="best")

    return draw


def _draw_path(axes: "Axes", path: Trajectory, name: str, color: str, label: str) -> None:
    known = np.flatnonzero(np.abs(path[name]) < 1e100)
    draw_line(axes, path.times[known], path[name][known], color=color, label=label)
    if len(known):
        # The band of an undetermined state must not flatten the curve.
        low, high = path[name][known].min(), path[name][known].max()
        reach = high - low
        few = known[:: len(known) // _POINTS + 1]
        band = [
            each[name][few].clip(low - reach, high + reach) for each in (path.lower, path.upper)
        ]
        draw_band(axes, path.times[few], *band, color=color)
