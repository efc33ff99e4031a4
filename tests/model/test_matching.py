"""Rows to predict must be matched to a model's columns and categories, in any container, or else be rejected."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw

X, Y = load_iris(return_X_y=True)
FEATURE_NAMES = ["a", "b", "c", "d"]
IRIS = pd.DataFrame(X, columns=FEATURE_NAMES).assign(t=Y, id=np.arange(150) % 7)  # "t" is the target
FEATURES_ONLY = IRIS[FEATURE_NAMES]
TARGET_FIRST = IRIS[["t", *FEATURE_NAMES]]
TARGET_LAST = IRIS[[*FEATURE_NAMES, "t"]]
EXPECTED_PREDICTIONS = fw.NaiveBayes().fit(X, Y).predict(X)


@pytest.fixture
def write_headerless(tmp_path):
    """A function that writes a frame to a CSV file without a header, and returns its path."""

    def write_csv(frame, file_name="queries.csv"):
        path = tmp_path / file_name
        frame.to_csv(path, header=False, index=False)
        return path

    return write_csv


def test_integer_column_names_match_by_name():
    frame = pd.DataFrame(X)
    reversed_frame = frame[[3, 2, 1, 0]]
    for train, queries in (frame, reversed_frame), (reversed_frame, frame):
        np.testing.assert_array_equal(fw.NaiveBayes().fit(train, Y).predict(queries), EXPECTED_PREDICTIONS)


@pytest.mark.parametrize("queries", [TARGET_FIRST, FEATURES_ONLY], ids=["with target", "without target"])
@pytest.mark.parametrize("has_training_header", [True, False])
def test_headerless_file_uses_training_layout(write_headerless, queries, has_training_header):
    train = TARGET_FIRST if has_training_header else write_headerless(TARGET_FIRST, "train.csv")
    model = fw.NaiveBayes().fit(train, "first")
    np.testing.assert_array_equal(model.predict(write_headerless(queries)), EXPECTED_PREDICTIONS)
    np.testing.assert_array_equal(model.predict(FEATURES_ONLY), EXPECTED_PREDICTIONS)


def test_ambiguous_headerless_file_is_rejected(write_headerless):
    # The empty last field is either a missing feature or a trailing delimiter.
    model = fw.NaiveBayes().fit(write_headerless(TARGET_FIRST, "train.csv"), "first")
    with pytest.raises(fw.InputError, match="several ways"):
        model.predict(write_headerless(TARGET_FIRST.assign(d=np.nan)))

    # The one absent column is either the dropped column or the target.
    train_path = write_headerless(IRIS[["id", *FEATURE_NAMES, "t"]], "train.csv")
    model = fw.NaiveBayes().fit(fw.File(train_path, drop="first"))
    with pytest.raises(fw.InputError, match="several ways"):
        model.predict(write_headerless(TARGET_LAST))


def test_empty_last_column_is_kept_if_model_needs_it(write_headerless):
    model = fw.NaiveBayes().fit(TARGET_LAST, "t")
    queries = FEATURES_ONLY.assign(d=np.nan)
    np.testing.assert_array_equal(model.predict(write_headerless(queries)), model.predict(queries))


def test_known_categories_identify_first_row_as_data(write_headerless, tmp_path):
    weather = pd.DataFrame({"sky": ["sun", "rain", "fog"], "air": ["hot", "mild", "cool"], "go": ["no", "yes", "yes"]})
    model = fw.NaiveBayes().fit(weather, "go")
    weather.to_csv(tmp_path / "named.csv", index=False)
    for path in write_headerless(weather), tmp_path / "named.csv":
        assert model.predict(path).tolist() == ["no", "yes", "yes"]
        assert fw.evaluate(weather, "go", test=path).split_sizes.tolist() == [3]


def test_default_target_is_last_column_after_drop(tmp_path):
    IRIS.to_csv(tmp_path / "iris.csv", index=False)
    file = fw.File(tmp_path / "iris.csv", drop="id")
    assert fw.evaluate(file).to_dict()["target"] == "t"
    assert fw.NaiveBayes().fit(file).classes_.dtype == np.int64
    with pytest.raises(fw.InputError, match="both the target"):
        fw.evaluate(file, "id")


@pytest.mark.parametrize(
    "categories",
    [
        pd.Series([True, False]),
        pd.Series(pd.to_datetime(["2020-01-01", "2020-06-01 12:30"], format="ISO8601")).dt.tz_localize("Europe/Paris"),
        pd.Series(pd.to_datetime(["2020-01-01", "2020-06-01"])),
        pd.Series([datetime.date(2020, 1, 1), datetime.date(2020, 6, 1)]),
        pd.Series(pd.to_timedelta([5, 90000], unit="s")),
        pd.Series([0.1, 0.7], dtype=np.float32),
    ],
    ids=lambda categories: str(categories.dtype),
)
def test_categories_match_across_containers(categories, tmp_path):
    frame = pd.DataFrame({"x": categories})
    frame.to_parquet(tmp_path / "x.parquet")
    containers = [frame, pl.from_pandas(frame), pa.table(frame), tmp_path / "x.parquet"]
    if categories.dtype.kind == "b":
        containers.append(frame.to_numpy(float))
    elif categories.dtype.kind == "f":
        containers.append([[0.1], [0.7]])  # float64 values, which differ from the float32 ones
    for train in containers:
        model = fw.NaiveBayes(kinds="categorical").fit(train, ["p", "q"])
        for queries in containers:
            assert model.predict(queries).tolist() == ["p", "q"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64, np.float32])
def test_unseen_integer_categories_are_ignored(dtype):
    model = fw.NaiveBayes(kinds="categorical").fit(np.array([[0], [0], [3]], dtype), [0, 0, 1])
    actual = model.predict_proba(np.array([[0], [3], [1], [4], [127]], dtype))[:, 0]
    np.testing.assert_allclose(actual, [9 / 11, 3 / 7, 2 / 3, 2 / 3, 2 / 3])  # 2 / 3 is the prior


@pytest.mark.parametrize("category", ["9" * 30, "-" + "9" * 30, str(2**64 + 1)])
def test_overflowing_category_matches_no_small_integer(category):
    model = fw.NaiveBayes(kinds="categorical").fit(np.array([["0"], ["0"], [category]]), [0, 0, 1])
    np.testing.assert_allclose(model.predict_proba(np.array([[0], [1], [-1]]))[:, 0], [9 / 11, 2 / 3, 2 / 3])


def test_priors_series_matches_by_label():
    model = fw.NaiveBayes(priors=pd.Series({"b": 0.8, "a": 0.2})).fit([[1], [1]], ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([[1]]), [[0.2, 0.8]])


@pytest.mark.parametrize("arrow_class", [pa.Table, pa.RecordBatch])
def test_pandas_index_in_arrow_is_not_a_feature(arrow_class):
    result = fw.evaluate(arrow_class.from_pandas(IRIS[IRIS.id > 0]), "t")
    assert [column["name"] for column in result.columns] == [*FEATURE_NAMES, "id"]


def test_empty_training_column_accepts_text_queries():
    model = fw.NaiveBayes().fit(FEATURES_ONLY.assign(late=np.nan), Y)
    np.testing.assert_array_equal(model.predict(IRIS.assign(late="word")), EXPECTED_PREDICTIONS)


@pytest.mark.parametrize(
    "labels", [pd.Series([*(Y[:-1] > 0).tolist(), None]), pd.cut(Y, 3)], ids=["nullable booleans", "intervals"]
)
def test_labels_are_converted_for_scikit_learn(labels):
    assert fw.evaluate(X, labels, model=DecisionTreeClassifier(), cv=fw.KFold(3, 1), rng=0).error < 0.1


def test_list_column_is_passed_to_pipeline():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["c", "d"])), DecisionTreeClassifier())
    assert fw.evaluate(IRIS.assign(tags=[["x"]] * 150), "t", model=pipeline, cv=fw.KFold(3, 1), rng=0).error < 0.1


def test_precomputed_kernel_matches_cross_val_score():
    gram_matrix = X @ X.T
    result = fw.evaluate(gram_matrix, Y, model=SVC(kernel="precomputed"), cv=fw.KFold(3, 1))
    expected = cross_val_score(SVC(kernel="precomputed"), gram_matrix, Y, cv=result.splits())
    np.testing.assert_allclose(1 - result.split_errors / result.split_sizes, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: fw.NaiveBayes().fit(X * 1e-150, Y).predict(X), "rescale"),
        (lambda path: fw.NaiveBayes().partial_fit(X, Y, sample_weight=0).predict(X), "weight 0"),
        (lambda path: fw.NaiveBayes().fit(X, pd.cut(Y, 3)).save(path), "cannot be saved"),
        (lambda path: fw.evaluate(X, Y, test=0.3), r"HoldOut\(0.3\)"),
    ],
)
def test_invalid_calls_are_rejected(call, message, tmp_path):
    with pytest.raises(fw.InputError, match=message):
        call(tmp_path / "model.json")
