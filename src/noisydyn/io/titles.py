"""Telling a title, which may name a patient, from headings that have as many words."""

import re
from itertools import pairwise

from noisydyn.core.tables.headings import SYMBOL, clock_rank, is_counter_name, stated_unit

TITLE_NOTE = (
    "The line above the table reads like a title or a person's name, so the channels are not "
    "named after it. If it holds their names, write them in lower case."
)

_TITLE_WORD = re.compile(
    r"(?i)\b(recording|session|trial|visit|export|measurement|experiment|study|test|run|patient"
    r"|subject|participant|mrs?|ms|dr)\b"
)
_SENTENCE = re.compile(r"[A-Z][a-z]{2,},? (\w+,? )*[a-z]{2,}\b")
_MEASURED = re.compile(
    r"(?i)left|right|hands?|arm|leg|foot|finger|wrist|head|heart|blood|tremor|raw|mean|total"
    r"|acc(el\w*)?|gyro\w*|e[cemo]g|signal|channel|sensor|axis|values?|data|amplitude|level|rate"
    r"|voltage|current|power|pressure|temp(erature)?|position|velocity|speed|angle|force|flow"
    r"|counts?|number|index|concentration|input|output|response|prey|predator|substrate|product"
)


def is_running_text(line: str, data: str, separator: str) -> bool:
    """Whether the separators in ``line`` may be just the spaces and commas of a phrase."""
    if separator == " ":
        return not re.search(r'\S(\s\s|\t)|"', line.strip())
    return separator == "," and ", " not in data and not re.search(r',\S|"', line)


def is_title(text: str, columns: int, set_apart: bool) -> bool:
    """Whether a phrase is written as a title or a person's name is, with no sign of a heading.

    Above several columns, or ``set_apart`` by an empty line, a sentence is a title too.
    """
    words = re.findall(r"[^\W_]+", text)
    if len(words) < 2 or not words[0][0].isupper() or _has_heading(text, words[0]):
        return False
    if _TITLE_WORD.search(text) or ((columns > 1 or set_apart) and _SENTENCE.match(text)):
        return True
    if len(words) == columns > 2 and all(word.istitle() for word in words):  # Roll Pitch Yaw
        return False
    unknown = [word if word.isalpha() and not _MEASURED.fullmatch(word) else "" for word in words]
    return any(_is_name(first, second) for first, second in pairwise(unknown))


def _has_heading(text: str, first: str) -> bool:
    initial = text.startswith(f"{first}.")
    clock = not initial and (clock_rank(first, "") or is_counter_name(first))
    return bool(clock or re.fullmatch(SYMBOL, stated_unit(text)))


def _is_name(first: str, second: str) -> bool:
    """Jane Roe, J. Roe, ROE Jane or JANE DOE, but not Fz Cz, AccX AccY or EMG EOG."""
    pair = first, second
    if not all(word.istitle() or word.isupper() for word in pair):
        return False
    return any(len(word) >= (3 if word.istitle() else 4) for word in pair)
