"""The SIMD instructions, compared with NumPy, and the signatures that kernels are compiled for."""

import numba
import numpy as np
import pytest

import foldwise as fw
from foldwise._naive_bayes import kernels
from foldwise._naive_bayes.fused import counting
from foldwise._simd import elementary, jit
from foldwise._simd.lanes import LANE_COUNT, splat
from foldwise._simd.memory import load, store, transpose
from tests.tables import make_gaussian_table


def apply_to_lanes(function, values):
    """Apply a function of one vector to `values`, whose length is a multiple of `LANE_COUNT`."""

    @numba.njit
    def write_results(values, out):
        for i in range(0, len(values), LANE_COUNT):
            store(function(load(values, i)), out, i)

    out = np.empty_like(values)
    write_results(values, out)
    return out


def test_log():
    x = np.concatenate([np.geomspace(1e-300, 1e300, 4000), np.linspace(0.5, 2, 3998), [1, 0]])
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(apply_to_lanes(elementary.log, x), np.log(x), rtol=1e-15)


def test_exp():
    x = np.concatenate([-np.geomspace(1e-20, 700, 7996), [0, -800, -1e300, -np.inf]])
    np.testing.assert_allclose(apply_to_lanes(elementary.exp, x), np.exp(x), rtol=1e-15)


@numba.njit
def transpose_block(matrix, rows, column):
    out = np.empty((LANE_COUNT, LANE_COUNT))
    transpose(matrix, rows, 0, column, splat(0.0), out, 0, 0)
    return out


@pytest.mark.parametrize("column", [0, LANE_COUNT])
def test_transpose_pads_with_zeros_and_repeats_last_row(column):
    matrix = np.arange(66.0).reshape(6, 11)
    rows = np.array([4, 0, 2, 5], np.uint32)
    padded_matrix = np.pad(matrix, ((0, 0), (0, 5)))
    expected = padded_matrix[[4, 0, 2, 5, 5, 5, 5, 5], column : column + LANE_COUNT].T
    np.testing.assert_array_equal(transpose_block(matrix, rows, column), expected)


def test_input_types_share_kernel_signatures(monkeypatch):
    monkeypatch.setattr(jit, "_HAS_BOUNDS_CHECKS", True)

    def run_and_count_signatures(X, y):
        fw.NaiveBayes().fit(X, y).predict(X)
        fw.evaluate(X, y, cv=fw.KFold(np.int32(3), np.uint8(2)))
        return [len(kernel.signatures) for kernel in (kernels.predict_classes, counting.count_round_errors)]

    X, y = make_gaussian_table(0)
    expected = run_and_count_signatures(X, y)
    read_only = X.copy()
    read_only.flags.writeable = False
    for variant in read_only, np.asfortranarray(X), X.astype(np.float32), X[:, :1], X[:, ::2], X > 0, {"x": X[:, 0]}:
        assert run_and_count_signatures(variant, y.astype(np.int8)) == expected
