"""Logs that only mark each answer as right or wrong, in wide format (a column per model) and in long format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

import foldwise as fw

LONG_LOG_COLUMNS = {"correct": "value", "model": "llm", "groups": "question"}


@pytest.fixture(scope="module")
def wide_log():
    """Four answers from each of two models to each of 300 questions."""
    rng = np.random.default_rng(0)
    question = np.arange(1200) // 4
    success_probability = rng.beta(1, 1, 300)[question]
    return pd.DataFrame(
        {
            "question": question,
            "topic": np.where(question % 2, "law", "art"),
            "old": rng.random(1200) < success_probability,
            "new": rng.random(1200) < success_probability + 0.1,
        }
    )


def to_long_format(wide_log):
    """Return one row per model and answer, with the columns question, topic, llm and value."""
    return wide_log.melt(["question", "topic"], var_name="llm")


def test_correct_gives_accuracy_and_mcnemar_test(wide_log):
    result = fw.score(correct={"old": wide_log.old, "new": wide_log.new})
    assert [row["estimate"] for row in result.metrics] == pytest.approx([wide_log.old.mean(), wide_log.new.mean()])
    expected = mcnemar(pd.crosstab(wide_log.old, wide_log.new), exact=False, correction=False).pvalue
    assert result.pairs[0]["p_value"] == pytest.approx(expected)
    assert (result.confusion, result.per_class, len(result.classes), result.warnings) == (None, [], 0, ())
    assert "Baseline" not in str(result)
    assert fw.score(correct=wide_log.old.tolist()).accuracy == pytest.approx(wide_log.old.mean())


@pytest.mark.parametrize("wrong_and_right", [(0, 1), ("Wrong", "right"), ("I", "C"), (False, True), ("0.0", "1.0")])
def test_wide_and_long_formats_agree(run, wide_log, wrong_and_right):
    expected = fw.score(
        np.ones(1200, bool),
        wide_log[["old", "new"]],
        groups=wide_log.question,
        by=wide_log.topic,
        against="old",
        metrics="accuracy",
    )
    encoded_log = wide_log.copy()
    for model_name in "old", "new":
        encoded_log[model_name] = np.array(wrong_and_right)[wide_log[model_name].astype(int)]
    encoded_log.to_json("wide.jsonl", orient="records", lines=True)
    to_long_format(encoded_log).sort_values("question", kind="stable").to_csv("long.csv", index=False)

    for command in "score wide.jsonl --correct old,new", "score long.csv --correct value --model llm":
        actual = run(f"{command} --groups question --by topic --against old --json").json
        assert (actual["n"], actual["groups"], actual["confusion"]) == (1200, 300, None)
        assert actual["pairs"] == [pytest.approx(row) for row in expected.pairs]
        assert actual["segment_pairs"] == [pytest.approx(row) for row in expected.segment_pairs]


@pytest.mark.parametrize("files", [["old.csv", "new.csv"], ["new.csv", "old.parquet"], ["old.parquet", "new.csv"]])
def test_long_log_joins_numeric_and_text_files(run, files):
    numeric_log = pd.DataFrame({"llm": "old", "question": [1, 2, 3, 4], "value": [1, 0, 0, 0]})
    numeric_log.to_csv("old.csv", index=False)
    numeric_log.to_parquet("old.parquet")
    Path("new.csv").write_text("llm,question,value\nnew,4,right\nnew,3,right\nnew,2,wrong\nnew,1,right\n")
    result = fw.score(data=files, **LONG_LOG_COLUMNS)
    assert (result.n, result.groups) == (4, 4)
    assert {row["model"]: row["estimate"] for row in result.metrics} == {"old": 0.25, "new": 0.75}


def test_empty_long_log_is_rejected(run):
    Path("long.csv").write_text("llm,question,value\n")
    assert "no rows to score" in run("score long.csv --correct value --model llm --groups question").error_message


def test_questions_have_equal_weight_despite_unequal_answer_counts(wide_log):
    long_log = to_long_format(wide_log).sample(frac=0.95, random_state=0)
    result = fw.score(data=long_log, **LONG_LOG_COLUMNS)
    model_names = [row["model"] for row in result.metrics]
    question_means = long_log.groupby(["question", "llm"]).value.mean().unstack()[model_names]
    assert [row["estimate"] for row in result.metrics] == pytest.approx(question_means.mean().tolist())
    expected = stats.ttest_rel(*question_means.T.to_numpy()).confidence_interval()
    assert [result.pairs[0]["low"], result.pairs[0]["high"]] == pytest.approx(expected, abs=0.003)


def test_invalid_logs_are_rejected(wide_log):
    incomplete_log = to_long_format(wide_log)[:-4]  # one model has no answer to the last question
    for arguments, message in [
        ({"correct": [0.5, 1]}, "partial credit"),
        ({"correct": ["right", "maybe"]}, "'maybe'"),
        ({"correct": [0, 1], "metrics": "f1"}, "only accuracy"),
        ({"correct": [0, 1], "y_true": [0, 1]}, "leave out"),
        ({"correct": "value", "model": "llm", "data": incomplete_log}, "`groups`"),
        ({"correct": "value", "model": "llm", "groups": "question", "data": incomplete_log}, 'missing="drop"'),
    ]:
        with pytest.raises(fw.InputError, match=message):
            fw.score(**arguments)
    assert fw.score(data=incomplete_log, missing="drop", **LONG_LOG_COLUMNS).n == 1196
