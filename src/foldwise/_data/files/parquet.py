"""Parquet files, through pyarrow, which keeps text as codes and streams large row groups in little memory."""

import math
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from ..._errors import InputError
from ..._formatting import escape_control_characters
from ..._runtime.parallel import split_range
from ..arrow import arrow_coded, arrow_numbers, is_text
from ..columns import Column, DictionaryColumn, Frame, respelled, to_string_form
from ..containers import UNNAMED_INDEX, index_columns
from ..numerals import EXACT_BELOW
from ..table import PART_ROWS, PIECE_ROWS
from .file import File, FileTable
from .storage import AnonymousFile, Storage

_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
_LARGE_BYTES = 2**24
_COLUMNS_AT_ONCE, _SPILL_BYTES = 64, 2**26


class ParquetTable(FileTable):
    description = "Parquet"

    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage.unpacked())
        with self._reader() as reader:
            self._metadata, schema = reader.metadata, reader.schema_arrow
        self._check_names(schema.names)
        self._types = {
            f.name: f.type
            for f in schema
            if not f.name.startswith(UNNAMED_INDEX) or (file.guess and types.is_temporal(f.type))
        }
        self.index_names = tuple(name for name in index_columns(schema) if name in self._types)
        self.names, self.rows = tuple(self._types), self._metadata.num_rows
        self._leaves = {self._metadata.schema.column(j).path: j for j in range(self._metadata.num_columns)}
        # Parquet has no categories of numbers, so only pandas's own notes tell of them.
        noted = (schema.pandas_metadata or {}).get("columns", ())
        self.declared_levels = frozenset(
            [name for name, kind in self._types.items() if types.is_dictionary(kind)]
            + [column.get("field_name") for column in noted if column.get("pandas_type") == "categorical"]
        ).intersection(self.names)
        self._dtypes = {name: None if name in self.declared_levels else self._dtype(name) for name in self.names}
        self.integer_columns = frozenset(name for name, kind in self._types.items() if types.is_integer(kind))
        self.boolean_columns = frozenset(name for name, kind in self._types.items() if types.is_boolean(kind))
        self.time_columns = {
            name: "duration" if types.is_time(kind) or types.is_duration(kind) else "date"
            for name, kind in self._types.items()
            if types.is_temporal(kind) and file.guess
        }
        self.text_columns = frozenset(n for n, dtype in self._dtypes.items() if not (dtype or n in self.time_columns))

    def least(self, name: Any) -> float:
        bounds: list[Any] = [s.min if s is not None and s.has_min_max else None for s in self._statistics(name)]
        if not all(isinstance(bound, int | float) for bound in bounds):
            return math.nan
        least = min(bounds, default=0)
        return math.nan if least < 0 and self._missing_numbers else least  # it may be one of those

    def _statistics(self, name: str) -> list[Any]:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return [group.column(self._leaves[name]).statistics for group in groups]

    def parts(
        self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()
    ) -> Iterator[Iterable[Frame]]:
        wanted, count = self._wanted(names), self._metadata.num_row_groups
        for groups in split_range(count, max(1, count * PART_ROWS // self.rows)):
            if any(self._metadata.row_group(group).num_rows for group in groups):
                yield self._pieces(wanted, set(text), PIECE_ROWS, groups, floats=False)

    def _pieces(
        self,
        names: tuple[str, ...],
        text: Collection[Hashable],
        rows: int,
        groups: range | None = None,
        floats: bool = True,
    ) -> Iterator[Frame]:
        for name in names:
            if types.is_nested(self._types[name]):
                raise InputError(f"Column {name!r} of {self.name} holds lists or records. Flatten or drop it.")
        yield from self._unchanged(
            Frame(names, tuple(self._column(name, batch.column(name), name in text, floats) for name in names))
            for batch in self._batches(list(dict.fromkeys(names)), rows, groups)
        )

    def _batches(self, names: list[str], rows: int, groups: range | None = None) -> Iterator[pa.RecordBatch]:
        text = [name for name in names if is_text(self._types[name])]
        with self._reader(metadata=self._metadata, read_dictionary=text) as reader:
            # One row group at a time, on this thread: Arrow's own threads each keep a heap of freed memory.
            for group in groups or range(reader.num_row_groups):
                read = partial(reader.iter_batches, rows, [group], use_threads=False)
                metadata = self._metadata.row_group(group)
                spill = (
                    len(names) > _COLUMNS_AT_ONCE
                    and rows < metadata.num_rows
                    and metadata.total_byte_size > _SPILL_BYTES
                )
                for batch in _through_disk(read, names) if spill else read(columns=names):
                    yield batch
                    if batch.get_total_buffer_size() > _LARGE_BYTES:
                        pa.default_memory_pool().release_unused()

    @contextmanager
    def _reader(self, **options: object) -> Iterator[pq.ParquetFile]:
        path = self._storage.path
        try:
            with (
                self._storage.open() if path is None else pa.OSFile(os.fsencode(path)) as stream,
                pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16, **options) as reader,
            ):
                yield reader
        except (pa.ArrowException, OSError) as error:
            reason = escape_control_characters(str(error).partition("\n")[0].partition(". ")[0])
            raise InputError(f"Cannot read {self.name} as Parquet ({reason}). Copy or save it again.") from error

    def _dtype(self, name: str) -> type | None:
        """The type of a column's numbers, or None if it is text."""
        kind = self._types[name]
        whole = (types.is_integer(kind) and kind.bit_width == 64) or (types.is_decimal(kind) and kind.scale == 0)
        if whole:
            largest, has_missing = self._extent(name)
            if largest >= EXACT_BELOW:
                exact = np.uint64 if types.is_unsigned_integer(kind) else np.int64
                return None if has_missing or types.is_decimal(kind) or self._missing else exact
        numeric = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind)
        return np.float64 if numeric else None

    def _extent(self, name: str) -> tuple[float, bool]:
        """A whole-number column's largest magnitude, and whether any cell is missing."""
        stats = self._statistics(name)
        if all(s is not None and s.has_min_max and s.has_null_count for s in stats):
            return max((max(-s.min, s.max) for s in stats), default=0), any(s.null_count for s in stats)
        largest, has_missing = 0.0, False
        for batch in self._batches([name], 2**20):
            largest = np.abs(arrow_numbers(batch.column(0), np.float64, 0)).max(initial=largest)
            has_missing = has_missing or batch.column(0).null_count > 0
        return largest, has_missing

    def _column(self, name: str, array: pa.Array, as_text: bool, floats: bool) -> Column:
        dtype = self._dtypes[name]
        if dtype is not None and not as_text:
            if not floats and types.is_signed_integer(array.type) and not array.null_count:
                dtype = np.int64 if array.type.bit_width == 64 else np.int32
            precision = np.dtype(f"f{array.type.byte_width}").type if types.is_floating(array.type) else np.float64
            return self._without_markers(arrow_numbers(array, dtype, np.nan), precision)
        if name in self.time_columns and not as_text:
            return _seconds(array)
        if types.is_duration(array.type):
            array = array.cast(pa.duration("us"), safe=False)
        elif types.is_temporal(array.type) or types.is_null(array.type):
            array = array.cast(pa.string())
        column = arrow_coded(array)
        if is_text(self._types[name]) and not self._missing:
            return column
        if column.values.dtype.kind == "f":
            column = DictionaryColumn(self._without_markers(column.values, column.values.dtype.type), column.codes)
        return respelled(column, [None if v in self._missing else v for v in map(_spelled, column.values.tolist())])


