import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

import foldwise as fw
from benchmarks import false_alarms
from foldwise._data.files.csv import CsvTable
from foldwise._inference.paired import tango
from tests.comparison.helpers import ThresholdRule, make_binary_table

FAST_CV = fw.KFold(5, 2)
RULES = {"a": ThresholdRule(0), "b": ThresholdRule(1)}
UNDECIDED = "not enough data to tell"


def compute_interval_width(pair):
    return pair["high"] - pair["low"]


def compute_split_differences(comparison):
    """Return the first model's error rate minus the second's, for each split."""
    first, second = comparison.evaluations.values()
    return (first.split_errors - second.split_errors) / first.split_sizes


def test_evaluations_match_evaluate():
    X, y = make_binary_table()
    models = {"bayes": fw.NaiveBayes(), "tree": ExtraTreeClassifier()}
    comparison = fw.compare(X, y, models, cv=FAST_CV, rng=3)
    for name, model in models.items():
        assert comparison.evaluations[name].to_dict() == fw.evaluate(X, y, model=model, cv=FAST_CV, rng=3).to_dict()
    bayes, tree = comparison.evaluations.values()
    assert comparison.pairs[0]["difference"] == pytest.approx(bayes.error - tree.error)
    unpickled = pickle.loads(pickle.dumps(comparison))
    assert unpickled.to_dict() == json.loads(json.dumps(comparison.to_dict(), allow_nan=False))


def test_stateful_splitter_gives_all_models_the_same_splits():
    cv = model_selection.ShuffleSplit(4, random_state=np.random.RandomState(0))
    assert fw.compare(*make_binary_table(), [GaussianNB(), GaussianNB()], cv=cv).pairs[0]["difference"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"cv": FAST_CV},
        {"cv": fw.HoldOut()},
        {"cv": fw.Subsampling(5)},
        {"cv": fw.PairedSubsampling(3, 2)},
        {"cv": model_selection.TimeSeriesSplit(3)},
        {"cv": fw.LeaveOneOut(), "groups": np.arange(120) // 20},
        {"method": "5x2cv"},
        {"test": make_binary_table(seed=1)},
    ],
)
def test_identical_models_do_not_differ(options):
    (pair,) = fw.compare(*make_binary_table(), [ExtraTreeClassifier(), ExtraTreeClassifier()], **options).pairs
    assert (pair["difference"], pair["p_value"], pair["verdict"]) == (0, 1, UNDECIDED)
    assert pair["method"] == "5x2cv" or pair["low"] < 0 < pair["high"]


# With the last two seeds, the splits' models vary more than sampling noise explains.
@pytest.mark.parametrize("seed", [0, 35, 144])
def test_identical_predictions_give_tango_interval(seed):
    (pair,) = fw.compare(*make_binary_table(54), ["bayes", "bayes"], margin=0.07, rng=seed).pairs
    assert (pair["low"], pair["high"]) == pytest.approx((-0.0664, 0.0664), abs=5e-5)
    assert (pair["second"], pair["verdict"]) == ("bayes 2", "equivalent")


def test_rounding_error_does_not_separate_regressors():
    X, y = make_binary_table()
    models = [Ridge(), make_pipeline(StandardScaler(with_std=False), Ridge())]
    (pair,) = fw.compare(X, X[:, 0] + y, models, cv=FAST_CV).pairs
    assert (pair["difference"], pair["p_value"]) == (0, 1)


@pytest.mark.parametrize(
    ("method", "expected_p_value", "expected_high"),
    [(None, 0.033006, -0.0054), ("mcnemar-exact", 0.052479, 0), ("mcnemar-mid-p", 0.034690, -0.0054)],
)
def test_mcnemar_matches_published_values(method, expected_p_value, expected_high):
    X_test = np.zeros((161, 4))
    y_test = np.zeros(161, int)
    X_test[:6, 0] = 1  # only the first rule is wrong
    X_test[6:22, 1] = 1  # only the second rule is wrong
    (pair,) = fw.compare(*make_binary_table(), RULES, test=(X_test, y_test), method=method).pairs
    assert pair["p_value"] == pytest.approx(expected_p_value, abs=1e-6)
    assert (pair["low"], pair["high"]) == pytest.approx((-0.1240, expected_high), abs=5e-5)


