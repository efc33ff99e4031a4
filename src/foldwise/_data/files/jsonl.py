"""JSON lines, parsed by Arrow a block at a time. A record inside a record gives columns such as `user.country`."""

import json
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from ..._errors import InputError
from ..arrow import arrow_coded, arrow_numbers
from ..columns import Column, Frame, from_objects, has_inexact, to_string_form
from ..numerals import EXACT_BELOW
from .file import File
from .storage import Storage
from .text import TextTable

_BLOCK_CHARACTERS = 2**23


class JsonTable(TextTable):
    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage)
        self._lists: set[str] = set()
        self._count_cells({})
        names = list(map(str, self._counts))
        records = {name[:place] for name in names for place, character in enumerate(name) if character == "."}
        self._check_width(len(names))
        # A record that is null in a whole block comes as an empty column of its own.
        self._set_columns([n for n in names if n not in records or self._counts[n].numbers + self._counts[n].words])
        self.description = ", ".join(["JSON lines", *self._stored_as])

    def _pieces(self, names: tuple[str, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        for name in self._lists.intersection(names):
            raise InputError(f"Column {name!r} of {self.name} holds lists. Flatten or drop it.")
        return super()._pieces(names, text, rows)

    def _is_spelled_in(self, piece: Frame, name: Hashable) -> bool:
        return True  # a JSON number has a value, and no spelling

    def _parsed(self, names: Sequence[str] | None, text: Collection[Hashable]) -> Iterator[Frame]:
        with self._open() as lines:
            first_line = 1
            while block := lines.read(_BLOCK_CHARACTERS) + lines.readline():
                if first_line == 1 and block.lstrip().startswith("["):
                    columns = self._by_python(self._records([block + lines.read()], 1)[0])
                elif not (columns := self._by_arrow(block, names)):
                    columns = self._by_python(self._records(block.split("\n"), first_line))
                first_line += block.count("\n")
                if columns:
                    # A block may lack every column that is wanted, and must still have its length.
                    kept = [name for name in columns if names is None or name in names] or list(columns)[:1]
                    yield Frame(tuple(kept), tuple(columns[name] for name in kept))

    def _by_arrow(self, block: str, names: Sequence[str] | None) -> dict[str, Column]:
        """Empty if Arrow refuses the block, as it does where a column holds both numbers and text."""
        try:
            table = arrow_json.read_json(encoded := pa.py_buffer(block.encode()))
        except pa.ArrowInvalid:
            return {}
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        floats = (cells for cells in table.columns if pa.types.is_floating(cells.type))
        if any((np.abs(arrow_numbers(cells.combine_chunks(), np.float64, 0)) >= 2**63).any() for cells in floats):
            return {}  # they may be whole numbers that Arrow has rounded
        # Arrow takes some text for times, and then its spelling is lost.
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            if any("." in name for name in times):
                return {}
            as_text = arrow_json.ParseOptions(pa.schema(dict.fromkeys(times, pa.string())), False, "ignore")
            for name, cells in zip(times, arrow_json.read_json(encoded, None, as_text), strict=True):
                table = table.set_column(table.schema.get_field_index(name), name, cells)
        wanted = [name for name in table.column_names if names is None or name in names] or table.column_names[:1]
        return {name: self._column(name, table[name].combine_chunks()) for name in wanted}

    def _column(self, name: str, cells: pa.Array) -> Column:
        if pa.types.is_nested(cells.type):
            self._lists.add(name)
        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            return np.full(len(cells), np.nan)
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            numbers = arrow_numbers(cells, np.float64, np.nan)
            if pa.types.is_floating(cells.type) or not has_inexact(numbers):
                return numbers
        return arrow_coded(cells.cast(pa.string()))

    def _records(self, lines: list[str], first_line: int) -> list[Any]:
        records = []
        for number, line in enumerate(lines, first_line):
            try:
                records += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError) as error:
                number += getattr(error, "lineno", 1) - 1
                raise InputError(
                    f"Line {number} of {self.name} is not a whole JSON record. Correct it, or write one record a line."
                ) from error
        return records

    def _by_python(self, records: list[Any]) -> dict[str, Column]:
        if not all(isinstance(record, dict) for record in records):
            raise InputError(f"{self.name} holds JSON that is no table. Write one record of named cells a line.")
        rows = [dict(self._cells(record, "")) for record in records]
        names = dict.fromkeys(name for row in rows for name in row)
        self._check_width(len(names))
        return {name: from_objects([row.get(name) for row in rows]) for name in names}

    def _cells(self, record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
        for key, value in record.items():
            if isinstance(value, dict):
                yield from self._cells(value, f"{prefix}{key}.")
                continue
            if isinstance(value, list):
                self._lists.add(prefix + key)
            yield prefix + key, _text_of(value)


def _text_of(value: Any) -> str | None:
    if value is None or value != value or isinstance(value, list):
        return None
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value) if isinstance(value, float) and abs(value) >= EXACT_BELOW else to_string_form(value)
