"""Figures that could mislead, and messages in the caller's language."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.dummy import DummyClassifier, DummyRegressor

import foldwise as fw
from tests.cases.common import TREE, beside, evaluate, noise, said, saved, signal


def visits():
    """Twenty rows a patient. The measurements tell the patient, and nothing else of the label."""
    patient = np.arange(600) // 20
    table = noise(30).iloc[patient].reset_index(drop=True)
    table[["heat", "mass", "size"]] += np.random.default_rng(1).normal(0, 0.5, (600, 3)).round(3)
    return beside(table, patient=patient + 101)


@pytest.mark.parametrize("spell", [int, "P{}".format], ids=["numbers", "text"])
def test_a_column_that_looks_like_groups_is_named(spell):
    table = visits().assign(patient=visits().patient.map(spell))
    assert said(evaluate(table), "groups", "patient")
    assert not said(evaluate(table, groups="patient"), "groups=")


def test_an_ordinary_category_is_not_taken_for_groups():
    assert not said(evaluate(beside(signal(600), shop=[f"s{i % 30}" for i in range(600)])), "groups")


def test_the_mean_equals_its_baseline_on_the_processors(run, data):
    report = run(f"evaluate {data}/cpu.arff --regression --model mean --cv holdout --seed 1 --json").json
    assert report["error"] == pytest.approx(report["baseline"])


@pytest.mark.parametrize("cv", [fw.HoldOut(), fw.Subsampling(3), fw.KFold(3, 2)], ids=repr)
def test_the_baseline_is_measured_on_the_same_splits(cv):
    result = evaluate(noise(), "heat", model=DummyRegressor(), cv=cv)
    assert result.error == pytest.approx(result.baseline)


@pytest.mark.parametrize(("target", "model"), [("heat", DummyRegressor()), ("y", DummyClassifier())])
def test_in_time_the_baseline_knows_only_the_past(target, model):
    table = noise().assign(y=["no", "no", "yes"] * 15 + ["no", "yes", "yes"] * 25)
    result = evaluate(table, target, model=model, cv=fw.TimeSplit(3))
    assert result.error == pytest.approx(result.baseline)


def test_a_model_that_ranks_well_is_not_said_to_learn_nothing(data):
    assert not said(evaluate(data / "telco.csv", "Churn"), "learns nothing")
    model = fw.NaiveBayes(priors={"bad": 15 / 22, "good": 7 / 22})
    assert not said(evaluate(data / "credit-g.arff", "class", model=model), "learns nothing")


def test_learning_nothing_is_said_only_when_it_is_true():
    table = signal(600).query("y == 'no' or index < 60")
    result = evaluate(table, model=fw.NaiveBayes(priors=[0.2, 0.8]))
    assert result.error > result.baseline
    assert not said(result, "learns nothing")
    assert said(evaluate(noise(300).assign(y=["no", "no", "no", "yes"] * 75), model=TREE), "learns nothing")


@pytest.mark.parametrize("cv", [fw.KFold(stratify=False), fw.NestedCV(3, 2), fw.LeaveOneOut()], ids=repr)
def test_learning_nothing_is_said_of_weighted_rows_too(cv):
    rng = np.random.default_rng(1)
    result = fw.evaluate(rng.normal(size=(60, 3)), np.arange(60) % 2, cv=cv, sample_weight=rng.random(60), rng=0)
    assert said(result, "learns nothing", "Holding rows out")


def test_a_model_that_always_gives_one_answer_is_shown_to():
    y = (np.arange(1000) % 50 == 0).astype(int)
    result = fw.score(y, {"old": y | (np.arange(1000) % 20 == 1), "new": np.zeros(1000, int)})
    assert said(result, "new", "always") or said(result, "new", "constant")
    assert not said(result, "'old'", "always")


def test_counts_after_ten_repetitions_say_what_they_count():
    result = evaluate(signal(), cv=fw.KFold(5, 10))
    assert [row["n"] for row in result.per_class] == [60, 60]
    ax = result.plot_confusion()
    words = " ".join(text.get_text() for text in ax.figure.findobj(Text))
    assert re.search("repe[at]", words) or sum(float(text.get_text()) for text in ax.texts) == pytest.approx(120, abs=2)


def test_what_a_default_changed_is_printed_above_the_figure(run):
    path = saved(beside(noise().sort_values("y"), serial=np.arange(120)))
    report = run(f"evaluate {path} --repeats 1").out
    assert re.search(r"(Note|Warning): [^%]*serial", report).end() < re.search(r"Error +\d", report).start()
    assert len(run(f"evaluate {path} --repeats 1 --no-guess --json").json["columns"]) == 4


def test_an_ordinary_table_gets_no_remark(data):
    assert evaluate(saved(signal()), cv=None).warnings == evaluate(data / "iris.arff", None, cv=None).warnings == ()


REMEDIES = {
    "NA": (noise().assign(y=["EU", "NA", "APAC"] * 40), "keep", "--not-na"),
    "dates": (beside(noise(), day=["01/02/2024", "03/04/2024", "05/01/2024"] * 40), "day_first", "--day-first"),
    "decimals": ("a;y\n" + "1.234;no\n2.345;yes\n" * 10, "decimal", "--decimal"),
    "a stray word": (noise().astype(str).replace({str(noise().mass[9]): "lost"}), "missing", "--na"),
    "groups": (visits(), "groups=", "--groups"),
    "copies": (pd.concat([noise(), noise()]), "duplicates=", "--duplicates"),
}


@pytest.mark.parametrize(("content", "parameter", "flag"), REMEDIES.values(), ids=REMEDIES)
def test_python_is_told_of_parameters_and_the_command_of_flags(run, content, parameter, flag):
    try:
        in_python = str(evaluate(saved(content)))
    except fw.InputError as refusal:
        in_python = str(refusal)
    assert parameter in in_python
    assert not re.search(r"--[a-z]", in_python)
    on_the_command_line = "".join(run("evaluate table.csv --repeats 1")[1:])
    assert flag in on_the_command_line
    assert not re.search(r"[a-z]=|File\(|fw\.|day_first", on_the_command_line)


@pytest.mark.parametrize(("flag", "form"), [("--day-first", "%d/%m/%Y"), ("--month-first", "%m/%d/%Y")])
def test_the_flag_that_a_message_names_is_the_remedy(run, flag, form):
    days = pd.to_datetime([f"2024-{1 + i % 12}-{1 + i % 11}" for i in range(120)])
    path = saved(beside(signal(), day=days.strftime(form)))
    assert run(f"evaluate {path} {flag} --time day --json").json["error"] == evaluate(signal(), time=days).error


def test_a_failure_names_the_model():
    broken = DummyClassifier(strategy="constant")
    with pytest.raises(ValueError, match="DummyClassifier"):
        evaluate(signal(), model=broken)
    with pytest.raises(ValueError, match="candidate"):
        fw.compare(signal(), "y", {"usual": "bayes", "candidate": broken}, cv=fw.KFold(2, 1), n_jobs=1)
