"""The accumulator against plain sums."""

import numpy as np
import pytest
from sklearn import metrics

from foldwise._inference.estimates import compute_estimate
from foldwise._metrics.accumulator import Accumulator
from foldwise._metrics.pointwise import ERROR_RATE, SQUARED_ERROR
from foldwise._metrics.predictions import PredictionBatch


@pytest.mark.parametrize("classes", [3, 4000])
def test_weighted_batches_add_up(classes):
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(classes, size=3000), rng.integers(1, 4, 3000).astype(float)
    predicted = np.where(rng.random(3000) < 0.3, rng.integers(classes, size=3000), truth)
    errors, squares = Accumulator(ERROR_RATE), Accumulator(SQUARED_ERROR)
    for rows in np.array_split(np.arange(3000), 100):
        for accumulator in errors, squares:
            accumulator.add(PredictionBatch(truth[rows], predicted[rows], counts=weights[rows]))
    options = {"y_true": truth, "y_pred": predicted, "sample_weight": weights}
    assert compute_estimate(errors.compute_statistics()) == pytest.approx(metrics.zero_one_loss(**options))
    assert compute_estimate(squares.compute_statistics()) == pytest.approx(metrics.mean_squared_error(**options))
    order = np.arange(classes)[::-1]
    np.testing.assert_array_equal(errors.confusion.matrix(order), metrics.confusion_matrix(**options, labels=order))
