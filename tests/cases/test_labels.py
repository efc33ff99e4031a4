"""When two labels, levels, segments or groups are one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from tests.cases.common import beside, evaluate, kinds, noise, said, saved, signal

file_or_frame = pytest.mark.parametrize("given", [saved, pd.DataFrame], ids=["file", "frame"])


def levels(model, column):
    return {row["level"] for row in model.summary().rows if row["column"] == column}


@pytest.mark.parametrize(("a", "b"), [("0230", "230"), ("3.1", "3.10"), ("007", "07")])
def test_two_spellings_of_a_number_in_one_column_are_two_classes(a, b):
    result = fw.score("y", "p", data=saved(f"y,p\n{a},{b}\n{b},{a}\n{a},{a}\n{b},{b}\n"))
    assert (result.error, set(result.classes)) == (0.5, {a, b})
    assert set(evaluate(saved(noise().assign(y=[a, b] * 60))).classes) == {a, b}


def test_a_padded_truth_matches_a_bare_prediction():
    result = fw.score("y", "p", data=saved("y,p\n01,1\n02,2\n01,2\n02,2\n"))
    assert (result.error, len(result.classes)) == (0.25, 2)


def test_leading_zeros_mark_a_feature_as_levels():
    table = beside(noise(), postcode=[f"{900 * (i % 30) + 1067:05}" for i in range(120)], share=[0, 0.25, 0.5] * 40)
    found = kinds(evaluate(saved(table)))
    assert (found["postcode"], found["share"]) == ("categorical", "gaussian")


def test_a_user_is_one_group_however_each_file_types_it():
    log = pd.DataFrame({"y": ["a", "b"] * 20, "p": "a", "user": np.arange(40) // 4})
    files = [saved(log, "monday.csv"), saved(log.astype({"user": float}), "tuesday.csv")]
    assert fw.score("y", "p", data=files, groups="user").groups == 10
    assert len(fw.score("y", "p", data=files, by="user").segments) == 10
    assert sum(fw.score("y", "p", data=file, groups="user") for file in files).groups == 10


@file_or_frame
@pytest.mark.parametrize("forms", [("Yes", "yes", "YES "), ("spam", "SPAM", "Spam"), ("ok", "ok ", " ok")], ids=repr)
def test_spellings_of_a_label_are_one_class_named_by_the_commonest(given, forms):
    table = signal().replace({"yes": forms[0]})
    mixed = table.copy()
    mixed.loc[table.y == forms[0], "y"] = np.resize([forms[1], forms[0], forms[2], forms[0]], 60)
    result, clean = evaluate(given(mixed)), evaluate(table)
    assert result.classes.tolist() == clean.classes.tolist()
    assert result.error == clean.error


@file_or_frame
def test_spellings_of_a_level_are_one_and_the_report_says_so(given):
    source = given(beside(noise(), city=["paris", "Paris", "PARIS", "Paris", "Rome"] * 24))
    assert levels(fw.NaiveBayes().fit(source, "y"), "city") == {"Paris", "Rome"}
    assert said(evaluate(source), "city")


@file_or_frame
def test_spellings_of_a_segment_are_one(given):
    log = pd.DataFrame({"y": ["a", "b"] * 10, "p": "a", "paid": ["yes", "Yes", "YES ", "Yes", "No"] * 4})
    segments = fw.score("y", "p", data=given(log), by="paid").segments
    assert {row["segment"]: row["n"] for row in segments} == {"Yes": 16, "No": 4}


@file_or_frame
def test_without_guesses_spellings_stay_apart(given):
    source = given(noise().assign(y=["Yes", "yes", "no"] * 40))
    assert len(evaluate(source, guess=False).classes) == 3
    assert len(fw.score("y", "y", data=source, guess=False).classes) == 3
    assert len(fw.NaiveBayes().fit(source, "y", guess=False).classes_) == 3


@pytest.mark.parametrize("respell", [str.upper, "{}.".format], ids=["case", "full stop"])
def test_labels_match_one_to_one_between_two_tables_or_columns(respell):
    train, test = (signal(seed=seed).replace({"yes": "hi", "no": "lo"}) for seed in (0, 1))
    right, respelled = evaluate(train, test=test).confusion.tolist(), test.assign(y=test.y.map(respell))
    assert evaluate(train, test=respelled).confusion.tolist() == right
    assert evaluate(saved(train), test=saved(respelled, "test.csv")).confusion.tolist() == right
    assert fw.score(["hi", "lo", "hi", "lo"], list(map(respell, ["hi", "lo", "lo", "lo"]))).error == 0.25


@file_or_frame
@pytest.mark.parametrize("pair", [("Co", "CO"), ("Aaa", "AAA"), ("mRNA", "MRNA"), ("etc", "etc.")], ids=repr)
def test_short_codes_and_other_differences_stay_apart(given, pair):
    source = given(beside(noise(), code=np.repeat(pair, 60)).assign(y=pair * 60))
    assert set(evaluate(source).classes) == levels(fw.NaiveBayes().fit(source, "y"), "code") == set(pair)


@file_or_frame
def test_group_names_stay_apart(given):
    source = given(pd.DataFrame({"y": ["a", "b"] * 6, "p": "a", "user": ["anna", "Anna", "ANNA"] * 4}))
    assert fw.score("y", "p", data=source, groups="user").groups == 3


def test_a_model_fitted_on_arrays_keeps_the_classes_it_was_given():
    model = fw.NaiveBayes().fit(np.arange(12.0)[:, None], np.array(["Yes", "yes", "no"] * 4))
    assert model.classes_.tolist() == ["Yes", "no", "yes"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("blank", ["", "  "])
def test_a_blank_label_in_a_frame_is_missing(frame, blank):
    table = frame(noise().assign(y=["no", "yes", "no", "yes", blank] * 24))
    result = evaluate(table)
    assert (result.rows, result.classes.tolist()) == (96, ["no", "yes"])
    assert fw.score("y", "y", data=table).n == 96


def test_na_among_regions_is_refused_until_it_is_kept():
    path = saved(noise().assign(y=["EU", "NA", "APAC"] * 40))
    for call in lambda: evaluate(path), lambda: fw.score("y", "y", data=path), lambda: fw.NaiveBayes().fit(path):
        with pytest.raises(fw.InputError, match="keep"):
            call()
    assert evaluate(fw.File(path, keep=["NA"])).classes.tolist() == ["APAC", "EU", "NA"]


def test_na_beside_yes_and_no_is_no_label():
    result = evaluate(saved(noise().assign(y=["yes", "NA", "no"] * 40)))
    assert result.rows == 80
    assert said(result, "40")


@pytest.mark.parametrize("doses", [(0.3, 0.1 + 0.2), (0.8, 0.1 + 0.7)])
def test_nearly_equal_levels_follow_one_rule_in_a_split_and_in_its_refit(doses):
    X, y = np.array([doses[0]] * 30 + [0.5] * 20 + [doses[1]])[:, None], np.array([1] * 30 + [0] * 20 + [1])
    X, y = np.vstack([X, np.full((30, 1), 0.5)]), np.append(y, [0] * 30)
    model = fw.NaiveBayes(kinds="categorical")
    result = evaluate(X, y, model=model)
    refits = [(model.fit(X[train], y[train]).predict(X[test]) != y[test]).sum() for train, test in result.splits()]
    assert result.split_errors.tolist() == refits


PAIRINGS = {
    "evaluate": lambda table, y: evaluate(table.drop(columns="y"), y),
    "groups": lambda table, y: evaluate(table, groups=y.index.to_series() // 4),
    "fit": lambda table, y: fw.NaiveBayes().fit(table.drop(columns="y"), y),
    "score": lambda table, y: fw.score(table.y, y),
}


@pytest.mark.parametrize("pair", PAIRINGS.values(), ids=PAIRINGS)
def test_one_index_in_two_orders_is_refused(pair):
    table = signal().sample(frac=1, random_state=0)
    with pytest.raises(fw.InputError, match="index"):
        pair(table, table.y.sort_index())
    pair(table, table.y)
    pair(table, table.y.set_axis(range(1000, 1120)))
