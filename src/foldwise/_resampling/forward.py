"""Forward-chaining splits, which train on earlier rows and test the block of time that follows."""

from dataclasses import dataclass

import numpy as np

from .._data.timeline import cut_times
from .._errors import InputError
from .._metrics.design import Design
from .batch import SplitBatch
from .splits import Splits


@dataclass(frozen=True, eq=False)
class ForwardSplits(Splits):
    times: np.ndarray  # (row_count,)
    test_start_times: np.ndarray  # (split_count,): each split tests up to the next one's start
    train_stop_times: np.ndarray  # (split_count,): each split trains on earlier rows only
    groups: np.ndarray | None  # (row_count,) codes; a split does not train on any group that it tests

    @property
    def round_count(self) -> int:
        return len(self.test_start_times)

    def list_rounds(self, rounds: range) -> SplitBatch:
        return SplitBatch.from_rows(map(self._select_rows, rounds), rounds.start)

    def _select_rows(self, split_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows and the test rows of one split."""
        is_train_row = self.times < self.train_stop_times[split_index]
        is_test_row = self.times >= self.test_start_times[split_index]
        if split_index + 1 < self.round_count:
            is_test_row &= self.times < self.test_start_times[split_index + 1]
        if self.groups is not None:
            test_rows_per_group = np.bincount(self.groups, is_test_row)
            is_train_row &= test_rows_per_group[self.groups] == 0
        if not is_train_row.any():
            raise InputError(
                f"Split {split_index} has no training rows, because every earlier group is also in its test rows. "
                "Give only `time` to test later rows of the same groups, or only `groups` to test new groups."
            )
        return is_train_row.nonzero()[0], is_test_row.nonzero()[0]


def find_block_start_times(sampled_times: np.ndarray, k: int) -> np.ndarray:
    """Return the start times of up to `k` test blocks. Tied times can merge blocks."""
    start_times = cut_times(sampled_times, k + 1)
    if len(start_times) < 2:
        raise InputError(
            f"Forward-chaining splits need at least 3 blocks of different times, got {len(start_times) + 1}; "
            "give a `time` with more distinct values."
        )
    return start_times


def make_forward_splits(
    times: np.ndarray, test_start_times: np.ndarray, gap: int, groups: np.ndarray | None, description: str
) -> ForwardSplits:
    """Return splits that exclude the last `gap` rows before each test block from its training rows."""
    train_stop_times = test_start_times
    if gap:
        sorted_times = np.sort(times)
        train_stop_times = sorted_times[np.maximum(sorted_times.searchsorted(test_start_times) - gap, 0)]
        if train_stop_times[0] == sorted_times[0]:
            raise InputError(f"A `gap` of {gap:,} rows leaves the first split nothing to train on; use a smaller one.")
    design = Design("time", (1, len(test_start_times)), unit_count=len(times))
    return ForwardSplits(design, description, len(times), times, test_start_times, train_stop_times, groups)
