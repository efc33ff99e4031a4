from pathlib import Path

import numpy as np
import pytest

import foldwise as fw


def test_report_matches_library_and_describes_data(run):
    result = run("evaluate pets.csv")
    expected = fw.evaluate("pets.csv", "pet", rng=0)
    assert result.status == 0
    assert result.out.strip() == str(expected).strip()
    for phrase in "90 rows", "2 numeric, 1 categorical", "1 missing cell", "Predicting pet", "always guessing cat":
        assert phrase in result.out


def test_built_in_data_is_labelled_and_reproducible(run):
    report = run("evaluate").out
    assert report.startswith("Built-in data")
    assert run("evaluate --jobs 1").out == report
    assert run("evaluate --seed 1 --json").json["confusion"] != run("evaluate --json").json["confusion"]


@pytest.mark.parametrize(
    ("options", "splitter"),
    [
        ("--folds 3 --repeats 4 --no-stratify", fw.KFold(3, 4, stratify=False)),
        ("--cv holdout --test-share 0.2", fw.HoldOut(0.2)),
        ("--cv subsampling --repeats 7", fw.Subsampling(7)),
        ("--cv loo", fw.LeaveOneOut()),
        ("--cv bootstrap --repeats 9", fw.Bootstrap(9)),
        ("--cv nested --folds 4 --repeats 3", fw.NestedCV(4, 3)),
        ("--cv paired --repeats 3", fw.PairedSubsampling(3)),
    ],
)
def test_json_matches_library(run, options, splitter):
    actual = run(f"evaluate pets.csv {options} --seed 5 --json").json
    assert actual == fw.evaluate("pets.csv", cv=splitter, rng=5).to_dict()


def test_level_and_method_select_interval(run):
    actual = run("evaluate pets.csv --level 0.8 --method WALD --json").json
    expected = fw.evaluate("pets.csv", rng=0).interval(0.8, "wald")
    assert (actual["low"], actual["high"], actual["method"]) == (expected.low, expected.high, "wald")


@pytest.mark.parametrize("target", ["pet", "last", "4"])
def test_target_by_name_or_position(run, target):
    assert run(f"evaluate pets.csv --target {target} --json").json["classes"] == ["cat", "dog"]


def test_drop_and_categorical(run):
    columns = run("evaluate pets.csv --drop coat --categorical legs --json").json["columns"]
    assert columns == [{"name": "weight", "kind": "gaussian"}, {"name": "legs", "kind": "categorical"}]


def test_separate_test_file(run, pets):
    pets[:60].to_csv("train.csv", index=False)
    pets[60:].to_parquet("test.parquet")
    is_error = fw.NaiveBayes().fit(pets[:60], "pet").predict(pets[60:]) != pets.pet[60:]
    actual = run("evaluate train.csv --test test.parquet --json").json
    assert (actual["error"], actual["tested"], actual["method"]) == (pytest.approx(is_error.mean()), 30, "wilson")


def test_groups_with_majority_model(run, pets):
    pets.assign(home=np.arange(90) // 2).to_csv("homes.csv", index=False)
    report = run("evaluate homes.csv --target pet --groups home --model majority --folds 3 --repeats 1").out
    assert "whole groups" in report
    assert "no better than the baseline" in report


def test_plot_is_only_file_written(run):
    assert run("evaluate pets.csv --plot errors.png").status == 0
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in Path().iterdir()) == ["errors.png", "pets.csv"]
