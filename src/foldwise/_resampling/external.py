"""A user's splits: those of a scikit-learn splitter, or a list of `(train, test)` indices."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._errors import InputError
from .._formatting import format_count
from .._metrics.design import Design
from .batch import SplitBatch, get_complement_rows
from .splits import Splits

_OVERLAP_WARNING = "Some splits test rows that they train on, so the error is too low; keep the two apart."


@dataclass(frozen=True, eq=False)
class ExternalSplits(Splits):
    """Splits that are all stored. Each is one round, and keeps the given order of its rows."""

    batch: SplitBatch

    @property
    def round_count(self) -> int:
        return self.batch.split_count

    def list_rounds(self, rounds: range) -> SplitBatch:
        return self.batch.take(slice(rounds.start, rounds.stop))


def make_external_splits(cv: Any, data: Dataset, y: np.ndarray, seed: int) -> ExternalSplits:
    """Validate and store the splits of `cv`, and infer their `Design`. `seed` seeds an unseeded splitter."""
    row_count = len(data)
    groups = data.group_codes
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str | type)
    pairs, row_of_input_row = _list_index_pairs(cv, is_splitter, data, y, seed)

    row_pairs = []
    has_overlap = False
    for split_index, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"Split {split_index} of `cv` is not a pair; give each as (train, test) row indices.")
        train_rows, test_rows = (_check_indices(indices, row_count, row_of_input_row, split_index) for indices in pair)
        if groups is not None and np.isin(groups[test_rows], groups[train_rows]).any():
            raise InputError(
                f"Split {split_index} of `cv` has a group in both its training and test rows; use a splitter that "
                "keeps groups together, such as `KFold()`."
            )
        untested_rows = get_complement_rows(test_rows, row_count)
        if len(untested_rows) + len(test_rows) != row_count:
            raise InputError(f"Split {split_index} of `cv` tests a row twice; list each test row once.")
        # A training set that is the complement of its test set is not stored, so memory grows with the test sets.
        is_complement = np.array_equal(train_rows, untested_rows)
        if not (is_complement or has_overlap):
            has_overlap = bool(np.isin(test_rows, train_rows).any())
        row_pairs.append((None if is_complement else train_rows.astype(np.uint32), test_rows.astype(np.uint32)))
    if not row_pairs:
        raise InputError("`cv` gave no splits; if it is an exhausted generator, pass a list.")

    batch = SplitBatch.from_rows(row_pairs)
    design = _infer_design(batch, row_count, has_row_order=data.sampled is None)
    description = format_count(batch.split_count, "split") + (f" by {type(cv).__name__}" if is_splitter else " given")
    return ExternalSplits(design, description, row_count, batch, warnings=(_OVERLAP_WARNING,) if has_overlap else ())


def _list_index_pairs(
    cv: Any, is_splitter: bool, data: Dataset, y: np.ndarray, seed: int
) -> tuple[Iterable[Any], np.ndarray | None]:
    """Return the `(train, test)` pairs of `cv`, and a map from their indices to the rows of `data`.

    A splitter sees only the labelled rows, so its map is None. A list, or a `PredefinedSplit` with a fold for every
    input row, also counts the unlabelled rows, which map to -1.
    """
    if not is_splitter and (isinstance(cv, str) or not isinstance(cv, Iterable)):
        raise InputError(
            f"`cv` must be a splitter such as `KFold()`, a number of folds or a list of splits, got {cv!r}."
        )
    has_fold_per_input_row = len(getattr(cv, "test_fold", ())) == data.input_row_count
    if is_splitter and (data.labeled_rows is None or not has_fold_per_input_row):
        group_arguments = () if data.group_codes is None else (data.group_codes,)
        return _with_seed(cv, seed).split(data.native, y, *group_arguments), None

    pairs = cv.split() if is_splitter else cv
    if data.labeled_rows is None:
        return pairs, None
    row_of_input_row = np.full(data.input_row_count, -1)
    row_of_input_row[data.labeled_rows] = np.arange(len(data))
    return pairs, row_of_input_row


def _with_seed(splitter: Any, seed: int) -> Any:
    """Return `splitter` or, if its `random_state` is None, a copy seeded with `seed`."""
    if getattr(splitter, "random_state", 0) is not None:
        return splitter
    splitter = copy(splitter)
    splitter.random_state = seed % 2**32
    return splitter


def _check_indices(values: Any, row_count: int, row_of_input_row: np.ndarray | None, split_index: int) -> np.ndarray:
    """Convert integer indices or a boolean mask to a non-empty array of labelled rows."""
    indices = np.asarray(values)
    index_stop = row_count if row_of_input_row is None else len(row_of_input_row)
    if indices.dtype.kind == "b" and indices.shape == (index_stop,):
        indices = np.flatnonzero(indices)
    is_integer_vector = indices.ndim == 1 and indices.dtype.kind in "iu"
    if indices.size and not (is_integer_vector and indices.min() >= 0 and indices.max() < index_stop):
        raise InputError(
            f"Split {split_index} of `cv` has indices that are not rows; use integers from 0 to {index_stop - 1}."
        )
    rows = indices.astype(np.intp)
    if row_of_input_row is not None:
        rows = row_of_input_row[rows]
        rows = rows[rows >= 0]
    if not rows.size:
        raise InputError(f"Split {split_index} of `cv` has no training rows or no test rows; remove it.")
    return rows


def _infer_design(batch: SplitBatch, row_count: int, has_row_order: bool) -> Design:
    """Recognise a hold-out, forward-chaining splits and repeated k-fold. A random sample has no row order."""
    split_count = batch.split_count
    if split_count == 1:
        return Design("holdout", unit_count=row_count)
    test_sets = [rows for _, rows in batch.iter_test_sets()]

    if (
        has_row_order
        and all(earlier.max() < later.min() for earlier, later in pairwise(test_sets))
        and all(batch.get_train_rows(row_count, index).max() < rows.min() for index, rows in enumerate(test_sets))
    ):
        return Design("time", (1, split_count), unit_count=row_count)

    k = int(np.searchsorted(batch.test_sizes.cumsum(), row_count)) + 1  # the splits that first test `row_count` rows
    if k > 1 and split_count % k == 0:
        repeats = (np.concatenate(test_sets[start : start + k]) for start in range(0, split_count, k))
        if all(len(rows) == row_count and not len(get_complement_rows(rows, row_count)) for rows in repeats):
            return Design("kfold", (split_count // k, k), unit_count=row_count)
    return Design("external", (split_count, 1), unit_count=row_count)
