"""Data and models that the comparison tests have in common."""

import numpy as np


def make_binary_table(row_count=120, shift=1.0, seed=0, column_count=4):
    """Return `(X, y)` with alternating labels. Each column is standard normal, plus `shift` in class 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % 2
    return rng.normal(size=(row_count, column_count)) + shift * y[:, None], y


class ThresholdRule:
    """Predict class 1 where `column` exceeds 0.5. It learns nothing, so its losses do not depend on the split."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        return self

    def predict(self, X):
        return (np.asarray(X)[:, self.column] > 0.5).astype(int)
