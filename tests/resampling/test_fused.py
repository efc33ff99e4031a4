"""The fused loop must give the same errors as a refit, on every split."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._learners.base import Learner
from foldwise._learners.task import LearningTask
from foldwise._metrics.pointwise import ERROR_RATE
from foldwise._metrics.sums import LossSums
from foldwise._models import make_learner
from foldwise._naive_bayes.fused import error_rate, fold_sums
from foldwise._naive_bayes.fused.split_lanes import SplitLanes
from tests import naive
from tests.tables import BASIC_KINDS, make_gaussian_table, make_mixed_table

DENSE_KINDS = ("gaussian", "categorical")
SPARSE_KINDS = ("multinomial", "bernoulli")

REPEATED_KFOLD = fw.KFold(5, repeats=5)
SUBSAMPLING = fw.Subsampling(14, stratify=False)
LEAVE_ONE_OUT = fw.LeaveOneOut()
BOOTSTRAP = fw.Bootstrap(4)
PAIRED_SUBSAMPLING = fw.PairedSubsampling(3, pairs=2, test=0.2)
SPLITTERS = [
    REPEATED_KFOLD,
    fw.KFold(3, repeats=1, stratify=False),
    fw.HoldOut(),
    SUBSAMPLING,
    fw.Subsampling(6, test=0.9),
    LEAVE_ONE_OUT,
    BOOTSTRAP,
    fw.NestedCV(3, repeats=2),
    PAIRED_SUBSAMPLING,
]
# Their test sets are small enough for `split_lanes`.
LANE_SPLITTERS = [fw.KFold(10, 7), fw.KFold(7, 3, stratify=False), fw.Subsampling(45, 0.2), LEAVE_ONE_OUT]


@pytest.fixture
def scored_row_counts(monkeypatch):
    """Record the number of test rows that screening did not skip, for each run of the fused loop."""
    recorded = []
    compute_totals = error_rate.compute_totals

    def record_and_compute_totals(labels, class_sizes, full_predictions, counts, row_errors, out):
        recorded.append(counts.scored_row_count[0])
        compute_totals(labels, class_sizes, full_predictions, counts, row_errors, out)

    monkeypatch.setattr(error_rate, "compute_totals", record_and_compute_totals)
    return recorded


@pytest.fixture
def allocated_lanes(monkeypatch):
    """Enable `split_lanes` for any number of splits, and record each `SplitLanes` that is allocated."""
    recorded = []
    allocate_if_faster = SplitLanes.allocate_if_faster

    def allocate_and_record(design, spec, row_count):
        recorded.append(allocate_if_faster(design, spec, row_count))
        return recorded[-1]

    monkeypatch.setattr(error_rate, "_MIN_SPLITS_FOR_LANES", 0)
    monkeypatch.setattr(SplitLanes, "allocate_if_faster", allocate_and_record)
    return recorded


def assert_matches_reference(X, y, kinds, cv, seed=0, **options):
    """Compare each split's error count with that of the slow reference implementation."""
    result = fw.evaluate(X, y, model=fw.NaiveBayes(kinds=kinds, **options), cv=cv, rng=seed)
    dense = X.toarray() if sparse.issparse(X) else X
    column_kinds = [kinds] * X.shape[1] if isinstance(kinds, str) else list(kinds.values())
    assert result.split_errors.tolist() == naive.count_split_errors(dense, y, column_kinds, result.splits(), **options)
    assert result.split_sizes.tolist() == [len(test_rows) for _, test_rows in result.splits()]


