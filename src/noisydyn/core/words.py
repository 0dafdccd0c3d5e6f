"""Small pieces of messages."""

from collections.abc import Sequence
from typing import SupportsInt


def counted(number: SupportsInt, noun: str) -> str:
    """As in 1 gap, or 1,200 stretches."""
    ending = "" if number == 1 else "es" if noun.endswith("ch") else "s"
    return f"{int(number):,} {noun}{ending}"


def listing(names: Sequence[str], most: int = 40) -> str:
    """Names with commas between them, cut short where they are many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def in_prose(names: Sequence[str]) -> str:
    """As in a, b and c."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def plural_unit(time_unit: str) -> str:
    """A unit of time as it follows a number. A word takes an s, and a symbol doesn't."""
    spelled_out = time_unit in ("sample", "day", "week", "month", "year", "time unit")
    return f"{time_unit}s" if spelled_out else time_unit


def says_yes(value: object) -> bool:
    """Whether an option is set, which may come as a cell from a table of files."""
    return str(value).lower() in ("1", "1.0", "true", "yes", "y", "x")
