"""The kernels that fit and score a whole model, by calling the kernel of each column kind in turn.

- `accumulate_statistics` sums rows into sufficient statistics, and `compute_parameters` smooths those.
- `fit_split` derives a split's model from the model of all rows, by subtracting the held-out rows.
- `score_tile` computes score[c] = bias[c] + (the sum of the kinds' terms) for TILE_ROWS rows, and their best classes.
  `predict_classes` and `predict_scores` apply it to any number of rows.

`blocks` holds each kind's input values. A kind with no columns has an empty block or None, and its kernels do nothing.
Row indices and `labels`, which are class indices, are uint32. Other arrays are float64 unless stated.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items, and `load_like(zero, ...)` as many as the vector `zero` has lanes. `c` indexes classes. A padded size is rounded
up to a multiple of LANE_COUNT.
"""

import math

import numpy as np

from .._resampling.strata import RowPartition, sort_rows_by_code
from .._simd.elementary import exp, log
from .._simd.jit import inline_kernel, kernel
from .._simd.lanes import LANE_COUNT, Lanes, reduce_any, reduce_sum, splat, splat_double, splat_wide, where
from .._simd.memory import clear, load, load_like, store, transpose
from .kinds import bernoulli, categorical, complement, density, gaussian, multinomial, poisson, sparse, text
from .kinds.base import TILE_ROWS, Smoothing, Tile
from .spec import FullFit, ModelParameters, PerKind, SplitFit, SufficientStatistics

TIE_TOLERANCE = 1e-9  # scores this close are tied, so that rounding errors do not decide a prediction

# The forms of `predict_scores`: log P(class, row), log P(class | row) and P(class | row).
JOINT, LOG_POSTERIOR, POSTERIOR = range(3)

# The number of rows between prefetching a row and using it.
_DENSE_PREFETCH_DISTANCE = 16
_SPARSE_PREFETCH_DISTANCE = 4


# Fitting


@kernel
def accumulate_statistics(
    blocks: PerKind, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, out: SufficientStatistics
) -> None:
    """Fill `out`, which must be zeros, with the statistics of `rows`. A row may repeat.

    `labels` and `weights` are (row_count,). The weights of `rows` must be positive, and None means that all are 1.
    """
    moments = out.per_kind.gaussian
    for i, row in enumerate(rows):
        c = labels[row]
        weight = 1.0 if weights is None else weights[row]
        out.class_sizes[c] += weight
        prefetch_index = i + _DENSE_PREFETCH_DISTANCE
        gaussian.prefetch_rows(blocks.gaussian.values, rows, prefetch_index, prefetch_index + 1)
        gaussian.add_row(blocks.gaussian.values, row, weight, 0, moments.shape[2], moments[c])
        categorical.add_row(blocks.categorical.codes, row, weight, c, out.per_kind.categorical)
        sparse.prefetch_entries(blocks.multinomial, rows, i + _SPARSE_PREFETCH_DISTANCE)
        sparse.add_row(blocks.multinomial, row, weight, out.per_kind.multinomial[c])
        sparse.add_row(blocks.bernoulli, row, weight, out.per_kind.bernoulli[c])
        density.add_row(blocks.density, row, weight, c, out.per_kind.density)
        sparse.add_row(blocks.poisson, row, weight, out.per_kind.poisson[c])
        text.add_row(blocks.text, row, weight, c, out.per_kind.text)
        sparse.add_row(blocks.complement, row, weight, out.per_kind.complement[c])
    for c in range(len(moments)):
        gaussian.convert_sums_to_moments(0, moments.shape[2], moments[c])


@inline_kernel
def recompute_statistics(blocks: PerKind, rows: np.ndarray, labels: np.ndarray, out: SufficientStatistics) -> None:
    """Overwrite `out` with the unweighted statistics of `rows`."""
    clear(out.class_sizes)
    clear(out.per_kind.gaussian)
    clear(out.per_kind.categorical)
    clear(out.per_kind.multinomial)
    clear(out.per_kind.bernoulli)
    clear(out.per_kind.density)
    clear(out.per_kind.poisson)
    clear(out.per_kind.text)
    clear(out.per_kind.complement)
    accumulate_statistics(blocks, rows, labels, None, out)


