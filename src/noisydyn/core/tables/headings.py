"""What a column's heading says: whether it is a clock or a counter, and in which unit."""

import re
import unicodedata

SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
YEARS = {"year": 1.0, "kyr": 1e3, "Myr": 1e6}
CALENDAR = ("year", "month", "day", "h", "min", "s", "ms")

SYMBOL = (
    r"([pnuµμmckMd]?(V|A|T|N|Pa|Hz|Ohms?|Ω|S|W|J|g|m|s|l|L|M|mol|bar|rad)|°[CF]?|%|‰|G|K|dB"
    r"|[Dd]eg ?\w*|dps|[Vv]olts?|sec\w*|msec|min|h|days?|years?|mmHg|cmH2O|bpm|ppm|ppb|lux"
    r"|a\.?u\.?|counts?|no_?units?|ticks|[Gg]auss|\d+ samples)"
)
UNIT = re.compile(
    rf"[(\[].*[)\]]|1?/?{SYMBOL}([\^²³]?-?\d?[/*·. ]\(?{SYMBOL}\)?)*([²³]|\^-?\d|(?<=/s)2)?"
)
_SPELLINGS = {
    "ns": "ns nsec nano nanos nanosecond",
    "µs": "μs us usec μsec micros microsec microsecond",
    "ms": "ms msec milli millis millisec millisecond",
    "s": "s sec second seconde sek sekunde sekunden seg segundo 秒",
    "min": "min minute minuten minuto",
    "h": "h hr hour stunde stunden heure hora",
    "day": "d day tage jour dia",
    "week": "week wk woche semaine semana",
    "month": "month monat mois",
    "year": "year yr jahr jahre annee ano anno 年",
    "kyr": "ka kyr ky",
    "Myr": "myr",
    "sample": "sample frame tick",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_TIME_WORD = re.compile(
    r"time(?!s? (of|to) )|stamp|elapsed|zeit|время|时间|時間|時刻|시간"
    r"|\b(date|datum|fecha|clock|utc|unix|temps|tiempo|tempo|tijd|tid|czas|aika)\b"
)
_COUNTER_WORDS = re.compile(
    r"\b(index|idx|samples?|counter|packet|frames?|rownames|rows?|record|seq|sequence|nseq"
    r"|unnamed)\b|^(n|no|nr|num|number|i|k|id|obs|count)$"
)


def words(name: str) -> str:
    """The heading as lower-case words without accents, digits or punctuation."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFC", plain))
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def stated_unit(name: str) -> str:
    """The unit in a heading's brackets, or after its slash as in ``t / s``."""
    found = re.search(r"[(\[（]\s*([^()\[\]（）]+?)\s*[)\]）]| / (\S+)$", name)
    unit = (found[1] or found[2]) if found else ""
    return "" if re.fullmatch(r"[A-Za-z]?\d+", unit) else unit


def time_unit(text: str) -> str | None:
    """The unit of time that ``text`` spells, such as "ms" for msec or "kyr" for ka b2k."""
    if re.search(r"[/^²³*·]|-\d", text) or text in ("S", "mS", "uS", "µS", "μS", "H", "D"):
        return None
    parts = words(text).split()
    parts = parts[1:] if parts[:1] in (["in"], ["cal"]) else parts
    return _UNITS.get(parts[0]) or _UNITS.get(parts[0].removesuffix("s")) if parts else None


def clock_unit(name: str, unit: str) -> str | None:
    """The unit of time of a column that is a clock, from its unit or its heading."""
    if unit and (found := time_unit(unit.lower())):
        return found
    found_in_name = (time_unit(word) for word in reversed(words(name).split()))
    return next((found for found in found_in_name if found and found != "sample"), None)


def clock_rank(name: str, unit: str) -> int:
    """2 for a heading that says time, 1 for one that may mean it, such as t or day, else 0."""
    text = words(name)
    if _TIME_WORD.search(text) or time_unit(unit) not in (None, "sample"):
        return 2
    bare = words(re.split(r"[(\[（]", name)[0])
    if re.fullmatch(r"t|ts|epoch|age|x value|t \w+", bare):
        return 1
    return int(len(bare) > 1 and bare.count(" ") < 2 and bool(clock_unit(bare.split()[-1], "")))


def calendar_part(name: str) -> str | None:
    """Which of ``CALENDAR`` a column named Year, Month and so on holds."""
    text = words(name).removeprefix("utc ")
    unit = time_unit(text) if len(text) > 1 and " " not in text else None
    return unit if unit in CALENDAR else None


def is_age(name: str) -> bool:
    """Whether the clock counts back from the present."""
    return bool(re.search(r"\b(age|bp|b k|ago)\b", words(name)))


def is_counter_name(name: str) -> bool:
    """Whether the heading is one that numbers rows, samples or packets."""
    return name.strip() == "#" or bool(_COUNTER_WORDS.search(words(name)))
