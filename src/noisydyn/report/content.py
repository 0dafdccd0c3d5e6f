"""What a result has to say, in a form that becomes text and HTML alike."""

import math
import textwrap
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from noisydyn.plots.figure import Panel


class Table(NamedTuple):
    """Cells are text or numbers, and always stay text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Link(NamedTuple):
    """A table cell that leads to another page."""

    text: str
    url: str


class Section(NamedTuple):
    """Paragraphs, then tables, then a figure. Plain text leaves the figure out."""

    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    panels: Sequence[Panel] = ()


class Article(NamedTuple):
    """One result: the answer in a sentence, and the sections that back it."""

    title: str
    lead: str
    sections: Sequence[Section]


def cell(value: Any) -> str:
    """A table cell's text."""
    if isinstance(value, Link):
        return value.text
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{float(value):.1f}" if 1e3 <= abs(float(value)) < 1e9 else f"{float(value):.4g}"
    return str(value)


def with_error(value: float, error: float) -> str:
    """A value and its error, as in 7.519 ± 0.058: both end at the error's second digit."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return cell(value)
    size = max(abs(value), error)
    if not 1e-3 <= size < 1e6:
        power = math.floor(math.log10(size))
        return f"({with_error(value / 10**power, error / 10**power)})e{power}"
    digits = min(1 - math.floor(math.log10(error)), 12)
    shown = max(digits, 0)
    return f"{round(value, digits):.{shown}f} ± {round(error, digits):.{shown}f}"


def p_value(p: float) -> str:
    """A p-value for prose."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def as_text(article: Article) -> str:
    """The article for a terminal."""
    blocks = [f"{article.title}\n{'=' * len(article.title)}\n{_wrap(article.lead)}"]
    for section in article.sections:
        parts = [*map(_wrap, section.paragraphs), *map(_text_table, section.tables)]
        if parts:
            blocks.append("\n".join([section.title, "-" * len(section.title), *parts]))
    return "\n\n".join(blocks)


def _wrap(paragraph: str) -> str:
    lines = paragraph.splitlines()
    return "\n".join(textwrap.fill(line, 100, break_on_hyphens=False) for line in lines)


def _text_table(table: Table) -> str:
    rows = [list(table.columns), *([cell(value) for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
