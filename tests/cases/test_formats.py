"""Every format gives what the same table gives as a frame."""

import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import foldwise as fw
from tests.cases.common import FOLDS, beside, evaluate, kinds, saved, signal

TABLE = beside(signal(), town=["Köln", "Lyon", None, "Bath"] * 30)
TABLE.loc[5, "mass"] = np.nan
CSV, JSON_LINES = TABLE.to_csv(index=False).encode(), TABLE.to_json(orient="records", lines=True).encode()
WRITERS = {
    "table.jsonl": lambda path: path.write_bytes(JSON_LINES),
    "table.ndjson": lambda path: path.write_bytes(JSON_LINES),
    "table.jsonl.gz": lambda path: path.write_bytes(gzip.compress(JSON_LINES)),
    "table.csv.zst": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "table.zip": lambda path: zipped(path, "export/table.csv"),
    "table.xlsx": lambda path: workbook(path, Sheet1=TABLE),
}


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CSV)


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in [table.columns, *table.to_numpy()]:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)


def assert_same(result, expected):
    assert list(kinds(result).values()) == list(kinds(expected).values())
    assert result.confusion.tolist() == expected.confusion.tolist()


def counts(columns, density):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.integers(1, 9, (120, columns)) * (rng.random((120, columns)) < density)
    X[:, 0] += 3 * y
    X[0, -1] = 1
    return X, y


def svmlight(X, y):
    dump_svmlight_file(X, y, "table.svm", zero_based=False)
    return "table.svm"


def sparse_arff(X, y):
    head = "@relation r\n" + "".join(f"@attribute w{j} numeric\n" for j in range(X.shape[1])) + "@attribute y {0,1}\n"
    rows = (",".join(f"{j} {row[j]}" for j in row.nonzero()[0]) for row in np.column_stack([X, y]))
    return saved(head + "@data\n" + "".join(f"{{{row}}}\n" for row in rows), "table.arff")


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_is_evaluated_fitted_and_scored(name):
    WRITERS[name](Path(name))
    assert_same(evaluate(name, None), evaluate(TABLE))
    from_file, from_frame = (fw.NaiveBayes().fit(X, "y").predict_proba(X) for X in (name, TABLE))
    np.testing.assert_allclose(from_file, from_frame)
    assert fw.score("y", "y", data=name).n == 120


def test_a_sheet_is_chosen_by_name(run):
    workbook("book.xlsx", first=TABLE[:40], second=TABLE)
    assert evaluate(fw.File("book.xlsx", sheet="second")).rows == 120
    assert run("evaluate book.xlsx --sheet second --repeats 1 --json").json["rows"] == 120
    with pytest.raises(fw.InputError, match="second"):
        evaluate(fw.File("book.xlsx", sheet="third"))


@pytest.mark.parametrize("write", [svmlight, sparse_arff])
@pytest.mark.parametrize(
    ("columns", "density", "held_as"), [(60, 0.1, sparse.csr_array), (20, 0.3, np.array), (30, 0.9, np.array)]
)
def test_a_wide_file_of_mostly_zeros_stays_sparse(write, columns, density, held_as):
    X, y = counts(columns, density)
    assert_same(evaluate(write(X, y), None), evaluate(held_as(X), y))


@pytest.mark.parametrize("command", ["evaluate {} --repeats 1", "score {} --truth y --predicted y"])
def test_a_dash_is_standard_input(run, monkeypatch, command):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(CSV)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        piped, stored = (run(command.format(file) + " --json").json for file in ("-", saved(TABLE)))
    assert piped["confusion"] == stored["confusion"]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_folder_is_one_table_with_its_partitions_as_columns(suffix):
    for day, part in ("mon", TABLE[:70]), ("tue", TABLE[70:]):
        Path(f"log/day={day}").mkdir(parents=True)
        getattr(part, f"to_{suffix}")(f"log/day={day}/part-0.{suffix}", index=False)
    whole = TABLE.assign(day=["mon"] * 70 + ["tue"] * 50)
    for source in "log", f"log/day=*/*.{suffix}":
        segments = fw.score("y", "y", data=source, by="day").segments
        assert {row["segment"]: row["n"] for row in segments} == {"mon": 70, "tue": 50}
    result = evaluate("log", None)
    assert (kinds(result), result.error) == (kinds(evaluate(whole)), evaluate(whole).error)
    assert fw.NaiveBayes().fit("log", "y").class_count_.tolist() == [60, 60]


