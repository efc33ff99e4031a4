"""Probes: training rows on which a split's model is compared with the model fitted to all rows.

The differences between the two models' losses measure the learner's instability, which widens the default interval.
"""

from typing import NamedTuple

import numpy as np

from .._metrics.design import PROBED_SPLITS, Design
from .._simd.jit import inline_kernel

# With PROBED_SPLITS, this keeps the probes under half the cost of the default splitter, for any number of splits.
_MAX_STRIDE = 8


class Probes(NamedTuple):
    """Split s < `split_count` probes each of its training rows r for which r % `stride` == s % `stride`."""

    split_count: int
    stride: int

    @classmethod
    def from_design(cls, design: Design, row_count: int) -> "Probes":
        """There are no probes if the estimate is of the tested models, or if each model lacks only one row."""
        omits_single_rows = design.is_leave_one_out and design.outer_split_count == row_count
        if omits_single_rows or not design.targets_full_model:
            return NO_PROBES
        split_count = min(design.outer_split_count, PROBED_SPLITS)
        return cls(split_count, min(max(split_count // 2, 1), _MAX_STRIDE))

    def list_rows(
        self, stored_rows: np.ndarray, is_held_out: bool, split_index: int, row_count: int, first_row: int = 0
    ) -> np.ndarray:
        """Return the rows that a split probes, among the `row_count` rows of a table or a streamed batch.

        The split trains on `stored_rows` or, if `is_held_out`, on all other rows. `first_row` is the batch's offset.
        """
        if not 0 <= split_index < self.split_count:
            return stored_rows[:0]
        is_train_row = np.full(row_count, is_held_out)
        is_train_row[stored_rows] = not is_held_out
        offset = (split_index - first_row) % self.stride
        return (offset + self.stride * np.flatnonzero(is_train_row[offset :: self.stride])).astype(stored_rows.dtype)


NO_PROBES = Probes(0, 1)


@inline_kernel
def write_probe_rows(
    probes: Probes, stored_rows: np.ndarray, is_held_out: bool, split_index: int, row_mask: np.ndarray, out: np.ndarray
) -> int:
    """Write the rows of `Probes.list_rows` to `out`, and return their count. `out` needs capacity for one more.

    `row_mask` (row_count,) is boolean workspace, which must be all False and is left so.
    """
    if split_index >= probes.split_count:
        return 0
    for row in stored_rows:
        row_mask[row] = True
    count = 0
    for row in range(split_index % probes.stride, len(row_mask), probes.stride):
        out[count] = row  # written without a branch, and kept only if it is a training row
        count += row_mask[row] != is_held_out
    for row in stored_rows:
        row_mask[row] = False
    return count
