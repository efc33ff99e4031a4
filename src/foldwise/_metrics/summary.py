"""All that a set of metrics needs of predictions that pass by in batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from .base import Metric
from .catalogue import baseline
from .influences import Influences
from .pointwise import CLIPPING, R2, LogLoss, MetricOfMeans
from .predictions import Scores
from .ranking import plain_auc
from .tables import CaseTable, Moments, View

MOST_SCORES = 2**21  # rows of up to four columns that a stream keeps, before it keeps quantiles
_MOST_TRUTHS = 2**16
_UNMERGED_ROWS = 2**12


class Summary(NamedTuple):
    classes: CaseTable | None = None  # the predicted classes
    scores: CaseTable | None = None  # as `Scores.ranks` gives them
    truths: CaseTable | None = None  # of numbers: a sample, for the baselines
    moments: dict[str, Moments] = {}  # noqa: RUF012 (by the metric's key)
    is_thinned: bool = False  # whether the scores are quantiles

    @classmethod
    def of(
        cls,
        metrics: Sequence[Metric],
        table: CaseTable,
        scores: Sequence[Scores],
        part_of_cluster: np.ndarray,
        parts: int,
    ) -> Self:
        """For the metrics that read numbers or scores. The first of those names the positive class."""
        if not metrics:
            return cls()
        is_number, moments = metrics[0].reads == "number", {}
        for metric in (*metrics, R2) if is_number else metrics:  # R2's moments hold the exact baseline of squared error
            if isinstance(metric, MetricOfMeans) and metric.key not in moments:
                responses = table.responses if is_number else tuple(metric.response(table.truth, own) for own in scores)
                moments[metric.key] = Moments.of(metric, table._replace(responses=responses), part_of_cluster, parts)
        if is_number:
            return cls(truths=_sampled(table._replace(responses=())), moments=moments)
        ranks = tuple(own.ranks(metrics[0].positive) for own in scores)
        return cls(scores=table._replace(responses=ranks), moments=moments)

    def with_classes(self, table: CaseTable) -> Self:
        return self._replace(classes=table.distinct() if table.size > _UNMERGED_ROWS else table)

    @classmethod
    def merged(
        cls,
        pieces: Sequence[Self],
        clusters: Sequence[np.ndarray],
        parts: Sequence[np.ndarray],
        sizes: tuple[int, int],
        classes: Sequence[np.ndarray] | None = None,
    ) -> Self:
        """Given where each piece's `clusters`, `parts` and predicted `classes` fall in the whole."""

        def stacked(name: str, codes: Sequence[np.ndarray] | None = None) -> CaseTable | None:
            tables = [getattr(piece, name) for piece in pieces]
            if any(table is None for table in tables):
                return None
            return CaseTable.stacked(
                [t.recoded(clusters[i], None if codes is None else codes[i]) for i, t in enumerate(tables)]
            )

        moments = {
            key: Moments.merged([p.moments[key] for p in pieces], clusters, parts, sizes) for key in pieces[0].moments
        }
        truths, predicted = stacked("truths"), stacked("classes", classes)
        whole = cls(None, stacked("scores"), truths and _sampled(truths), moments, any(p.is_thinned for p in pieces))
        return whole if predicted is None else whole.with_classes(predicted)

    @property
    def size(self) -> int:
        """About how many rows of four columns it holds."""
        tables = [table for table in (self.classes, self.scores, self.truths) if table]
        return sum(table.size * max(1, sum(r[:1].size for r in table.responses) // 4) for table in tables)

    def bounded(self, block_of_cluster: np.ndarray) -> Self:
        if self.scores is None or (size := Summary(scores=self.scores).size) <= MOST_SCORES:
            return self
        rows = MOST_SCORES // 4 * self.scores.size // size
        return self._replace(scores=self.scores.thinned(block_of_cluster, rows), is_thinned=True)

    def influences(self, metric: Metric, view: View, batches: Iterator[CaseTable] | None = None) -> Influences:
        if metric.key in self.moments:
            return self.moments[metric.key].influences(metric, view)
        table = self.scores if metric.reads_scores else self.classes
        assert table is not None
        is_plain = (
            view.sets == 1
            and table.weights is None
            and view.group_of_cluster is None
            and view.stratum_of_cluster is None
        )
        if is_plain and metric.name == "roc_auc" and [own.shape[1] for own in table.responses] == [1]:
            value, squares, worse, better = np.reshape(
                plain_auc(table.responses[0][:, 0], table.truth == metric.positive), (4, 1, 1)
            )
            rows = np.array([float(table.size)])
            return Influences(metric, value, worse, better, squares[None], rows, rows, rows)
        return table.influences(metric, view, batches)

    def warnings(self) -> list[str]:
        return [CLIPPING] * (
            "log_loss" in self.moments and bool(self.moments["log_loss"].totals[:, 1 + LogLoss.CLIPPED].any())
        )

    def baselines(self, metric: Metric, view: View) -> np.ndarray:
        if metric.key == "mse" and view.sets == 1:
            weight, _, total, squares, *_ = self.moments["r2"].totals[0].sum(-1)
            return np.array([max(squares / weight - (total / weight) ** 2, 0)])
        table = self.truths if metric.reads == "number" else self.scores if metric.reads_scores else self.classes
        assert table is not None
        return baseline(metric, table._replace(responses=(table.truth,)).cases(view._replace(stratum_of_cluster=None)))


def _sampled(table: CaseTable) -> CaseTable:
    """Drawn by weight, so that pieces of any size can be stacked."""
    if table.size <= _MOST_TRUTHS:
        return table.take(np.arange(table.size))  # a copy, as the rows may be the caller's
    marks = (np.arange(_MOST_TRUTHS) + np.random.default_rng(0).random(_MOST_TRUTHS)) / _MOST_TRUTHS
    weight = table.size if table.weights is None else table.weights.sum()
    rows = (
        (marks * table.size).astype(np.intp)
        if table.weights is None
        else table.weights.cumsum()[:-1].searchsorted(marks * weight)
    )
    return CaseTable(table.clusters[rows], table.truth[rows], (), weights=np.full(_MOST_TRUTHS, weight / _MOST_TRUTHS))
