"""Tables for tests. Pinned results and stored fixtures depend on the generated values, so keep the order of draws."""

import numpy as np
import pandas as pd

BASIC_KINDS = ("gaussian", "categorical", "multinomial", "bernoulli")
DEFAULT_KINDS = ("gaussian",) * 3 + ("categorical",) * 2

# Small enough that a model's parameters can be computed by hand.
TENURE_TABLE = pd.DataFrame(
    {
        "rank": ["assistant", "assistant", "professor", "associate", "assistant", "associate"],
        "years": [3, 7, 2, 7, 6, 3],
        "tenured": ["no", "yes", "yes", "yes", "no", "no"],
    }
)


def make_mixed_table(seed, row_count=60, kinds=DEFAULT_KINDS, class_count=3, missing_fraction=0.1, category_count=4):
    """Return a float matrix `X` with a column for each of `kinds`, labels `y`, and a dict of kinds by column index.

    The labels are 0 to `class_count` - 1, and each occurs. Each value is NaN with probability `missing_fraction`.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(class_count, size=row_count)
    y[:class_count] = np.arange(class_count)
    X = np.empty((row_count, len(kinds)))
    for j, kind in enumerate(kinds):
        class_means = rng.normal(size=class_count)
        noise = rng.normal(size=row_count)
        class_scales = rng.uniform(0.5, 2, class_count)
        signal = class_means[y] + noise * class_scales[y]
        counts = rng.poisson(np.exp(signal / 2 - 0.5))  # drawn for every kind, so later columns do not depend on it
        values_by_kind = {
            "gaussian": signal,
            "kernel": signal,
            "categorical": np.floor(signal * category_count / 4) % category_count,
            "multinomial": counts,
            "complement": counts,
            "poisson": counts,
            "bernoulli": signal > 0.5,
        }
        X[:, j] = values_by_kind[kind]
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, y, dict(enumerate(kinds))


def make_gaussian_table(seed, row_count=200, column_count=5, class_count=3):
    """Return `X` and `y`, with Gaussian columns and no missing values."""
    X, y, _ = make_mixed_table(seed, row_count, ("gaussian",) * column_count, class_count, missing_fraction=0)
    return X, y


def make_messages(seed, y, token_count=60):
    """Return an object array with a short text for each label in `y`.

    Each class has its own token frequencies. The texts have rare tokens, mixed case, non-ASCII letters and punctuation.
    """
    rng = np.random.default_rng(seed)
    token_probabilities = rng.dirichlet(20 / np.arange(1, token_count + 1), y.max() + 1)
    vocabulary = np.array([f"wörd{i}" if i % 2 else f"Word{i}" for i in range(token_count)])
    messages = []
    for label in y:
        tokens = rng.choice(vocabulary, rng.integers(3, 12), p=token_probabilities[label])
        messages.append(" ".join(tokens) + ", I say!")
    return np.array(messages, object)


def make_customers(seed, row_count):
    """Return a customer churn table as a dict of columns.

    "outcome" is a class label, "spend" is a regression target, "shop" is a group, and "bill" has missing values.
    """
    rng = np.random.default_rng(seed)
    has_left = rng.random(row_count) < 0.35
    months = np.round(rng.gamma(4, np.where(has_left, 4, 8)))
    is_bill_missing = rng.random(row_count) < 0.05
    bills = np.round(rng.normal(np.where(has_left, 72, 60), 15), 2)
    return {
        "months": months,
        "bill": np.where(is_bill_missing, np.nan, bills),
        "calls": rng.poisson(np.where(has_left, 2.6, 1.3)),
        "plan": np.array(["monthly", "yearly", "two-yearly"])[rng.binomial(2, np.where(has_left, 0.2, 0.5))],
        "shop": rng.integers(25, size=row_count),
        "spend": np.round(3 * months + rng.gamma(4, 10, row_count), 2),
        "outcome": np.where(has_left, "left", "stayed"),
    }
