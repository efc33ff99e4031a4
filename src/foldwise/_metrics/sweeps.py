"""The metrics' kernels. A sweep goes through rows by score with running totals by stratum, so one sort serves all."""

import numpy as np

from .._simd.jit import inline_kernel, kernel
from .._simd.memory import prefetch
from .sums import LossSums

_AHEAD = 24  # rows, which are asked of the memory early, as the order visits them at random
_CACHED_ROWS = 20_000


def _prepared(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None, strata: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The order, the scores, the cells, the weights, and zeros by cell. A cell is twice a stratum, + 1 if positive."""
    scores = np.require(scores, np.float64, ["C", "W"])
    cells = positive.astype(np.int64) if strata is None else 2 * strata.astype(np.int64, copy=False) + positive
    weights = np.empty(0) if weights is None else np.require(weights, np.float64, ["C", "W"])
    return scores.argsort(), scores, cells, weights, np.zeros((cells.max(initial=0) | 1) + 1)


def misordered_weights(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None, strata: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the other class in its stratum, and of those rows that are on its wrong side.

    Then for each stratum, the weight of its negative rows, its positive rows, and its pairs in the wrong order.
    """
    by_row, prepared = np.empty((2, len(scores))), _prepared(scores, positive, weights, strata)
    misordered = np.zeros(len(prepared[-1]) // 2)
    _sweep_pairs(*prepared, by_row[0], by_row[1], misordered)
    return by_row, np.array([prepared[-1][::2], prepared[-1][1::2], misordered])


def placement_sums(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """For rows of one weight and stratum, by class: their number, and the sums of the counts of the other class's rows
    on their wrong side, and of those counts' squares. No row's own is needed, so sorting the values is enough."""
    parted, sums = np.empty(len(scores) + 1), np.zeros((2, 3))
    count = _part(np.require(scores, np.float64, ["C", "W"]), positive, parted)
    negatives, positives = parted[:count], parted[count + 1 :]
    negatives.sort()
    positives.sort()
    _merge(negatives, positives, sums)
    return sums


def precisions(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None, strata: np.ndarray | None
) -> np.ndarray:
    """For each row, the precision at its score. Then, by how much more weight there would raise the summed precisions
    of the positive rows at or below it if the weight were positive, and lower them if it were negative."""
    out, prepared = np.empty((4, len(scores))), _prepared(scores, positive, weights, strata)
    _sweep_precisions(*prepared, np.zeros_like(prepared[-1]), out[0], out[1], out[2], out[3])
    return out[:3]


@inline_kernel
def _end_of_tie(order: np.ndarray, scores: np.ndarray, start: int, direction: int) -> int:
    end = start + direction
    while 0 <= end < len(order) and scores[order[end]] == scores[order[start]]:
        end += direction
    return end


@inline_kernel
def _fetch(order: np.ndarray, place: int, scores: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    row = order[max(min(place, len(order) - 1), 0)]
    prefetch(scores, row)
    prefetch(cells, row)
    prefetch(out, row)


@kernel
def _sweep_pairs(
    order: np.ndarray,
    scores: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    opposed: np.ndarray,
    wrong: np.ndarray,
    misordered: np.ndarray,
) -> None:
    start = 0
    while start < len(order):
        _fetch(order, start + _AHEAD, scores, cells, wrong)
        tied = order[start : _end_of_tie(order, scores, start, 1)]
        for row in tied:
            wrong[row] = totals[cells[row] ^ 1]
        for row in tied:
            totals[cells[row]] += weights[row] if len(weights) else 1.0
        for row in tied[: len(tied) if len(tied) > 1 else 0]:
            wrong[row] = (wrong[row] + totals[cells[row] ^ 1]) / 2
        start += len(tied)
    for row in range(len(order)):
        opposed[row] = totals[cells[row] ^ 1]
        wrong[row] = opposed[row] - wrong[row] if cells[row] & 1 else wrong[row]
        misordered[cells[row] >> 1] += wrong[row] * (weights[row] if len(weights) else 1.0) / 2


@kernel
def _sweep_precisions(
    order: np.ndarray,
    scores: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    slopes: np.ndarray,
    precision: np.ndarray,
    gain: np.ndarray,
    cost: np.ndarray,
    leverage: np.ndarray,
) -> None:
    start = len(order) - 1
    while start >= 0:
        _fetch(order, start - _AHEAD, scores, cells, precision)
        _fetch(order, start - _AHEAD, scores, cells, leverage)
        tied = order[_end_of_tie(order, scores, start, -1) + 1 : start + 1]
        for row in tied:
            totals[cells[row]] += weights[row] if len(weights) else 1.0
        for row in tied:
            hits = totals[cells[row] | 1]
            chosen = hits + totals[(cells[row] | 1) - 1]
            own = (weights[row] if len(weights) else 1.0) * (cells[row] & 1)
            precision[row] = hits / chosen if chosen > 0 else np.float64(cells[row] & 1)
            leverage[row] = own / chosen if own > 0 else 0.0
        start -= len(tied)
    start = 0
    while start < len(order):
        _fetch(order, start + _AHEAD, scores, cells, precision)
        _fetch(order, start + _AHEAD, leverage, gain, cost)
        tied = order[start : _end_of_tie(order, scores, start, 1)]
        for row in tied:
            slopes[cells[row] | 1] += leverage[row] * (1 - precision[row])
            slopes[(cells[row] | 1) - 1] += leverage[row] * precision[row]
        for row in tied:
            gain[row], cost[row] = slopes[cells[row] | 1], slopes[(cells[row] | 1) - 1]
        start += len(tied)


@kernel
def _part(scores: np.ndarray, positive: np.ndarray, out: np.ndarray) -> int:
    """Negative rows from the front and positive ones from the back, with a spare place between. Counts the first."""
    front, back = 0, len(scores)
    for row in range(len(scores)):
        out[front] = out[back] = scores[row]
        front, back = front + (not positive[row]), back - positive[row]
    return front


@kernel
def _merge(negatives: np.ndarray, positives: np.ndarray, out: np.ndarray) -> None:
    i = j = 0
    negative_sum = negative_squares = positive_sum = positive_squares = 0.0
    while i < len(negatives) and j < len(positives):
        score, a, b = negatives[i], 1 * (negatives[i] < positives[j]), 1 * (negatives[i] > positives[j])
        if a == b:  # a tie, which takes every row that has the score
            while i + a < len(negatives) and negatives[i + a] == score:
                a += 1
            while j + b < len(positives) and positives[j + b] == score:
                b += 1
        below, above = j + b / 2, len(negatives) - i - a / 2
        negative_sum, negative_squares = negative_sum + a * below, negative_squares + a * below * below
        positive_sum, positive_squares = positive_sum + b * above, positive_squares + b * above * above
        i, j = i + a, j + b
    left, below = len(negatives) - i, float(len(positives))
    out[0, 0], out[0, 1], out[0, 2] = len(negatives), negative_sum + left * below, negative_squares + left * below**2
    out[1, 0], out[1, 1], out[1, 2] = len(positives), positive_sum, positive_squares


@inline_kernel
def _add_to(sums: LossSums, place: int, loss: float, squares: float, size: int, with_squares: bool) -> None:
    sums.loss[place] += loss
    sums.size[place] += size
    if with_squares:
        sums.squares[place] += squares


def add_losses(
    losses: np.ndarray, rows: np.ndarray | None, splits: np.ndarray | int, by_row: LossSums, by_split: LossSums
) -> None:
    """Add each loss that is not NaN to its split's sums and, if there are `rows`, to its row's."""
    rows, splits = (np.require(own, np.int64, ["C", "W"]) for own in (() if rows is None else rows, splits))
    losses = np.require(losses, np.float64, ["C", "W"])
    _add_losses(losses, rows, splits, by_row, by_split, by_row.squares is not by_row.loss)


@kernel
def _add_losses(
    losses: np.ndarray, rows: np.ndarray, splits: np.ndarray, by_row: LossSums, by_split: LossSums, with_squares: bool
) -> None:
    total, squares, size = 0.0, 0.0, 0
    for i, loss in enumerate(losses):
        if len(by_row.loss) > _CACHED_ROWS and i + _AHEAD < len(rows):
            prefetch(by_row.loss, rows[i + _AHEAD])
            prefetch(by_row.size, rows[i + _AHEAD])
        if loss == loss:
            total, squares, size = total + loss, squares + loss * loss, size + 1
            if len(rows):
                _add_to(by_row, rows[i], loss, loss * loss, 1, with_squares)
        if i + 1 == len(losses) or splits[i + 1] != splits[i]:
            _add_to(by_split, splits[i], total, squares, size, with_squares)
            total, squares, size = 0.0, 0.0, 0
