"""Synthetic logs of binary predictions."""

import numpy as np
import pandas as pd


def make_prediction_log(error_rates, row_count=20_000, seed=0):
    """Return a frame of true labels "y", and a column of predictions for each model in `error_rates`.

    A model's error rate is a number, or an array with one rate per row.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    columns = {"y": y}
    for model_name, error_rate in error_rates.items():
        is_error = rng.random(row_count) < error_rate
        columns[model_name] = y ^ is_error
    return pd.DataFrame(columns)
