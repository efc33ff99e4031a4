"""The tables that `score` reads: values, a frame, or files that are opened one at a time."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from .._data.cells import as_text
from .._data.columns import Column, DictionaryColumn, Frame, concatenate
from .._data.files.file import SomeColumns, as_file, is_file
from .._data.guesses import check_missing_label, guess_markers, holds_codes
from .._data.inputs import open_table
from .._data.reading import ColumnConversions, scan_of
from .._data.table import Heading, Table, frame_of
from .._data.totals import totals_note, totals_rows_of
from .._errors import InputError
from .._formatting import add_warning_prefix, format_count
from .._runtime.parallel import map_on_threads
from .._runtime.progress import Progress
from .answers import as_predictions
from .totals import Request

NO_ROWS = "There are no rows to score. Check the input."
_SPREADSHEET_ROWS = 2**20  # a longer table is no report, and so has no rows of totals


class Part(NamedTuple):
    frames: Iterable[Frame]
    progress_per_row: float  # a share of its file


class Pass(NamedTuple):
    """One reading of the logs: what to make of each run of frames, and then of all that of one file."""

    request: Request
    of_frames: Callable[[Iterable[Frame]], list[Any]]
    of_file: Callable[[Iterable[Any]], list[Any]] = list
    only_truth: bool = False


class Logs:
    """Their columns are those that a `Request` reads."""

    def __init__(self, sources: Sequence[Any], wanted: Sequence[Hashable] | None, guess: bool) -> None:
        self._members: list[Any] = [(source, {}) for source in sources]
        self._folder_warnings: tuple[str, ...] = ()
        self.are_files = is_file(sources[0])
        if self.are_files:
            from .._data.files.folders import list_files

            files = [SomeColumns(**vars(as_file(source, guess)), only=tuple(wanted or ())) for source in sources]
            members, self._folder_warnings = list_files(files)
            self._members, guess = list(members), all(member.file.guess for member in members)
        self.day_first = self._members[0].file.day_first if self.are_files else None
        self.guess = guess
        self._kept: dict[int, Table] = {}
        first = self._open(0)
        self._heading = Heading(first.name, first.names, first.has_header)
        self.names = list(first.names) if wanted is None else _find(first, wanted)
        self._read_as: dict[int, tuple[str, list[str]]] = {}  # each file's format and warnings, once it has been read

    def __getstate__(self) -> dict[str, Any]:
        members = [member.for_workers() for member in self._members]
        return vars(self) | {"_kept": {}, "_read_as": {}, "_members": members}

    @property
    def description(self) -> str:
        if not self._heading.name:
            return ""
        what = self._heading.name if len(self._members) == 1 else format_count(len(self._members), "file")
        return f"{what} ({'; '.join(dict.fromkeys(form for form, _ in self._read_as.values()))})"

    @property
    def warnings(self) -> list[str]:
        return [*self._folder_warnings, *(warning for _, own in self._read_as.values() for warning in own)]

    @classmethod
    def of_values(cls, columns: Sequence[tuple[Hashable, Any]], guess: bool) -> Self:
        if any(isinstance(value, str) for _, value in columns):
            raise InputError("A column's name needs data, the frame or files that hold it; or give the values.")
        return cls([frame_of(*zip(*columns, strict=True))], None, guess)

    @classmethod
    def of_columns(cls, wanted: Sequence[Any], data: Any, guess: bool) -> Self:
        if not all(isinstance(name, Hashable) for name in wanted):
            raise InputError("With data, give the names of its columns in place of their values.")
        if isinstance(data, list | tuple) and not data:
            raise InputError("data is an empty list; give at least one file.")
        return cls(data if isinstance(data, list | tuple) and all(map(is_file, data)) else [data], wanted, guess)

    def has_fractions(self) -> bool:
        """In the first rows of the truth or of the first model's predictions."""
        first = self._open(0).head(self.names[:2] if self.are_files else self.names).columns[:2]
        return any(not isinstance(column, DictionaryColumn) and bool((column % 1 > 0).any()) for column in first)

    def _open(self, number: int) -> Table:
        """The first table is kept, and any from a pipe, which could not be read again."""
        if number in self._kept:
            return self._kept[number]
        source, partition = self._members[number]
        table = open_table(source, allow_no_rows=True)
        if partition:
            from .._data.files.folders import JoinedTable

            table = JoinedTable(table.name, table.path, [(table, partition)])
        if not number or table.path is None:
            self._kept[number] = table
        return table

    def whole(self, text: Collection[int]) -> Frame:
        """All the rows, in memory. The columns at the places `text` keep their spelling."""
        by_file = []
        for number in range(len(self._members)):
            names = self._names_in(table := self._open(number))
            self._read_as[number] = (
                table.description,
                [add_warning_prefix(table.name, warning) for warning in table.warnings],
            )
            if table.rows or not table.name:
                spelled = table.columns_with_stray_words.union(
                    names[j] for j in text if table.columns_with_words is not None or names[j] in table.time_columns
                )
                by_file.append(table.read(names, spelled).columns)
        return Frame(tuple(self.names), tuple(map(_joined, zip(*by_file, strict=True))))

    def read(self, how: Pass, n_jobs: int | None, executor: Executor | None, progress: bool | None) -> Iterator[Any]:
        """Each file's answers in turn. They are the same wherever they were worked out."""
        sizes = [1 + Path(s).stat().st_size if is_file(s) and Path(s).exists() else 1 for s, _ in self._members]
        if executor is not None:
            from .._runtime.jobs import Chunk, run_job

            if not self.are_files:
                raise InputError("An `executor` scores files; give `data` as paths, a folder or a pattern.")
            chunks = [Chunk(str(number), number, size) for number, size in enumerate(sizes)]
            job = run_job(
                _read_file, (self, how), chunks, title="Scoring", n_jobs=1, progress=progress, executor=executor
            )
            for number, (answers, read_as) in enumerate(job):
                self._read_as[number] = read_as
                yield from answers
            return

        def of_part(item: tuple[int, Part]) -> tuple[int, list[Any], float]:
            number, part = item
            rows = 0

            def counting() -> Iterator[Frame]:
                nonlocal rows
                for frame in part.frames:
                    rows += len(frame)
                    yield frame

            answers = how.of_frames(counting())
            return number, answers, sizes[number] * part.progress_per_row * rows

        def with_progress(found: Iterable[tuple[int, list[Any], float]]) -> Iterator[Any]:
            for _, answers, amount in found:
                bar.advance(amount)
                yield from answers

        parts = ((n, part) for n in range(len(sizes)) for part in self._parts_of(n, how.request, how.only_truth))
        with Progress("Scoring", sum(sizes), progress) as bar:
            for _, found in groupby(map_on_threads(of_part, parts, n_jobs), itemgetter(0)):
                yield from how.of_file(with_progress(found))

    def parts(self, request: Request) -> Iterator[Part]:
        return (part for number in range(len(self._members)) for part in self._parts_of(number, request))

    def _parts_of(self, number: int, request: Request, only_truth: bool = False) -> Iterator[Part]:
        table, warnings = self._open(number), list[str]()
        self._read_as[number] = table.description, warnings
        if table.name and not table.rows:
            return
        names, text, reading = self._names_in(table), set[Hashable](), ColumnConversions()
        if table.name:
            text, reading, doubts = self._reading(table, names, request)
            warnings += (add_warning_prefix(table.name, warning) for warning in (*table.warnings, *doubts))
        if (
            self.guess
            and request.metric.reads == "number"
            and not table.finds_totals
            and table.rows <= _SPREADSHEET_ROWS
        ):
            whole = table.read(names, text)
            if count := totals_rows_of(whole):
                warnings.append(totals_note(count))
            table = open_table(whole.take(slice(len(whole) - count)))
        for frames in table.parts(names[:1] if only_truth else names, text):
            frames = map(reading.converted, frames)
            if request.of_answers:
                frames = map(partial(as_predictions, models=len(request.models)), frames)
            yield Part(frames, 1 / table.rows)

    def _names_in(self, table: Table) -> list[Hashable]:
        if table.names == self._heading.names:
            return self.names
        from .._data.files.folders import names_like

        return names_like(self._heading, table, self.names)

    def _reading(
        self, table: Table, names: list[Hashable], request: Request
    ) -> tuple[set[Hashable], ColumnConversions, list[str]]:
        """The columns that keep their spelling (segments, groups, and all labels if some are text), and the guesses."""
        scored, end = names[: request.labels], request.labels + request.by
        keys = names[request.labels : end] + names[-1:] * request.grouped
        text: set[Hashable] = {name for name in names if name in table.time_columns}
        warnings: list[str] = []
        if table.columns_with_words is not None:
            text.update(name for name in keys if name not in scored)
            if request.metric.reads == "class":
                has_words = not table.columns_with_words.isdisjoint(scored)
                if has_words or (
                    self.guess and any(holds_codes(table, name, table.head([name]).columns[0]) for name in scored)
                ):
                    text.update(scored)
                if self.guess and table.spelled_na(scored[0]):
                    warnings += check_missing_label(table, scored[0], table.head(scored[:1], text).columns[0])
        warnings += (
            f"'NA' in {name!r} was read as missing; if it is a name, give `File(path, keep=\"NA\")`."
            for name in keys
            if table.spelled_na(name)
        )
        numeric = [name for name in scored if name not in text and name not in table.text_columns] if self.guess else []
        reading = ColumnConversions(marked=guess_markers(table, numeric, scan_of(table))[0])
        return text, reading, [*warnings, *reading.notes()]


def _joined(parts: Sequence[Column]) -> Column:
    """A column is text if it is in any of its files."""
    if len({isinstance(part, DictionaryColumn) for part in parts}) > 1:
        parts = list(map(as_text, parts))
    return parts[0] if len(parts) == 1 else concatenate(parts)


def _read_file(job: tuple[Logs, Pass], number: int) -> tuple[list[Any], tuple[str, list[str]]]:
    logs, how = job
    parts = logs._parts_of(number, how.request, how.only_truth)
    return how.of_file(answer for part in parts for answer in how.of_frames(part.frames)), logs._read_as[number]


def _find(table: Table, wanted: Sequence[Hashable]) -> list[Hashable]:
    try:
        return list(map(table.find, wanted))
    except InputError as error:
        raise InputError(f"{table.name}: {error}" if table.name else str(error)) from None
