"""Frames, Arrow tables and Parquet folders hold more, and other things, than they show."""

import os
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import foldwise as fw
from tests.cases.common import TREE, beside, evaluate, kinds, noise, peak_bytes, saved, signal

LOG = pd.DataFrame({"y": ["a", "b"] * 5, "p": "a"})


def test_the_hidden_index_of_an_arrow_table_is_no_feature():
    shuffled = noise().sort_values("y", ignore_index=True).sample(frac=1, random_state=0)
    result = evaluate(pa.Table.from_pandas(shuffled), model=TREE)
    assert list(kinds(result)) == ["heat", "mass", "size"]
    assert result.error > 0.35


@pytest.mark.parametrize("index", [["region"], ["region", "shop"]])
def test_the_default_target_of_a_parquet_file_is_not_its_index(index):
    table = beside(signal(), region=["north", "south", "west"] * 40, shop=["a", "b"] * 60)
    table.set_index(index).to_parquet("table.parquet")
    assert evaluate("table.parquet", None).to_dict()["target"] == "y"


def test_categories_of_numbers_stay_categories_in_parquet():
    beside(signal(), zone=pd.Categorical([10, 20, 35] * 40)).to_parquet("table.parquet")
    assert kinds(evaluate("table.parquet"))["zone"] == "categorical"


def test_a_delta_folder_is_refused():
    saved('{"remove": {"path": "old.parquet"}}\n', "log/_delta_log/00000000000000000001.json")
    for name in "old", "new":
        LOG.to_parquet(f"log/{name}.parquet")
    for call in lambda: fw.score("y", "p", data="log"), lambda: evaluate("log"):
        with pytest.raises(fw.InputError, match=r"(?i)delta"):
            call()


def test_every_data_file_of_a_folder_is_read_and_no_other():
    for name in "_SUCCESS", ".a.parquet.crc":
        saved("", f"log/{name}")
    for name in "a.parquet", "b.parquet.gzip", "000000_0":
        LOG.to_parquet(f"log/{name}")
    assert fw.score("y", "p", data="log").n == 30


@pytest.mark.parametrize("given", [pd.DataFrame, pl.from_pandas, saved])
def test_a_test_set_is_matched_by_name_for_any_model(given):
    train, test, model = signal(), signal(seed=1), LogisticRegression()
    result = evaluate(train, model=model, test=given(test[["size", "y", "heat", "mass"]]))
    assert result.error == evaluate(train, model=model, test=test).error


def joined(*dictionaries):
    codes = pa.array(np.arange(100) % len(dictionaries[0]), pa.int8())
    return pa.chunked_array(pa.DictionaryArray.from_arrays(codes, words) for words in dictionaries)


@pytest.mark.parametrize(
    ("column", "levels", "missing"),
    [
        (joined(*([f"{side}{i}" for i in range(100)] for side in "ab")), 200, 0),
        (joined(["a", None], [None, "b"]), 2, 100),
        (pa.array([uuid.UUID(int=2**127 + i % 4).bytes for i in range(200)], pa.uuid()), 4, 0),
    ],
    ids=["many levels", "a null level", "uuid"],
)
def test_unusual_arrow_columns_are_levels(column, levels, missing):
    table = pa.table({"code": column, "y": ["a", "b"] * 100, "p": ["a"] * 200})
    assert evaluate(table).to_dict()["missing_cells"] == missing
    assert len(fw.score("y", "p", data=table, by="code").segments) == levels + bool(missing)


def test_int128_columns_are_read():
    table = pl.from_pandas(signal(200)).with_columns(
        user=pl.Series([2**100 + i // 4 for i in range(200)], dtype=pl.Int128),
        calls=pl.Series([1, 2, 5, 9] * 50, dtype=pl.Int128),
    )
    assert kinds(evaluate(table, groups="user"))["calls"] == "gaussian"
    assert fw.score("y", "y", data=table, groups="user").groups == 50


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names must be Unicode")
def test_a_parquet_file_with_a_latin_1_name():
    path = Path(os.fsdecode(b"caf\xe9.parquet"))
    path.write_bytes(signal().to_parquet())
    assert evaluate(path).rows == fw.score("y", "y", data=path).n == 120


@pytest.mark.parametrize("container", [list, pd.Series, lambda texts: {"text": texts}])
def test_one_long_document_does_not_pad_the_others(container):
    texts, y = ["long " * 10_000] + [f"note {i}" for i in range(999)], ["a", "b"] * 500
    X = container(texts)
    evaluate(noise(), model=DummyClassifier())
    assert peak_bytes(lambda: evaluate(X, y, model=DummyClassifier())) < 40e6


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "int64[pyarrow]"])
def test_nullable_integers_may_all_be_missing(dtype):
    model = fw.NaiveBayes().fit(pd.DataFrame({"calls": [1, 2, 3, 7, 9]}), list("aaabb"))
    row = pd.DataFrame({"calls": pd.array([None], dtype)})
    assert model.predict_proba(row)[0] == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("first", [0, 2**60])
@pytest.mark.parametrize("container", [list, pd.array, pd.Series, pd.Index, pa.array, pl.Series])
def test_a_gap_leaves_whole_number_labels_apart(container, first):
    labels = [first, first + 1] * 10 + [None]
    y = container(labels, dtype="Int64") if container in (pd.Series, pd.Index) else container(labels)
    result = evaluate(np.arange(21.0)[:, None], y)
    assert (result.rows, list(result.classes)) == (20, [first, first + 1])


@pytest.mark.parametrize(("dtype", "count"), [(np.uint8, 256), (np.uint8, 255), (np.int8, 127)])
def test_segments_may_fill_the_range_of_a_small_integer_type(dtype, count):
    table, by = signal(4 * count), np.arange(4 * count) % count
    for columns in lambda own: own, lambda own: [own, own % 2]:
        narrow, wide = (evaluate(table, by=columns(own)).segment_metrics for own in (by.astype(dtype), by))
        assert repr(narrow) == repr(wide)
        assert len({row["segment"] for row in narrow}) == count


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_long_identifiers_stay_apart_beside_a_file_of_short_ones(form):
    Path("log").mkdir()
    users = [first + row // 4 for first in (0, 2**60) for row in range(60)]
    table = beside(signal(), user=users)
    for first in 0, 60:
        getattr(table[first : first + 60], f"to_{form}")(f"log/{first}.{form}", index=False)
    assert fw.read("log")["user"].to_pylist() == users
    assert "120 rows in 30 groups" in str(evaluate("log", groups="user"))
