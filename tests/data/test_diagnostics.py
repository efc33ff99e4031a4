"""Warnings come from the data, so they are the same for every model, and in memory or streamed."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import foldwise as fw
from foldwise._data import dataset, diagnostics
from tests.tables import make_customers

ONCE = fw.KFold(2, 1)


def suspect_table(rows):
    table = pd.DataFrame(make_customers(0, rows)).sort_values("outcome")
    left, rng = table.outcome.eq("left").to_numpy(), np.random.default_rng(0)
    refund = np.where(rng.random(rows) < 0.2, np.nan, 20 * left + rng.normal(size=rows))
    near = 5 * left + rng.normal(size=rows)
    return table.assign(refund=refund, near=near, status=np.where(left, "closed", "open"), serial=rng.permutation(rows))


def assert_described(result, table):
    leak, identifier = result.warnings[:2]
    assert leak.startswith("Each of the columns 'status', 'refund' gives the label away")
    assert identifier.startswith("Column 'serial' looks like an identifier")
    assert result.to_dict()["missing_cells"] == table.isna().sum().sum()


@pytest.mark.parametrize("model", [None, DummyClassifier()])
def test_every_model_gets_the_warnings(model):
    table = suspect_table(500)
    assert_described(fw.evaluate(table, "outcome", model=model, cv=ONCE), table)
    assert_described(fw.evaluate(table, "outcome", model=model, test=table, duplicates="ignore"), table)


def test_a_sample_of_a_streamed_file_sorted_by_class_shows_them(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "LARGE_CELLS", 0)
    monkeypatch.setattr(dataset, "_BATCH_CELLS", 0)
    monkeypatch.setattr(diagnostics, "_SAMPLE_CELLS", 20_000)
    (table := suspect_table(60_000)).to_parquet(path := tmp_path / "t.parquet", index=False)
    assert_described(fw.evaluate(path, "outcome", cv=ONCE), table)
    assert_described(fw.evaluate(path, "outcome", test=path, duplicates="ignore"), table)


def test_a_leak_of_a_rare_class():
    rng, y = np.random.default_rng(0), np.arange(5000) % 1000 == 7
    assert "label away" in fw.evaluate({"x": rng.normal(30 * y)}, y, cv=ONCE).warnings[0]


def test_another_model_loads_no_naive_bayes():
    script = """
import sys, foldwise
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
X, y = load_iris(return_X_y=True)
for how in {"cv": 2}, {"test": (X, y), "duplicates": "ignore"}:
    assert len(foldwise.evaluate(X, y, model=DummyClassifier(), **how).columns) == 4
foldwise.compare(X, y, ["majority", "knn"], test=(X, y), duplicates="ignore")
assert not [name for name in sys.modules if name.startswith("foldwise._naive_bayes")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
