"""The words and tables of a fit of differential equations."""

from typing import TYPE_CHECKING

from noisydyn.core.words import in_prose
from noisydyn.ode import figures
from noisydyn.report.content import Section, Table, with_error

if TYPE_CHECKING:
    from noisydyn.ode.fit import ODEFit

_SHOWN = 8  # parameters in the lead, and correlations in the table


def lead(fit: "ODEFit") -> str:
    """The estimates, and whether to believe them."""
    free = [name for name in fit.solution.names if "(0)" not in name] or list(fit.solution.names)
    derived = [
        name for name in fit.model.system.derived if fit.stderr.get(name) and "(" not in name
    ]
    shown = [*free[:_SHOWN], *derived[:_SHOWN]]
    said = ", ".join(f"{name} = {with_error(fit.params[name], fit.stderr[name])}" for name in shown)
    more = f", and {len(free) - _SHOWN} more" if len(free) > _SHOWN else ""
    doubt = f" The data do not determine {in_prose(fit.undetermined)}." if fit.undetermined else ""
    return f"{said}{more}.{doubt}"


def sections(fit: "ODEFit") -> list[Section]:
    """The equations, the estimates and the trajectory."""
    system, solution = fit.model.system, fit.solution
    equations = "\n".join(filter(None, map(str.strip, system.equations.splitlines())))
    seen = [
        f"{k} ({kind} noise)" for k, kind in zip(system.observables, fit.model.noise, strict=True)
    ]
    starts = in_prose(list(dict.fromkeys(f"{record.t0:g}" for record in fit.records)))
    setting = f"Observed: {in_prose(seen)}. Initial values hold at t = {starts} "
    setting += f"({fit.signal.time_unit}). Segments: {len(solution.nodes):,}. "
    setting += f"Iterations: {len(solution.past_theta) - 1}."
    table = fit.parameter_table()
    rows = [(*row[:2], "fixed", None, None) if row[2] == 0 else row for row in table.rows]
    return [
        Section("Equations", [equations, setting]),
        Section("Parameters", [], [Table(table.columns, rows)]),
        Section("Strongest correlations", [], _correlations(fit)),
        Section("Trajectory", panels=figures.courses(fit)),
    ]


def _correlations(fit: "ODEFit") -> list[Table]:
    names, matrix = fit.solution.names, fit.solution.correlation
    pairs = [(names[i], names[j], matrix[i, j]) for j in range(len(names)) for i in range(j)]
    strong = sorted((pair for pair in pairs if abs(pair[2]) > 0.5), key=lambda pair: -abs(pair[2]))
    return [Table(("between", "and", "correlation"), strong[:_SHOWN])] if strong else []