def _through_disk(read: Callable[..., Iterator[pa.RecordBatch]], names: list[str]) -> Iterator[pa.RecordBatch]:
    """A wide row group, decoded a few columns at a time, since Arrow holds some megabytes for each open column."""

    def write(span: range, out: IO[bytes]) -> None:
        batches = read(columns=names[span.start : span.stop])
        first = next(batches)
        with pa.ipc.new_stream(out, first.schema) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)

    with ExitStack() as files:
        columns = split_range(len(names), max(_COLUMNS_AT_ONCE // 2, len(names) // 100))
        parts = [
            pa.ipc.open_stream(files.enter_context(AnonymousFile(partial(write, span)).open())) for span in columns
        ]
        # Arrow may end a batch early at a text column's new dictionary, so the parts are cut to one length.
        heads = [part.read_next_batch() for part in parts]
        while rows := min(map(len, heads)):
            yield pa.record_batch([column[:rows] for head in heads for column in head.columns], names)
            heads = [h[rows:] if len(h) > rows else next(p, h[:0]) for h, p in zip(heads, parts, strict=True)]


def _seconds(times: pa.Array) -> np.ndarray:
    ticks = times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())
    numbers = arrow_numbers(ticks, np.float64, np.nan)
    return numbers * 86_400 if types.is_date32(times.type) else numbers / _TICKS[getattr(times.type, "unit", "ms")]


def _spelled(value: object) -> str | None:
    if isinstance(value, bytes):  # some writers do not mark their text as text
        return value.decode(errors="backslashreplace")
    return to_string_form(value) if value == value else None
