import gzip
import io

import numpy as np
import pytest

from foldwise import InputError
from foldwise._data.columns import DictionaryColumn, Frame
from foldwise._data.files.write import csv_text, write_csv, write_table

from .cells import contents


def frame(words, codes, numbers):
    return Frame(("label", "p"), (DictionaryColumn(np.array(words, object), np.array(codes)), np.array(numbers)))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_round_trip(tmp_path, name):
    write_table([frame([], [-1], [0.1]), frame(["é,", "a"], [1, 0], [np.nan, -1 / 3])], tmp_path / name)
    assert contents(tmp_path / name) == {"label": [None, "a", "é,"], "p": [0.1, None, -1 / 3]}


def test_text_is_never_a_formula():
    words = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-1", "+1", "-", "-1e-3", "a\r=1"]
    stream = io.StringIO()
    write_csv([Frame(("=name",), (DictionaryColumn(np.array(words), np.arange(10)),))], stream)
    quoted = ["'=name", "'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "' =1"]
    assert stream.getvalue().split("\n") == [*quoted, "-1", "+1", "-", "-1e-3", '"a\r=1"', ""]


def test_rows_of_a_report():
    assert csv_text([{"a": "=x", "b": -0.5}, {"a": None, "c": 2}]) == "a,b,c\n'=x,-0.5,\n,,2\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_whole_or_not_at_all(saved, tmp_path, name):
    def failing():
        yield frame(["a"], [0], [1.0])
        raise KeyboardInterrupt

    path = saved("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(failing(), path)
    with pytest.raises(InputError, match="replace an input"):
        write_table([frame(["a"], [0], [1.0])], path, inputs=[path])
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["t.jsonl", "t.feather", "t.csv.zst", "t.parquet.gz", "t.json.gz"])
def test_csv_is_not_written_under_another_formats_name(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"):
        write_table([frame(["a"], [0], [1.0])], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_compressed_tsv_file_has_tabs(tmp_path):
    write_table([frame(["a"], [0], [1.5])], tmp_path / "t.TSV.gz")
    assert gzip.decompress((tmp_path / "t.TSV.gz").read_bytes()).endswith(b"a\t1.5\n")
