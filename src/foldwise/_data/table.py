"""Named columns, in a file or a frame, that can be read whole or in batches."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError, check_count, format_list
from .._formatting import format_count
from .columns import Frame, find_column, stack_frames
from .containers import as_column, check_same_order, check_sparse_width, index_columns, is_lazy
from .dates import DateFormat
from .limits import MAX_COLUMNS

# What a reader decodes at a time, unless it is asked for a size.
PIECE_CELLS, PIECE_ROWS = 2**21, 2**18
_HEAD_ROWS = 1000
PART_ROWS = 2**21  # that one thread takes on


class Heading(NamedTuple):
    """What it takes to find one file's columns in another."""

    name: str
    names: tuple[Any, ...]
    has_header: bool


class Table(ABC):
    """An opened input. What it says of its columns comes from all its rows, and so holds for every batch."""

    name = ""  # of its file
    path: Path | None = None
    files = 1
    names: tuple[Any, ...]
    rows = 0  # of a frame, known once it has been read
    description = ""  # what was read and guessed, in one line
    has_header = True
    finds_totals = False  # whether it has itself left out any rows of totals
    warnings: tuple[str, ...] = ()
    columns_with_words: frozenset[str] | None = None  # None unless numbers are stored as text, as in CSV
    columns_with_stray_words: frozenset[str] = frozenset()  # those of them that are mostly numbers
    text_columns: frozenset[str] = frozenset()  # those of a file that come as levels
    code_columns: frozenset[str] = frozenset()  # those of them that are codes that look like numbers
    blank_columns: frozenset[str] = frozenset()  # those with only cells such as "-", which may be missing ones
    declared_levels: frozenset[str] = frozenset()  # and those that the file itself calls categories
    integer_columns: frozenset[str] = frozenset()  # those that it stores as integers, though they come as floats
    boolean_columns: frozenset[str] = frozenset()  # those that it stores as booleans, though they come as text
    time_columns: Mapping[Any, DateFormat] = {}  # those that it stores as dates, which come as seconds
    index_names: tuple[Any, ...] = ()  # a pandas index: among the `names`, but used only if it is asked for
    partition_names: tuple[str, ...] = ()  # columns that folders' names give
    weights: np.ndarray | None = None  # the file's own, one a row
    empty_last: tuple[str, ...] = ()  # an unnamed last column with no cells, taken for a trailing separator

    @abstractmethod
    def _pieces(self, names: tuple[Any, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        """The columns `names`, in frames of any length; `rows` is the length that suits."""

    def read(self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()) -> Frame:
        """The columns `names`, or all. Those in `text` keep their spelling even if they look numeric."""
        return stack_frames(list(self._pieces(self._wanted(names), set(text), self.rows)))

    def batches(
        self, rows: int, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()
    ) -> Iterator[Frame]:
        """Like `read`, in frames of exactly `rows` rows but for the last, and in bounded memory."""
        held: list[Frame] = []
        room = check_count("The batch size", rows)
        for piece in self._pieces(self._wanted(names), set(text), rows):
            while len(piece):
                held.append(piece.take(slice(room)))
                piece, room = piece.take(slice(room, None)), room - len(held[-1])
                if not room:
                    yield _drained(held)
                    room = rows
        if held:
            yield _drained(held)

    def head(self, names: Iterable[Hashable], text: Iterable[Hashable] = ()) -> Frame:
        """Enough of the first rows to see what the columns are like."""
        return next(self.batches(_HEAD_ROWS, names, text), Frame((), ()))

    def parts(
        self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()
    ) -> Iterator[Iterable[Frame]]:
        """Like `read`, in consecutive runs of frames that separate threads can go through at once.

        Whole numbers may come as integers, which saves converting them.
        """
        return ([piece] for piece in self._pieces(self._wanted(names), set(text), PIECE_ROWS))

    def find(self, wanted: Hashable, among: Sequence[Hashable] | None = None) -> Hashable:
        """As `find_column`. The last column is the last real one."""
        names, outer = self.names if among is None else among, self.index_names + self.partition_names
        if outer and str(wanted).lower() == "last" and wanted not in names:
            names = [name for name in names if name not in outer]
        return find_column(names, wanted)

    def least(self, name: Hashable) -> float:
        """The least number in a column of numbers, or NaN if that is not known without reading it."""
        return math.nan

    def spelled_na(self, name: Hashable) -> int:
        """A column's cells that were taken as missing because they are written NA."""
        return 0

    def release(self) -> None:  # noqa: B027
        """Let go of any rows that are held."""

    def keep_empty_last(self) -> None:
        self.names, self.empty_last = self.names + self.empty_last, ()

    def _wanted(self, names: Iterable[Hashable] | None) -> tuple[Any, ...]:
        wanted = self.names if names is None else tuple(names)
        if unknown := sorted(map(str, set(wanted).difference(self.names))):
            raise InputError(f"{self.name} has no column {format_list(unknown)}. It has {format_list(self.names, 20)}.")
        return wanted

    def _check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise InputError(f"{self.name} has {columns:,} columns, past the limit of {MAX_COLUMNS:,}; drop some.")

    def _check_names(self, names: Sequence[str], remedy: str = "Rename them", may_be_wide: bool = False) -> None:
        (check_sparse_width if may_be_wide else self._check_width)(len(names))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{self.name} has several columns named {format_list(repeated)}. {remedy}.")


def _drained(frames: list[Frame]) -> Frame:
    """The frames stacked, and the list emptied, so that a batch is not held twice."""
    batch = stack_frames(frames)
    frames.clear()
    return batch


class MemoryTable(Table):
    """A frame of any library, or a dict of columns. Only the columns that are asked for are converted."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        if isinstance(frame, Frame | Mapping):
            self.names = tuple(frame.names if isinstance(frame, Frame) else frame)
        else:
            schema = frame.collect_schema() if hasattr(frame, "collect_schema") else None  # polars, perhaps lazy
            names = frame.column_names if hasattr(frame, "column_names") else schema or frame.columns
            self.index_names = index_columns(frame)
            if hasattr(frame, "iloc"):
                self.index_names = tuple(name for name in frame.index.names if name is not None and name not in names)
            self.names = (*(name for name in names if name not in self.index_names), *self.index_names)

    def read(self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()) -> Frame:
        frame, wanted = self._frame, self._wanted(names)
        if is_lazy(frame):
            frame = frame.select(list(dict.fromkeys(wanted))).collect()
        if not isinstance(frame, Frame):
            frame = frame_of(wanted, [self._values(frame, name) for name in wanted])
        elif wanted != self.names:
            frame = frame.select(wanted)
        self.rows = len(frame)
        return frame

    def _values(self, frame: Any, name: Hashable) -> Any:
        is_in_index = name in self.index_names and hasattr(frame, "iloc")
        return frame.index.get_level_values(name) if is_in_index else frame[name]

    def parts(
        self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()
    ) -> Iterator[Iterable[Frame]]:
        return ([piece] for piece in self._pieces(self._wanted(names), (), PART_ROWS))

    def _pieces(self, names: tuple[Any, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        whole = self.read(names)
        return (whole.take(slice(start, start + rows)) for start in range(0, len(whole), rows))


def stacked_weights(tables: Sequence[Table]) -> np.ndarray | None:
    """Of tables one under another, if any has weights. The rows of the others weigh 1."""
    if all(table.weights is None for table in tables):
        return None
    return np.concatenate([np.ones(table.rows) if table.weights is None else table.weights for table in tables])


def frame_of(names: Sequence[Hashable], values: Sequence[Any]) -> Frame:
    """Columns of any library side by side, if they are of one length."""
    check_same_order(zip(names, values, strict=True))
    frame = Frame(tuple(names), tuple(map(as_column, values)))
    for name, column in zip(names, frame.columns, strict=True):
        if len(column) != len(frame):
            raise InputError(
                f"{names[0]} has {format_count(len(frame), 'row')} but {name} has {len(column):,}; "
                "give one value a row in each."
            )
    return frame
