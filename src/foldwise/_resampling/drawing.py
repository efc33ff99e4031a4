"""Kernels that draw the splits of the built-in random splitters, one round at a time.

| Scheme | One round |
|---|---|
| k-fold | the k folds of one repeat |
| hold-out, subsampling, bootstrap, paired | one split |
| leave-one-out | up to 256 splits |
| nested | outer fold a of one repeat, and the inner splits that leave out a and a later fold |

The kernels split units, which are rows or groups. A round depends only on the key and on the round's index.
"""

from typing import NamedTuple, Self

import numpy as np

from .._metrics.design import Design
from .._simd.jit import inline_kernel, kernel
from .._simd.memory import clear, copy
from .batch import SPLIT_DTYPE, SplitBatch, SplitRecord
from .random import draw_integer, draw_uint64, shuffle_prefix
from .strata import Strata

KFOLD, SUBSAMPLING, LEAVE_ONE_OUT, BOOTSTRAP, NESTED, PAIRED = range(6)

_LEAVE_ONE_OUT_SPLITS_PER_ROUND = 256
_NESTED_CAPACITY_FACTOR = 3  # a nested round stores its k folds, and then up to k pairs of them


class DrawConfig(NamedTuple):
    """A `Design` as integers, which kernels can read."""

    scheme: int  # one of the constants above
    splits_per_round: int  # at most
    repeat_count: int
    test_size: int
    unit_count: int
    round_count: int

    @classmethod
    def from_design(cls, design: Design) -> Self:
        repeat_count, k = design.outer_shape
        scheme, splits_per_round, round_count = {
            "holdout": (SUBSAMPLING, 1, 1),
            "subsampling": (SUBSAMPLING, 1, repeat_count),
            "kfold": (KFOLD, k, repeat_count),
            "loo": (LEAVE_ONE_OUT, _LEAVE_ONE_OUT_SPLITS_PER_ROUND, -(-k // _LEAVE_ONE_OUT_SPLITS_PER_ROUND)),
            "bootstrap": (BOOTSTRAP, 1, repeat_count),
            "nested": (NESTED, k, repeat_count * k),
            "paired": (PAIRED, 1, design.split_count),
        }[design.scheme]
        return cls(scheme, splits_per_round, repeat_count, design.test_size, design.unit_count, round_count)


class ShuffleBuffers(NamedTuple):
    """Workspace for `draw_rounds`. Each array is uint32 (unit_count,)."""

    units: np.ndarray  # the units that are being shuffled
    swap_indices: np.ndarray  # for `shuffle_prefix`


def allocate_rounds(config: DrawConfig, strata: Strata, round_count: int) -> tuple[SplitBatch, ShuffleBuffers]:
    """Allocate the output and the workspace with which `draw_rounds` can draw `round_count` rounds in one call."""
    rows = np.empty(round_count * _compute_round_capacity(config, strata), np.uint32)
    splits = np.zeros(round_count * config.splits_per_round, SPLIT_DTYPE)
    return SplitBatch(rows, splits), ShuffleBuffers(*np.empty((2, len(strata.rows)), np.uint32))


def _compute_round_capacity(config: DrawConfig, strata: Strata) -> int:
    """Return the maximum number of unit indices that one round stores."""
    unit_count = len(strata.rows)
    if config.scheme in (KFOLD, NESTED):
        # Each segment of a streamed batch starts at an arbitrary fold, so each can add one unit to a fold.
        is_streamed = unit_count != config.unit_count
        max_fold_size = unit_count // config.splits_per_round + (len(strata.segments) if is_streamed else 1)
        return config.splits_per_round * max_fold_size * (_NESTED_CAPACITY_FACTOR if config.scheme == NESTED else 1)
    if config.scheme == BOOTSTRAP:
        return 2 * unit_count
    if config.scheme == SUBSAMPLING:
        return min(config.test_size, unit_count)
    if config.scheme == LEAVE_ONE_OUT:
        return config.splits_per_round
    return unit_count


def draw_batch(config: DrawConfig, strata: Strata, key: np.uint64, rounds: range) -> SplitBatch:
    """Return the splits of `rounds` in a new batch."""
    batch, buffers = allocate_rounds(config, strata, len(rounds))
    split_count = draw_rounds(config, strata, key, rounds.start, rounds.stop, buffers, batch)
    return batch.take(slice(split_count))


@kernel
def draw_rounds(
    config: DrawConfig, strata: Strata, key: np.uint64, start: int, stop: int, buffers: ShuffleBuffers, out: SplitBatch
) -> int:
    """Write the splits of rounds `start` to `stop` to the front of `out.splits`, and return their number.

    `out` and `buffers` come from `allocate_rounds`, for at least `stop - start` rounds. Both are overwritten.
    """
    round_capacity = len(out.rows) // (len(out.splits) // config.splits_per_round)
    split_count = 0
    for round_index in range(start, stop):
        offset = (round_index - start) * round_capacity
        round_batch = SplitBatch(
            out.rows[offset : offset + round_capacity], out.splits[split_count : split_count + config.splits_per_round]
        )
        first_split, stop_split = _draw_round(config, strata, key, round_index, buffers, round_batch)
        for index in range(first_split, stop_split):
            _copy_split(round_batch.splits[index], offset, out.splits[split_count])
            split_count += 1
    return split_count


@inline_kernel
def _draw_round(
    config: DrawConfig, strata: Strata, key: np.uint64, round_index: int, buffers: ShuffleBuffers, out: SplitBatch
) -> tuple[int, int]:
    """Write one round to `out`, and return the start and stop of its splits in `out.splits`."""
    k = config.splits_per_round
    if config.scheme == LEAVE_ONE_OUT:
        units = strata.rows[round_index * k : (round_index + 1) * k]
        for i, unit in enumerate(units):
            out.rows[i] = unit
            _set_split(out.splits[i], 0, 0, i, i + 1, int(np.int64(unit)))
        return 0, len(units)
    if config.scheme == BOOTSTRAP:
        _draw_bootstrap(draw_uint64(key, round_index), round_index, buffers.units, out)
        return 0, 1

    copy(strata.rows, buffers.units)
    if config.scheme == KFOLD or config.scheme == NESTED:
        is_nested = config.scheme == NESTED
        repeat, outer_fold = divmod(round_index, k) if is_nested else (round_index, 0)
        fold_capacity = len(out.rows) // (_NESTED_CAPACITY_FACTOR * k if is_nested else k)
        _draw_folds(k, fold_capacity, strata, draw_uint64(key, repeat), repeat * k, buffers, out)
        if is_nested:
            _make_inner_splits(config, fold_capacity, repeat, outer_fold, out)
        return outer_fold, k
    if round_index < config.repeat_count:
        _draw_subsample(config, strata, draw_uint64(key, round_index), round_index, buffers, out)
    else:
        _draw_half_subsample(config, key, round_index, buffers, out)
    return 0, 1


@inline_kernel
def _set_split(
    out: SplitRecord, train_start: int, train_stop: int, test_start: int, test_stop: int, split_index: int
) -> None:
    """Set the fields of a split that has one test fold."""
    out.train_start = train_start
    out.train_stop = train_stop
    out.test_start = test_start
    out.test_stop = out.second_start = test_stop
    out.split_index = out.second_split_index = split_index


@inline_kernel
def _copy_split(split: SplitRecord, offset: int, out: SplitRecord) -> None:
    """Copy `split` to `out`, which may be the same record, and add `offset` to its offsets."""
    out.train_start = split.train_start + offset
    out.train_stop = split.train_stop + offset
    out.test_start = split.test_start + offset
    out.test_stop = split.test_stop + offset
    out.second_start = split.second_start + offset
    out.split_index = split.split_index
    out.second_split_index = split.second_split_index


@inline_kernel
def _draw_folds(
    k: int,
    fold_capacity: int,
    strata: Strata,
    key: np.uint64,
    first_split_index: int,
    buffers: ShuffleBuffers,
    out: SplitBatch,
) -> None:
    """Shuffle each segment of `buffers.units`, and assign its units to the k folds in rotation.

    Each segment starts at the fold after the previous segment's last, so fold sizes differ by at most one, overall and
    within each stratum. Fold f is written to `out.splits[f]`, with its units from offset f * `fold_capacity`.
    """
    for fold in range(k):
        _set_split(out.splits[fold], 0, 0, fold * fold_capacity, fold * fold_capacity, first_split_index + fold)
    first_fold = draw_integer(key, -1, k)
    for segment in strata.segments:
        units = buffers.units[segment.start : segment.stop]
        shuffle_prefix(units, len(units), draw_uint64(key, segment.position), buffers.swap_indices)
        fold = (segment.position + first_fold) % k
        for first_unit in range(min(k, len(units))):
            split = out.splits[fold]
            offset = split.test_stop
            for i in range(first_unit, len(units), k):
                out.rows[offset] = units[i]
                offset += 1
            split.test_stop = split.second_start = offset
            fold = fold + 1 if fold + 1 < k else 0


@inline_kernel
def _make_inner_splits(config: DrawConfig, fold_capacity: int, repeat: int, outer_fold: int, out: SplitBatch) -> None:
    """Replace each fold after `outer_fold` in `out` with the split that tests both it and `outer_fold`."""
    k = config.splits_per_round
    first_inner_index = config.repeat_count * k + repeat * k * k
    offset = k * fold_capacity  # the pairs are stored after the folds
    for other_fold in range(outer_fold + 1, k):
        test_start = second_start = offset
        for fold in outer_fold, other_fold:
            second_start = offset
            fold_units = out.rows[out.splits[fold].test_start : out.splits[fold].test_stop]
            copy(fold_units, out.rows[offset:])
            offset += len(fold_units)
        split = out.splits[other_fold]
        _set_split(split, 0, 0, test_start, offset, first_inner_index + other_fold * k + outer_fold)
        split.second_start = second_start
        split.second_split_index = first_inner_index + outer_fold * k + other_fold


@inline_kernel
def _draw_subsample(
    config: DrawConfig, strata: Strata, key: np.uint64, split_index: int, buffers: ShuffleBuffers, out: SplitBatch
) -> None:
    """Write one split that tests `config.test_size` random units to `out`.

    Systematic sampling sets each segment's quota, which is proportional to its size on average and sums exactly to the
    test size. The first p of n units get floor((p * test_size + phase) / n), for a random phase below n.
    """
    phase = draw_integer(key, -1, config.unit_count)
    offset = 0
    for segment in strata.segments:
        units = buffers.units[segment.start : segment.stop]
        start_numerator = segment.position * config.test_size + phase
        stop_numerator = start_numerator + len(units) * config.test_size
        quota = stop_numerator // config.unit_count - start_numerator // config.unit_count
        shuffle_prefix(units, quota, draw_uint64(key, segment.position), buffers.swap_indices)
        copy(units[:quota], out.rows[offset:])
        offset += quota
    _set_split(out.splits[0], 0, 0, 0, offset, split_index)


@inline_kernel
def _draw_half_subsample(
    config: DrawConfig, key: np.uint64, split_index: int, buffers: ShuffleBuffers, out: SplitBatch
) -> None:
    """Write an inner split of paired subsampling to `out`: a hold-out within one half of a random halving."""
    halving, half = divmod(split_index // config.repeat_count - 1, 2)
    half_size = config.unit_count // 2
    shuffle_prefix(buffers.units, config.unit_count, draw_uint64(key, -1 - halving), buffers.swap_indices)
    copy(buffers.units[half * half_size : (half + 1) * half_size], out.rows)
    shuffle_prefix(out.rows[:half_size], config.test_size, draw_uint64(key, split_index), buffers.swap_indices)
    _set_split(out.splits[0], config.test_size, half_size, 0, config.test_size, split_index)


@inline_kernel
def _draw_bootstrap(key: np.uint64, split_index: int, is_drawn: np.ndarray, out: SplitBatch) -> None:
    """Write one split to `out` that trains on n units drawn with replacement, and tests the others.

    `is_drawn` (n,) is workspace.
    """
    unit_count = len(is_drawn)
    clear(is_drawn)
    for i in range(unit_count):
        out.rows[i] = draw_integer(key, i, unit_count)
        is_drawn[out.rows[i]] = 1
    offset = unit_count
    for unit in range(unit_count):
        out.rows[offset] = unit  # written without a branch, and kept only if it was not drawn
        offset += is_drawn[unit] == 0
    _set_split(out.splits[0], 0, unit_count, unit_count, offset, split_index)
