import json
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics

import foldwise as fw
from foldwise import InputError
from foldwise._data import table
from foldwise._data.files import parquet
from foldwise._scoring import totals
from tests.pinned.test_pinned import to_approximate


def make_log(rows, seed=0, classes=4):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    old, new = (np.where(rng.random(rows) < p, rng.integers(classes, size=rows), y) for p in (0.3, 0.2))
    country, user = rng.choice(["DE", "FR", "US"], rows), rng.integers(60, size=rows)
    return pd.DataFrame({"y": y, "old": old, "new": new, "country": country, "user": user})


def scored(data, **options):
    return fw.score("y", ["old", "new"], data=data, **{"by": "country", **options})


def assert_same(a, b):
    assert a.to_dict() == to_approximate(b.to_dict())


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(table, "PART_ROWS", 1500)
    monkeypatch.setattr(parquet, "PART_ROWS", 1500)
    monkeypatch.setattr(totals, "_LEAST_PENDING", 50)


@pytest.mark.parametrize(("rows", "classes"), [(50, 3), (5000, 4), (30_000, 1500)])
def test_agrees_with_scikit_learn(rows, classes):
    log = make_log(rows, classes=classes)
    result = fw.score(log.y, log.old)
    assert (result.n, result.error) == (rows, (log.y != log.old).mean())
    assert (result.confusion == metrics.confusion_matrix(log.y, log.old)).all()
    precision, recall, _, n = metrics.precision_recall_fscore_support(log.y, log.old, zero_division=np.nan)
    found = pd.DataFrame(result.per_class)
    np.testing.assert_allclose(found[["precision", "recall", "n"]].T, [precision, recall, n])
    wrong = int((log.y != log.old).sum())
    assert result.interval(0.9, "jeffreys").high == pytest.approx(fw.interval(wrong, rows, 0.9, "jeffreys").high)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64", "float32", "float64"])
@pytest.mark.parametrize("late", [0, 4, 100])
def test_a_label_that_first_appears_late(dtype, late):
    truth = (1 + np.arange(3000) % 3).astype(dtype)
    predicted = truth[::-1].copy()
    predicted[-1] = late
    result = fw.score(truth, predicted[:])
    assert (result.confusion == metrics.confusion_matrix(truth, predicted)).all()


@pytest.mark.parametrize("labels", [[-5, 7], [2**62, 2**62 + 1], [-(2**63), 2**63 - 1], ["b", "a"]])
def test_any_labels(labels):
    truth, predicted = np.array(labels)[np.random.default_rng(0).integers(2, size=(2, 2000))]
    result, pairs = fw.score(truth, predicted), Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    assert result.classes.tolist() == sorted(labels)
    assert result.confusion.tolist() == [[pairs[a, b] for b in sorted(labels)] for a in sorted(labels)]


@pytest.mark.parametrize("predicted", [[1, 0, 0], [1.0, 0.0, 0.0], ["1.0", "0", "0"], ["TRUE", "false", "False"]])
def test_labels_match_across_types(predicted):
    assert fw.score([True, False, True], predicted).confusion.tolist() == [[1, 0], [1, 1]]


def test_segments_are_worst_first():
    log = make_log(4000)
    log.loc[:99, "country"] = None
    rows = scored(log).segments
    assert [row["error"] for row in rows[::2]] == sorted((row["error"] for row in rows[::2]), reverse=True)
    assert len(rows) == 8
    for row in rows:
        part = log[log.country.isna() if row["segment"] is None else log.country == row["segment"]]
        expected = fw.interval((part.y != part[row["model"]]).sum(), len(part))
        assert (row["n"], row["low"], row["high"]) == pytest.approx((len(part), expected.low, expected.high))


def test_a_segment_is_scored_like_its_rows_alone():
    log = make_log(3000)
    for loss in ("zero-one", "squared"):
        row = scored(log, groups="user", loss=loss).segments[1]
        alone = scored(log[log.country == row["segment"]], groups="user", loss=loss).interval(model="new")
        assert (row["low"], row["high"]) == pytest.approx((alone.low, alone.high))


def test_pairs():
    first, second = np.zeros((2, 161), int)
    first[:6], second[6:22] = 1, 1
    (pair,) = fw.score(np.zeros(161, int), {"a": first, "b": second}).pairs
    assert (pair["low"], pair["high"], pair["p_value"]) == pytest.approx((-0.1240, -0.0054, 0.0330), abs=5e-5)
    assert pair["verdict"] == "better"
    (same,) = fw.score(np.zeros(161, int), {"a": first, "b": first}, margin=0.05).pairs
    assert (same["difference"], same["p_value"], same["verdict"]) == (0, 1, "equivalent")


