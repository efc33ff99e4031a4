"""Features under a schema: levels as codes, text as counts of words, and every other column as numbers."""

from collections.abc import Collection, Container, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .cells import as_numbers
from .columns import DictionaryColumn, Frame
from .containers import Features, count_columns, count_rows, is_sparse, matrix_of
from .grids import GridSample
from .levels import columns_at, count_unseen, find_codes, learn_levels
from .schema import (
    GAUSSIAN,
    KERNEL,
    TEXT,
    Kinds,
    Schema,
    align,
    are_spelled,
    check_category_count,
    column_names,
    decide_kinds,
    refuse_extreme,
)
from .words import Words

_CACHED_CELLS = 2**15


class EncodedFeatures(NamedTuple):
    """Levels are coded at once. Numbers are converted when asked for, so nothing large need be copied whole."""

    schema: Schema
    features: Features
    codes: np.ndarray  # uint32 (rows, categorical columns)
    words: Any = None  # sparse (rows, word codes), if there are text columns
    converted: np.ndarray | None = None  # all the `measurements`, where they are needed many times
    missing: np.ndarray | None = None  # each column's missing cells, where they have been counted already

    @property
    def size(self) -> int:
        return count_rows(self.features)

    @property
    def unseen(self) -> dict[Hashable, int]:
        """For each column that has any, the cells whose level the schema lacks."""
        return count_unseen(self.features, self.schema, self.codes) if self.schema.levels else {}

    @property
    def values_per_row(self) -> int:
        """About how many cells of a row are stored."""
        if is_sparse(self.features) and not len(self.schema.positions[GAUSSIAN]):
            return self.features.nnz // max(self.size, 1) + self.codes.shape[1] + 1
        return len(self.schema.kinds) + (0 if self.words is None else self.words.nnz // max(self.size, 1))

    def numbers(self, positions: np.ndarray, rows: slice | np.ndarray, any_order: bool = False) -> Any:
        """Some rows of some columns, dense or sparse. Unless `any_order` will do, a dense block lies row by row."""
        matrix = matrix_of(self.features)
        if matrix is None:
            columns = [self.features.columns[position][rows] for position in positions.tolist()]
            return np.array(columns, np.float64).T if any_order else _side_by_side(columns)
        whole = type(rows) is slice and rows.stop - rows.start == matrix.shape[0]  # slicing a sparse matrix copies it
        block = matrix if whole else matrix[rows]
        block = block if len(positions) == matrix.shape[1] else block[:, positions]
        return block if any_order or is_sparse(block) else _by_row(block)

    def measurements(self, rows: slice | np.ndarray, any_order: bool = False) -> np.ndarray:
        """Some rows of the Gaussian columns, dense."""
        if self.converted is not None:
            return self.converted[rows]
        block = self.numbers(self.schema.positions[GAUSSIAN], rows, any_order)
        return block.toarray() if is_sparse(block) else block

    def refuse_extremes(self, rows: slice, largest: float) -> None:
        """Name the first Gaussian cell of these rows that is beyond `largest`, if there is one."""
        if len(positions := self.schema.positions[GAUSSIAN]):
            numbers = self.measurements(rows).astype(np.float64, copy=False)
            for row, j in np.argwhere(np.abs(numbers) > largest)[:1]:
                refuse_extreme(self.schema.name(positions[j]), numbers[row, j])


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    out = np.empty((len(columns[0]), len(columns)))
    step = max(1024, 4 * _CACHED_CELLS // len(columns))
    for first in range(0, len(out), step):
        out[first : first + step] = np.array([column[first : first + step] for column in columns], np.float64).T
    return out


def _by_row(block: np.ndarray) -> np.ndarray:
    if block.strides[0] >= block.strides[1] or block.size <= _CACHED_CELLS:
        return block
    # NumPy transposes several times faster in pieces that fit the cache.
    out, step = np.empty(block.shape), max(64, _CACHED_CELLS // block.shape[1])
    for first in range(0, len(block), step):
        out[first : first + step] = block[first : first + step]
    return out


def encode(
    features: Features,
    kinds: Kinds | np.ndarray = None,
    numbered_levels: bool = False,
    grids: Mapping[int, np.ndarray] | None = None,
) -> EncodedFeatures:
    """Encode training rows, whose own levels, words and, unless they are given, grids make the schema.

    With `numbered_levels`, cells are whole numbers and the levels are 0 to the largest, as in scikit-learn.
    """
    if not count_columns(features):
        raise InputError(
            f"X has 0 feature(s) (shape=({count_rows(features)}, 0)) while a minimum of 1 is required. "
            "Give columns to predict from; a file with only one may have an unusual separator."
        )
    decided = kinds if isinstance(kinds, np.ndarray) else decide_kinds(features, kinds)
    schema, codes = learn_levels(_checked(features), column_names(features), decided, numbered_levels)
    encoded = EncodedFeatures(schema, _with_numbers(features, schema), codes)
    if len(positions := schema.positions[KERNEL]):
        known = {j: grids[j] for j in positions.tolist() if grids and j in grids}
        if len(known) < len(positions):
            (sample := GridSample(positions)).add(encoded.size, partial(encoded.numbers, positions))
            known = sample.grids() | known
        schema = replace(schema, grids=known)
        encoded = encoded._replace(schema=schema)
    if texts := _words_of(features, schema):
        vocabularies = {j: vocabulary(schema.name(j), own.vocabulary) for j, own in texts.items()}
        schema = replace(schema, vocabularies=vocabularies)
        encoded = encoded._replace(schema=schema, words=_counted(texts, schema))
    return encoded


def vocabulary(name: Hashable, words: Collection[str]) -> tuple[str, ...]:
    check_category_count(name, len(words), "words")
    return tuple(sorted(words))


def _words_of(features: Features, schema: Schema) -> dict[int, Words]:
    if not len(positions := schema.positions[TEXT]):
        return {}
    return dict(zip(positions.tolist(), map(Words.of, columns_at(features, positions)), strict=True))


def _counted(texts: dict[int, Words], schema: Schema) -> Any:
    from scipy.sparse import hstack

    return hstack(list(map(Words.counted, texts.values(), schema.token_indices)), format="csr")


def encode_like(features: Features, schema: Schema, lenient: Container[int] = ()) -> EncodedFeatures:
    """Encode rows for a fitted model. A level that it never saw is missing, as is a word in a `lenient` column."""
    features = align(_checked(features), schema)
    words = _counted(_words_of(features, schema), schema) if schema.vocabularies else None
    return EncodedFeatures(schema, _with_numbers(features, schema, lenient), find_codes(features, schema), words)


def _checked(features: Features) -> Features:
    """Kernels trust a sparse matrix's indices, which SciPy does not check when it is built from its parts."""
    if not isinstance(features, np.ndarray | Frame):
        starts, columns = features.indptr, features.indices
        inside = not len(columns) or columns.view(f"u{columns.itemsize}").max() < features.shape[1]
        if not (inside and starts[0] == 0 and starts[-1] <= len(columns) and (starts[1:] >= starts[:-1]).all()):
            raise InputError("The sparse matrix's indices are outside its shape; build it again.")
    return features


def _with_numbers(features: Features, schema: Schema, lenient: Container[int] = ()) -> Features:
    """The features with numbers wherever the schema wants them."""
    if not isinstance(features, Frame) or features.matrix is not None:
        return features
    columns = list(features.columns)
    for j in np.flatnonzero(~are_spelled(schema.kinds)).tolist():
        if isinstance(column := columns[j], DictionaryColumn):
            columns[j] = as_numbers(
                column, f"Column {schema.name(j)!r}", "Mend those cells, or make it categorical", j in lenient
            )
    return Frame(features.names, tuple(columns))
