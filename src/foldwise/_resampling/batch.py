"""`SplitBatch`: the row indices of one or more splits, in the form that both Python code and kernels read."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .._simd.jit import inline_kernel, kernel
from .probes import Probes, write_probe_rows
from .strata import RowPartition

# One split, as offsets into `SplitBatch.rows`.
SPLIT_DTYPE = np.dtype(
    [
        # The model trains on rows[train_start:train_stop] or, if that is empty, on every row that it does not test.
        ("train_start", np.int64),
        ("train_stop", np.int64),
        # It is tested on rows[test_start:test_stop].
        ("test_start", np.int64),
        ("test_stop", np.int64),
        # The test losses are recorded under this index of the `Design`.
        ("split_index", np.int64),
        # Nested cross-validation tests one model on two folds. The second is rows[second_start:test_stop], and has
        # its own index. In any other split, second_start equals test_stop.
        ("second_start", np.int64),
        ("second_split_index", np.int64),
    ],
    align=True,
)
SplitRecord = Any  # for annotations: one item of SPLIT_DTYPE, whose fields are attributes inside a kernel

_NO_ROWS = np.empty(0, np.uint32)


class RowsToPredict(NamedTuple):
    """The rows that each model of a `SplitBatch` predicts, concatenated."""

    rows: np.ndarray  # int64 (prediction_count,)
    split_indices: np.ndarray  # int64 (prediction_count,)
    split_stops: np.ndarray  # int64 (split_count,): the offset at which each split's rows end


class SplitBatch(NamedTuple):
    """One or more splits. A method's `index` counts the splits of this batch, and defaults to the first."""

    rows: np.ndarray  # uint32
    splits: np.ndarray  # SPLIT_DTYPE (split_count,)

    @classmethod
    def from_rows(cls, pairs: Iterable[tuple[np.ndarray | None, np.ndarray]], first_split_index: int = 0) -> Self:
        """Make consecutive splits from `(train_rows, test_rows)` pairs. `train_rows` is None for all other rows."""
        arrays = [_NO_ROWS]
        records = []
        offset = 0
        for split_index, (train_rows, test_rows) in enumerate(pairs, first_split_index):
            train_rows = _NO_ROWS if train_rows is None else train_rows
            test_start = offset + len(train_rows)
            test_stop = test_start + len(test_rows)
            arrays += [train_rows, test_rows]
            records.append((offset, test_start, test_start, test_stop, split_index, test_stop, split_index))
            offset = test_stop
        return cls(np.concatenate(arrays, dtype=np.uint32, casting="unsafe"), np.array(records, SPLIT_DTYPE))

    @classmethod
    def from_train_rows(cls, rows: np.ndarray | None) -> Self:
        """Make one split that trains on `rows`, or on all rows for None, and tests none."""
        return cls.from_rows([(rows, _NO_ROWS)])

    @property
    def split_count(self) -> int:
        return len(self.splits)

    @property
    def split_indices(self) -> np.ndarray:
        return self.splits["split_index"]

    @property
    def test_sizes(self) -> np.ndarray:
        return self.splits["test_stop"] - self.splits["test_start"]

    def take(self, selection: slice | np.ndarray) -> Self:
        """Select splits by a slice, a mask or indices. The result shares `rows`."""
        return type(self)(self.rows, self.splits[selection])

    def extract_split(self, index: int, sort: bool) -> Self:
        """Copy one split to a batch of its own. `sort` sorts its training rows and each of its test folds."""
        fields = self.splits[index].item()
        train_start, train_stop, test_start, test_stop, split_index, second_start, second_split_index = fields
        rows = np.concatenate([self.rows[train_start:train_stop], self.rows[test_start:test_stop]])
        train_size = train_stop - train_start
        second_offset = train_size + second_start - test_start
        if sort:
            for part in rows[:train_size], rows[train_size:second_offset], rows[second_offset:]:
                part.sort()
        record = 0, train_size, train_size, len(rows), split_index, second_offset, second_split_index
        return type(self)(rows, np.array([record], SPLIT_DTYPE))

    def get_test_rows(self, index: int = 0) -> np.ndarray:
        """Return a split's test rows, as a new intp array."""
        split = self.splits[index]
        return self.rows[split["test_start"] : split["test_stop"]].astype(np.intp)

    def get_train_rows(self, row_count: int, index: int = 0) -> np.ndarray:
        """Return a split's training rows in a table of `row_count` rows, as a new intp array."""
        split = self.splits[index]
        train_rows = self.rows[split["train_start"] : split["train_stop"]]
        if len(train_rows):
            return train_rows.astype(np.intp)
        return get_complement_rows(self.get_test_rows(index), row_count)

    def iter_row_pairs(self, row_count: int, sort: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each split's training rows and test rows as new intp arrays, which are sorted if `sort`."""
        for train_start, train_stop, test_start, test_stop, *_ in self.splits.tolist():
            train_rows = self.rows[train_start:train_stop].astype(np.intp)
            test_rows = self.rows[test_start:test_stop].astype(np.intp)
            if sort:
                train_rows.sort()
                test_rows.sort()
            yield (train_rows if len(train_rows) else get_complement_rows(test_rows, row_count)), test_rows

    def iter_test_sets(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each split's index in the design, and a uint32 view of its test rows."""
        fields = (self.splits[name].tolist() for name in ("split_index", "test_start", "test_stop"))
        for split_index, start, stop in zip(*fields, strict=True):
            yield split_index, self.rows[start:stop]

    def count_train_rows(self, row_count: int) -> np.ndarray:
        """Return the number of training rows of each split, in a table of `row_count` rows."""
        stored_sizes = self.splits["train_stop"] - self.splits["train_start"]
        return np.where(stored_sizes, stored_sizes, row_count - self.test_sizes)

    def sum_over_train_rows(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` (row_count,) over each split's training rows."""
        sums = np.empty(self.split_count)
        _sum_over_train_rows(self, values, values.sum(), sums)
        return sums

    def list_test_rows(self) -> RowsToPredict:
        split_stops = self.test_sizes.cumsum()
        rows, split_indices = np.empty((2, split_stops[-1] if len(split_stops) else 0), np.int64)
        _write_test_rows(self, rows, split_indices)
        return RowsToPredict(rows, split_indices, split_stops)

    def list_probe_rows(self, probes: Probes, row_count: int) -> RowsToPredict:
        """Return `probes.list_rows` for each split. A split that tests no row has no probes."""
        probed_split_count = np.count_nonzero(self.split_indices < probes.split_count)
        capacity = probed_split_count * (row_count // probes.stride + 1) + 1
        rows, split_indices = np.empty((2, capacity), np.int64)
        split_stops = np.empty(self.split_count, np.int64)
        _write_probe_rows(self, probes, np.zeros(row_count, np.bool_), RowsToPredict(rows, split_indices, split_stops))
        return RowsToPredict(rows[: split_stops[-1]], split_indices[: split_stops[-1]], split_stops)

    def expand_groups(self, rows_by_group: RowPartition) -> Self:
        """Convert a batch of group indices to the batch of those groups' rows."""
        total_size = _expand_groups(self, rows_by_group, type(self)(_NO_ROWS, self.splits.copy()))
        expanded = type(self)(np.empty(total_size, np.uint32), self.splits.copy())
        _expand_groups(self, rows_by_group, expanded)
        return expanded


def get_complement_rows(rows: np.ndarray, row_count: int) -> np.ndarray:
    """Return the sorted indices below `row_count` that are not in `rows`."""
    is_absent = np.ones(row_count, np.bool_)
    is_absent[rows] = False
    return is_absent.nonzero()[0]


@inline_kernel
def get_stored_rows(rows: np.ndarray, split: SplitRecord) -> tuple[np.ndarray, bool]:
    """Return the rows that define a split's training set, and whether they are held out of it.

    That is (training rows, False) if `rows` stores them, and otherwise (test rows, True).
    """
    if split.train_start == split.train_stop:
        return rows[split.test_start : split.test_stop], True
    return rows[split.train_start : split.train_stop], False


@inline_kernel
def _append_group_rows(groups: np.ndarray, rows_by_group: RowPartition, out: np.ndarray, offset: int) -> int:
    """Write the rows of `groups` to `out` from `offset`, unless `out` is empty. Return the offset after them."""
    for group in groups:
        group_rows = rows_by_group.rows[rows_by_group.starts[group] : rows_by_group.starts[group + 1]]
        if len(out):
            for i in range(len(group_rows)):
                out[offset + i] = group_rows[i]
        offset += len(group_rows)
    return offset


@kernel
def _expand_groups(batch: SplitBatch, rows_by_group: RowPartition, out: SplitBatch) -> int:
    """Write the rows of the groups in `batch`, and their offsets, to `out`, and return the number of rows.

    If `out.rows` is empty, no rows are written, so a first call gives the size to allocate.
    """
    offset = 0
    for index, split in enumerate(batch.splits):
        expanded = out.splits[index]
        expanded.train_start = offset
        offset = _append_group_rows(batch.rows[split.train_start : split.train_stop], rows_by_group, out.rows, offset)
        expanded.train_stop = expanded.test_start = offset
        offset = _append_group_rows(batch.rows[split.test_start : split.second_start], rows_by_group, out.rows, offset)
        expanded.second_start = offset
        offset = _append_group_rows(batch.rows[split.second_start : split.test_stop], rows_by_group, out.rows, offset)
        expanded.test_stop = offset
    return offset


@kernel
def _sum_over_train_rows(batch: SplitBatch, values: np.ndarray, total: float, out: np.ndarray) -> None:
    """Set `out` (split_count,) to each split's sum of `values` (row_count,) over its training rows.

    `total` is the sum over all rows, from which the sum over held-out rows is subtracted.
    """
    for index, split in enumerate(batch.splits):
        stored_rows, is_held_out = get_stored_rows(batch.rows, split)
        stored_sum = 0.0
        for row in stored_rows:
            stored_sum += values[row]
        out[index] = total - stored_sum if is_held_out else stored_sum


@kernel
def _write_test_rows(batch: SplitBatch, rows: np.ndarray, split_indices: np.ndarray) -> None:
    """Fill `rows` and `split_indices`, each (total test size,), with every test row and its split's index."""
    offset = 0
    for split in batch.splits:
        second_start = split.second_start
        split_index = split.split_index
        second_split_index = split.second_split_index
        for i in range(split.test_start, split.test_stop):
            rows[offset] = batch.rows[i]
            split_indices[offset] = split_index if i < second_start else second_split_index
            offset += 1


@kernel
def _write_probe_rows(batch: SplitBatch, probes: Probes, row_mask: np.ndarray, out: RowsToPredict) -> None:
    """Fill `out` with each split's probe rows. `row_mask` (row_count,) is workspace of False values."""
    offset = 0
    for index, split in enumerate(batch.splits):
        if split.test_start < split.test_stop:
            stored_rows, is_held_out = get_stored_rows(batch.rows, split)
            count = write_probe_rows(probes, stored_rows, is_held_out, split.split_index, row_mask, out.rows[offset:])
            out.split_indices[offset : offset + count] = split.split_index
            offset += count
        out.split_stops[index] = offset
