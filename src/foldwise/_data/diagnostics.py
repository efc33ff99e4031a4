"""What a report says of the data: its size, and the warnings that an expert would give. No model is needed."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._errors import format_list
from .._formatting import format_count
from .columns import Column, DictionaryColumn, Frame, concatenate, factorize, is_missing, stack_frames
from .containers import Features, is_sparse, matrix_of
from .copies import RowSample
from .dataset import AnyDataset, DataOrigin, Dataset, FileDataset, check_not_empty
from .encoding import EncodedFeatures, encode_like
from .labels import ClassCounter, Labels, encode_labels, lookalike_warnings, lookalikes
from .numerals import is_number, is_plain
from .schema import CATEGORICAL, COMPLEMENT, GAUSSIAN, KERNEL, KIND_TITLES, KINDS, MULTINOMIAL, POISSON, Schema
from .symptoms import far_value_warnings, group_like_columns, whole_column, whole_number_columns

_ENOUGH_ROWS = 20  # with fewer, any column may look like an identifier or a leak
_FEW_LEVELS = 300
_GAP_IN_DEVIATIONS = 4.0
_FIRST_ROWS, _FIRST_CELLS = 1000, 2**15  # enough to see what a column is like
_COMPARED_PAIRS = 48
_SAMPLE_CELLS = 2**20  # of a streamed file
_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id|index|key|uuid|row|unnamed: 0)$|[a-z]I[dD]$")
_UNIT = re.compile(r"(?<=[\d.,]) ?[^\W\d]{1,4}$")


class DataDescription(NamedTuple):
    origin: DataOrigin
    rows: int  # that have a label
    unlabelled: int
    groups: int
    classes: np.ndarray | None  # None if the target is a number
    class_sizes: np.ndarray  # and then empty
    schema: Schema | None = None  # None if the features are no table, such as raw text for a pipeline
    missing_cells: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def columns(self) -> list[dict[str, Any]]:
        if (schema := self.schema) is None:
            return []
        return [{"name": schema.name(j), "kind": KINDS[kind]} for j, kind in enumerate(schema.kinds.tolist())]

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": self.origin.name,
            "read_as": self.origin.read_as,
            "target": self.origin.target,
            "rows": self.rows,
            "unlabelled_rows": self.unlabelled,
            "missing_cells": self.missing_cells,
            "columns": self.columns,
        }

    def lines(self) -> list[str]:
        parts = [format_row_count(self.rows, self.groups, self.unlabelled)]
        if self.schema is not None:
            kinds = zip(map(len, self.schema.positions), KIND_TITLES.values(), strict=True)
            counts = ", ".join(f"{count:,} {title}" for count, title in kinds if count)
            parts.append(f"{format_count(len(self.schema.kinds), 'column')} ({counts})")
        if self.missing_cells:
            parts.append(format_count(self.missing_cells, "missing cell"))
        headline = (f"{self.origin.name}: " if self.origin.name else "") + ", ".join(parts)
        return [headline, *([f"Read as {self.origin.read_as}"] if self.origin.read_as else [])]


def format_row_count(rows: int, groups: int = 0, unlabelled: int = 0) -> str:
    grouped = f" in {format_count(groups, 'group')}" if groups else ""
    return format_count(rows, "row") + grouped + (f" (and {unlabelled:,} with no label)" if unlabelled else "")


def describe(
    data: Dataset, target: Labels | np.ndarray, class_sizes: np.ndarray, encoded: EncodedFeatures | None
) -> DataDescription:
    """Of rows in memory. `encoded` is their features as a model read them, if it says."""
    classes = target.classes if isinstance(target, Labels) else None
    groups = data.group_count if data.unit == "groups" else 0
    counts = DataDescription(data.origin, len(data), data.unlabelled, groups, classes, class_sizes)
    if (encoded := encoded or data.encoded_if_tabular()) is None:
        return counts._replace(warnings=tuple(_target_warnings(counts)))
    missing = _missing_by_column(encoded.features) if encoded.missing is None else encoded.missing
    return _completed(counts, missing, encoded, target)


class DataProfile:
    """Describes labelled rows that pass by in batches. Counts are exact, and leaks are sought in a sample."""

    def __init__(self, source: AnyDataset, seek_copies: bool = False) -> None:
        self._source, self._classes = source, ClassCounter(source.origin.target_phrase)
        self.rows = RowSample(source.table.rows if isinstance(source, FileDataset) else len(source))
        self._seek_copies = seek_copies
        cells = source.table.rows * len(source.columns) if isinstance(source, FileDataset) and source.is_large else 0
        self._share = _SAMPLE_CELLS / max(cells, _SAMPLE_CELLS)
        self._rng = np.random.default_rng(list(b"foldwise"))  # a usual seed might repeat a simulated table
        self._features: list[Features] = []
        self._targets: list[Column] = []
        self._unlabelled, self._missing = 0, np.int64(0)

    def watch(self, batches: Iterable[Dataset]) -> Iterator[Dataset]:
        for batch in batches:
            self._unlabelled += batch.unlabelled
            if len(batch):
                self._add(batch)
            yield batch
        check_not_empty(int(self._classes.sizes.sum()), self._unlabelled, self._source.origin)
        self._classes.check()

    def _add(self, batch: Dataset) -> None:
        features, target = batch.features, batch.target
        labels = self._classes.add(target)
        if self._seek_copies:
            self.rows.add(features, DictionaryColumn(*labels))
        self._missing += _missing_by_column(features)
        if self._share < 1:
            sampled = self._rng.random(len(batch)) < self._share
            if not self._features:
                sampled[: _first_rows(len(features.names))] = True
            features, target = features.take(rows := sampled.nonzero()[0]), target[rows]
        self._features.append(features)
        self._targets.append(target)

    def describe(self, schema: Schema) -> DataDescription:
        """`schema` is that of all the rows."""
        classes, sizes = self._classes.classes, self._classes.sizes
        counts = DataDescription(self._source.origin, int(sizes.sum()), self._unlabelled, 0, classes, sizes)
        labels = encode_labels(concatenate(self._targets), batch=True)
        features = stack_frames(self._features)
        return _completed(counts, np.asarray(self._missing), encode_like(features, schema), labels)


def describe_from_counts(
    first: Dataset, counts: DataDescription, missing: np.ndarray, schema: Schema
) -> DataDescription:
    """Of rows that were counted elsewhere. Leaks are sought in the `first` batch."""
    return _completed(counts, missing, encode_like(first.features, schema), encode_labels(first.target, batch=True))


def _missing_by_column(features: Features) -> np.ndarray:
    matrix = matrix_of(features)
    if isinstance(features, Frame) and matrix is None:
        return np.array([np.count_nonzero(is_missing(column)) for column in features.columns], np.int64)
    values = matrix.data if is_sparse(matrix) else matrix
    if values.dtype.kind != "f" or not np.isnan(values.min(initial=0)):
        return np.zeros(matrix.shape[1], np.int64)
    if is_sparse(matrix):
        return np.bincount(matrix.indices[np.isnan(values)], minlength=matrix.shape[1])
    return np.count_nonzero(np.isnan(matrix), axis=0)


def _completed(
    counts: DataDescription, missing: np.ndarray, sample: EncodedFeatures, target: Labels | np.ndarray
) -> DataDescription:
    """`missing` counts each column's missing cells in all the rows, of which `sample` has all or some."""
    schema, warnings = sample.schema, list(_target_warnings(counts))
    if counts.rows >= _ENOUGH_ROWS:
        warnings += _column_warnings(_as_measurements(sample), target, counts, missing)
    are_counts = (schema.kinds == MULTINOMIAL) | (schema.kinds == COMPLEMENT)  # a missing count is a count of 0
    return counts._replace(schema=schema, missing_cells=int(missing[~are_counts].sum()), warnings=tuple(warnings))


