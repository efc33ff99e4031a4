"""Merging fitted models, which may have different classes, categories, tokens, bin edges and column orders.

Both models' statistics are copied to the layout of the union of their schemas, and are then added.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data.columns import from_objects, match_names
from .._data.encoding import vocabulary
from .._data.grids import grid_of
from .._data.labels import unite_classes
from .._data.limits import MAX_CATEGORIES, MAX_MODEL_SIZE
from .._data.schema import CATEGORICAL, KERNEL, KINDS, TEXT, Schema, check_category_count
from .._errors import InputError
from .kinds.base import IndexMapping
from .model import BayesModel
from .spec import ModelSpec, SufficientStatistics

_SMALL_MODEL_SIZE = 2**12  # values; a part this small is always merged, since that is cheap


@dataclass(frozen=True, eq=False)
class IncrementalModel:
    """A model that grows by batches, stored as parts that are merged lazily.

    Merging each batch into one model would take quadratic time if the number of categories kept growing. So, as in a
    log-structured merge tree, each part has less than half the size of the part before it.
    """

    parts: tuple[BayesModel, ...]  # oldest first
    match_by_value: bool = True  # for `merge_models`

    @property
    def first_part(self) -> BayesModel:
        """The oldest part, whose column names, kinds, bin edges and conversions apply to all parts."""
        return self.parts[0]

    @property
    def classes(self) -> np.ndarray:
        return self.parts[-1].classes  # each part has the classes of all earlier parts

    @cached_property
    def merged(self) -> BayesModel:
        """The model of all the parts' rows."""
        model = self.parts[-1]
        for part in reversed(self.parts[:-1]):
            model = self._merge_parts(part, model)
        return model

    def with_part(self, model: BayesModel) -> Self:
        """Return a copy that also includes the rows of `model`."""
        is_merged_cached = "merged" in vars(self)
        parts = [self.merged] if is_merged_cached else list(self.parts)
        needs_full_merge = _needs_full_merge(parts, model)
        while parts and (needs_full_merge or parts[-1].spec.size < 2 * model.spec.size + _SMALL_MODEL_SIZE):
            model = self._merge_parts(parts.pop(), model)
        return replace(self, parts=(*parts, model))

    def _merge_parts(self, older: BayesModel, newer: BayesModel) -> BayesModel:
        return replace(merge_models(older, newer, self.match_by_value), settings=newer.settings)


