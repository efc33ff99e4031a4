"""Metrics from the predictions of a plan's splits: each is measured on every repetition, and then averaged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import factorize
from .base import Metric, MetricInput
from .batch import Batch, RowMetadata
from .catalogue import baseline
from .clustering import compute_clustering
from .design import PROBED_SPLITS, Design
from .loss_statistics import LossStatistics, MaxInfluence, RowSums
from .pointwise import CLIPPING, LEAST_PROBABILITY, chances_of
from .predictions import FULL_FIT, PredictionBatch, concatenate_predictions
from .sums import LossSums
from .sweeps import add_losses
from .tables import CaseTable

_BATCH_ROWS = 2**13  # so that small repetitions share the cost of each step, and still stay in the cache
_SHUFFLED_ROWS = 1000  # at least, for the value by chance


class Measurement(NamedTuple):
    """One metric's result. Baselines are losses, as the tallies' values are."""

    loss_statistics: LossStatistics
    baseline: float
    by_row: LossSums | None = None
    by_segment: LossStatistics | None = None
    segment_baselines: np.ndarray | None = None

    def shown_as(self, metric: Metric) -> "Measurement":
        """As a metric with the same `key`."""
        by_segment = self.by_segment and replace(self.by_segment, metric=metric)
        return self._replace(loss_statistics=replace(self.loss_statistics, metric=metric), by_segment=by_segment)


class _Track:
    """One metric's sums, for all the rows or by segment. Each row's loss is the value plus its weighted influence."""

    def __init__(self, metric: Metric, design: Design, rows: int, known: RowMetadata) -> None:
        self.metric, self._design, self._known, self._count = metric, design, known, known.segment_count or 1
        self.by_row, self.by_split = (LossSums(*np.zeros((count, 3)).T) for count in (rows, design.outer_split_count))
        # Over the repetitions that define it: 1, the value, 1 / each reach, and whether each reach is above 0.
        self._totals = np.zeros((6, self._count))

    def losses(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The rows' losses, and for each set what `_totals` adds up. They are NaN where the metric is undefined."""
        weights, segments = batch.weights, batch.segments if self._known.segment_count else None
        sets, sizes, split = batch.repetitions, batch.sizes, batch.predictions.split_index
        count = (1 if sizes is None else len(sizes)) * self._count
        strata = None
        if self.metric.reads == "rank" and isinstance(split, np.ndarray):
            strata = split - split.min()
        if segments is not None:
            sets = segments if sets is None else sets * self._count + segments
            strata = None if strata is None else strata * self._count + segments
        runs = sizes if segments is None and sizes is not None and sizes.all() else None
        cases = MetricInput(
            batch.predictions.y_true, batch.response(self.metric), weights, sets, count, strata, run_lengths=runs
        )
        heavy: Any = 1.0
        if weights is None:
            value, losses, worse, better = self.metric.measure_as_losses(cases)
        else:
            value, influence, worse, better = self.metric.measure(cases)
            scale = cases._replace(weights=None).total() / cases.total()
            losses = influence * weights * cases.each(scale) + cases.each(value)
            heavy = cases.total(weights) * scale / cases.total()
        reach = np.array([worse, better]) * heavy
        return losses, np.array([value * 0 + 1, value, *np.where(reach == 0, 0, 1 / reach), *(reach != 0)])

    def value(self, batch: Batch) -> float:
        return self.losses(batch)[1][1, 0]

    def add(self, batch: Batch) -> None:
        losses, by_set = self.losses(batch)
        self._totals += np.where(np.isnan(by_set[1]), 0, by_set).reshape(6, -1, self._count).sum(1)
        add_losses(losses, batch.predictions.rows, batch.predictions.split_index, self.by_row, self.by_split)

    @property
    def figures(self) -> tuple[np.ndarray, MaxInfluence]:
        """A reach is a harmonic mean, but one perfect repetition must not take it to 0."""
        (repetitions, values), inverses, counts = self._totals.reshape(3, 2, -1)
        return values / repetitions, MaxInfluence(*np.where(counts > 0, counts / inverses, 0) * (counts / repetitions))

    def counted_once(self, by_split: LossSums, together: int) -> LossSums:
        """A pair is in the influences of both its rows, which doubles how far a split strays from the others that were
        measured `together` with it."""
        if self.metric.degree == 1:
            return by_split
        loss, size = by_split.loss.reshape(-1, together), by_split.size.reshape(-1, together)
        expected = size * loss.sum(1, keepdims=True) / np.maximum(size.sum(1, keepdims=True), 1)
        return by_split._replace(loss=(expected + (loss - expected) / self.metric.degree).ravel())

    def grouping(self, reach: MaxInfluence) -> dict[str, Any]:
        groups, segments, means = self._known.groups, self._known.segments, self.by_row.means()
        if groups is None:
            return {}
        step = reach.span if self.metric.family in ("binary", "bounded") else None
        if segments is None:
            return compute_clustering(means.summed_by(groups), step=step)
        units = factorize(groups.astype(np.int64) * self._count + segments)
        # Empty units at the end give every segment a figure.
        sums = LossSums(*(np.append(field, 0) for field in means.summed_by(units.codes)))
        return compute_clustering(sums, np.append(units.values % self._count, self._count - 1), step)


