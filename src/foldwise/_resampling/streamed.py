"""Splits of a file that is read in batches: random as in memory, by a hash of each row, or forward in time."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._data.columns import DictionaryColumn
from .._data.copies import DuplicateRule, RowSample, is_among
from .._data.dataset import Dataset
from .._data.prescan import Prescan
from .._errors import InputError
from .._metrics.clustering import compute_clustering
from .._metrics.design import Design
from .._metrics.sums import LossSums, PerTrial
from .._runtime.seeds import make_stream_key
from .batch import SplitBatch
from .drawing import DrawConfig, draw_batch
from .random import make_substream_key
from .splits import SplitIndices
from .splitters import Splitter, TimeSplit
from .strata import RowPartition, make_single_stratum, make_strata

TRAIN_ONLY_INDEX = -1  # in place of a split index, for the first block of time, which no split tests


class StreamedSplits(ABC):
    """Splits that are assigned one batch of rows at a time. A round is one repeat of the design."""

    is_stratified = False

    def __init__(self, design: Design, description: str) -> None:
        self.design = design
        self.description = description
        self.round_count = design.repeat_count
        self.splits_per_round = design.splits_per_repeat

    def start_pass(self) -> None:  # noqa: B027
        """Reset the position in the file, before its first batch."""

    @abstractmethod
    def split_next_batch(self, batch: Dataset, labels: np.ndarray) -> Callable[[int], SplitBatch]:
        """Return a function from a round's index to that round's test sets within `batch`. It is thread-safe.

        No training rows are stored. They are all other rows of the file or, in time order, all earlier test sets.
        """

    def record_losses(self, batch: Dataset, labels: np.ndarray, by_row: LossSums) -> None:  # noqa: B027
        """Receive the losses of the batch that was split last, for `compute_clustering`."""

    def compute_clustering(self) -> dict[str, PerTrial]:
        """Return the fields of `LossStatistics` that describe dependence between rows, if these splits have any."""
        return {}


class StreamedRandomSplits(StreamedSplits):
    """The same splits that `splitter` would draw with the whole table in memory."""

    def __init__(self, splitter: Splitter, prescan: Prescan, seed: int) -> None:
        design = splitter._make_design(int(prescan.class_sizes.sum()), "rows")
        super().__init__(design, splitter._describe_splits(has_classes=True, unit=None))
        self.is_stratified = splitter._is_stratified
        self._draw_config = DrawConfig.from_design(design)
        self._key = make_stream_key(seed)
        self._stratum_sizes = prescan.class_sizes if self.is_stratified else prescan.class_sizes.sum(keepdims=True)

    def start_pass(self) -> None:
        self._stratum_positions = np.cumsum(self._stratum_sizes) - self._stratum_sizes

    def split_next_batch(self, batch: Dataset, labels: np.ndarray) -> Callable[[int], SplitBatch]:
        if self.is_stratified:
            rows_by_stratum = RowPartition.from_codes(labels, len(self._stratum_sizes))
        else:
            rows_by_stratum = make_single_stratum(len(labels))
        strata = make_strata(rows_by_stratum, batch.labeled_rows, self._stratum_positions)
        self._stratum_positions = self._stratum_positions + rows_by_stratum.sizes
        if (self._stratum_positions > np.cumsum(self._stratum_sizes)).any():  # the kernels would write out of bounds
            raise InputError(f"{batch.origin.name} changed while it was being read; evaluate a copy of it.")
        return lambda round_index: draw_batch(self._draw_config, strata, self._key, range(round_index, round_index + 1))


class StreamedHashSplits(StreamedSplits):
    """Each row's fold is drawn from a hash that its duplicates share, so they stay together with no stored state."""

    def __init__(self, splitter: Splitter, prescan: Prescan, seed: int, rule: DuplicateRule, sample: RowSample) -> None:
        design = splitter._make_design(int(prescan.class_sizes.sum()), "rows")
        super().__init__(design, splitter._describe_splits(has_classes=False, unit="copies"))
        self._classes = prescan.classes
        self._key = make_stream_key(seed)
        self._rule = rule
        # The correlation between the losses of duplicates is measured on the rows of `sample` only.
        self._sample = sample
        self._sampled_hashes = sample.admitted_keys(rule)
        self._losses_by_hash = LossSums(*np.zeros((3, len(self._sampled_hashes))))

    def start_pass(self) -> None:
        self._first_row = 0

    def split_next_batch(self, batch: Dataset, labels: np.ndarray) -> Callable[[int], SplitBatch]:
        file_rows = self._first_row + np.arange(len(labels))
        self._first_row += len(labels)
        hashes = self._rule.keys(batch.features, DictionaryColumn(self._classes, labels), file_rows)
        self._batch_hashes = hashes
        return lambda round_index: self._draw_round(hashes, round_index)

    def _draw_round(self, hashes: np.ndarray, round_index: int) -> SplitBatch:
        row_keys = hashes ^ make_substream_key(self._key, round_index)
        uniforms = make_substream_key(row_keys, 0) / 2.0**64
        if self.design.test_size:
            test_rows = np.flatnonzero(uniforms < self.design.test_size / self.design.unit_count)
            return SplitBatch.from_rows([(None, test_rows)], round_index)
        k = self.splits_per_round
        return _make_test_sets(np.minimum(uniforms * k, k - 1), k, round_index * k)

    def record_losses(self, batch: Dataset, labels: np.ndarray, by_row: LossSums) -> None:
        sampled_rows = np.flatnonzero(is_among(self._batch_hashes, self._sampled_hashes))
        sampled_losses = LossSums(*(field[sampled_rows] for field in by_row.means()))
        self._losses_by_hash.add_at(self._sampled_hashes.searchsorted(self._batch_hashes[sampled_rows]), sampled_losses)

    def compute_clustering(self) -> dict[str, PerTrial]:
        clustering = compute_clustering(self._losses_by_hash, step=1)
        return clustering | {"groups": clustering["groups"] / self._sample.fraction}


