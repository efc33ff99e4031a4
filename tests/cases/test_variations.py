"""Further inputs of each kind: other containers, spellings and estimators."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import dump_svmlight_file
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import foldwise as fw
from tests.cases.common import TREE, beside, evaluate, kinds, noise, said, saved, signal

DAYS = pd.date_range("2024-01-20 10:00", periods=120)
SERIES = noise().assign(y=np.arange(120) // 5 % 2).set_index(DAYS)


def as_parquet(table, name="table.parquet"):
    table.to_parquet(name)
    return name


@pytest.mark.parametrize(
    "held_as",
    [as_parquet, pa.table, pd.DataFrame.to_period, lambda table: table.set_index(np.zeros(120), append=True)],
    ids=["parquet", "arrow", "periods", "two levels"],
)
def test_an_index_of_dates_is_the_time(held_as):
    assert fw.evaluate(held_as(SERIES), "y").error == fw.evaluate(SERIES, "y", time=DAYS).error


def test_a_streamed_index_of_dates_is_the_time(streamed):
    assert fw.evaluate(as_parquet(SERIES), "y").error == fw.evaluate(SERIES, "y", time=DAYS).error


def test_seconds_from_zero_are_no_row_number_and_a_named_time_is_not_the_last_column():
    path = as_parquet(SERIES.reset_index(drop=True).assign(t=np.arange(120).astype("M8[s]")))
    assert fw.evaluate(path, "y").error == fw.evaluate(path, time="t").error == fw.evaluate(SERIES, "y").error


def test_dates_that_are_nearly_in_order_get_a_warning():
    result = fw.evaluate(beside(SERIES.reset_index(drop=True), day=DAYS.where(np.arange(120) != 7)), "y")
    assert said(result, "time='day'")
    assert not said(result, "identifier")


def test_a_guessed_time_is_given_only_to_a_model_that_needs_it():
    table = beside(SERIES.reset_index(drop=True), day=DAYS)
    for step in np.tanh, lambda X: X.assign(day=X["day"].dt.day_of_week):
        assert fw.evaluate(table, "y", model=make_pipeline(FunctionTransformer(step), TREE)).split_sizes.size == 10
    assert kinds(fw.evaluate(table, "y", model=fw.NaiveBayes(kinds={3: "gaussian"})))["day"] == "gaussian"


def test_test_rows_from_the_past_get_a_warning():
    table = beside(SERIES, day=DAYS)
    assert said(evaluate(table[60:], test=table[:60], time="day"), "60 test rows", "before")
    assert evaluate(table[:60], test=table[60:], time="day").interval().method == "batch-means"


def test_copies_at_other_times_are_not_trained_on():
    result = evaluate(pd.concat([noise()] * 2), model=TREE, time=np.arange(240))
    assert not any({*train % 120} & {*test % 120} for train, test in result.splits())


@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        ("%a %b %d %H:%M:%S %Y", 10),
        ("%d/%b/%Y:%H:%M:%S +0100", 9),
        ("%Y-%m-%d %H:%M:%S EST", 15),
        ("%Y%m%d", 0),
        ("%Y-%b-%d", 0),
        ("%Y%m%dT%H%M%S", 10),
        ("%d. %m. %Y", 0),
        ("%Y年%m月%d日", 0),
    ],
)
def test_dates_as_programs_write_them(spelling, hours):
    found = fw.read(saved(beside(noise(), day=DAYS.strftime(spelling))))["day"].to_pylist()
    assert found == list(DAYS.normalize() + pd.Timedelta(hours=hours))


def test_durations_are_the_same_in_a_frame_and_in_its_file():
    table = beside(signal(), wait=DAYS - DAYS[0])
    model = fw.NaiveBayes().fit(table, "y")
    np.testing.assert_allclose(model.predict_proba(saved(table)), model.predict_proba(table))


@pytest.mark.parametrize("levels", [["5-10-10", "10-10-10"], ["1:10", "1:20"], ["3.1", "3.10"]], ids=str)
def test_a_few_codes_stay_levels(levels):
    table = beside(noise(), code=np.resize(levels, 120))
    assert kinds(evaluate(table))["code"] == kinds(evaluate(saved(table)))["code"] == "categorical"


def test_stray_quotes_around_rows_of_a_new_class():
    rows = "y,p,n\n" + "a,a,ok\n" * 50 + 'a,a,"opens\n' + "b,a,ok\n" * 50 + 'b,a,12"\n' + "c,c,ok\n" * 50
    assert fw.score("y", "p", data=saved(rows)).error == 51 / 152


def test_prose_with_a_comma_on_each_line_is_one_cell():
    assert fw.read(saved("text,y\n" + '"Hello, Ann\nthanks",ham\nBuy now,spam\n' * 3)).num_rows == 6


def test_a_new_file_with_other_negative_values_keeps_its_marker():
    model = fw.NaiveBayes().fit(saved(signal()))
    new = signal(4).assign(heat=[-999, -998, 1, 2])
    np.testing.assert_allclose(model.predict_log_proba(saved(new, "new.csv")), model.predict_log_proba(new))


def test_totals_in_parquet():
    table = noise().drop(columns="y")
    path = as_parquet(pd.concat([table, table.sum().to_frame().T], ignore_index=True))
    assert fw.read(path).num_rows == fw.score("heat", "mass", data=path, loss="squared").n == 120


def test_long_json_identifiers_stay_apart():
    rows = "".join(json.dumps({"user": 2**63 + i, "y": "a", "p": "a"}) + "\n" for i in range(40))
    assert fw.score("y", "p", data=saved(rows, "log.jsonl"), groups="user").groups == 40


def test_svmlight_shards_are_one_sparse_table():
    X, y = sparse.random_array((80, 60), density=0.05, rng=0, format="csr"), np.arange(80) % 2
    saved("", "shards/_SUCCESS")
    for name, rows in ("shards/a.svm", slice(5)), ("shards/b.svm", slice(5, 80)), ("whole.svm", slice(80)):
        dump_svmlight_file(X[rows], y[rows], name, zero_based=False)
    assert evaluate("shards", None).error == evaluate("whole.svm", None).error
    with pytest.raises(fw.InputError, match="from 0 or 1"):
        fw.NaiveBayes().fit(sparse.hstack([X, X]), y).predict("whole.svm")


def test_a_folder_takes_nothing_from_above_it_and_a_blank_shard_changes_no_kind():
    saved(signal(), "seed=3/data/a.csv")
    saved(signal(20, 1).assign(heat="-"), "seed=3/data/b.csv")
    assert kinds(evaluate("seed=3/data")) == dict.fromkeys(["heat", "mass", "size"], "gaussian")


def test_weights_and_scored_labels_must_be_in_the_rows_order():
    table = signal()
    with pytest.raises(fw.InputError, match="different orders"):
        fw.NaiveBayes().fit(table, "y", sample_weight=table.mass[::-1])
    with pytest.raises(fw.InputError, match="different orders"):
        fw.NaiveBayes().fit(table, "y").score(table, table.y[::-1])


def test_numbered_patients_are_named_whatever_their_column_is_called():
    patient = np.arange(800) // 20
    table = beside(noise(800), ward=patient).assign(y=np.random.default_rng(0).integers(2, size=40)[patient])
    assert said(evaluate(table), "groups='ward'")
    assert not said(evaluate(table.assign(y=patient > 19)), "groups=")


def test_a_frozen_model_is_refused_inside_another():
    X, y = noise().drop(columns="y"), noise().y
    with pytest.raises(fw.InputError, match="FrozenEstimator"):
        evaluate(X, y, model=CalibratedClassifierCV(FrozenEstimator(DecisionTreeClassifier().fit(X, y))))


def test_groups_reach_a_splitter_that_scikit_learn_has_no_route_to():
    model = StackingClassifier([("tree", TREE)], cv=GroupKFold(3))
    assert evaluate(signal(), model=model, groups=np.arange(120) // 4).error < 0.4


def test_the_candidates_of_a_search_are_seeded():
    search = GridSearchCV(Pipeline([("m", TREE)]), {"m": [ExtraTreeClassifier()]}, cv=2)
    assert len({evaluate(noise(), model=search).split_errors.tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize("cv", [fw.Bootstrap(5), fw.NestedCV(3, 2)], ids=repr)
def test_the_mean_is_the_baseline_under_a_corrected_estimate(cv):
    result = evaluate(noise().drop(columns="y"), "heat", model=DummyRegressor(), cv=cv)
    assert result.baseline == pytest.approx(result.error)


def test_a_model_reads_compact_dates_in_any_container():
    table = beside(noise(), day=DAYS.strftime("%Y%m%d")).assign(y=np.arange(120) > 50)
    expected = (
        fw.NaiveBayes().fit(table.assign(day=DAYS.normalize()), "y").predict_proba(table.assign(day=DAYS.normalize()))
    )
    for trained, new in product([saved(table), table, table.astype({"day": int})], repeat=2):
        np.testing.assert_allclose(fw.NaiveBayes().fit(trained, "y").predict_proba(new), expected)


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("footer", ["", "Source: the lab,,,\n"], ids=["", "a footer"])
def test_totals_that_skip_a_marker(statistic, footer):
    table = noise(20).set_index("y").assign(mass=lambda t: t.mass.mask(np.arange(20) == 3))
    table.loc["All"] = table.agg(statistic).round(3)
    assert fw.read(saved(table.fillna(-999).to_csv() + footer)).num_rows == 20


def test_a_saved_model_keeps_the_words_for_missing():
    fw.NaiveBayes().fit(fw.File(saved(signal()), missing=[9999])).save("model.json")
    model, new = fw.NaiveBayes.load("model.json"), signal(4)
    expected = model.predict_proba(new.assign(heat=np.nan))
    np.testing.assert_allclose(model.predict_proba(saved(new.assign(heat=9999), "new.csv")), expected)


def test_a_few_training_rows_as_the_test_set_get_a_warning():
    assert said(evaluate(noise(8), test=noise(8)), "are the training rows")


def test_a_shifted_row_that_ends_in_an_empty_cell_is_refused():
    rows = "name,city,y\n" + "Ann,c1,a\nBob,c2,b\n" * 5
    with pytest.raises(fw.InputError, match="Line 12"):
        fw.read(saved(rows + "Smith,John,c1,\n"))
    assert fw.read(saved(rows + "Smith,c1,a,\n")).num_rows == 11


@pytest.mark.parametrize("header", ["t,p,r,y\nC,hPa,1,-\n", "Air,,Soil,\nt,p,r,y\nC,hPa,%,\n"])
def test_headers_of_several_rows(header):
    table = fw.read(saved(header + signal(30).to_csv(index=False, header=False)))
    assert (table.column_names, table.num_rows) == (["t", "p", "r", "y"], 30)


def test_a_headerless_file_with_row_numbers_is_predicted_without_its_label():
    table, new = signal(), signal(9, 1).drop(columns="y")
    model = fw.NaiveBayes().fit(saved(table.to_csv(header=False)))
    expected = fw.NaiveBayes().fit(table, "y").predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(saved(new.to_csv(header=False), "new.csv")), expected)
