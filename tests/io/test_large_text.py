"""Large text files are parsed once, and for `score` only in the columns that it reads."""

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise._data.files import csv, spill, text


@pytest.fixture
def log(tmp_path):
    rng = np.random.default_rng(0)
    y, p = np.array(["cat", "dog", "émeu"])[rng.integers(3, size=(2, 3000))]
    return pd.DataFrame({"id": [f"r{i}" for i in range(3000)], "x": rng.normal(size=3000).round(3), "p": p, "y": y})


@pytest.fixture
def parsed(monkeypatch):
    """Every file counts as large. This lists the columns and rows of each block that is parsed."""
    for name, size in ("csv._SKIMMED_BYTES", 0), ("csv._BLOCK_CHARACTERS", 9000), ("text._HELD_CELLS", 100):
        monkeypatch.setattr(f"foldwise._data.files.{name}", size)
    monkeypatch.setattr(text, "_READ_AHEAD_BYTES", 0)
    monkeypatch.setattr("foldwise._data.dataset.LARGE_CELLS", 100)
    blocks, parse = [], csv.CsvTable._parse_block
    monkeypatch.setattr(csv.CsvTable, "_parse_block", lambda *given: blocks.append(own := parse(*given)) or own)
    return blocks


@pytest.mark.parametrize("ends", ["\n", "\r\n", "\r"])
def test_each_row_is_parsed_once(log, parsed, tmp_path, ends):
    log.to_csv(path := tmp_path / "log.csv", index=False, lineterminator=ends, encoding="utf-8-sig")
    assert fw.score("y", "p", data=path).confusion.tolist() == pd.crosstab(log.y, log.p).to_numpy().tolist()
    assert (sum(map(len, parsed)), {block.names for block in parsed}) == (3000, {("p", "y")})
    parsed.clear()
    assert fw.evaluate(path, rng=0).error == fw.evaluate(log, "y", rng=0).error
    assert sum(map(len, parsed)) == 3000


def test_with_no_room_on_disk_the_rows_are_parsed_again(log, parsed, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_SHARE_OF_FREE_SPACE", 0)
    log.to_csv(path := tmp_path / "log.csv", index=False)
    assert fw.score("y", "p", data=path).error == np.mean(log.y != log.p)
    assert sum(map(len, parsed)) >= 6000


def test_stray_quotes_in_a_column_that_is_not_read_lose_no_rows(log, parsed, tmp_path):
    lines = log.to_csv(index=False).replace("\nr2000,", '\n"r2000,').replace("\nr2003,", '\nr2003",')
    (path := tmp_path / "log.csv").write_text(lines, "utf-8")
    result = fw.score("y", "p", data=path)
    assert (result.n, result.error) == (3000, np.mean(log.y != log.p))
