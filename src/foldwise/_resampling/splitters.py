"""The public splitters. Each also works as scikit-learn's `cv=`."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.columns import factorize
from .._data.containers import as_column, count_rows
from .._data.dataset import Dataset
from .._data.labels import encode_labels
from .._data.limits import MAX_SPLITS
from .._data.timeline import sampled_rows
from .._errors import InputError, check_count, check_fraction
from .._metrics.design import Design
from .._runtime.seeds import Rng, resolve_seed
from .forward import find_block_start_times, make_forward_splits
from .splits import SplitIndices, Splits, make_random_splits
from .strata import RowPartition

# Phrases for messages. The command line has other names for `test` and `k`, and its --test is another option.
_TEST_FRACTION = "The test fraction"
_FOLD_COUNT = "The number of folds"
_MAX_FOLDS = 10_000  # of NestedCV and TimeSplit, whose cost grows with the square of k

# By `Dataset.unit`, or None without groups.
_UNIT_NOUNS = {None: "rows", "groups": "groups", "copies": "distinct rows"}
_UNIT_DESCRIPTIONS = {None: "", "groups": " of whole groups", "copies": " with copies together"}


class Splitter(ABC):
    @property
    def _is_stratified(self) -> bool:
        return bool(getattr(self, "stratify", False))

    @abstractmethod
    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        """Return the design for `unit_count` rows or groups. If they are too few, the error calls them `unit_noun`."""

    @abstractmethod
    def _describe_scheme(self, qualifier: str) -> str:
        """Return the splitter's name for a report. `qualifier` is "stratified " or empty."""

    @abstractmethod
    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits that `split` yields."""

    def get_metadata_routing(self) -> Any:
        """Request `groups` from scikit-learn's metadata routing, so that no group is divided."""
        from sklearn.model_selection import GroupKFold

        return GroupKFold().get_metadata_routing()

    def _make_splits(self, data: Dataset, rows_by_class: RowPartition | None, seed: int) -> Splits:
        """Return the splits of `data`. `rows_by_class` is None for a regression target."""
        unit = None if data.groups is None else data.unit
        design = self._make_design(data.group_count or len(data), _UNIT_NOUNS[unit])
        description = self._describe_splits(rows_by_class is not None, unit)
        rows_by_stratum = rows_by_class if self._is_stratified else None
        return make_random_splits(design, description, rows_by_stratum, data.groups, seed, data.labeled_rows)

    def _describe_splits(self, has_classes: bool, unit: str | None) -> str:
        """Describe the splits for a report. `unit` is `Dataset.unit`, or None without groups."""
        qualifier = "stratified " if self._is_stratified and has_classes else ""
        return self._describe_scheme(qualifier) + _UNIT_DESCRIPTIONS[unit]

    def split(self, X: Any, y: Any = None, groups: Any = None, *, rng: Rng = 0) -> SplitIndices:
        """Yield `(train, test)` row indices, the same that `evaluate` uses with this `rng`.

        The splits are stratified only if `y` holds class labels. Each of `groups` stays on one side of a split.
        """
        rows_by_class = None
        if self._is_stratified and y is not None and np.ndim(y) == 1:
            with suppress(InputError):  # raised for a regression target
                classes, labels = encode_labels(as_column(y))
                rows_by_class = RowPartition.from_codes(labels, len(classes))
        row_count = count_rows(X)
        if groups is not None:
            groups = factorize(as_column(groups))
            group_value_count = np.count_nonzero(groups.codes >= 0)
            if not len(groups) == group_value_count == row_count:
                raise InputError(
                    f"`groups` must have one value for each of the {row_count:,} rows of `X`, got {len(groups):,} "
                    f"values, of which {len(groups) - group_value_count:,} are missing."
                )
        data = Dataset(X, np.broadcast_to(0, row_count), groups)
        return self._make_splits(data, rows_by_class, resolve_seed(rng)).iter_indices()


def _compute_test_size(test_fraction: float, unit_count: int, unit_noun: str) -> int:
    """Round the test size so that both the training set and the test set have at least one unit."""
    _check_unit_count("A hold-out", 2, unit_count, unit_noun)
    return min(max(round(test_fraction * unit_count), 1), unit_count - 1)


def _check_unit_count(subject: str, minimum: int, unit_count: int, unit_noun: str, max_folds: int = 0) -> None:
    """Raise `InputError` if `unit_count` is under `minimum`. The message suggests `max_folds` if that is not 0."""
    if unit_count < minimum:
        remedy = f"use at most {max_folds:,} folds" if max_folds else f"provide more {unit_noun}"
        raise InputError(f"{subject} needs at least {minimum:,} {unit_noun}, got {unit_count:,}; {remedy}.")


