"""Runs whole trials of a coverage study or a permutation test in compiled code.

A coverage trial draws a sample from a finite population, fits the model, runs the fused loop on the sample's splits,
and computes the model's true error on the whole population. A permutation trial instead takes all the population's
rows, with permuted labels. Only Gaussian and categorical columns are supported.

`load(array, *index)` and `store(vector, array, *index)` move SIMD vectors of LANE_COUNT items, and
`load_like(zero, ...)` as many as the vector `zero` has lanes. Arrays are float64 unless stated.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._formatting import as_read_only
from ..._metrics.design import Design
from ..._metrics.loss_statistics import LossStatistics
from ..._resampling.batch import SplitBatch
from ..._resampling.drawing import BOOTSTRAP, DrawConfig, ShuffleBuffers, allocate_rounds
from ..._resampling.probes import NO_PROBES
from ..._resampling.random import draw_permutation, draw_sample, draw_uint64
from ..._resampling.strata import SEGMENT_DTYPE, RowPartition, Strata, sort_rows_by_code
from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import LANE_COUNT, reduce_sum, splat_wide, where
from ..._simd.memory import allocate_aligned, load, load_like, store
from ..kernels import compute_parameters, initialize_scores, recompute_statistics, select_classes
from ..kinds import gaussian
from ..kinds.base import TILE_ROWS, Tile
from ..kinds.categorical import CategoricalBlock, fill_bitsets
from ..kinds.gaussian import GaussianBlock
from ..model import BayesModel
from ..spec import FullFit, ModelParameters, PerKind
from .counting import TOTALS_DTYPE, RowCounts, SplitCounts, clear_row_counts, compute_totals, count_round_errors
from .error_rate import estimate_design_nanoseconds, estimate_row_nanoseconds, make_loss_statistics, should_screen
from .screening import FullFitPredictions, ScreeningBuffers, predict_full_fit
from .workspace import SplitWorkspace

_MIN_SPLITS_FOR_LANES = 500_000  # over all trials; fewer would not repay the compilation of `split_lanes`


class _PopulationArrays(NamedTuple):
    """A population. Its weights apply to sampling only: the true error weights all rows equally."""

    blocks: PerKind
    labels: np.ndarray  # uint32 (population_size,)
    cumulative_weights: np.ndarray  # (population_size,), ending in 1; or empty for equal weights


class _PopulationTiles(NamedTuple):
    """A population's Gaussian values, centered and transposed once, since every trial scores all of them."""

    values: np.ndarray  # (tile_count, column_count, TILE_ROWS), minus `centers`
    centers: np.ndarray  # (column_count,)
    has_missing: bool
    labels: np.ndarray  # (tile_count x TILE_ROWS,), padded with NaN
    rows: np.ndarray  # uint32 arange(population_size)

    @classmethod
    def from_values(cls, values: np.ndarray, labels: np.ndarray) -> Self:
        row_count = len(labels)
        column_count = values.shape[1]
        padding = -row_count % TILE_ROWS
        (tiles,) = allocate_aligned(((row_count + padding) // TILE_ROWS, column_count, TILE_ROWS))
        centers = np.zeros(column_count)
        for j, column in enumerate(values.T):
            observed = column[column == column]
            if len(observed):
                centers[j] = np.median(observed)  # an outlier could move the mean far enough to lose precision
            tiles[:, j] = np.pad(column - centers[j], (0, padding)).reshape(-1, TILE_ROWS)
        has_missing = bool(np.isnan(tiles.sum()))
        padded_labels = np.append(labels, np.full(padding, np.nan))
        return cls(tiles, centers, has_missing, padded_labels, np.arange(row_count, dtype=np.uint32))


_NO_TILES = _PopulationTiles.from_values(np.empty((0, 0)), np.empty(0))


class _TrialWorkspace(NamedTuple):
    """The arrays that each trial overwrites."""

    sample: FullFit  # the sample, and the model of all its rows
    gaussian_values: np.ndarray  # writable; the sample's Gaussian block is a read-only view of it
    rows: np.ndarray  # uint32 arange(sample_size)
    population_rows: np.ndarray  # uint32 (sample_size,): the population row that gave each label
    strata: Strata  # the sample's rows, with one segment for each class or, if not stratified, a single segment
    batch_buffer: SplitBatch
    shuffle_buffers: ShuffleBuffers
    screening_buffers: ScreeningBuffers
    full_predictions: FullFitPredictions
    split_workspace: SplitWorkspace
    row_counts: RowCounts
    row_errors: np.ndarray  # (sample_size,)


class _TrialOutputs(NamedTuple):
    split_counts: SplitCounts  # each array has a leading axis of trials
    totals: np.ndarray  # TOTALS_DTYPE (trial_count,)
    true_errors: np.ndarray  # (trial_count,)


class BayesTrialRunner:
    """The `TrialRunner` of naive Bayes. `model` is fitted to the population, and `trial_count` is the study's total."""

    def __init__(
        self,
        model: BayesModel,
        encoded: EncodedFeatures,
        labels: np.ndarray,
        cumulative_weights: np.ndarray,
        trial_count: int,
    ) -> None:
        self._spec = model.spec
        self._smoothing = model.smoothing
        self._trial_count = trial_count
        blocks = model.spec.make_blocks(encoded, slice(0, len(labels)))
        self._population = _PopulationArrays(blocks, labels, cumulative_weights)

    @cached_property
    def _tiles(self) -> _PopulationTiles:
        return _PopulationTiles.from_values(self._population.blocks.gaussian.values, self._population.labels)

    def estimate_nanoseconds(self, design: Design) -> float:
        spec = self._spec
        column_count = len(spec.schema.kinds)
        resampling_time = estimate_design_nanoseconds(design, spec, design.unit_count, column_count)
        fitting_time = 3 * design.unit_count * estimate_row_nanoseconds(spec, column_count)
        true_error_time = len(self._population.labels) * column_count * spec.class_count / 10
        return resampling_time + fitting_time + true_error_time

    def run(
        self,
        design: Design,
        is_stratified: bool,
        keys: tuple[np.uint64, np.uint64],
        trials: range,
        with_true_error: bool,
        permute_labels: bool = False,
    ) -> tuple[LossStatistics, np.ndarray]:
        sample_key, split_key = keys
        config = DrawConfig.from_design(design)
        workspace = self._allocate_workspace(design, config, is_stratified)
        if permute_labels:
            # A permutation test needs no interval, and a model of noise changes too much between splits to be screened.
            split_workspace = workspace.split_workspace._replace(probes=NO_PROBES, is_screened=False)
            workspace = workspace._replace(split_workspace=split_workspace)
        out = _TrialOutputs(
            split_counts=SplitCounts.allocate(design, (len(trials),)),
            totals=np.empty(len(trials), TOTALS_DTYPE),
            true_errors=np.zeros(len(trials)),
        )
        tiles = self._tiles if with_true_error else _NO_TILES
        _run_trials(
            self._population, tiles, config, sample_key, split_key, trials.start, permute_labels, workspace, out
        )
        return make_loss_statistics(design, out.split_counts, out.totals, clustering={}), out.true_errors

    def _allocate_sample(self, gaussian_values: np.ndarray) -> FullFit:
        """Allocate a sample whose Gaussian block is a read-only view of `gaussian_values`."""
        spec = self._spec
        sample_size = len(gaussian_values)
        codes = np.empty((sample_size, spec.kinds.categorical.column_count), np.uint32)
        blocks = self._population.blocks._replace(
            gaussian=GaussianBlock(as_read_only(gaussian_values), is_transposed=False),
            categorical=CategoricalBlock(codes, spec.kinds.categorical.allocate_bitsets(sample_size)),
        )
        return FullFit(
            blocks=blocks,
            labels=np.empty(sample_size, np.uint32),
            rows_by_class=RowPartition(np.empty(sample_size, np.uint32), np.empty(spec.class_count + 1, np.int64)),
            smoothing=self._smoothing,
            statistics=spec.allocate_statistics(),
            parameters=spec.allocate_parameters(),
        )

    def _allocate_workspace(self, design: Design, config: DrawConfig, is_stratified: bool) -> _TrialWorkspace:
        spec = self._spec
        sample_size = design.unit_count
        gaussian_values = np.empty((sample_size, spec.kinds.gaussian.column_count))
        sample = self._allocate_sample(gaussian_values)
        rows = np.arange(sample_size, dtype=np.uint32)
        if is_stratified and spec.class_count != 1:
            strata = Strata(sample.rows_by_class.rows, np.zeros(spec.class_count, SEGMENT_DTYPE))
        else:
            strata = Strata(rows, np.zeros(1, SEGMENT_DTYPE))
            strata.segments["stop"] = sample_size
        split_workspace = SplitWorkspace.allocate(
            spec,
            sample.blocks,
            design,
            sample_size,
            is_screened=should_screen(design, spec, sample_size),
            needs_complete_model=design.is_holdout,  # its true error is that of the split's model
            allow_lanes=self._trial_count * design.split_count >= _MIN_SPLITS_FOR_LANES,
        )
        batch_buffer, shuffle_buffers = allocate_rounds(config, strata, split_workspace.rounds_per_batch)
        return _TrialWorkspace(
            sample=sample,
            gaussian_values=gaussian_values,
            rows=rows,
            population_rows=np.empty(sample_size, np.uint32),
            strata=strata,
            batch_buffer=batch_buffer,
            shuffle_buffers=shuffle_buffers,
            screening_buffers=ScreeningBuffers.allocate(sample.statistics),
            full_predictions=FullFitPredictions.allocate(sample_size),
            split_workspace=split_workspace,
            row_counts=RowCounts.allocate(design, sample_size, spec.class_count),
            row_errors=np.empty(sample_size),
        )


@inline_kernel
def _compute_true_error(blocks: PerKind, tiles: _PopulationTiles, parameters: ModelParameters, tile: Tile) -> float:
    """Return the error rate on the population. This recenters `parameters` in place; recompute them before reuse."""
    gaussian.adjust_shifts(tiles.centers, parameters.per_kind.gaussian)
    zero = splat_wide(0.0)
    correct_counts = zero
    for tile_index, values in enumerate(tiles.values):
        start = tile_index * TILE_ROWS
        initialize_scores(blocks, tiles.rows[start : start + TILE_ROWS], parameters, tile)
        for c, coefficients in enumerate(parameters.per_kind.gaussian.coefficients):
            distance = gaussian.compute_distances(zero, values, 0, len(values), tiles.has_missing, coefficients)
            store(load_like(zero, tile.scores_by_class, c, 0) - distance, tile.scores_by_class, c, 0)
        select_classes(zero, parameters, tile)
        is_correct = load_like(zero, tile.predicted, 0) == load_like(zero, tiles.labels, start)
        correct_counts = where(is_correct, correct_counts + 1.0, correct_counts)
    return (len(tiles.rows) - reduce_sum(correct_counts)) / len(tiles.rows)


@inline_kernel
def _copy_features(population: _PopulationArrays, rows: np.ndarray, workspace: _TrialWorkspace) -> None:
    """Overwrite the sample's Gaussian and categorical blocks with the population's `rows`."""
    values = population.blocks.gaussian.values
    codes = population.blocks.categorical.codes
    sample_block = workspace.sample.blocks.categorical
    column_count = values.shape[1]
    vectorized_count = column_count & -LANE_COUNT  # rounded down to a multiple of LANE_COUNT
    for i, row in enumerate(rows):
        for j in range(0, column_count - LANE_COUNT + 1, LANE_COUNT):
            store(load(values, row, j), workspace.gaussian_values, i, j)
        for j in range(vectorized_count, column_count):
            workspace.gaussian_values[i, j] = values[row, j]
        for j in range(codes.shape[1]):
            sample_block.codes[i, j] = codes[row, j]
    fill_bitsets(sample_block)


@inline_kernel
def _fit_sample(population: _PopulationArrays, workspace: _TrialWorkspace) -> None:
    """Copy the labels of `workspace.population_rows` to the sample, fit its model, and update its strata."""
    sample = workspace.sample
    for i, row in enumerate(workspace.population_rows):
        sample.labels[i] = population.labels[row]
    sort_rows_by_code(workspace.rows, sample.labels, sample.rows_by_class)
    recompute_statistics(sample.blocks, workspace.rows, sample.labels, sample.statistics)
    compute_parameters(sample.statistics, sample.smoothing, sample.parameters)
    segments = workspace.strata.segments
    if len(segments) > 1:
        for c, segment in enumerate(segments):
            segment.start = segment.position = sample.rows_by_class.starts[c]
            segment.stop = sample.rows_by_class.starts[c + 1]


@inline_kernel
def _select_trial(counts: SplitCounts, index: int) -> SplitCounts:
    """Return views of one trial of `counts`."""
    return SplitCounts(
        counts.test_sizes[index],
        counts.error_counts[index],
        counts.probe_sizes[index],
        counts.probe_error_differences[index],
        counts.probe_discordant_counts[index],
    )


@kernel
def _run_trials(
    population: _PopulationArrays,
    tiles: _PopulationTiles,
    config: DrawConfig,
    sample_key: np.uint64,
    split_key: np.uint64,
    first_trial: int,
    is_permuted: bool,
    workspace: _TrialWorkspace,
    out: _TrialOutputs,
) -> None:
    """Fill `out`, whose counts must be zeros, for consecutive trials from `first_trial`.

    A trial depends only on the two random keys and on its number. Its true error is that of the sample's full model or,
    for a hold-out, of the model that was tested. It is not computed if `tiles` is empty.
    """
    sample = workspace.sample
    split_workspace = workspace.split_workspace
    full_predictions = workspace.full_predictions
    tile = split_workspace.tile
    for index in range(len(out.true_errors)):
        trial = first_trial + index
        population_rows = workspace.population_rows
        if is_permuted:
            draw_permutation(sample_key, trial, workspace.shuffle_buffers.swap_indices, population_rows)
        else:
            draw_sample(sample_key, trial, len(population.labels), population.cumulative_weights, population_rows)
        if index == 0 or not is_permuted:  # a permutation changes only the labels
            _copy_features(population, workspace.rows if is_permuted else population_rows, workspace)
        _fit_sample(population, workspace)

        if is_permuted and config.scheme != BOOTSTRAP:
            # Only the bootstrap's estimate uses the training error. Otherwise, without screening, errors can be counted
            # as changes from any predictions, so these stay at class 0.
            for i, label in enumerate(sample.labels):
                full_predictions.is_error[i] = label > 0
        else:
            predict_full_fit(
                sample, workspace.rows, split_workspace.is_screened, workspace.screening_buffers, tile, full_predictions
            )

        clear_row_counts(workspace.row_counts)
        count_round_errors(
            sample,
            full_predictions,
            config,
            workspace.strata,
            draw_uint64(split_key, trial),
            0,
            config.round_count,
            workspace.batch_buffer,
            workspace.shuffle_buffers,
            split_workspace,
            _select_trial(out.split_counts, index),
            workspace.row_counts,
        )
        compute_totals(
            sample.labels,
            sample.statistics.class_sizes,
            full_predictions,
            workspace.row_counts,
            workspace.row_errors,
            out.totals[index : index + 1],
        )

        if len(tiles.rows):
            is_holdout = split_workspace.needs_complete_model
            parameters = split_workspace.fit.parameters if is_holdout else sample.parameters
            out.true_errors[index] = _compute_true_error(population.blocks, tiles, parameters, tile)
