"""Class labels, and the one rule for when two labels or levels are the same.

Spellings of a truth value or a whole number, such as TRUE, true, 1 and 1.0, are one label, and all others differ.
The rule needs no context, so it gives the same classes however the rows are batched. `respelling.py` has the guesses
that go further.

New data may have been respelled since a model was fitted, as when a spreadsheet turns 007 into 7. So a fitted model
also looks for a label or level that it does not know by its value.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._errors import InputError, format_list
from .cells import as_numbers
from .columns import Column, DictionaryColumn, factorize, from_objects, sort_order, to_string_form, to_string_forms
from .limits import MAX_CLASSES
from .numerals import EXACT_BELOW, is_plain, normal_spelling, parse_number
from .respelling import LabelMatcher, texts_of

_FEW_NUMBERS = 20
_MAY_BE_ONE_LEVEL = re.compile(r"\d\.\d*\n|e-\d+\n|\n(?i:true|false)\n")


def _level_key(text: str) -> str:
    """As `normal_spelling`. A fraction that a program wrote may also be off in its last digits, as 0.1 + 0.2 is."""
    is_written = text[-1:].isdigit() and is_plain(text) and repr(float(text)) == text
    return _value_key(text, np.float32) if is_written else normal_spelling(text)


def distinct_levels(texts: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each level."""
    levels = tuple(dict.fromkeys(texts))
    if not _MAY_BE_ONE_LEVEL.search("\n".join(["", *levels, ""])):
        return levels
    first: dict[str, str] = {}
    return tuple(text for text in levels if first.setdefault(_level_key(text), text) is text)


