"""Permutations that make the target independent of the features, but keep its dependence within groups or over time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np


class PermutationScheme(NamedTuple):
    description: str  # for reports
    draw_source_rows: Callable[[np.random.Generator], np.ndarray]  # gives `rows`; the permuted target is target[rows]
    is_unrestricted: bool = False  # whether all permutations of the rows are equally likely

    @classmethod
    def from_structure(
        cls, target: np.ndarray, groups: np.ndarray | None, time: np.ndarray | None, is_time_ordered: bool
    ) -> Self:
        """Choose the scheme for a table. If `is_time_ordered`, the row order stands for a missing `time`."""
        if time is not None or is_time_ordered:
            time_order = np.arange(len(target)) if time is None else time.argsort(kind="stable")
            return cls("rotated in time", partial(_draw_circular_shift, time_order))
        if groups is None:
            return cls("shuffled", partial(_permute_rows, len(target)), is_unrestricted=True)
        _, first_rows, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        if np.array_equal(target, target[first_rows[groups]]):  # the target is constant within each group
            return cls("shuffled among whole groups", partial(_permute_groups, first_rows, groups))
        return cls("shuffled within groups, and among groups of one size", partial(_permute_blocks, groups, sizes))


def _permute_rows(row_count: int, generator: np.random.Generator) -> np.ndarray:
    return generator.permutation(row_count)


def _draw_circular_shift(time_order: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    source_rows = np.empty_like(time_order)
    source_rows[time_order] = np.roll(time_order, generator.integers(len(time_order)))
    return source_rows


def _permute_groups(first_rows: np.ndarray, groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Give all the rows of a group the first row of one random group."""
    return generator.permutation(first_rows)[groups]


def _permute_blocks(groups: np.ndarray, group_sizes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Give each group the rows of a random group of the same size, in random order."""
    group_ranks = generator.permutation(len(group_sizes))
    row_ranks = generator.permutation(len(groups))
    source_rows = np.empty(len(groups), np.intp)
    original_order = np.lexsort((groups, group_sizes[groups]))
    source_rows[original_order] = np.lexsort((row_ranks, group_ranks[groups], group_sizes[groups]))
    return source_rows