def assert_matches_refit(X, y, kinds, cv, groups=None, **options):
    """Compare the fused loop with `Learner.resample`, which fits each split. Return the number of test predictions."""
    learner = make_learner(fw.NaiveBayes(kinds=kinds, **options))
    task = LearningTask.from_data(open_data(X, Roles(y, groups)), ERROR_RATE, 1)
    splits = task.make_splits(cv)
    fused_result = learner.resample(task, splits)
    refit_result = Learner.resample(learner, task, splits)
    np.testing.assert_equal(fused_result.confusion, refit_result.confusion)
    np.testing.assert_equal(fused_result.by_row, refit_result.by_row)

    actual = fused_result.loss_statistics
    expected = refit_result.loss_statistics
    np.testing.assert_equal(actual.outer, expected.outer)
    np.testing.assert_equal(actual.inner, expected.inner)
    np.testing.assert_equal(actual.probes, expected.probes or LossSums([0], [0], [0]))
    np.testing.assert_allclose(actual.rows, expected.rows)
    assert actual.train_size == pytest.approx(expected.train_size)
    assert actual.groups == pytest.approx(expected.groups)
    assert actual.design_effect == pytest.approx(expected.design_effect)
    if cv != fw.HoldOut():  # there, the refit path does not fit all rows
        assert actual.training_error == pytest.approx(expected.training_error)
        assert actual.no_information == pytest.approx(expected.no_information)
    return fused_result.confusion.sum()


# Each of these modifies a table in place, so that subtracting some rows is numerically or structurally hard.


def add_huge_offset(X, y):
    X[:, :3] += 1e9


def add_outliers(X, y):
    X[7, 0] = 1e12
    X[0, 1] = -1e12


def keep_one_non_zero_value(X, y):
    X[:, 1] = 0
    X[11, 1] = 3.3


def keep_one_observed_row(X, y):
    X[np.arange(len(X)) != 5, 2:4] = np.nan


def make_constant_within_classes(X, y):
    X[:, 0] = y * 0.1
    X[3, 0] = 0.15


def add_rare_category_and_class(X, y):
    X[4, 3] = 99
    y[9] = 3


EDGE_CASES = [
    add_huge_offset,
    add_outliers,
    keep_one_non_zero_value,
    keep_one_observed_row,
    make_constant_within_classes,
    add_rare_category_and_class,
]


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
@pytest.mark.parametrize("kinds", [DENSE_KINDS * 3, BASIC_KINDS * 3], ids=["dense", "all kinds"])
def test_splitters_with_missing_values(cv, kinds):
    X, y, kinds = make_mixed_table(0, kinds=kinds)
    assert_matches_reference(X, y, kinds, cv)
    assert_matches_refit(X, y, kinds, cv)


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_splitters_with_groups(cv):
    X, y, kinds = make_mixed_table(1, row_count=90)
    assert_matches_refit(X, y, kinds, cv, groups=np.random.default_rng(0).integers(25, size=90))


@pytest.mark.parametrize("seed", range(40))
def test_random_tables(seed):
    rng = np.random.default_rng(seed)
    kinds = tuple(rng.choice(DENSE_KINDS, rng.integers(1, 20)).tolist())
    if seed % 4 == 0:
        kinds += SPARSE_KINDS * 2
    class_count = int(rng.choice([2, 3, 9, 17]))
    category_count = int(rng.choice([2, 5, 60]))
    row_count = int(rng.integers(35, 80))
    missing_fraction = rng.choice([0, 0.05, 0.6])
    X, y, kinds = make_mixed_table(seed, row_count, kinds, class_count, missing_fraction, category_count)
    options = [{}, {"alpha": 0.3, "variance_prior": 0}, {"priors": rng.dirichlet(np.ones(class_count))}][seed % 3]
    assert_matches_reference(X, y, kinds, SPLITTERS[seed % len(SPLITTERS)], seed, **options)


@pytest.mark.parametrize("cv", [REPEATED_KFOLD, SUBSAMPLING, LEAVE_ONE_OUT], ids=repr)
@pytest.mark.parametrize("options", [{}, {"alpha": 0, "variance_prior": 0}], ids=["default", "unsmoothed"])
@pytest.mark.parametrize("apply_edge_case", EDGE_CASES)
def test_edge_cases(apply_edge_case, options, cv):
    X, y, kinds = make_mixed_table(2, row_count=45)
    apply_edge_case(X, y)
    assert_matches_reference(X, y, kinds, cv, **options)