@inline_kernel
def _compute_log_priors(class_sizes: np.ndarray, priors: np.ndarray, out: ModelParameters) -> None:
    """Set `out.log_priors` and `out.bias` to the log priors. `class_sizes` is (padded_class_count,).

    `priors` (class_count,) is renormalized over the classes that have rows, and the others get probability 0. If
    `priors` is empty, or is 0 for all those classes, the priors are proportional to `class_sizes`.
    """
    log_priors = out.log_priors
    total = 0.0
    if len(priors):
        clear(log_priors)
        for c in range(len(priors)):
            log_priors[c] = priors[c] if class_sizes[c] > 0 else 0.0  # the logarithm is taken below
            total += log_priors[c]
    has_priors = total > 0
    if not has_priors:
        for c in range(0, len(class_sizes), LANE_COUNT):
            total += reduce_sum(load(class_sizes, c))
    for c in range(0, len(class_sizes), LANE_COUNT):
        unnormalized = load(log_priors, c) if has_priors else load(class_sizes, c)
        log_prior = log(unnormalized * (1 / total))
        store(log_prior, log_priors, c)
        store(log_prior, out.bias, c)


@inline_kernel
def _compute_unpatched_parameters(statistics: SufficientStatistics, smoothing: Smoothing, out: ModelParameters) -> None:
    """Fill the parameters of the kinds that every split recomputes in full, and add their constants to `out.bias`."""
    counts = statistics.per_kind
    parameters = out.per_kind
    gaussian.compute_parameters(counts.gaussian, smoothing, parameters.gaussian, out.bias)
    density.compute_parameters(counts.density, smoothing.alpha, parameters.density)
    poisson.compute_parameters(counts.poisson, statistics.class_sizes, smoothing.alpha, parameters.poisson, out.bias)
    text.compute_parameters(counts.text, smoothing, parameters.text)
    complement.compute_parameters(counts.complement, smoothing.alpha, parameters.complement)


@kernel
def compute_parameters(statistics: SufficientStatistics, smoothing: Smoothing, out: ModelParameters) -> None:
    """Overwrite `out` with the smoothed parameters of `statistics`."""
    class_sizes = statistics.class_sizes
    counts = statistics.per_kind
    parameters = out.per_kind
    _compute_log_priors(class_sizes, smoothing.priors, out)
    _compute_unpatched_parameters(statistics, smoothing, out)
    categorical.compute_parameters(counts.categorical, smoothing, parameters.categorical)
    multinomial.compute_parameters(counts.multinomial, smoothing.alpha, parameters.multinomial)
    bernoulli.compute_parameters(counts.bernoulli, class_sizes, smoothing.alpha, parameters.bernoulli, out.bias)


# Fitting one split


@inline_kernel
def _group_by_class(rows: np.ndarray, labels: np.ndarray, buffer: RowPartition) -> RowPartition:
    """Return `rows` grouped by class, using `buffer`. Sorted rows, as a stratified fold has, are not copied."""
    stop = 0
    for c in range(len(buffer.starts) - 1):
        while stop < len(rows) and labels[rows[stop]] == c:
            stop += 1
        buffer.starts[c + 1] = stop
    if stop < len(rows):
        sort_rows_by_code(rows, labels, buffer)
        rows = buffer.rows[: len(rows)]
    return RowPartition(rows, buffer.starts)


@inline_kernel
def _subtract_unpatched_statistics(
    full: FullFit, held_out: RowPartition, is_presubtracted: bool, out: SplitFit
) -> None:
    """Set `out.statistics` to the full ones minus `held_out`, for the class sizes and the unpatched kinds."""
    blocks = full.blocks
    full_counts = full.statistics.per_kind
    counts = out.statistics.per_kind
    for c in range(out.parameters.class_count):
        out.statistics.class_sizes[c] = full.statistics.class_sizes[c] - (held_out.starts[c + 1] - held_out.starts[c])
    gaussian.subtract_held_out(
        blocks.gaussian.values,
        held_out,
        full.rows_by_class,
        full_counts.gaussian,
        is_presubtracted,
        out.workspaces.gaussian,
        counts.gaussian,
    )
    density.subtract_held_out(blocks.density, held_out, full_counts.density, counts.density)
    sparse.subtract_held_out(blocks.poisson, held_out, full_counts.poisson, counts.poisson)
    text.subtract_held_out(blocks.text, held_out, full_counts.text, counts.text)
    sparse.subtract_held_out(blocks.complement, held_out, full_counts.complement, counts.complement)


@inline_kernel
def _patch_sparse_parameters(full: FullFit, held_out: RowPartition, out: SplitFit) -> None:
    """Patch the multinomial and Bernoulli parts of `out.parameters`, to remove the `held_out` rows."""
    multinomial.patch_parameters(
        full.blocks.multinomial,
        held_out,
        full.statistics.per_kind.multinomial,
        full.parameters.per_kind.multinomial,
        full.smoothing.alpha,
        out.workspaces.multinomial,
        out.parameters.per_kind.multinomial,
    )
    bernoulli.patch_parameters(
        full.blocks.bernoulli,
        held_out,
        full.statistics.per_kind.bernoulli,
        out.statistics.class_sizes,
        full.smoothing.alpha,
        out.workspaces.bernoulli,
        out.parameters.per_kind.bernoulli,
        out.parameters.bias,
    )


