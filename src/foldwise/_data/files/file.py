"""A path to a table with its reading options, and what all readers share."""

import os
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ..._errors import InputError, check_bool, check_choice, check_count
from ..columns import Frame
from ..numerals import is_plain, parse_number
from ..table import Table
from .storage import Storage

_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


@dataclass(frozen=True)
class File:
    """The path of a table, with overrides for what would be guessed.

    Parameters
    ----------
    path
        A file, a folder, a pattern, or "-" for standard input. A `File` can be used wherever a path can.
    separator
        One character, or "comma", "semicolon", "tab", "pipe" or "space" (any run of blanks).
    decimal
        The decimal mark, "." or ",".
    encoding
        Any encoding that Python knows.
    header
        Whether the first row names the columns.
    names
        The columns' names, for a file with no header.
    skip
        Lines above the table.
    sheet
        A workbook's sheet, by name or by position from 1.
    day_first
        Whether 01/03/2024 is in March.
    missing
        Words that mean a missing cell, besides the usual ones such as `?` and `NA`.
    keep
        Usual words for a missing cell that are values in this file, such as `NA` for Namibia.
    drop, categorical
        When a model learns from the file: columns to leave out, and numeric columns to treat as categories.
    guess
        False turns off the guesses about cells and rows, such as dates, -999 and a row of totals.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    names: Iterable[str] | None = None
    skip: int | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    missing: Iterable[str] | None = None
    keep: Iterable[str] | None = None
    drop: Iterable[str] = ()
    categorical: Iterable[str] = ()
    guess: bool = True

    def __post_init__(self) -> None:
        if not is_file(self.path):
            raise InputError(f"A File needs a path, not {type(self.path).__name__}.")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not (isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n\0'):
                raise InputError(f"The separator must be one character, tab or space, not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, ".,")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"Unknown encoding {self.encoding!r}; try utf-8 or cp1252.") from None
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True or False, not {self.header!r}; use skip for title lines.")
        check_bool("guess", self.guess)
        if self.day_first is not None:
            check_bool("day_first", self.day_first)
        if self.skip is not None:
            check_count("skip", self.skip, minimum=0)
        for option in ("names", "missing", "keep", "drop", "categorical"):
            if (given := getattr(self, option)) is not None:
                words = [given] if isinstance(given, str | int | float) else given
                object.__setattr__(self, option, tuple(str(word).strip() for word in words))

    def __fspath__(self) -> str:
        return os.path.expanduser(self.path)  # noqa: PTH111 (Path would fold a URL's slashes)

    def __str__(self) -> str:
        return os.fspath(self.path)


@dataclass(frozen=True)
class SomeColumns(File):
    """A file of which no other columns than these will be asked for."""

    only: tuple[Hashable, ...] = ()


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def as_file(source: str | os.PathLike[str], guess: bool = True) -> File:
    """Guesses are on only if both the file and the call allow them."""
    file = source if isinstance(source, File) else File(source)
    return file if check_bool("guess", guess) else replace(file, guess=False)


class FileTable(Table):
    """`usual_missing` holds the words that mean a missing cell in this format."""

    def __init__(self, file: File, storage: Storage, usual_missing: frozenset[str] = frozenset()) -> None:
        self.file, self._storage, self.name, self.path = file, storage, storage.name, storage.path
        self._missing = usual_missing.difference(file.keep or ()).union(file.missing or ())
        self._missing_numbers = [parse_number(word) for word in file.missing or () if is_plain(word)]

    def _without_markers(self, numbers: np.ndarray, precision: type = np.float64) -> np.ndarray:
        """The numbers that mean a missing cell are compared as they would have been stored."""
        if not self._missing_numbers:
            return numbers
        return np.where(np.isin(numbers, np.array(self._missing_numbers).astype(precision)), np.nan, numbers)

    def _unchanged(self, pieces: Iterator[Frame]) -> Iterator[Frame]:
        """Each piece, once the file is known not to have changed since it was opened."""
        try:
            for piece in pieces:
                self._storage.check_unchanged()
                yield piece
        except Exception:
            self._storage.check_unchanged()
            raise
        self._storage.check_unchanged()
