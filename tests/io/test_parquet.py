import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from foldwise import File, InputError
from foldwise._data.files import parquet
from foldwise._data.inputs import open_table

from .cells import as_dict, contents


@pytest.fixture
def stored(tmp_path):
    def store(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet", **options)
        return tmp_path / "t.parquet"

    return store


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1, None], pa.int8()), [1, None]),
        (pa.array([0.5, float("nan")], pa.float32()), [0.5, None]),
        (pa.array(np.array([0.5, 2], np.float16)), [0.5, 2]),
        (pa.array([Decimal("1.25"), None]), [1.25, None]),
        (pa.array([Decimal(10**20 + 1), None]), [str(10**20 + 1), None]),
        (pa.array([True, None, False]), ["True", None, "False"]),
        (pa.array(["NA", None, ""]), ["NA", None, ""]),
        (pa.array(["a", None], pa.large_string()), ["a", None]),
        (pa.array(["a", None], pa.string_view()), ["a", None]),
        (pa.array([None, None], pa.string()), [None, None]),
        (pa.array([b"a", None]), ["a", None]),
        (pa.array(["b", None, "a"]).dictionary_encode(), ["b", None, "a"]),
        (pa.array([datetime.date(2020, 1, 2), None]), ["2020-01-02", None]),
        (pa.array([1, None], pa.timestamp("ns")), ["1970-01-01 00:00:00.000000001", None]),
        (pa.array([None, None]), [None, None]),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [2**64 - 1, 2**64 - 2]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_types(stored, array, expected):
    assert contents(File(stored({"x": array}), guess=False)) == {"x": expected}


@pytest.mark.parametrize("statistics", [True, False])
def test_long_identifiers_stay_distinct_in_every_batch(stored, statistics):
    ids = [1, 2, 2**60, 2**60 + 1]
    path = stored({"id": ids, "gappy": [*ids[:3], None]}, row_group_size=2, write_statistics=statistics)
    assert list(map(as_dict, open_table(path).batches(2))) == [
        {"id": ids[:2], "gappy": ["1", "2"]},
        {"id": ids[2:], "gappy": [str(2**60), None]},
    ]


def test_batches_and_parts_cross_row_groups(stored, monkeypatch):
    monkeypatch.setattr(parquet, "PART_ROWS", 30)
    columns = {
        "x.y": [None if i % 9 == 0 else i for i in range(100)],
        "w": [f"v{i // 3}" for i in range(100)],
    }
    table = open_table(stored(columns, row_group_size=13))
    batches, parts = list(table.batches(8)), [frame for part in table.parts() for frame in part]
    assert list(map(len, batches)) == [8] * 12 + [4]
    for frames in (batches, parts):
        assert {name: [cell for f in frames for cell in as_dict(f)[name]] for name in columns} == columns


def test_text_and_missing_options(stored):
    path = stored({"x": [1.0, 2.5, -999.0], "w": ["a", "none", "b"]})
    assert contents(path, text=["x"])["x"] == ["1", "2.5", "-999"]
    assert contents(File(path, missing=[-999, "none"])) == {"x": [1, 2.5, None], "w": ["a", None, "b"]}


def test_nested_columns_are_refused_only_when_read(stored):
    path = stored({"tags": [[1], [2]], "x": [1, 2]})
    assert contents(path, names=["x"]) == {"x": [1, 2]}
    with pytest.raises(InputError, match=r"'tags'.*lists"):
        contents(path)


def test_the_index_of_a_pandas_frame_is_no_column(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 3, 9]).to_parquet(tmp_path / "t.parquet")
    assert open_table(tmp_path / "t.parquet").names == ("x",)
