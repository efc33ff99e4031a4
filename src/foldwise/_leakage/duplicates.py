"""Keep duplicate rows on one side of every split, by making each set of them a group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.columns import DictionaryColumn, factorize
from .._data.copies import MIN_DUPLICATE_FRACTION, DuplicateRule, find_duplicates
from .._data.dataset import Dataset
from .._data.timeline import time_blocks
from .._formatting import Note, format_count
from .._learners.task import LearningTask
from .._resampling.splitters import Splitter, TimeSplit

_MIN_REMAINING_GROUP_FRACTION = 0.5  # if merging would leave fewer of the user's groups, they are not merged


def group_duplicate_rows(task: LearningTask, cv: Any) -> Dataset:
    """Return the task's data with groups that keep duplicates together or, where that is unsafe, with a warning."""
    data = task.data
    features = data.features_if_tabular
    if features is None:
        return data
    detection = find_duplicates(features, task.target_column)
    if not detection:
        return data

    rule, _ = detection
    keys = rule.keys(features, task.target_column, np.arange(len(data)))
    _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    original_rows = first_rows[key_indices]  # for each row, the first row that is equal to it
    duplicate_count = len(data) - len(first_rows)
    if not _can_duplicates_leak(data, original_rows):
        return data

    is_builtin_splitter = cv is None or isinstance(cv, Splitter | int | np.integer)
    if not (rule.is_conclusive and is_builtin_splitter):
        return data.with_warnings(*describe_duplicates(rule, duplicate_count, kept_together=False))
    if data.groups is None:
        grouped = replace(data, groups=factorize(original_rows), unit="copies")
    else:
        merged_groups = _merge_groups(data.groups, original_rows)
        if len(merged_groups.values) < max(2, _MIN_REMAINING_GROUP_FRACTION * data.group_count):
            duplicates = format_count(duplicate_count, "copied row")
            return data.with_warnings(f"Most groups share {duplicates}, which flatters a model; remove the copies.")
        grouped = replace(data, groups=merged_groups)
    return grouped.with_warnings(*describe_duplicates(rule, duplicate_count, kept_together=True))


def _can_duplicates_leak(data: Dataset, original_rows: np.ndarray) -> bool:
    """Return False if the time blocks or the groups of `data` already keep duplicates with their `original_rows`."""
    if data.time is not None:
        # A sensor with a steady signal repeats its readings, but seldom across two blocks.
        blocks = time_blocks(data.time, TimeSplit().k + 1)
        if np.mean(blocks != blocks[original_rows]) < MIN_DUPLICATE_FRACTION:
            return False
    return data.groups is None or not np.array_equal(data.groups.codes, data.groups.codes[original_rows])


def _merge_groups(groups: DictionaryColumn, original_rows: np.ndarray) -> DictionaryColumn:
    """Merge the groups that are connected by duplicate rows, directly or through other groups."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    group_count = len(groups.values)
    edges = groups.codes, groups.codes[original_rows]
    graph = coo_array((np.ones(len(groups)), edges), shape=(group_count, group_count))
    _, component_of_group = connected_components(graph, directed=False)
    return factorize(component_of_group[groups.codes])


def describe_duplicates(
    rule: DuplicateRule, duplicate_count: int, kept_together: bool, is_estimate: bool = False
) -> Iterator[str]:
    """Yield a note if the duplicates were grouped, and otherwise a warning. `is_estimate` qualifies their count."""
    qualifier = "about " if is_estimate else ""
    duplicates = f"{qualifier}{format_count(duplicate_count, 'row')} that are copies of others"
    if kept_together:
        yield Note(f'Kept {duplicates} on their side of each split; `duplicates="ignore"` splits them like any rows.')
    else:
        remedy = "remove them, or use a plan such as `KFold()`" if rule.is_conclusive else "name them with `groups`"
        yield f"There are {duplicates}. A model that is tested on copies of its training rows looks too good; {remedy}."
