"""Rows in time are tested on the future."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import foldwise as fw
from tests.cases.common import FOLDS, beside, evaluate, kinds, noise, said, saved, signal, splits, usual_splits

DATES = pd.date_range("2020-01-01", periods=880)


def walks():
    """Random walks, and a label in long runs that has nothing to do with them."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(880, 3)).cumsum(0).round(3), columns=["a", "b", "c"])
    return table.assign(date=DATES, y=np.where(np.arange(880) // 40 % 2, "up", "down"))


def goes_forward(result, times=DATES):
    return all(times[train].max() < times[test].min() for train, test in result.splits())


@pytest.mark.parametrize("given", [pd.DataFrame, saved], ids=["frame", "file"])
def test_dated_rows_in_long_runs_are_tested_forward(given):
    result = evaluate(given(walks()), model=KNeighborsClassifier(), cv=None)
    assert goes_forward(result)
    assert result.error > 0.35
    assert (result.interval().method, list(kinds(result))) == ("batch-means", ["a", "b", "c"])
    assert said(result, "date")


def test_a_drifting_number_is_tested_forward():
    assert goes_forward(evaluate(walks().drop(columns="y"), "c", model=Ridge(), cv=None))


SHUFFLED_AS_USUAL = {
    "sorted by class": walks().assign(y=np.repeat(["down", "up"], 440)),
    "no dates": walks().drop(columns="date"),
    "dates out of order": walks().assign(date=np.random.default_rng(0).permutation(DATES)),
    "independent labels": walks().assign(y=noise(880).y),
}


@pytest.mark.parametrize("table", SHUFFLED_AS_USUAL.values(), ids=SHUFFLED_AS_USUAL)
def test_other_tables_are_split_as_usual(table):
    assert splits(evaluate(table, cv=None)) == usual_splits(table.y, None)


def test_a_named_plan_is_followed():
    assert splits(evaluate(walks(), cv=FOLDS)) == usual_splits(walks().y)


def test_without_guesses_time_is_not_sought():
    assert splits(evaluate(walks(), cv=None, guess=False)) == usual_splits(walks().y, None)
    assert goes_forward(evaluate(walks(), cv=None, duplicates="ignore"))


@pytest.mark.parametrize("gap", [0, 7])
def test_the_rows_are_cut_into_one_block_more_than_there_are_splits(gap):
    expected = [(list(range(30 * i - gap)), list(range(30 * i, 30 * i + 30))) for i in (1, 2, 3)]
    assert splits(evaluate(signal(), cv=fw.TimeSplit(3, gap))) == expected


@pytest.mark.parametrize("spell", [lambda days: days, DATES.take, lambda days: DATES[days].strftime("%d.%m.%Y")])
def test_a_named_time_orders_the_rows_and_keeps_equal_times_together(spell):
    days = np.random.default_rng(0).integers(45, size=300)
    result = evaluate(beside(signal(300), day=spell(days)), time="day")
    assert goes_forward(result, days)
    assert (len(result.split_sizes), "day" in kinds(result)) == (10, False)
    assert splits(evaluate(signal(300), time=days)) == splits(result)


@pytest.mark.parametrize("named", [False, True])
def test_a_streamed_file_gets_the_splits_that_it_gets_in_memory(streamed, named):
    options = {"time": "date", "cv": fw.TimeSplit(4, gap=5)} if named else {"cv": None}
    from_file, in_memory = (evaluate(X, **options) for X in (saved(walks()), walks()))
    assert goes_forward(from_file)
    assert splits(from_file) == splits(in_memory)
    assert from_file.split_errors.tolist() == in_memory.split_errors.tolist()
    assert from_file.interval().high == pytest.approx(in_memory.interval().high)


@pytest.mark.parametrize("cv", [FOLDS, fw.Bootstrap(5)], ids=repr)
def test_time_with_a_plan_that_shuffles_is_refused(cv):
    with pytest.raises(fw.InputError, match="TimeSplit"):
        evaluate(walks(), time="date", cv=cv)


def test_compare_benchmark_and_the_commands_take_time(run):
    table, options = beside(signal(220), day=np.arange(220)[::-1] + 5), {"time": "day", "rng": 0, "n_jobs": 1}
    error = evaluate(table, time="day").error
    assert fw.compare(table, "y", ["bayes", "majority"], **options).evaluations["bayes"].error == error
    assert fw.benchmark({"table": (table, "y")}, ["bayes"], **options).rows[0]["error"] == error
    assert run(f"evaluate {saved(table)} --time day --json").json["error"] == error
    report = run(f"evaluate {saved(table)} --time day --cv time --folds 3 --gap 9 --json").json
    assert (report["splits"], report["error"]) == (3, evaluate(table, time="day", cv=fw.TimeSplit(3, 9)).error)
    assert "--gap" in run("evaluate pets.csv --cv kfold --gap 9").error_message


def test_the_interval_allows_for_neighbours_being_alike():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        x, hidden = lfilter([1], [1, -0.9], rng.normal(size=(2, 1100)))[:, 100:]
        found = evaluate(x[:, None], x + hidden > 0, cv=fw.TimeSplit()).interval()
        covered.append(found.low <= 0.25 <= found.high)  # the error of the best rule, x > 0
    assert np.mean(covered) >= 0.89  # 92%, less the luck of so few trials
