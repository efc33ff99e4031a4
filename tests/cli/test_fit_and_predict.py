import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import foldwise as fw


@pytest.fixture
def model(run, pets):
    """Save model.json with `foldwise fit`, and return the library's model of the same table."""
    assert run("fit pets.csv --out model.json").status == 0
    return fw.NaiveBayes().fit(pets, "pet")


def parse_csv_output(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def read_working_directory():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_fit_prints_summary_and_saves_settings(run):
    assert "saved to model.json" in run("fit pets.csv --out model.json").out
    summary = run("fit pets.csv --out model.json --alpha 0.5 --json").json
    assert (summary["rows"], summary["classes"]) == (90, ["cat", "dog"])
    assert summary["priors"] == pytest.approx([2 / 3, 1 / 3])
    assert fw.NaiveBayes.load("model.json").alpha == 0.5


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("has_labels", [True, False])
def test_predict_with_or_without_header_and_labels(run, pets, model, has_header, has_labels):
    table = pets if has_labels else pets.drop(columns="pet")
    table.to_csv("new.csv", index=False, header=has_header)
    actual = parse_csv_output(run("predict model.json new.csv"))
    assert list(actual.predicted) == list(model.predict(pets))
    np.testing.assert_allclose(actual[["P(cat)", "P(dog)"]], model.predict_proba(pets))


def test_columns_are_matched_by_name(run, pets, model):
    pets[["coat", "legs", "weight"]].to_csv("reordered.csv", index=False)
    actual = parse_csv_output(run("predict model.json reordered.csv"))
    assert list(actual.predicted) == list(model.predict(pets))
    pets.drop(columns="coat").to_csv("incomplete.csv", index=False)
    assert "'coat'" in run("predict model.json incomplete.csv").error_message


def test_contributions_sum_to_log_odds(run, model):
    actual = parse_csv_output(run("predict model.json pets.csv --explain"))
    np.testing.assert_allclose(actual.prior + actual.filter(like="from ").sum(axis=1), actual.log_odds)
    np.testing.assert_allclose(actual.log_odds, abs(np.log(actual["P(cat)"] / actual["P(dog)"])))


def test_reasons_are_largest_positive_contributions(run, pets):
    run("fit pets.csv --out model.json --model bayes-kernel")
    reasons = parse_csv_output(run("predict model.json pets.csv --reasons")).filter(like="reason")
    explanation = fw.NaiveBayes.load("model.json").explain(pets)
    for row in range(90):
        labels = ["the prior", *(f"{name} = {pets[name][row]}".removesuffix(".0") for name in explanation.columns)]
        contributions = [explanation.prior[row], *explanation.contributions[row]]
        top_three = sorted(zip(contributions, labels, strict=True), reverse=True)[:3]
        expected = [f"{label} ({contribution:+.2f})" for contribution, label in top_three if contribution > 0]
        assert reasons.iloc[row].dropna().tolist() == expected


def test_output_formats_agree(run, model):
    expected = parse_csv_output(run("predict model.json pets.csv"))
    assert run("predict model.json pets.csv --out out.csv").out == ""
    assert run("predict model.json pets.csv --out out.parquet --json").json["rows"] == 90
    json_rows = run("predict model.json pets.csv --json").json["rows"]
    for actual in pd.read_csv("out.csv"), pd.read_parquet("out.parquet"), pd.DataFrame(json_rows):
        assert list(actual.predicted) == list(expected.predicted)
        np.testing.assert_allclose(actual["P(dog)"], expected["P(dog)"])


def test_unseen_category_warns_on_stderr(run, pets, model):
    pets.assign(coat="wiry").to_csv("wiry.csv", index=False)
    result = run("predict model.json wiry.csv")
    assert len(parse_csv_output(result)) == 90
    assert "unseen levels" in result.err


def test_keep_preserves_column_types(run, pets, model):
    table = pets.assign(
        id=np.arange(90),
        visits=pd.array([None, *range(89)], "Int64"),
        day=pd.date_range("2026-01-01", periods=90),
        member=pd.array([None, True, False] * 30, "boolean"),
    )
    kept_names = ["id", "visits", "day", "member"]
    table.to_parquet("new.parquet")
    table[:40].to_parquet("part-1.parquet", index=False)
    table[40:].to_parquet("part-2.parquet", index=False)
    expected = pq.read_table("new.parquet", columns=kept_names).to_pylist()
    for source in "new.parquet", "part-*.parquet":
        run(f"predict model.json {source} --keep {','.join(kept_names)} --out out.parquet")
        actual = pq.read_table("out.parquet", columns=kept_names).to_pylist()
        assert repr(actual) == repr(expected)  # `==` would not distinguish 1, 1.0 and True
    assert "\n1,0,2026-01-02," in run("predict model.json new.parquet --keep id,visits,day").out
    assert run("predict model.json new.parquet --keep visits,day --json").json["rows"][1]["visits"] == 0


@pytest.mark.parametrize("output_path", ["out.csv", "out.parquet"])
def test_output_with_kept_labels_can_be_scored(run, pets, model, output_path, monkeypatch):
    monkeypatch.setattr("foldwise._cli.commands.predict._MAX_VALUES_PER_BATCH", 50)
    pets.assign(id=[f"{i:04}" for i in range(90)]).to_csv("new.csv", index=False)
    assert run(f"predict model.json new.csv --keep id,pet --out {output_path}").status == 0
    is_csv = output_path == "out.csv"
    predictions = pd.read_csv(output_path, dtype={"id": str}) if is_csv else pd.read_parquet(output_path)
    assert list(predictions.columns[:3]) == ["id", "pet", "predicted"]
    assert predictions.id[89] == "0089"
    actual_error = run(f"score {output_path} --truth pet --predicted predicted --json").json["error"]
    assert actual_error == pytest.approx(1 - fw.NaiveBayes.load("model.json").score(pets, pets.pet))


def test_keep_rejects_name_of_output_column(run, model):
    Path("new.csv").write_text("weight,legs,coat,predicted\n4,4,rough,cat\n")
    assert "conflicts with the output's column" in run("predict model.json new.csv --keep predicted").error_message


@pytest.mark.parametrize(
    "command",
    [
        "fit pets.csv --out ./pets.csv",
        "predict model.json pets.csv --out pets.csv",
        "predict model.json pets.csv --out model.json",
        "predict model.json pets.csv --out link.csv",
    ],
)
def test_output_cannot_overwrite_input(run, model, command):
    Path("link.csv").symlink_to("pets.csv")
    original_files = read_working_directory()
    assert "replace an input" in run(command).error_message
    assert read_working_directory() == original_files