def test_squared_error():
    truth, a, b = np.random.default_rng(0).normal(size=(3, 500)) + 1e9
    result = fw.score(truth, {"a": a, "b": b}, loss="squared")
    losses = (a - truth) ** 2, (b - truth) ** 2
    interval = result.interval(method="t")
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(losses[0], 0).confidence_interval())
    assert result.pairs[0]["p_value"] == pytest.approx(stats.ttest_rel(*losses).pvalue)
    assert (result.confusion, result.accuracy, result.per_class) == (None, None, [])


@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_missing_values(copies, gap):
    truth, models = [1, 0, 1, gap] * copies, {"a": [1, gap, 0, gap] * copies, "b": [1, 1, 1, 1] * copies}
    with pytest.raises(InputError, match=r"no prediction in 'a'.*drop.*wrong"):
        fw.score(truth, models)
    wrong, dropped = (fw.score(truth, models, missing=meaning) for meaning in ("wrong", "drop"))
    assert [(row["n"], row["error"]) for row in wrong.models] == [(3 * copies, 2 / 3), (3 * copies, 1 / 3)]
    assert [(row["n"], row["error"]) for row in dropped.models] == [(2 * copies, 0.5), (2 * copies, 0)]
    assert wrong.classes.tolist() == [0, 1, None]
    assert wrong.confusion.sum() == wrong.n
    assert [row["recall"] for row in wrong.per_class] == [0, 0.5]
    assert (dropped.to_dict()["unlabelled"], dropped.to_dict()["unanswered"]) == (copies, copies)
    assert "no true value" in dropped.warnings[0]


def test_grouped_intervals_cover():
    """Users differ in their rows and in their error, whose mean is 0.2, and in which model suits them."""
    rng, trials, covered = np.random.default_rng(0), 1000, Counter()
    for _ in range(trials):
        user = np.repeat(np.arange(100), rng.integers(1, 40, 100))
        a, b = (rng.random(len(user)) < rng.beta(0.5, 2, 100)[user] for _ in "ab")
        result = fw.score(np.zeros(len(user), bool), {"a": a, "b": b}, groups=user)
        interval, plain, (pair,) = result.interval(), fw.interval(a.sum(), len(a)), result.pairs
        covered.update(grouped=interval.low <= 0.2 <= interval.high, plain=plain.low <= 0.2 <= plain.high)
        covered.update(pair=pair["low"] <= 0 <= pair["high"])
    assert 0.93 <= covered["grouped"] / trials <= 0.97
    assert 0.93 <= covered["pair"] / trials <= 0.97
    assert covered["plain"] / trials < 0.6


def test_groups_are_told_apart_by_spelling():
    def groups(*lists):
        return sum(fw.score([0] * len(keys), [0] * len(keys), groups=keys) for keys in lists).groups

    assert groups([7, -3, 0], [7.0, 0.5, -0.0], ["7", "-3", "0.5", "0"]) == 4
    assert groups(["7", "007", "", "-", "ab", "ba", "é"], [2**62, 2**62 + 1], [str(2**62)]) == 9
    assert groups([f"user {i}" for i in range(50_000)]) == 50_000
    assert "2 rows with no group" in fw.score([0] * 3, [0] * 3, groups=["a", None, None]).warnings[0]


@pytest.mark.parametrize("options", [{}, {"groups": "user"}, {"groups": "user", "loss": "squared"}])
def test_containers_files_and_sums_agree(tmp_path, small_parts, options):
    log = make_log(6000).sort_values("y", kind="stable")
    whole = scored(log, **options)
    for frame in (pl.from_pandas(log), pl.from_pandas(log).lazy(), pa.table(log), log.to_dict("list")):
        assert_same(scored(frame, **options), whole)
    shards = log[:100], log[100:1000], log[1000:], log[:0]
    shards[0].to_csv(tmp_path / "a.csv", index=False)
    shards[1].astype({"y": float}).rename(columns=str.upper).iloc[:, ::-1].to_csv(
        tmp_path / "b.csv", sep=";", index=False
    )
    shards[2].astype({"user": str}).to_parquet(tmp_path / "c.parquet", row_group_size=1100)
    shards[3].to_parquet(tmp_path / "d.parquet")
    for data in (tmp_path, tmp_path / "*.*", sorted(tmp_path.iterdir())):
        assert_same(scored(data, **options), whole)
    assert_same(sum(pickle.loads(pickle.dumps(scored(s, **options))) for s in shards[:3]), whole)
    assert scored(tmp_path, n_jobs=1, **options).to_dict() == scored(tmp_path, n_jobs=2, **options).to_dict()


