"""Corrupted copies of a data set: with missing values, with noise, or with flipped labels.

Given the same generator state, a larger amount includes all the changes of a smaller one, so curves are smooth.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.columns import Column, DictionaryColumn, Frame
from .._data.containers import Features, is_sparse, is_table, to_native_frame


def add_missing_values(features: Features, probability: float, rng: np.random.Generator) -> Features:
    """Return a copy in which each value, or each stored value of a sparse matrix, is missing with `probability`."""

    def mask_column(column: Column) -> Column:
        is_missing = rng.random(len(column)) < probability
        if isinstance(column, DictionaryColumn):
            return type(column)(column.values, np.where(is_missing, -1, column.codes))
        return np.where(is_missing, np.nan, column)

    if is_sparse(features):
        return type(features)((mask_column(features.data), features.indices, features.indptr), shape=features.shape)
    return _map_columns(features, mask_column)


def add_noise(features: Features, scale: float, rng: np.random.Generator) -> Features:
    """Return a copy in which each numeric column has Gaussian noise of `scale` times its standard deviation."""

    def add_column_noise(column: Column) -> Column:
        if isinstance(column, DictionaryColumn) or np.isnan(column).all():
            return column
        return column + scale * np.nanstd(column, dtype=np.float64) * rng.standard_normal(len(column))

    return _map_columns(features, add_column_noise)


def supports_noise(features: Features) -> bool:
    """Return whether there is a dense numeric column. Noise would make a sparse matrix dense."""
    if isinstance(features, Frame):
        return not all(isinstance(column, DictionaryColumn) for column in features.columns)
    return not is_sparse(features)


def flip_labels(
    y_true: np.ndarray, class_count: int | None, probability: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a copy in which each class index is replaced, with `probability`, by a random other one.

    For a numeric target, `class_count` is None and the replacement is the target of a random row.
    """
    is_flipped = rng.random(len(y_true)) < probability
    if class_count is None:
        return np.where(is_flipped, rng.permutation(y_true), y_true)
    class_offsets = rng.integers(1, class_count, len(y_true))
    return ((y_true + is_flipped * class_offsets) % class_count).astype(np.uint32)


def to_container_like(features: Features, original: Any) -> Any:
    """Convert `features` to the type of `original`, the container that the user's model was written for."""
    if not isinstance(features, Frame) or isinstance(original, Frame):
        return features
    if not is_table(original):
        return np.column_stack([_to_object_array(column) for column in features.columns])
    table = to_native_frame(features)
    if hasattr(original, "iloc"):  # pandas
        table.columns = original.columns
        return table.astype({name: dtype for name, dtype in original.dtypes.items() if dtype.name == "category"})

    import narwhals

    arrow_table = narwhals.from_native(table).to_arrow()
    return narwhals.from_arrow(arrow_table, backend=narwhals.get_native_namespace(original)).to_native()


def _map_columns(features: Features, transform: Callable[[Any], Any]) -> Features:
    if isinstance(features, Frame):
        return Frame(features.names, tuple(map(transform, features.columns)))
    return np.column_stack([transform(column) for column in features.T])


def _to_object_array(column: Column) -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        # The code of a missing value is -1, which selects the appended NaN.
        return np.array([*column.values.tolist(), np.nan], object)[column.codes]
    return column.astype(object)
