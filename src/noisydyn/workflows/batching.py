"""Many files and channels into one table."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import pandas as pd

import noisydyn as nd
from noisydyn.core.errors import InputError
from noisydyn.core.files import PathLike, write_text
from noisydyn.core.progress import progress
from noisydyn.io import read
from noisydyn.report.content import Article, Link, Section, Table
from noisydyn.report.csv import write_csv
from noisydyn.report.html import as_html
from noisydyn.workflows.ledger import Ledger
from noisydyn.workflows.manifest import READING, Entry, entries, reader_options
from noisydyn.workflows.rows import Row, Task, failure, figures, pieces, tabulate
from noisydyn.workflows.workers import cluster, in_processes, worker_count

_MOST_COLUMNS = 14  # on the index page; the CSV file has all


def batch(
    paths: Any,
    fit: Callable[..., Any] | None = None,
    *,
    out: PathLike | None = None,
    reports: bool = True,
    joint: bool = False,
    jobs: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Run ``fit`` (``analyze`` by default) on every channel of every file, a row for each.

    ``paths`` is a list, a pattern, a folder, or a manifest: a CSV file or DataFrame with a column
    ``path``, and optionally ``rate``, ``channels``, ``span`` and any others, which are carried
    through. Keywords of ``read`` go to it, and the rest to ``fit``. ``joint`` takes a file's
    channels as one sensor. What fails is a row with its reason in ``error``.

    The folder ``out`` gets table.csv, index.html, the ``reports`` and the finished work, so that
    a run resumes. The files are shared among ``jobs`` processes, by default one for each core, or
    sent to the Dask cluster at the address ``scheduler``.
    """
    reading = {name: options.pop(name) for name in READING if name in options}
    task, workers = Task(nd.analyze if fit is None else fit, options), worker_count(jobs)
    ledger = None if out is None else Ledger.open(out, task, reports)
    files = entries(paths, ledger.folder if ledger else None)
    if ledger and any(entry.path == ledger.folder / "table.csv" for entry in files):
        raise InputError(f"table.csv in {out} is an input, and would be overwritten. Leave it out.")
    work = partial(_file_rows, task, reading | {"joint": joint}, ledger)
    workers = min(workers, len(files)) if scheduler is None else -1
    found = []
    with (
        nullcontext() if scheduler is None else cluster(scheduler),
        progress(f"Running {task.name}", len(files)) as advance,
    ):
        for rows in in_processes(work, files, workers):
            found.append(rows)
            advance()
    table = _joined(files, found)
    if ledger:
        write_csv(ledger.folder / "table.csv", table)
        write_text(ledger.folder / "index.html", as_html([overview(table)]))
    return table


def overview(table: pd.DataFrame) -> Article:
    """A batch's main columns with links to the reports, and what failed."""
    failed = table["error"].notna()
    lead = f"{(~failed).sum():,} of {len(table):,} rows have a result. "
    lead += f"Files: {table['path'].nunique():,}."
    good = table[~failed].dropna(axis=1, how="all")
    names = [n for n in good if not n.endswith("_stderr") and n not in ("report", "converged")]
    names = names[:_MOST_COLUMNS] + ["converged"] * ("converged" in good)
    cells = good[names].astype(object).to_numpy().tolist()
    for row, report in zip(cells, good.get("report", ()), strict=False):
        row[0] = Link(row[0], report) if isinstance(report, str) else row[0]
    errors = table.loc[failed, ["path", "channel", "error"]]
    sections = [
        Section("Results", tables=[Table(names, cells)] * bool(cells)),
        Section("No result", tables=[Table(list(errors), errors.to_numpy())] * bool(len(errors))),
    ]
    return Article("Batch", lead, sections)


def _file_rows(
    task: Task, defaults: Mapping[str, Any], ledger: Ledger | None, entry: Entry
) -> list[Row]:
    try:
        options = reader_options(entry, defaults)
        joint = options.pop("joint")
        return [
            {"channel": name} | _channel_row(task, ledger, entry, name, data)
            for name, data in pieces(read(entry.path, **options), joint)
        ] or [{"error": "The file has no channels."}]
    except Exception as error:
        return [failure(error)]


def _channel_row(task: Task, ledger: Ledger | None, entry: Entry, name: str, data: Any) -> Row:
    if isinstance(data, Exception):
        return failure(data)
    try:
        if ledger is None:
            return figures(task(data))
        place = ledger.place(entry.path, name, entry.settings)
        fingerprint = ledger.fingerprint(data)
        if (row := ledger.recall(place, fingerprint)) is not None:
            return row
        result = task(data)
        return ledger.record(place, fingerprint, figures(result), result)
    except Exception as error:
        return failure(error)


def _joined(files: list[Entry], found: list[list[Row]]) -> pd.DataFrame:
    """The rows behind their file's path and free columns, which give way where names clash."""
    sources = [entry for entry, rows in zip(files, found, strict=True) for _ in rows]
    results = tabulate([{"channel": None} | row for rows in found for row in rows])
    carried = pd.DataFrame([entry.carried for entry in sources])
    carried.columns = [f"{name}_manifest" if name in results else name for name in carried]
    paths = pd.DataFrame({"path": [entry.label for entry in sources]})
    return pd.concat([paths, results.pop("channel"), carried, results], axis=1)