class StreamedTimeSplits(StreamedSplits):
    """Forward-chaining splits. The one round starts with the rows before any test block, under `TRAIN_ONLY_INDEX`."""

    def __init__(self, splitter: TimeSplit, prescan: Prescan, test_start_times: np.ndarray) -> None:
        design = Design("time", (1, len(test_start_times)), unit_count=int(prescan.class_sizes.sum()))
        super().__init__(design, splitter._describe_blocks(len(test_start_times)))
        self._test_start_times = test_start_times

    def split_next_batch(self, batch: Dataset, labels: np.ndarray) -> Callable[[int], SplitBatch]:
        assert batch.time is not None
        block_of_row = self._test_start_times.searchsorted(batch.time, side="right")
        blocks = _make_test_sets(block_of_row, self.splits_per_round + 1, TRAIN_ONLY_INDEX)
        return lambda round_index: blocks


def _make_test_sets(codes: np.ndarray, code_count: int, first_split_index: int) -> SplitBatch:
    """Return one split per code, which tests the rows that have that code."""
    partition = RowPartition.from_codes(codes, code_count)
    test_sets = np.split(partition.rows, partition.starts[1:-1])
    return SplitBatch.from_rows(((None, rows) for rows in test_sets), first_split_index)


def iter_streamed_indices(splits: StreamedSplits, data: Dataset, labels: np.ndarray) -> SplitIndices:
    """Yield each split's `(train, test)` indices among the input rows. `data` is the whole table as one batch."""
    splits.start_pass()
    list_round = splits.split_next_batch(data, labels)
    input_rows = np.arange(len(data)) if data.labeled_rows is None else data.labeled_rows
    for round_index in range(splits.round_count):
        # In time order, a row becomes a training row only after its own block.
        is_train_row = np.full(len(data), not splits.design.is_time_ordered)
        for split_index, test_rows in list_round(round_index).iter_test_sets():
            is_train_row[test_rows] = False
            if split_index != TRAIN_ONLY_INDEX:
                yield input_rows[is_train_row], input_rows[np.sort(test_rows)]
            is_train_row[test_rows] = True