def test_names_head_a_file_that_has_no_header(run):
    path = saved(TABLE.to_csv(index=False, header=False))
    result = evaluate(fw.File(path, names=list(TABLE)))
    assert (result.rows, kinds(result)) == (120, kinds(evaluate(TABLE)))
    assert run(f"evaluate {path} --names a,b,c,d,e --target e --repeats 1 --json").json["rows"] == 120
    assert "--names" in run(f"evaluate {path} --names a,b").error_message


def test_read_gives_what_was_read():
    path = saved("size;town;y\n1,5;Bath;a\n-999;?;b\n2,25;Lyon;a\n")
    assert isinstance(table := fw.read(path), pa.Table)
    assert table.to_pydict() == {"size": [1.5, None, 2.25], "town": ["Bath", None, "Lyon"], "y": ["a", "b", "a"]}
    assert fw.read(path, guess=False)["size"].to_pylist() == [1.5, -999, 2.25]
    assert_same(evaluate(fw.read(saved(TABLE))), evaluate(TABLE))


def test_encoded_gives_any_estimator_the_encoding_of_the_ready_made_models():
    model, X = fw.encoded(LogisticRegression(max_iter=1000)), TABLE.drop(columns="y")
    ready_made = fw.compare(TABLE, "y", ["logistic", "bayes"], cv=FOLDS, rng=0, n_jobs=1).evaluations
    assert_same(evaluate(TABLE, model=model), ready_made["logistic"])
    assert model.fit(X, TABLE.y).predict_proba(X).shape == (120, 2)
    with pytest.raises(fw.InputError, match=r"fw\.encoded"):
        evaluate(TABLE.dropna(), model=SVC())


def test_telco(run, data):
    report = run(f"evaluate {data}/telco.csv --json").json
    assert (report["rows"], report["target"], report["missing_cells"]) == (7043, "Churn", 11)
    assert report["error"] == pytest.approx(0.27, abs=0.01)
    assert not any("learns nothing" in warning for warning in report["warnings"])


def test_occupancy(run, data):
    report = run(f"evaluate {data}/occupancy.txt --json").json
    assert (report["rows"], report["target"], report["method"]) == (8143, "Occupancy", "batch-means")
    assert [column["name"] for column in report["columns"]] == [*pd.read_csv(data / "occupancy.txt").columns[2:7]]
    assert report["low"] < report["error"] < report["baseline"]


def test_heart_scale(run, data):
    report, (X, y) = run(f"evaluate {data}/heart_scale --json").json, load_svmlight_file(data / "heart_scale")
    assert (report["rows"], len(report["columns"])) == (270, 13)
    assert report["error"] == evaluate(X.toarray(), y, cv=None).error < 0.18


def test_raisins(run, data):
    report = run(f"evaluate {data}/Raisin_Dataset.xlsx --json").json
    table = pd.read_excel(data / "Raisin_Dataset.xlsx", engine="openpyxl")
    assert (report["rows"], report["classes"]) == (900, [0, 1])
    assert report["error"] == evaluate(table, "Class", cv=None).error < 0.18


def test_adult_with_its_test_file(run, data):
    report = run(f"evaluate {data}/adult.data --test {data}/adult-test.csv --json").json
    assert (report["tested"], report["classes"]) == (16_281, ["<=50K", ">50K"])
    assert report["error"] == pytest.approx(2767 / 16_281)
