"""Complement columns: counts, scored by how poorly all the other classes explain them (Rennie et al. 2003).

With N_j the summed count of column j over the other classes, a row x scores

    -(sum over j of x_j log((N_j + alpha) / (sum(N) + alpha x column_count)))

The block, the statistics and the scoring kernel are the multinomial kind's. Only the parameters differ.
"""

import numpy as np

from ..._simd.elementary import log
from ..._simd.jit import inline_kernel
from ..._simd.lanes import LANE_COUNT, splat, where
from ..._simd.memory import clear, load, load_row, store, transpose
from .base import ParameterSummary
from .multinomial import MultinomialKind, MultinomialParameters

_MIN_ALPHA = 1e-10  # with alpha = 0, a column that no other class has would have an infinite weight


class ComplementKind(MultinomialKind):
    name = "complement"
    storage_key = "complement_terms"
    is_patched = False

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: MultinomialParameters
    ) -> list[ParameterSummary]:
        weights = self.get_entry_weights(parameters, np.array(j), np.arange(self.class_count))
        return [ParameterSummary("share", "in other classes", np.exp(-weights))]


@inline_kernel
def compute_parameters(counts: np.ndarray, alpha: float, parameters: MultinomialParameters | None) -> None:
    """Fill `parameters` with the negated log numerators and denominators of the module's formula.

    `counts` is float64 (class_count, column_count). `load` and `store` move SIMD vectors of LANE_COUNT items.
    """
    if parameters is None:
        return
    alpha = max(alpha, _MIN_ALPHA)
    clear(parameters.class_totals)
    for start in range(0, counts.shape[1], LANE_COUNT):
        column_totals = splat(0.0)
        for c in range(len(counts)):
            column_totals += load_row(column_totals, counts, c, start)
        for c in range(0, len(counts), LANE_COUNT):
            # This writes a square of counts[c, j] - column_totals[j], which is -N_j, to log_numerators[j, c].
            transpose(counts, parameters.class_indices, c, start, column_totals, parameters.log_numerators, start, c)
            for j in range(start, start + LANE_COUNT):
                complement_count = 0.0 - load(parameters.log_numerators, j, c)
                complement_count = where(complement_count > 0.0, complement_count, 0.0)
                store(load(parameters.class_totals, c) + complement_count, parameters.class_totals, c)
                store(0.0 - log(complement_count + alpha), parameters.log_numerators, j, c)
    for c in range(0, len(parameters.class_totals), LANE_COUNT):
        store(0.0 - log(load(parameters.class_totals, c) + alpha * counts.shape[1]), parameters.log_denominators, c)
