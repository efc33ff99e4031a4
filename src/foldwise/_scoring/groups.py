"""The names of a score's groups. They may be many millions, so Arrow holds and matches them, by their spelling."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._data.arrow import arrow_integers, arrow_numbers
from .._data.columns import (
    NARROW_RANGE,
    Column,
    DictionaryColumn,
    exact_integers,
    factorize,
    split_like,
    to_string_forms,
)
from .._data.numerals import without_zero_decimals


def coded_groups(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The names that occur, with null for a missing one, and each row's place among them."""
    if isinstance(column, DictionaryColumn):
        used = factorize(column.codes)
        missing = int((used.values[:1] < 0).any())
        texts = to_string_forms(column.values[used.values[missing:]])
        nulls = [None] * missing
        if ".0" not in "".join(texts):
            return pa.array(nulls + texts, pa.large_string()), used.codes
        names, places = _distinct(pa.array(nulls + list(map(without_zero_decimals, texts)), pa.large_string()))
        return names, places[used.codes]
    whole = column if np.can_cast(column.dtype, np.int64) else exact_integers(column)
    return coded_groups(factorize(column)) if whole is None else _distinct(arrow_integers(whole))


def united_groups(lists: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """The names of all the lists, and where each list's fall among them."""
    if len({names.type for names in lists}) > 1:
        lists = [names.cast(pa.large_string()) for names in lists]
    names, places = _distinct(pa.concat_arrays(lists))
    return names, split_like(places, lists)


def missing_group(names: pa.Array) -> np.ndarray:
    """Whether each is the group of the rows that have none."""
    return arrow_numbers(names.is_null(), np.uint8, 0).view(np.bool_)


def _distinct(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct names, and each one's place among them. Numbers that lie close together need no hashing."""
    if names.type == pa.int64() and len(names):
        numbers = arrow_numbers(names, np.int64, 0)
        if int(numbers.max()) - int(numbers.min()) <= NARROW_RANGE * len(numbers):
            used = factorize(numbers)
            return arrow_integers(used.values), used.codes
    coded = names.dictionary_encode(null_encoding="encode")
    return coded.dictionary, arrow_numbers(coded.indices, np.int32, -1)
