"""A log's scores: which class each column is for, and the predictions that they make."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from .._data.cells import as_numbers
from .._data.columns import Column, DictionaryColumn, Frame, sort_order, to_string_form, to_string_forms
from .._data.labels import LabelIndex, add_labels, distinct_labels
from .._data.respelling import usual_spellings
from .._data.segments import as_objects
from .._errors import InputError, format_list
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest, bind, usual_positive
from .._metrics.predictions import Scores, check_probabilities

NOTHING_TO_SCORE = "No row has both a true value and a prediction. Check the columns."
_OPPOSITES: list[tuple[Any, Any]] = [
    (0, 1),
    (False, True),
    *((case(no), case(yes)) for no, yes in (("no", "yes"), ("false", "true")) for case in (str, str.title, str.upper)),
]


class Scoring(NamedTuple):
    classes: np.ndarray
    positive: int
    orders: tuple[tuple[int, ...], ...]  # for each model, its column for each class; (0,) for the positive class alone
    threshold: float
    metrics: tuple[Metric, ...]  # those that read scores, led by one that names the positive class
    aliases: dict[str, str | None]  # of the true labels

    @classmethod
    def of(
        cls,
        truths: Iterable[tuple[np.ndarray, np.ndarray]],
        columns: Sequence[Sequence[Hashable]],
        wanted: MetricRequest,
        threshold: float,
        guess: bool,
    ) -> "Scoring":
        labels, sizes, aliases = _true_labels(truths, guess)
        if not len(labels):
            raise InputError(NOTHING_TO_SCORE)
        widest = max(columns, key=len)
        classes = _two_classes(labels, wanted.positive) if len(widest) == 1 else _classes_of_columns(labels, widest)
        if len(classes) > 2 and min(map(len, columns)) < len(classes):
            raise InputError(f"There are {len(classes):,} classes, so each model needs a column of scores for each.")
        if min(map(len, columns)) == 1 and wanted.positive is None and usual_positive(classes) is None:
            raise InputError(f"Say which of {format_list(classes)} the scores are for, with `positive`.")
        counts = np.bincount(LabelIndex(to_string_forms(classes)).find(to_string_forms(labels)), sizes, len(classes))
        positive = wanted.find_positive_index(classes, counts)
        orders = tuple(
            (0,) if len(own) == 1 else tuple(_places_by_name(own, classes) or range(len(own))) for own in columns
        )
        specs = ["roc_auc", *(spec for spec in wanted.specs if MetricRequest((spec,)).reads & {"rank", "probability"})]
        metrics = tuple(bind(spec, "class", classes, positive, False) for spec in specs)
        return cls(classes, positive, orders, threshold, metrics, aliases)

    def scores(self, frame: Frame) -> list[Scores]:
        """From a frame of just the scores' columns. A missing one is NaN."""
        found, first = [], 0
        needs_probabilities = any(metric.reads == "probability" for metric in self.metrics)
        for order in self.orders:
            columns = [_numbers(frame.names[first + j], frame.columns[first + j]) for j in order]
            values = np.column_stack(columns)
            if needs_probabilities:
                what = f"The column {str(frame.names[first])!r}" if len(order) == 1 else "`scores`"
                check_probabilities(values[~np.isnan(values).any(1)], what)
            found.append(Scores(values, "probability"))
            first += len(order)
        return found

    def takes_the_highest(self, columns: int) -> bool:
        """As a classifier's own `predict` does, which gives a tie to the first class."""
        return columns > 2 or (columns == 2 and self.threshold == 0.5)

    def predictions(self, scores: Scores) -> DictionaryColumn:
        values, positive = scores.values, self.positive
        if self.takes_the_highest(values.shape[1]):
            codes = values.argmax(1)
        else:
            is_positive = scores.ranks(positive)[:, 0] >= self.threshold
            codes = (is_positive if positive else ~is_positive).view(np.int8)
        if np.isnan(values.min(initial=0)):
            codes[np.isnan(values).any(1)] = -1
        return DictionaryColumn(self.classes, codes)

    def places(self, labels: np.ndarray) -> np.ndarray:
        """Among the classes, or -1."""
        return LabelIndex(to_string_forms(self.classes)).find(to_string_forms(labels))