def test_spelling_in_a_csv_file(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("y,p,zip\n01,01,007\n02,other,7\n02,02,NA\n")
    result = fw.score("first", 2, data=fw.File(path, keep="NA"), by="ZIP")
    assert [(row["segment"], row["error"]) for row in result.segments] == [("7", 1), ("007", 0), ("NA", 0)]
    assert "log.csv (CSV, comma-separated" in repr(result)
    with pytest.raises(InputError, match="given twice"):
        fw.score("y", "p", data=[path, tmp_path / "*.csv"])
    with pytest.raises(InputError, match=r"log\.csv: There is no column 'q'"):
        fw.score("y", "q", data=path)
    with pytest.raises(InputError, match="matches"):
        fw.score("y", "p", data=tmp_path / "*.parquet")


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        ([0, 1], [0], {}, "y_true has 2 rows but y_pred has 1"),
        ([], [], {}, "no rows"),
        ([None], [1], {}, "No row has both"),
        ([0, 1], [0.2, 0.9], {}, "0.2.*probabilities"),
        ([0, 1], [[0.2, 0.8], [0.9, 0.1]], {}, "one value a row"),
        (["no", "yes"], [0, 1], {}, "coded the same way"),
        (["<=50K", ">50K"], ["<=50K.", ">50K."], {"guess": False}, "'<=50K.'.*'<=50K'"),
        (["a", "b"], ["a", "b"], {"loss": "squared"}, "must hold numbers"),
        ([1, 2], [1, np.inf], {"loss": "squared"}, "infinite"),
        ([1], [1], {"loss": "squared", "missing": "wrong"}, "drop"),
        ([1], [1], {"missing": "skip"}, "wrong, drop"),
        ([1], [1], {"level": 95}, "0.95"),
        ([1], [1], {"by": "country"}, "needs data"),
        ("y", ["p", "p"], {"data": {"y": [1], "p": [1]}}, "twice"),
        ("y", "p", {"data": np.zeros((2, 2))}, "must be a frame"),
        (np.arange(6000), np.arange(6000), {}, "5,000 classes"),
    ],
)
def test_refusals(truth, predicted, options, message):
    with pytest.raises(InputError, match=message):
        fw.score(truth, predicted, **options)


def test_too_many_segments(monkeypatch):
    monkeypatch.setattr("foldwise._data.segments.MAX_SEGMENTS", 2)
    with pytest.raises(InputError, match="more than 2 segments"):
        fw.score([0] * 3, [0] * 3, by=[1, 2, 3])


def test_only_like_scores_add():
    with pytest.raises(InputError, match="same options"):
        fw.score([0], [0]) + fw.score([0], [0], by=["a"])


@pytest.mark.parametrize("options", [{}, {"by": np.arange(100) % 40}, {"groups": [1] * 100}, {"loss": "squared"}])
@pytest.mark.parametrize("models", [1, 2])
def test_results_print_serialise_and_plot(options, models):
    log = make_log(100, classes=25)
    result = fw.score(log.y, log[["old", "new"][:models]], **options)
    assert "Scored 100 rows" in repr(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["n"] == 100
    ax = Figure().subplots()
    assert result.plot(ax) is ax
    assert any(own.has_data() for ax in [ax] for own in [ax, *ax.child_axes])


def test_users_text_stays_text():
    name = "<b>$x$\x1b[2J"
    result = fw.score([name, "a"], [name, "a"], by=[name, None])
    assert "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()
    labels = [label.get_text() for label in result.plot(Figure().subplots()).get_yticklabels()]
    assert labels == [r"<b>\$x\$\x1b[2J (1)", "(missing) (1)"]


def test_crossed_segments_are_the_same_in_files_of_any_format(tmp_path):
    table = pd.DataFrame({"y": [0, 1, 1], "new": [0, 1, 0], "shop": [7, 7, 8], "till": ["a", "a", None]})
    files = [tmp_path / name for name in ("whole.csv", "decimal.csv", "typed.parquet")]
    table.to_csv(files[0], index=False)
    table.astype({"shop": float}).to_csv(files[1], index=False)
    table.to_parquet(files[2])
    call = {"y_true": "y", "y_pred": "new", "by": ["shop", "till"]}
    for result in fw.score(**call, data=files), sum(fw.score(**call, data=file) for file in files):
        found = [(row["segment"], row["n"], row["error"]) for row in result.segments]
        assert found == [(("8", None), 3, 1), (("7", "a"), 6, 0)]