@inline_kernel
def fit_split(
    full: FullFit,
    rows: np.ndarray,
    is_held_out: bool,
    is_presubtracted: bool,
    scored_rows: np.ndarray,
    needs_complete_model: bool,
    out: SplitFit,
) -> bool:
    """Set `out.parameters` to the model of `rows` or, if `is_held_out`, of all other rows.

    Return whether the model is complete, which means that it can score any row. Unless `needs_complete_model`, it may
    be valid only for `scored_rows`, which must include any held-out rows. `is_presubtracted` means that the Gaussian
    part of `out.statistics` already holds the sums without those rows. Call `release_split` before the next split.
    """
    blocks = full.blocks
    smoothing = full.smoothing
    class_sizes = out.statistics.class_sizes
    counts = out.statistics.per_kind
    parameters = out.parameters.per_kind
    full_code_counts = full.statistics.per_kind.categorical
    can_patch = is_held_out and categorical.should_patch(
        blocks.categorical, len(scored_rows), smoothing, len(full_code_counts)
    )
    is_complete = needs_complete_model or not can_patch

    held_out = out.held_out_buffer
    if is_held_out:
        held_out = _group_by_class(rows, full.labels, out.held_out_buffer)
        _subtract_unpatched_statistics(full, held_out, is_presubtracted, out)
        if is_complete:
            categorical.subtract_held_out(
                blocks.categorical, held_out, full_code_counts, out.workspaces.categorical, counts.categorical
            )
    else:
        recompute_statistics(blocks, rows, full.labels, out.statistics)

    _compute_log_priors(class_sizes, smoothing.priors, out.parameters)
    _compute_unpatched_parameters(out.statistics, smoothing, out.parameters)
    if is_complete:
        categorical.compute_parameters(counts.categorical, smoothing, parameters.categorical)
    else:
        categorical.patch_parameters(
            blocks.categorical.codes,
            rows,
            scored_rows,
            full.labels,
            full_code_counts,
            full.parameters.per_kind.categorical,
            smoothing.alpha,
            counts.categorical,
            parameters.categorical,
        )
    if is_held_out:
        _patch_sparse_parameters(full, held_out, out)
    else:
        sparse.discard_patch(out.workspaces.multinomial)
        sparse.discard_patch(out.workspaces.bernoulli)
        multinomial.compute_parameters(counts.multinomial, smoothing.alpha, parameters.multinomial)
        bernoulli.compute_parameters(
            counts.bernoulli, class_sizes, smoothing.alpha, parameters.bernoulli, out.parameters.bias
        )
    return is_complete


@inline_kernel
def release_split(fit: SplitFit) -> None:
    """Revert the patches that `fit_split` applied to `fit.parameters`."""
    multinomial.restore_parameters(fit.workspaces.multinomial, fit.parameters.per_kind.multinomial)
    bernoulli.restore_parameters(fit.workspaces.bernoulli, fit.parameters.per_kind.bernoulli)


# Scoring


@inline_kernel
def transpose_scores(row_count: int, bias: np.ndarray, tile: Tile) -> None:
    """Set `tile.scores_by_class[c, i]` to `tile.scores_by_row[i, c] + bias[c]`, for i below `row_count`."""
    for i in range(0, row_count, LANE_COUNT):
        for c in range(0, len(tile.scores_by_class), LANE_COUNT):
            subtrahend = 0.0 - load(bias, c)
            transpose(tile.scores_by_row, tile.row_indices[:row_count], i, c, subtrahend, tile.scores_by_class, c, i)


@inline_kernel
def initialize_scores(blocks: PerKind, rows: np.ndarray, parameters: ModelParameters, tile: Tile) -> None:
    """Set `tile.scores_by_class[:, i]` to the bias plus the terms of every kind but the Gaussian, for `rows[i]`."""
    per_kind = parameters.per_kind
    if parameters.has_non_gaussian_columns:
        # The first call overwrites `scores_by_row`, with zeros if there are no categorical columns. The others add.
        log_probabilities = per_kind.categorical.log_probabilities
        categorical.sum_over_codes(
            blocks.categorical.codes, rows, parameters.class_count, log_probabilities, tile.scores_by_row
        )
        multinomial.add_scores(blocks.multinomial, rows, per_kind.multinomial, tile)
        bernoulli.add_scores(blocks.bernoulli, rows, per_kind.bernoulli, tile)
        density.add_scores(blocks.density, rows, per_kind.density, tile)
        bernoulli.add_scores(blocks.poisson, rows, per_kind.poisson, tile)
        text.add_scores(blocks.text, rows, per_kind.text, tile)
        multinomial.add_scores(blocks.complement, rows, per_kind.complement, tile)
        transpose_scores(len(rows), parameters.bias, tile)
    else:
        for c in range(parameters.class_count):
            store(splat_wide(parameters.bias[c]), tile.scores_by_class, c, 0)


