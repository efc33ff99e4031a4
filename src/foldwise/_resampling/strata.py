"""Rows ordered by class or group, and the segments within which they are shuffled."""

from typing import NamedTuple, Self

import numpy as np

from .._data.columns import DictionaryColumn
from .._data.labels import check_codes
from .._data.limits import BLOCK_ROWS
from .._simd.jit import kernel
from .._simd.memory import clear

# A segment is `Strata.rows[start:stop]`. `position` is the index that `start` would have if the whole table were in
# memory. It selects the segment's random stream, so that a streamed batch is split as it would be in memory.
SEGMENT_DTYPE = np.dtype([(name, np.int64) for name in ("start", "stop", "position")], align=True)


class RowPartition(NamedTuple):
    """Row indices sorted by a code, such as a class or a group. Code c has `rows[starts[c]:starts[c + 1]]`."""

    rows: np.ndarray  # uint32 (row_count,)
    starts: np.ndarray  # int64 (code_count + 1,)

    @classmethod
    def from_codes(cls, codes: np.ndarray, code_count: int) -> Self:
        partition = cls(np.empty(len(codes), np.uint32), np.empty(code_count + 1, np.int64))
        sort_rows_by_code(np.arange(len(codes), dtype=np.uint32), check_codes(codes, code_count), partition)
        return partition

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows of each code."""
        return self.starts[1:] - self.starts[:-1]

    def select_rows(self, codes: np.ndarray) -> np.ndarray:
        """Concatenate the rows of each of `codes`, in that order."""
        sizes = self.starts[codes + 1] - self.starts[codes]
        output_starts = np.cumsum(sizes) - sizes
        offsets = np.repeat(self.starts[codes] - output_starts, sizes)
        return self.rows[offsets + np.arange(len(offsets))].astype(np.intp)


class Strata(NamedTuple):
    """The rows to split, or the indices of the groups to split. Each segment is shuffled and divided separately."""

    rows: np.ndarray  # uint32, sorted by stratum
    segments: np.ndarray  # SEGMENT_DTYPE (segment_count,)


@kernel
def sort_rows_by_code(rows: np.ndarray, codes: np.ndarray, out: RowPartition) -> None:
    """Overwrite `out` with `rows` in order of `codes[row]`, by a stable counting sort."""
    starts = out.starts
    clear(starts)
    for row in rows:
        starts[codes[row]] += 1
    for code in range(1, len(starts)):
        starts[code] += starts[code - 1]
    # Each item of `starts` is now the end of its code's rows. Filling backward moves it to their start.
    for i in range(len(rows) - 1, -1, -1):
        code = codes[rows[i]]
        starts[code] -= 1
        out.rows[starts[code]] = rows[i]


def make_single_stratum(row_count: int) -> RowPartition:
    return RowPartition(np.arange(row_count, dtype=np.uint32), np.array([0, row_count]))


def partition_groups_by_majority_class(rows_by_class: RowPartition, groups: DictionaryColumn) -> RowPartition:
    """Return the group indices, partitioned by each group's most frequent class. A tie goes to the later class."""
    class_count = len(rows_by_class.sizes)
    labels = np.repeat(np.arange(class_count), rows_by_class.sizes)
    pair_codes = groups.codes[rows_by_class.rows].astype(np.int64) * class_count + labels
    pair_codes, pair_sizes = np.unique(pair_codes, return_counts=True)
    # Sort the (group, class) pairs by group and then by size, so that each group's last pair has its majority class.
    pair_codes = pair_codes[np.lexsort((pair_sizes, pair_codes // class_count))]
    last_pairs = np.searchsorted(pair_codes // class_count, np.arange(len(groups.values)), side="right") - 1
    return RowPartition.from_codes(pair_codes[last_pairs] % class_count, class_count)


def make_strata(
    rows_by_stratum: RowPartition, input_rows: np.ndarray | None, stratum_positions: np.ndarray | None = None
) -> Strata:
    """Make one segment for each stratum in each block of `BLOCK_ROWS` rows of the input.

    `input_rows` maps each row to its index in the input, or is None if they are equal. For a streamed batch,
    `stratum_positions` is the `position` of each stratum's first row in this batch.
    """
    rows, starts = rows_by_stratum
    boundaries = starts
    last_input_row = len(rows) - 1 if input_rows is None else input_rows[-1]
    if last_input_row >= BLOCK_ROWS:
        blocks = (rows if input_rows is None else input_rows[rows]) // BLOCK_ROWS
        boundaries = np.union1d(starts, np.flatnonzero(blocks[1:] != blocks[:-1]) + 1)
    segments = np.empty(len(boundaries) - 1, SEGMENT_DTYPE)
    segments["start"] = segments["position"] = boundaries[:-1]
    segments["stop"] = boundaries[1:]
    if stratum_positions is not None:
        stratum_of_segment = np.searchsorted(starts[:-1], boundaries[:-1], side="right") - 1
        segments["position"] += (stratum_positions - starts[:-1])[stratum_of_segment]
    return Strata(rows, segments)