def _as_measurements(sample: EncodedFeatures) -> EncodedFeatures:
    """Kernel and Poisson columns can leak or number the rows, just as Gaussian ones can."""
    schema = sample.schema
    if is_sparse(sample.features) or not len(schema.positions[KERNEL]) + len(schema.positions[POISSON]):
        return sample
    kinds = np.where((schema.kinds == KERNEL) | (schema.kinds == POISSON), np.int8(GAUSSIAN), schema.kinds)
    return sample._replace(schema=replace(schema, kinds=kinds), converted=None)


def _target_warnings(counts: DataDescription) -> Iterator[str]:
    yield from counts.origin.warnings
    if counts.unlabelled:
        yield f"Left out: {format_count(counts.unlabelled, 'row')} with no label."
    if counts.classes is not None:
        yield from lookalike_warnings(counts.classes)


def _column_warnings(
    sample: EncodedFeatures, target: Labels | np.ndarray, counts: DataDescription, missing: np.ndarray
) -> Iterator[str]:
    schema = sample.schema
    categorical, gaussian = schema.positions[CATEGORICAL], schema.positions[GAUSSIAN]
    pairs = _pairs_of_rows(target, counts) if isinstance(target, Labels) else None
    leaks: list[int] = []
    identifiers: list[int] = []
    first = None
    if len(categorical):
        observed = counts.rows - missing[categorical]
        unique = (np.diff(schema.first_codes) - 1 >= 0.9 * observed) & (observed >= _ENOUGH_ROWS)
        identifiers += categorical[unique].tolist()
        if pairs is not None and isinstance(target, Labels):
            leaks += (categorical[j] for j in _differing_levels(sample, pairs) if _levels_tell(sample, j, target))
    if len(gaussian):
        first = sample.measurements(slice(0, min(sample.size, _first_rows(len(gaussian)))))
        identifiers += (
            j for j in _row_identifiers(sample, first, counts.rows) if schema.name(j) not in counts.origin.reading.dates
        )
        if not isinstance(target, Labels):
            leaks += gaussian[_correlated(first.astype(np.float64), target[: len(first)])].tolist()
        elif pairs is not None:
            leaks += (j for j in gaussian[_distant_numbers(sample, pairs)] if _numbers_tell(sample, j, target))
    together = [] if counts.groups else group_like_columns(sample, first, target)
    if leaks := [position for position in leaks if position not in together]:
        yield (
            f"{_columns_text(schema, leaks)} gives the label away: alone, it predicts the target almost perfectly. "
            "If it is not known when a prediction is needed, drop it, or the error is too good to be true."
        )
    for name in map(schema.name, together[:3]):
        yield (
            f"Rows with the same {name!r} have like targets. If they belong together, as one patient's do, a model "
            f"can recognise them and look too good; give `groups={name!r}` for the error on new ones. "
            "If the column comes from the label, drop it."
        )
    if identifiers:
        yield (
            f"{_columns_text(schema, identifiers)} looks like an identifier, with a different value in nearly every "
            "row. It says nothing of new rows, yet it can give the label away if the rows are sorted; drop it."
        )
    if len(gaussian) and not is_sparse(sample.features):
        yield from far_value_warnings(sample)
    yield from _level_warnings(schema)