def _check_repeats(repeats: int, splits_per_repeat: int = 1) -> None:
    check_count("repeats", repeats, maximum=max(1, MAX_SPLITS // splits_per_repeat))


def _format_repeats(repeats: int) -> str:
    return f"{repeats:,} x " if repeats > 1 else ""


@dataclass(frozen=True)
class HoldOut(Splitter):
    """One split, which tests the fraction `test` of the rows. The interval is for the model that was tested."""

    test: float = 1 / 3
    stratify: bool = True

    def __post_init__(self) -> None:
        check_fraction(_TEST_FRACTION, self.test)

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        return Design("holdout", unit_count=unit_count, test_size=_compute_test_size(self.test, unit_count, unit_noun))

    def _describe_scheme(self, qualifier: str) -> str:
        return f"a {qualifier}{self.test:.0%} hold-out"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1


@dataclass(frozen=True)
class Subsampling(Splitter):
    """`repeats` independent hold-outs, each of which tests the fraction `test` of the rows."""

    repeats: int = 100
    test: float = 1 / 3
    stratify: bool = True

    def __post_init__(self) -> None:
        _check_repeats(self.repeats)
        check_fraction(_TEST_FRACTION, self.test)

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        test_size = _compute_test_size(self.test, unit_count, unit_noun)
        return Design("subsampling", (int(self.repeats), 1), unit_count=unit_count, test_size=test_size)

    def _describe_scheme(self, qualifier: str) -> str:
        return f"{_format_repeats(self.repeats)}{qualifier}{self.test:.0%} subsampling"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.repeats


@dataclass(frozen=True)
class KFold(Splitter):
    """`repeats` shuffled partitions into `k` folds, whose sizes differ by at most one."""

    k: int = 10
    repeats: int = 10
    stratify: bool = True

    def __post_init__(self) -> None:
        k = check_count(_FOLD_COUNT, self.k, minimum=2)
        _check_repeats(self.repeats, k)

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        k = int(self.k)
        max_folds = unit_count if unit_count >= 2 else 0
        _check_unit_count(f"Cross-validation with {k:,} folds", k, unit_count, unit_noun, max_folds)
        return Design("kfold", (int(self.repeats), k), unit_count=unit_count)

    def _describe_scheme(self, qualifier: str) -> str:
        return f"{_format_repeats(self.repeats)}{qualifier}{self.k}-fold cross-validation"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.k * self.repeats


@dataclass(frozen=True)
class LeaveOneOut(Splitter):
    """Test each row, or each group, on the model fitted to all the others."""

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        _check_unit_count("Leave-one-out", 2, unit_count, unit_noun)
        return Design("loo", (1, unit_count), unit_count=unit_count, test_size=1)

    def _describe_scheme(self, qualifier: str) -> str:
        return "leave-one-out cross-validation"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return count_rows(X) if groups is None else len(factorize(as_column(groups)).values)


@dataclass(frozen=True)
class Bootstrap(Splitter):
    """Train on n rows drawn with replacement, and test on the out-of-bag rows. The estimate is .632+."""

    repeats: int = 200

    def __post_init__(self) -> None:
        _check_repeats(self.repeats)

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        _check_unit_count("The bootstrap", 2, unit_count, unit_noun)
        return Design("bootstrap", (int(self.repeats), 1), unit_count=unit_count)

    def _describe_scheme(self, qualifier: str) -> str:
        return f"{self.repeats:,} bootstrap samples"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.repeats


@dataclass(frozen=True)
class NestedCV(Splitter):
    """Unstratified k-fold that also leaves out each pair of folds (Bates, Hastie and Tibshirani 2024).

    `split` and a result's `splits()` yield the outer folds only.
    """

    k: int = 10
    repeats: int = 50

    def __post_init__(self) -> None:
        k = check_count(_FOLD_COUNT, self.k, minimum=3, maximum=_MAX_FOLDS)
        _check_repeats(self.repeats, k * (k + 1))

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        k = int(self.k)
        repeats = int(self.repeats)
        max_folds = unit_count // 2 if unit_count >= 6 else 0
        _check_unit_count(f"Nested cross-validation with {k:,} folds", 2 * k, unit_count, unit_noun, max_folds)
        return Design("nested", (repeats, k), (repeats, k, k), unit_count)

    def _describe_scheme(self, qualifier: str) -> str:
        return f"{_format_repeats(self.repeats)}nested {self.k}-fold cross-validation"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.k * self.repeats


@dataclass(frozen=True)
class PairedSubsampling(Splitter):
    """Subsampling, repeated within both halves of `pairs` random halvings (Nadeau and Bengio 2003).

    `split` and a result's `splits()` yield the splits of the whole table only.
    """

    repeats: int = 15
    pairs: int = 10
    test: float = 0.1

    def __post_init__(self) -> None:
        pairs = check_count("pairs", self.pairs, maximum=MAX_SPLITS // 4)
        _check_repeats(self.repeats, 1 + 2 * pairs)
        if check_fraction(_TEST_FRACTION, self.test) >= 0.5:
            raise InputError(f"{_TEST_FRACTION} must be under 0.5, to fit within half of the rows, got {self.test}.")

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        _check_unit_count("Paired subsampling", 4, unit_count, unit_noun)
        repeats = int(self.repeats)
        test_size = min(_compute_test_size(self.test, unit_count, unit_noun), unit_count // 2 - 1)
        return Design("paired", (repeats, 1), (int(self.pairs), 2, repeats), unit_count, test_size)

    def _describe_scheme(self, qualifier: str) -> str:
        return f"{_format_repeats(self.repeats)}{self.test:.0%} subsampling with {self.pairs} halvings"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.repeats


@dataclass(frozen=True)
class TimeSplit(Splitter):
    """Divide the rows into `k` + 1 blocks of time, and test each but the first on the model fitted to earlier blocks.

    Rows with equal times stay in one block, and the last `gap` rows before a block are not trained on. The time is
    `evaluate`'s `time`, or else a column of dates, or else the row order.
    """

    k: int = 10
    gap: int = 0

    def __post_init__(self) -> None:
        check_count(_FOLD_COUNT, self.k, minimum=2, maximum=_MAX_FOLDS)
        check_count("gap", self.gap, minimum=0)

    def _make_design(self, unit_count: int, unit_noun: str) -> Design:
        max_folds = unit_count - 1 if unit_count >= 3 else 0
        _check_unit_count(f"Forward chaining with {self.k:,} folds", self.k + 1, unit_count, unit_noun, max_folds)
        return Design("time", (1, int(self.k)), unit_count=unit_count)

    def _describe_scheme(self, qualifier: str) -> str:
        return self._describe_blocks(self.k)

    def _describe_blocks(self, block_count: int) -> str:
        gap_description = f", after a gap of {self.gap:,} rows" if self.gap else ""
        return f"testing forward in time on {block_count:,} blocks{gap_description}"

    def _make_splits(self, data: Dataset, rows_by_class: RowPartition | None, seed: int) -> Splits:
        self._make_design(len(data), "rows")  # validates the row count; tied times may then give fewer blocks
        input_rows = np.arange(len(data)) if data.labeled_rows is None else data.labeled_rows
        times = input_rows if data.time is None else data.time
        # The blocks come from the same sample of rows as when the table is streamed.
        start_times = find_block_start_times(times[sampled_rows(input_rows, data.input_row_count)], self.k)
        description = self._describe_blocks(len(start_times))
        return make_forward_splits(times, start_times, self.gap, data.group_codes, description)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.k


def resolve_splitter(cv: Any, unit_count: int, has_time: bool = False) -> Splitter | None:
    """Return the built-in splitter that `cv` stands for, or None if `cv` is an external splitter or a list of splits.

    `cv=None` gives the default splitter, with fewer folds if `unit_count` requires it.
    """
    if cv is None:
        if has_time:
            return TimeSplit(min(TimeSplit.k, max(unit_count - 1, 2)))
        return KFold(min(KFold.k, max(unit_count, 2)))
    if isinstance(cv, int | np.integer):
        return TimeSplit(cv) if has_time else KFold(cv)  # type: ignore[arg-type]
    if has_time and not isinstance(cv, TimeSplit):
        raise InputError(
            f"`time` needs forward-chaining splits, but `cv` is a {type(cv).__name__}. "
            "Use `TimeSplit()`, or omit `time`."
        )
    if type(cv).__name__ == "LeaveOneOut" and type(cv).__module__.startswith("sklearn."):
        return LeaveOneOut()  # listing scikit-learn's splits would take quadratic time
    return cv if isinstance(cv, Splitter) else None
