"""Fitting a `BayesModel`, to rows in memory or to a sequence of batches."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn
from .._data.containers import Features, is_sparse
from .._data.dataset import AnyDataset, DataOrigin, Dataset, FileDataset, check_not_empty
from .._data.encoding import EncodedFeatures, encode
from .._data.labels import Labels, check_classes, check_codes, encode_labels, unite_classes
from .._data.prescan import grids_of
from .._data.schema import decide_kinds
from .._runtime.parallel import map_on_threads, split_range
from .kernels import accumulate_statistics
from .merging import IncrementalModel
from .model import MIN_CHUNK_ROWS, VALUES_PER_CHUNK, BayesModel
from .settings import BayesSettings
from .spec import ModelSpec, PerKind, SufficientStatistics

BinEdges = Mapping[int, np.ndarray]  # of each column of kind "kernel", by position

# A chunk has at least this many times as many values as the statistics that it allocates and returns.
_MIN_CHUNK_TO_MODEL_RATIO = 16
# Bin edges are replaced if the two outer bins hold more of a column than this. Good edges leave 1/32 there.
_MAX_OUTER_BIN_FRACTION = 0.25


class BatchTotals(NamedTuple):
    """The result of fitting a sequence of batches."""

    model: IncrementalModel | None  # None if no row had a label
    row_count: int  # of the rows that had a label
    unlabeled_count: int
    has_numeric_labels: bool


def encode_training_features(
    features: Features, settings: BayesSettings, bin_edges: BinEdges | None = None
) -> EncodedFeatures:
    """Encode `features` with a schema that is inferred from them, apart from any given `bin_edges`."""
    return encode(features, settings.kinds, settings.min_categories > 0, bin_edges)


def compute_statistics(
    spec: ModelSpec,
    encoded: EncodedFeatures,
    labels: np.ndarray,
    weights: np.ndarray | None,
    n_jobs: int | None,
    blocks: PerKind | None = None,
) -> SufficientStatistics:
    """Return the statistics of all rows. Unless their `blocks` are given, one chunk at a time is converted to blocks.

    The chunks depend only on the sizes of the data and the model, so `n_jobs` does not affect the rounding.
    """

    def compute_chunk_statistics(chunk: range) -> SufficientStatistics:
        chunk_slice = slice(chunk.start, chunk.stop)
        # Row indices are relative to the first row of the blocks.
        first_row = chunk.start if blocks is None else 0
        rows = np.arange(chunk.start - first_row, chunk.stop - first_row, dtype=np.uint32)
        block_labels = labels[first_row:]
        block_weights = None
        if weights is not None:
            block_weights = weights[first_row:]
            rows = rows[weights[chunk_slice] > 0]
        if is_sparse(encoded.features):  # in class order, one class's counts stay in the cache
            rows = rows[block_labels[rows].astype(np.uint16).argsort(kind="stable")]
        statistics = spec.allocate_statistics()
        chunk_blocks = spec.make_blocks(encoded, chunk_slice) if blocks is None else blocks
        accumulate_statistics(chunk_blocks, rows, block_labels, block_weights, statistics)
        for index, kind in spec.active_kinds.items():
            kind.check_statistics(statistics.per_kind[index], encoded, chunk_slice)
        return statistics

    values_per_chunk = max(VALUES_PER_CHUNK, _MIN_CHUNK_TO_MODEL_RATIO * spec.size)
    chunks = split_range(encoded.size, max(MIN_CHUNK_ROWS, values_per_chunk // encoded.values_per_row))
    return reduce(spec.add_statistics, map_on_threads(compute_chunk_statistics, chunks, n_jobs))


def fit_model(
    encoded: EncodedFeatures,
    labels: Labels,
    settings: BayesSettings,
    weights: np.ndarray | None,
    n_jobs: int | None,
    origin: DataOrigin | None = None,
) -> BayesModel:
    """Fit encoded rows. The model keeps the file layout and column conversions of `origin`, to read new rows."""
    origin = origin or DataOrigin()
    schema = encoded.schema
    spec = ModelSpec(schema, len(labels.classes))
    statistics = compute_statistics(spec, encoded, check_codes(labels.codes, spec.class_count), weights, n_jobs)
    conversions = origin.reading.of(schema.names or range(len(schema.kinds)))
    return BayesModel(spec, labels.classes, statistics, settings, origin.layout, conversions)


def fit_next_batch(
    data: Dataset,
    labels: Labels,
    settings: BayesSettings,
    previous: IncrementalModel | None,
    n_jobs: int | None,
    *,
    match_by_value: bool,
    bin_edges: BinEdges | None = None,
) -> IncrementalModel:
    """Return the model of `data` and of the rows of any `previous` model, which is not modified.

    `match_by_value` is that of `merge_models`. Without `bin_edges`, those of `previous` are kept if adequate.
    """
    weights = data.weights
    assert not isinstance(weights, DictionaryColumn)
    if previous is None:
        encoded = encode_training_features(data.features, settings, bin_edges)
        model = fit_model(encoded, labels, settings, weights, n_jobs, data.origin)
        return IncrementalModel((model,), match_by_value)

    first_part = previous.first_part
    features = first_part.align_columns(data.features)
    kinds = first_part.schema.kinds
    if not first_part.has_values.all():  # a column that has been empty so far takes its kind from this batch
        kinds = np.where(first_part.has_values, kinds, decide_kinds(features, settings.kinds))
    guess_labels = match_by_value and data.origin.reading.guess and data.origin.target is not None
    classes, _, class_indices = unite_classes(previous.classes, labels.classes, match_by_value, guess_labels)
    labels = Labels(classes, class_indices.astype(np.uint32)[labels.codes])
    origin = data.origin._replace(layout=None)

    def fit_with_edges(edges: BinEdges) -> BayesModel:
        return fit_model(encode(features, kinds, grids=edges), labels, settings, weights, n_jobs, origin)

    if bin_edges:
        return previous.with_part(fit_with_edges(bin_edges))
    previous_edges = {j: edges for j, edges in first_part.schema.grids.items() if first_part.has_values[j]}
    model = fit_with_edges(previous_edges)
    if previous_edges:
        poor_positions = _find_poorly_binned_columns([*previous.parts, model])
        if len(poor_positions):
            model = fit_with_edges({j: edges for j, edges in previous_edges.items() if j not in poor_positions})
    return previous.with_part(model)


def _find_poorly_binned_columns(parts: list[BayesModel]) -> np.ndarray:
    """Return the positions of the "kernel" columns that have too many values outside their bin edges.

    That happens if the first batch, which determined the edges, was small or had only one class.
    """
    column_count = len(parts[0].schema.kinds)
    outer_counts = np.zeros(column_count)
    observed_counts = np.zeros(column_count)
    for part in parts:
        kind = part.spec.kinds.density
        bin_counts = part.statistics.per_kind.density
        outer_counts[kind.positions] += kind.count_in_outer_bins(bin_counts)
        observed_counts[kind.positions] += kind.count_observed(bin_counts, part.statistics.class_sizes.sum())
    return np.flatnonzero(outer_counts > _MAX_OUTER_BIN_FRACTION * observed_counts)


def fit_batches(
    source: AnyDataset,
    observe_batches: Callable[[Iterable[Dataset]], Iterable[Dataset]],
    settings: BayesSettings,
    n_jobs: int | None,
) -> BayesModel:
    """Fit all the batches of `source`. They pass through the generator `observe_batches`, which may inspect them."""
    bin_edges = None
    if isinstance(source, FileDataset) and source.is_large:  # its first batch may not be representative
        bin_edges = grids_of(source, settings.kinds)
    totals = accumulate_batches(observe_batches(source.batches()), settings, n_jobs, bin_edges)
    check_not_empty(totals.row_count, totals.unlabeled_count, source.origin)
    return finalize_model(totals, settings, source.origin)


def accumulate_batches(
    batches: Iterable[Dataset], settings: BayesSettings, n_jobs: int | None, bin_edges: BinEdges | None
) -> BatchTotals:
    """Fit the batches of one input. Its classes are not validated, since other inputs may add more."""
    model = None
    row_count = 0
    unlabeled_count = 0
    has_numeric_labels = False
    for batch in batches:
        row_count += len(batch)
        unlabeled_count += batch.unlabelled
        if len(batch):
            labels = encode_labels(batch.target, batch.origin.target_phrase, batch=True)
            has_numeric_labels = not isinstance(batch.target, DictionaryColumn)
            model = fit_next_batch(batch, labels, settings, model, n_jobs, match_by_value=False, bin_edges=bin_edges)
    return BatchTotals(model, row_count, unlabeled_count, has_numeric_labels)


def finalize_model(totals: BatchTotals, settings: BayesSettings, origin: DataOrigin) -> BayesModel:
    """Return the merged model. Raise `InputError` if its target looks continuous, or does not match the priors."""
    assert totals.model is not None
    model = totals.model.merged
    check_classes(model.classes, totals.row_count if totals.has_numeric_labels else None, origin.target_phrase)
    settings.make_smoothing(model.classes)  # validates the priors
    return model
