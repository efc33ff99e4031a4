import dataclasses
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris

import foldwise as fw
from tests.tables import make_customers, make_gaussian_table


def warned(result, *words):
    return any(all(word in warning for word in words) for warning in result.warnings)


@pytest.mark.parametrize("cv", [fw.HoldOut(), 3])
def test_a_one_row_class(cv):
    result = fw.evaluate([[0], [1], [2], [5], [6], [7], [20]], [0, 0, 0, 1, 1, 1, 2], cv=cv, rng=0)
    assert result.classes.tolist() == [0, 1, 2]
    assert warned(result, "'2' (1 row)")


def test_rows_sorted_by_class_are_shuffled():
    assert 0.03 < fw.evaluate(*load_iris(return_X_y=True), cv=3, rng=0).error < 0.07


def test_the_default_plan_takes_fewer_folds():
    assert len(fw.evaluate(*make_gaussian_table(0, row_count=6)).split_sizes) == 60


def test_leave_one_out_of_a_useless_column():
    result = fw.evaluate(np.ones((10, 1)), [0, 1] * 5, cv=fw.LeaveOneOut())
    assert result.error == 1
    assert warned(result, "worse than the baseline", "rarer in training")


@pytest.mark.parametrize(
    "cv",
    [None, fw.HoldOut(), fw.Subsampling(), fw.LeaveOneOut(), fw.Bootstrap(), fw.NestedCV(), fw.PairedSubsampling()],
)
def test_no_errors_still_give_an_interval(cv):
    y = np.arange(60) % 2
    result = fw.evaluate((y * 100.0 + np.arange(60) / 60)[:, None], y, cv=cv, rng=0)
    assert result.error == result.interval().low == 0
    assert result.interval().high > 0.04


def test_repetitions_do_not_shrink_the_interval_or_grow_the_memory():
    X, y = make_gaussian_table(0, row_count=2000)
    few = fw.evaluate(X, y, rng=0).interval()
    tracemalloc.start()
    many = fw.evaluate(X, y, cv=fw.KFold(repeats=5000), rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert many.interval().high - many.interval().low == pytest.approx(few.high - few.low, rel=0.05)
    assert peak < many.split_errors.nbytes * 2 + 1e6


def test_the_result():
    X, y = make_gaussian_table(1)
    result = fw.evaluate(X, y, rng=np.random.default_rng(3))
    again = pickle.loads(pickle.dumps(fw.evaluate(X, y, rng=result.seed)))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == again.to_dict()
    assert result.error == pytest.approx(result.errors.mean()) == pytest.approx(1 - result.accuracy)
    assert result.confusion.sum(1).tolist() == (10 * np.bincount(y)).tolist()
    assert result.baseline == pytest.approx(1 - np.bincount(y).max() / len(y))
    assert result.per_class[1]["recall"] == result.confusion[1, 1] / result.confusion[1].sum()
    assert result.columns[4] == {"name": 4, "kind": "gaussian"}
    assert result.plot().has_data()
    assert result.plot_confusion().has_data()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.seed = 1
    with pytest.raises(ValueError, match="read-only"):
        result.confusion[0, 0] = 0


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_unlabelled_rows_are_counted_and_splits_keep_their_places(library):
    X, y = make_gaussian_table(2, row_count=40, column_count=1)
    labels = [None if i % 10 == 0 else "abc"[label] for i, label in enumerate(y)]
    result = fw.evaluate(library({"x": X[:, 0], "y": labels}), "y", rng=0)
    assert (result.rows, result.to_dict()["unlabelled_rows"]) == (36, 4)
    assert warned(result, "4 rows with no label")
    assert sorted(np.concatenate(next(result.splits()))) == [i for i in range(40) if i % 10]
    again = fw.evaluate(library({"x": X[:, 0], "y": labels}), "y", cv=list(result.splits()))
    np.testing.assert_array_equal(again.split_errors, result.split_errors)
    assert again.interval().high == result.interval().high


def test_expert_warnings():
    rng = np.random.default_rng(0)
    X, y = make_gaussian_table(3, column_count=2, class_count=2)
    frame = pd.DataFrame({"a": X[:, 0], "age": rng.integers(18, 90, 200), "y": np.array(["no", "yes"])[y]})
    assert fw.evaluate(frame, "y", rng=0).warnings == ()
    for cells, words in [
        (y + rng.normal(size=200) / 100, "label away"),
        (np.array(["p", "q"])[y], "label away"),
        (rng.permutation(200), "identifier"),
        (np.arange(200) * 7 + 1000, "identifier"),
        ([f"user {i}" for i in range(200)], "identifier"),
        ([*map(str, rng.integers(60, size=199)), "unknown"], "numbers except for 'unknown'"),
        (rng.choice(["Cat", "cat", "dog"], 200), "'Cat' and 'cat'"),
    ]:
        assert warned(fw.evaluate(frame.assign(extra=cells), "y", rng=0), "'extra'", words)
    assert warned(fw.evaluate(frame.assign(y=["Yes"] * 9 + list(frame.y[9:])), "y", guess=False), "'Yes' and 'yes'")
    assert warned(fw.evaluate(frame.assign(a=0.0, age=0), "y"), "no better than the baseline")


def test_a_test_set_with_new_levels_and_classes():
    train = pd.DataFrame({"x": ["a", "a", "b"], "y": ["p", "p", "r"]})
    result = fw.evaluate(train, "y", test=pd.DataFrame({"y": ["p", "q", "r"], "x": ["a", "z", "b"]}))
    assert result.classes.tolist() == ["p", "q", "r"]
    assert result.confusion.tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert result.baseline == pytest.approx(2 / 3)
    assert result.interval().high == pytest.approx(fw.interval(1, 3).high)
    assert warned(result, "unseen levels", "'x'")
    assert warned(result, "classes", "'q'")


def test_groups_widen_the_interval():
    X, y = make_gaussian_table(4, row_count=40)
    rows = np.repeat(np.arange(40), 25)
    grouped, once = fw.evaluate(X[rows], y[rows], groups=rows, rng=0).interval(), fw.evaluate(X, y, rng=0).interval()
    assert grouped.high - grouped.low == pytest.approx(once.high - once.low, rel=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1] * 200}, "only one class"),
        ({"y": [None] * 200}, "missing"),
        ({"cv": 3, "test": make_gaussian_table(0)}, "give one of them"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"model": fw.NaiveBayes}, r"NaiveBayes\(\)"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"test": (make_gaussian_table(0)[0], ["x"] * 200)}, "No label in the test set"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.evaluate(**{**dict(zip("Xy", make_gaussian_table(0), strict=True)), **options})


def test_wekas_counts_on_iris():
    X, y = load_iris(return_X_y=True)
    assert fw.evaluate(X, y, test=(X, y), duplicates="ignore").split_errors.sum() == 6
    assert fw.evaluate(X, y, cv=fw.LeaveOneOut()).split_errors.sum() == 7


def test_a_files_leak_misspelled_labels_and_numeric_target(tmp_path):
    table, train, test = pd.DataFrame(make_customers(0, 120)), tmp_path / "train.csv", tmp_path / "test.csv"
    table.assign(active=table.outcome.eq("stayed")).to_csv(train, index=False)
    table.assign(active=True, outcome=table.outcome + ".").to_csv(test, index=False)
    assert warned(fw.evaluate(train, "outcome"), "'active' gives the label away")
    with pytest.raises(fw.InputError, match=r"'left\.'.*'left'"):
        fw.evaluate(train, "outcome", test=test, guess=False)
    with pytest.raises(fw.InputError, match=r"continuous.*regressor"):
        fw.evaluate(train, "spend")
