"""What a column of text holds, decided from all its cells: numbers, codes or words."""

import math
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._errors import InputError, format_list
from .columns import Column, DictionaryColumn, factorize, respelled, summed_without_gaps, to_string_forms
from .numerals import (
    EXACT_BELOW,
    MARKER,
    MISSING_AMONG_NUMBERS,
    are_integers,
    has_leading_zero,
    is_plain,
    normal_spelling,
    parse_both_ways,
    parse_number,
)

FEW_NUMBERS, FEW_WORDS, _STRAY_SHARE = 10, 5, 0.1


def trimmed(cell: str) -> str:
    """`cell` without what the eye misses: padding, and the choice of code points for an accent or blank."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b")
    return cell.strip("\0").strip()


def is_placeholder(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_AMONG_NUMBERS


def spells_a_fraction_twice(texts: Collection[str]) -> bool:
    if not any(text[-1:] == "0" and "." in text for text in texts):
        return False
    fractions = {text.removeprefix("+") for text in map(normal_spelling, texts) if "." in text and is_plain(text)}
    return len(set(map(float, fractions))) < len(fractions)


@dataclass
class CellCounts:
    """What has been seen of one column's cells."""

    declared: Literal["number", "text"] | None = None
    numbers: int = 0
    words: int = 0
    missing: int = 0  # placeholders included
    has_placeholders: bool = False  # cells such as "-" or "none", which are missing only among numbers
    some_numbers: set[float] = field(default_factory=set)
    some_spellings: set[str] = field(default_factory=set)  # of those numbers
    some_words: dict[str, None] = field(default_factory=dict)
    points: int = 0  # cells that only a decimal point explains
    commas: int = 0
    ambiguous: str | None = None  # a cell that both explain, differently
    integers: bool = True  # every number is written as one
    leading_zero: bool = False
    largest: float = 0.0  # in magnitude
    least: float = math.inf
    totals: list[float] = field(default_factory=lambda: [0.0, 0.0])  # with a decimal point, and with a comma
    markers: int = 0  # cells of MARKER
    spelled_na: int = 0  # missing cells that are written NA

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, column: Column) -> None:
        if not isinstance(column, DictionaryColumn):
            column, total = summed_without_gaps(column)
            self.numbers += len(column)
            self.least = float(column.min(initial=self.least))
            self.totals = [own + total for own in self.totals]
            self.markers += int(np.count_nonzero(column == MARKER)) if self.least == MARKER else 0
            return
        if self.declared == "text":
            return
        point, comma = _parsed_both_ways(column)
        by_point, by_comma = ~np.isnan(point), ~np.isnan(comma)
        numeric, values = by_point | by_comma, np.fmax(point, comma)
        word = ~numeric
        word[word] = [not is_placeholder(value) for value in column.values[word]]
        if len(word) and word.all():  # then only their sum is read
            counts = np.append(np.count_nonzero(column.codes >= 0), np.zeros(len(word) - 1, int))
        else:
            counts = column.sizes()
        self.numbers += int(counts[numeric].sum())
        self.words += int(counts[word].sum())
        self.missing += len(column) - int(counts[numeric | word].sum())
        self.has_placeholders = self.has_placeholders or not (numeric | word).all()
        self.points += int(counts[by_point & ~by_comma].sum())
        self.commas += int(counts[by_comma & ~by_point].sum())
        self.ambiguous = self.ambiguous or next(iter(column.values[by_point & by_comma & (point != comma)]), None)
        self.integers = self.integers and are_integers(column.values[numeric])
        self.leading_zero = self.leading_zero or (self.integers and has_leading_zero(column.values[numeric]))
        self.least = values[numeric].min(initial=self.least)
        self.markers += int(counts[values == MARKER].sum())
        for way, own in enumerate((np.where(by_point, point, comma), np.where(by_comma, comma, point))):
            self.totals[way] += float(own[numeric] @ counts[numeric])
        self.largest = np.abs(values[numeric]).max(initial=self.largest)
        if len(self.some_numbers) <= FEW_NUMBERS:
            self.some_numbers.update(np.unique(values[numeric])[: FEW_NUMBERS + 1].tolist())
            self.some_spellings.update(column.values[numeric][: 2 * FEW_NUMBERS])
        if len(self.some_words) <= FEW_WORDS:
            self.some_words.update(dict.fromkeys(column.values[word][: FEW_WORDS + 1]))

    @property
    def many_numbers(self) -> bool:
        return len(self.some_numbers) > FEW_NUMBERS

    @property
    def are_codes(self) -> bool:
        """Whole numbers with leading zeros, as postcodes are, or a few fractions spelled apart, as 3.1 and 3.10."""
        if self.declared or self.words:
            return False
        if self.integers:
            return self.leading_zero
        return not self.many_numbers and spells_a_fraction_twice(self.some_spellings)

    @property
    def mark(self) -> str | None:
        """The decimal mark, or None if it matters and the cells do not tell."""
        if self.points != self.commas:
            return "." if self.points > self.commas else ","
        return None if self.ambiguous else "."

    @property
    def holds(self) -> Literal["number", "integer", "text", "stray"]:
        """Long identifiers are "integer" where int64 can hold them. "stray" is numbers with a few words."""
        if self.declared == "text":
            return "text"
        if self.words:
            # Levels such as 2, 3, 4, 5more are categories; measurements are many, or have fractions.
            few_words = len(self.some_words) <= FEW_WORDS or self.words <= _STRAY_SHARE * self.numbers
            fractions = not self.integers and len(self.some_numbers) > len(self.some_words)
            return "stray" if self.declared or (few_words and (self.many_numbers or fractions)) else "text"
        if self.integers and self.largest >= EXACT_BELOW:
            return "integer" if self.largest < 2**63 and not self.missing else "text"
        return "text" if self.has_placeholders and not self.numbers else "number"


def _parsed_both_ways(column: DictionaryColumn) -> Any:
    return np.array(list(map(parse_both_ways, column.values)), float).reshape(-1, 2).T


def numbers_of(column: DictionaryColumn, mark: str = ".") -> np.ndarray:
    """Trimmed text as numbers, with NaN for any word."""
    point, comma = _parsed_both_ways(column)
    first, second = (comma, point) if mark == "," else (point, comma)
    return column.lookup(np.where(np.isnan(first), second, first), np.nan)


def as_text(column: Column) -> DictionaryColumn:
    """Any column as trimmed text, with just the values that occur."""
    coded = factorize(column)
    return respelled(coded, list(map(trimmed, to_string_forms(coded.values))))


def as_numbers(
    column: DictionaryColumn, what: str, remedy: str, lenient: bool = False, truths: bool = True
) -> np.ndarray:
    """Cells that must be numbers or, with `truths`, true or false. A word is refused or, if `lenient`, missing."""
    column = factorize(column)
    texts = list(map(trimmed, to_string_forms(column.values)))
    numbers = np.array([parse_number(normal_spelling(text) if truths else text) for text in texts], np.float64)
    if not lenient and (words := [texts[i] for i in np.flatnonzero(np.isnan(numbers)) if not is_placeholder(texts[i])]):
        raise InputError(f"{what} must hold numbers, but has {format_list(words)}. {remedy}.")
    return column.lookup(numbers, np.nan)
