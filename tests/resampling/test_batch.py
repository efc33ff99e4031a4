"""`SplitBatch` and `Splits.list_rounds`, against pure-Python references."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest

import foldwise as fw
from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._learners.task import LearningTask
from foldwise._metrics.pointwise import ERROR_RATE
from foldwise._resampling.batch import SplitBatch
from foldwise._resampling.probes import Probes
from foldwise._resampling.strata import RowPartition

ROW_COUNT = 31
GROUP_COUNT = 11
# Groups of unequal size whose rows are not adjacent. They first occur in order, so each value equals its group's code.
GROUPS = np.concatenate([np.arange(GROUP_COUNT), np.random.default_rng(0).integers(7, size=ROW_COUNT - GROUP_COUNT)])
# Unstratified, so that the splits depend only on the seed and the number of rows or groups.
SPLITTERS = {
    "kfold": fw.KFold(4, repeats=3, stratify=False),
    "subsampling": fw.Subsampling(5, stratify=False),
    "leave-one-out": fw.LeaveOneOut(),
    "bootstrap": fw.Bootstrap(5),
    "nested": fw.NestedCV(4, repeats=2),
    "paired": fw.PairedSubsampling(2, pairs=2, test=0.2),
}


class ReferenceSplit(NamedTuple):
    """One split as Python lists."""

    stored_train_rows: list[int]  # empty if the split trains on every row that it does not test
    test_folds: dict[int, list[int]]  # by split index; only an inner split of nested cross-validation has two

    @property
    def split_index(self):
        return next(iter(self.test_folds))

    @property
    def test_rows(self):
        return [row for fold in self.test_folds.values() for row in fold]

    @property
    def train_rows(self):
        return self.stored_train_rows or [row for row in range(ROW_COUNT) if row not in self.test_rows]

    def transform_rows(self, function):
        """Apply `function` to the list of stored training rows and to each test fold."""
        test_folds = {split_index: function(fold) for split_index, fold in self.test_folds.items()}
        return ReferenceSplit(function(self.stored_train_rows), test_folds)


def decode_batch(batch):
    """Return a `ReferenceSplit` for each record of `batch`, without calling any of its methods."""
    rows = batch.rows.tolist()
    splits = []
    for record in batch.splits:
        test_folds = {int(record["split_index"]): rows[record["test_start"] : record["second_start"]]}
        if record["second_start"] < record["test_stop"]:
            test_folds[int(record["second_split_index"])] = rows[record["second_start"] : record["test_stop"]]
        splits.append(ReferenceSplit(rows[record["train_start"] : record["train_stop"]], test_folds))
    return splits


def make_splits(splitter, row_count=ROW_COUNT, groups=None):
    X = np.arange(row_count, dtype=float)[:, None]
    y = np.arange(row_count) % 2
    return LearningTask.from_data(open_data(X, Roles(y, groups)), ERROR_RATE, 0).make_splits(splitter)


def list_all_rounds(splits):
    return splits.list_rounds(range(splits.round_count))


def list_group_rows(group_indices):
    return [row for group in group_indices for row in range(ROW_COUNT) if GROUPS[row] == group]


def assert_rows_to_predict_equal(actual, expected):
    """`expected` has a list of `(row, split_index)` pairs for each split."""
    pairs = list(zip(actual.rows.tolist(), actual.split_indices.tolist(), strict=True))
    assert pairs == [pair for split_pairs in expected for pair in split_pairs]
    assert actual.split_stops.tolist() == np.cumsum([len(split_pairs) for split_pairs in expected]).tolist()


@pytest.fixture(params=[*SPLITTERS, "from_rows"])
def batch(request):
    """All the splits of a splitter, or explicit splits with implicit, repeated and empty sets of rows."""
    if request.param in SPLITTERS:
        return list_all_rounds(make_splits(SPLITTERS[request.param]))
    return SplitBatch.from_rows(
        [
            (None, np.array([30, 0, 7])),
            (np.array([4, 1]), np.array([], int)),
            (np.array([5, 2, 5, 8]), np.array([9, 3])),
        ]
    )


def test_from_rows_keeps_order_and_numbers_splits():
    pairs = [(np.array([4, 1, 4]), np.array([3, 0])), (None, np.array([2]))]
    batch = SplitBatch.from_rows(pairs, first_split_index=5)
    assert decode_batch(batch) == [ReferenceSplit([4, 1, 4], {5: [3, 0]}), ReferenceSplit([], {6: [2]})]


def test_from_train_rows_tests_no_rows():
    subset = SplitBatch.from_train_rows(np.array([3, 1]))
    all_rows = SplitBatch.from_train_rows(None)
    assert subset.get_train_rows(4).tolist() == [3, 1]
    assert all_rows.get_train_rows(4).tolist() == [0, 1, 2, 3]
    assert subset.test_sizes.tolist() == all_rows.test_sizes.tolist() == [0]


def test_sizes_and_indices(batch):
    expected = decode_batch(batch)
    assert batch.split_count == len(expected)
    assert batch.split_indices.tolist() == [split.split_index for split in expected]
    assert batch.test_sizes.tolist() == [len(split.test_rows) for split in expected]
    assert batch.count_train_rows(ROW_COUNT).tolist() == [len(split.train_rows) for split in expected]


def test_get_train_and_test_rows(batch):
    for index, expected in enumerate(decode_batch(batch)):
        assert batch.get_train_rows(ROW_COUNT, index).tolist() == expected.train_rows
        assert batch.get_test_rows(index).tolist() == expected.test_rows


def test_iter_test_sets(batch):
    actual = [(split_index, rows.tolist()) for split_index, rows in batch.iter_test_sets()]
    assert actual == [(split.split_index, split.test_rows) for split in decode_batch(batch)]


def test_take_selects_splits_without_copying_rows(batch):
    splits = decode_batch(batch)
    assert decode_batch(batch.take(slice(1, 3))) == splits[1:3]
    assert decode_batch(batch.take(np.array([2, 0]))) == [splits[2], splits[0]]
    assert decode_batch(batch.take(np.arange(len(splits)) % 2 == 0)) == splits[::2]
    assert batch.take(slice(1)).rows is batch.rows


def test_extract_split_sorts_only_its_copy(batch):
    splits = decode_batch(batch)
    for index, split in enumerate(splits):
        assert decode_batch(batch.extract_split(index, sort=False)) == [split]
        assert decode_batch(batch.extract_split(index, sort=True)) == [split.transform_rows(sorted)]
    assert decode_batch(batch) == splits


def test_sum_over_train_rows(batch):
    values = np.random.default_rng(0).normal(size=ROW_COUNT)
    expected = [sum(values[row] for row in split.train_rows) for split in decode_batch(batch)]
    assert batch.sum_over_train_rows(values).tolist() == pytest.approx(expected, abs=1e-12)


def test_list_test_rows(batch):
    expected = [
        [(row, split_index) for split_index, fold in split.test_folds.items() for row in fold]
        for split in decode_batch(batch)
    ]
    assert_rows_to_predict_equal(batch.list_test_rows(), expected)


@pytest.mark.parametrize(("probed_split_count", "stride"), [(0, 1), (3, 1), (4, 3)])
def test_list_probe_rows(batch, probed_split_count, stride):
    expected = []
    for split in decode_batch(batch):
        is_probed = split.split_index < probed_split_count and len(split.test_rows) > 0
        candidate_rows = sorted(set(split.train_rows)) if is_probed else []
        expected.append([(row, split.split_index) for row in candidate_rows if (row - split.split_index) % stride == 0])
    assert_rows_to_predict_equal(batch.list_probe_rows(Probes(probed_split_count, stride), ROW_COUNT), expected)


@pytest.mark.parametrize("splitter_name", SPLITTERS)
def test_grouped_splits_expand_splits_of_group_indices(splitter_name):
    splitter = SPLITTERS[splitter_name]
    group_batch = list_all_rounds(make_splits(splitter, row_count=GROUP_COUNT))
    expected = [split.transform_rows(list_group_rows) for split in decode_batch(group_batch)]
    assert decode_batch(group_batch.expand_groups(RowPartition.from_codes(GROUPS, GROUP_COUNT))) == expected
    assert decode_batch(list_all_rounds(make_splits(splitter, groups=GROUPS))) == expected


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
class TestListRounds:
    @pytest.mark.parametrize("splitter_name", SPLITTERS)
    def test_rounds_are_independent_of_range(self, splitter_name, groups):
        splits = make_splits(SPLITTERS[splitter_name], groups=groups)
        expected = decode_batch(list_all_rounds(splits))
        single_rounds = [splits.list_rounds(range(i, i + 1)) for i in range(splits.round_count)]
        assert [split for batch in single_rounds for split in decode_batch(batch)] == expected

    def test_kfold_round_partitions_rows(self, groups):
        splits = make_splits(fw.KFold(4, repeats=3), groups=groups)
        assert splits.round_count == 3
        for repeat in range(3):
            folds = decode_batch(splits.list_rounds(range(repeat, repeat + 1)))
            assert [fold.split_index for fold in folds] == list(range(4 * repeat, 4 * repeat + 4))
            assert sorted(row for fold in folds for row in fold.test_rows) == list(range(ROW_COUNT))
            assert not any(fold.stored_train_rows for fold in folds)

    def test_bootstrap_tests_out_of_bag_rows(self, groups):
        group_of_row = list(range(ROW_COUNT)) if groups is None else groups.tolist()
        samples = decode_batch(list_all_rounds(make_splits(fw.Bootstrap(5), groups=groups)))
        assert [sample.split_index for sample in samples] == list(range(5))
        for sample in samples:
            draw_counts = [sample.train_rows.count(row) for row in range(ROW_COUNT)]
            draw_count_by_group = dict(zip(group_of_row, draw_counts, strict=True))
            assert draw_counts == [draw_count_by_group[group] for group in group_of_row]
            assert sum(draw_count_by_group.values()) == len(draw_count_by_group)
            assert sorted(sample.test_rows) == [row for row in range(ROW_COUNT) if draw_counts[row] == 0]

    def test_nested_inner_splits_test_each_pair_of_folds(self, groups):
        k = 4
        repeat_count = 2
        splits = decode_batch(list_all_rounds(make_splits(fw.NestedCV(k, repeat_count), groups=groups)))
        outer_folds = {split.split_index: split.test_rows for split in splits if len(split.test_folds) == 1}
        assert list(outer_folds) == list(range(repeat_count * k))

        # inner_indices[repeat, a, b] is the index of fold b, tested on the model fitted without folds a and b.
        inner_indices = len(outer_folds) + np.arange(repeat_count * k * k).reshape(repeat_count, k, k)
        expected = []
        for repeat in range(repeat_count):
            folds = [outer_folds[repeat * k + fold] for fold in range(k)]
            assert sorted(row for fold in folds for row in fold) == list(range(ROW_COUNT))
            for a, b in combinations(range(k), 2):
                test_folds = {inner_indices[repeat, b, a]: folds[a], inner_indices[repeat, a, b]: folds[b]}
                expected.append(ReferenceSplit([], test_folds))
        assert [split for split in splits if len(split.test_folds) == 2] == expected


def test_external_splits_keep_given_order():
    pairs = [([5, 1, 3], [9, 2]), (list(range(2, ROW_COUNT)), [1, 0]), ([8, 7], [6])]
    actual = decode_batch(make_splits(pairs).list_rounds(range(1, 3)))
    assert [split.split_index for split in actual] == [1, 2]
    assert [(split.train_rows, split.test_rows) for split in actual] == pairs[1:]
