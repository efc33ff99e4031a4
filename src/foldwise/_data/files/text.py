"""What the text formats share: decoding, and a first pass that learns what each column holds."""

import codecs
import io
from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import chardet
import numpy as np

from ..._errors import InputError, format_list
from ..._runtime.parallel import prefetch_items
from ..cells import FEW_WORDS, CellCounts, as_text, numbers_of, trimmed
from ..columns import Column, DictionaryColumn, Frame, respelled
from ..numerals import parse_both_ways
from .file import File, FileTable
from .spill import Spill
from .storage import Storage

# With a free choice, a few accents in a short file are taken for Urdu or Latvian.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_DETECTED_BYTES = _READ_AHEAD_BYTES = 2**24
_HELD_CELLS = 2**24  # a file this small is kept in memory once it is parsed


class TextFile(FileTable):
    def __init__(self, file: File, storage: Storage, usual_missing: frozenset[str] = frozenset()) -> None:
        super().__init__(file, storage, usual_missing)
        self._missing |= {""}
        self._encoding = codecs.lookup(file.encoding or self._detected_encoding()).name.removesuffix("-sig")

    def _detected_encoding(self) -> str:
        with self._storage.open() as stream:
            top = stream.read(_DETECTED_BYTES)
        found = chardet.detect(top, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS, compat_names=False)
        if found["encoding"] is None:
            raise InputError(f"{self.name} is not text. Save the table as CSV, ARFF or Parquet.")
        return "utf-8" if found["encoding"] == "ascii" else found["encoding"]

    @property
    def _stored_as(self) -> list[str]:
        """The encoding and any compression, as reports name them."""
        name = "Windows-1252" if self._encoding == "cp1252" else self._encoding.upper()
        return [name, *filter(None, [self._storage.compression])]

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with self._storage.open() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            try:
                yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not all {self._stored_as[0]} text. "
                    "Name its encoding with `File(path, encoding=...)`, or save it as UTF-8."
                ) from error