def test_thousand_columns():
    X, y = make_gaussian_table(3, row_count=30, column_count=1000)
    X = (X + np.random.default_rng(0).normal(size=X.shape) * 12) * 1e-5
    assert_matches_reference(X, y, "gaussian", fw.KFold(2, repeats=4))


@pytest.mark.parametrize("cv", [REPEATED_KFOLD, LEAVE_ONE_OUT, BOOTSTRAP, PAIRED_SUBSAMPLING], ids=repr)
@pytest.mark.parametrize(("kind", "alpha"), [("multinomial", 1), ("multinomial", 0), ("bernoulli", 0.5)])
def test_sparse_input(kind, alpha, cv):
    X, y, _ = make_mixed_table(4, 40, ("multinomial",) * 21, missing_fraction=0.02)
    X *= np.random.default_rng(0).random(X.shape) * (np.random.default_rng(1).random(X.shape) < 0.4)
    assert_matches_reference(sparse.csr_array(X), y, kind, cv, alpha=alpha)


def test_external_splits_mix_complements_and_subsets():
    X, y, kinds = make_mixed_table(5, kinds=BASIC_KINDS * 2)
    rows = np.random.default_rng(0).permutation(60)
    splits = [
        (rows[10:], rows[:10]),
        (rows[:30], rows[40:]),
        (rows[:50], rows[50:]),
        (np.tile(rows[:35], 2), rows[35:]),
    ]
    assert_matches_reference(X, y, kinds, splits)


def test_bitset_counters_do_not_overflow():
    X, y, kinds = make_mixed_table(7, 3000, ("categorical",) * 6, class_count=2, category_count=2)
    X[:, 0] = 1
    assert_matches_refit(X, y, kinds, fw.KFold(2, repeats=2))


@pytest.mark.parametrize("cv", [fw.KFold(repeats=40), fw.Bootstrap(40), LEAVE_ONE_OUT, fw.NestedCV(repeats=4)])
def test_results_do_not_depend_on_n_jobs(cv):
    X, y, kinds = make_mixed_table(6, row_count=40_000)
    serial = fw.evaluate(X, y, model=fw.NaiveBayes(kinds=kinds), cv=cv, rng=0, n_jobs=1)
    threaded = fw.evaluate(X, y, model=fw.NaiveBayes(kinds=kinds), cv=cv, rng=0, n_jobs=2)
    assert threaded.to_dict() == serial.to_dict()
    np.testing.assert_array_equal(threaded.split_errors, serial.split_errors)


@pytest.mark.parametrize("seed", range(12))
def test_screening_matches_refit(seed, scored_row_counts):
    rng = np.random.default_rng(seed)
    kinds = ("gaussian",) * int(rng.choice([0, 1, 4, 70])) + ("categorical",) * (1 + seed % 3)
    class_count = int(rng.choice([2, 4, 11]))
    X, y, kinds = make_mixed_table(
        seed, 6000, kinds, class_count, missing_fraction=seed % 2 / 10, category_count=2 + 3 * seed
    )
    if kinds[0] == "gaussian" and seed % 3 == 0:
        X[:, 0] *= abs(X[:, 0])  # heavy tails
    y[:300] = y.max() + 1
    cv = fw.KFold(10, repeats=6) if seed % 2 else fw.Subsampling(50, 0.1)
    prediction_count = assert_matches_refit(X, y, kinds, cv)
    assert 0 < scored_row_counts[0] < 0.95 * prediction_count


