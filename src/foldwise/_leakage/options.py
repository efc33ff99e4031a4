"""`LeakageOptions`: which protections a call enables, and how they are applied to a task in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

from .._data.dataset import Dataset
from .._data.schema import Kinds
from .._errors import check_bool, check_choice
from .._learners.base import Learner
from .._learners.task import LearningTask
from .._resampling.splitters import TimeSplit
from .duplicates import group_duplicate_rows
from .time_series import detect_time_column


class LeakageOptions(NamedTuple):
    guess: bool  # whether to detect a time series
    group_duplicates: bool
    kinds: Kinds = None  # its keys are the columns that the models' `kinds` name, which must remain features

    @classmethod
    def from_arguments(cls, guess: bool, duplicates: str | None, X: Any, learners: Iterable[Learner]) -> Self:
        """Validate a public function's arguments. `X` may be a `File` that turns `guess` off itself."""
        guess = check_bool("guess", guess) and getattr(X, "guess", True) is not False
        kinds = {column: "" for learner in learners if isinstance(learner.kinds, Mapping) for column in learner.kinds}
        if duplicates is None:
            group_duplicates = guess
        else:
            group_duplicates = check_choice("duplicates", duplicates, ("group", "ignore")) == "group"
        return cls(guess, group_duplicates, kinds)


def apply_leakage_options(task: LearningTask, cv: Any, options: LeakageOptions) -> LearningTask:
    """Return `task` with any detected time column as its time, and with its duplicate rows as groups."""
    if task.data.time is None and (options.guess or isinstance(cv, TimeSplit)):
        task = _with_data(task, detect_time_column(task, cv, options.kinds))
    if options.group_duplicates:
        task = _with_data(task, group_duplicate_rows(task, cv))
    return task


def _with_data(task: LearningTask, data: Dataset) -> LearningTask:
    """Return `task` itself if `data` is unchanged, which keeps its cached properties."""
    return task if data is task.data else replace(task, data=data)