class TextTable(TextFile):
    """A file whose numbers are text. It is read once to learn its length and what its columns hold."""

    _row_limit: int | None = None  # the rows after so many are no data
    _held: list[Frame] | Spill | None

    @abstractmethod
    def _parsed(self, names: Sequence[str] | None, text: Collection[Hashable]) -> Iterator[Frame]:
        """Pieces of those columns or of all, each as text or, where that is safe and not in `text`, floats."""

    def least(self, name: Hashable) -> float:
        return self._counts[name].least

    def spelled_na(self, name: Hashable) -> int:
        return self._counts[name].spelled_na

    def release(self) -> None:
        self._held = None

    def _raw_pieces(self, names: Sequence[str] | None, text: Collection[Hashable]) -> Iterator[Frame]:
        left = self._row_limit
        pieces = self._unchanged(self._parsed(names, text))
        for piece in prefetch_items(pieces) if self._storage.size > _READ_AHEAD_BYTES else pieces:
            if left is not None:
                piece, left = piece.compacted(slice(left)), max(0, left - len(piece))
            if len(piece):
                yield piece

    def _count_cells(self, counts: dict[Hashable, CellCounts]) -> None:
        """Go through the file, filling `counts` for each column."""
        self._counts, self.rows = counts, 0
        self._held, is_large = [], self._storage.size > 8 * _HELD_CELLS
        for raw in self._raw_pieces(None, ()):
            piece = self._trimmed(raw)
            self._inspect(piece)
            for name, given, column in zip(piece.names, raw.columns, piece.columns, strict=True):
                own = counts.get(name) or counts.setdefault(name, CellCounts(missing=self.rows))
                own.add(column)
                if (
                    isinstance(given, DictionaryColumn)
                    and isinstance(column, DictionaryColumn)
                    and len(given.values) > len(column.values)
                ):
                    own.spelled_na += int(given.lookup(given.values == "NA", False)[column.codes < 0].sum())
            self.rows += len(piece)
            self._hold(piece, on_disk=is_large or self.rows * len(counts) > _HELD_CELLS)

    def _hold(self, piece: Frame, on_disk: bool) -> None:
        """With no room for them, the pieces are parsed again whenever they are needed."""
        try:
            if on_disk and isinstance(earlier := self._held, list):
                self._held = Spill()
                for own in earlier:
                    self._held.append(own)
            if self._held is not None:
                self._held.append(piece)
        except OSError:
            self._held = None

    def _inspect(self, piece: Frame) -> None:
        """A format's own look at each piece, while the cells are counted."""

    def _holds(self, name: Hashable) -> str:
        counts = self._counts[name]
        return "text" if self.file.guess and counts.are_codes else counts.holds

    def _set_columns(self, names: Sequence[str]) -> None:
        counts = {name: self._counts[name] for name in names}
        self.names = tuple(names)
        self.columns_with_words = frozenset(name for name in names if self._holds(name) in ("text", "stray"))
        self.columns_with_stray_words = frozenset(name for name in names if counts[name].holds == "stray")
        self.text_columns = self.columns_with_words - self.columns_with_stray_words
        self.blank_columns = frozenset(n for n, c in counts.items() if c.has_placeholders and not c.numbers + c.words)
        self.code_columns = frozenset(name for name in self.text_columns if counts[name].are_codes)
        if mixed := [name for name, c in counts.items() if c.holds == "text" and c.words and c.many_numbers]:
            self.warnings += (f"Read as categories, since they mix numbers with much text: {format_list(mixed)}.",)

    def _pieces(self, names: tuple[str, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        for name in names:
            if name not in text:
                self._check_numbers(name, self._counts[name])
        held = self._held.pieces(names) if isinstance(self._held, Spill) else iter(self._held or ())
        first = next(held, None)
        if first and all(self._is_spelled_in(first, name) for name in set(names).intersection(text)):
            pieces: Iterator[Frame] = chain([first], held)
        else:
            pieces = map(self._trimmed, self._raw_pieces(list(dict.fromkeys(names)), text))
        for piece in pieces:
            columns, absent = dict(piece.items()), np.broadcast_to(np.nan, len(piece))
            yield Frame(names, tuple(self._typed(name, columns.get(name, absent), name in text) for name in names))

    def _is_spelled_in(self, piece: Frame, name: Hashable) -> bool:
        return isinstance(piece.column(name), DictionaryColumn)

    def _check_numbers(self, name: str, counts: CellCounts) -> None:
        if counts.holds == "stray":
            raise InputError(
                f"Column {name!r} of {self.name} holds numbers but also "
                f"{format_list(list(counts.some_words)[:FEW_WORDS])}. "
                "Name such words with `File(path, missing=...)`, correct them, or give the column to "
                "`File(path, categorical=...)` or `File(path, drop=...)`."
            )
        if counts.holds == "number" and self._decimal_mark(counts) is None:
            raise InputError(
                f"In column {name!r} of {self.name}, {counts.ambiguous!r} could be thousands or a fraction. "
                'Give `File(path, decimal=".")` or `File(path, decimal=",")`.'
            )

    def _trimmed(self, piece: Frame) -> Frame:
        markers = set(self._missing_numbers)

        def is_marker(cell: str) -> bool:
            point, comma = parse_both_ways(cell)
            return (comma if self.file.decimal == "," or point != point else point) in markers

        def trim(column: Column) -> Column:
            if not isinstance(column, DictionaryColumn):
                return self._without_markers(column)
            cells = map(trimmed, column.values)
            return respelled(column, [None if v in self._missing or (markers and is_marker(v)) else v for v in cells])

        return Frame(piece.names, tuple(map(trim, piece.columns)))

    def _typed(self, name: str, column: Column, keep_spelling: bool) -> Column:
        if keep_spelling or (holds := self._holds(name)) == "text":
            return column if isinstance(column, DictionaryColumn) else as_text(column)
        if not isinstance(column, DictionaryColumn):
            return column.astype(np.int64) if holds == "integer" else column
        if holds == "integer":
            return np.array(list(map(int, column.values)), np.int64)[column.codes]
        return numbers_of(column, self._decimal_mark(self._counts[name]) or ".")

    def _decimal_mark(self, counts: CellCounts) -> str | None:
        """A column's decimal mark, or None if it matters and nothing tells."""
        return self.file.decimal or counts.mark or self._usual_mark(counts.ambiguous or "")

    def _usual_mark(self, cell: str) -> str | None:
        """The decimal mark for a cell such as 1,234, where its own column does not tell."""
        return "."
