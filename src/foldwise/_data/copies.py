"""Rows that are copies of one another, as oversampling or a repeated export makes them.

Rows can also be equal by chance, and keeping those together would raise a right error. So a copy must match in three
fine-grained measurements, and two signs of chance must be absent. Rows that are equal by chance often differ in their
labels. And they have neighbours: as many pairs of rows are equal by chance as are one step apart in a measurement.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .columns import Column, DictionaryColumn, Frame
from .containers import Features, count_columns, count_rows, is_sparse, matrix_of, take_rows
from .hashing import (
    FINE_VALUES,
    bits_of,
    column_at,
    column_weights,
    count_repeats,
    different_values,
    finest_positions,
    numbers_at,
    numeric_positions,
    row_hashes,
    with_labels,
)

LEAST_MEASUREMENTS = 3
MIN_DUPLICATE_FRACTION, _LEAST_COPIES, _LEAST_SETS = 0.005, 5, 3  # fewer could hardly move an error
_LEAST_UNSURE_SHARE = 0.1  # for a warning of copies that match in just two measurements
_COMMON_SHARE = 0.1  # of the rows; such a value, as 0 often is, is no fine-grained measurement
_TIMES_CHANCE = 3
_MOST_CONFLICTS = 0.5  # times those that shuffled labels would give
_TIMES_AS_OFTEN = 2
_GIANT = 20  # times the usual set of copies; such a set is a state that many rows are in, such as "imputed"
_MOST_ROWS = 2**16
_PROBED_VALUES, _FEW_COLUMNS = 2**12, 6
_SMALL_CELLS = 2**12
_NO_HASHES = np.empty(0, np.uint64)


def _probe(features: Features, position: int, rows: int) -> np.ndarray:
    """One column's numbers: all of them or, of so many `rows`, some evenly spaced and some chosen by their digits."""
    column = column_at(features, position)
    if rows < 2 * _PROBED_VALUES:
        return column
    column = np.ascontiguousarray(column, np.float64)
    step = 1 << (rows // _PROBED_VALUES).bit_length() - 1
    chosen = column.view(np.uint16)[2::4] & min(step - 1, 255) == 0  # bits that float32 has too
    chosen[:: 2 * step] = True
    return column[chosen]


def _has_ties(numbers: np.ndarray, least: float) -> bool:
    ordered = np.sort(numbers)
    return bool(len(ordered) - 1 - np.count_nonzero(ordered[1:] > ordered[:-1]) >= least)


def _may_have_copies(features: Features) -> bool:
    """A look at one column clears most tables, and a look at some rows clears most others."""
    positions, rows = numeric_positions(features), count_rows(features)
    if len(positions) < 2:
        return False
    if not is_sparse(features):
        probe = _probe(features, positions[0], rows)
        if not _has_ties(probe, _LEAST_COPIES if len(probe) == rows else MIN_DUPLICATE_FRACTION * len(probe) / 4):
            return False
    least = max(_LEAST_COPIES, MIN_DUPLICATE_FRACTION * rows)
    if rows * count_columns(features) > _SMALL_CELLS:
        if len(finest := finest_positions(features)) < 2:
            return False
        if not is_sparse(features) and rows > 2 * _PROBED_VALUES:
            # An eighth or a sixteenth of the rows, chosen by the finest column so that copies come together.
            hashes = bits_of(column_at(features, finest[0])) * column_weights(0)
            chosen = np.flatnonzero(hashes < np.uint64(2**64 // (16 if rows > _MOST_ROWS else 8)))
            if count_repeats(row_hashes(take_rows(features, chosen))) < MIN_DUPLICATE_FRACTION * len(chosen) / 2:
                return False
    return count_repeats(row_hashes(features)) >= least


class DuplicateRule(NamedTuple):
    """Which rows count as copies if they are equal."""

    positions: np.ndarray  # of the fine-grained columns, coarsest first
    common: list[np.ndarray]  # each one's common values
    giants: np.ndarray = _NO_HASHES  # sorted; of the features of sets that are too large to be copies
    admits_all: bool = False  # the other rows repeat no more often, so their repeats are copies too

    @property
    def is_conclusive(self) -> bool:
        return len(self.positions) >= LEAST_MEASUREMENTS

    def admits(self, hashes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        admitted = ~is_among(hashes, self.giants)
        if self.admits_all:
            return admitted
        rare = [(c == c) & ~np.isin(c, common) for c, common in zip(numbers.T, self.common, strict=True)]
        return admitted & (np.sum(rare, axis=0) >= min(LEAST_MEASUREMENTS, len(self.positions)))

    def keys(self, features: Features, target: Column, places: np.ndarray) -> np.ndarray:
        """A number for each row that only its copies share. `places` tells apart the rows that it does not admit."""
        keys = with_labels(hashes := row_hashes(features), features, target)
        admitted = self.admits(hashes, numbers_at(features, self.positions))
        return np.where(admitted, keys, keys + places.astype(np.uint64) + 1)


class _Rows(NamedTuple):
    keys: np.ndarray  # of the features and the label
    hashes: np.ndarray  # of the features
    numbers: np.ndarray
    counts: np.ndarray  # (rows, 2): how often each is in the table, and in its test set

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows._make(field[rows] for field in self)


class RowSample:
    """The different rows of a table that comes in batches, or as many as fit. A row's copies are sampled with it."""

    def __init__(self, rows: int, most_rows: int = _MOST_ROWS) -> None:
        """`rows` is about how many will come."""
        self._most_hash, self._most_rows = min(2**64 * most_rows // max(rows, 1), 2**64) - 1, most_rows
        self._positions, self._width = np.empty(0, np.intp), 0
        self._parts: list[_Rows] = []

    @property
    def fraction(self) -> float:
        return (self._most_hash + 1) / 2**64

    def add(self, features: Features, target: Column, is_test: bool = False) -> Self:
        if not self._width:
            self._width, self._positions = count_columns(features), finest_positions(features, least=0)
        if len(self._positions) < 2:
            return self
        hashes = row_hashes(features)
        chosen = np.flatnonzero(hashes <= self._most_hash)
        numbers = numbers_at(features, self._positions, chosen).astype(np.float64)
        counts = np.tile([not is_test, is_test], (len(chosen), 1))
        keys = with_labels(hashes[chosen], features, target[chosen])
        self._parts.append(_Rows(keys, hashes[chosen], numbers, counts))
        if sum(len(part.keys) for part in self._parts) > 4 * self._most_rows:
            self._distinct()
        return self

    def _distinct(self) -> _Rows:
        """Sorted by key."""
        rows = _Rows._make(map(np.concatenate, zip(*self._parts, strict=True)))
        _, firsts, codes = np.unique(rows.keys, return_index=True, return_inverse=True)
        while np.count_nonzero(rows.hashes[firsts] <= self._most_hash) > 2 * self._most_rows:
            self._most_hash //= 2
        kept = rows.hashes[firsts] <= self._most_hash
        counts = np.column_stack([np.bincount(codes, own)[kept] for own in rows.counts.T])
        self._parts = [rows.take(firsts[kept])._replace(counts=counts)]
        return self._parts[0]

    def admitted_keys(self, rule: DuplicateRule) -> np.ndarray:
        """Sorted."""
        rows = self._distinct()
        columns = [self._positions.tolist().index(position) for position in rule.positions]
        return rows.keys[rule.admits(rows.hashes, rows.numbers[:, columns])]

    def copies(self, in_test: bool = False) -> tuple[DuplicateRule, int] | None:
        """The rule, and about how many rows are copies, if far more than chance gives: within the table, or of its
        rows in the test set."""
        if not self._parts:
            return None
        rows = self._distinct()
        sizes, trained = rows.counts[:, int(in_test)], rows.counts[:, 0] > 0
        copies = sizes * trained if in_test else np.maximum(sizes - 1, 0)
        if not copies.any():
            return None
        values = different_values(rows.numbers)
        fine = np.argsort(values, kind="stable")[np.count_nonzero(values < FINE_VALUES) :]
        if len(fine) < 2:
            return None
        rows = rows._replace(numbers=rows.numbers[:, fine])
        rule = DuplicateRule(self._positions[fine], list(map(_common_values, rows.numbers.T)))
        admitted, times = rule.admits(rows.hashes, rows.numbers), rows.counts.sum(1)
        if not (copied := admitted & (copies > 0)).any():
            return None
        rule = rule._replace(giants=np.unique(rows.hashes[times > _GIANT * np.median(times[copied])]))
        usual = ~is_among(rows.hashes, rule.giants)
        admitted, copied = admitted & usual, copied & usual
        weights = column_weights(self._width)[rule.positions]
        sets, count = len(np.unique(bits_of(rows.numbers[copied]) @ weights)), copies[copied].sum()
        least_share = MIN_DUPLICATE_FRACTION if rule.is_conclusive else _LEAST_UNSURE_SHARE
        least = max(0 if in_test else _LEAST_COPIES, least_share * sizes.sum())
        if sets < min(_LEAST_SETS, sizes.sum()) or count < least or _labels_differ_by_chance(rows.take(admitted)):
            return None
        if sets <= _TIMES_CHANCE * self._equal_by_chance(weights, rows.take(admitted), sets):
            return None
        others = usual & ~admitted
        if copies[others].sum() <= _TIMES_AS_OFTEN * sizes[others].sum() * count / sizes[admitted].sum():
            rule, count = rule._replace(admits_all=True), copies[usual].sum()
        return rule, round(count / self.fraction)

    def _equal_by_chance(self, weights: np.ndarray, rows: _Rows, sets: int) -> float:
        """About how many pairs of rows chance has made equal. `weights` are those of the measurements' hashes.

        The different rows are told apart by one more measurement at a time. Where hardly any pairs are still equal,
        though many are one step apart, the missing pairs are those that became one row. Going column by column
        finds that point even if the later columns are computed from the earlier.
        """
        rows = rows.take(np.unique(rows.hashes, return_index=True)[1])
        so_far, most = rows.hashes - bits_of(rows.numbers) @ weights, 0.0
        for column, weight in zip(rows.numbers.T, weights, strict=True):
            values, ranks = np.unique(column, return_inverse=True)
            so_far = so_far + ranks.astype(np.uint64) * weight
            keys, sizes = np.unique(so_far, return_counts=True)
            # Two rows that differ are sampled apart, so such pairs are rarer here than sets of copies.
            if (equal := sizes @ (sizes - 1) / 2 / self.fraction) > sets:
                continue
            # Where values seldom repeat, the next one is a step away only if no gap is much smaller.
            steps = np.append(np.diff(values), np.inf)
            has_next = (2 * len(values) <= len(column)) | (steps <= 1.5 * np.fmin.reduce(steps))
            following = np.sort((so_far + weight)[has_next[ranks]])
            places = np.minimum(keys.searchsorted(following), len(keys) - 1)
            most = max(most, sizes[places][keys[places] == following].sum() / 2 / self.fraction - equal)
            if not equal:
                break
        return most


def _common_values(column: np.ndarray) -> np.ndarray:
    values, sizes = np.unique(column, return_counts=True)
    return np.append(values[sizes > _COMMON_SHARE * len(column)], 0)


def _labels_differ_by_chance(rows: _Rows) -> bool:
    """Whether rows with equal features have several labels nearly as often as if the labels were shuffled."""
    times = rows.counts.sum(1)
    sets, labels = (np.unique(keys, return_inverse=True)[1] for keys in (rows.hashes, rows.keys - rows.hashes))
    shares = np.sort(np.bincount(labels, times) / times.sum())[-100:]
    sizes, how_many = np.unique(np.bincount(sets, times), return_counts=True)
    expected = (how_many * (sizes > 1)) @ (1 - (shares ** sizes[:, None]).sum(1))
    return bool(np.count_nonzero(np.bincount(sets) > 1) > _MOST_CONFLICTS * max(expected, 0))


def is_among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys if len(ordered) else np.zeros(len(keys), bool)


def find_duplicates(features: Features, target: Column) -> tuple[DuplicateRule, int] | None:
    """As `RowSample.copies`, for a table in memory."""
    return RowSample(len(target), 4 * _MOST_ROWS).add(features, target).copies() if _may_have_copies(features) else None


def may_overlap(training: Features, test: Features) -> bool:
    """A quick look at a few columns, which clears most test sets."""
    if len(positions := numeric_positions(training)) < 2:
        return False
    if not (is_sparse(training) or is_sparse(test) or isinstance(column_at(test, positions[0]), DictionaryColumn)):
        rows = min(count_rows(training), count_rows(test))
        if not _has_ties(np.concatenate([_probe(own, positions[0], rows) for own in (training, test)]), 1):
            return False
    if len(finest := finest_positions(training)) < 2:
        return False
    for some in (None,) if is_sparse(training) or is_sparse(test) else (finest[:_FEW_COLUMNS], None):
        ours, theirs = (np.sort(row_hashes(features, some)) for features in (training, test))
        if np.count_nonzero(is_among(theirs, ours)) < max(1, MIN_DUPLICATE_FRACTION * len(theirs)):
            return False
    return True


def at_precision_of(other: Features, features: Features) -> Features:
    """The features as float32 wherever the `other` are, so that a copy that was rounded still matches."""

    def rounded(cells: Any, theirs: Any) -> Any:
        is_finer = getattr(theirs, "dtype", None) == np.float32 and getattr(cells, "dtype", None) == np.float64
        return cells.astype(np.float32) if is_finer else cells

    if (matrix := matrix_of(features)) is not None and matrix_of(other) is not None:
        return rounded(matrix, matrix_of(other))
    if isinstance(features, Frame) and isinstance(other, Frame):
        return Frame(features.names, tuple(map(rounded, features.columns, other.columns)))
    return features