def _level_warnings(schema: Schema) -> Iterator[str]:
    columns = list(zip(map(schema.name, schema.positions[CATEGORICAL]), schema.levels, strict=True))
    for name, levels in columns:
        # Among single letters or very many levels, a difference of case is likely meant.
        if len(levels) <= _FEW_LEVELS and (shown := lookalikes(level for level in levels if len(level) > 1)):
            yield f"In column {name!r}, {shown} count as different levels; if they are one, mend them."
    numeric = [(name, words) for name, levels in columns if (words := _words_among_numbers(levels))]
    for name, words in numeric[:3]:
        yield f"Column {name!r} is numbers except for {format_list(words)}, so it counts as categorical; mend them."


def _words_among_numbers(levels: tuple[str, ...]) -> list[str]:
    """The levels that are no numbers, if nearly all are numbers or quantities such as 12 kg."""

    def is_quantity(level: str) -> bool:
        return is_number(_UNIT.sub("", level))

    if len(levels) < _ENOUGH_ROWS or sum(map(is_quantity, levels[:10])) < 5:
        return []
    words = [level for level in levels if not is_plain(level) and not is_plain(level, ",")]
    return words if 10 * sum(not is_quantity(word) for word in words) <= len(levels) else []


def _columns_text(schema: Schema, positions: list[int]) -> str:
    names = format_list(list(map(schema.name, positions)))
    return f"Column {names}" if len(positions) == 1 else f"Each of the columns {names}"


