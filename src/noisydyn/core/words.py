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
