"""Folders and patterns: the files that they stand for, their partition columns, and all of them as one table."""

import glob
import os
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from ..._errors import InputError, format_list
from ..._formatting import add_warning_prefix, escape_control_characters, format_count
from ..cells import CellCounts, as_text, numbers_of
from ..columns import Column, DictionaryColumn, Frame, from_objects, match_names
from ..table import Heading, Table, stacked_weights
from .file import File, as_file
from .storage import STANDARD_INPUT, is_paperwork

_TABLE_NAME = re.compile(
    r"\.(parquet|pq|csv|tsv|arff|jsonl|ndjson|xls[xmb]?|ods|svm|libsvm)(\.\w+)?$|^[^.]*(\.\d+)?$", re.I
)
_MAYBE_A_TABLE = re.compile(r"\.(txt|data?|json|gz|zst|bz2|xz|zip|snappy|parq|c\d+)$", re.I)
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_HELD_CELLS = 2**24
_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class Member(NamedTuple):
    file: File
    partition: dict[str, Column]  # one cell each, from folders named like day=mon

    def for_workers(self) -> "Member":
        """They may have another working folder."""
        if not Path(self.file).is_file():
            raise InputError(
                f"{str(self.file)!r} is no file that workers could read; check it, or leave out `executor`."
            )
        return self._replace(file=replace(self.file, path=Path(self.file).absolute()))


class Listing(NamedTuple):
    members: list[Member]
    warnings: tuple[str, ...]


def is_many(file: File) -> bool:
    location = os.fspath(file)
    return Path(location).is_dir() or (glob.escape(location) != location and not Path(location).exists())


def list_files(sources: Iterable[Any]) -> Listing:
    """The files that paths, patterns and folders stand for. Each keeps the options of its `File`."""
    files, skipped, seen = [], [], set()
    for source in map(as_file, sources):
        paths, others = _paths(os.fspath(source)) if is_many(source) else ([os.fspath(source)], [])
        files += [replace(source, path=path) for path in paths]
        skipped += others
    for file in files:
        if (place := Path(file).resolve()) in seen:
            raise InputError(f"{str(file)!r} is given twice, which would count its rows twice. Give it once.")
        seen.add(place)
    if len(files) > 1 or any(map(is_many, map(as_file, sources))):
        _refuse_logged_tables({folder for place in seen for folder in place.parents})
    warnings = (
        (f"Skipped {format_list(skipped)}, which may not be tables; give a pattern to read them.",) if skipped else ()
    )
    return Listing(list(map(Member, files, _partitions(files))), warnings)


def _paths(pattern: str) -> tuple[list[str], list[str]]:
    """The files to read, in the order that people count, and the names of any in a folder that are passed over."""
    folder, skipped = Path(pattern), []
    if folder.is_dir():
        inside = [p for p in folder.rglob("*") if p.is_file() and p.stat().st_size]
        inside = [p for p in inside if not any(is_paperwork(s) and "=" not in s for s in p.relative_to(folder).parts)]
        found = [p for p in inside if _TABLE_NAME.search(p.name) or _is_parquet(p)]
        found = found or [p for p in inside if _MAYBE_A_TABLE.search(p.name)]
        skipped = sorted({p.name for p in set(inside).difference(found)})
    else:
        matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
        found = [p for p in matches if p.is_file() and not (p.name.startswith("_") and not p.stat().st_size)]
    if not found:
        raise InputError(f"No table is in the folder, or matches the pattern, {pattern!r}. Check the path.")
    return sorted(map(str, found), key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)), skipped


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _refuse_logged_tables(folders: Iterable[Path]) -> None:
    for folder in folders:
        for kind, log in _LOGS.items():
            if (folder / log.partition("/")[0]).is_dir() and any(folder.glob(log)):
                raise InputError(
                    f"{folder.name!r} is a {kind} table, whose log ({log.partition('/')[0]}) may have removed some of "
                    "its files. Read it with that format's own library, and pass the frame or save it as Parquet."
                )


def _partitions(files: Sequence[File]) -> list[dict[str, Column]]:
    """A partition column holds numbers if it does in every folder."""
    folders = (Path(file).parent.parts if str(file) != STANDARD_INPUT else () for file in files)
    named = [{unquote(m[1]): unquote(m[2]) for m in map(_PARTITION.fullmatch, parts) if m} for parts in folders]
    columns: dict[str, Column] = {}
    for name in dict.fromkeys(key for own in named for key in own):
        column = from_objects([None if own.get(name) in (_NO_PARTITION, "") else own.get(name) for own in named])
        (counts := CellCounts()).add(column)
        columns[name] = numbers_of(column) if counts.holds == "number" and not counts.are_codes else column
    return [{name: column[place : place + 1] for name, column in columns.items()} for place in range(len(files))]


def names_like(first: Table | Heading, table: Table, names: Sequence[Hashable]) -> list[Hashable]:
    """A later file's names for the `first` file's columns: by position, if just one of the two has a header."""
    if table.has_header != first.has_header and len(table.names) == len(first.names):
        return [table.names[first.names.index(name)] for name in names]
    try:
        return match_names(table.names, names)
    except InputError:
        absent = [name for name in names if name not in table.names]
        raise InputError(
            f"{table.name} has no column {format_list(absent)}, which {first.name} has. "
            "Give every file the same columns."
        ) from None


