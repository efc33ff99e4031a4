"""`Dataset`: features with their target, groups, weights and times, in memory or on disk."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .._errors import InputError
from .._formatting import format_count
from .columns import Column, DictionaryColumn, Frame, factorize, is_missing, respelled
from .containers import (
    Features,
    as_column,
    as_features,
    count_rows,
    is_table,
    take_rows,
    to_native_frame,
    without_columns,
)
from .encoding import EncodedFeatures, encode
from .limits import BLOCK_ROWS
from .numerals import EXACT_BELOW, without_zero_decimals
from .reading import NO_GUESSES, ColumnConversions, with_known_spellings
from .respelling import LabelNormalizer, texts_of
from .schema import Kinds, Layout, Schema
from .table import Table
from .timeline import INDEX, check_times

LARGE_CELLS = 20_000_000  # a file with more is streamed, where the job allows
_BATCH_CELLS = 2**21


class Roles(NamedTuple):
    """The columns that are no features. Each is a column's name, its values, or None."""

    target: Any = None
    groups: Any = None
    weights: Any = None
    time: Any = None


ROLE_ARGUMENTS = Roles("y", "groups", "weights", "time")  # as messages call them


def is_name(value: object) -> bool:
    return isinstance(value, str | Integral)


def as_values(given: Any) -> Any:
    return given if given is None or (isinstance(given, np.ndarray) and not given.ndim) else as_column(given)


def check_distinct(names: Iterable[Hashable | None]) -> None:
    named = [(role, name) for role, name in zip(Roles._fields, names, strict=True) if name is not None]
    for (role, name), (other_role, other) in combinations(named, 2):
        if name == other:
            raise InputError(f"{name!r} cannot be both the {role} and the {other_role}; choose another column for one.")


class DataOrigin(NamedTuple):
    """Where rows came from, for reports and messages."""

    name: str | None = None
    read_as: str | None = None
    target: Hashable | None = None
    warnings: tuple[str, ...] = ()
    layout: Layout | None = None
    path: Path | None = None
    reading: ColumnConversions = NO_GUESSES

    @property
    def target_phrase(self) -> str:
        return "The target" if self.target is None else f"The target {self.target!r}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a label. `kept` is their places among those given, or None if that is all."""

    X: Any  # every row given, in the user's container, less the columns that have a role
    target: Column
    groups: DictionaryColumn | None = None
    weights: Column | None = None
    time: np.ndarray | None = None
    labeled_rows: np.ndarray | None = None
    origin: DataOrigin = field(default_factory=DataOrigin)
    as_read: Features | None = None  # X as we read it, if that has been done
    totals_rows: int = 0  # left out, though they have a label
    unit: Literal["groups", "copies"] = "groups"  # what the `groups` are
    X_with_time: Any = None  # where a column of it was guessed to be the time
    index_times: np.ndarray | None = None  # for every row given, if a pandas index holds dates
    sampled: np.ndarray | None = None  # the rows' `places`, if they were drawn from another table
    segments: DictionaryColumn | None = None  # with no missing code
    first_row: int = 0  # of a batch, among all the rows given

    is_large = False

    def __len__(self) -> int:
        return len(self.target)

    @property
    def input_row_count(self) -> int:
        return len(self) if self.labeled_rows is None else count_rows(self.X)

    @property
    def unlabelled(self) -> int:
        return self.input_row_count - len(self) - self.totals_rows

    @property
    def source_rows(self) -> np.ndarray | None:
        """Each row's place in the user's table, or None if they are all its rows."""
        return self.labeled_rows if self.sampled is None else self.sampled

    @cached_property
    def features(self) -> Features:
        features = as_features(self.X) if self.as_read is None else self.as_read
        return features if self.labeled_rows is None else take_rows(features, self.labeled_rows)

    @property
    def features_if_tabular(self) -> Features | None:
        """None for what only a user's own model can read, such as raw text."""
        try:
            return self.features
        except (InputError, TypeError):
            return None

    @property
    def features_or_native(self) -> Any:
        """The parsed features or, if they are not tabular, the user's own container."""
        features = self.features_if_tabular
        return self.native if features is None else features

    @cached_property
    def native(self) -> Any:
        """The features as a user's own model gets them."""
        X = self.origin.reading.with_dates_restored(self.X) if isinstance(self.X, Frame) else self.X
        X = to_native_frame(X) if isinstance(X, Frame | dict) else X
        return X if self.labeled_rows is None else take_rows(X, self.labeled_rows)

    @cached_property
    def as_given(self) -> Self:
        """With the column that was guessed to be the time."""
        return self if self.X_with_time is None else replace(self, X=self.X_with_time, as_read=None, X_with_time=None)

    @property
    def dates(self) -> dict[Hashable, np.ndarray]:
        """The features, and any index, that are dates or times."""
        found: dict[Hashable, np.ndarray] = {}
        if (wanted := self.origin.reading.dates) and isinstance(features := self.features, Frame):
            found = {name: c for name, c in features.items() if name in wanted and not isinstance(c, DictionaryColumn)}
        if self.index_times is not None:
            found[INDEX] = self.index_times if self.labeled_rows is None else self.index_times[self.labeled_rows]
        return found

    @property
    def group_codes(self) -> np.ndarray | None:
        return None if self.groups is None else self.groups.codes

    @property
    def group_count(self) -> int:
        return 0 if self.groups is None else len(self.groups.values)

    def encoded_if_tabular(self, kinds: Kinds = None) -> EncodedFeatures | None:
        try:
            return encode(self.features, kinds)
        except (InputError, TypeError):
            return None

    def with_features(self, X: Any) -> Self:
        """The same rows with other features, which are of the labelled rows alone."""
        return replace(self, X=X, labeled_rows=None, as_read=None, totals_rows=0, X_with_time=None, index_times=None)

    def with_time(self, time: np.ndarray, names: list[Any]) -> Self:
        """The same rows at these times. The features `names` hold them, and are left out."""
        if not names:
            return replace(self, time=time, X_with_time=None)
        X = without_columns(self.X, names) if is_table(self.X) else np.delete(np.asarray(self.X, object), names, axis=1)
        as_read = None if self.as_read is None else self.as_read.without(*names)
        return replace(self, X=X, time=time, as_read=as_read, X_with_time=self.X)

    def with_segments(self, segments: DictionaryColumn) -> Self:
        """From those of all the rows given."""
        return replace(self, segments=segments if self.labeled_rows is None else segments[self.labeled_rows])

    def with_warnings(self, *warnings: str) -> Self:
        return replace(self, origin=self.origin._replace(warnings=(*self.origin.warnings, *warnings)))

    def load(self) -> Self:
        return self

    def batches(self) -> Iterator[Self]:
        yield self


