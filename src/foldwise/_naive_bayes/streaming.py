"""Resampling naive Bayes on a file that is too large for memory, with the same kernels as in memory.

A fitting pass over the file accumulates the statistics of every fold, from which each split's model is built. A testing
pass then predicts every split's test rows. If the models of all splits do not fit in memory, the rounds are divided
into groups, each of which takes both passes.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import numpy as np

from .._data.dataset import Dataset, FileDataset
from .._data.encoding import EncodedFeatures, encode_like
from .._data.labels import add_labels, check_codes, encode_labels
from .._data.prescan import Prescan
from .._learners.base import BatchObserver, ResamplingResult, StreamAccumulator
from .._metrics.accumulator import Accumulator
from .._metrics.pointwise import MeanLoss
from .._metrics.predictions import FULL_FIT, PredictionBatch, Scores
from .._metrics.sums import LossSums
from .._resampling.batch import SplitBatch, get_complement_rows
from .._resampling.probes import Probes
from .._resampling.streamed import TRAIN_ONLY_INDEX, StreamedSplits
from .._runtime.parallel import map_on_threads, split_range
from .._runtime.progress import Progress
from .fitting import compute_statistics
from .kernels import JOINT, accumulate_statistics, compute_parameters, predict_classes, predict_scores
from .kinds.base import Smoothing, Tile
from .model import BayesModel
from .settings import BayesSettings
from .spec import ModelParameters, ModelSpec, PerKind, SufficientStatistics

_MAX_GROUP_BYTES = 2**27  # for the models of one group of rounds
_MODEL_OVERHEAD_BYTES = 2000  # the Python objects of one model
_MAX_SPOOLED_BYTES = 2**20  # of per-row losses, before they move from memory to a temporary file

_ParametersBySplit = dict[int, ModelParameters]


class _EncodedBatch(NamedTuple):
    data: Dataset
    encoded: EncodedFeatures
    blocks: PerKind
    labels: np.ndarray  # uint32 indices into the classes of the whole file
    weights: np.ndarray | None
    list_round: Callable[[int], SplitBatch]  # returns the test sets of a round, within this batch
    first_row: int  # the number of rows in earlier batches


@dataclass(frozen=True, eq=False)
class _StreamResampler:
    """Runs the fitting and testing passes."""

    classes: np.ndarray
    splits: StreamedSplits
    spec: ModelSpec
    smoothing: Smoothing
    n_jobs: int | None
    progress_bar: Progress
    stream_accumulator: StreamAccumulator | None  # supplies the weights, and computes any other metrics
    # For time-ordered splits, `fit_rounds` appends the class sizes of each time block.
    time_block_class_sizes: list[np.ndarray] = field(default_factory=list)

    def _iter_encoded_batches(self, batches: Iterable[Dataset]) -> Iterator[_EncodedBatch]:
        """Make one pass over `batches`, skipping the empty ones."""
        self.splits.start_pass()
        first_row = 0
        for data in filter(len, batches):
            batch_labels = encode_labels(data.target, batch=True)
            _, class_indices = add_labels(self.classes, batch_labels.classes)
            labels = check_codes(class_indices, len(self.classes))[batch_labels.codes]
            encoded = encode_like(data.features, self.spec.schema)
            blocks = self.spec.make_blocks(encoded, slice(0, len(data)))
            list_round = self.splits.split_next_batch(data, labels)
            weights = self.stream_accumulator.get_weights(data) if self.stream_accumulator else None
            yield _EncodedBatch(data, encoded, blocks, labels, weights, list_round, first_row)
            first_row += len(data)
            self.progress_bar.advance(len(data))

    def fit_rounds(
        self, batches: Iterable[Dataset], rounds: range, full_statistics: SufficientStatistics | None
    ) -> _ParametersBySplit:
        """Return the model of each split of `rounds`. Also add all rows to `full_statistics`, if it is given."""
        spec = self.spec
        splits_per_round = self.splits.splits_per_round
        is_time_ordered = self.splits.design.is_time_ordered
        # A round's parts are its folds, or its time blocks, or the training set of its only split.
        part_count = splits_per_round + 1 if is_time_ordered else splits_per_round
        parts_by_round = {index: [spec.allocate_statistics() for _ in range(part_count)] for index in rounds}

        def add_batch(batch: _EncodedBatch, round_index: int) -> None:
            part_rows = [rows for _, rows in batch.list_round(round_index).iter_test_sets()]
            if splits_per_round == 1:
                part_rows = [get_complement_rows(part_rows[0], len(batch.labels)).astype(np.uint32)]
            for part, rows in zip(parts_by_round[round_index], part_rows, strict=True):
                if batch.weights is not None:
                    rows = rows[batch.weights[rows] > 0]
                statistics = spec.allocate_statistics()
                accumulate_statistics(batch.blocks, rows, batch.labels, batch.weights, statistics)
                spec.add_statistics(part, statistics)

        for batch in self._iter_encoded_batches(batches):
            if full_statistics is not None:
                statistics = compute_statistics(
                    spec, batch.encoded, batch.labels, batch.weights, self.n_jobs, batch.blocks
                )
                spec.add_statistics(full_statistics, statistics)
            for _ in map_on_threads(partial(add_batch, batch), rounds, self.n_jobs):
                pass

        iter_training_statistics = self._iter_prefix_sums if is_time_ordered else self._iter_complement_sums
        training_statistics = chain.from_iterable(map(iter_training_statistics, parts_by_round.values()))
        first_split_index = rounds.start * splits_per_round
        return dict(enumerate(map(self._compute_parameters, training_statistics), first_split_index))

    def _iter_prefix_sums(self, time_blocks: list[SufficientStatistics]) -> Iterator[SufficientStatistics]:
        """Yield the sum of the earlier blocks, for each block but the first. One object is updated in place."""
        self.time_block_class_sizes.extend(block.class_sizes[: len(self.classes)] for block in time_blocks)
        prefix_sum = self.spec.allocate_statistics()
        for block in time_blocks[:-1]:
            yield self.spec.add_statistics(prefix_sum, block)

    def _iter_complement_sums(self, parts: list[SufficientStatistics]) -> Iterator[SufficientStatistics]:
        """Yield the sum of the other folds, for each fold. A single part is already a training set.

        Each is a prefix sum plus a suffix sum. Nothing is subtracted, so there is no cancellation.
        """
        if len(parts) == 1:
            yield parts[0]
            return
        spec = self.spec
        suffix_sums = [spec.allocate_statistics()]  # of the last 0, 1, 2... folds
        for part in reversed(parts[1:]):
            previous_copy = spec.add_statistics(spec.allocate_statistics(), suffix_sums[-1])
            suffix_sums.append(spec.add_statistics(previous_copy, part))
        prefix_sum = spec.allocate_statistics()
        for part in parts:
            yield spec.add_statistics(suffix_sums.pop(), prefix_sum)
            spec.add_statistics(prefix_sum, part)

    def _compute_parameters(self, statistics: SufficientStatistics) -> ModelParameters:
        parameters = self.spec.allocate_parameters()
        compute_parameters(statistics, self.smoothing, parameters)
        return parameters

    def test_rounds(
        self,
        batches: Iterable[Dataset],
        rounds: range,
        parameters_by_split: _ParametersBySplit,
        accumulator: Accumulator,
        loss_file: IO[bytes],
    ) -> None:
        """Add the predictions of `rounds` to `accumulator`. `parameters_by_split` must also have the key FULL_FIT.

        A row's losses are summed over all rounds, so those sums are kept in `loss_file` from one group to the next.
        """
        splits = self.splits
        probes = Probes.from_design(splits.design, splits.design.unit_count)
        is_first_group = rounds.start == 0
        is_last_group = rounds.stop == splits.round_count
        has_probes = rounds.start * splits.splits_per_round < probes.split_count
        loss_file.seek(0)
        for batch in self._iter_encoded_batches(batches):
            accumulator.by_row = LossSums.zeros(len(batch.labels), accumulator.metric)
            # For a binary loss, two of the fields are one array, which is stored once.
            loss_arrays = {id(array): array for array in accumulator.by_row}.values()
            file_offset = loss_file.tell()
            if not is_first_group:
                for array in loss_arrays:
                    loss_file.readinto(array)  # type: ignore[attr-defined]

            predict_round = partial(self._predict_round, batch, parameters_by_split, probes)
            for predictions in chain.from_iterable(map_on_threads(predict_round, rounds, self.n_jobs)):
                accumulator.add(predictions)
                if self.stream_accumulator and len(predictions.y_true) and not predictions.is_probe:
                    self.stream_accumulator.add(predictions, batch.data)

            if is_last_group:
                accumulator.add(self._predict_with_full_model(batch, parameters_by_split))
                splits.record_losses(batch.data, batch.labels, accumulator.by_row)
                accumulator.finish_rows()
            else:
                if has_probes:
                    accumulator.resolve_probes(self._predict_with_full_model(batch, parameters_by_split))
                loss_file.seek(file_offset)
                loss_file.writelines(array.tobytes() for array in loss_arrays)

    def _predict_round(
        self, batch: _EncodedBatch, parameters_by_split: _ParametersBySplit, probes: Probes, round_index: int
    ) -> list[PredictionBatch]:
        """Return a round's predictions in `batch`: of each split's test rows, and then of each split's probe rows."""
        with_scores = self.stream_accumulator is not None and self.stream_accumulator.needs_scores
        row_sets = batch.list_round(round_index).iter_test_sets()
        test_sets = [(index, rows) for index, rows in row_sets if index != TRAIN_ONLY_INDEX]
        results = [
            self._predict_rows(batch, test_rows, parameters_by_split[split_index], split_index, with_scores)
            for split_index, test_rows in test_sets
        ]
        for split_index, test_rows in test_sets:
            probe_rows = probes.list_rows(test_rows, True, split_index, len(batch.labels), batch.first_row)
            if len(probe_rows):
                predictions = self._predict_rows(batch, probe_rows, parameters_by_split[split_index], split_index)
                results.append(predictions._replace(is_probe=True))
        return results

    def _predict_with_full_model(
        self, batch: _EncodedBatch, parameters_by_split: _ParametersBySplit
    ) -> PredictionBatch:
        rows = np.arange(len(batch.labels), dtype=np.uint32)
        return self._predict_rows(batch, rows, parameters_by_split[FULL_FIT], FULL_FIT)

    def _predict_rows(
        self,
        batch: _EncodedBatch,
        rows: np.ndarray,
        parameters: ModelParameters,
        split_index: int,
        with_scores: bool = False,
    ) -> PredictionBatch:
        tile = Tile.allocate(self.spec.class_count)
        predicted = np.empty(len(rows), np.int64)
        predict_classes(batch.blocks, rows, parameters, tile, predicted)
        scores = None
        if with_scores:
            scores = Scores(np.empty((len(rows), self.spec.class_count)), "log")
            predict_scores(batch.blocks, rows, parameters, tile, JOINT, scores.values)
        train_size = len(batch.labels) - len(rows)
        y_true = batch.labels.take(rows)
        return PredictionBatch(y_true, predicted, split_index, rows, train_size=train_size, scores=scores)


