"""The built-in splitters: balance, uniformity, agreement with `evaluate`, and invalid arguments."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import foldwise as fw
from foldwise._data.limits import BLOCK_ROWS

X = np.zeros((20, 1))
Y = np.array([0] * 12 + [1] * 7 + [2])
SINGLETON_ROW = 19  # the only row of class 2
REPEAT_COUNT = 4000  # for tests of how often a row is drawn


@pytest.mark.parametrize("row_count", [23, 2 * BLOCK_ROWS + 5])
@pytest.mark.parametrize("stratify", [True, False])
def test_folds_partition_rows_evenly(row_count, stratify):
    y = np.random.default_rng(0).choice(3, row_count, p=[0.7, 0.2, 0.1])
    splits = list(fw.KFold(7, 1, stratify).split(y, y))
    folds = [test for _, test in splits]
    all_rows = list(range(row_count))
    assert sorted(np.concatenate(folds)) == all_rows
    assert all(sorted([*train, *test]) == all_rows for train, test in splits)
    assert np.ptp([len(fold) for fold in folds]) <= 1
    if stratify:
        class_counts_by_fold = [np.bincount(y[fold], minlength=3) for fold in folds]
        assert np.ptp(class_counts_by_fold, axis=0).max() <= 1


@pytest.mark.parametrize(
    ("splitter", "probability"),
    [
        (fw.Subsampling(REPEAT_COUNT, 0.35), 0.35),
        (fw.Subsampling(REPEAT_COUNT, 0.35, stratify=False), 0.35),
        (fw.PairedSubsampling(REPEAT_COUNT, 1, 0.2), 0.2),
        (fw.Bootstrap(REPEAT_COUNT), 0.95**20),  # a row is out of bag if all 20 draws miss it
    ],
)
def test_rows_of_all_classes_are_tested_equally_often(splitter, probability):
    test_counts = np.bincount(np.concatenate([test for _, test in splitter.split(X, Y)]))
    standard_error = np.sqrt(probability * (1 - probability) / REPEAT_COUNT)
    assert np.abs(test_counts / REPEAT_COUNT - probability).max() < 4 * standard_error


def test_partitions_are_uniformly_distributed():
    folds = [tuple(test) for _, test in fw.KFold(3, 4500, stratify=False).split(X[:6])]
    partition_counts = Counter(zip(folds[::3], folds[1::3], strict=True))  # two folds determine the third
    assert len(partition_counts) == 90  # 6! / (2! 2! 2!)
    assert stats.chisquare(list(partition_counts.values())).pvalue > 1e-3


def test_singleton_class_is_uniform_over_folds():
    splits = fw.KFold(4, 2000).split(X, Y)
    fold_indices = [split_index % 4 for split_index, (_, test) in enumerate(splits) if SINGLETON_ROW in test]
    assert stats.chisquare(np.bincount(fold_indices)).pvalue > 1e-3


@pytest.mark.parametrize(
    "splitter",
    [
        fw.HoldOut(),
        fw.Subsampling(3),
        fw.KFold(3, 2),
        fw.LeaveOneOut(),
        fw.Bootstrap(3),
        fw.NestedCV(3, 2),
        fw.PairedSubsampling(3, 2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("groups", [None, np.arange(20) % 9], ids=["rows", "groups"])
def test_split_method_matches_evaluate(splitter, groups):
    splits = list(splitter.split(X, Y, groups, rng=5))
    assert len(splits) == splitter.get_n_splits(X, Y, groups)
    np.testing.assert_equal(splits, list(fw.evaluate(X, Y, cv=splitter, groups=groups, rng=5).splits()))
    unit_of_row = np.arange(20) if groups is None else groups
    assert not any(np.isin(unit_of_row[test], unit_of_row[train]).any() for train, test in splits)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fw.KFold(1), "at least 2"),
        (lambda: fw.KFold(repeats=10**12), "limit"),
        (lambda: fw.HoldOut(30), "use 0.3"),
        (lambda: fw.PairedSubsampling(test=0.5), "under 0.5"),
        (lambda: fw.evaluate(X, Y, cv=21), "at most 20 folds"),
        (lambda: fw.evaluate(X, Y, cv=fw.NestedCV(11)), "at most 10 folds"),
        (lambda: fw.evaluate(X, Y, cv=5, groups=Y), "at most 3 folds"),
        (lambda: fw.evaluate(X, Y, cv="kfold"), "must be a splitter"),
        (lambda: fw.evaluate(X, Y, cv=[([0, 1], [20])]), "0 to 19"),
        (lambda: fw.evaluate(X, Y, cv=[([0, 15], [1])], groups=Y), "group in both"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(fw.InputError, match=message):
        call()