def labelled_rows(
    X: Any, columns: Roles, origin: DataOrigin, as_read: Features | None = None, totals_rows: int = 0
) -> Dataset:
    """Check the lengths of the roles' `columns`, and set aside unlabelled rows and any last `totals_rows`."""
    rows = len(columns.target) if isinstance(X, Frame) and not X.names else count_rows(X)
    columns = Roles._make(map(partial(with_length, "X", rows), columns, ROLE_ARGUMENTS))
    missing = is_missing(columns.target)
    missing[rows - totals_rows :] = True
    kept = np.flatnonzero(~missing) if missing.any() else None
    if kept is not None:
        columns = Roles(*(None if column is None else column[kept] for column in columns))
    if columns.groups is not None:
        if lost := int(np.count_nonzero(is_missing(columns.groups))):
            raise InputError(f"The group is missing in {format_count(lost, 'row')}; fill it in or remove those rows.")
        columns = columns._replace(groups=factorize(_with_whole_numbers(columns.groups)))
    if columns.time is not None:
        check_times(columns.time)
    return Dataset(X, *columns, kept, origin, as_read, totals_rows)


def _with_whole_numbers(groups: Column) -> Column:
    """Groups go by their spelling, except that 7.0 is 7."""
    if not isinstance(groups, DictionaryColumn) or ".0" not in "".join(texts_of(groups)):
        return groups
    return respelled(groups, [without_zero_decimals(v) if isinstance(v, str) else v for v in groups.values.tolist()])


def with_length(table: str, rows: int, column: Any, argument: str) -> Any:
    """`column`, if it has as many rows as the `table`. An array of no dimensions stands for every row."""
    if column is None:
        return None
    if isinstance(column, np.ndarray) and not column.ndim:
        return np.full(rows, column)
    if len(column) != rows:
        raise InputError(f"{table} has {format_count(rows, 'row')} but {argument} has {len(column):,}; give one a row.")
    return column


def check_not_empty(rows: int, unlabelled: int, origin: DataOrigin) -> None:
    if not rows and unlabelled:
        raise InputError(f"{origin.target_phrase} is missing (NaN) in every row; choose another column.")
    if not rows:
        raise InputError("There are no rows (0 samples); give at least one.")


