"""From a path to its table. A format is known by its first bytes where it can be, and otherwise by its suffix."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module
from itertools import chain, takewhile
from pathlib import Path

from ..._errors import InputError
from ..table import Table
from .file import File
from .folders import JoinedTable, Member, is_many, list_files
from .sparse import SparseTable, is_svmlight
from .storage import Storage

_READERS = {
    "csv": "CsvTable",
    "excel": "ExcelTable",
    "parquet": "ParquetTable",
    "arff": "open_arff",
    "jsonl": "JsonTable",
    "sparse": "SvmlightTable",
}
_ARFF = re.compile(rb"(?:%.*\n\s*)*+@relation\s", re.I)
_JSON = re.compile(rb'\[?\s*\{\s*"')
_WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")
_UNREAD = (".xml", ".html", ".tar", ".tgz", ".7z", ".numbers", ".feather", ".orc", ".avro", ".pkl")


def open_file(file: File, storage: Storage | None = None, allow_no_rows: bool = False) -> Table:
    """A pipe can be read only once, so opening a file again takes the `storage` of the first time."""
    with _naming_failures(file):
        if is_many(file):
            members, warnings = list_files([file])
            table = _joined(file, members, (open_file(member.file, allow_no_rows=True) for member in members))
            table.warnings += warnings
        else:
            storage = storage or Storage.at(os.fspath(file))
            table = _reader(file, storage)(file, storage)
    if not allow_no_rows:
        _check_has_rows(table)
    return table


def _check_has_rows(table: Table) -> None:
    if not (table.rows and table.names):
        raise InputError(f"{table.name} has no rows of data. Check that it was saved whole.")


def open_on(executor: Executor, file: File) -> JoinedTable:
    """Workers go through the files, and send back what each one's columns hold."""
    from ..._runtime.jobs import Chunk, run_job

    members, warnings = list_files([file])
    chunks = [Chunk(str(member.file), member.for_workers().file) for member in members]
    tables = run_job(_without_rows, None, chunks, title="Reading", n_jobs=1, progress=None, executor=executor)
    table = _joined(file, members, tables)
    assert isinstance(table, JoinedTable)
    _check_has_rows(table)
    table.warnings += warnings
    return table


def _without_rows(_: None, file: File) -> Table:
    if isinstance(table := open_file(file, allow_no_rows=True), SparseTable):
        raise InputError(f"{table.name} is sparse, and so is read whole; leave out `executor`.")
    table.release()
    return table


def _joined(file: File, members: list[Member], tables: Iterator[Table]) -> Table:
    # Folders above the one that is named are no part of the table.
    path = Path(file)
    before_wildcards = takewhile(lambda part: glob.escape(part) == part, path.parts)
    above = {part.partition("=")[0] for part in before_wildcards if "=" in part}
    partitions = [{name: cell for name, cell in member.partition.items() if name not in above} for member in members]
    if isinstance(first := next(tables), SparseTable) and not partitions[0]:
        first.append(list(tables), path.name)
        return first
    return JoinedTable(path.name or str(file), path.resolve(), zip(chain([first], tables), partitions, strict=True))


def storage_of(file: File) -> Storage | None:
    with _naming_failures(file):
        return None if is_many(file) else Storage.at(os.fspath(file))


@contextmanager
def _naming_failures(file: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {str(file)!r}: {reason}. Check the file and its path.") from error


def _reader(file: File, storage: Storage) -> Callable[[File, Storage], Table]:
    module = _format(storage)
    if file.names is not None and module not in ("csv", "excel"):
        raise InputError(f"{storage.name} names its own columns; `File(path, names=...)` is for CSV and workbooks.")
    if file.sheet is not None and module != "excel":
        raise InputError(f"{storage.name} is no workbook, so it has no sheets; leave out `File(path, sheet=...)`.")
    return getattr(import_module(f"{__package__}.{module}"), _READERS[module])


def _format(storage: Storage) -> str:
    suffix, top = storage.suffix, storage.top.removeprefix(b"\xef\xbb\xbf").lstrip()
    if suffix in _UNREAD:
        raise InputError(f"{storage.name} is a {suffix} file. Unpack it or save it as CSV, ARFF or Parquet.")
    if storage.is_workbook or (suffix in _WORKBOOKS and top.startswith((b"PK", b"\xd0\xcf"))):
        return "excel"
    if suffix in (".parquet", ".pq") or (top.startswith(b"PAR1") and suffix != ".csv"):
        return "parquet"
    if suffix == ".arff" or (suffix != ".csv" and _ARFF.match(top)):
        return "arff"
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix != ".csv" and _JSON.match(top)):
        return "jsonl"
    return "sparse" if is_svmlight(storage) else "csv"
