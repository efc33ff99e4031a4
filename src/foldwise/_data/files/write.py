"""Write tables as CSV or Parquet."""

import csv
import gzip
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from ..._errors import InputError
from ..._formatting import escape_control_characters
from ..._runtime.atomic import PathLike, replace_atomically
from ..columns import Column, DictionaryColumn, Frame, to_string_form, to_string_forms
from ..numerals import is_plain

PARQUET_SUFFIXES = (".parquet", ".pq")
# CSV under one of these names would not open.
_OTHER_FORMATS = {".arff", ".xls", ".xlsx", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow"}
_OTHER_COMPRESSIONS = {".bz2", ".xz", ".zst", ".zip"}


def write_table(frames: Iterable[Frame], path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write Parquet or CSV, by the suffix of `path`, whole or not at all and never over one of `inputs`."""
    name = Path(Path(path).name.lower())
    is_zipped, suffix = name.suffix == ".gz", Path(name.name.removesuffix(".gz")).suffix
    if suffix in _OTHER_FORMATS | _OTHER_COMPRESSIONS or (is_zipped and suffix in PARQUET_SUFFIXES):
        raise InputError(f"Cannot write {suffix}{'.gz' * is_zipped} files. Name a .csv or .parquet file.")
    try:
        with replace_atomically(path, inputs) as scratch:
            if suffix in PARQUET_SUFFIXES:
                _write_parquet(iter(frames), scratch)
            else:
                opener: Any = gzip.open if is_zipped else open
                with opener(scratch, "wt", encoding="utf-8", newline="") as stream:
                    write_csv(frames, stream, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Name another place.") from error


def write_csv(frames: Iterable[Frame], stream: IO[str], separator: str = ",") -> None:
    """Write the frames under one header. A missing cell is empty."""
    cell = partial(_cell, for_terminal=stream.isatty())
    for count, frame in enumerate(frames):
        if not count:
            _write_rows([map(cell, frame.names)], stream, separator)
        _write_rows(zip(*(_cells(column, cell) for column in frame.columns), strict=True), stream, separator)


def csv_text(rows: Sequence[Mapping[str, object]], for_terminal: bool = False) -> str:
    """A result's table as CSV."""
    names, cell = list(dict.fromkeys(chain.from_iterable(rows))), partial(_cell, for_terminal=for_terminal)
    stream = io.StringIO()
    if rows:
        _write_rows([map(cell, names), *([cell(row.get(name)) for name in names] for row in rows)], stream, ",")
    return stream.getvalue()


def _write_rows(rows: Iterable[Iterable[object]], stream: IO[str], separator: str) -> None:
    # The csv module quotes a carriage return only if its own line ends have one.
    lines = SimpleNamespace(write=lambda line: stream.write(line[:-2] + "\n"))
    csv.writer(lines, delimiter=separator).writerows(rows)


def _cell(value: object, for_terminal: bool) -> str:
    """A value's text, behind an apostrophe where a spreadsheet would run it as a formula."""
    text = "" if value is None or value != value else to_string_form(value)
    start = text.lstrip()
    formula = start.startswith(("=", "+", "-", "@")) and len(start) > 1 and not is_plain(start)
    return "'" * formula + (escape_control_characters(text) if for_terminal else text)


def _cells(column: Column, cell: Callable[[object], str]) -> list[object]:
    if isinstance(column, DictionaryColumn):
        return column.lookup(np.array(list(map(cell, to_string_forms(column.values))), object), "").tolist()
    return np.where(np.isnan(column), "", column.astype(object)).tolist()


def _write_parquet(frames: Iterator[Frame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from ..arrow import arrow_table

    tables = map(arrow_table, frames)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