def _value_key(text: str, precision: type = float) -> str:
    """The same text for all spellings of one truth value, number or time. Fractions are rounded to `precision`."""
    if is_plain(numeral := normal_spelling(text).strip()):
        number = parse_number(numeral)
        if not abs(number) < EXACT_BELOW:
            return numeral
        return to_string_form(number if number.is_integer() or abs(number) < 1e-30 else float(precision(number)))
    try:
        moment = datetime.fromisoformat(text)
        return str(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
    except (ValueError, OverflowError):
        return text


class LabelIndex:
    """Finds labels or levels among known ones, by spelling or, failing that, by value."""

    def __init__(self, known: Sequence[str]) -> None:
        self._places = {text: place for place, text in enumerate(known)}

    def find(self, texts: Iterable[str], by_value: bool = True) -> np.ndarray:
        """Each text's place, or -1."""
        known = self._places
        return np.array(
            [known[text] if text in known else self._find_other(text, by_value) for text in texts], np.int64
        )

    def respellings(self, column: Column) -> dict[str, str]:
        """The known spelling of each of the column's values that is guessed to have another."""
        texts = texts_of(column)
        return {} if all(map(self._places.__contains__, texts)) else self._lookalikes.match(texts)

    def _find_other(self, text: str, by_value: bool) -> int:
        place = self._places_by_level.get(_level_key(text), -1)
        # A fraction may have been stored as float32 on the way.
        return self._places_by_value.get(_value_key(text, np.float32), -1) if place < 0 and by_value else place

    @cached_property
    def _places_by_level(self) -> dict[str, int]:
        return {_level_key(known): place for known, place in self._places.items()}

    @cached_property
    def _places_by_value(self) -> dict[str, int]:
        return {_value_key(known, np.float32): place for known, place in self._places.items()}

    @cached_property
    def _lookalikes(self) -> LabelMatcher:
        return LabelMatcher(self._places)


def distinct_labels(column: Column) -> DictionaryColumn:
    """The column's labels, sorted. A label that is spelled in several ways goes by the first."""
    coded = factorize(column)
    if coded.values.dtype.kind not in "OU":
        return coded
    same = from_objects(list(map(normal_spelling, to_string_forms(coded.values))))
    if len(same.values) == len(coded.values):
        return coded
    return DictionaryColumn(coded.values[np.unique(same.codes, return_index=True)[1]], coded.lookup(same.codes, -1))


def respellings(ours: Sequence[str], theirs: Sequence[str], guess: bool = False) -> dict[str, str]:
    """Our spelling for each of their labels that only its value matches or, if allowed, a `guess`.

    A list that spells one value in two ways, such as 3.1 and 3.10, holds codes, so that value matches nothing.
    """
    normal = set(map(normal_spelling, ours))
    if not ours or not (unknown := [text for text in theirs if normal_spelling(text) not in normal]):
        return {}
    by_value = {_value_key(text): text for text in ours}
    ways = Counter(map(_value_key, ours)) | Counter(map(_value_key, theirs))
    found = {text: by_value[key] for text in unknown if (key := _value_key(text)) in by_value and ways[key] == 1}
    return (LabelMatcher(ours).match(theirs) if guess else {}) | found


def add_labels(
    known: np.ndarray, more: np.ndarray, by_value: bool = False, guess: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`known` followed by those of `more` that are new, and the place there of each of `more`.

    A fitted model's classes are also found `by_value` and, if it may, by `guess`.
    """
    ours, theirs = to_string_forms(known), to_string_forms(more)
    respelled = respellings(ours, theirs, guess) if by_value else {}
    index = {normal_spelling(text): place for place, text in enumerate(ours)}
    places = np.array([index.get(normal_spelling(respelled.get(text, text)), -1) for text in theirs], np.int64)
    new = places < 0
    if not new.any():
        return known, places
    places[new] = len(known) + np.arange(np.count_nonzero(new))
    if not len(known):
        return more, places
    types = {known.dtype.kind, more.dtype.kind}
    return np.concatenate([known, more[new]], dtype=None if len(types) == 1 or types <= set("fiu") else object), places


def unite_classes(
    first: np.ndarray, second: np.ndarray, by_value: bool = False, guess: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted classes of both, and where those of each fall among them."""
    both, places = add_labels(first, second, by_value, guess)
    order = sort_order(both) if len(both) > len(first) else np.arange(len(first))
    ranks = np.argsort(order)
    return both[order], ranks[: len(first)], ranks[places]


class Labels(NamedTuple):
    classes: np.ndarray  # sorted
    codes: np.ndarray  # uint32, into classes


def encode_labels(column: Column, what: str = "The target", batch: bool = False) -> Labels:
    """Labels that are all present. One `batch` of many may have nearly as many classes as rows."""
    coded = distinct_labels(column)
    check_classes(coded.values, None if batch or isinstance(column, DictionaryColumn) else len(column), what)
    truths = coded.values.dtype.kind == "O" and all(isinstance(value, bool) for value in coded.values[:3])
    return Labels(coded.values.astype(bool) if truths else coded.values, coded.codes.astype(np.uint32))


class ClassCounter:
    """The classes of a target that comes in batches, and the rows of each."""

    def __init__(self, what: str) -> None:
        self.classes, self.sizes = np.empty(0), np.empty(0, np.int64)
        self._what, self._numeric = what, False

    def add(self, column: Column) -> Labels:
        labels, self._numeric = encode_labels(column, self._what, batch=True), not isinstance(column, DictionaryColumn)
        self.classes, old, new = unite_classes(self.classes, labels.classes)
        check_classes(self.classes, None, self._what)
        sizes = np.zeros(len(self.classes), np.int64)
        sizes[old] = self.sizes
        sizes[new] += np.bincount(labels.codes)
        self.sizes = sizes
        return labels

    def check(self) -> None:
        """After the last batch, refuse a target with nearly as many numbers as rows."""
        check_classes(self.classes, int(self.sizes.sum()) if self._numeric else None, self._what)


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """How far beyond chance two arrays of class codes are equal, from 0 for chance or one class to 1 for always."""
    by_chance = np.sum((np.bincount(first) / len(first)) ** 2)
    return float((np.mean(first == second) - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0


def check_codes(codes: np.ndarray, count: int) -> np.ndarray:
    """Codes as the kernels take them. They index arrays by these, and check no bounds."""
    codes = codes.astype(np.uint32, copy=False)
    if len(codes) and codes.max() >= count:
        raise ValueError(f"A code is outside the {count} that the arrays were made for.")
    return codes


def check_classes(classes: np.ndarray, rows: int | None, what: str) -> None:
    """Refuse values that are measurements rather than classes, or too many."""
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise InputError(f"{what} contains infinity; remove those rows.")
    fractions = classes.dtype.kind == "f" and bool((classes != np.round(classes)).any())
    if fractions or (rows and classes.dtype.kind in "fiu" and len(classes) > max(_FEW_NUMBERS, rows / 2)):
        raise InputError(
            f"{what} is continuous, with {len(classes):,} different numbers, and a classifier needs classes. "
            "Choose another target, bin this one, or use a regressor, as with `model=Ridge()`."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{what} has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}; "
            "check that it is the right column, or merge the rare classes."
        )


def check_several_classes(classes: np.ndarray, what: str) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{what} has only one class, {str(classes[0])!r}, so there is nothing to predict; "
            "choose another target or add rows of other classes."
        )


def _without_case_or_punctuation(label: str) -> str:
    # Signs and inner dots stay, since they tell "<=50K" from ">50K", "A+" from "A-" and 1.5 from 15.
    words = label.casefold().strip(" \t'\"").rstrip(" .,;:!")
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", "", words) or label


def lookalikes(labels: Iterable[str]) -> str | None:
    """The labels that differ only by case or punctuation, if any do."""
    alike: dict[str, list[str]] = {}
    for label in labels:
        alike.setdefault(_without_case_or_punctuation(label), []).append(label)
    sets = [" and ".join(map(repr, group[:4])) for group in alike.values() if len(group) > 1]
    return ", ".join(sets[:4]) or None


def lookalike_warnings(classes: np.ndarray) -> list[str]:
    if classes.dtype.kind in "OU" and (shown := lookalikes(to_string_forms(classes))):
        return [f"The labels {shown} differ only by case or punctuation; if they are one class, spell them the same."]
    return []


def check_same_labels(
    known: np.ndarray, other: np.ndarray, known_in: str, other_in: str, by_value: bool = False, guess: bool = False
) -> None:
    """Refuse labels that would all count as wrong only because they are spelled another way."""
    ours, theirs = to_string_forms(known), to_string_forms(other)
    places = add_labels(known, other, by_value, guess)[1]
    strange = [text for text, place in zip(theirs, places, strict=True) if place >= len(known)]
    stripped = {_without_case_or_punctuation(text): text for text in ours}
    originals = {text: stripped[key] for text in strange if (key := _without_case_or_punctuation(text)) in stripped}
    if not by_value:
        originals |= respellings(ours, theirs)
    if originals:
        raise InputError(
            f"The labels {format_list(originals)} in {other_in} are spelled "
            f"{format_list(originals.values())} in {known_in}; "
            "spell them the same in both."
        )
    if strange and len(strange) == len(theirs):
        raise InputError(
            f"No label in {other_in} ({format_list(theirs)}) is one of those in {known_in} ({format_list(ours)}); "
            "check that both are the same column, coded the same way."
        )


def regression_target(column: Column, what: str = "The target") -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        column = as_numbers(
            column, what, "A regressor needs numbers; mend those cells, or use a classifier", truths=False
        )
    if np.isnan(column).any():
        raise InputError(f"{what} has words for a missing value; make those cells empty.")
    if np.isinf(column).any():
        raise InputError(f"{what} contains infinity; remove those rows.")
    return column.astype(np.float64)