def _needs_full_merge(parts: list[BayesModel], new_part: BayesModel) -> bool:
    """Return whether merging `new_part` could raise `InputError`, or change the first part's kinds or bin edges.

    Such a merge cannot be deferred, since an error must be raised for the batch that caused it.
    """
    all_parts = [*parts, new_part]
    max_code_count = sum(_count_max_categories(part.schema) + 1 for part in all_parts)
    max_size = len(new_part.classes) * sum(part.spec.size // len(part.classes) for part in all_parts)
    if max_code_count > MAX_CATEGORIES or max_size > MAX_MODEL_SIZE:
        return True
    if (new_part.has_values & ~parts[0].has_values).any():  # a column has its first values
        return True
    first_edges = parts[0].schema.grids
    return any(not np.array_equal(edges, first_edges.get(j, edges)) for j, edges in new_part.schema.grids.items())


def _count_max_categories(schema: Schema) -> int:
    """Return the largest number of categories or tokens in any one column."""
    return max(map(len, (*schema.levels, *schema.vocabularies.values())), default=0)


def merge_models(first: BayesModel, second: BayesModel, match_by_value: bool = True) -> BayesModel:
    """Return the model of both models' rows, with the settings and the column order of `first`.

    With `match_by_value`, labels and categories that denote the same number match, such as "3.1" and "3.10". It must
    be False for the batches of one file, where two string forms are two different codes.
    """
    second_positions = _match_columns(first.schema, second.schema)
    guess = match_by_value and first.conversions.guess and second.conversions.guess
    if guess:
        second = _normalize_categories(second, first.schema, second_positions)
    schema = _merge_schemas(first, second, second_positions, match_by_value)
    guess_labels = guess and first.file_layout is not None and second.file_layout is not None
    classes, first_class_indices, second_class_indices = unite_classes(
        first.classes, second.classes, match_by_value, guess_labels
    )
    spec = ModelSpec(schema, len(classes))
    statistics = _convert_statistics(first, spec, np.arange(len(second_positions)), first_class_indices)
    spec.add_statistics(statistics, _convert_statistics(second, spec, second_positions, second_class_indices))
    return BayesModel(
        spec, classes, statistics, first.settings, first.file_layout, first.conversions.merged(second.conversions)
    )


def sort_categories(model: BayesModel) -> BayesModel:
    """Return a copy of `model` with each column's categories sorted, as a single fit to all its rows has them."""
    schema = replace(model.schema, levels=tuple(tuple(sorted(categories)) for categories in model.schema.levels))
    spec = ModelSpec(schema, len(model.classes))
    statistics = _convert_statistics(model, spec, np.arange(len(schema.kinds)), np.arange(len(model.classes)))
    return replace(model, spec=spec, statistics=statistics)


def _match_columns(first: Schema, second: Schema) -> np.ndarray:
    """Return the position in `second` of each column of `first`. They match by name, if both have names."""
    if len(first.kinds) != len(second.kinds):
        raise InputError(
            f"Cannot merge models of {len(first.kinds)} and {len(second.kinds)} columns; fit both to the same columns, "
            "with `guess=False` if one fit dropped a column of row numbers."
        )
    if first.names is None or second.names is None:
        return np.arange(len(first.kinds))
    positions = {name: position for position, name in enumerate(second.names)}
    return np.array([positions[name] for name in match_names(second.names, first.names)])


def _normalize_categories(model: BayesModel, reference: Schema, model_positions: np.ndarray) -> BayesModel:
    """Return `model` with each category in the string form that `reference` has for it, where one can be guessed.

    `model_positions` is the position in `model` of each column of `reference`.
    """
    schema = model.schema
    categorical_positions = model_positions[reference.positions[CATEGORICAL]].tolist()
    reference_indexes = dict(zip(categorical_positions, reference.indexes, strict=True))
    normalized = []
    for position, categories in zip(schema.positions[CATEGORICAL].tolist(), schema.levels, strict=True):
        if position in reference_indexes:
            replacements = reference_indexes[position].respellings(from_objects(categories))
            if replacements:
                categories = tuple(replacements.get(category, category) for category in categories)
        normalized.append(categories)
    if tuple(normalized) == schema.levels:
        return model
    return replace(model, spec=ModelSpec(replace(schema, levels=tuple(normalized)), len(model.classes)))


def _merge_schemas(first: BayesModel, second: BayesModel, second_positions: np.ndarray, match_by_value: bool) -> Schema:
    """Return the union of both schemas. `second_positions` is the position in `second` of each column of `first`."""
    schema = first.schema
    kinds = _merge_kinds(first, second, second_positions)
    categories = _merge_categories(schema, second.schema, second_positions, kinds, match_by_value)
    bin_edges = {
        j: _merge_bin_edges(first, j, second, int(second_positions[j]))
        for j in np.flatnonzero(kinds == KERNEL).tolist()
    }
    vocabularies = {}
    for j in np.flatnonzero(kinds == TEXT).tolist():
        tokens = {*schema.vocabularies.get(j, ()), *second.schema.vocabularies.get(int(second_positions[j]), ())}
        vocabularies[j] = vocabulary(schema.name(j), tokens)
    if np.array_equal(kinds, schema.kinds) and categories == schema.levels and not bin_edges and not vocabularies:
        return schema  # which keeps its cached lookup tables
    return Schema(schema.names, kinds, categories, bin_edges, vocabularies)


def _merge_kinds(first: BayesModel, second: BayesModel, second_positions: np.ndarray) -> np.ndarray:
    """Return each column's kind. A column that is empty in one model takes its kind from the other."""
    second_kinds = second.schema.kinds[second_positions]
    if (first.schema.kinds == second_kinds).all():
        return first.schema.kinds.copy()
    kinds = np.where(first.has_values, first.schema.kinds, second_kinds)
    conflicts = np.flatnonzero((kinds != second_kinds) & second.has_values[second_positions])
    if len(conflicts):
        j = conflicts[0]
        raise InputError(
            f"Column {first.schema.name(j)!r} is {KINDS[kinds[j]]} in one model and {KINDS[second_kinds[j]]} in the "
            "other; fit both with the same kinds, using `kinds`."
        )
    return kinds


def _merge_categories(
    first: Schema, second: Schema, second_positions: np.ndarray, kinds: np.ndarray, match_by_value: bool
) -> tuple[tuple[str, ...], ...]:
    """Return each categorical column's categories: those of `first`, followed by the new ones of `second`."""
    first_column_indices = {position: index for index, position in enumerate(first.positions[CATEGORICAL].tolist())}
    second_categories = dict(zip(second.positions[CATEGORICAL].tolist(), second.levels, strict=True))
    merged = []
    for j in np.flatnonzero(kinds == CATEGORICAL).tolist():
        categories = second_categories.get(int(second_positions[j]), ())
        if j in first_column_indices:
            index = first_column_indices[j]
            is_new = first.indexes[index].find(categories, match_by_value) < 0
            categories = first.levels[index] + tuple(categories[i] for i in np.flatnonzero(is_new))
        check_category_count(first.name(j), len(categories))
        merged.append(categories)
    return tuple(merged)


def _merge_bin_edges(first: BayesModel, first_position: int, second: BayesModel, second_position: int) -> np.ndarray:
    """Return a "kernel" column's edges: the models' own if they agree, or else quantiles of both models' values."""
    if not first.has_values[first_position]:
        return second.schema.grids[second_position]
    if not second.has_values[second_position]:
        return first.schema.grids[first_position]
    if np.array_equal(second.schema.grids[second_position], first.schema.grids[first_position]):
        return second.schema.grids[second_position]
    second_points, second_weights = _make_weighted_points(second, second_position)
    first_points, first_weights = _make_weighted_points(first, first_position)
    return grid_of(np.append(second_points, first_points), np.append(second_weights, first_weights))


def _make_weighted_points(model: BayesModel, position: int) -> tuple[np.ndarray, np.ndarray]:
    kind = model.spec.kinds.density
    return kind.make_weighted_points(kind.positions.searchsorted(position), model.statistics.per_kind.density)


def _convert_statistics(
    source: BayesModel, target_spec: ModelSpec, source_positions: np.ndarray, target_classes: np.ndarray
) -> SufficientStatistics:
    """Return a copy of the statistics of `source` in the layout of `target_spec`.

    `source_positions` is the position in `source` of each target column, and `target_classes` is the target's index of
    each class of `source`.
    """
    statistics = target_spec.allocate_statistics()
    statistics.class_sizes[target_classes] = source.class_sizes
    for index, kind in target_spec.active_kinds.items():
        source_kind = source.spec.kinds[index]
        positions = source_positions[kind.positions]
        target_columns = np.flatnonzero(source.schema.kinds[positions] == KINDS.index(kind.name))
        source_columns = np.searchsorted(source_kind.positions, positions[target_columns])
        mapping = IndexMapping(target_classes, target_columns, source_columns, source.class_sizes)
        kind.copy_statistics(source_kind, source.statistics.per_kind[index], mapping, statistics.per_kind[index])
    return statistics