def _first_rows(columns: int) -> int:
    return max(32, min(_FIRST_ROWS, _FIRST_CELLS // columns))


def _pairs_of_rows(labels: Labels, counts: DataDescription) -> np.ndarray | None:
    """A few rows of the commonest class, above as many of the next. These clear most columns of leaking."""
    if len(labels.classes) < 2:
        return None
    sizes = counts.class_sizes if counts.rows == len(labels.codes) else np.bincount(labels.codes)
    second, first = ((labels.codes == a).nonzero()[0] for a in sizes.argsort()[-2:].tolist())
    steps = np.arange(count := min(len(first), _COMPARED_PAIRS))
    return np.array([first[steps * len(first) // count], second[steps * len(second) // count]])


def _differing_levels(sample: EncodedFeatures, pairs: np.ndarray) -> np.ndarray:
    """The categorical columns in which the two classes hardly share a level."""
    first, second = sample.codes[pairs]
    shared = (first == second) & (first != sample.schema.first_codes[:-1])
    return (shared.sum(0) <= 1 + pairs.shape[1] // 16).nonzero()[0]


def _levels_tell(sample: EncodedFeatures, j: int, labels: Labels) -> bool:
    """Whether the commonest class of each level of categorical column j is nearly always right."""
    classes, (start, end) = len(labels.classes), sample.schema.first_codes[j : j + 2]
    pairs = factorize((sample.codes[:, j] - start) * classes + labels.codes)
    sizes, (level, label) = np.bincount(pairs.codes), np.divmod(pairs.values, classes)
    sizes[level == 0] = 0  # missing cells
    commonest = np.zeros(end - start, np.int64)
    np.maximum.at(commonest, level, sizes)
    observed = sizes.sum()
    wrong, guessing = observed - commonest.sum(), observed - np.bincount(label, sizes).max()
    enough = guessing >= 5 and 5 * np.count_nonzero(commonest) <= observed and 2 * observed >= sample.size
    return bool(enough and wrong <= 0.01 * guessing)


@np.errstate(all="ignore")
def _distant_numbers(sample: EncodedFeatures, pairs: np.ndarray) -> np.ndarray:
    """Whether the pairs' mean difference is over three deviations, in each Gaussian column. A leak's is over four."""
    numbers = sample.measurements(pairs.ravel()).astype(np.float64, copy=False)
    gaps = numbers[: pairs.shape[1]] - numbers[pairs.shape[1] :]
    count: Any = len(gaps)
    ones = np.ones(count)  # a product with ones is the quickest sum of a few rows
    if np.isnan(gaps.min()):
        count, gaps = ones @ ~np.isnan(gaps), np.nan_to_num(gaps)
    return 10 * (ones @ gaps) ** 2 > 9 * count * (ones @ (gaps * gaps))


@np.errstate(all="ignore")
def _numbers_tell(sample: EncodedFeatures, position: int, labels: Labels) -> bool:
    """Whether a Gaussian column puts a wide gap between every two classes."""
    column, classes = whole_column(sample, position), len(labels.classes)
    observed = ~np.isnan(column)
    column, codes = column[observed], labels.codes[observed]
    sizes = np.bincount(codes, minlength=classes)
    means = np.bincount(codes, column, classes) / sizes
    reach = _GAP_IN_DEVIATIONS * np.sqrt(np.bincount(codes, (column - means[codes]) ** 2, classes) / sizes)
    apart = np.sort(means - reach)[1:] > np.sort(means + reach)[:-1]
    return bool(apart.all() and (2 * sizes > np.bincount(labels.codes, minlength=classes)).all())


@np.errstate(all="ignore")
def _correlated(numbers: np.ndarray, target: np.ndarray) -> np.ndarray:
    x, y = numbers - numbers.mean(0), target - target.mean()
    return np.abs(y @ x) > 0.9999 * np.linalg.norm(y) * np.linalg.norm(x, axis=0)


def _row_identifiers(sample: EncodedFeatures, first: np.ndarray, rows: int) -> list[int]:
    """Gaussian columns of distinct whole numbers that rise, or number the rows, or are named like a key."""
    if not len(whole := whole_number_columns(first)):
        return []
    with np.errstate(invalid="ignore"):
        steps = np.diff(np.sort(first[:, whole].astype(np.float64), axis=0), axis=0)
    found = []
    for j in whole[((steps >= 1) & (steps == np.floor(steps))).all(0)].tolist():
        position = sample.schema.positions[GAUSSIAN][j]
        rising, named = (first[1:, j] > first[:-1, j]).all(), _IDENTIFIER_NAME.search(str(sample.schema.name(position)))
        # A sample of row numbers falls short of their range by about its own spacing.
        slack = 20 * (rows / sample.size - 1)
        if rising or named or 0 <= rows - 1 - np.ptp(whole_column(sample, position)) <= slack:
            found.append(position)
    return found


def unseen_level_warnings(cells: dict[Hashable, int]) -> Iterator[str]:
    if cells:
        yield (
            f"There are unseen levels, which training never met, in {format_count(sum(cells.values()), 'cell')} of "
            f"{format_list(cells)}. Naive Bayes skips them as missing; check that both sets spell them alike."
        )
