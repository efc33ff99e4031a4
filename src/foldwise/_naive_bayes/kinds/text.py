"""Text columns: each is a bag of tokens, with a multinomial distribution for each class.

    P(token | class) = (count + alpha) / (the class's total count in the column + alpha x vocabulary size)

The tokens of all columns are numbered in one series of codes, in which each column's first code means a missing value.
The block is a sparse matrix of counts (row_count, code_count), and the statistics are float64
(code_count, padded_class_count), where the classes are padded to a multiple of the SIMD vector width.

Tokens are smoothed by the categorical kind's kernel. So a token that is not in a split's training rows is skipped, and
does not count toward that split's vocabulary size. A block or its parameters are None if the model has no text column.
"""

from typing import Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._resampling.strata import RowPartition
from ..._simd.jit import inline_kernel
from ..._simd.memory import copy, pad_to_lanes
from . import categorical
from .base import ColumnKind, IndexMapping, ParameterSummary, Shape, Smoothing, Tile
from .categorical import CategoricalParameters
from .sparse import SparseBlock, add_dot_products


class TextKind(ColumnKind):
    name = "text"
    storage_key = "words"

    @property
    def first_codes(self) -> np.ndarray:
        """Column j has the codes from `first_codes[j]` up to `first_codes[j + 1]`."""
        return self.schema.first_words

    @property
    def statistics_shape(self) -> Shape:
        code_count = int(self.first_codes[-1]) if self.column_count else 0
        return code_count, pad_to_lanes(self.class_count)

    @property
    def parameter_shapes(self) -> list[Shape]:
        return [self.statistics_shape, (self.column_count, pad_to_lanes(self.class_count)), (self.column_count,)]

    @property
    def parameters_per_class(self) -> int:
        return sum(map(len, self.schema.vocabularies.values()))

    def _get_vocabulary(self, j: int) -> tuple[str, ...]:
        return self.schema.vocabularies[self.positions[j]]

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> SparseBlock:
        return SparseBlock.from_csr(encoded.words, rows).to_kernel_types()

    def make_parameters(self, arrays: list[np.ndarray]) -> CategoricalParameters:
        log_probabilities, token_totals, vocabulary_sizes = arrays
        return CategoricalParameters(log_probabilities, token_totals, vocabulary_sizes, self.first_codes)

    def strip_padding(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, : self.class_count]

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        first_codes = self.first_codes
        out[np.ix_(first_codes[:-1], mapping.target_classes)] = mapping.source_class_sizes  # all missing, by default
        for j, source_j in zip(mapping.target_columns, mapping.source_columns, strict=True):
            token_indices = map(self.schema.token_indices[j].__getitem__, source_kind._get_vocabulary(source_j))
            codes = first_codes[j] + 1 + np.array([-1, *token_indices])  # the missing code, and then the tokens'
            source_codes = slice(source_kind.first_codes[source_j], source_kind.first_codes[source_j + 1])
            out[np.ix_(codes, mapping.target_classes)] = source[source_codes, : source_kind.class_count]

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray:
        return total_weight - statistics[self.first_codes[:-1]].sum(1)

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: CategoricalParameters
    ) -> list[ParameterSummary]:
        """Return the probabilities of the column's tokens, in order of decreasing frequency."""
        tokens = self._get_vocabulary(j)
        token_codes = slice(self.first_codes[j] + 1, self.first_codes[j + 1])
        counts = statistics[token_codes].sum(1)
        probabilities = np.exp(parameters.log_probabilities[token_codes, : self.class_count])
        order = np.argsort(-counts, kind="stable")
        return [ParameterSummary("share", tokens[i], probabilities[i]) for i in order if counts[i]]

    def compute_contributions(
        self, block: SparseBlock, parameters: CategoricalParameters, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        row_count = len(predicted)
        rows = block.list_entry_rows()
        codes = block.columns
        log_probabilities = parameters.log_probabilities
        log_ratios = log_probabilities[codes, predicted[rows]] - log_probabilities[codes, runner_up[rows]]
        columns = self.first_codes.searchsorted(codes, "right") - 1
        sums = np.bincount(rows * self.column_count + columns, block.values * log_ratios, row_count * self.column_count)
        return sums.reshape(row_count, self.column_count)


@inline_kernel
def add_row(block: SparseBlock | None, row: int, weight: float, c: int, counts: np.ndarray) -> None:
    """Add `weight` times the token counts of `row` to those of class c, `counts[:, c]`."""
    if block is not None:
        for entry in range(block.starts[row], block.starts[row + 1]):
            counts[block.columns[entry], c] += weight * block.values[entry]


@inline_kernel
def subtract_held_out(
    block: SparseBlock | None, held_out: RowPartition, full_counts: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `full_counts` minus the counts of the `held_out` rows, which are grouped by class."""
    if block is not None:
        copy(full_counts, out)
        for c in range(len(held_out.starts) - 1):
            for row in held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]:
                add_row(block, row, -1.0, c, out)


@inline_kernel
def compute_parameters(counts: np.ndarray, smoothing: Smoothing, parameters: CategoricalParameters | None) -> None:
    """Fill `parameters` from `counts` (code_count, padded_class_count), by the module's formula."""
    if parameters is not None:
        categorical.compute_parameters(counts, smoothing, parameters)


@inline_kernel
def add_scores(block: SparseBlock | None, rows: np.ndarray, parameters: CategoricalParameters, tile: Tile) -> None:
    """Add the sum of count x log P(token | class) over the tokens of `rows[i]` to `tile.scores_by_row[i]`."""
    if block is not None:
        add_dot_products(block, rows, parameters.log_probabilities, tile)