class JoinedTable(Table):
    """Files one under another. A column is text if it is in any of them, and the partition columns come last."""

    def __init__(self, name: str, path: Path | None, tables: Iterable[tuple[Table, dict[str, Column]]]) -> None:
        self.name, self.path, self._members = escape_control_characters(name), path, []
        opened = []
        for table, partition in tables:
            opened.append(table)
            self.rows += table.rows
            if self.rows * len(table.names) > _HELD_CELLS:
                table.release()
            if table.rows:
                self._members.append((table, partition))
        first, partition = self._members[0] if self._members else (opened[0], partition)
        self._first, self.files = first, len(self._members)
        self.has_header, self.index_names = first.has_header, first.index_names
        self.partition_names = tuple(name for name in partition if name not in first.names)
        self.names, self.declared_levels = first.names + self.partition_names, first.declared_levels
        formats = "; ".join(dict.fromkeys(table.description for table in opened))
        self.description = formats if len(opened) == 1 else f"{format_count(len(opened), 'file')} of {formats}"
        self.warnings = tuple(
            text if len(opened) == 1 else add_warning_prefix(table.name, text)
            for table in opened
            for text in table.warnings
        )
        for table, _ in self._members[1:]:
            if len(extra := set(table.names) - set(table.index_names)) > len(first.names) - len(first.index_names):
                names_like(table, first, sorted(extra))
        coded = {name for name in self.partition_names if isinstance(partition[name], DictionaryColumn)}
        self.text_columns = self._in_any("text_columns", unless="blank_columns" if self.files > 1 else None) | coded
        self.code_columns = self._in_any("code_columns")
        self.time_columns = {name: form for name, form in first.time_columns.items() if name not in self.text_columns}
        self.integer_columns = frozenset.intersection(*(table.integer_columns for table in opened))
        self.boolean_columns = frozenset.intersection(*(table.boolean_columns for table in opened))
        self.columns_with_stray_words = self._in_any("columns_with_stray_words")
        self.finds_totals = all(table.finds_totals for table in opened)
        if any(table.columns_with_words is not None for table in opened):
            self.columns_with_words = self.text_columns | self.columns_with_stray_words
        self.weights = stacked_weights(opened)

    def member(self, number: int) -> tuple["JoinedTable", slice]:
        """One file, read as it is among them all, and where its rows are."""
        alone, first = copy(self), sum(table.rows for table, _ in self._members[:number])
        alone._members, alone.rows = self._members[number : number + 1], self._members[number][0].rows
        return alone, slice(first, first + alone.rows)

    def _own(self, table: Table, names: Sequence[Hashable]) -> list[Hashable]:
        return list(names) if table.names == self._first.names else names_like(self._first, table, names)

    def _in_any(self, attribute: str, unless: str | None = None) -> frozenset[str]:
        names, found = [name for name in self._first.names if name not in self.index_names], set[Any]()
        for table, _ in self._members:
            have = getattr(table, attribute) - (getattr(table, unless) if unless else frozenset())
            found.update(name for name, own in zip(names, self._own(table, names), strict=True) if own in have)
            found.update(have.intersection(self.index_names))
        return frozenset(found)

    def least(self, name: Hashable) -> float:
        members = () if name in self.partition_names else self._members
        return float(np.min([table.least(*self._own(table, [name])) for table, _ in members] or np.nan))

    def spelled_na(self, name: Hashable) -> int:
        members = () if name in self.partition_names else self._members
        return sum(table.spelled_na(*self._own(table, [name])) for table, _ in members)

    def parts(
        self, names: Iterable[Hashable] | None = None, text: Iterable[Hashable] = ()
    ) -> Iterator[Iterable[Frame]]:
        wanted = self._wanted(names)
        for table, partition in self._members:
            stored, own, own_text = self._stored(table, wanted, set(text))
            for frames in table.parts(own, own_text):
                yield map(partial(_completed, wanted, stored, partition, set(text)), frames)

    def _pieces(self, names: tuple[Any, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        for table, partition in self._members:
            stored, own, own_text = self._stored(table, names, text)
            blank = table.blank_columns.intersection(own) - own_text
            for piece in table._pieces(tuple(own), own_text, rows):
                gaps: dict[Hashable, Column] = {name: np.full(len(piece), np.nan) for name in blank}
                yield _completed(names, stored, partition, text, piece.with_columns(gaps))

    def _stored(self, table: Table, names: Sequence[Hashable], text: Collection[Hashable]) -> tuple[Any, Any, Any]:
        """The columns to read from a file, its own names for them, and those of its own to read as text."""
        stored = [name for name in names if name not in self.partition_names] or self.names[:1]
        own = self._own(table, stored)
        own_text = {o for name, o in zip(stored, own, strict=True) if name in text or name in self.text_columns}
        return stored, own, own_text


def _completed(
    names: tuple[Any, ...],
    stored: Sequence[Hashable],
    partition: dict[str, Column],
    text: Collection[Hashable],
    piece: Frame,
) -> Frame:
    columns, every_row = dict(zip(stored, piece.columns, strict=True)), np.zeros(len(piece), np.intp)
    for name in set(names).difference(columns):
        columns[name] = (as_text(partition[name]) if name in text else partition[name])[every_row]
    return Frame(names, tuple(columns[name] for name in names))
