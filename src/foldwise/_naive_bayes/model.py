"""`BayesModel`: a fitted model. It stores sufficient statistics, and smooths them when it first predicts."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.containers import Features, as_features
from .._data.encoding import EncodedFeatures, encode_like
from .._data.files.file import is_file
from .._data.reading import NO_GUESSES, ColumnConversions, read_like
from .._data.schema import Layout, Schema, align
from .._errors import InputError
from .._runtime.parallel import map_on_threads, split_range
from . import kernels
from .kinds.base import Smoothing, Tile
from .settings import BayesSettings
from .spec import ModelParameters, ModelSpec, SufficientStatistics

# Fitting and predicting convert one chunk of rows at a time, so that a large table is never copied.
VALUES_PER_CHUNK = 2**20
MIN_CHUNK_ROWS = 256

_MAX_FLOAT = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class BayesModel:
    spec: ModelSpec
    classes: np.ndarray  # the sorted labels
    statistics: SufficientStatistics
    settings: BayesSettings
    file_layout: Layout | None = None  # the columns of the training file, if there was one
    conversions: ColumnConversions = NO_GUESSES  # how the training columns were converted; new rows get the same

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_model, (
            self.spec,
            self.classes,
            self.statistics,
            self.settings,
            self.file_layout,
            self.conversions,
        )

    @cached_property
    def schema(self) -> Schema:
        return self.spec.schema

    @cached_property
    def smoothing(self) -> Smoothing:
        return self.settings.make_smoothing(self.classes)

    @cached_property
    def parameters(self) -> ModelParameters:
        if not self.statistics.class_sizes.any():
            raise InputError("Cannot predict, because every training row has weight 0; fit rows with positive weights.")
        parameters = self.spec.allocate_parameters()
        self.spec.call_kernel(kernels.compute_parameters, self.statistics, self.smoothing, parameters)
        for index, kind in self.spec.active_kinds.items():
            kind.check_parameters(parameters.per_kind[index])
        return parameters

    @property
    def class_sizes(self) -> np.ndarray:
        """Each class's total weight, as a view without padding."""
        return self.statistics.class_sizes[: len(self.classes)]

    @cached_property
    def observed_counts(self) -> np.ndarray:
        """Each column's weighted count of non-missing training values."""
        total_weight = self.statistics.class_sizes.sum()
        counts = np.empty(len(self.schema.kinds))
        for index, kind in self.spec.active_kinds.items():
            counts[kind.positions] = kind.count_observed(self.statistics.per_kind[index], total_weight)
        return counts

    @property
    def has_values(self) -> np.ndarray:
        """Whether each column had any non-missing training value."""
        return self.observed_counts > 0

    @property
    def parameter_count(self) -> int:
        """The number of parameters, including one prior per class."""
        return len(self.classes) * (1 + sum(kind.parameters_per_class for kind in self.spec.kinds))

    @cached_property
    def _tile_pool(self) -> list[Tile]:
        """Tiles that are kept between calls, since allocating one takes longer than scoring a row."""
        return []

    @cached_property
    def _empty_columns(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(~self.has_values).tolist())

    def align_columns(self, features: Features) -> Features:
        """Select and order the columns of `features` to match the training columns."""
        return align(features, self.schema, self.file_layout)

    def encode(self, features: Features) -> EncodedFeatures:
        """Encode `features`, to which the model's column conversions must already have been applied.

        A column that was empty in training may hold values of any type.
        """
        if self.file_layout is not None:
            features = self.align_columns(features)
        return encode_like(features, self.schema, self._empty_columns)

    def iter_encoded_batches(self, X: Any, as_one_batch: bool = False) -> Iterable[EncodedFeatures]:
        """Convert and encode a user's table or file. A file is read in batches, unless `as_one_batch`."""
        if is_file(X):
            from .._data.file_inputs import open_like

            source = open_like(X, self.schema, self.file_layout, self.conversions)
            return (self.encode(features) for features, _ in source.frames(as_one_batch))
        features = as_features(X)
        if self.conversions.converts or (self.conversions.guess and self.schema.levels):
            features = read_like(self.align_columns(features), self.schema, self.conversions)
        return (self.encode(features),)

    def predict(self, encoded: EncodedFeatures, n_jobs: int | None = -1) -> np.ndarray:
        """Return each row's predicted class, as an index into `classes`."""
        predicted = np.empty(encoded.size, np.int64)
        self._run_scoring_kernel(kernels.predict_classes, (), encoded, predicted, n_jobs)
        return predicted

    def compute_scores(self, encoded: EncodedFeatures, form: int, n_jobs: int | None = -1) -> np.ndarray:
        """Return scores of shape (row_count, class_count), in the `form` JOINT, LOG_POSTERIOR or POSTERIOR."""
        scores = np.empty((encoded.size, len(self.classes)))
        self._run_scoring_kernel(kernels.predict_scores, (form,), encoded, scores, n_jobs)
        return scores

    def _run_scoring_kernel(
        self, kernel: Any, options: tuple[int, ...], encoded: EncodedFeatures, out: np.ndarray, n_jobs: int | None
    ) -> None:
        """Fill `out` by calling `kernel(blocks, rows, parameters, tile, *options, out)` on each chunk of rows."""
        parameters = self.parameters
        tile_pool = self._tile_pool

        def score_chunk(chunk: range) -> None:
            try:
                tile = tile_pool.pop()  # atomic, whereas another thread could empty the pool after a test
            except IndexError:
                tile = Tile.allocate(len(self.classes))
            chunk_slice = slice(chunk.start, chunk.stop)
            blocks = self.spec.make_blocks(encoded, chunk_slice, allow_column_major=True)
            rows = np.arange(len(chunk), dtype=np.uint32)
            has_impossible_row = self.spec.call_kernel(
                kernel, blocks, rows, parameters, tile, *options, out[chunk_slice]
            )
            if has_impossible_row:  # the cause may be an infinite value
                encoded.refuse_extremes(chunk_slice, _MAX_FLOAT)
            tile_pool.append(tile)

        chunk_size = max(MIN_CHUNK_ROWS, VALUES_PER_CHUNK // encoded.values_per_row)
        if len(out) <= chunk_size:
            score_chunk(range(len(out)))
        else:
            for _ in map_on_threads(score_chunk, split_range(len(out), chunk_size), n_jobs):
                pass


def _unpickle_model(*fields: Any) -> BayesModel:
    """Copy the arrays, since joblib may load them read-only and the kernels are compiled for writable ones."""
    return BayesModel(*deepcopy(fields))