@inline_kernel
def select_classes(zero: Lanes, parameters: ModelParameters, tile: Tile) -> bool:
    """Fill `tile.predicted` and `tile.max_scores` from `tile.scores_by_class`, for as many rows as `zero` has lanes.

    The prediction is the first class within TIE_TOLERANCE of the maximum. A row is impossible if it has likelihood 0
    under every class, and its scores are then replaced by the log priors. Return whether any row is impossible.
    """
    scores = tile.scores_by_class
    max_score = zero - math.inf
    for c in range(parameters.class_count):
        score = load_like(zero, scores, c, 0)
        max_score = where(score > max_score, score, max_score)
    is_possible = max_score > -math.inf
    has_impossible_row = reduce_any(~is_possible)
    if has_impossible_row:
        for c in range(parameters.class_count):
            score = where(is_possible, load_like(zero, scores, c, 0), parameters.log_priors[c])
            store(score, scores, c, 0)
            max_score = where(score > max_score, score, max_score)
    predicted = zero
    threshold = max_score - TIE_TOLERANCE
    for c in range(parameters.class_count - 1, -1, -1):
        predicted = where(load_like(zero, scores, c, 0) >= threshold, c, predicted)
    store(predicted, tile.predicted, 0)
    store(max_score, tile.max_scores, 0)
    return has_impossible_row


@inline_kernel
def score_tile(blocks: PerKind, rows: np.ndarray, start: int, parameters: ModelParameters, tile: Tile) -> bool:
    """Fill `tile.scores_by_class`, `tile.predicted` and `tile.max_scores` for `rows[start : start + TILE_ROWS]`.

    Return whether any row has likelihood 0 under every class. An infinite Gaussian value causes that, so a caller
    needs to search its input for infinities only then.
    """
    tile_rows = rows[start : start + TILE_ROWS]
    initialize_scores(blocks, tile_rows, parameters, tile)
    gaussian.add_scores(blocks.gaussian, rows, start, parameters.per_kind.gaussian, tile)
    if len(tile_rows) > TILE_ROWS // 2:
        return select_classes(splat_wide(0.0), parameters, tile)
    return select_classes(splat_double(0.0), parameters, tile)


@kernel
def predict_classes(
    blocks: PerKind, rows: np.ndarray, parameters: ModelParameters, tile: Tile, out: np.ndarray
) -> bool:
    """Set `out[i]`, an int64, to the class index of `rows[i]`. Return whether `score_tile` found an impossible row."""
    has_impossible_row = False
    for start in range(0, len(out), TILE_ROWS):
        tile_out = out[start : start + TILE_ROWS]
        has_impossible_row |= score_tile(blocks, rows, start, parameters, tile)
        for i in range(len(tile_out)):
            tile_out[i] = np.int32(tile.predicted[i])
    return has_impossible_row


@inline_kernel
def _apply_softmax(i: int, class_count: int, is_log: bool, tile: Tile) -> None:
    """Replace `tile.scores_by_class[:, i : i + LANE_COUNT]` by its softmax over classes, or log softmax if `is_log`."""
    scores = tile.scores_by_class
    max_score = load(tile.max_scores, i)
    odds_sum = splat(0.0)
    for c in range(class_count):
        log_odds = load(scores, c, i) - max_score
        odds = exp(log_odds)
        odds_sum += odds
        store(log_odds if is_log else odds, scores, c, i)
    normalizer = log(odds_sum) if is_log else 1.0 / odds_sum
    for c in range(class_count):
        value = load(scores, c, i)
        store(value - normalizer if is_log else value * normalizer, scores, c, i)


@kernel
def predict_scores(
    blocks: PerKind, rows: np.ndarray, parameters: ModelParameters, tile: Tile, form: int, out: np.ndarray
) -> bool:
    """Set `out[i, c]` to class c's score for `rows[i]`, in the `form` JOINT, LOG_POSTERIOR or POSTERIOR.

    `out` is (len(rows), class_count). Return whether `score_tile` found an impossible row.
    """
    class_count = out.shape[1]
    has_impossible_row = False
    for start in range(0, len(out), TILE_ROWS):
        tile_out = out[start : start + TILE_ROWS]
        has_impossible_row |= score_tile(blocks, rows, start, parameters, tile)
        if form != JOINT:
            for i in range(0, len(tile_out), LANE_COUNT):
                _apply_softmax(i, class_count, form == LOG_POSTERIOR, tile)
        for i in range(len(tile_out)):
            for c in range(class_count):
                tile_out[i, c] = tile.scores_by_class[c, i]
    return has_impossible_row
