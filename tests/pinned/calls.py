"""A wide set of public calls and commands, whose results are recorded in results.jsonl.

Each `iter_..._calls` function yields `(name, call)` pairs, where `call` takes no arguments. The names are part of the
keys in results.jsonl. After a change that is meant to alter results, run `python -m tests.pinned.calls` and review the
diff.
"""

import contextlib
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.neighbors import NearestCentroid

import foldwise as fw
from foldwise._cli import main
from tests.tables import BASIC_KINDS, make_customers, make_gaussian_table, make_mixed_table

RESULTS_PATH = Path(__file__).with_name("results.jsonl")
SPLITTERS = {
    "kfold": fw.KFold(5, 5),
    "unstratified": fw.KFold(3, 1, stratify=False),
    "holdout": fw.HoldOut(),
    "subsampling": fw.Subsampling(14),
    "loo": fw.LeaveOneOut(),
    "bootstrap": fw.Bootstrap(8),
    "nested": fw.NestedCV(3, 2),
    "paired": fw.PairedSubsampling(3, 2, 0.2),
    "splitter": KFold(4),
    "shuffle split": ShuffleSplit(3, random_state=0),
}
SMALL_KFOLD = fw.KFold(4, 2)
NONDETERMINISTIC_BENCHMARK_KEYS = {"fit_seconds", "predict_seconds", "time_exponent", "size_bytes"}
# `write_command_inputs` writes the files that these read.
COMMANDS = [
    "evaluate",
    "evaluate train.csv --target outcome --drop spend",
    "evaluate train.csv --target outcome --groups shop --cv subsampling --repeats 9 --level 0.9 --method wilson",
    "evaluate european.csv --target outcome --categorical calls --cv bootstrap --repeats 20",
    "evaluate train.csv --target outcome --test test.parquet",
    "evaluate train.csv --target outcome --test test.parquet --model majority",
    "evaluate train.csv --target spend --regression --folds 4 --repeats 2",
    "evaluate train.csv --target spend --regression --model mean --cv holdout",
    "evaluate train.csv --target spend",
    "evaluate train.csv --target nothing",
    "coverage --n 20,40 --trials 30",
    "coverage train.csv --target outcome --weights spend --n 30 --trials 20 --methods default,nested-cv",
    "interval 12 40",
    "interval 0 25 --method mid-p --side upper",
    "score log.csv --truth y --predicted old,new --by country --groups user --margin 0.2",
    "score log.csv --truth y --predicted new --fail-above 0.05",
    "score log.csv --truth y --predicted old,new --regression",
    "compare train.csv --target outcome --models bayes,knn,majority --folds 3 --repeats 2 --format markdown",
    "compare train.csv --target outcome --models bayes,majority --test test.parquet --format csv",
    "fit train.csv --target outcome --out model.json",
]


def make_customer_frame(seed, row_count):
    return pd.DataFrame(make_customers(seed, row_count))