class Recorder:
    """It takes a plan's `PredictionBatch` in the order of their repetitions."""

    def __init__(
        self, metrics: Sequence[Metric], design: Design, truth: np.ndarray, known: RowMetadata, plain: Metric
    ) -> None:
        """An unweighted metric with the key of the `plain` one has its tally from an `Accumulator`."""
        self._metrics, self._design, self._truth, self._known = metrics, design, truth, known
        by_key, overall = {metric.key: metric for metric in metrics}, RowMetadata(known.weights, groups=known.groups)
        self._overall = {
            key: _Track(metric, design, len(truth), overall)
            for key, metric in by_key.items()
            if key != plain.key or known.weights is not None
        }
        self._segmented = {
            key: _Track(m, design, len(truth), known) for key, m in by_key.items() if known.segment_count
        }
        self._waiting: list[PredictionBatch] = []
        self._waiting_rows, self._repetition = 0, 0
        self._probes: list[PredictionBatch] = []
        self._full_fit: Batch | None = None
        self._is_tested, self._untested = np.zeros(len(truth), np.bool_), len(truth)
        self.warnings: list[str] = []
        self.first_repeat: PredictionBatch | None = None
        self.weighted_classes: CaseTable | None = None  # pooled, if there are weights

    def add(self, predictions: PredictionBatch) -> None:
        if (
            not len(predictions.y_true)
            or (slot := int(np.ravel(predictions.split_index)[0])) >= self._design.outer_split_count
        ):
            return
        if slot == FULL_FIT:
            self._full_fit = Batch(predictions._replace(split_index=0, rows=np.arange(len(self._truth))), self._known)
        elif predictions.is_probe:
            self._probes.append(predictions)
        else:
            if slot // self._design.splits_per_repeat != self._repetition and self._waiting_rows >= _BATCH_ROWS:
                self._flush()
            self._waiting.append(predictions)
            self._waiting_rows += len(predictions.y_true)
            self._repetition = int(np.ravel(predictions.split_index)[-1]) // self._design.splits_per_repeat

    @np.errstate(divide="ignore", invalid="ignore")
    def _flush(self) -> None:
        if not self._waiting:
            return
        found, self._waiting, self._waiting_rows = concatenate_predictions(self._waiting), [], 0
        batch = Batch(found, self._known, self._design.splits_per_repeat)
        if self._untested:
            self._is_tested[found.rows] = True
            self._untested = len(self._is_tested) - int(np.count_nonzero(self._is_tested))
        if self.first_repeat is None:
            self.first_repeat = found if batch.sizes is None else found.take(np.arange(batch.sizes[0]))
        for track in *self._overall.values(), *self._segmented.values():
            track.add(batch)
        if "log_loss" in self._overall and not self.warnings:
            chances = chances_of(found.y_true, batch.response(self._overall["log_loss"].metric))
            self.warnings += [CLIPPING] * bool(chances.min() < LEAST_PROBABILITY)
        if batch.weights is not None and self._metrics[0].reads != "number":
            more = CaseTable.of(np.zeros_like(found.y_true), found.y_true, [found.y_pred], weights=batch.weights)
            self.weighted_classes = CaseTable.stacked([*filter(None, [self.weighted_classes]), more]).distinct()

    @np.errstate(divide="ignore", invalid="ignore")
    def measurements(self, plain: LossStatistics, by_row: LossSums) -> dict[str, Measurement]:
        """By the metrics' keys, given the plain one's tally and its sums by row."""
        self._flush()
        tested, found = np.flatnonzero(self._is_tested), {}
        weights, segments = (None if field is None else field[tested] for field in self._known[:2])
        truths = MetricInput(self._truth[tested], tested, weights)
        probes = None
        if self._probes and self._full_fit:
            own = concatenate_predictions(self._probes)
            same_rows = PredictionBatch(own.y_true, np.asarray(own.rows), own.split_index, own.rows)
            probes = Batch(same_rows, self._known, source=self._full_fit), Batch(own, self._known)
        for key, metric in {metric.key: metric for metric in self._metrics}.items():
            track = self._overall.get(key)
            tally = plain if track is None else self._tally(track, plain, probes)
            found[key] = Measurement(tally, baseline(metric, truths)[0], by_row if track is None else track.by_row)
            if track := self._segmented.get(key):
                baselines = baseline(metric, truths._replace(sets=segments, set_count=self._known.segment_count))
                found[key] = found[key]._replace(by_segment=self._by_segment(track, tally), segment_baselines=baselines)
        return found

    def _tally(self, track: _Track, plain: LossStatistics, probes: tuple[Batch, Batch] | None) -> LossStatistics:
        (value,), reach = track.figures
        reach = MaxInfluence(reach.worse[0], reach.better[0])
        # Only the plain metric has the inner splits of these two.
        scheme = {"nested": "kfold", "paired": "subsampling"}.get(self._design.scheme, self._design.scheme)
        design = replace(self._design, scheme=scheme, inner_shape=None)  # type: ignore[arg-type]
        is_bootstrapped = scheme == "bootstrap" and track.metric.key == plain.metric.key  # it has its own estimate
        more = {
            "value": None if is_bootstrapped else value,
            "reach": reach,
            "train_size": plain.train_size,
            "clusters": plain.clusters,
        }
        by_split = track.counted_once(track.by_split, design.splits_per_repeat)
        tally = LossStatistics.from_split_sums(track.metric, design, by_split, RowSums.of(track.by_row), **more)
        if self._full_fit is not None:
            tally = replace(tally, **self._symptoms(track, self._full_fit, probes))
        return replace(tally, **track.grouping(reach))

    def _symptoms(self, track: _Track, full_fit: Batch, probes: tuple[Batch, Batch] | None) -> dict[str, Any]:
        """`probes` are the probed rows under the full fit, and under their splits' models."""
        found: dict[str, Any] = {"training_error": track.value(full_fit)}
        if track.metric.family == "bounded":
            found["no_information"] = track.value(self._shuffled)
        if probes is not None:
            gaps = track.losses(probes[0])[0] - track.losses(probes[1])[0]
            gaps[np.isnan(gaps)] = 0
            splits = min(self._design.outer_split_count, PROBED_SPLITS)
            by_split = LossSums(
                *(
                    np.bincount(probes[1].predictions.split_index, values, splits)
                    for values in (gaps, gaps * gaps, None)
                )
            )
            found["probes"] = track.counted_once(by_split, splits)
        return found

    @cached_property
    def _shuffled(self) -> Batch:
        """The full fit's answers, each given for a row at random."""
        assert self._full_fit is not None
        rows = np.tile(np.arange(len(self._truth)), -(-_SHUFFLED_ROWS // len(self._truth)))
        sources = np.random.default_rng(0).permutation(rows)
        return Batch(PredictionBatch(self._truth[rows], sources, 0, rows), self._known, source=self._full_fit)

    def _by_segment(self, track: _Track, overall: LossStatistics) -> LossStatistics:
        assert self._known.segments is not None
        (value, reach), count = track.figures, self._known.segment_count
        loss, squares, rows = (np.bincount(self._known.segments, field, count) for field in track.by_row.means())
        like = overall if overall.targets_full_model else None
        variance = squares / rows - (loss / rows) ** 2
        return LossStatistics.of_values(track.metric, rows, value, variance, reach, like=like, **track.grouping(reach))
