"""``noisydyn track``."""

from pathlib import Path

import noisydyn as nd
from noisydyn.cli.model import ANALYZE, Model
from noisydyn.cli.output import as_json, check_targets
from noisydyn.cli.source import Source


def track(
    source: Source,
    *,
    window: float = 10.0,
    step: float | None = None,
    model: Model = ANALYZE,
    csv: Path | None = None,
    report: Path | None = None,
    json: bool = False,
) -> None:
    """Fit sliding windows, and find when the dynamics change.

    Parameters
    ----------
    window
        The length of a window, in the recording's unit of time.
    step
        The time from one window to the next; by default half a window.
    csv
        Write the table of windows to this file.
    report
        Write a self-contained HTML report to this file.
    json
        Print the change points and the windows as JSON, and nothing else, on stdout.
    """
    from noisydyn.report.csv import write_csv

    check_targets(source.file, csv, report)
    table = nd.track(source.recording(), window=window, step=step, **model.keywords())
    if csv:
        write_csv(csv, table)
    if report:
        table.report(report)
    print(as_json(table.tracking) if json else table.summary())