def make_prediction_log(row_count=400):
    """Return labels "y", the predictions of an "old" and a better "new" model, a segment and a group."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=row_count)
    columns = {"y": y}
    for model, random_fraction in ("old", 0.4), ("new", 0.2):
        is_random = rng.random(row_count) < random_fraction
        columns[model] = np.where(is_random, rng.integers(3, size=row_count), y)
    columns["country"] = rng.choice(["DE", "FR", "US"], row_count)
    columns["user"] = rng.integers(40, size=row_count)
    return pd.DataFrame(columns)


def iter_evaluate_calls():
    evaluate = partial(fw.evaluate, rng=0, n_jobs=1)
    X_mixed, y_mixed, kinds = make_mixed_table(0, 90, BASIC_KINDS * 2)
    X, y = make_gaussian_table(1, 90)
    X_regression = X[:, 1:]
    y_regression = X[:, 0] + X[:, 1] ** 2
    groups = np.arange(90) // 3
    for name, cv in SPLITTERS.items():
        yield f"bayes, {name}", partial(evaluate, X_mixed, y_mixed, model=fw.NaiveBayes(kinds=kinds), cv=cv)
        yield f"refitted, {name}", partial(evaluate, X, y, model=NearestCentroid(), cv=cv)
        yield f"ridge, {name}", partial(evaluate, X_regression, y_regression, model=Ridge(), cv=cv)
        if type(cv).__module__.startswith("foldwise"):
            yield f"groups, {name}", partial(evaluate, X, y, cv=cv, groups=groups)

    counts = np.floor(np.abs(X))
    for model in GaussianNB(), CategoricalNB(min_categories=9), MultinomialNB(), BernoulliNB(binarize=1):
        yield type(model).__name__, partial(evaluate, counts, y, model=model, cv=SMALL_KFOLD)
    yield "sparse", partial(evaluate, sparse.csr_array(counts), y)

    train = make_customer_frame(0, 200)
    yield "polars", partial(evaluate, pl.from_pandas(train), "outcome")
    leaky = train.assign(id=np.arange(200) + 5, leak=train.outcome.str.upper(), far=train.outcome.eq("left") * 99.0)
    yield "warnings", partial(evaluate, leaky, "outcome", cv=SMALL_KFOLD)
    partly_labelled = train.assign(outcome=train.outcome.where(train.index % 9 > 0))
    yield "unlabelled", partial(evaluate, partly_labelled, "outcome")

    test = make_customer_frame(1, 80)
    test_with_new_category = test.assign(plan=test.plan.replace("yearly", "new"))
    yield "test set", partial(evaluate, train, "outcome", test=test_with_new_category)
    test_with_new_groups = test.assign(shop=test.shop + 99)
    yield "test groups", partial(evaluate, train, "outcome", test=test_with_new_groups, groups="shop")
    test_arrays = X_regression[60:], y_regression[60:]
    yield "ridge, test set", partial(evaluate, X_regression[:60], y_regression[:60], model=Ridge(), test=test_arrays)


def sum_batch_scores():
    log = make_prediction_log()
    return sum(fw.score("y", "old", data=batch, groups="user") for batch in (log[:99], log[99:]))


def iter_score_calls():
    score = partial(fw.score, "y", ["old", "new"], data=make_prediction_log())
    for loss in "zero-one", "squared":
        yield loss, partial(score, loss=loss)
        yield f"{loss}, segments and groups", partial(score, loss=loss, by="country", groups="user", margin=0.3)
    for missing in "wrong", "drop":
        yield missing, partial(fw.score, ["a", "b", None, "a"], ["a", None, "b", "b"], missing=missing)
    yield "truth values", partial(fw.score, [True, False, True], ["1.0", "0", "FALSE"])
    yield "sum", sum_batch_scores


def run_benchmark(customers):
    """Return a benchmark's `to_dict()`, without the values that vary between runs."""
    datasets = {"customers": (customers, "outcome"), "blobs": make_gaussian_table(0, 60)}
    result = fw.benchmark(datasets, ["bayes", "majority"], cv=SMALL_KFOLD, criteria="all", rng=0, n_jobs=1).to_dict()
    for section in "rows", "scalability":
        result[section] = [
            {key: value for key, value in row.items() if key not in NONDETERMINISTIC_BENCHMARK_KEYS}
            for row in result[section]
        ]
    return result


def iter_comparison_calls():
    train = make_customer_frame(0, 120)
    test = make_customer_frame(1, 80)
    compare_classifiers = partial(fw.compare, train, "outcome", ["bayes", "knn", "majority"], rng=0, n_jobs=1)
    compare_regressors = partial(fw.compare, train, "spend", ["linear", "mean"], rng=0, n_jobs=1)
    yield "folds", partial(compare_classifiers, cv=SMALL_KFOLD, margin=0.3)
    yield "groups", partial(compare_classifiers, cv=SMALL_KFOLD, groups="shop")
    yield "holdout", partial(compare_classifiers, cv=fw.HoldOut(), method="mcnemar-mid-p")
    yield "5x2cv", partial(compare_classifiers, method="5x2cv")
    yield "test set", partial(compare_classifiers, test=test)
    yield "regression", partial(compare_regressors, cv=SMALL_KFOLD)
    yield "regression, test set", partial(compare_regressors, test=test)
    yield "rank", partial(fw.rank, np.random.default_rng(0).integers(5, size=(15, 3)) / 10)
    yield "benchmark", partial(run_benchmark, train)


