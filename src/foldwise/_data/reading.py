"""The conversions applied to a table's columns. A fitted model stores them, to read new rows in the same way."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InputError, format_list
from .._formatting import Note
from .cells import as_text, numbers_of
from .columns import Column, DictionaryColumn, Frame, FreeText, factorize
from .dates import DateCounts, DateFormat, as_dates, seconds_of, seconds_of_compact, stated_form
from .numerals import MARKER
from .respelling import with_spellings
from .schema import CATEGORICAL, Schema
from .table import PIECE_ROWS, Table

# Pieces of the named columns, which together are all the rows.
Scan = Callable[[list[Hashable]], Iterable[Frame]]


class ColumnConversions(NamedTuple):
    """How cells are read, by column."""

    guess: bool = False  # whether spellings are merged, and the rest was guessed
    numbers: Mapping[Hashable, str] = MappingProxyType({})  # text that is numbers, with its decimal mark
    dates: Mapping[Hashable, DateFormat] = MappingProxyType({})
    marked: frozenset[Hashable] = frozenset()  # those in which MARKER is a missing cell
    unsigned: frozenset[Hashable] = frozenset()  # and those in which it would be, in another file
    texts: frozenset[Hashable] = frozenset()  # free text

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnConversions, (self.guess, dict(self.numbers), dict(self.dates), *self[3:])

    @property
    def converts(self) -> bool:
        return bool(self.numbers or self.dates or self.marked or self.texts)

    def apply(self, name: Hashable, column: Column) -> Column:
        if not isinstance(column, DictionaryColumn):
            if self.dates.get(name, "duration") != "duration" and (seconds := seconds_of_compact(column)) is not None:
                return seconds
            return np.where(column == MARKER, np.nan, column) if name in self.marked else column
        if name in self.texts:
            return FreeText(column.values, column.codes)
        if name in self.dates:
            return seconds_of(column, self.dates[name])
        return numbers_of(as_text(column), self.numbers[name]) if name in self.numbers else column

    def converted(self, frame: Frame) -> Frame:
        if not self.converts:
            return frame
        own = {*self.numbers, *self.dates, *self.marked, *self.texts}
        return frame.with_columns({name: self.apply(name, column) for name, column in frame.items() if name in own})

    def with_dates_restored(self, frame: Frame) -> Frame:
        return frame.with_columns(
            {n: as_dates(c, self.dates[n]) for n, c in frame.items() if n in self.dates and isinstance(c, np.ndarray)}
        )

    def of(self, names: Collection[Hashable]) -> Self:
        """Of just these columns."""
        if not any(self[1:]):
            return self
        kept = set(names)
        numbers = {name: mark for name, mark in self.numbers.items() if name in kept}
        dates = {name: form for name, form in self.dates.items() if name in kept}
        return self._replace(
            numbers=numbers,
            dates=dates,
            marked=self.marked & kept,
            unsigned=self.unsigned & kept,
            texts=self.texts & kept,
        )

    def merged(self, other: Self) -> Self:
        decided = {name: form for name, form in self.dates.items() if form != "date" or name not in other.dates}
        dates = {**other.dates, **decided}
        numbers, marked = {**other.numbers, **self.numbers}, self.marked | other.marked
        return self._replace(
            numbers=numbers, dates=dates, marked=marked, unsigned=self.unsigned & other.unsigned | marked
        )

    def notes(self) -> Iterator[Note]:
        if self.numbers:
            yield Note(f"Read the text in {format_list(self.numbers)} as numbers; `guess=False` keeps it as levels.")
        if self.dates:
            orders = "".join(f", {form}" for form in ("day first", "month first") if form in self.dates.values())
            yield Note(f"Read {format_list(self.dates)} as dates or times{orders}; `guess=False` keeps them as levels.")
        if self.marked:
            yield Note(
                f"Read {MARKER} as missing in {format_list(sorted(self.marked, key=str))}; `guess=False` keeps it."
            )


NO_GUESSES = ColumnConversions()


def scan_of(table: Table, text: Collection[Hashable] = ()) -> Scan:
    return lambda names: table.batches(PIECE_ROWS, names, text)


def scan_of_frame(frame: Frame) -> Scan:
    return lambda names: [frame.select(names)]


def scanned(scan: Scan, names: Collection[Hashable]) -> Iterator[tuple[Hashable, Column]]:
    """Each piece of each of these columns. With no names, nothing is read."""
    for piece in scan(list(names)) if names else ():
        yield from piece.items()


def reading_of_new(
    reading: ColumnConversions, scan: Scan, names: Sequence[Hashable], day_first: bool | None = None
) -> ColumnConversions:
    """New rows may spell their dates another way. Where they do not tell, the training rows decide."""
    found = {name: DateCounts() for name in names if name in reading.dates}
    for name, column in scanned(scan, found):
        if isinstance(column, DictionaryColumn):
            found[name].add(factorize(column))
    dates = {}
    for name, counts in found.items():
        if counts.word:
            raise InputError(f"Column {name!r} must hold dates, but has {counts.word!r}. Mend that cell.")
        if (form := counts.form(stated_form(day_first) or reading.dates[name])) is None:
            raise InputError(
                f"In column {name!r}, {counts.doubt}. Write the year first, or give `File(path, day_first=True)`."
            )
        dates[name] = form if counts.dates else reading.dates[name]
    return reading._replace(dates=dates, numbers={n: mark for n, mark in reading.numbers.items() if mark == ","})


def with_known_spellings(features: Frame, schema: Schema) -> Frame:
    """New rows' levels, spelled as the training rows' were. The features must be aligned with the schema."""
    changed = {}
    for index, position in zip(schema.indexes, schema.positions[CATEGORICAL].tolist(), strict=True):
        if isinstance(column := features.columns[position], DictionaryColumn) and (new := index.respellings(column)):
            changed[features.names[position]] = with_spellings(column, new)
    return features.with_columns(changed)


def read_like(features: Any, schema: Schema, reading: ColumnConversions) -> Any:
    """New rows in memory, aligned with the schema, as the training rows were read."""
    if not reading.guess or not (schema.levels or reading.converts):
        return features
    if not isinstance(features, Frame):
        if not reading.marked or not isinstance(features, np.ndarray):
            return features
        features = Frame(range(features.shape[1]), tuple(features.T))
    features = Frame(schema.names or range(len(schema.kinds)), features.columns, features.matrix)
    if reading.converts:
        features = reading_of_new(reading, scan_of_frame(features), features.names).converted(features)
    return with_known_spellings(features, schema)
