"""Tables that are stored sparse, and held so. svmlight files are read by scikit-learn."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._formatting import escape_control_characters
from ..._runtime.parallel import split_range
from ..cells import as_text
from ..columns import Column, DictionaryColumn, Frame
from ..containers import check_sparse_width
from ..limits import MAX_COLUMNS
from ..table import stacked_weights
from .file import File, FileTable
from .storage import Storage

FEW_COLUMNS = 20  # with no more, a table is dense however it was stored
_MOSTLY_ZEROS = 0.25  # the share of cells that are filled
_MOST_DENSE_CELLS = 2**26
_SVMLIGHT = re.compile(
    rb"(?:\s*#.*\n|\s*[-+]?[\d.]+[ \t\r]*\n)*+\s*[-+]?[\d.][\d.eE+-]*(?:[ \t]+qid:\d+)?"
    rb"(?:[ \t]+\d+:[-+]?[\d.][\d.eE+-]*)+[ \t]*(?:[#\r\n]|\d*:?[-+.]?$)"
)
_SVMLIGHT_SUFFIXES = (".svm", ".libsvm", ".svmlight")


class SparseTable(FileTable):
    """A column of levels is held as its codes, so that its first level is not stored."""

    def _set_matrix(self, names: Sequence[str], matrix: Any, levels: dict[str, np.ndarray]) -> None:
        self.names, self.rows, self._matrix, self._levels_of = tuple(names), matrix.shape[0], matrix.tocsc(), levels
        self._position = {name: j for j, name in enumerate(names)}
        self._matrix.data = self._without_markers(self._matrix.data)
        self.text_columns = frozenset(levels)

    def suits_sparse(self, names: Sequence[Hashable]) -> bool:
        """Whether these columns are best given to a model as a sparse matrix. Negative cells are no counts."""
        cells, stored = self.rows * len(names), self._columns(names)
        if cells > _MOST_DENSE_CELLS or len(names) > MAX_COLUMNS:
            return stored.nnz < _MOSTLY_ZEROS * cells or len(names) > MAX_COLUMNS
        return len(names) > FEW_COLUMNS and stored.nnz < _MOSTLY_ZEROS * cells and not (stored.data < 0).any()

    def matrix(self, names: Sequence[Hashable]) -> Any:
        """A column of levels becomes one of 0 and 1 for each level but its first."""
        from scipy.sparse import csr_array

        stored = self._columns(names).tocoo()
        widths = np.array([len(self._levels_of[n]) - 1 if n in self._levels_of else 0 for n in names], np.int64)
        starts, coded = np.append(0, np.cumsum(np.maximum(widths, 1))), (widths[stored.col] > 0) & (stored.data > 0)
        columns = starts[stored.col] + np.where(coded, stored.data - 1, 0).astype(np.int64)
        rows = stored.row.astype(np.int32)
        return csr_array((np.where(coded, 1, stored.data), (rows, columns.astype(np.int32))), (self.rows, starts[-1]))

    def append(self, others: Sequence[Any], name: str) -> None:
        """Take on the rows of other files with the same columns, and a name for them all."""
        from scipy.sparse import vstack

        for other in others:
            if type(other) is type(self):
                self.include(other.names)
        for other in others:
            if same_format := type(other) is type(self):
                other.include(self.names)
            if not (same_format and set(other.names) == set(self.names) and _same(other._levels_of, self._levels_of)):
                raise InputError(f"{other.name} has other columns than {self.name}. Give every file the same columns.")
        tables = [self, *others]
        self.weights = stacked_weights(tables)
        self._set_matrix(self.names, vstack([table._columns(self.names) for table in tables]), self._levels_of)
        self.name, self.files, self.path = escape_control_characters(name), len(tables), None

    def include(self, names: Iterable[Hashable]) -> None:
        """Make room for any of a model's columns that the format leaves out when they are all zeros."""

    def _columns(self, names: Sequence[Any]) -> Any:
        return self._matrix[:, [self._position[name] for name in names]]

    def _pieces(self, names: tuple[str, ...], text: Collection[Hashable], rows: int) -> Iterator[Frame]:
        self._check_width(len(names))

        def typed(name: str, numbers: np.ndarray) -> Column:
            if name in self._levels_of:
                return DictionaryColumn(self._levels_of[name], np.nan_to_num(numbers, nan=-1).astype(np.int32))
            return as_text(numbers) if name in text else numbers

        stored = self._columns(names).tocsr()
        for span in split_range(self.rows, max(rows, 1)):
            yield Frame(names, tuple(map(typed, names, stored[span.start : span.stop].toarray(order="F").T)))


def _same(levels: dict[str, np.ndarray], others: dict[str, np.ndarray]) -> bool:
    return levels.keys() == others.keys() and all(np.array_equal(own, others[name]) for name, own in levels.items())


def is_svmlight(storage: Storage) -> bool:
    """Times such as 12:30 between blanks look the same, so a file that is named as a table is not asked."""
    return storage.suffix in _SVMLIGHT_SUFFIXES or (
        storage.suffix not in (".csv", ".tsv") and _SVMLIGHT.match(storage.top) is not None
    )


class SvmlightTable(SparseTable):
    """Its columns are named by their numbers in the file, and then come `qid`, if it has that, and `label`."""

    def __init__(self, file: File, storage: Storage) -> None:
        from scipy.sparse import csc_array, hstack
        from sklearn.datasets import load_svmlight_file

        super().__init__(file, storage)
        try:
            with storage.open() as stream:
                X, y, queries = load_svmlight_file(stream, zero_based=True, query_id=True)
        except (ValueError, OverflowError) as error:
            raise InputError(f"Cannot read {self.name} as svmlight ({str(error).rstrip('.')}). Correct it.") from error
        check_sparse_width(X.shape[1])
        first_index = int(not (X.indices == 0).any())
        more = {"qid": queries, "label": y} if len(queries) == len(y) else {"label": y}
        matrix = hstack([X.tocsc()[:, first_index:], csc_array(np.column_stack(list(more.values())))], "csc")
        self._set_matrix([*map(str, range(first_index, X.shape[1])), *more], matrix, {})
        self.index_names = tuple(more)[:-1]
        self.description = ", ".join(filter(None, ["svmlight", storage.compression]))

    def include(self, names: Iterable[Hashable]) -> None:
        absent = [name for name in map(str, names) if name not in self._position and name.isdecimal()]
        self._position.update((name, j) for j, name in enumerate(absent, len(self._position)))
        self._matrix.resize(self.rows, len(self._position))
        self.names = (*sorted(filter(str.isdecimal, self._position), key=int), *self.index_names, self.names[-1])

    def features_for(self, width: int) -> list[Hashable]:
        """Its names for the columns of a matrix so wide. The format may count them from 0 or from 1."""
        if "0" not in self._position and str(width) not in self._position:
            raise InputError(
                f"{self.name} does not show whether its columns count from 0 or 1. "
                f"Load it with load_svmlight_file(path, n_features={width}, zero_based=...), and pass the matrix."
            )
        return [str(j + ("0" not in self._position)) for j in range(width)]
