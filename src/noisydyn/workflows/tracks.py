"""What ``track`` returns: a table, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from noisydyn.core.files import PathLike
from noisydyn.core.stored import plain
from noisydyn.core.words import plural_unit
from noisydyn.plots import tracks
from noisydyn.plots.panels import labelled
from noisydyn.report.content import Article, Section, Table
from noisydyn.report.result import Reportable
from noisydyn.workflows.rows import measured

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLACE = ("channel", "start", "stop", "time", "valid")  # the columns that every row begins with
_MOST_STRETCHES = 40  # in a report's table


@dataclass(frozen=True, eq=False)
class Tracking(Reportable):
    """A table of windows, with what is needed to tell and draw it."""

    table: pd.DataFrame
    fit: str
    window: float
    step: float
    outlines: Mapping[str, tracks.Outline]
    skipped: Mapping[str, str]  # channel: reason

    def article(self) -> Article:
        """Where the dynamics change, and each channel's figures between the changes."""
        channels = {name: self.table[self.table["channel"] == name] for name in self.outlines}
        unit = plural_unit(next(iter(self.outlines.values())).signal.time_unit)
        changes = self.table.loc[self.table["change"]]
        if changes.empty:
            found = "No change point was found."
        elif len(channels) == 1 and len(changes) <= 8:
            times = ", ".join(map(_clock, changes["time"]))
            found = f"The dynamics change near {times} {unit}."
        else:
            where = f"{changes['channel'].nunique()} of {len(channels)} channels"
            found = f"There are {len(changes):,} change points, in {where}."
        lead = f"{found} {self.fit} was run on {len(self.table):,} windows of {self.window:g} "
        lead += f"{unit}, in steps of {self.step:g} {unit}."
        left_out = Section("Left out", [f"{name}: {why}" for name, why in self.skipped.items()])
        sections = [self._section(name, rows, len(channels) > 4) for name, rows in channels.items()]
        names = ", ".join(channels) if len(channels) <= 4 else f"{len(channels)} channels"
        return Article(f"Over time: {names}", lead, [left_out, *sections])

    def to_dict(self) -> dict[str, Any]:
        """The settings, each channel's change points, and the rows, as plain data."""
        marked = self.table[self.table["change"]]
        changes = {k: marked["time"][marked["channel"] == k].tolist() for k in self.outlines}
        settings = {"fit": self.fit, "window": self.window, "step": self.step}
        rows = self.table.to_dict("records")
        return plain(settings | {"change_points": changes, "skipped": self.skipped, "rows": rows})

    def _section(self, name: str, rows: pd.DataFrame, brief: bool) -> Section:
        shape = self.outlines[name]
        shown = rows[measured(rows, PLACE)]
        shown = shown.where(rows["converged"].eq(True), axis=0) if "converged" in rows else shown
        shown = shown.loc[:, np.isfinite(shown).any()].iloc[:, : 3 if brief else 4]
        changes = rows["time"][rows["change"]].tolist()
        times, panels = rows["time"].to_numpy(), [tracks.recording(shape, changes)]
        for figure in shown:
            errors = rows.reindex(columns=[f"{figure}_stderr"]).to_numpy(float).ravel()
            values = shown[figure].to_numpy(float)
            label = _label(figure, shape)
            panels.append(tracks.course(shape, changes, label, times, values, errors))
        said = [*shape.signal.notes, *_troubles(rows)]
        if len(changes) >= _MOST_STRETCHES:
            said.append(f"The table of windows marks all {len(changes):,} change points.")
            return Section(name, said, [], panels)
        stretches = [
            (_clock(begin), _clock(end), *shown[(begin <= times) & (times < end)].median())
            for begin, end in pairwise([shape.span[0], *changes, shape.span[1]])
        ]
        columns = ["from", "to", *(f"median {_label(figure, shape)}" for figure in shown)]
        return Section(name, said, [Table(columns, stretches)], panels)


class Track(pd.DataFrame):
    """A DataFrame of windows that can also draw itself. What is derived from it is a plain one."""

    _metadata: ClassVar[list[str]] = ["tracking"]
    tracking: Tracking

    @classmethod
    def of(cls, table: pd.DataFrame, tracking: Tracking) -> "Track":
        """The table, with its report attached."""
        track = cls(table)
        track.tracking = tracking
        return track

    @property
    def change_points(self) -> list[float]:
        """The times at which the figures change, in any channel."""
        return sorted(set(self.loc[self["change"], "time"].tolist()))

    def summary(self) -> str:
        """The changes, and the figures between them, as text."""
        return self.tracking.summary()

    def figure(self) -> "Figure":
        """The recording with its annotations, over the figures and their change points."""
        return self.tracking.plot()

    def report(self, path: PathLike | None = None) -> str:
        """A self-contained HTML report, which is also written to ``path`` if one is given."""
        return self.tracking.to_html(path)


def _troubles(rows: pd.DataFrame) -> list[str]:
    errors, said = rows["error"].dropna(), []
    if len(errors):
        said.append(f"{len(errors):,} of {len(rows):,} windows failed. {errors.mode().iloc[0]}")
    unsure = len(rows) - len(errors) - rows["converged"].sum() if "converged" in rows else 0
    if unsure:
        said.append(f"{unsure:,} of {len(rows):,} fits did not converge, and are not shown.")
    return said


def _label(figure: str, shape: tracks.Outline) -> str:
    signal = shape.signal
    units = {"frequency": signal.frequency_unit, "relaxation_time": signal.time_unit}
    unit = signal.unit if figure.endswith(("rms", "noise_std")) else units.get(figure, "")
    return labelled(figure.replace("_", " "), unit)


def _clock(time: float) -> str:
    return f"{time:.6g}" if abs(time) < 1e5 else f"{time:.0f}"
