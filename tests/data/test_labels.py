"""One rule for when two labels are the same, and one for what a number is, whichever call meets them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._data import dataset, table
from foldwise._data.columns import factorize
from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._data.limits import BLOCK_ROWS

X = np.array([[0.0], [0.1], [9.0], [9.1]] * 3)


def spelled(first, second):
    return [first, first, second, second] * 3


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [((7, 8), ("007", "08")), ((True, False), ("TRUE", "0.0")), (("1.0", "2"), (1, 2)), (("3.10", "x"), ("3.1", "x"))],
)
def test_a_fitted_model_finds_a_respelled_label_by_its_value(ours, theirs):
    known, other = spelled(*ours), spelled(*theirs)
    for model in None, DecisionTreeClassifier():
        assert fw.evaluate(X, known, model=model, test=(X, other)).confusion.tolist() == [[6, 0], [0, 6]]
    assert len(fw.NaiveBayes().fit(X, known).partial_fit(X, other).classes_) == 2


@pytest.mark.parametrize("codes", [("0230", "230"), ("3.1", "3.10")])
def test_a_column_that_holds_both_spellings_keeps_them_apart(codes):
    both, one = spelled(*codes), [codes[0]] * 12
    assert fw.score(both, one).error == fw.score(one, both).error == 0.5
    assert fw.evaluate(X, both, test=(X, both[::-1])).error == 1
    assert sorted(fw.NaiveBayes().fit(X, one).partial_fit(X, both).classes_) == sorted(codes)
    tested = fw.evaluate(X, spelled(codes[0], "other"), test=(X[:2], list(codes)))
    assert (tested.error, len(tested.classes)) == (0.5, 3)


def test_predictions_that_respell_the_labels_are_matched_or_refused():
    assert fw.score(spelled("007", "08"), spelled(7, 8)).error == 0
    with pytest.raises(fw.InputError, match="'7', '8' in 'y_pred' are spelled '007', '08'"):
        fw.score(spelled("007", "08"), spelled(7, 8), guess=False)
    assert fw.score(["20240101.1", "x"], ["20240101.2", "x"]).error == 0.5


def test_codes_stay_apart_whatever_the_batches_and_the_order(monkeypatch):
    monkeypatch.setattr(table, "PART_ROWS", 2)
    true, predicted = ["1.1", "2"] * 4 + ["1.10", "1.1"], ["1.10", "2"] * 4 + ["1.10", "1.1"]
    for order in slice(None), slice(None, None, -1):
        result = fw.score(true[order], predicted[order])
        assert (result.error, result.classes.tolist()) == (0.4, ["1.1", "1.10", "2"])
    early, late = (fw.score([code, "2"], [code, "2"]) for code in ("1.1", "1.10"))
    assert (early + late).classes.tolist() == ["1.1", "1.10", "2"]


def test_codes_that_come_in_different_batches_of_a_file_are_not_merged(monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "LARGE_CELLS", 0)
    monkeypatch.setattr(dataset, "_BATCH_CELLS", 0)
    labels, path = ["1.10", "other"] * 40_000 + ["1.1", "other"] * 40_000, tmp_path / "t.csv"
    frame = pd.DataFrame({"x": np.arange(len(labels)) % 7, "y": labels})
    frame.to_csv(path, index=False)
    assert fw.evaluate(path, cv=2).classes.tolist() == ["1.1", "1.10", "other"]
    with pytest.raises(fw.InputError, match=r"both '1\.10' and another spelling"):
        fw.evaluate(frame[-100:], "y", test=path)


def test_a_file_fitted_in_batches_has_the_classes_and_levels_of_one_fit(monkeypatch, tmp_path):
    codes, path = ["1.10", "other"] * BLOCK_ROWS + ["1.1", "other"] * BLOCK_ROWS, tmp_path / "t.csv"
    frame = pd.DataFrame({"x": codes, "y": codes})
    frame.to_csv(path, index=False)
    whole = fw.NaiveBayes().fit(path)
    monkeypatch.setattr(dataset, "LARGE_CELLS", 0)
    monkeypatch.setattr(dataset, "_BATCH_CELLS", 0)
    streamed = fw.NaiveBayes().fit(path)
    assert streamed.classes_.tolist() == ["1.1", "1.10", "other"]
    np.testing.assert_allclose(streamed.predict_proba(frame[["x"]]), whole.predict_proba(frame[["x"]]))
    assert fw.evaluate(path, test=frame).error == 0


def test_truth_values_and_whole_numbers_are_one_label_even_in_one_column():
    labels = ["TRUE", "true", "2", "2.0"] * 3
    assert len(fw.score(labels, labels).classes) == len(fw.evaluate(X, labels, cv=3).classes) == 2


def test_text_is_the_same_number_in_a_frame_as_in_a_file(tmp_path):
    frame = pd.DataFrame({"x": ["$1,200.50", "(3)", "4%", "n/a", "1e3", " 7"], "y": list("aabbab")})
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = fw.NaiveBayes(kinds="gaussian")
    assert model.fit(frame, "y").summary().rows == model.fit(tmp_path / "t.csv").summary().rows
    with pytest.raises(fw.InputError, match="must hold numbers, but has '1_2'"):
        model.fit(frame.assign(x=["1_2", *"12345"]), "y")


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float64])
@pytest.mark.parametrize("span", [3, 100, 10**4, 10**15, 2**64])
def test_factorize_agrees_with_numpy(dtype, span):
    limits = np.iinfo(np.int64 if dtype is np.float64 else dtype)
    for low in limits.min, 0, max(limits.max - span, limits.min):
        column = np.random.default_rng(0).integers(low, min(low + span, limits.max), 300, limits.dtype).astype(dtype)
        coded, (values, codes) = factorize(column), np.unique(column, return_inverse=True)
        np.testing.assert_array_equal(coded.values, values, strict=True)
        np.testing.assert_array_equal(coded.codes, codes)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("by_name", [False, True])
def test_every_role_follows_its_rows_and_is_no_feature(tmp_path, on_disk, by_name):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "y": ["a", None, "b"], "g": [5, 6, 7], "w": [0.5, 1, 2], "t": [30, 20, 10]})
    table = frame if by_name else frame[["x"]]
    table.to_parquet(tmp_path / "t.parquet")
    roles = Roles(*(name if by_name else frame[name] for name in "ygwt"))
    data = open_data(tmp_path / "t.parquet" if on_disk else table, roles).load()
    assert (data.features.names, data.features.columns[0].tolist()) == (("x",), [1, 3])
    assert (data.groups.values.tolist(), data.weights.tolist(), data.time.tolist()) == ([5, 7], [0.5, 2], [30, 10])
    with pytest.raises(fw.InputError, match="both the groups and the weights"):
        open_data(frame, Roles("y", "g", "g"))
