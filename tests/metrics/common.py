"""Each metric as scikit-learn has it, and predictions to measure."""

from functools import partial

import numpy as np
from sklearn import metrics as sk

import foldwise as fw

COSTS = {("a", "b"): 5, ("b", "a"): 1, ("b", "b"): -0.5}
COST = fw.Cost(COSTS)
HUBER = fw.Loss(lambda truth, predicted: np.minimum(abs(truth - predicted), 1.0), "capped", bounds=(0, 1))
OF_CLASSES = [
    "error",
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "f1_macro",
    "mcc",
    "kappa",
    COST,
]
OF_SCORES = ["roc_auc", "average_precision", "log_loss", "brier"]
OF_NUMBERS = ["mse", "rmse", "mae", "r2", HUBER]


def name_of(metric):
    return getattr(metric, "name", metric)


def expected(metric, truth, predicted, scores=None, weights=None, positive="a", classes=None):
    """`scores` has a column for each of the sorted classes."""
    classes, w = np.unique(truth) if classes is None else classes, {"sample_weight": weights}
    if metric in OF_SCORES:
        is_class = truth[:, None] == classes
        chosen = list(classes).index(positive) if len(classes) == 2 else slice(None)
        return {
            "roc_auc": lambda: sk.roc_auc_score(is_class[:, chosen], scores[:, chosen], **w),
            "average_precision": lambda: sk.average_precision_score(is_class[:, chosen], scores[:, chosen], **w),
            "log_loss": lambda: sk.log_loss(truth, scores, labels=classes, **w),
            "brier": lambda: sk.brier_score_loss(truth, scores, labels=classes, pos_label=classes[-1], **w),
        }[metric]()
    if metric in ("precision", "recall", "f1", "specificity"):
        truth, predicted = truth == positive, predicted == positive
    return {
        "error": sk.zero_one_loss,
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "specificity": partial(sk.recall_score, pos_label=False),
        "f1": sk.f1_score,
        "f1_macro": partial(sk.f1_score, average="macro"),
        "mcc": sk.matthews_corrcoef,
        "kappa": sk.cohen_kappa_score,
        "cost": lambda t, p, sample_weight: np.average(
            [COSTS.get(c, 0) for c in zip(t, p, strict=True)], weights=sample_weight
        ),
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
        "capped": lambda t, p, sample_weight: np.average(HUBER.function(t, p), weights=sample_weight),
    }[name_of(metric)](truth, predicted, **w)


def log(seed, n=400, classes=2, ties=False, strength=1.2):
    """The truth, the predictions and the probabilities."""
    rng, labels = np.random.default_rng(seed), np.array(list("abcde"[:classes]))
    codes = np.random.default_rng(n).choice(classes, n, p=np.arange(1, classes + 1) / (classes * (classes + 1) / 2))
    odds = np.exp(rng.normal(size=(n, classes)) + strength * (codes[:, None] == np.arange(classes)))
    odds = np.ceil(odds) if ties else odds
    return labels[codes], labels[odds.argmax(1)], odds / odds.sum(1, keepdims=True)


def estimates(rows):
    return [row["estimate"] for row in rows]
