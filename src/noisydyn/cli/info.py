"""``noisydyn info``."""

from noisydyn.cli.output import as_json
from noisydyn.cli.source import Source
from noisydyn.core.words import counted, plural_unit

_MARKS = 30  # annotations that are listed


def info(source: Source, *, json: bool = False) -> None:
    """Show how a file is understood.

    Parameters
    ----------
    json
        Print JSON, and nothing else, on stdout.
    """
    from noisydyn.io import describe
    from noisydyn.report.content import Article, Section, Table, as_text

    facts = describe(source.recording())
    if json:
        print(as_json(facts))
        return
    channels, marks = facts["channels"], facts["annotations"]
    shown = ("name", "unit", "fs", "samples", "missing", "start", "duration")
    rows = [
        [
            at,
            *(_figure(channel.get(key)) for key in shown),
            *map(channel.get, ("mean", "std")),
            channel["skipped"] or "",
        ]
        for at, channel in enumerate(channels)
    ]
    own = [f"{channel['name']}: {note}" for channel in channels for note in channel["notes"]]
    listed = [[_figure(mark.onset), _figure(mark.duration), mark.text] for mark in marks[:_MARKS]]
    more = [f"The first {_MARKS} of {len(marks):,}; --json lists all."] * (len(marks) > _MARKS)
    sections = [
        Section("Channels", tables=[Table(("#", *shown, "mean", "std", "skipped because"), rows)]),
        Section("Notes", [*facts["notes"], *own]),
        Section("Annotations", more, [Table(("onset", "duration", "text"), listed)] * bool(marks)),
    ]
    length = f"{facts['duration']:,.7g} {plural_unit(facts['time_unit'])}"
    lead = f"{counted(len(channels), 'channel')} over {length}."
    print(as_text(Article(source.file, lead, sections)))


def _figure(value: object) -> object:
    """Rates and times need more digits than a table usually shows."""
    return f"{value:.7g}" if isinstance(value, float) and value == value else value
