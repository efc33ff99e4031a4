"""CSV files, parsed by Arrow.

Arrow has no notion of a stray quote, an empty row of separators, a repeated header or columns lined up with blanks.
A file that shows one of those is first copied into regular form, which also finds the line of any ragged row.
"""

import csv
import io
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..._errors import InputError
from ..._formatting import format_count
from ..arrow import arrow_coded, arrow_numbers
from ..cells import FEW_NUMBERS, CellCounts, numbers_of, spells_a_fraction_twice
from ..columns import Column, DictionaryColumn, Frame, has_inexact, is_missing, stack_frames
from ..numerals import PLAIN_PATTERNS, has_leading_zero, is_plain
from ..totals import MOST_CHECKED_COLUMNS, count_totals_rows, totals_note, totals_warning
from .dialect import LONGEST_ROW, SEPARATORS, guess_dialect, is_unclosed, records
from .file import File, SomeColumns
from .storage import AnonymousFile, Storage
from .text import TextTable

MISSING_WORDS = frozenset({"?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
_BLOCK_CHARACTERS = 2**23
_ENOUGH_ROWS = 1000
_SKIMMED_BYTES = 2**26  # a larger file is no spreadsheet with totals, so columns that nobody wants are not looked at


class _Irregular(Exception):
    """Arrow cannot be trusted with the file as it is."""


class CsvTable(TextTable):
    finds_totals = True
    _lacks_copy = False  # in a worker, if the file needs a regular copy

    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage, MISSING_WORDS)
        with self._open() as lines:
            dialect = guess_dialect(lines, file, self._missing)
        if dialect is None:
            raise InputError(f"{self.name} is empty. Check that it was saved whole.")
        self._dialect, self.has_header = dialect, dialect.header is not None or file.names is not None
        self._decimal = dialect.decimal or "."
        self._check_width(dialect.width)
        headings = (dialect.header or [""] * dialect.width) if file.names is None else self._given_names(file.names)
        names = [heading or f"column{j}" for j, heading in enumerate(headings, 1)]
        self._check_names(names, "Rename them, or give `File(path, header=False)` if the first row is data")
        self._position = {name: j for j, name in enumerate(names)}
        self._surveyed = names
        if isinstance(file, SomeColumns) and storage.size > _SKIMMED_BYTES and set(file.only) <= set(names):
            self._surveyed = [name for name, text in zip(names, headings, strict=True) if name in file.only or not text]
        self._float_columns = self._plain_in_sample()
        self._empty_rows = self._repeated_headers = 0
        self._copy: AnonymousFile | None = None
        self._longest_row = 0  # in characters, once it is known
        self._is_regular = False  # until the file, or its copy, has been read through
        try:
            self._learn_columns()
        except _Irregular:
            self._copy = AnonymousFile.of_text(self._copy_regularly)
            self._learn_columns()
        self._is_regular = True
        self._leave_out_totals()
        self._set_columns([name for name, text in zip(names, headings, strict=True) if self._is_data(name, text)])
        if not self.has_header and names[-1] not in self.names:
            self.empty_last = (names[-1],)
        self.description = self._describe()
        if dialect.titles and dialect.header is None:
            top = format_count(dialect.titles, "line")
            self.warnings += (f"Took {top} at the top for a title. If that is data, give `File(path, skip=0)`.",)

    def __getstate__(self) -> dict[str, Any]:
        """A worker makes its own regular copy, and needs none of the rows."""
        dialect = replace(self._dialect, sample=self._dialect.sample if self._copy else [])
        return vars(self) | {"_copy": None, "_lacks_copy": self._lacks_copy or bool(self._copy), "_dialect": dialect}

    def _given_names(self, given: Iterable[str]) -> list[str]:
        names, dialect = list(given), self._dialect
        if len(names) == dialect.width - 1 and not any(row[-1] for row in dialect.sample):
            return [*names, ""]
        if len(names) != dialect.width:
            raise InputError(
                f"{self.name} has {format_count(dialect.width, 'column')}, but `File(path, names=...)` gives "
                f"{len(names):,}; name each one."
            )
        return names

    def _plain_in_sample(self) -> set[str]:
        """The columns that Arrow can be expected to convert to floats, which is by far the fastest way."""
        sample = self._dialect.sample[: max(5, 20_000 // self._dialect.width)]
        if any(is_plain(word, self._decimal) and not is_plain(word) for word in self._missing):
            return set()  # Arrow would convert such a word if it were padded
        # Between semicolons, 1.234 may well be thousands.
        doubtful = self._dialect.separator == ";" and self._dialect.decimal is None
        return {
            name
            for name, cells in zip(self._position, map(set, zip(*sample, strict=True)), strict=False)
            if all(map(is_plain, cells - self._missing, repeat(self._decimal)))
            and not (len(cells) <= 2 * FEW_NUMBERS and spells_a_fraction_twice(cells))
            and not (doubtful and "." in "".join(cells))
        }

    def _learn_columns(self) -> None:
        if self._copy is None and (self._dialect.separator == " " or not self._dialect.separator.isascii()):
            raise _Irregular
        self._read_as_floats: set[str] = set()
        self._last_pieces: deque[Frame] = deque(maxlen=2)
        self._count_cells({name: CellCounts() for name in self._position})
        # If a late cell is no plain number, the earlier ones' spelling matters too.
        if self._read_as_floats - self._float_columns:
            self._count_cells({name: CellCounts() for name in self._position})

    def _inspect(self, piece: Frame) -> None:
        if self._copy is None and self._is_irregular(piece):
            raise _Irregular
        self._last_pieces.append(piece)

    def _leave_out_totals(self) -> None:
        """Totals are found from sums that include them, and then the cells are counted again without them."""
        tail, columns, sums = _last_rows(self._last_pieces), {}, {}
        if not len(tail):
            return
        for name, column in islice(tail.items(), MOST_CHECKED_COLUMNS):
            counts = self._counts[name]
            columns[name] = column
            if counts.numbers > counts.words or not isinstance(column, DictionaryColumn):
                mark = self._decimal_mark(counts) or "."
                columns[name] = numbers_of(column, mark) if isinstance(column, DictionaryColumn) else column
                sums[name] = counts.totals[mark == ","], counts.numbers, counts.markers
        if self.file.guess and (count := count_totals_rows(columns, sums)):
            self._row_limit, self.warnings = self.rows - count, (totals_note(count),)
            self._learn_columns()
        else:
            self.warnings = totals_warning(tail.columns[0])
        self._last_pieces.clear()

    def _is_irregular(self, piece: Frame) -> bool:
        """Whether there may be an empty row, a repeated header, a quoted cell after a blank, or a stray quote."""
        empty = np.ones(len(piece), bool)
        for column in piece.columns:
            empty &= is_missing(column)
            if not empty.any():
                break
        text = {n: c.values for n, c in piece.items() if isinstance(c, DictionaryColumn)}
        repeated = len(text) == len(piece.names) and all((values == n).any() for n, values in text.items())
        return bool(empty.any()) or repeated or any(map(self._has_doubtful_quotes, text.values()))

    def _has_doubtful_quotes(self, values: np.ndarray) -> bool:
        """A stray quote joins lines into one cell, which then holds at least a row's separators."""
        lines = "\n".join(["", *values])
        if '\n"' in lines:
            return True
        if lines.count("\n") == len(values) and "\r" not in lines:
            return False
        separator, width = self._dialect.separator, self._dialect.width
        return any(value.count(separator) >= width - 1 and ("\n" in value or "\r" in value) for value in values)

    def _copy_regularly(self, out: IO[str]) -> None:
        """Copy the rows with tabs, leaving out titles, empty rows, the header and its repeats."""
        dialect, last_line, start = self._dialect, (-1, ""), 0

        def remembered(lines: Iterable[str]) -> Iterator[str]:
            nonlocal last_line
            for number, line in enumerate(lines):
                last_line = (number, line) if line.strip() else last_line
                yield line

        with self._open() as lines:
            rows = records(remembered(islice(lines, dialect.skip, None)), dialect.separator, dialect)
            header = list(islice((row for _, row in rows if "".join(row).strip()), dialect.header_rows))
            write = csv.writer(out, delimiter="\t").writerow
            for number, row in rows:
                if not "".join(row).strip():
                    self._empty_rows += len(row) > 1
                elif row in header:
                    self._repeated_headers += 1
                elif len(row) < dialect.width or "".join(row[dialect.width :]).strip() or dialect.is_shifted(row):
                    raise InputError(
                        f"Line {dialect.skip + number + 1} of {self.name} has {format_count(len(row), 'cell')}, not "
                        f"{dialect.width:,}. Correct or remove it, "
                        "or give `File(path, separator=...)` or `File(path, skip=...)`."
                    )
                else:
                    start, self._longest_row = number, max(self._longest_row, write(row[: dialect.width]))
        if start == last_line[0] and is_unclosed(last_line[1], dialect.separator):
            raise InputError(
                f"Line {dialect.skip + start + 1} of {self.name} ends inside a quoted cell, so the file may have been "
                "cut off. Copy it again, or correct that line."
            )

    def _parsed(self, names: Sequence[str] | None, text: Collection[Hashable]) -> Iterator[Frame]:
        dialect, names = self._dialect, self._surveyed if names is None else names
        if self._lacks_copy and self._copy is None:
            self._copy = AnonymousFile.of_text(self._copy_regularly)
        # Python spends time on each column of each block, so a wide table gets larger ones.
        size = _BLOCK_CHARACTERS * min(1 + dialect.width // 500, 8)
        with self._open() if self._copy is None else io.TextIOWrapper(self._copy.open(), "utf-8", newline="") as lines:
            top, is_utf8 = self._storage.top, self._copy is not None or self._encoding == "utf-8"
            # Bytes need no decoding, but their lines do not end at a lone carriage return.
            has_plain_ends = b"\n" in top and b"\r" not in top[:-1].replace(b"\r\n", b"")[:-1]
            source: Any = lines.buffer if is_utf8 and has_plain_ends else lines
            deque(islice(source, dialect.skip + dialect.header_lines if self._copy is None else 0), maxlen=0)
            try:
                for block in _blocks_of_rows(source, size):
                    if self._copy is None and not self._is_regular and self._has_stray_quotes(block, names):
                        raise _Irregular
                    floats = self._float_columns.intersection(names).difference(text)
                    if len(piece := self._parse_block(block, names, floats)):
                        yield piece
            except pa.ArrowInvalid as error:
                if self._copy is None and not self._is_regular:
                    raise _Irregular from error
                reason = str(error).partition("\n")[0]
                raise InputError(f"Cannot read {self.name} ({reason}). Save it again as CSV.") from error

    def _has_stray_quotes(self, block: bytes, names: Sequence[str]) -> bool:
        """At its end, or in a column other than these, which `_is_irregular` will not see."""
        if b'"' not in block:
            return False
        last = block[-(2**16) :].rstrip().rpartition(b"\n")[2].rpartition(b"\r")[2]
        if b'"' in last and is_unclosed(last.decode(errors="replace"), self._dialect.separator):
            return True
        if len(names) >= len(self._position):
            return False
        others = [name for name in self._position if name not in names]
        columns = self._arrow_table(block, others, set(), null_text=True).columns
        doubtful = (cells.filter(pc.match_substring_regex(cells, '^ *"|[\r\n]')).to_pylist() for cells in columns)
        return any(self._has_doubtful_quotes(np.array(list(map(str.strip, own)), object)) for own in doubtful)

    def _with_leading_zeros(self, block: bytes, columns: dict[str, Any]) -> set[str]:
        """Those of these columns of floats that are really codes."""
        if self._is_regular or not self.file.guess:
            return set()
        whole = [name for name, numbers in columns.items() if not (np.floor(numbers[:8]) < numbers[:8]).any()]
        if not whole or not _may_have_leading_zero(block, self._dialect.separator):
            return set()
        table = self._arrow_table(block, whole, set())
        return {name for name in whole if has_leading_zero([cell.strip() for cell in _coded(table[name]).values])}

    def _parse_block(self, block: bytes, names: Sequence[str], floats: set[str]) -> Frame:
        """A column of `floats` that turns out to hold more than plain numbers is text, here and from now on."""
        try:
            table = self._arrow_table(block, names, floats)
        except pa.ArrowInvalid:
            table = self._arrow_table(block, names, set(), null_text=True)
            plain = rf"^[ \t]*{PLAIN_PATTERNS[self._decimal]}[ \t]*$"
            unfit = {name for name in floats if pc.all(pc.match_substring_regex(table[name], plain)).as_py() is False}
        else:
            columns = {name: _from_arrow(cells) for name, cells in zip(names, table.columns, strict=True)}
            unfit = {name for name in floats if _may_be_rounded(columns[name])}
            if not (unfit := unfit | self._with_leading_zeros(block, {name: columns[name] for name in floats})):
                self._read_as_floats |= floats
                return Frame(tuple(names), tuple(columns.values()))
        self._float_columns -= unfit or floats
        return self._parse_block(block, names, floats & self._float_columns)

    def _arrow_table(self, block: bytes, names: Sequence[str], floats: set[str], null_text: bool = False) -> pa.Table:
        separator = self._dialect.separator if self._copy is None else "\t"
        thread_bytes = max(2**19, 1024 * self._dialect.width, 4 * self._longest_row)
        quoted, text_type = b'"' in block, pa.string() if null_text else pa.dictionary(pa.int32(), pa.string())
        # Arrow drops the LF of a quoted CRLF that it cuts in two (apache/arrow#51368).
        while quoted and any(
            block[cut - 1 : cut + 1] == b"\r\n" for cut in range(thread_bytes, len(block), thread_bytes)
        ):
            thread_bytes += 1 + thread_bytes // 100
        return arrow_csv.read_csv(
            pa.py_buffer(block),
            arrow_csv.ReadOptions(column_names=list(self._position), block_size=thread_bytes),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            arrow_csv.ConvertOptions(
                include_columns=list(names),
                column_types={name: pa.float64() if name in floats else text_type for name in names},
                null_values=[blank + word for word in self._missing for blank in ("", " ")],
                strings_can_be_null=null_text,
                decimal_point=self._decimal,
                check_utf8=False,
            ),
        )

    def _usual_mark(self, cell: str) -> str | None:
        lead = sum(counts.commas - counts.points for counts in self._counts.values())
        if self._dialect.decimal or lead:
            return self._dialect.decimal or ("," if lead > 0 else ".")
        if self._dialect.separator == ";":
            return "," if "," in cell else None
        return "." if "." in cell or self._dialect.separator == "," else None

    def _is_data(self, name: str, heading: str) -> bool:
        """Whether a column is more than a trailing separator, or the row numbers that pandas and R add."""
        counts, position = self._counts[name], self._position[name]
        if not heading and not counts.numbers + counts.words:
            return not self.has_header and position < self._dialect.width - 1
        if position or not self.has_header or heading not in ("", "Unnamed: 0"):
            return True
        cells = [row[0] for row in self._dialect.sample]
        return len(set(cells)) < len(cells) or not all(map(str.isdecimal, cells))

    def _describe(self) -> str:
        dialect, first = self._dialect, next(iter(self._position))
        numeric = [self._counts[name] for name in self.names if self._counts[name].holds != "text"]
        phrases = [
            (self._decimal == "," or "," in map(self._decimal_mark, numeric), "decimal comma"),
            (self._stored_as, ", ".join(self._stored_as)),
            (dialect.header_rows == 0, "no header"),
            (dialect.header_rows == 1, "with a header"),
            (dialect.header_rows > 1, f"with a header of {dialect.header_rows} rows"),
            (dialect.skip, f"{format_count(dialect.skip, 'line')} skipped at the top"),
            (self._empty_rows, f"{format_count(self._empty_rows, 'empty row')} skipped"),
            (self._repeated_headers, f"{format_count(self._repeated_headers, 'repeated header')} skipped"),
            (first not in self.names and self._counts[first].numbers, "row numbers left out"),
        ]
        return ", ".join([self._format(), *(phrase for holds, phrase in phrases if holds)])

    def _format(self) -> str:
        return f"CSV, {SEPARATORS.get(self._dialect.separator, repr(self._dialect.separator))}-separated"


def _blocks_of_rows(lines: IO[Any], size: int) -> Iterator[bytes]:
    """Text or UTF-8, in blocks that end where a row does. Arrow parses a block on every core, and a stream on one."""
    while block := lines.read(size):
        parts, quote = [block, lines.readline()], '"' if isinstance(block, str) else b'"'
        quotes, added = sum(part.count(quote) for part in parts if quote in part), 0
        while quotes % 2 and (line := lines.readline()):  # a quoted cell goes on
            parts.append(line)
            quotes, added = quotes + line.count(quote), added + len(line)
            if added > LONGEST_ROW:
                raise pa.ArrowInvalid("a quote is never closed")
        block = block[:0].join(parts)
        if isinstance(block, bytes) and not block.isascii():
            block.decode()  # refuses another encoding
        yield block if isinstance(block, bytes) else block.encode()


def _coded(cells: pa.ChunkedArray) -> DictionaryColumn:
    return arrow_coded(cells.unify_dictionaries().combine_chunks())


def _from_arrow(cells: pa.ChunkedArray) -> Column:
    return arrow_numbers(cells.combine_chunks(), np.float64, np.nan) if cells.type == pa.float64() else _coded(cells)


def _may_be_rounded(numbers: Any) -> bool:
    """Whether floats may have merged long identifiers."""
    return has_inexact(numbers) and not (numbers != np.floor(numbers))[np.isfinite(numbers)].any()


def _may_have_leading_zero(block: bytes, separator: str) -> bool:
    """Whether a cell starts with 0 and another digit, and goes on unlike a date or a time."""
    text = np.frombuffer(block + b"\n\n", np.uint8)
    before = text[:-3]
    starts = (text[1:-2] == ord("0")) & ((before <= ord('"')) | (before == ord(separator[0]) % 256))
    starts &= text[2:-1] - ord("0") < 10
    return has_leading_zero([block[:3].decode("latin-1").lstrip('" ')]) or bool(
        starts.any() and not np.isin(text[3:][starts], list(b"./:-")).all()
    )


def _last_rows(pieces: Sequence[Frame]) -> Frame:
    """The last piece and, if that is short, the end of the one before it."""
    if len(pieces) < 2 or len(pieces[-1]) > _ENOUGH_ROWS:
        return pieces[-1] if pieces else Frame((), ())
    return stack_frames([pieces[0].take(slice(-_ENOUGH_ROWS, None)), pieces[1]])
