"""A streamed file must give the same results as its table in memory."""

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise._data import dataset
from foldwise._data.files import parquet
from foldwise._data.limits import BLOCK_ROWS
from foldwise._naive_bayes import streaming
from tests.tables import make_messages, make_mixed_table


def write_frame(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, index=False)


@pytest.fixture(scope="module")
def frame():
    """A table of three batches, with columns and a class that first appear in the later ones."""
    X, y, _ = make_mixed_table(0, 2 * BLOCK_ROWS + 900)
    frame = pd.DataFrame({"a": X[:, 0] + 1e9, "b": X[:, 1], "c": [f"level {x}" for x in X[:, 3]]})
    frame["late text"] = np.where(frame.index > BLOCK_ROWS + 5, np.array(["x", "y", "x"])[y], None)
    frame["late number"] = np.where(frame.index > 2 * BLOCK_ROWS, X[:, 2], np.nan)
    frame["y"] = np.array(["p", "q", "r"], object)[y]
    frame.loc[frame.index % 97 == 0, "y"] = None
    frame.loc[len(frame) - 40 :, "y"] = "late class"
    frame.loc[77, "b"] = 1e12
    return frame


@pytest.fixture(scope="module", params=["csv", "parquet"])
def path(request, frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("streamed") / f"table.{request.param}"
    write_frame(frame, path)
    return path


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(dataset, "LARGE_CELLS", 0)
    monkeypatch.setattr(dataset, "_BATCH_CELLS", 0)


@pytest.mark.parametrize(
    "cv", [fw.KFold(4, 3), fw.KFold(3, 1, False), fw.Subsampling(3), fw.HoldOut(0.2, False)], ids=repr
)
@pytest.mark.parametrize("max_group_bytes", [0, 2**27])
def test_evaluation_matches_in_memory(frame, path, cv, max_group_bytes, monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_GROUP_BYTES", max_group_bytes)
    monkeypatch.delattr("foldwise._naive_bayes.learner.resample_error_rate")  # so that only streaming can succeed
    streamed = fw.evaluate(path, "y", cv=cv, rng=3)
    monkeypatch.undo()
    in_memory = fw.evaluate(frame, "y", cv=cv, rng=3)
    np.testing.assert_equal(list(streamed.splits()), list(in_memory.splits()))
    np.testing.assert_array_equal(streamed.split_errors, in_memory.split_errors)
    np.testing.assert_array_equal(streamed.confusion, in_memory.confusion)
    assert streamed.interval().high == pytest.approx(in_memory.interval().high, rel=1e-12)
    assert streamed.baseline == in_memory.baseline
    assert streamed.columns == in_memory.columns
    assert streamed.warnings == in_memory.warnings


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_kernel_poisson_and_text_columns_match_in_memory(suffix, tmp_path):
    X, y, _ = make_mixed_table(0, 2 * BLOCK_ROWS + 900, ("kernel", "kernel", "poisson"))
    frame = pd.DataFrame(X, columns=["a", "b", "calls"]).assign(note=make_messages(0, y, 3000), y=y).sort_values("a")
    path = tmp_path / f"sorted.{suffix}"
    write_frame(frame, path)
    model = fw.NaiveBayes(kinds={"a": "kernel", "b": "kernel", "calls": "poisson"})
    streamed = fw.evaluate(path, "y", model=model, cv=fw.KFold(3, 1), rng=3)
    in_memory = fw.evaluate(frame, "y", model=model, cv=fw.KFold(3, 1), rng=3)
    np.testing.assert_array_equal(streamed.split_errors, in_memory.split_errors)
    assert [column["kind"] for column in streamed.columns] == ["kernel", "kernel", "poisson", "text"]
    actual = model.fit(path, "y").predict_proba(frame[::50])
    expected = model.fit(frame, "y").predict_proba(frame[::50])
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Left out")
def test_weighted_fit_matches_in_memory(frame, path):
    weights = np.arange(len(frame)) % 3
    streamed = fw.NaiveBayes().fit(path, "y", weights)
    in_memory = fw.NaiveBayes().fit(frame, "y", weights)
    np.testing.assert_allclose(streamed.predict_proba(path), in_memory.predict_proba(frame), atol=1e-9)


def test_separate_test_set_matches_in_memory(frame, path):
    streamed = fw.evaluate(path, "y", test=path, duplicates="ignore")
    in_memory = fw.evaluate(frame, "y", test=frame, duplicates="ignore")
    np.testing.assert_array_equal(streamed.confusion, in_memory.confusion)


def test_wide_parquet_is_read_through_temporary_file(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_COLUMNS_AT_ONCE", 4)
    monkeypatch.setattr(parquet, "_SPILL_BYTES", 0)
    wide = frame.assign(c=frame.c + (frame.index // 30).astype(str))
    path = tmp_path / "wide.parquet"
    wide.to_parquet(path, row_group_size=25_000, dictionary_pagesize_limit=2000)
    streamed = fw.evaluate(path, "y", cv=fw.KFold(3, 1), rng=0)
    in_memory = fw.evaluate(wide, "y", cv=fw.KFold(3, 1), rng=0)
    np.testing.assert_array_equal(streamed.confusion, in_memory.confusion)
