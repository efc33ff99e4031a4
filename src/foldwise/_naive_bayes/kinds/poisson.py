"""Poisson columns: counts, with a rate for each class and column.

    rate = (the class's sum + alpha x the column's mean) / (the class's observed count + alpha)

A count x scores x log(rate) - rate. The term -log(x!) is omitted, since it is the same for every class.

The layout and the scoring kernel are the Bernoulli kind's, with a count in place of a 1: a sparse row has the count of
column j at j, or a 1 at column_count + j if it is missing. The bias includes -rate for every column, and a missing
entry adds the rate back.
"""

import math

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._simd.jit import inline_kernel
from .base import ParameterSummary
from .bernoulli import BernoulliKind, BernoulliParameters
from .sparse import SparseBlock


class PoissonKind(BernoulliKind):
    name = "poisson"
    storage_key = "counts"
    is_patched = False

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> SparseBlock:
        block = self.extract_counts(encoded, rows, keep_missing=True)
        is_missing = np.isnan(block.values)
        if is_missing.any():
            columns = block.columns + is_missing * self.column_count
            block = SparseBlock(block.starts, columns, np.where(is_missing, 1, block.values))
        return block.to_kernel_types()

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: BernoulliParameters
    ) -> list[ParameterSummary]:
        rates = parameters.entry_weights[self.column_count + j, : self.class_count]
        return [ParameterSummary("mean", None, rates.copy())]


@inline_kernel
def compute_parameters(
    sums: np.ndarray, class_sizes: np.ndarray, alpha: float, parameters: BernoulliParameters | None, bias: np.ndarray
) -> None:
    """Fill `parameters.entry_weights` with the log rates and then the rates, and subtract the rates from `bias`.

    `sums` is float64 (class_count, 2 x column_count): each class's summed counts, and then its missing counts.
    A column that is all zeros gets weights of 0, so it is skipped.
    """
    if parameters is None:
        return
    column_count = sums.shape[1] // 2
    for j in range(column_count):
        column_sum = 0.0
        observed_count = 0.0
        for c in range(len(sums)):
            column_sum += sums[c, j]
            observed_count += class_sizes[c] - sums[c, column_count + j]
        column_mean = column_sum / observed_count if column_sum > 0 else 0.0
        for c in range(len(sums)):
            denominator = class_sizes[c] - sums[c, column_count + j] + alpha
            rate = (sums[c, j] + alpha * column_mean) / denominator if denominator > 0 else column_mean
            parameters.entry_weights[j, c] = math.log(rate) if column_sum > 0 else 0.0
            parameters.entry_weights[column_count + j, c] = rate
            bias[c] -= rate
