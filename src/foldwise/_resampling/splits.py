"""`Splits`: all the splits of one table, generated round by round so that they need not be stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from .._data.columns import DictionaryColumn
from .._metrics.design import Design, assign_splits_to_time_batches
from .._runtime.parallel import split_range
from .._runtime.seeds import make_stream_key
from .batch import SplitBatch
from .drawing import DrawConfig, draw_batch
from .strata import RowPartition, Strata, make_single_stratum, make_strata, partition_groups_by_majority_class

SplitIndices = Iterator[tuple[np.ndarray, np.ndarray]]  # (train_rows, test_rows), as scikit-learn's splitters yield

_ROWS_PER_ITERATION = 2**14  # small rounds are listed together, since each call has a fixed cost


@dataclass(frozen=True, eq=False)
class Splits(ABC):
    design: Design
    description: str  # for reports
    row_count: int
    _: KW_ONLY
    is_stratified: bool = False
    warnings: tuple[str, ...] = ()

    # Whether `list_rounds` gives each split's rows in random order. A model is then refitted on sorted rows.
    has_shuffled_rows: ClassVar[bool] = False

    @property
    @abstractmethod
    def round_count(self) -> int: ...

    @abstractmethod
    def list_rounds(self, rounds: range) -> SplitBatch:
        """Return the splits of consecutive `rounds`."""

    def __iter__(self) -> Iterator[SplitBatch]:
        """Yield each split, inner ones included, as a batch of its own."""
        for rounds in split_range(self.round_count, 1):
            batch = self.list_rounds(rounds)
            for index in range(batch.split_count):
                yield batch.extract_split(index, sort=self.has_shuffled_rows)

    def iter_indices(self, input_rows: np.ndarray | None = None) -> SplitIndices:
        """Yield the outer splits in order. If `input_rows` is given, each row r is replaced with `input_rows[r]`."""
        for rounds in self.iter_round_ranges(_ROWS_PER_ITERATION):
            batch = self.list_rounds(rounds)
            outer_batch = batch.take(batch.split_indices < self.design.outer_split_count)
            for train_rows, test_rows in outer_batch.iter_row_pairs(self.row_count, sort=self.has_shuffled_rows):
                if input_rows is None:
                    yield train_rows, test_rows
                else:
                    yield input_rows[train_rows], input_rows[test_rows]

    def iter_round_ranges(self, target_row_count: int, multiple: int = 1) -> Iterator[range]:
        """Divide the rounds into ranges that each store about `target_row_count` row indices.

        The length of each range but the last is a multiple of `multiple`.
        """
        range_length = multiple * max(1, target_row_count // (multiple * self._estimate_rows_per_round()))
        return split_range(self.round_count, range_length)

    def _estimate_rows_per_round(self) -> int:
        return self.row_count

    def assign_time_batches(self) -> np.ndarray:
        """For time-ordered splits, return the index of each row's batch of time. An untested row gets 0."""
        batch_of_row = np.zeros(self.row_count, np.intp)
        for split, batch_index in zip(self, assign_splits_to_time_batches(self.design.split_count), strict=True):
            batch_of_row[split.get_test_rows()] = batch_index
        return batch_of_row


@dataclass(frozen=True, eq=False)
class RandomSplits(Splits):
    """The splits of a built-in splitter other than `TimeSplit`. A kernel can draw them from these fields."""

    draw_config: DrawConfig
    strata: Strata  # of group indices, if there is `rows_by_group`
    key: np.uint64
    rows_by_group: RowPartition | None

    has_shuffled_rows = True

    @property
    def round_count(self) -> int:
        return self.draw_config.round_count

    def list_rounds(self, rounds: range) -> SplitBatch:
        batch = draw_batch(self.draw_config, self.strata, self.key, rounds)
        return batch if self.rows_by_group is None else batch.expand_groups(self.rows_by_group)

    def _estimate_rows_per_round(self) -> int:
        design = self.design
        if design.is_bootstrap:
            return 2 * self.row_count
        if design.is_nested:
            return 3 * self.row_count
        if design.test_size and not design.inner_shape:  # only the test rows are stored
            return self.draw_config.splits_per_round * design.test_size * self.row_count // design.unit_count
        return self.row_count


def make_random_splits(
    design: Design,
    description: str,
    rows_by_class: RowPartition | None,
    groups: DictionaryColumn | None,
    seed: int,
    input_rows: np.ndarray | None,
) -> RandomSplits:
    """Return splits that keep each of `groups` together, and are stratified if there is `rows_by_class`.

    `input_rows` is as in `make_strata`.
    """
    row_count = design.unit_count
    units_by_class = rows_by_class
    rows_by_group = None
    if groups is not None:
        row_count = len(groups)
        input_rows = None  # groups are never streamed, so their blocks need not follow the input
        rows_by_group = RowPartition.from_codes(groups.codes, design.unit_count)
        if rows_by_class is not None:
            units_by_class = partition_groups_by_majority_class(rows_by_class, groups)
    return RandomSplits(
        design,
        description,
        row_count,
        DrawConfig.from_design(design),
        make_strata(units_by_class or make_single_stratum(design.unit_count), input_rows),
        np.uint64(0) if design.is_leave_one_out else make_stream_key(seed),
        rows_by_group,
        is_stratified=rows_by_class is not None,
    )
