"""`ModelSpec`, which allocates a model's arrays, and the tuples in which kernels receive them.

Arrays are float64 unless stated. A padded size is rounded up to a multiple of the SIMD vector width.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._data.encoding import EncodedFeatures
from .._data.limits import MAX_MODEL_SIZE
from .._data.schema import Schema
from .._errors import InputError
from .._resampling.strata import RowPartition
from .._simd.jit import call_with_cached_signature
from .._simd.memory import allocate_aligned, pad_to_lanes
from .kinds.base import ColumnKind, Shape, Smoothing
from .kinds.bernoulli import BernoulliKind
from .kinds.categorical import CategoricalKind
from .kinds.complement import ComplementKind
from .kinds.density import DensityKind
from .kinds.gaussian import GaussianKind
from .kinds.multinomial import MultinomialKind
from .kinds.poisson import PoissonKind
from .kinds.text import TextKind


class PerKind(NamedTuple):
    """One item for each column kind, such as its block or its statistics. The order is that of the schema's KINDS."""

    gaussian: Any
    categorical: Any
    multinomial: Any
    bernoulli: Any
    density: Any  # the kind that users call "kernel"
    poisson: Any
    text: Any
    complement: Any


_KIND_CLASSES = PerKind(
    GaussianKind, CategoricalKind, MultinomialKind, BernoulliKind, DensityKind, PoissonKind, TextKind, ComplementKind
)
_EMPTY_BLOCKS = [kind_class.empty_block for kind_class in _KIND_CLASSES]


class SufficientStatistics(NamedTuple):
    """The unsmoothed statistics of some rows."""

    class_sizes: np.ndarray  # (padded_class_count,): each class's total weight
    per_kind: PerKind  # arrays of each kind's `statistics_shape`


class ModelParameters(NamedTuple):
    """Smoothed statistics, laid out for scoring."""

    log_priors: np.ndarray  # (padded_class_count,)
    bias: np.ndarray  # (padded_class_count,): the log prior plus every term that does not depend on the row
    class_count: int
    has_non_gaussian_columns: bool
    per_kind: PerKind  # each kind's parameters tuple, or None where its block is None


class FullFit(NamedTuple):
    """A training set, and the model that is fitted to all of its rows."""

    blocks: PerKind
    labels: np.ndarray  # uint32 (row_count,): class indices
    rows_by_class: RowPartition
    smoothing: Smoothing
    statistics: SufficientStatistics
    parameters: ModelParameters


class SplitFit(NamedTuple):
    """The model of one split, and the workspace to derive it from a `FullFit`. Each split overwrites it."""

    statistics: SufficientStatistics
    parameters: ModelParameters
    held_out_buffer: RowPartition  # for grouping the held-out rows by class
    workspaces: PerKind  # from each kind's `allocate_workspace`


class ModelSpec:
    """The column kinds and array shapes of a model with a given schema and number of classes.

    `size` is the approximate number of values in its statistics. `InputError` is raised if it exceeds `max_size`.
    """

    def __init__(self, schema: Schema, class_count: int, max_size: int = MAX_MODEL_SIZE) -> None:
        width = schema.width
        if class_count * width > max_size:
            raise InputError(
                f"A model of {class_count:,} classes by {width:,} columns, categories and tokens exceeds the limit of "
                f"{max_size:,} values; drop identifier columns or merge rare categories."
            )
        self.schema = schema
        self.class_count = class_count
        self.size = class_count * width
        self.kinds = PerKind._make([kind_class(schema, class_count) for kind_class in _KIND_CLASSES])
        # The kinds that have columns, by their index in a `PerKind`.
        self.active_kinds: dict[int, ColumnKind] = {
            index: kind for index, kind in enumerate(self.kinds) if kind.column_count
        }
        self.is_dense = all(kind.is_dense for kind in self.active_kinds.values())
        # These kinds' blocks are None in other models, so they determine the types of a kernel's arguments.
        self._optional_kind_indices = tuple(index for index in self.active_kinds if _EMPTY_BLOCKS[index] is None)

        class_shape = (pad_to_lanes(class_count),)
        self._statistics_shapes = [class_shape] + [kind.statistics_shape for kind in self.kinds]
        # One allocation holds the log priors, the bias, and the arrays of each kind whose block is not None.
        self._parameter_shapes: list[Shape] = [class_shape, class_shape]
        self._parameter_slices: list[slice | None] = []
        for kind in self.kinds:
            if kind.column_count or kind.empty_block is not None:
                start = len(self._parameter_shapes)
                self._parameter_shapes += kind.parameter_shapes
                self._parameter_slices.append(slice(start, len(self._parameter_shapes)))
            else:
                self._parameter_slices.append(None)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSpec, (self.schema, self.class_count, self.size)

    @property
    def is_all_gaussian(self) -> bool:
        return list(self.active_kinds.values()) == [self.kinds.gaussian]

    def make_blocks(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool = False) -> PerKind:
        """Convert and validate `rows`. With `allow_column_major`, the blocks can only be scored, in row order."""
        blocks = _EMPTY_BLOCKS.copy()
        for index, kind in self.active_kinds.items():
            blocks[index] = kind.make_block(encoded, rows, allow_column_major)
        return PerKind(*blocks)

    def make_resampling_blocks(self, encoded: EncodedFeatures) -> PerKind:
        """Convert all rows, to be read by many splits."""
        blocks = list(self.make_blocks(encoded, slice(0, encoded.size)))
        for index, kind in self.active_kinds.items():
            blocks[index] = kind.prepare_for_resampling(blocks[index])
        return PerKind(*blocks)

    def call_kernel(self, kernel: Any, *arguments: Any, variant: Hashable = None) -> Any:
        """Call `kernel` without numba's slow inspection of nested tuples.

        The types of `arguments` are trusted to depend only on which blocks are None, and on `variant`.
        """
        return call_with_cached_signature(kernel, (self._optional_kind_indices, variant), *arguments)

    def allocate_statistics(self) -> SufficientStatistics:
        """Allocate the statistics of no rows, which are zeros."""
        class_sizes, *kind_arrays = allocate_aligned(*self._statistics_shapes)
        return SufficientStatistics(class_sizes, PerKind(*kind_arrays))

    def allocate_parameters(self) -> ModelParameters:
        arrays = allocate_aligned(*self._parameter_shapes)
        log_priors, bias = arrays[:2]
        kind_parameters = [
            None if kind_slice is None else kind.make_parameters(arrays[kind_slice])
            for kind, kind_slice in zip(self.kinds, self._parameter_slices, strict=True)
        ]
        has_non_gaussian_columns = self.kinds.gaussian.column_count < len(self.schema.kinds)
        return ModelParameters(log_priors, bias, self.class_count, has_non_gaussian_columns, PerKind(*kind_parameters))

    def allocate_split_fit(self, blocks: PerKind, row_count: int) -> SplitFit:
        held_out_buffer = RowPartition(np.empty(row_count, np.uint32), np.zeros(self.class_count + 1, np.int64))
        workspaces = [kind.allocate_workspace(block, row_count) for kind, block in zip(self.kinds, blocks, strict=True)]
        return SplitFit(self.allocate_statistics(), self.allocate_parameters(), held_out_buffer, PerKind(*workspaces))

    def add_statistics(self, total: SufficientStatistics, addend: SufficientStatistics) -> SufficientStatistics:
        """Add the statistics of other rows to `total` in place, and return it."""
        np.add(total.class_sizes, addend.class_sizes, out=total.class_sizes)
        for index, kind in self.active_kinds.items():
            kind.add_statistics(total.per_kind[index], addend.per_kind[index])
        return total
