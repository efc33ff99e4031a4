"""When text is a number, and which. Files, frames, labels and warnings all ask here."""

import math
import re
from collections.abc import Collection

# Among words these may well be levels; among numbers they can only mean a missing cell. They match in lower case.
MISSING_AMONG_NUMBERS = frozenset(
    {"-", "--", "\u2013", "\u2014", ".", "?", "na", "n.a.", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n"}
)
MARKER = -999  # the one number that is guessed to mean a missing cell
EXACT_BELOW = 2**53  # float64 merges whole numbers from here on

PLAIN_PATTERNS = {mark: rf"(?i:[-+]?(?:(?:\d+\{mark}?\d*|\{mark}\d+)(?:e[-+]?\d+)?|inf|infinity))" for mark in ".,"}
_PLAIN = {mark: re.compile(pattern, re.A) for mark, pattern in PLAIN_PATTERNS.items()}
# As a spreadsheet shows a number: -$1,234.50, 1.234,5 €, 12%.
_FORMATTED = {
    mark: re.compile(
        rf"(?:[-+]?[$€£¥]\s?)?[-+]?(?:[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+|\d+)(?:\{mark}\d+)?\s?[$€£¥%]?"
    )
    for mark, group in (".,", ",.")
}
_FORMATTING = {mark: re.compile(rf"[^-\d{mark}]") for mark in ".,"}
_FIRST_CHARACTERS = frozenset("0123456789+-\u2212.,$€£¥(iI")
_INTEGER_LINES = re.compile(r"(?:[-+]?\d{1,400}\n)*+", re.A)
_LEADING_ZERO = re.compile(r"\n0\d", re.A)
_TRUTH_VALUES = {"true": "1", "false": "0"}


def are_integers(texts: Collection[str]) -> bool:
    """Whether each text is only digits, after any sign."""
    lines = "\n".join([*texts, ""])  # one match over all of them is several times as quick
    return lines.count("\n") == len(texts) and _INTEGER_LINES.fullmatch(lines) is not None


def has_leading_zero(texts: Collection[str]) -> bool:
    return _LEADING_ZERO.search("\n".join(["", *texts])) is not None


def without_zero_decimals(text: str) -> str:
    """7 for 7.0, as pandas writes a whole number once its column has a gap."""
    whole, point, zeros = text.partition(".")
    return whole if point and not zeros.strip("0") and are_integers([whole]) else text


def normal_spelling(text: str) -> str:
    """The same text for spellings of a truth value or a whole number."""
    return _TRUTH_VALUES.get(text.lower()) or without_zero_decimals(text)


def is_plain(text: str, mark: str = ".") -> bool:
    """Whether `text` is a number as programs write it, with no currency, thousands or percent sign."""
    return _PLAIN[mark].fullmatch(text) is not None


def parse_number(text: str, mark: str = ".") -> float:
    """The value of `text` if `mark` is the decimal mark, or NaN."""
    if text[:1] not in _FIRST_CHARACTERS:
        return math.nan
    text = text.replace("\u2212", "-")
    if is_plain(text, mark):
        return float(text.replace(",", "."))
    if text[0] == "(" and text[-1] == ")":  # an accountant's minus
        text = "-" + text[1:-1]
    elif text[-1] == "-":
        text = "-" + text[:-1]
    if _FORMATTED[mark].fullmatch(text) and text.count("-") < 2:
        return float(_FORMATTING[mark].sub("", text).replace(",", "."))
    return math.nan


def parse_both_ways(text: str) -> tuple[float, float]:
    """The value of `text` with a decimal point and with a decimal comma. 1,234 has two."""
    point = parse_number(text)
    return point, parse_number(text, ",") if "," in text or "." in text else point


def is_number(text: str) -> bool:
    return not all(map(math.isnan, parse_both_ways(text)))