def resample_file(
    settings: BayesSettings,
    source: FileDataset,
    prescan: Prescan,
    splits: StreamedSplits,
    metric: MeanLoss,
    observe_batches: BatchObserver,
    stream_accumulator: StreamAccumulator | None,
    n_jobs: int | None,
    progress: bool | None,
) -> ResamplingResult:
    """Resample `source`, whose schema and classes `prescan` has found.

    The batches of the first pass go through `observe_batches`, and all test predictions go to `stream_accumulator`.
    """
    spec = ModelSpec(prescan.schema, len(prescan.classes))
    full_model = BayesModel(spec, prescan.classes, spec.allocate_statistics(), settings)  # the first pass fills it
    accumulator = Accumulator(metric, splits.design)
    round_groups = _group_rounds(splits, full_model.statistics)
    total_rows_read = 2 * len(round_groups) * int(prescan.class_sizes.sum())

    with (
        Progress("Evaluating", total_rows_read, progress) as bar,
        tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES) as loss_file,
    ):
        resampler = _StreamResampler(
            prescan.classes, splits, spec, full_model.smoothing, n_jobs, bar, stream_accumulator
        )
        for rounds in round_groups:
            if rounds.start == 0:
                parameters = resampler.fit_rounds(observe_batches(source.batches()), rounds, full_model.statistics)
            else:
                parameters = resampler.fit_rounds(source.batches(), rounds, full_statistics=None)
            parameters[FULL_FIT] = full_model.parameters
            resampler.test_rounds(source.batches(), rounds, parameters, accumulator, loss_file)

    loss_statistics = replace(accumulator.compute_statistics(), **splits.compute_clustering())  # type: ignore[arg-type]
    confusion = accumulator.confusion.matrix(np.arange(spec.class_count))
    block_class_counts = np.array(resampler.time_block_class_sizes) if resampler.time_block_class_sizes else None
    return ResamplingResult(loss_statistics, confusion, accumulator.by_row, block_class_counts=block_class_counts)


def _group_rounds(splits: StreamedSplits, statistics: SufficientStatistics) -> list[range]:
    """Divide the rounds into groups whose models, each with arrays like `statistics`, fit in `_MAX_GROUP_BYTES`."""
    statistics_bytes = sum(array.nbytes for array in statistics.per_kind)
    model_bytes = 2 * statistics_bytes + _MODEL_OVERHEAD_BYTES  # the parameters are about as large as the statistics
    rounds_per_group = max(1, _MAX_GROUP_BYTES // (model_bytes * splits.splits_per_round))
    return list(split_range(splits.round_count, rounds_per_group))
