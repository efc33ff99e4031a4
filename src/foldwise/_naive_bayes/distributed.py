"""Fitting many files on an executor. Each worker reads a file, and returns only its model and its counts."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn, to_string_forms
from .._data.dataset import Dataset, FileDataset, Roles, check_not_empty, is_name
from .._data.diagnostics import DataDescription, describe_from_counts
from .._data.file_inputs import open_training_file
from .._data.files.file import as_file, is_file
from .._data.files.folders import JoinedTable
from .._data.files.formats import open_on
from .._data.prescan import grids_of
from .._data.respelling import LabelNormalizer
from .._errors import InputError
from .._runtime.jobs import Chunk, run_job
from .fitting import BatchTotals, BinEdges, accumulate_batches, finalize_model
from .merging import IncrementalModel, sort_categories
from .model import BayesModel
from .settings import BayesSettings

_StringCounts = dict[Hashable, Counter[str]]  # for each column of strings, the number of rows that have each string


class _FileResult(NamedTuple):
    model: BayesModel | None  # None if no row had a label
    row_count: int  # of the rows that had a label
    unlabeled_count: int
    string_counts: _StringCounts


def fit_on_executor(
    executor: Executor, X: Any, roles: Roles, settings: BayesSettings, guess: bool
) -> tuple[BayesModel, DataDescription]:
    """Fit the files of `X`, and describe their data. Column types are inferred here, so that all workers agree."""
    if not is_file(X) or not all(role is None or is_name(role) for role in roles):
        raise InputError(
            f"An `executor` fits to files, so `X` must be a directory or a glob pattern and `y` a column name, "
            f"got {type(X).__name__} and {type(roles.target).__name__}. It does not support `sample_weight`."
        )
    file = as_file(X, guess)
    source = open_training_file(file, roles, settings.kinds, for_fit=True, remote=open_on(executor, file))
    bin_edges = grids_of(source, settings.kinds)

    # Variants of one string, such as "Yes" and "yes", can be found only from the counts of all files. So the first
    # pass normalizes nothing, and is repeated if there are any.
    unnormalized_source = replace(source, merger=LabelNormalizer.from_counts({}))
    totals, string_counts = _fit_files(executor, unnormalized_source, settings, bin_edges)
    if source.reading.guess:
        normalizer = LabelNormalizer.from_counts(string_counts)
        if normalizer.changes:
            source = replace(source, merger=normalizer)
            totals, _ = _fit_files(executor, source, settings, bin_edges)

    check_not_empty(totals.row_count, totals.unlabeled_count, source.origin)
    first_batch = next(filter(len, source.batches()))
    totals = totals._replace(has_numeric_labels=not isinstance(first_batch.target, DictionaryColumn))
    model = finalize_model(totals, settings, source.origin)
    return sort_categories(model), _describe_data(source, first_batch, model, totals)


def _describe_data(
    source: FileDataset, first_batch: Dataset, model: BayesModel, totals: BatchTotals
) -> DataDescription:
    """Describe the data from the model's statistics. With weights, the counts of missing values are approximate."""
    row_count = totals.row_count
    total_weight = max(model.statistics.class_sizes.sum(), np.finfo(float).tiny)
    missing_counts = row_count - model.observed_counts * (row_count / total_weight)
    counts = DataDescription(
        source.origin, row_count, totals.unlabeled_count, groups=0, classes=model.classes, class_sizes=model.class_sizes
    )
    return describe_from_counts(first_batch, counts, missing_counts.round(), model.schema)


def _fit_files(
    executor: Executor, source: FileDataset, settings: BayesSettings, bin_edges: BinEdges
) -> tuple[BatchTotals, _StringCounts]:
    """Fit each file on the executor, and merge the results in file order. `has_numeric_labels` is not determined."""
    assert isinstance(source.table, JoinedTable)
    chunks = [Chunk(str(file_index), file_index) for file_index in range(source.table.files)]
    job = source, settings, bin_edges
    model: IncrementalModel | None = None
    row_count = 0
    unlabeled_count = 0
    string_counts: _StringCounts = {}
    for result in run_job(_fit_file, job, chunks, title="Fitting", n_jobs=1, progress=None, executor=executor):
        row_count += result.row_count
        unlabeled_count += result.unlabeled_count
        for name, counts in result.string_counts.items():
            string_counts.setdefault(name, Counter()).update(counts)
        if result.model is None:
            continue
        if model is None:
            model = IncrementalModel((result.model,), match_by_value=False)
        else:
            model = model.with_part(result.model)
    return BatchTotals(model, row_count, unlabeled_count, has_numeric_labels=False), string_counts


def _fit_file(job: tuple[FileDataset, BayesSettings, BinEdges], file_index: int) -> _FileResult:
    """Fit one file of the job's source. This runs on a worker."""
    source, settings, bin_edges = job
    assert isinstance(source.table, JoinedTable)
    table, file_rows = source.table.member(file_index)
    roles = source.roles
    if isinstance(roles.weights, np.ndarray):
        roles = roles._replace(weights=roles.weights[file_rows])
    string_counts: _StringCounts = {}

    def count_strings(batches: Iterable[Dataset]) -> Iterator[Dataset]:
        for batch in batches:
            names = (*batch.features.names, roles.target)
            columns = (*batch.features.columns, batch.target)
            for name, column in zip(names, columns, strict=True):
                if type(column) is DictionaryColumn:  # free text is a subclass, and is never normalized
                    counts = dict(zip(to_string_forms(column.values), column.sizes().tolist(), strict=True))
                    string_counts.setdefault(name, Counter()).update(counts)
            yield batch

    batches = replace(source, table=table, roles=roles).batches()
    totals = accumulate_batches(count_strings(batches), settings, n_jobs=1, bin_edges=bin_edges)
    model = None if totals.model is None else totals.model.merged
    return _FileResult(model, totals.row_count, totals.unlabeled_count, string_counts)
