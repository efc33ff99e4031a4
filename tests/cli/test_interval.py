import pytest

import foldwise as fw


def compute_interval_width(error_rate, row_count, level):
    interval = fw.interval(round(error_rate * row_count), row_count, level)
    return interval.high - interval.low


def test_interval_matches_library(run):
    assert "18.1% to 45.4%" in run("interval 12 40").out
    expected = fw.interval(0, 40, level=0.99, method="clopper-pearson", side="upper")
    assert run("interval 0 40 --level 0.99 --method clopper-pearson --side upper --json").json == expected.to_dict()
    assert expected.high == pytest.approx(1 - 0.01 ** (1 / 40))


def test_negative_count_is_not_parsed_as_option(run):
    assert "errors" in run("interval -1 4").error_message


def test_sample_size_gives_requested_width(run):
    row_count = run("sample-size 0.1 0.02 --level 0.9 --json").json["n"]
    assert compute_interval_width(0.1, row_count + 10, 0.9) < 0.04 < compute_interval_width(0.1, row_count - 10, 0.9)
    assert f"{row_count} test rows" in run("sample-size 0.1 0.02 --level 0.9").out
