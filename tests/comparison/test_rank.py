import json
import math
from itertools import permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import foldwise as fw
from foldwise._inference import friedman

# Demšar 2006, table 6. The value .9751 breaks a tie that is only due to the table's rounding.
DEMSAR_AUC = np.loadtxt(
    [
        ".763 .599 .954 .628 .882 .936 .661 .583 .775 1 .940 .619 .972  .957",
        ".768 .591 .971 .661 .888 .931 .668 .583 .838 1 .962 .666 .981  .978",
        ".771 .590 .968 .654 .886 .916 .609 .563 .866 1 .965 .614 .9751 .946",
        ".798 .569 .967 .657 .898 .931 .685 .625 .875 1 .962 .669 .975  .970",
    ]
).T


def test_matches_demsar_example():
    for ranking in fw.rank(DEMSAR_AUC, higher_is_better=True), fw.rank(1 - DEMSAR_AUC):
        assert_allclose(ranking.ranks, [3.143, 2.000, 2.893, 1.964], atol=5e-4)
        assert_allclose([ranking.chi2, ranking.f, ranking.critical_difference], [9.28, 3.69, 1.25], atol=5e-3)
        assert ranking.p_value == pytest.approx(stats.friedmanchisquare(*DEMSAR_AUC.T).pvalue, abs=0.005)
        assert ranking.pairs[0]["verdict"] == "worse"


@pytest.mark.parametrize("dataset_count", [12, 400])
def test_matches_scipy_and_statsmodels(dataset_count):
    errors = np.random.default_rng(0).random((dataset_count, 3)) + np.array([0, 0.02, 0.1])
    ranking = fw.rank(errors)
    assert ranking.chi2 == pytest.approx(stats.friedmanchisquare(*errors.T).statistic)
    uncorrected_p_values = [stats.wilcoxon(errors[:, i], errors[:, j]).pvalue for i, j in ((0, 1), (0, 2), (1, 2))]
    expected = multipletests(uncorrected_p_values, method="holm")[1]
    assert_allclose([pair["p_value"] for pair in ranking.pairs], expected)


@pytest.mark.parametrize("value_count", [1000, 3], ids=["no ties", "ties"])
def test_p_value_matches_all_permutations(value_count, monkeypatch):
    errors = np.random.default_rng(1).integers(value_count, size=(5, 3)) + np.array([0, 0, value_count // 2])
    ranks = stats.rankdata(errors, axis=1)
    permuted_ranks = np.array(list(product(*map(permutations, ranks))))  # (permutation, data set, model)
    permuted_statistics = (permuted_ranks.sum(axis=1) ** 2).sum(axis=1)
    observed_statistic = (ranks.sum(axis=0) ** 2).sum()
    expected = np.mean(permuted_statistics >= observed_statistic)
    assert fw.rank(errors).p_value == pytest.approx(expected)
    monkeypatch.setattr(friedman, "_MOST_EXACT_STEPS", 0)  # forces random permutations
    assert fw.rank(errors).p_value == pytest.approx(expected, abs=0.005)


def test_false_positive_rate_for_three_models_on_three_datasets():
    rank_tables = np.array(list(product(permutations(range(3)), repeat=3))) + 1.0
    assert np.mean([friedman.friedman_p_value(ranks) < 0.05 for ranks in rank_tables]) == pytest.approx(1 / 36)


def test_many_datasets_use_tie_corrected_statistic():
    errors = np.random.default_rng(0).integers(4, size=(400, 4))
    assert fw.rank(errors).p_value == pytest.approx(stats.friedmanchisquare(*errors.T).pvalue)


def test_wilcoxon_is_exact_with_ties_and_zeros():
    differences = np.array([0, 0, 1, -1, 1, 2, 2, -3, 4, 4])
    signed_ranks = stats.rankdata(np.abs(differences)) * np.sign(differences)
    flipped_sums = np.array(list(product([-1, 1], repeat=10))) @ signed_ranks
    expected = np.mean(np.abs(flipped_sums) >= abs(signed_ranks.sum()))
    base_errors = np.linspace(0.05, 0.5, 10)
    ranking = fw.rank(np.column_stack([base_errors + differences / 100, base_errors]))
    assert ranking.pairs[0]["p_value"] == pytest.approx(expected)


def test_unanimous_ranks_give_infinite_f():
    ranking = fw.rank([[0.1, 0.2, 0.3]] * 4)
    assert (ranking.f, ranking.p_value) == (math.inf, pytest.approx(6.0**-3))
    assert json.loads(json.dumps(ranking.to_dict(), allow_nan=False))["ranks"] == [1, 2, 3]


def test_errors_equal_up_to_rounding_are_tied():
    ranking = fw.rank([[0.1 + 0.2, 0.3], [0, 0], [0.5, 0.5]])
    assert (ranking.ranks.tolist(), ranking.p_value, ranking.pairs[0]["p_value"]) == ([1.5, 1.5], 1, 1)


@pytest.mark.parametrize("make_container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_column_names_are_model_names(make_container):
    ranking = fw.rank(make_container({"<b>": [0.3, 0.2, 0.1], "tree": [0.1, 0.1, 0.2]}))
    assert ranking.names == ("<b>", "tree")
    assert_allclose(ranking.ranks, [5 / 3, 4 / 3])
    assert "<b>" not in ranking._repr_html_()


@pytest.mark.parametrize(
    ("errors", "names", "message"),
    [
        ([0.1, 0.2], None, "shape"),
        ([[0.1, 0.2]], None, "2 or more"),
        ([[0.1, np.nan], [0.1, 0.2]], ["a", "b"], "'b'"),
        (DEMSAR_AUC, ["a", "b"], "4 different names"),
        (DEMSAR_AUC, ["a", "a", "b", "c"], "4 different names"),
        (pd.DataFrame({"set": ["x", "y"], "a": [1, 2], "b": [2, 1]}), None, "drop"),
    ],
)
def test_invalid_arguments_raise(errors, names, message):
    with pytest.raises(fw.InputError, match=message):
        fw.rank(errors, names)
