"""``noisydyn batch``."""

import sys
from pathlib import Path
from typing import Any

import noisydyn as nd
from noisydyn.cli.model import ANALYZE, Model
from noisydyn.cli.output import as_json
from noisydyn.core.errors import InputError


def batch(
    *files: str,
    out: Path | None = None,
    fs: float | None = None,
    channel: list[str] | None = None,
    start: float | None = None,
    stop: float | None = None,
    model: Model = ANALYZE,
    no_reports: bool = False,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Analyse many files into one table.

    Parameters
    ----------
    files
        Recordings, patterns or folders, or one manifest: a CSV file with a column "path".
    out
        A folder for table.csv, index.html and the reports. A run resumes from what is there.
    fs
        The sampling rate in Hz, where a file has no clock.
    channel
        A channel's name or position. Repeat it for several.
    start
        Where to begin in each file, in its unit of time.
    stop
        Where to end.
    no_reports
        Write the table and the index only, which is much faster.
    scheduler
        The address of a Dask scheduler whose workers see the same files.
    json
        Print the rows as JSON, and nothing else, on stdout.
    """
    from noisydyn.report.content import as_text
    from noisydyn.workflows.batching import overview

    reading = {"fs": fs, "channel": channel, "start": start, "stop": stop}
    options: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    options |= model.keywords()
    table = nd.batch(files, out=out, reports=not no_reports, scheduler=scheduler, **options)
    print(as_json({"rows": table.to_dict("records")}) if json else as_text(overview(table)))
    if out:
        print(f"The table and its index are in {out}.", file=sys.stderr)
    if table["error"].notna().all():
        raise InputError(f"Nothing gave a result. {table['error'].iloc[0]}")
