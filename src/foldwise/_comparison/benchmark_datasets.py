"""Load the data sets of a benchmark, and make the splits of each."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._data.dataset import Dataset, Roles
from .._data.files.file import is_file
from .._data.inputs import open_data
from .._data.schema import Kinds
from .._errors import InputError, format_list
from .._leakage.options import LeakageOptions, apply_leakage_options
from .._learners.task import LearningTask
from .._metrics.base import Metric, Response
from .._metrics.catalogue import MetricRequest
from .._metrics.pointwise import get_default_metric
from .._resampling.splits import Splits
from .models import deduplicate_names
from .outcomes import add_note_on_error, describe_failure


class _DatasetArgument(NamedTuple):
    """One item of the `datasets` argument."""

    X: Any
    y: Any = None
    groups: Any = None


class SplitDataset(NamedTuple):
    """A data set that is ready for every model to be evaluated on it."""

    data: Dataset  # includes an inferred time column, and duplicate rows as groups
    splits: Splits
    metric_request: MetricRequest  # with this data set's positive class


class SplitOutcome(NamedTuple):
    """The result of splitting all data sets. Each name is a key of either `datasets` or `failures`."""

    datasets: dict[str, SplitDataset]
    failures: dict[str, str]
    ranking_metric: Metric  # the named metric or else the error, bound to the classes of the last of `datasets`


def load_datasets(datasets: Any, roles: Roles, kinds: Kinds, guess: bool) -> dict[str, Dataset]:
    """Load every data set, by name, so that a wrong path or column name raises before any model is fitted.

    `roles` has the arguments `groups`, `sample_weight` and `time`. Each applies to all data sets, or is a dict by name.
    """
    arguments = _parse_datasets(datasets)
    check_dataset_names("groups", roles.groups, arguments)
    check_dataset_names("sample_weight", roles.weights, arguments)
    check_dataset_names("time", roles.time, arguments)

    loaded = {}
    for name, argument in arguments.items():
        groups = _get_dataset_option(roles.groups, name)
        if groups is not None and argument.groups is not None:
            raise InputError(f"The data set {name!r} has groups in both its tuple and `groups`; omit one of them.")
        dataset_roles = Roles(
            target=argument.y,
            groups=argument.groups if groups is None else groups,
            weights=_get_dataset_option(roles.weights, name),
            time=_get_dataset_option(roles.time, name),
        )
        with add_note_on_error(f"the data set {name!r}"):
            loaded[name] = open_data(argument.X, dataset_roles, kinds, guess).load()
    return loaded


def _parse_datasets(datasets: Any) -> dict[str, _DatasetArgument]:
    """Convert a file, a list or a dict to its items, by unique name. An unnamed file is named after its stem."""
    if is_file(datasets):
        items = [datasets]
    elif isinstance(datasets, Mapping):
        items = list(datasets.values())
    elif isinstance(datasets, Iterable):
        items = list(datasets)
    else:
        raise InputError(f"`datasets` must be a dict from name to (X, y), or a list of files, got {datasets!r}.")
    if not items:
        raise InputError("`datasets` is empty; pass a dict from name to (X, y), or a list of files.")
    arguments = [_parse_dataset(item) for item in items]

    if isinstance(datasets, Mapping):
        names = [str(key) for key in datasets]
    else:
        names = [
            Path(argument.X).stem if is_file(argument.X) else f"data set {number}"
            for number, argument in enumerate(arguments, 1)
        ]
    return dict(zip(deduplicate_names(names), arguments, strict=True))


def _parse_dataset(item: Any) -> _DatasetArgument:
    if is_file(item):
        return _DatasetArgument(item)
    is_sequence = isinstance(item, tuple | list)
    if is_sequence and len(item) in (2, 3):
        return _DatasetArgument(*item)
    length_text = f" of length {len(item):,}" if is_sequence else ""
    raise InputError(
        f"Each item of `datasets` must be (X, y), (X, y, groups) or a file, got {type(item).__name__}{length_text}; "
        "pass one data set as [(X, y)]."
    )


def check_dataset_names(parameter: str, option: Any, dataset_names: Collection[str]) -> None:
    """Raise `InputError` if `option`, the value of `parameter`, is a dict with a key that names no data set."""
    if not isinstance(option, Mapping):
        return
    if unknown_names := set(map(str, option)).difference(dataset_names):
        raise InputError(
            f"`{parameter}` has keys that name no data set: {format_list(sorted(unknown_names))}; "
            f"use {format_list(dataset_names)}."
        )


def _get_dataset_option(option: Any, dataset_name: str) -> Any:
    """Return a data set's entry, or None, if `option` is a dict. Any other `option` applies to every data set."""
    if not isinstance(option, Mapping):
        return option
    return {str(key): value for key, value in option.items()}.get(dataset_name)


def split_datasets(
    datasets: Mapping[str, Dataset],
    cv: Any,
    request: MetricRequest,
    response: Response,
    leakage_options: LeakageOptions,
    seed: int,
) -> SplitOutcome:
    """Split each data set, or record why it cannot be split. If none can, raise the first failure as `InputError`.

    `request.positive` applies to all data sets, or is a dict by name.
    """
    primary_metric = get_default_metric(response)
    successes = {}
    failures = {}
    for name, data in datasets.items():
        dataset_request = request._replace(positive=_get_dataset_option(request.positive, name))
        try:
            task = LearningTask.from_data(data, primary_metric, seed)
            task = apply_leakage_options(task, cv, _restrict_leakage_options(leakage_options, data))
            task = task.with_metrics(dataset_request)
            successes[name] = SplitDataset(task.data, task.make_splits(cv), dataset_request)
            ranking_metric = dataset_request.bind(response, task.classes, task.positive, weighted=False)[0]
        except ValueError as error:  # an `InputError`, or an error of a scikit-learn splitter
            failures[name] = describe_failure(error)
    if not successes:
        raise InputError(next(iter(failures.values())))
    return SplitOutcome(successes, failures, ranking_metric)


def _restrict_leakage_options(options: LeakageOptions, data: Dataset) -> LeakageOptions:
    """Disable the leakage checks for a data set that opts out of the call's `guess`, as `File(guess=False)` does."""
    if options.guess and not data.origin.reading.guess:
        return LeakageOptions(guess=False, group_duplicates=False)
    return options
