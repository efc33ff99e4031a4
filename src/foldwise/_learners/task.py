"""`LearningTask`: a dataset in memory, with its encoded target, its metrics and its seed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data.columns import Column, DictionaryColumn, to_string_forms
from .._data.dataset import Dataset, check_not_empty
from .._data.diagnostics import DataDescription, describe
from .._data.encoding import EncodedFeatures
from .._data.labels import Labels, check_several_classes, encode_labels, regression_target
from .._data.weights import as_weights, check_positive_weight
from .._errors import InputError
from .._metrics.base import Metric
from .._metrics.batch import RowMetadata
from .._metrics.catalogue import MetricRequest, select_recorded_metrics
from .._metrics.pointwise import MeanLoss
from .._metrics.recorder import Recorder
from .._resampling.external import make_external_splits
from .._resampling.splits import Splits
from .._resampling.splitters import resolve_splitter
from .._resampling.strata import RowPartition


@dataclass(frozen=True, eq=False)
class LearningTask:
    """Everything that a `Learner` needs to be fitted and scored, except the splits."""

    data: Dataset
    primary_metric: MeanLoss  # the error rate or the squared error, which is always computed
    y_true: np.ndarray  # each row's index into `classes`, or its numeric target
    classes: np.ndarray | None  # None for regression
    seed: int = 0
    n_jobs: int | None = 1
    metric_request: MetricRequest = field(default_factory=MetricRequest)
    positive: int = 0  # the index of the positive class
    recorded_metrics: tuple[Metric, ...] = ()  # those that the sums of `primary_metric` cannot give
    weights: np.ndarray | None = None  # survey weights, with a mean of 1

    @classmethod
    def from_data(
        cls, data: Dataset, metric: MeanLoss, seed: int = 0, n_jobs: int | None = 1, allow_one_class: bool = False
    ) -> Self:
        """Encode the target for `metric`. Raise `InputError` if it has only one class, unless `allow_one_class`."""
        check_not_empty(len(data), data.unlabelled, data.origin)
        target_phrase = data.origin.target_phrase
        if metric.reads == "number":
            return cls(data, metric, regression_target(data.target, target_phrase), None, seed, n_jobs)
        classes, codes = encode_labels(data.target, target_phrase)
        if not allow_one_class:
            check_several_classes(classes, target_phrase)
        return cls(data, metric, codes, classes, seed, n_jobs)

    def with_metrics(self, request: MetricRequest, use_weights: bool = True) -> Self:
        """Return a copy that records the requested metrics and, if `use_weights`, has the data's weights."""
        weights = None
        if use_weights and self.data.weights is not None:
            weights = _normalize_weights(self.data.weights)
        class_sizes = None if self.rows_by_class is None else self.rows_by_class.sizes
        positive_index = request.find_positive_index(self.classes, class_sizes)
        has_weights = weights is not None
        has_segments = self.data.segments is not None
        metrics = select_recorded_metrics(request, self.classes, positive_index, has_weights, has_segments)
        task = replace(self, metric_request=request, positive=positive_index, recorded_metrics=metrics, weights=weights)
        vars(task)["rows_by_class"] = self.rows_by_class  # `replace` does not copy a cached property
        return task

    @property
    def target(self) -> Labels | np.ndarray:
        return self.y_true if self.classes is None else Labels(self.classes, self.y_true)

    @property
    def target_column(self) -> Column:
        return self.y_true if self.classes is None else DictionaryColumn(self.classes, self.y_true)

    @cached_property
    def y(self) -> np.ndarray:
        """The target for scikit-learn. It accepts no objects but strings, so intervals and dates become strings."""
        classes = self.classes
        if classes is None:
            return self.y_true
        if classes.dtype.kind in "OmM":
            classes = np.array(to_string_forms(classes), object)
        return classes[self.y_true]

    @cached_property
    def rows_by_class(self) -> RowPartition | None:
        return None if self.classes is None else RowPartition.from_codes(self.y_true, len(self.classes))

    def make_splits(self, cv: Any) -> Splits:
        data = self.data
        unit_count = data.group_count or len(data)
        splitter = resolve_splitter(cv, unit_count, data.time is not None)
        if splitter is None:
            return make_external_splits(cv, data, self.y, self.seed)
        return splitter._make_splits(data, self.rows_by_class, self.seed)

    def make_recorder(self, splits: Splits) -> Recorder | None:
        """Return a recorder of `recorded_metrics`, or None if there are none."""
        if not self.recorded_metrics:
            return None
        has_one_row_per_test = splits.design.splits_per_repeat == splits.row_count
        if has_one_row_per_test and any(metric.name == "roc_auc" for metric in self.recorded_metrics):
            raise InputError(
                "ROC AUC compares the test rows of one model, but each split of `cv` tests only one row; use `KFold()`."
            )
        metadata = RowMetadata.from_columns(self.weights, self.data.segments, self.get_cluster_codes(splits))
        return Recorder(self.recorded_metrics, splits.design, self.y_true, metadata, self.primary_metric)

    def get_cluster_codes(self, splits: Splits) -> np.ndarray | None:
        """Return each row's cluster of correlated rows: its time batch, or else its group. None means independence."""
        return splits.assign_time_batches() if splits.design.is_time_ordered else self.data.group_codes

    def describe(self, encoded: EncodedFeatures | None = None) -> DataDescription:
        """Describe the data for a report. Passing the learner's `encoded` features saves encoding them again."""
        class_sizes = np.empty(0) if self.rows_by_class is None else self.rows_by_class.sizes
        return describe(self.data, self.target, class_sizes, encoded)

    def take_sample(self, X: Any, rows: np.ndarray, groups: DictionaryColumn | None, seed: int) -> "LearningTask":
        """Return the task of `rows`, whose features are `X`. It keeps all `classes`, so class indices are unchanged."""
        source_rows = rows if self.data.source_rows is None else self.data.source_rows[rows]
        data = Dataset(X, self.data.target[rows], groups, sampled=source_rows)
        return replace(self, data=data, y_true=self.y_true[rows], seed=seed, n_jobs=1)


def _normalize_weights(column: Column) -> np.ndarray | None:
    """Validate survey weights and scale them to a mean of 1. Return None if they are all equal."""
    weights = as_weights(column, "sample_weight")
    check_positive_weight(weights.max(), "sample_weight")
    return weights / weights.mean() if np.ptp(weights) else None