@pytest.mark.parametrize("seed", range(16))
def test_leave_one_out_screening_matches_unscreened(seed, scored_row_counts):
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([60, 400, 3000]))
    column_count = int(rng.choice([1, 5, 30]))
    class_count = int(rng.choice([2, 5]))
    X, y = make_gaussian_table(seed, row_count, column_count, class_count)
    X = X * 0.3 + rng.standard_t(2 if seed % 2 else 30, X.shape)
    y[: seed % 4] = y.max() + 1
    model = [GaussianNB(), fw.NaiveBayes(variance_prior=1), fw.NaiveBayes(variance_prior=50)][seed % 3]
    screened = fw.evaluate(X, y, model=model, cv=LEAVE_ONE_OUT)
    unscreened = fw.evaluate(X, y, model=model, cv=LEAVE_ONE_OUT, groups=np.arange(row_count))  # groups disable it
    np.testing.assert_array_equal(screened.split_errors, unscreened.split_errors)
    np.testing.assert_array_equal(screened.confusion, unscreened.confusion)
    assert scored_row_counts[1] == row_count
    if row_count >= 1000:  # in a smaller table, each row changes the model too much
        assert scored_row_counts[0] < row_count / 2


@pytest.mark.parametrize("seed", range(24))
def test_lanes_match_refit(seed, allocated_lanes):
    rng = np.random.default_rng(seed)
    kinds = ("gaussian",) * int(rng.choice([1, 4, 9, 30]))
    class_count = int(rng.choice([2, 3, 9]))
    row_count = int(rng.integers(35, 150))
    missing_fraction = rng.choice([0, 0.05, 0.6])
    X, y, kinds = make_mixed_table(seed, row_count, kinds, class_count, missing_fraction)
    options = [{}, {"variance_prior": 0}, {"priors": rng.dirichlet(np.ones(len(set(y))))}][seed % 3]
    cv = LANE_SPLITTERS[seed % 4]
    assert_matches_refit(X, y, kinds, cv, **options)
    assert allocated_lanes[0].predicted.any() or cv is LEAVE_ONE_OUT  # where screening may skip every split


@pytest.mark.parametrize("cv", LANE_SPLITTERS, ids=repr)
@pytest.mark.parametrize("apply_edge_case", EDGE_CASES)
def test_lanes_with_edge_cases(apply_edge_case, cv, allocated_lanes):
    X, y, kinds = make_mixed_table(2, 45, ("gaussian",) * 4)
    apply_edge_case(X, y)
    assert_matches_reference(X, y, kinds, cv)
    assert_matches_reference(X, y, kinds, cv, variance_prior=0)
    assert allocated_lanes[0].predicted.any()


def test_each_lane_has_a_separate_variance_floor(allocated_lanes):
    X, y = make_gaussian_table(0, row_count=60, column_count=3)
    X[:, 0] *= 2e4
    X[:4, 0] *= 30
    result = fw.evaluate(X, y, model=GaussianNB(), cv=fw.KFold(10, 8), rng=0)
    expected = [
        np.sum(GaussianNB().fit(X[train], y[train]).predict(X[test]) != y[test]) for train, test in result.splits()
    ]
    assert result.split_errors.tolist() == expected
    assert allocated_lanes[0].predicted.any()


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("apply_edge_case", EDGE_CASES)
def test_fold_sums_with_edge_cases(apply_edge_case, missing_fraction, monkeypatch):
    monkeypatch.setattr(fold_sums, "_MIN_TABLE_SIZE", 0)
    X, y, kinds = make_mixed_table(3, 90, ("gaussian",) * 11 + ("categorical",), missing_fraction=missing_fraction)
    apply_edge_case(X, y)
    assert_matches_reference(X, y, kinds, fw.KFold(5, repeats=3))
    assert_matches_reference(X, y, kinds, KFold(4, shuffle=True, random_state=0))
    assert_matches_refit(X, y, kinds, fw.KFold(5, repeats=3), groups=np.arange(90) // 4)
    # A cost is computed from each split's predictions, and the confusion matrix from the fused counts.
    result = fw.evaluate(X, y, model=fw.NaiveBayes(kinds=kinds), metrics=fw.Cost({(0, 1): 1}))
    assert result.metrics[0]["estimate"] == pytest.approx(result.confusion[0, 1] / result.confusion.sum())
