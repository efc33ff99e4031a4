import gzip
import os
import subprocess
import sys

import numpy as np
import pytest

from foldwise import File, InputError
from foldwise._data.files.file import is_file
from foldwise._data.inputs import open_table

from .cells import contents

PUBLIC = {  # rows, columns, numeric columns
    "weather.nominal.arff": (14, 5, 0),
    "contact-lenses.arff": (24, 5, 0),
    "iris.arff": (150, 5, 4),
    "vote.arff": (435, 17, 0),
    "soybean.arff": (683, 36, 0),
    "credit-g.arff": (1000, 21, 7),
    "glass.arff": (214, 10, 9),
    "ionosphere.arff": (351, 35, 34),
    "labor.arff": (57, 17, 8),
    "hypothyroid.arff": (3772, 30, 7),
    "cpu.arff": (209, 7, 7),
    "penguins.csv": (344, 8, 5),
    "titanic.csv": (891, 15, 6),
    "winequality-red.csv": (1599, 12, 12),
    "processed.cleveland.data": (303, 14, 14),
    "agaricus-lepiota.data": (8124, 23, 0),
    "spambase.data": (4601, 58, 58),
    "adult.data": (32561, 15, 6),
    "adult-test.csv": (16281, 15, 6),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files(data, name):
    table = open_table(data / name)
    assert (table.rows, len(table.names), len(table.names) - len(table.columns_with_words)) == PUBLIC[name]
    assert len(table.read()) == table.rows
    assert table.has_header == (not name.endswith(".data") and name != "adult-test.csv")
    assert not table.warnings


@pytest.mark.parametrize(("name", "gaps"), [("penguins.csv", 19), ("adult.data", 4262), ("vote.arff", 392)])
def test_missing_cells_of_public_files(data, name, gaps):
    assert sum(column.count(None) for column in contents(data / name).values()) == gaps


def test_a_file_is_a_path(tmp_path):
    file = File(tmp_path / "a.csv", separator="tab", missing="-999")
    assert os.fspath(file) == str(tmp_path / "a.csv")
    assert (file.separator, file.missing) == ("\t", ("-999",))
    assert all(map(is_file, [file, "a.csv", tmp_path]))
    assert not is_file(["a.csv"])


@pytest.mark.parametrize(
    "option", [{"separator": "::"}, {"decimal": ";"}, {"encoding": "klingon"}, {"header": 0}, {"skip": -1}]
)
def test_bad_options(option):
    with pytest.raises(InputError, match=next(iter(option))):
        File("a.csv", **option)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"\n \n", "empty"),
        ("a.csv", b"x,y\n", "no rows"),
        ("a.csv", np.random.default_rng(0).bytes(3000), "not text"),
        ("a.xlsx", b"PK\x03\x04\0\0", "damaged"),
        ("a.json", b"[1]", "no table"),
        ("a.csv.gz", gzip.compress(b"x,y\n" + b"1,a\n" * 99)[:-9], "unfinished gzip"),
        ("a.parquet", b"PAR1 and no more", "as Parquet"),
        ("a.arff", b"", "empty"),
        ("a.csv", b"x,x,y\n1,2,a\n", "several columns named 'x'"),
        ("a.csv", b"1," * 100_001 + b"1\n", "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(saved, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        open_table(saved(content, name))
    assert "\n" not in str(refusal.value)


def test_paths_that_are_not_files(tmp_path):
    for path, message in [(tmp_path, "folder"), (tmp_path / "a", "no file"), ("none://a/b.csv", "address")]:
        with pytest.raises(InputError, match=message):
            open_table(path)


@pytest.mark.parametrize("name", ["d[1].csv", "it's; (1).csv", "year=2020.csv", "概福.CSV"])
def test_awkward_names(saved, name):
    saved("x,y\n9,wrong\n", "d1.csv")
    assert contents(saved("x,y\n1,a\n", name)) == {"x": [1], "y": ["a"]}


def test_small_files_import_little_and_leave_nothing(saved, tmp_path):
    saved("title\nx,y\n1,a\n")
    saved("@relation r\n@attribute x real\n@data\n1\n", "a.arff")
    script = """
import sys
from foldwise._data.inputs import open_table
assert not {"pyarrow", "arff", "chardet"} & set(sys.modules)
assert len(open_table("table.csv").read()) == len(open_table("a.arff").read()) == 1
assert not {"pandas", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.arff", "table.csv"]
