"""The calls that wrote the fixtures in this directory. A fixture is written once, by a release, and never again."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from tests.tables import make_customers, make_gaussian_table, make_messages, make_mixed_table

CUSTOMERS = pd.DataFrame(make_customers(0, 120))
CUSTOMER_KINDS = {"calls": "multinomial", "months": "multinomial", "bill": "bernoulli"}
NUMERIC_KINDS = ("gaussian", "categorical", "multinomial", "bernoulli", "kernel", "poisson", "complement")
FOLDS = fw.KFold(3, 2)


def fit_customer_model():
    return fw.NaiveBayes(alpha=0.5, kinds=CUSTOMER_KINDS).fit(CUSTOMERS, "outcome", 1 + np.arange(120) % 3)


def write_visits(path, rows=slice(None)):
    """Write a CSV file with day-first dates, the sentinel -999, a row number, and categories in mixed case."""
    days = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    plans = CUSTOMERS.plan.where(CUSTOMERS.index % 9 > 0, CUSTOMERS.plan.str.upper())
    visits = CUSTOMERS.assign(bill=CUSTOMERS.bill.fillna(-999), plan=plans, day=days)
    visits[rows].to_csv(path, index_label="row")
    return path


def make_call_records(seed):
    X, y, _ = make_mixed_table(seed, 40, ("kernel", "poisson", "complement", "complement"), class_count=2)
    return pd.DataFrame(X, columns=["minutes", "calls", "home", "away"]).assign(note=make_messages(seed, y, 12), y=y)


def make_table_with_every_kind(seed, row_count=90):
    """Return a frame with the target `y` and one column of each kind, which is named after that kind."""
    X, y, _ = make_mixed_table(seed, row_count, NUMERIC_KINDS)
    return pd.DataFrame(X, columns=NUMERIC_KINDS).assign(text=make_messages(seed, y, 12), y=y)


def make_model_with_every_kind():
    return fw.NaiveBayes(alpha=0.5, kinds={kind: kind for kind in (*NUMERIC_KINDS, "text")})


def run_array_study(**options):
    return fw.coverage(
        fw.Population(*make_gaussian_table(0)), [20, 30], methods=["default", "nested-cv"], trials=40, **options
    )


def run_frame_study(**options):
    population = fw.Population(CUSTOMERS, "outcome", "spend", "shop")
    model = fw.NaiveBayes(alpha=2, kinds=CUSTOMER_KINDS)
    return fw.coverage(population, 12, model=model, cv=fw.Subsampling(4), trials=6, **options)


def run_sparse_study(**options):
    X, y = make_gaussian_table(1)
    return fw.coverage(fw.Population(sparse.csr_array(np.floor(abs(X))), y), 30, cv=fw.HoldOut(), trials=6, **options)


def run_classifier_benchmark(**options):
    datasets = {"frame": (CUSTOMERS, "outcome", "shop"), "arrays": make_gaussian_table(0, 60)}
    models = ["bayes", "knn", fw.NaiveBayes(variance_prior=3)]
    return fw.benchmark(datasets, models, cv=FOLDS, criteria="scalability", **options)


def run_regressor_benchmark(**options):
    return fw.benchmark({"frame": (CUSTOMERS, "spend")}, ["linear", "mean"], cv=FOLDS, **options)


def compute_fixed_width_interval(evaluation, level):
    return evaluation.error - 0.1, evaluation.error + 0.1


def run_every_kind_study(**options):
    defaults = {
        "population": fw.Population(make_table_with_every_kind(0, 400), "y"),
        "n": [30, 40],
        "model": make_model_with_every_kind(),
        "cv": FOLDS,
        "methods": {"default": "default", "fixed": compute_fixed_width_interval},
        "trials": 8,
    }
    return fw.coverage(**defaults | options)


def run_pipeline_study(**options):
    defaults = {
        "population": {"customers": fw.Population(pd.DataFrame(make_customers(1, 300)), "outcome", replace=False)},
        "n": 40,
        "model": fw.encoded(LogisticRegression()),
        "cv": ShuffleSplit(4, test_size=0.25),
        "metric": fw.Cost({("left", "stayed"): 5, ("stayed", "left"): 1}),
        "trials": 6,
    }
    return fw.coverage(**defaults | options)


def run_every_kind_benchmark(**options):
    defaults = {
        "datasets": {"first": (make_table_with_every_kind(0), "y"), "second": (make_table_with_every_kind(1), "y")},
        # GaussianNB fails on the text column, so the checkpoint also stores failures.
        "models": {"bayes": make_model_with_every_kind(), "tree": "tree", "majority": "majority", "bad": GaussianNB()},
        "cv": FOLDS,
        "metric": fw.Loss(lambda y_true, y_pred: abs(y_true - y_pred), "distance", bounds=(0, 2)),
        "sample_weight": {"second": 1 + np.arange(90) % 3},
        "criteria": "all",
    }
    return fw.benchmark(**defaults | options)