def same_scoring(first: Scoring | None, second: Scoring | None) -> bool:
    ours, theirs = (
        own and (to_string_forms(own.classes), own.positive, own.orders, own.threshold) for own in (first, second)
    )
    return ours == theirs


def _numbers(name: Hashable, column: Column) -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        return as_numbers(column, f"The scores {str(name)!r}", "Mend those cells", truths=False)
    return column.astype(np.float64, copy=False)


def label_counts(frames: Iterable[Frame]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The labels in each one's first column, and the rows of each."""
    columns = (as_objects(distinct_labels(frame.columns[0])) for frame in frames)
    return [(coded.values, _counts(coded)) for coded in columns]


def _true_labels(
    truths: Iterable[tuple[np.ndarray, np.ndarray]], guess: bool
) -> tuple[np.ndarray, np.ndarray, dict[str, str | None]]:
    """Sorted, with their rows, and the usual spelling of those that have several."""
    labels: np.ndarray = np.empty(0, object)
    sizes: np.ndarray = np.zeros(0)
    for values, own in truths:
        labels, places = add_labels(labels, values)
        sizes = np.append(sizes, np.zeros(len(labels) - len(sizes))) + np.bincount(places, own, len(labels))
    may_be_respelled = guess and any(isinstance(label, str) for label in labels)
    aliases = usual_spellings(dict(zip(to_string_forms(labels), sizes, strict=True))) if may_be_respelled else {}
    if aliases:
        usual = np.array([aliases.get(text, text) or "" for text in to_string_forms(labels)])
        merged = DictionaryColumn(*np.unique(usual[usual != ""], return_inverse=True))
        labels, sizes = merged.values.astype(object), np.bincount(merged.codes, sizes[usual != ""])
    order = sort_order(labels)
    return labels[order], sizes[order], aliases


def _counts(column: DictionaryColumn) -> np.ndarray:
    if len(column.values) <= 2:  # comparing is several times quicker
        return np.array([np.count_nonzero(column.codes == code) for code in range(len(column.values))])
    return column.sizes()


def _two_classes(labels: np.ndarray, positive: Any) -> np.ndarray:
    """Rows of one class have another that they lack."""
    if len(labels) > 2:
        raise InputError(
            f"One column of scores is for two classes, but there are {len(labels):,}: {format_list(labels)}. "
            "Give a column for each class."
        )
    if len(labels) == 2:
        return labels
    usual = [pair for pair in _OPPOSITES if to_string_form(labels[0]) in map(to_string_form, pair)]
    if usual and (positive is None or to_string_form(positive) in map(to_string_form, usual[0])):
        return np.array(usual[0], object)
    other = (
        f"not {to_string_form(labels[0])}"
        if positive is None or to_string_form(positive) == to_string_form(labels[0])
        else positive
    )
    return np.array([labels[0], other], object)


def _classes_of_columns(labels: np.ndarray, names: Sequence[Hashable]) -> np.ndarray:
    """The true labels, and any others that the columns' names show."""
    if len(names) == len(labels):
        return labels
    for stems in _stems(names):
        if ((places := LabelIndex(stems).find(to_string_forms(labels))) >= 0).all():
            classes = np.array([int(stem) if stem.isdecimal() else stem for stem in stems], object)
            classes[places] = labels
            return classes[sort_order(classes)]
    raise InputError(
        f"There are {len(names):,} columns of scores for the {len(labels):,} classes {format_list(labels)}. "
        "Give a column "
        "for each class, in sorted order or named after it."
    )


def _stems(names: Sequence[Hashable]) -> list[list[str]]:
    """What the names might say of the classes: whole, or less the start that they share, as in p_cat and p_dog."""
    texts = list(map(to_string_form, names))
    shared = "".join(
        first for first, *_ in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    )
    starts = 0, len(re.sub(r"[^\W_]*$", "", shared)), len(shared)
    return [[text[start:] for text in texts] for start in dict.fromkeys(starts)]


def _places_by_name(names: Sequence[Hashable], classes: np.ndarray) -> list[int] | None:
    if all(isinstance(name, int) for name in names) and list(names) == list(range(len(names))):
        return None
    for stems in _stems(names):
        places = LabelIndex([stem.casefold() for stem in stems]).find(
            [text.casefold() for text in to_string_forms(classes)]
        )
        if (places >= 0).all() and len(set(places)) == len(places):
            return places.tolist()
    return None