@pytest.mark.parametrize("groups", [None, np.arange(120) // 4])
def test_holdout_and_test_set_match_score(groups):
    X, y = make_binary_table()
    on_holdout = fw.compare(X, y, RULES, cv=fw.HoldOut(), groups=groups, rng=0)
    ((_, test_rows),) = on_holdout.evaluations["a"].splits()
    predictions = {name: rule.predict(X[test_rows]) for name, rule in RULES.items()}
    test_groups = None if groups is None else groups[test_rows]
    expected = fw.score(y[test_rows], predictions, groups=test_groups).pairs[0]
    assert on_holdout.pairs[0] == pytest.approx(expected)
    on_test_set = fw.compare(X, y, RULES, test=(X[test_rows], y[test_rows]), groups=test_groups, duplicates="ignore")
    assert on_test_set.pairs[0] == pytest.approx(expected)


def test_regressors_on_test_set_use_paired_t():
    X, _ = make_binary_table()
    X_test, _ = make_binary_table(seed=1)
    y = X[:, 0] ** 2
    y_test = X_test[:, 0] ** 2
    (pair,) = fw.compare(X, y, {"ridge": Ridge(), "mean": "majority"}, test=(X_test, y_test)).pairs
    expected = stats.ttest_rel((Ridge().fit(X, y).predict(X_test) - y_test) ** 2, (y.mean() - y_test) ** 2)
    assert pair["p_value"] == pytest.approx(expected.pvalue)
    assert (pair["low"], pair["high"]) == pytest.approx(tuple(expected.confidence_interval()))


def test_stable_models_match_published_corrected_t():
    comparison = fw.compare(*make_binary_table(400), RULES, cv=fw.Subsampling(40, stratify=False), rng=0)
    differences = compute_split_differences(comparison)
    standard_error = differences.std(ddof=1) * np.sqrt(1 / 40 + 133 / 267)  # 133 test rows and 267 training rows
    expected = stats.t.interval(0.95, 39, differences.mean(), standard_error)
    assert (comparison.pairs[0]["low"], comparison.pairs[0]["high"]) == pytest.approx(expected, abs=0.002)


def test_5x2cv_matches_alpaydin_f_test():
    comparison = fw.compare(*make_binary_table(), ["bayes", "tree"], method="5x2cv", rng=0)
    differences = compute_split_differences(comparison).reshape(5, 2)
    f_statistic = (differences**2).sum() / (2 * differences.var(axis=1, ddof=1).sum())
    assert comparison.pairs[0]["p_value"] == pytest.approx(stats.f.sf(f_statistic, 10, 5))
    assert comparison.to_dict()["pairs"][0]["low"] is None


@pytest.mark.parametrize(("method", "cv"), [(None, fw.KFold(4, 2)), ("5x2cv", None)])
def test_stratified_folds_include_variance_of_class_fractions(method, cv):
    X, _ = make_binary_table(100)
    y = (np.arange(100) < 56).astype(int)
    models = [DummyClassifier(strategy="constant", constant=label) for label in (0, 1)]
    assert fw.compare(X, y, models, cv=cv, method=method).pairs[0]["p_value"] > 0.2


def test_grouped_duplicates_do_not_narrow_interval():
    X, y = make_binary_table(40)
    X = np.repeat(X, 10, axis=0)
    y = np.repeat(y, 10)
    options = {"cv": FAST_CV, "duplicates": "ignore", "rng": 0}
    ungrouped = fw.compare(X, y, RULES, **options).pairs[0]
    grouped = fw.compare(X, y, RULES, groups=np.arange(400) // 10, **options).pairs[0]
    assert compute_interval_width(grouped) > 2.5 * compute_interval_width(ungrouped)


def test_repeating_leave_one_group_out_barely_narrows_interval():
    X, y = make_binary_table(160)
    groups = np.arange(160) // 20
    single = fw.compare(X, y, RULES, cv=fw.KFold(8, 1), groups=groups).pairs[0]
    repeated = fw.compare(X, y, RULES, cv=fw.KFold(8, 10), groups=groups).pairs[0]
    assert compute_interval_width(repeated) > 0.8 * compute_interval_width(single)


def derive_verdict(low, high, margin):
    if -margin < low and high < margin:
        return "equivalent"
    if high < 0:
        return "better"
    if low > 0:
        return "worse"
    return UNDECIDED


@pytest.mark.parametrize("seed", range(12))
def test_interval_p_value_and_verdict_agree(seed):
    X, y = make_binary_table(30 + 20 * seed, shift=0.3 * (seed % 5), seed=seed)
    level = (0.8, 0.95)[seed % 2]
    cv = (FAST_CV, fw.HoldOut(), fw.Subsampling(8))[seed % 3]
    margin = 0.12
    models = {"bayes": None, "textbook": GaussianNB(), "rule": ThresholdRule(0), "other": ThresholdRule(1)}
    for pair in fw.compare(X, y, models, cv=cv, level=level, margin=margin, rng=seed).pairs:
        assert pair["low"] <= pair["difference"] <= pair["high"]
        assert (pair["p_value"] < 1 - level) == (not pair["low"] <= 0 <= pair["high"])
        assert pair["verdict"] == derive_verdict(pair["low"], pair["high"], margin)
        assert compute_interval_width(pair) >= 2 * tango(0, 0, len(y), level)[1]


@pytest.mark.parametrize("error_count", [9, 14, 40])
def test_interval_touches_zero_when_alpha_equals_p_value(error_count):
    X, y = make_binary_table(200, shift=40)
    X[:, :2] -= 20  # both rules are now perfect
    X[:error_count, 0] *= -1
    p_value = fw.compare(X, y, RULES, cv=FAST_CV, rng=0).pairs[0]["p_value"]
    pair = fw.compare(X, y, RULES, cv=FAST_CV, rng=0, level=1 - 1.001 * p_value).pairs[0]
    assert 0 < pair["low"] < 1e-4


def test_bonferroni_correction_widens_interval_and_scales_p_value():
    X, y = make_binary_table(shift=2)
    only_pair = fw.compare(X, y, {"bayes": None, "a": RULES["a"]}, cv=FAST_CV, rng=0).pairs[0]
    first_of_three = fw.compare(X, y, {"bayes": None, **RULES}, cv=FAST_CV, rng=0).pairs[0]
    assert first_of_three["p_value"] == pytest.approx(3 * only_pair["p_value"])
    assert first_of_three["low"] < only_pair["low"]


def test_simulation_matches_compare():
    X, y = make_binary_table(60, shift=0.3)
    models = {
        name: make_pipeline(make_column_transformer(("passthrough", columns)), fw.NaiveBayes())
        for name, columns in {"first": [0, 1], "second": [2, 3]}.items()
    }
    simulated_pair = false_alarms.compare_tables([X[:, :2], X[:, 2:]], y, seed=5)[0]
    assert fw.compare(X, y, models, rng=5).pairs[0] == pytest.approx(simulated_pair)


def test_default_test_controls_false_positives_and_keeps_power():
    rng = np.random.default_rng(0)
    null_case = false_alarms.SCENARIOS["Equal: nearly useless, 12 levels"]
    default_rate, published_rate, uncorrected_rate = false_alarms.measure_rejection_rates(null_case, 50, 400, rng)
    assert default_rate < 0.06 < 0.1 < published_rate < 0.5 < uncorrected_rate
    power = false_alarms.measure_rejection_rates(false_alarms.SCENARIOS["Different: shifts 1 and 0.5"], 200, 300, rng)[
        0
    ]
    assert power > 0.78


# A hold-out tests a third of the rows.
@pytest.mark.parametrize(("cv", "rows_per_test_row"), [(None, 1), (fw.HoldOut(), 3)])
def test_rows_needed_gives_target_power(cv, rows_per_test_row):
    def compare_rules(row_count, seed):
        X, y = make_binary_table(row_count, seed=seed)
        X[:, 0] += np.where(y, 0.2, -0.2)  # makes the first rule better
        return fw.compare(X, y, RULES, cv=cv, rng=0).pairs[0]

    population_pair = compare_rules(200_000, seed=0)
    assert (population_pair["verdict"], population_pair["rows_needed"]) == ("better", None)
    sample_pairs = [compare_rules(300, seed) for seed in range(20)]
    typical_pair = min(sample_pairs, key=lambda pair: abs(pair["difference"] - population_pair["difference"]))
    row_count = typical_pair["rows_needed"] * rows_per_test_row
    power = np.mean([compare_rules(row_count, seed)["verdict"] == "better" for seed in range(40)])
    assert 0.65 < power < 0.97


def test_identical_models_have_no_rows_needed():
    comparison = fw.compare(*make_binary_table(), ["bayes", "bayes"], rng=0)
    assert comparison.pairs[0]["rows_needed"] is None
    assert "would" not in str(comparison)


def test_files_are_read_once(tmp_path, monkeypatch):
    for name, seed in ("train", 0), ("test", 1):
        X, y = make_binary_table(seed=seed)
        pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv(tmp_path / f"{name}.csv", index=False)
    read_names = []
    original_read = CsvTable.read

    def record_read(table, *arguments):
        read_names.append(table.name)
        return original_read(table, *arguments)

    monkeypatch.setattr(CsvTable, "read", record_read)
    comparison = fw.compare(tmp_path / "train.csv", "label", ["bayes", "tree", "knn"], test=tmp_path / "test.csv")
    assert read_names == ["train.csv", "test.csv"]
    expected = fw.evaluate(*make_binary_table(), test=make_binary_table(seed=1))
    assert comparison.evaluations["bayes"].error == expected.error


def test_against_corrects_only_for_its_pairs():
    X, y = make_binary_table()
    models = ["bayes", "majority", "knn"]
    all_pairs = fw.compare(X, y, models, cv=FAST_CV, rng=0).pairs
    against_pairs = fw.compare(X, y, models, cv=FAST_CV, against="majority", rng=0).pairs
    assert [(pair["first"], pair["second"]) for pair in against_pairs] == [("bayes", "majority"), ("knn", "majority")]
    assert against_pairs[0]["p_value"] == pytest.approx(all_pairs[0]["p_value"] * 2 / 3)
    assert all_pairs[0]["low"] < against_pairs[0]["low"] < against_pairs[0]["high"] < all_pairs[0]["high"]
    with pytest.raises(fw.InputError, match="bayes, majority, knn"):
        fw.compare(X, y, models, against="tree")


def test_unlabeled_rows_are_dropped_for_all_models():
    X, y = make_binary_table()
    y = np.where(np.arange(120) % 9, y, np.nan)
    comparison = fw.compare(X, y, ["bayes", "majority"], test=(X, y), duplicates="ignore")
    assert comparison.pairs[0]["verdict"] == "better"
    assert comparison.warnings == (
        "Left out: 14 rows with no label.",
        "Left out of the test set: 14 rows with no label.",
    )


def test_model_names_are_escaped():
    names = ["=cmd()", "<b>|*x*[a](b)$y$\x1b[2J\n# z"]
    comparison = fw.compare(*make_binary_table(), dict.fromkeys(names), cv=FAST_CV)
    assert comparison.to_csv().splitlines()[1].startswith("'=cmd(),")
    assert r"| &lt;b&gt;\|\*x\*\[a\](b)\$y\$\\x1b\[2J\\n\# z |" in comparison.to_markdown()
    assert "\x1b" not in repr(comparison)
    assert "<b>" not in comparison._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["bayes"]}, "2 or more models"),
        ({"models": "bayes,tree"}, "a dict from name to model"),
        ({"models": ["bayes", "svm"]}, "Unknown model 'svm'"),
        ({"models": [GaussianNB(), Ridge()]}, "only classifiers or"),
        ({"cv": fw.Bootstrap()}, "use `KFold"),
        ({"cv": fw.NestedCV()}, "use `KFold"),
        ({"cv": fw.LeaveOneOut()}, "use `KFold"),
        ({"cv": 3, "test": make_binary_table()}, "give one of them"),
        ({"method": "mcnemar"}, "use corrected-t"),
        ({"method": "corrected-t", "cv": fw.HoldOut()}, "use mcnemar"),
        ({"method": "5x2cv", "cv": 10}, "repeats=5"),
        ({"method": "5x2cv", "margin": 0.1}, "no interval"),
        ({"margin": 5}, "such as 0.01"),
        ({"level": 95}, "0.95"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.compare(*make_binary_table(), **options)


def test_exception_names_failing_model():
    with pytest.raises(IndexError, match="the model 'broken'"):
        fw.compare(*make_binary_table(), {"bayes": None, "broken": ThresholdRule(9)})
