"""Finding training rows among the rows of a separate test set."""

from collections.abc import Callable

import numpy as np

from .._data.columns import Column, DictionaryColumn
from .._data.containers import Features, count_rows, take_rows
from .._data.copies import RowSample, at_precision_of, is_among, may_overlap
from .._data.dataset import AnyDataset, Dataset
from .._data.hashing import row_hashes
from .._data.labels import encode_labels
from .._formatting import format_count

_FEW_ROWS = 4

# For a batch and its target, which of its rows to score, or None for all.
Choice = Callable[[Dataset, Column], np.ndarray | None]


class Originals:
    """The training rows, as far as they are needed to find copies of them among the test rows."""

    def __init__(
        self, training: AnyDataset | None, target: Column | None = None, sample: RowSample | None = None
    ) -> None:
        self._training, self._target, self._sample = training, target, sample
        self._test_features: Features | None = None  # of one batch
        self._is_the_same = False
        self.warnings: list[str] = []

    def watch(self, batch: Dataset, target: Column) -> None:
        if self._training is None or (features := batch.features_if_tabular) is None:
            return
        self._test_features = features
        if isinstance(self._training, Dataset):
            assert self._target is not None
            ours = at_precision_of(features, self._training.features)
            features = at_precision_of(ours, features)
            self._is_the_same = _are_the_same(ours, features)
            if self._sample is None and may_overlap(ours, features):
                self._sample = RowSample(len(self._target)).add(ours, self._target)
        if self._sample is not None:
            self._sample.add(features, target, is_test=True)

    def test_for_new_rows(self) -> Choice | None:
        """None unless the rows that were watched hold far more training rows than chance gives."""
        if self._training is None or self._sample is None or not (found := self._sample.copies(in_test=True)):
            if self._is_the_same:
                self.warnings.append(
                    "The test rows are the training rows, so the error is too low; test on other rows."
                )
            return None
        (rule, count), keys = found, []
        if not rule.is_conclusive:
            self.warnings.append(
                f"{format_count(count, 'test row')} equal training rows. If they are the same rows, the error is too "
                "low; remove them."
            )
            return None
        for batch in filter(len, self._training.batches()):
            target = (
                DictionaryColumn(*encode_labels(batch.target, batch=True)) if self._target is None else self._target
            )
            ours = batch.features if self._target is None else at_precision_of(self._test_features, batch.features)
            keys.append(rule.keys(ours, target, np.zeros(len(batch))))
        known = np.sort(np.concatenate(keys))

        def is_new(batch: Dataset, target: Column) -> np.ndarray:
            features = at_precision_of(ours, batch.features)  # any batch of training rows shows their precision
            return ~is_among(rule.keys(features, target, np.ones(len(batch))), known)

        return is_new


def _are_the_same(training: Features, test: Features) -> bool:
    """Row for row. A small or coarse table could not otherwise be told from chance."""
    if not count_rows(training) == count_rows(test) > _FEW_ROWS:
        return False
    top = np.arange(_FEW_ROWS)
    pairs = (take_rows(training, top), take_rows(test, top)), (training, test)
    return all(np.array_equal(row_hashes(ours), row_hashes(theirs)) for ours, theirs in pairs)
