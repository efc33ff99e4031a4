"""Two ways to keep predictions so that a metric can be measured afterwards: as cases, or as sums. Both merge.

Rows are filed by cluster, and each cluster is in one part: a segment, say, whose clusters are its groups.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from .._data.columns import factorize
from .base import Metric, MetricInput
from .influences import Influences, Units
from .pointwise import Linearised, MetricOfMeans

_CACHED_ROWS = 2**15
_FEWEST_QUANTILES = 64


class View(NamedTuple):
    """Which sets to measure."""

    part_of_cluster: np.ndarray
    set_of_part: np.ndarray
    group_of_cluster: np.ndarray | None = None
    stratum_of_cluster: np.ndarray | None = None

    @property
    def sets(self) -> int:
        return int(self.set_of_part.max()) + 1

    @property
    def set_of_cluster(self) -> np.ndarray:
        return self.set_of_part[self.part_of_cluster]

    def units(self, totals: np.ndarray, rows: np.ndarray) -> Units | None:
        """From each model's total, and the rows, by cluster."""
        if self.group_of_cluster is None:
            return None
        units = factorize(self.group_of_cluster.astype(np.int64) * self.sets + self.set_of_cluster)
        count = len(units.values) + 1  # an empty unit at the end gives every set a figure
        by_unit = np.array([np.bincount(units.codes, np.nan_to_num(total), count) for total in totals])
        return Units(by_unit, np.bincount(units.codes, rows, count), np.append(units.values % self.sets, self.sets - 1))


WHOLE = View(np.zeros(1, np.intp), np.zeros(1, np.intp))  # of a table with one cluster