@dataclass(frozen=True, eq=False)
class FileDataset:
    """Rows that stay on disk until they are asked for."""

    table: Table
    columns: tuple[Hashable, ...]  # the features' names in the file
    names: Sequence[Hashable]  # and those that a model knows them by
    text: frozenset[Hashable]  # the columns that keep their spelling
    roles: Roles
    reading: ColumnConversions = NO_GUESSES  # of the features, by a model's names
    role_reading: ColumnConversions = NO_GUESSES
    warnings: tuple[str, ...] = ()
    held: Frame | None = None  # the features and the roles' columns, if they are small enough to have been read
    schema: Schema | None = None  # a fitted model's, whose spellings the features take
    is_sparse: bool = False
    missing_words: tuple[tuple[str, ...], ...] = ()  # the options `missing` and `keep`
    merger: LabelNormalizer = field(default_factory=LabelNormalizer)
    segments: DictionaryColumn | None = None  # of all the rows, labelled or not
    is_remote: bool = False  # workers read its rows, so they are never held

    @property
    def origin(self) -> DataOrigin:
        table, target = self.table, self.roles.target if is_name(self.roles.target) else None
        used = {*self.columns, target} if self.is_sparse else None
        unused = None if used is None else tuple(name for name in table.names if name not in used)
        layout = None if target is None else Layout(table.names, target, table.has_header, unused, *self.missing_words)
        warnings = (*table.warnings, *self.warnings, *self.merger.notes())
        return DataOrigin(table.name, table.description, target, warnings, layout, table.path, self.reading)

    @property
    def is_large(self) -> bool:
        """Whether it comes in batches. Groups must be seen whole."""
        streamable = self.roles.groups is None and is_name(self.roles.target) and not self.is_sparse
        return streamable and (self.is_remote or self.table.rows * len(self.table.names) > LARGE_CELLS)

    @property
    def wanted(self) -> tuple[Hashable, ...]:
        return (*(() if self.is_sparse else self.columns), *filter(is_name, self.roles), *self._dated_index)

    @property
    def _dated_index(self) -> list[Hashable]:
        if self.schema is not None or self.roles.time is not None or not is_name(self.roles.target):
            return []
        dated = [name for name in self.table.index_names if name in self.table.time_columns and name not in self.text]
        return dated[:1]

    def only(self, positions: list[int]) -> Self:
        """The same rows with just these features."""
        columns, names = (tuple(every[j] for j in positions) for every in (self.columns, self.names))
        held = self.held and self.held.without(*set(self.columns).difference(columns))
        return replace(self, columns=columns, names=names, held=held, schema=None)

    def with_time(self, names: list[Hashable]) -> Self:
        """These features are left out, and the first becomes the time."""
        time, rest = names[0], self.only([j for j, name in enumerate(self.names) if name not in names])
        if time == INDEX:
            return replace(rest, roles=self.roles._replace(time=self._dated_index[0]))
        reading = self.role_reading._replace(dates={time: self.reading.dates[time]})
        return replace(rest, roles=self.roles._replace(time=time), role_reading=reading)

    def load(self) -> Dataset:
        return next(self._labelled(whole=True))

    def batches(self) -> Iterator[Dataset]:
        return self._labelled(whole=not self.is_large)

    def frames(self, whole: bool = False) -> Iterator[tuple[Features, Roles]]:
        """The features and the roles' columns of all the rows, labelled or not. A batch is whole blocks of rows."""
        return ((features, roles) for features, roles, _ in self._read(whole))

    def _read(self, whole: bool) -> Iterator[tuple[Features, Roles, Any]]:
        rows, first = BLOCK_ROWS * max(1, _BATCH_CELLS // (BLOCK_ROWS * len(self.table.names))), 0
        if self.held is not None or whole or self.is_sparse:
            frames: Any = [self.table.read(self.wanted, self.text) if self.held is None else self.held]
        else:
            frames = self.table.batches(rows, self.wanted, self.text)
        for frame in frames:
            count = 0 if self.is_sparse else len(self.columns)
            features = self._features(frame.columns[:count])
            named, span = iter(frame.columns[count:]), slice(first, first + max(len(frame), count_rows(features)))
            columns = [self._role(r, next(named)) if is_name(r) else r if r is None else r[span] for r in self.roles]
            yield features, Roles(*columns), next(named, None) if self._dated_index else None
            first = span.stop

    def _features(self, columns: tuple[Column, ...]) -> Features:
        if self.is_sparse:
            return self.table.matrix(self.columns)  # type: ignore[attr-defined]
        features = self.reading.converted(Frame(self.names, columns))
        if not self.reading.guess:
            return features
        if self.schema is not None:
            return with_known_spellings(features, self.schema)
        return self.merger.merge_all(features)

    def _role(self, name: Hashable, column: Column) -> Column:
        column = self.role_reading.apply(name, column)
        return self.merger.merge(name, column) if self.reading.guess and name == self.roles.target else column

    def _labelled(self, whole: bool) -> Iterator[Dataset]:
        first = 0
        for features, columns, index_times in self._read(whole):
            data = labelled_rows(features, columns, self.origin)
            data = replace(data, target=_integers_if_whole(data.target), index_times=index_times, first_row=first)
            end = first + len(columns.target)
            yield data if self.segments is None else data.with_segments(self.segments[first:end])
            first = end


def _integers_if_whole(target: Column) -> Column:
    """Readers give every number as a float, but labels such as 1 should come back as 1."""
    if isinstance(target, DictionaryColumn) or target.dtype.kind != "f" or not (np.abs(target) < EXACT_BELOW).all():
        return target
    return target.astype(np.int64) if (target == np.floor(target)).all() else target


AnyDataset = Dataset | FileDataset
