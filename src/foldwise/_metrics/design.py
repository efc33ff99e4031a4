"""`Design`: the scheme and the shape of a splitter's splits."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

# "holdout" is any single split, including a separate test set. A user's splits are "kfold" if they form partitions,
# "time" if each tests rows that follow its training rows, and otherwise "external".
Scheme = Literal["holdout", "subsampling", "kfold", "loo", "bootstrap", "nested", "paired", "time", "external"]

PROBED_SPLITS = 40  # only this many outer splits also predict some of their training rows
TIME_BATCHES = 10  # few enough that each batch is longer than the serial dependence between rows
OUT_OF_BAG_FRACTION = 0.37  # of the rows, on average, in a bootstrap sample: 1 / e


class SchemeProperties:
    """Properties of a resampling scheme, shared by `Design` and `LossStatistics`."""

    scheme: Scheme

    @property
    def is_holdout(self) -> bool:
        return self.scheme == "holdout"

    @property
    def is_kfold(self) -> bool:
        return self.scheme == "kfold"

    @property
    def is_leave_one_out(self) -> bool:
        return self.scheme == "loo"

    @property
    def is_bootstrap(self) -> bool:
        return self.scheme == "bootstrap"

    @property
    def is_nested(self) -> bool:
        return self.scheme == "nested"

    @property
    def is_time_ordered(self) -> bool:
        return self.scheme == "time"

    @property
    def targets_full_model(self) -> bool:
        """Whether the estimate is of the model fitted to all rows.

        A hold-out and forward-chaining splits instead test each row once, and describe the models that were tested.
        """
        return not (self.is_holdout or self.is_time_ordered)


@dataclass(frozen=True)
class Design(SchemeProperties):
    """The shape of a splitter's splits. Split indices count the outer splits first, then the inner ones.

    The outer splits give the estimate. Inner splits serve only an interval, and have one of two shapes:

    - nested: (repeats, k, k), where [r, a, b] is fold b, tested on the model fitted without folds a and b;
    - paired: (pairs, 2 halves, repeats).
    """

    scheme: Scheme
    outer_shape: tuple[int, int] = (1, 1)  # (repeats, splits per repeat); leave-one-out is one repeat
    inner_shape: tuple[int, ...] | None = None
    unit_count: int = 0  # the number of rows, or of groups, that are split
    test_size: int = 0  # the number of units in each test set, or 0 if the splitter does not fix it

    @property
    def repeat_count(self) -> int:
        return self.outer_shape[0]

    @property
    def splits_per_repeat(self) -> int:
        return self.outer_shape[1]

    @property
    def outer_split_count(self) -> int:
        return self.outer_shape[0] * self.outer_shape[1]

    @property
    def split_count(self) -> int:
        return self.outer_split_count + (math.prod(self.inner_shape) if self.inner_shape else 0)

    @property
    def fit_count(self) -> int:
        """About how many models the splits need. In a nested design, one model is tested on two folds."""
        return self.split_count // 2 if self.is_nested else self.split_count

    @property
    def tests_per_row(self) -> float:
        """About how many splits, inner ones included, test each row."""
        if self.is_nested:
            return self.outer_split_count
        if self.test_size:
            return self.split_count * self.test_size / self.unit_count
        return self.repeat_count * (OUT_OF_BAG_FRACTION if self.is_bootstrap else 1)

    def estimate_test_rows(self, row_count: int) -> float:
        """Return about how many of `row_count` rows one split tests."""
        return row_count * (self.test_size / self.unit_count or 1 / self.splits_per_repeat)


ONE_TEST_SET = Design("holdout")


def assign_splits_to_time_batches(split_count: int) -> np.ndarray:
    """Return the batch index of each of `split_count` consecutive splits. There are at most `TIME_BATCHES` batches."""
    return np.arange(split_count) * min(split_count, TIME_BATCHES) // split_count
