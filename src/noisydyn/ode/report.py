"""The words, tables and panels of a fit of differential equations."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.ode.findings import listed
from noisydyn.ode.trajectory import Trajectory, observable_names
from noisydyn.plots.figure import DATA, MODEL, Panel
from noisydyn.plots.panels import draw_line, labelled
from noisydyn.report.content import Section, Table, with_error

if TYPE_CHECKING:
    from noisydyn.ode.fit import OdeFit

_SHOWN = 8  # parameters in the lead, correlations in the table, panels of a kind, and experiments
_POINTS = 3000


def lead(fit: "OdeFit") -> str:
    """The estimates, and whether to believe them."""
    free = [name for name in fit.solution.names if "(0)" not in name] or list(fit.solution.names)
    derived = [
        name for name in fit.model.system.derived if fit.stderr.get(name) and "(" not in name
    ]
    shown = [*free[:_SHOWN], *derived[:_SHOWN]]
    said = ", ".join(f"{name} = {with_error(fit.params[name], fit.stderr[name])}" for name in shown)
    more = f", and {len(free) - _SHOWN} more" if len(free) > _SHOWN else ""
    doubt = f" The data do not determine {listed(fit.undetermined)}." if fit.undetermined else ""
    return f"{said}{more}.{doubt}"


def sections(fit: "OdeFit") -> list[Section]:
    """The equations, the estimates and the trajectory."""
    system, solution = fit.model.system, fit.solution
    equations = "\n".join(filter(None, map(str.strip, system.equations.splitlines())))
    seen = [
        f"{k} ({kind} noise)" for k, kind in zip(system.observables, fit.model.noise, strict=True)
    ]
    starts = listed(list(dict.fromkeys(f"{record.t0:g}" for record in fit.records)))
    setting = f"Observed: {listed(seen)}. Initial values hold at t = {starts} "
    setting += f"({fit.signal.time_unit}). Segments: {len(solution.nodes):,}. "
    setting += f"Iterations: {len(solution.past_theta) - 1}."
    table = fit.parameter_table()
    rows = [(*row[:2], "fixed", None, None) if row[2] == 0 else row for row in table.rows]
    return [
        Section("Equations", [equations, setting]),
        Section("Parameters", [], [Table(table.columns, rows)]),
        Section("Strongest correlations", [], _correlations(fit)),
        Section("Trajectory", panels=_panels(fit)),
    ]


def _correlations(fit: "OdeFit") -> list[Table]:
    names, matrix = fit.solution.names, fit.solution.correlation
    pairs = [(names[i], names[j], matrix[i, j]) for j in range(len(names)) for i in range(j)]
    strong = sorted((pair for pair in pairs if abs(pair[2]) > 0.5), key=lambda pair: -abs(pair[2]))
    return [Table(("between", "and", "correlation"), strong[:_SHOWN])] if strong else []


def _panels(fit: "OdeFit") -> list[Panel]:
    @cache
    def path(index: int) -> Trajectory:
        record, span = fit.records[index], fit._span(index)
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
    fit: "OdeFit", path: Callable[[int], Trajectory], name: str, observable: int | None
) -> Callable[[Any], None]:
    def draw(axes: Any) -> None:
        several = len(fit.records) > 1
        for index, record in enumerate(fit.records[:_SHOWN]):
            color, label = (f"C{index}", record.name) if several else (MODEL, "fit, with 95% band")
            if observable is not None:
                signal = record.signals[observable]
                step, size = len(signal) // _POINTS + 1, 6 if len(signal) < 200 else 2
                dots = {"color": color if several else DATA, "markersize": size}
                axes.plot(signal.times[::step], signal.values[::step], ".", **dots)
            _draw_path(axes, path(index), name, color, label)
        axes.autoscale_view()
        axes.set_xlabel(labelled("t", fit.signal.time_unit))
        unit = "" if observable is None else fit.records[0].signals[observable].unit
        axes.set_ylabel(labelled(name, unit))
        axes.legend(loc="best")

    return draw


def _draw_path(axes: Any, path: Trajectory, name: str, color: str, label: str) -> None:
    known = np.flatnonzero(np.abs(path[name]) < 1e100)
    draw_line(axes, path.times[known], path[name][known], color=color, label=label)
    if len(known):
        # The band of an undetermined state must not flatten the curve.
        reach, low, high = (
            np.ptp(path[name][known]),
            path[name][known].min(),
            path[name][known].max(),
        )
        few = known[:: len(known) // _POINTS + 1]
        band = [
            each[name][few].clip(low - reach, high + reach) for each in (path.lower, path.upper)
        ]
        axes.fill_between(path.times[few], *band, color=color, alpha=0.2, linewidth=0)
