"""Copies of a row stay on one side of each split, and ordinary tables are split as ever."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold

import foldwise as fw
from tests.cases.common import FOLDS, TREE, beside, evaluate, noise, saved, splits, usual_splits


def with_copies(table, copies):
    return pd.concat([table, table[:copies]], ignore_index=True)


def oversampled():
    table = noise(300).assign(y=["rare"] * 30 + ["usual"] * 270)
    return pd.concat([table, *[table[:30]] * 8]).sample(frac=1, random_state=0, ignore_index=True)


def copies_stay_together(result, table):
    original = table.groupby(list(table), dropna=False).ngroup().to_numpy()
    return not any(set(original[train]) & set(original[test]) for train, test in result.splits())


def test_oversampled_noise_is_still_noise():
    result = evaluate(oversampled(), model=TREE)
    assert result.error > 0.3
    assert any("duplicates" in warning for warning in result.warnings)


@pytest.mark.parametrize("cv", [None, 3, fw.HoldOut(), fw.Subsampling(3), fw.Bootstrap(3), fw.LeaveOneOut()], ids=repr)
def test_every_plan_keeps_copies_together(cv):
    table = with_copies(beside(noise(), town=["Bath", None, "Lyon"] * 40, depth=[np.nan, 1.5] * 60), 30)
    assert copies_stay_together(evaluate(table, cv=cv), table)


def test_copies_are_found_in_arrays():
    table = with_copies(noise(), 30)
    assert copies_stay_together(evaluate(table.drop(columns="y").to_numpy(), table.y.to_numpy()), table)


def test_a_streamed_file_keeps_copies_together(streamed):
    table = oversampled()
    result = evaluate(saved(table))
    assert copies_stay_together(result, table)
    model = fw.NaiveBayes()
    refits = [(model.fit(table.iloc[a], "y").predict(table.iloc[b]) != table.y[b]).sum() for a, b in result.splits()]
    assert result.split_errors.tolist() == refits


def test_red_wine_with_a_forest(data):
    assert evaluate(data / "winequality-red.csv", "quality", model=RandomForestClassifier(20)).error > 0.38


@pytest.mark.parametrize("option", [{"duplicates": "ignore"}, {"guess": False}], ids=repr)
def test_copies_can_be_split_like_any_rows(option):
    assert splits(evaluate(oversampled(), **option)) == usual_splits(oversampled().y)


@pytest.mark.parametrize(("duplicates", "leaks"), [("group", False), ("ignore", True)])
def test_compare_benchmark_and_the_commands_take_duplicates(run, duplicates, leaks):
    table, options = oversampled(), {"cv": FOLDS, "duplicates": duplicates, "rng": 0, "n_jobs": 1}
    errors = [
        fw.compare(table, "y", ["tree", "bayes"], **options).evaluations["tree"].error,
        fw.benchmark({"table": (table, "y")}, ["tree"], **options).rows[0]["error"],
        run(f"evaluate {saved(table)} --model tree --repeats 1 --duplicates {duplicates} --json").json["error"],
    ]
    assert [error < 0.25 for error in errors] == [leaks] * 3


ORDINARY = {
    "four copies": with_copies(noise(), 4),
    "a tiny share": with_copies(noise(2000), 6),
    "two measurements": with_copies(noise().drop(columns="size"), 30),
    "other labels": with_copies(noise().assign(y="no"), 60).assign(y=["no"] * 120 + ["yes"] * 60),
    "small categories": noise(600).apply(lambda column: column if column.name == "y" else column // 5),
    "rounded, as often as chance": noise(5000).round(),
}


@pytest.mark.parametrize("table", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_table_is_split_as_usual(table):
    assert splits(evaluate(table)) == usual_splits(table.y)


def test_votes_and_the_categories_of_adult_are_split_as_usual(data):
    votes = re.findall(r"(?m),'(democrat|republican)'$", (data / "vote.arff").read_text())
    assert splits(evaluate(data / "vote.arff", None)) == usual_splits(votes)
    adult = pd.read_csv(data / "adult.data", header=None, skipinitialspace=True).select_dtypes(exclude="number")
    assert splits(evaluate(adult.drop(columns=14), adult[14])) == usual_splits(adult[14])


def test_the_splits_of_a_splitter_are_its_own():
    table = oversampled()
    assert splits(evaluate(table, cv=KFold(3))) == [(a.tolist(), b.tolist()) for a, b in KFold(3).split(table)]


def test_the_samples_of_a_study_keep_their_repeated_rows_apart():
    study = fw.coverage(
        fw.Population(noise(60), "y", replace=True), 120, model=TREE, cv=FOLDS, trials=4, rng=0, n_jobs=1
    )
    assert abs(study.rows[0]["bias"]) < 0.15


@pytest.mark.parametrize("given", [lambda table, name: table, saved], ids=["frame", "file"])
def test_test_rows_that_are_training_rows_are_left_out(given):
    train, fresh = given(noise(), "train.csv"), noise(80, seed=1)
    test = given(pd.concat([noise()[:40], fresh]), "test.csv")
    result = evaluate(train, model=TREE, test=test)
    assert (result.split_sizes.tolist(), result.error) == ([80], evaluate(train, model=TREE, test=fresh).error)
    assert any("40" in warning for warning in result.warnings)
    assert evaluate(train, test=test, duplicates="ignore").split_sizes.tolist() == [120]


def test_a_test_set_of_nothing_but_training_rows_is_refused():
    with pytest.raises(fw.InputError, match="duplicates"):
        evaluate(noise(), test=noise()[::2])


def test_two_shared_rows_or_shared_categories_stay_in_a_test_set():
    assert evaluate(noise(), test=pd.concat([noise()[:2], noise(80, seed=1)])).split_sizes.tolist() == [82]
    coarse = ORDINARY["small categories"]
    assert evaluate(coarse[:400], test=coarse[400:]).split_sizes.tolist() == [200]