class CaseTable(NamedTuple):
    """Rows, each of which may stand for many. The last three fields are None where all would be 1."""

    clusters: np.ndarray
    truth: np.ndarray
    responses: tuple[np.ndarray, ...]  # one a model
    rows: np.ndarray | None = None
    weights: np.ndarray | None = None  # summed over its rows
    squared_weights: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        clusters: np.ndarray,
        truth: np.ndarray,
        responses: Sequence[np.ndarray],
        counts: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Of rows that have either `counts` or survey `weights`, or neither."""
        if weights is None:
            return cls(clusters, truth, tuple(responses), counts, counts, counts)
        return cls(clusters, truth, tuple(responses), None, weights, weights * weights)

    @classmethod
    def of_confusion(cls, confusion: np.ndarray) -> Self:
        truth, predicted = confusion.nonzero()
        return cls.of(np.zeros_like(truth), truth, [predicted], confusion[truth, predicted].astype(float))

    @classmethod
    def stacked(cls, tables: Sequence[Self]) -> Self:
        if len(tables) == 1:
            return tables[0]
        clusters, truth, responses, *amounts = zip(*tables, strict=True)
        filled = (
            None
            if all(own is None for own in field)
            else np.concatenate(
                [np.ones(len(rows)) if own is None else own for own, rows in zip(field, truth, strict=True)]
            )
            for field in amounts
        )
        return cls(
            np.concatenate(clusters),
            np.concatenate(truth),
            tuple(map(np.concatenate, zip(*responses, strict=True))),
            *filled,
        )

    @property
    def size(self) -> int:
        return len(self.truth)

    @property
    def amounts(self) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]:
        return self.rows, self.weights, self.squared_weights

    def take(self, chosen: np.ndarray | slice) -> Self:
        amounts = (None if field is None else field[chosen] for field in self.amounts)
        return type(self)(self.clusters[chosen], self.truth[chosen], tuple(r[chosen] for r in self.responses), *amounts)

    def confusion(self, classes: int, model: int, total: float) -> np.ndarray:
        """For classes: the weight in each cell, scaled to this `total`."""
        weights = np.bincount(self.truth.astype(np.intp) * classes + self.responses[model], self.weights, classes**2)
        return (weights * (total / weights.sum())).reshape(classes, classes)

    def recoded(self, clusters: np.ndarray, classes: np.ndarray | None = None) -> Self:
        """Given each cluster's new code and, for a table of classes, each class's."""
        if classes is None:
            return (
                self
                if np.array_equal(clusters, np.arange(len(clusters)))
                else self._replace(clusters=clusters[self.clusters])
            )
        responses = tuple(classes[response] for response in self.responses)
        return self._replace(clusters=clusters[self.clusters], truth=classes[self.truth], responses=responses)

    def distinct(self) -> Self:
        """For classes: with each combination once."""
        keys = np.zeros(self.size, np.int64)
        for column in self.clusters, self.truth, *self.responses:
            width = int(column.max(initial=0)) + 1
            keys = (
                keys if (int(keys.max(initial=0)) + 1) * width < 2**62 else factorize(keys).codes.astype(np.int64)
            ) * width + column
        coded = factorize(keys)
        examples = np.empty(len(coded.values), np.intp)
        examples[coded.codes] = np.arange(self.size)
        rows, weights, squares = (np.bincount(coded.codes, field).astype(float) for field in self.amounts)
        return self.take(examples)._replace(rows=rows, weights=weights, squared_weights=squares)

    def thinned(self, block_of_cluster: np.ndarray, size: int) -> Self:
        """For scores: about so many rows, in which each column keeps its distribution in each block and class.

        They are quantiles, which lie closest in the tails, where a rare class's rivals are. What the columns of one row
        shared is lost, and so are the clusters within a block.
        """
        blocks = factorize(block_of_cluster[self.clusters].astype(np.int64) * (int(self.truth.max()) + 1) + self.truth)
        sizes, kept = np.bincount(blocks.codes), max(size // len(blocks.values), _FEWEST_QUANTILES)
        small = self.take(np.flatnonzero(sizes[blocks.codes] <= kept))
        order, ends = blocks.codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable"), sizes.cumsum()
        large = (self.take(order[ends[block] - sizes[block] : ends[block]]) for block in np.flatnonzero(sizes > kept))
        return self.stacked([small, *(block._quantiles(kept) for block in large)])

    def _quantiles(self, count: int) -> Self:
        edges = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
        middles = (edges[1:] + edges[:-1]) / 2

        def of(column: np.ndarray) -> np.ndarray:
            if self.weights is None:
                return np.sort(column)[(middles * self.size).astype(np.intp)]
            below = self.weights[order := column.argsort()].cumsum()
            return column[order[below.searchsorted(middles * below[-1])]]

        responses = tuple(np.column_stack([of(column) for column in response.T]) for response in self.responses)
        amounts = (np.diff(edges) * (self.size if field is None else field.sum()) for field in self.amounts)
        return type(self)(np.full(count, self.clusters[0]), np.full(count, self.truth[0]), responses, *amounts)

    def cases(self, view: View, model: int = 0) -> MetricInput:
        sets = None if view.sets == 1 else view.set_of_cluster[self.clusters]
        strata = None if view.stratum_of_cluster is None else view.stratum_of_cluster[self.clusters]
        return MetricInput(
            self.truth, self.responses[model], self.weights, sets, view.sets, strata, self.squared_weights
        )

    def influences(self, metric: Metric, view: View, batches: Iterator[Self] | None = None) -> Influences:
        """If this table was thinned, the `batches` are the rows that it stands for, whose own influences are found."""
        cases = self.cases(view)
        found = [metric.measure(cases._replace(response=response)) for response in self.responses]
        measured = (
            [(self, cases, [own.influence for own in found])]
            if batches is None
            else (self._beside(metric, view, b) for b in batches)
        )
        models, clusters = len(found), len(view.part_of_cluster)
        products, totals, rows = np.zeros((models, models, view.sets)), np.zeros((models, clusters)), np.zeros(clusters)
        for table, own_cases, influences in measured:
            for a, b in combinations_with_replacement(range(models), 2):
                products[a, b] += own_cases._replace(weights=table.squared_weights).total(influences[a] * influences[b])
                products[b, a] = products[a, b]
            if view.group_of_cluster is not None:
                by_cluster = own_cases._replace(sets=table.clusters, set_count=clusters)
                totals += [by_cluster.total(influence) for influence in influences]
                rows += by_cluster._replace(weights=table.rows).total()
        values, worse, better = (
            np.array([getattr(own, name) for own in found]) for name in ("value", "worse", "better")
        )
        count, weight, squares = (cases._replace(weights=field).total() for field in self.amounts)
        return Influences(metric, values, worse, better, products, count, weight, squares, view.units(totals, rows))

    def _beside(self, metric: Metric, view: View, batch: Self) -> tuple[Self, MetricInput, list[np.ndarray]]:
        """A row of no weight changes nothing, yet has an influence."""
        both = self.stacked([batch._replace(weights=np.zeros(batch.size)), self])
        found = [
            metric.measure(both.cases(view, model)).influence[: batch.size] for model in range(len(both.responses))
        ]
        return batch, batch.cases(view), found


def in_batches(tables: Iterable[CaseTable], size: int) -> Iterator[CaseTable]:
    """Stacked, until each has so many scores."""
    waiting: list[CaseTable] = []
    for table in tables:
        waiting.append(table)
        if sum(own.responses[0].size for own in waiting) >= size:
            yield CaseTable.stacked(waiting)
            waiting = []
    if waiting:
        yield CaseTable.stacked(waiting)


class Moments(NamedTuple):
    """For a `MetricOfMeans`. Its terms are led by a 1."""

    metric: MetricOfMeans
    centre: float
    rows: np.ndarray  # (clusters)
    totals: np.ndarray  # (models, terms, clusters): of weight x term
    products: np.ndarray  # (models, varying terms, models, varying terms, parts): of weight^2 x two terms

    @classmethod
    def of(cls, metric: MetricOfMeans, table: CaseTable, part_of_cluster: np.ndarray, parts: int) -> Self:
        centre, step = float(table.truth[0]) if table.size else 0.0, max(_CACHED_ROWS, 8 * len(part_of_cluster))
        blocks = (table.take(slice(first, first + step)) for first in range(0, table.size or 1, step))
        sums = (cls._sums(metric, centre, block, part_of_cluster, parts) for block in blocks)
        return cls(metric, centre, *reduce(lambda so_far, more: tuple(map(np.add, so_far, more)), sums))

    @staticmethod
    def _sums(
        metric: MetricOfMeans, centre: float, table: CaseTable, part_of_cluster: np.ndarray, parts: int
    ) -> tuple[np.ndarray, ...]:
        def by(codes: np.ndarray, count: int, weights: np.ndarray | None) -> MetricInput:
            return MetricInput(table.truth, table.truth, weights, None if count == 1 else codes, count)

        varying = 1 + metric.varying
        terms = [[None, *metric.terms(table.truth, response, centre)] for response in table.responses]
        by_cluster = by(table.clusters, len(part_of_cluster), table.weights)
        by_part = by(part_of_cluster[table.clusters] if parts > 1 else table.clusters, parts, table.squared_weights)
        flat = [term for own in terms for term in own[:varying]]
        products = np.empty((len(flat), len(flat), parts))
        for (i, a), (j, b) in combinations_with_replacement(enumerate(flat), 2):
            products[i, j] = products[j, i] = by_part.total(b if a is None else a if b is None else a * b)
        sums = np.array([[by_cluster.total(term) for term in own] for own in terms])
        rows = by_cluster._replace(weights=table.rows).total()
        return rows, sums, products.reshape(*(len(terms), varying) * 2, parts)

    @classmethod
    def merged(
        cls, pieces: Sequence[Self], clusters: Sequence[np.ndarray], parts: Sequence[np.ndarray], sizes: tuple[int, int]
    ) -> Self:
        """Given where each piece's `clusters` and `parts` fall among so many."""
        first = next((piece for piece in pieces if piece.rows.any()), pieces[0])
        rows, sums = np.zeros(sizes[0]), np.zeros((*first.totals.shape[:-1], sizes[0]))
        products, varying = np.zeros((*first.products.shape[:-1], sizes[1])), first.products.shape[1]
        for piece, own_clusters, own_parts in zip(pieces, clusters, parts, strict=True):
            moved = first.metric.recentring(sums.shape[1] - 1, piece.centre - first.centre)
            np.add.at(rows, own_clusters, piece.rows)
            np.add.at(sums.T, own_clusters, (moved @ piece.totals).T)
            head = moved[:varying, :varying]
            np.add.at(products.T, own_parts, np.einsum("ij,ajbkp,lk->plbia", head, piece.products, head, optimize=True))
        return cls(first.metric, first.centre, rows, sums, products)

    @np.errstate(divide="ignore", invalid="ignore")
    def influences(self, metric: Metric, view: View) -> Influences:
        def by_set(array: np.ndarray, sets: np.ndarray) -> np.ndarray:
            found = [np.bincount(sets, row, view.sets) for row in array.reshape(-1, len(sets))]
            return np.reshape(found, (*array.shape[:-1], view.sets))

        sets = view.set_of_cluster
        sums, products = by_set(self.totals, sets), by_set(self.products, view.set_of_part)
        found: list[Linearised] = []
        slopes: np.ndarray = np.empty(products.shape[2:])  # an influence is the terms times these
        for own, slope in zip(sums, slopes, strict=True):
            found.append(self.metric.linearised(means := own[1:] / own[0]))
            for term, gradient in enumerate(found[-1].gradient, 1):
                slope[term] = gradient
            slope[0] = -np.sum(slope[1:] * means[: len(slope) - 1], 0)
        values, _, worse, better = zip(*found, strict=True)
        units = None
        if view.group_of_cluster is not None:
            units = view.units(np.sum(slopes[..., sets] * self.totals[:, : slopes.shape[1]], 1), self.rows)
        return Influences(
            metric,
            np.array(values),
            np.array(worse),
            np.array(better),
            np.einsum("ais,aibjs,bjs->abs", slopes, products, slopes),
            by_set(self.rows, sets),
            sums[0, 0],
            products[0, 0, 0, 0],
            units,
        )
