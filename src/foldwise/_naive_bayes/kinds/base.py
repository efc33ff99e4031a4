"""The interface of a column kind, and the types that the kernels of all kinds share.

A kind defines the layout of three things:

- its block: the values of its columns for some rows;
- its statistics: one array of unsmoothed counts or moments per class;
- its parameters: the smoothed statistics, laid out for scoring.

A `ColumnKind` subclass implements what runs in Python. Inline kernels in the same module, which `kernels.py` calls,
add a row to the statistics, subtract held-out rows, compute the parameters, and add log likelihoods to a `Tile`.

Arrays are float64 unless stated. A padded size is rounded up to a multiple of LANE_COUNT, the width of a SIMD vector.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._data.schema import KINDS, Schema
from ..._formatting import as_read_only
from ..._simd.lanes import WIDE_LANE_COUNT
from ..._simd.memory import allocate_aligned, pad_to_lanes

TILE_ROWS = WIDE_LANE_COUNT  # rows are scored together, one in each lane of a wide vector
TILE_COLUMNS = 64  # TILE_ROWS x TILE_COLUMNS values fill half of an L1 cache

Shape = tuple[int, ...]


class Smoothing(NamedTuple):
    """The settings that convert statistics to parameters. scikit-learn's models differ from ours only in these."""

    alpha: float  # the pseudocount that is added to every count
    variance_prior: float  # the weight, in rows, of the pooled variance in each class's variance
    variance_floor: float  # the fraction of a column's total variance that is added to each class's variance
    is_floor_from_max_variance: bool  # whether that fraction is of the largest total variance of any column instead
    # If 0, a column's categories are those in the training rows. Otherwise they are all those up to the last one in
    # the training rows, and at least this many, as in `CategoricalNB`.
    min_categories: int
    priors: np.ndarray  # (class_count,), or empty to use the class frequencies


class Tile(NamedTuple):
    """Workspace for scoring up to TILE_ROWS rows.

    Every kind but the Gaussian adds its log likelihoods to `scores_by_row`, with the classes across the lanes. That is
    transposed into `scores_by_class`, with the rows across the lanes, to which the Gaussian kind adds its own.
    """

    values: np.ndarray  # (TILE_COLUMNS, TILE_ROWS): centered Gaussian values
    scores_by_row: np.ndarray  # (TILE_ROWS, padded_class_count)
    dot_products: np.ndarray  # (padded_class_count,): one sparse row times each class's weights
    scores_by_class: np.ndarray  # (padded_class_count, TILE_ROWS)
    predicted: np.ndarray  # (TILE_ROWS,): each row's class index, as a float
    max_scores: np.ndarray  # (TILE_ROWS,): each row's largest score
    row_indices: np.ndarray  # uint32 arange(TILE_ROWS), for `transpose`

    @classmethod
    def allocate(cls, class_count: int) -> Self:
        padded_class_count = pad_to_lanes(class_count)
        values, scores_by_row, dot_products, scores_by_class, predicted, max_scores = allocate_aligned(
            (TILE_COLUMNS, TILE_ROWS),
            (TILE_ROWS, padded_class_count),
            (padded_class_count,),
            (padded_class_count, TILE_ROWS),
            (TILE_ROWS,),
            (TILE_ROWS,),
        )
        row_indices = np.arange(TILE_ROWS, dtype=np.uint32)
        return cls(values, scores_by_row, dot_products, scores_by_class, predicted, max_scores, row_indices)


class ParameterSummary(NamedTuple):
    """One parameter of one column, as `ModelSummary` reports it."""

    statistic: str  # "mean", "deviation" or "share"
    category: str | None  # what a "share" is the probability of, such as a category, a token or a range
    values: np.ndarray  # (class_count,)


class IndexMapping(NamedTuple):
    """Maps the classes and columns of a source model to those of a target model, for one kind."""

    target_classes: np.ndarray  # the target's index of each source class
    # The columns that have this kind in both models, as indices among each model's columns of this kind.
    target_columns: np.ndarray
    source_columns: np.ndarray
    source_class_sizes: np.ndarray


def as_kernel_array(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return `array` as C-contiguous, aligned and read-only. Numba would compile a writable one separately."""
    array = np.ascontiguousarray(array, dtype)
    return as_read_only(array if array.flags.aligned else array.copy())


class ColumnKind(ABC):
    """The columns of one kind in a model. There may be none. A column index `j` counts only these columns."""

    name: ClassVar[str]  # one of KINDS
    storage_key: ClassVar[str]  # the key of the statistics in a saved model, which must not change
    # The block of a model with no such columns. If it is None, numba omits the kind's kernels for that model.
    empty_block: ClassVar[Any] = None
    # Screening and compiled coverage trials support only dense kinds, and are disabled if a model has any other.
    is_dense: ClassVar[bool] = False

    def __init__(self, schema: Schema, class_count: int) -> None:
        self.schema = schema
        self.class_count = class_count
        self.positions = schema.positions[KINDS.index(self.name)]  # of these columns in the schema
        self.column_count = len(self.positions)

    @property
    @abstractmethod
    def statistics_shape(self) -> Shape: ...

    @property
    @abstractmethod
    def parameter_shapes(self) -> list[Shape]: ...

    @property
    def parameters_per_class(self) -> int:
        """The number of parameters that a model's reported size counts for each class."""
        return self.column_count

    @abstractmethod
    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> Any:
        """Convert `rows` to the form that the kernels read, and validate them, since kernels check nothing.

        `allow_column_major` permits a block that can only be scored, in row order, if that avoids a copy.
        """

    @abstractmethod
    def make_parameters(self, arrays: list[np.ndarray]) -> Any:
        """Build the parameters tuple from zeroed `arrays` of `parameter_shapes`."""

    @abstractmethod
    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        """Copy another model's statistics, `source`, to `out`, which is zeroed and has this model's layout.

        The source's rows count as missing in any column that is not in `mapping`.
        """

    @abstractmethod
    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray | float:
        """Return the weighted count of non-missing values in each column. `total_weight` is that of all rows."""

    @abstractmethod
    def summarize_column(self, j: int, statistics: np.ndarray, parameters: Any) -> list[ParameterSummary]: ...

    @abstractmethod
    def compute_contributions(
        self, block: Any, parameters: Any, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        """Return log P(value | predicted) - log P(value | runner_up), of shape (row_count, column_count).

        `predicted` and `runner_up` hold a class index for each row of `block`.
        """

    def prepare_for_resampling(self, block: Any) -> Any:
        """Return `block` with anything that is worth precomputing when many splits read it."""
        return block

    def allocate_workspace(self, block: Any, row_count: int) -> Any:
        """Allocate what one thread needs to subtract held-out rows of `block`."""
        return None

    def add_statistics(self, total: np.ndarray, addend: np.ndarray) -> None:
        """Add the statistics of other rows to `total`, in place."""
        total += addend

    def strip_padding(self, statistics: np.ndarray) -> np.ndarray:
        """Return a writable view of `statistics` that does not depend on LANE_COUNT."""
        return statistics

    def has_valid_statistics(self, statistics: np.ndarray) -> bool:
        """Return whether some rows could have produced the finite `statistics` of a loaded model."""
        return bool((statistics >= 0).all())

    def check_statistics(self, statistics: np.ndarray, encoded: EncodedFeatures, rows: slice) -> None:  # noqa: B027
        """Raise `InputError` for an invalid value in `rows` that is cheaper to detect in their `statistics`."""

    def check_parameters(self, parameters: Any) -> None:  # noqa: B027
        """Raise `InputError` for a column whose parameters could not be computed."""
