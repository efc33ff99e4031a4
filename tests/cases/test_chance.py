"""Rows that are equal by chance are no copies, and copies are found though some things differ."""

import numpy as np
import pytest
from scipy import sparse

from tests.cases.common import evaluate, said


def body_measurements(rng, rows):
    height = rng.normal(170, 9, rows).round()
    weight = (rng.normal(70, 10, rows) + 0.6 * (height - 170)).round()
    return np.c_[height, weight, (weight / height**2 * 1e4).round(1)]


def imputed(rng, rows):
    X = rng.normal(size=(rows, 4))
    X[rng.random(rows) < 0.05] = X.mean(0)
    return np.c_[X, rng.integers(4, size=rows)]


ORDINARY = {
    "a computed column": body_measurements,
    "imputed rows": imputed,
    "rows of zeros": lambda rng, rows: rng.lognormal(size=(rows, 4)).round(2) * (rng.random((rows, 1)) < 0.3),
    "one number in three units": lambda rng, rows: rng.normal(15, 8, (rows, 1)).round(1) * [1, 1.8, 1] + [0, 32, 273],
    "correlated": lambda rng, rows: (rng.normal(size=(rows, 1)) + rng.normal(0, 0.1, (rows, 4))).round(1),
    "counts": lambda rng, rows: rng.poisson(rng.gamma(2, 8, (rows, 1)), (rows, 4)),
    "two whole numbers": lambda rng, rows: rng.integers(30, size=(rows, 2)),
}


def both_ways(X, y):
    cut = 2 * len(y) // 3
    return evaluate(X, y), evaluate(X[:cut], y[:cut], test=(X[cut:], y[cut:]))


@pytest.mark.parametrize("table", ORDINARY.values(), ids=ORDINARY)
@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("noise", [0, 1])
def test_chance_repeats_are_left_alone(table, rows, noise):
    rng = np.random.default_rng(rows)
    X = table(rng, rows)
    score = X[:, 0] + X[:, -1]
    for result in both_ways(X, score + noise * score.std() * rng.normal(size=rows) > score.mean()):
        assert not said(result, "copies")
        assert not said(result, "training rows")


def test_a_few_products_whose_buyers_differ_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(40, 3)).round(2)[rng.integers(40, size=3000)]
    assert not any(said(result, "duplicates=") for result in both_ways(X, rng.random(3000) < 0.04))


def test_copies_are_found_though_some_labels_differ():
    rng = np.random.default_rng(0)
    rows = rng.permutation(400) % 200
    X, y = rng.normal(size=(200, 5))[rows], (rng.random(200) < 0.5)[rows] ^ (rng.random(400) < 0.06)
    assert all(said(result, "duplicates=") for result in both_ways(X, y))


@pytest.mark.parametrize("held_as", [np.float32, sparse.csr_array], ids=["float32", "sparse"])
def test_training_rows_are_found_in_a_test_set_of_another_type(held_as):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.integers(2, size=300)
    assert evaluate(X[:200], y[:200], test=(held_as(X[150:]), y[150:])).split_sizes.tolist() == [100]


def test_copies_in_two_measurements_get_a_warning():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(100, 2)), (2, 1)), np.tile(rng.integers(2, size=100), 2)
    resampled, tested = both_ways(X, y)
    assert said(resampled, "100 rows", "groups")
    assert said(tested, "67 test rows")