def iter_coverage_calls():
    run_study = partial(fw.coverage, n=30, trials=12, rng=0, n_jobs=1)
    gaussian = fw.Population.gaussian(3, rows=500, rng=0)
    grouped = fw.Population(make_customers(0, 300), "outcome", groups="shop")
    for name, cv in SPLITTERS.items():
        yield name, partial(run_study, gaussian, cv=cv, methods=["default", "wald"])
    yield "categorical", partial(run_study, fw.Population.categorical(3, rows=500, rng=0))
    yield "groups", partial(run_study, grouped, cv=SMALL_KFOLD)
    yield "GaussianNB", partial(run_study, gaussian, model=GaussianNB(), cv=SMALL_KFOLD)
    yield "refitted", partial(run_study, gaussian, model=NearestCentroid(), cv=fw.HoldOut())
    yield "ridge", partial(run_study, fw.Population.regression(3, rows=500, rng=0), model=Ridge(), cv=SMALL_KFOLD)


def iter_model_calls():
    sparse_kinds = "multinomial", "bernoulli"
    X, y, kinds = make_mixed_table(2, 50, BASIC_KINDS + sparse_kinds)
    weights = 1 + np.arange(50) % 3
    counts = sparse.csr_array(np.nan_to_num(X[:, 2:]))

    def fit_model(rows=slice(None)):
        return fw.NaiveBayes(kinds=kinds).fit(X[rows], y[rows], weights[rows])

    def summarize_merged_model():
        merged = fit_model(slice(9)).merge(fit_model(slice(9, 30)))
        return merged.partial_fit(X[30:], y[30:]).summary()

    def explain_sparse_rows(kind):
        return fw.NaiveBayes(kinds=kind).fit(counts, y).explain(counts[:3])

    yield "summary", lambda: fit_model().summary()
    yield "explanation", lambda: fit_model().explain(X[:3])
    yield "probabilities", lambda: fit_model().predict_proba(X[:4]).tolist()
    yield "merged", summarize_merged_model
    for kind in sparse_kinds:
        yield kind, partial(explain_sparse_rows, kind)


def iter_interval_calls():
    for method in "wald", "wilson-cc", "clopper-pearson", "mid-p", "likelihood", "agresti-coull", "jeffreys":
        yield method, partial(fw.interval, [0, 3, 40], 40, method=method)
    yield "exact coverage", partial(fw.exact_coverage, [20, 50], 0.1)
    yield "sample size", partial(fw.sample_size, 0.1, 0.02)


def write_command_inputs():
    """Write the files that `COMMANDS` read to the working directory."""
    train = make_customer_frame(0, 150)
    train.to_csv("train.csv", index=False)
    Path("european.csv").write_text("Kunden\n\n" + train.to_csv(sep=";", decimal=",", lineterminator="\n"))
    make_customer_frame(1, 60).to_parquet("test.parquet")
    make_prediction_log().to_csv("log.csv", index=False)


def run_command(command):
    """Run `command` in a temporary directory, and return its exit status, standard output and standard error."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_command_inputs()
        try:
            with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
                main(command.split())
        except SystemExit as system_exit:
            exit_status = system_exit.code or 0
    if "--format csv" in command:
        # CSV has numbers at full precision, whose last digits vary by machine, so they are compared as floats.
        output = pd.read_csv(io.StringIO(stdout.getvalue()), keep_default_na=False).to_dict("list")
    else:
        output = stdout.getvalue().splitlines()
    # The notice about compiling depends on the state of the kernel cache.
    error_lines = [line for line in stderr.getvalue().splitlines() if "compiling" not in line]
    return {"status": exit_status, "out": output, "err": error_lines}


def iter_command_calls():
    for command in COMMANDS:
        yield command, partial(run_command, command)


CALL_GENERATORS = {
    "evaluations": iter_evaluate_calls,
    "scores": iter_score_calls,
    "comparisons": iter_comparison_calls,
    "studies": iter_coverage_calls,
    "models": iter_model_calls,
    "intervals": iter_interval_calls,
    "commands": iter_command_calls,
}
CALLS = {f"{prefix}: {name}": call for prefix, iter_calls in CALL_GENERATORS.items() for name, call in iter_calls()}


def compute_result(name):
    """Run `CALLS[name]`, and return its result as a JSON value. That of a result object includes its report."""
    result = CALLS[name]()
    if not hasattr(result, "to_dict"):
        return result
    fields = dict(result.to_dict())
    if isinstance(result, fw.Evaluation):
        fields["split_errors"] = result.split_errors.tolist()
    fields["report"] = repr(result).splitlines()
    return fields


def round_floats(value):
    """Round each float in a JSON value to 12 significant digits."""
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.12g}"))


def record_results():
    lines = [json.dumps([name, round_floats(compute_result(name))]) + "\n" for name in CALLS]
    RESULTS_PATH.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    record_results()
