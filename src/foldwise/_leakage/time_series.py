"""Detect that a table is a time series, and choose the columns that hold its time."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .._data.dataset import Dataset
from .._data.schema import Kinds
from .._data.timeline import INDEX, SerialDependence, Timeline, check_times
from .._errors import InputError, format_list
from .._formatting import Note
from .._learners.task import LearningTask
from .._resampling.splitters import TimeSplit


class TimeColumnChoice(NamedTuple):
    names: list[Any]  # the columns to use as the time, finest first; `INDEX` stands for a pandas index
    warnings: list[str]


def detect_time_column(task: LearningTask, cv: Any, kinds: Kinds) -> Dataset:
    """Return the task's data, with any time columns moved from its features to its `time`, and with any warnings."""
    data = task.data
    dates = data.dates
    if not dates:
        return data
    timeline = Timeline(data.input_row_count)
    timeline.add(dates, task.target_column, data.labeled_rows, data.input_row_count)
    block_count = TimeSplit().k + 1
    class_count = None if task.classes is None else len(task.classes)
    dependence = timeline.series(block_count, class_count)

    feature_names = getattr(data.features_if_tabular, "names", ())
    names, warnings = choose_time_columns(timeline, dependence, cv, data.groups is None, feature_names, kinds)
    if names:
        times = dates[names[0]]
        check_times(times)
        data = data.with_time(times, [name for name in names if name != INDEX])
    return data.with_warnings(*warnings) if warnings else data


def choose_time_columns(
    timeline: Timeline,
    dependence: SerialDependence | None,
    cv: Any,
    is_ungrouped: bool,
    feature_names: Sequence[Hashable],
    kinds: Kinds,
) -> TimeColumnChoice:
    """Choose the date columns to use as the time, if any, and the note or the warning that explains the choice.

    A `TimeSplit` takes the columns that are in order, or else the finest one. With any other `cv`, only a target with
    serial `dependence` matters: the default `cv` then splits by time if it can, and otherwise there is a warning.
    """
    if isinstance(cv, TimeSplit):
        names = timeline.finest() or timeline.finest(disorder=1)[:1]
    else:
        names = dependence.names if dependence else []
    is_index_only = names == [INDEX]
    remaining_features = set(feature_names).difference(names)
    if not names or not (is_index_only or remaining_features):
        return TimeColumnChoice([], [])

    # A model's `kinds` may name a date column, or depend on the positions of the columns.
    can_remove_columns = is_index_only or not isinstance(kinds, Mapping) or remaining_features.issuperset(kinds)
    description = "the index" if names[0] == INDEX else format_list(names[:1])
    if isinstance(cv, TimeSplit):
        if not can_remove_columns:
            raise InputError(
                f"Cannot use {description} as the time, because the model's kinds depend on that column. "
                f"Pass `time={names[0]!r}`, and specify the kinds without it."
            )
        return TimeColumnChoice(names, [Note(f"Took {description} for the time; `time=...` names another column.")])

    assert dependence is not None
    evidence = (
        f"The rows are in order of {description}, and the target's autocorrelation is {dependence.autocorrelation:.2f}"
    )
    if cv is None and is_ungrouped and can_remove_columns and dependence.can_be_tested:
        note = f"{evidence}, so they are tested forward in time, and the time is no feature; `KFold()` shuffles them."
        return TimeColumnChoice(names, [Note(note)])
    if type(cv).__name__ == "TimeSeriesSplit":  # scikit-learn's splitter already tests later rows
        return TimeColumnChoice([], [])
    remedy = "`TimeSplit()`" if names[0] == INDEX else f"`time={names[0]!r}`"
    warning = f"{evidence}. Shuffled splits then flatter a model; to predict later rows, give {remedy}."
    return TimeColumnChoice([], [warning])
