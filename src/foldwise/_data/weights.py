"""What a column of weights may hold."""

import numpy as np

from .._errors import InputError
from .._formatting import format_count
from .columns import Column, DictionaryColumn, is_missing

_LARGEST = 1e60  # so that the square of a weighted loss is finite


def as_weights(column: Column, argument: str) -> np.ndarray:
    if lacking := int(np.count_nonzero(is_missing(column))):
        raise InputError(f"The weight is missing in {format_count(lacking, 'row')}; give each row one.")
    if isinstance(column, DictionaryColumn) and column.values.dtype == np.bool_:
        column = column.values[column.codes]
    if isinstance(column, DictionaryColumn) or not ((column >= 0) & (column < np.float64(_LARGEST))).all():
        raise InputError(f"`{argument}` must be finite numbers of at least 0.")
    return column.astype(np.float64, copy=False)


def check_positive_weight(total: float, argument: str) -> None:
    if not total:
        raise InputError(f"`{argument}` is 0 in every row; the weights must be numbers of at least 0, and not all 0.")
