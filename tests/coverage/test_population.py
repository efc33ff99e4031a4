import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression

import foldwise as fw


def get_table(population):
    """Return `X, y` for all rows of `population`."""
    return population._data.native, population._data.target


@pytest.mark.parametrize(
    "options",
    [
        {"bayes_error": 0.2},
        {"bayes_error": 0.02, "features": 3, "useless": 5},
        {"bayes_error": 0.4, "classes": 6, "correlation": 0.7},
        {"bayes_error": 0.05, "priors": [0.9, 0.1]},
        {"bayes_error": 0.25, "label_noise": 0.15},
        {"bayes_error": 0.15, "tails": 4, "correlation": 0.5},
        {"bayes_error": 0.5},
    ],
)
def test_lda_attains_gaussian_bayes_error(options):
    population = fw.Population.gaussian(**options, rng=1)
    model = LinearDiscriminantAnalysis().fit(*get_table(population))
    expected = options["bayes_error"]
    assert population.true_error(model) == pytest.approx(expected, abs=0.003 + expected / 40)
    assert population.bayes_error == pytest.approx(expected, abs=2e-4)


def test_gaussian_priors_correlation_and_noise_columns():
    population = fw.Population.gaussian(3, 3, priors=[0.7, 0.2, 0.1], correlation=0.6, useless=2, rows=10_000, rng=0)
    X, y = get_table(population)
    assert np.bincount(y).tolist() == [7000, 2000, 1000]
    np.testing.assert_allclose(np.corrcoef(X[y == 0].T)[0], [1, 0.6, 0.6, 0, 0], atol=0.04)
    assert np.abs(X[y == 1, 3:].mean(axis=0)).max() < 0.08


def test_gaussian_tails_set_degrees_of_freedom():
    X, y = get_table(fw.Population.gaussian(1, tails=3, rng=0))
    degrees_of_freedom, _location, _scale = stats.t.fit(X[y == 0, 0])
    assert degrees_of_freedom == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("options", [{"bayes_error": 0.2}, {"bayes_error": 0.5, "classes": 4, "label_noise": 0.05}])
def test_naive_bayes_attains_categorical_bayes_error(options):
    population = fw.Population.categorical(**options, useless=1, rng=2)
    model = fw.NaiveBayes().fit(*get_table(population))
    assert set(model.kinds_) == {"categorical"}
    assert population.true_error(model) == pytest.approx(options["bayes_error"], abs=0.006)


def test_least_squares_attains_regression_bayes_error():
    population = fw.Population.regression(bayes_error=0.3, tails=5, correlation=0.4, rng=0)
    model = LinearRegression().fit(*get_table(population))
    assert population.true_error(model) == pytest.approx(0.3, rel=0.003)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_sample_keeps_container_type_and_row_labels(container):
    table = container({"x": np.arange(6.0), "label": ["a", "b", None, "b", "a", "b"]})
    X, y = fw.Population(table, "label").sample(200, rng=0)
    assert type(X) is type(table)
    assert set(zip(np.asarray(X["x"]), y, strict=True)) == {(0, "a"), (1, "b"), (3, "b"), (4, "a"), (5, "b")}


def test_sample_from_sparse_matrix():
    X, y = fw.Population(sparse.eye_array(4, format="coo"), np.arange(4)).sample(9, rng=0)
    assert (X.toarray().argmax(axis=1) == y).all()


def test_sample_from_file_with_weight_column(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,w,y\n1,1,a\n2,0,a\n3,3,b\n")
    X, _ = fw.Population(path, weights="w").sample(4000, rng=0)
    assert list(X.columns) == ["x"]
    assert X["x"].value_counts(normalize=True).to_dict() == pytest.approx({1: 0.25, 3: 0.75}, abs=0.025)


def test_weights_bias_sample_but_not_true_error():
    X = np.arange(10.0)[:, None]
    y = np.arange(10) >= 7
    population = fw.Population(X, y, weights=~y)
    assert population.true_error(fw.NaiveBayes().fit(*population.sample(50, rng=0))) == 0.3


def test_sample_contains_complete_groups():
    groups = np.array([2, 0, 1, 2, 1, 2])
    X, _, sample_groups = fw.Population(np.arange(6)[:, None], [0, 1] * 3, groups=groups).sample(30, rng=0)
    assert {tuple(X[sample_groups == group, 0]) for group in range(30)} == {(1,), (2, 4), (0, 3, 5)}


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: fw.Population.gaussian(bayes_error=0.2, priors=[0.9, 0.1]), "to 0.1 "),
        (lambda: fw.Population.gaussian(bayes_error=0.1, label_noise=0.2), "from 0.2 "),
        (lambda: fw.Population.gaussian(priors=[0.5, 0.3, 0.2]), "one per class"),
        (lambda: fw.Population.gaussian(correlation=1), "correlation"),
        (lambda: fw.Population.gaussian(tails=0), "degrees of freedom"),
        (lambda: fw.Population.categorical(1, 5, 0.1, levels=2, rows=500), "increase `features` or `levels`"),
        (lambda: fw.Population(np.eye(2), [0, 1], weights=[1, -1]), "`weights` must"),
        (lambda: fw.Population(np.eye(2), [0, 1], weights=[1]), "one a row"),
        (lambda: fw.Population(np.empty((0, 2)), []), "no rows"),
        (lambda: fw.Population(np.eye(2), [0, 1]).sample(0), "`n` must"),
    ],
)
def test_invalid_arguments_are_rejected(invalid_call, message):
    with pytest.raises(fw.InputError, match=message):
        invalid_call()
