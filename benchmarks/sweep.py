"""Search for slow paths, by timing public calls on many containers, shapes, options and file formats.

    python -m benchmarks.sweep [PATTERN]

A slow path shows as a large time per value, or as a small speedup over the equivalent scikit-learn call.
"""

import argparse
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import foldwise as fw

from .datasets import make_sparse_dataset
from .formatting import format_number
from .timing import measure_min_times

# Rows, columns and classes.
_SHAPES = [(20, 4, 2), (10_000_000, 1, 2), (300_000, 20, 3), (300, 10_000, 2), (20_000, 20, 1000)]
_SECONDS_PER_CALL = 0.03


class SweepCase(NamedTuple):
    name: str
    value_count: float  # the input values that the call must process, counting each pass over the data
    run_foldwise: Callable[[], Any]
    run_sklearn: Callable[[], Any] | None = None


def _make_numeric_dataset(row_count: int, column_count: int, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw normal columns for classes of equal size, whose separation does not grow with `column_count`."""
    rng = np.random.default_rng(0)
    y = rng.permutation(row_count) % class_count
    noise = rng.normal(size=(row_count, column_count))
    class_means = rng.normal(size=(class_count, column_count)) * 2 / column_count**0.5
    return noise + class_means[y], y


def _make_mixed_frame(row_count: int) -> Any:
    """Return a pandas frame with a column for each role.

    It has twelve numeric columns, of which x0 has missing values, two categorical columns, a date, a group, a weight
    and the label y.
    """
    import pandas as pd

    X, y = _make_numeric_dataset(row_count, 12, 2)
    rng = np.random.default_rng(1)
    X[rng.random(row_count) < 0.05, 0] = np.nan
    numeric_frame = pd.DataFrame(X.round(4)).add_prefix("x")
    return numeric_frame.assign(
        region=np.array([f"region {i}" for i in range(12)])[rng.integers(12, size=row_count)],
        plan=np.array(["basic", "plus", "pro"])[rng.binomial(2, 0.3 + 0.2 * y)],
        day=np.datetime64("2025-01-01") + rng.integers(700, size=row_count).astype("m8[D]"),
        user=rng.integers(row_count // 5, size=row_count),
        weight=rng.gamma(3, size=row_count).round(3),
        y=np.array(["no", "yes"])[y],
    )


def _iter_model_cases(
    name: str, X: Any, y: Any, value_count: float, sklearn_model: Any = None, kinds: str | None = None
) -> Iterator[SweepCase]:
    """Yield the cases that fit naive Bayes to one data set, predict with it and cross-validate it."""
    from sklearn.model_selection import cross_val_score

    model = fw.NaiveBayes(kinds=kinds)
    sklearn_fit = None if sklearn_model is None else partial(sklearn_model.fit, X, y)
    yield SweepCase(f"{name}: fit", value_count, partial(model.fit, X, y), sklearn_fit)

    for method in "predict", "predict_proba", "explain":
        sklearn_method = None
        if hasattr(sklearn_model, method):
            sklearn_method = partial(getattr(sklearn_model.fit(X, y), method), X)
        foldwise_method = partial(getattr(model.fit(X, y), method), X)
        yield SweepCase(f"{name}: {method}", value_count, foldwise_method, sklearn_method)

    foldwise_kfold = partial(fw.evaluate, X, y, model=model, cv=fw.KFold(5, 1))
    sklearn_kfold = None if sklearn_model is None else partial(cross_val_score, sklearn_model, X, y, cv=5)
    yield SweepCase(f"{name}: 5-fold", value_count, foldwise_kfold, sklearn_kfold)


def iter_shape_cases() -> Iterator[SweepCase]:
    from sklearn.naive_bayes import GaussianNB

    for row_count, column_count, class_count in _SHAPES:
        X, y = _make_numeric_dataset(row_count, column_count, class_count)
        yield from _iter_model_cases(f"{row_count} x {column_count} x {class_count}", X, y, X.size, GaussianNB())


def iter_container_cases() -> Iterator[SweepCase]:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from sklearn.naive_bayes import GaussianNB

    X, y = _make_numeric_dataset(300_000, 20, 3)
    arrays = {
        "float32": X.astype(np.float32),
        "integers": (X * 99).astype(int),
        "Fortran": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
    }
    for name, array in arrays.items():
        yield from _iter_model_cases(name, array, y, X.size, GaussianNB())

    text_labels = np.array(["ant", "bee", "cat"])[y]
    yield from _iter_model_cases("text labels", X, text_labels, X.size, GaussianNB())

    X_incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    yield from _iter_model_cases("30% missing", X_incomplete, y, X.size)

    numeric_columns = {f"x{j}": X[:, j].copy() for j in range(X.shape[1])}
    text_columns = {f"t{j}": np.array(list("abcdefgh"))[(X[:, j] * 2).astype(int) % 8] for j in range(5)}
    mixed_columns = numeric_columns | text_columns
    for name, make_frame, make_series in (
        ("pandas", pd.DataFrame, pd.Series),
        ("polars", pl.DataFrame, pl.Series),
        ("Arrow", pa.table, pa.array),
    ):
        labels = make_series(text_labels)
        yield from _iter_model_cases(name, make_frame(numeric_columns), labels, X.size, GaussianNB())
        yield from _iter_model_cases(
            f"{name} with text", make_frame(mixed_columns), labels, len(X) * len(mixed_columns)
        )

    X_wide, y_wide = _make_numeric_dataset(300, 10_000, 2)
    for name, frame in ("pandas", pd.DataFrame(X_wide)), ("polars", pl.DataFrame(X_wide)):
        yield from _iter_model_cases(f"{name}, 10,000 columns", frame, y_wide, X_wide.size, GaussianNB())


def iter_count_cases() -> Iterator[SweepCase]:
    """Yield the cases of the column kinds that count: categorical, multinomial and Bernoulli."""
    from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

    rng = np.random.default_rng(0)
    for row_count, column_count, category_count in (200_000, 20, 5), (200_000, 3, 50_000), (300, 10_000, 3):
        X = rng.integers(category_count, size=(row_count, column_count))
        y = rng.integers(3, size=row_count)
        name = f"{column_count} columns of {category_count} levels"
        yield from _iter_model_cases(name, X, y, X.size, CategoricalNB(min_categories=category_count), "categorical")

    X_sparse, y_sparse = make_sparse_dataset()
    X_dense = rng.poisson(1.0, (20_000, 200)).astype(float)
    y_dense = rng.integers(3, size=len(X_dense))
    for kind, sklearn_model in ("multinomial", MultinomialNB()), ("bernoulli", BernoulliNB()):
        yield from _iter_model_cases(f"sparse {kind}", X_sparse, y_sparse, X_sparse.nnz, sklearn_model, kind)
        yield from _iter_model_cases(f"dense {kind}", X_dense, y_dense, X_dense.size, sklearn_model, kind)
        evaluate = partial(fw.evaluate, X_sparse, y_sparse, model=fw.NaiveBayes(kinds=kind), cv=fw.LeaveOneOut())
        yield SweepCase(f"sparse {kind}: leave-one-out", X_sparse.nnz, evaluate)


def iter_splitter_cases() -> Iterator[SweepCase]:
    X, y = _make_numeric_dataset(20_000, 20, 3)
    X[:, :3] = np.floor(X[:, :3] * [1, 30, 3000])  # few, hundreds and thousands of categories
    evaluate = partial(fw.evaluate, X, y, model=fw.NaiveBayes(kinds=dict.fromkeys(range(3), "categorical")))
    for splitter, pass_count in [
        (fw.KFold(), 10),
        (fw.KFold(1000), 10),
        (fw.KFold(stratify=False), 10),
        (fw.LeaveOneOut(), 1),
        (fw.Bootstrap(), 200),
        (fw.NestedCV(), 500),
        (fw.PairedSubsampling(), 150),
    ]:
        yield SweepCase(f"mixed: {splitter}", X.size * pass_count, partial(evaluate, cv=splitter))
    yield SweepCase("mixed: groups", X.size * 10, partial(evaluate, groups=np.arange(len(y)) // 7))
    yield SweepCase("mixed: listed splits", X.size * 10, partial(evaluate, cv=list(fw.KFold().split(X, y))))


def iter_interval_cases() -> Iterator[SweepCase]:
    n = np.random.default_rng(0).integers(10, 1000, size=20_000)
    for method in "clopper-pearson", "mid-p", "likelihood":
        yield SweepCase(f"interval: {method}", len(n), partial(fw.interval, n // 7, n, method=method))
    sizes = n[:100, None]
    rates = np.linspace(0.01, 0.99, 100)
    yield SweepCase("exact_coverage", sizes.size * rates.size, partial(fw.exact_coverage, sizes, rates))


def _render_report(call: Callable[[], Any]) -> str:
    """Run `call` and format its result, so that the time includes the values that are computed lazily."""
    return str(call())


def _make_feature_calls(frame: Any) -> dict[str, Callable[[], Any]]:
    evaluate = partial(fw.evaluate, frame, "y", rng=0)
    cv = fw.KFold(10, 2)
    cost = fw.Cost({("yes", "no"): 5, ("no", "yes"): 1})
    duplicated_frame = frame.iloc[np.arange(len(frame)) % (len(frame) // 2)]
    return {
        "default": evaluate,
        "all the metrics of scores": partial(evaluate, metrics=["roc_auc", "average_precision", "log_loss", "brier"]),
        "metrics of classes": partial(evaluate, metrics=["f1", "mcc", cost]),
        "segments": partial(evaluate, metrics=["roc_auc", "recall"], by=["region", "plan"]),
        "weights": partial(evaluate, sample_weight="weight"),
        "groups": partial(evaluate, groups="user", metrics="roc_auc"),
        "time": partial(evaluate, time="day"),
        "copies": partial(fw.evaluate, duplicated_frame, "y", rng=0),
        "thresholds": lambda: evaluate(metrics="roc_auc").thresholds(),
        "kernel columns": partial(evaluate, model="bayes-kernel"),
        "logistic": partial(evaluate, model="logistic", cv=cv),
        "lda": partial(evaluate, model="lda", cv=cv),
        "linear": partial(fw.evaluate, frame, "x1", model="linear", cv=cv, rng=0),
        "compare": partial(fw.compare, frame, "y", ["bayes", "bayes-kernel"], metric="roc_auc", cv=cv, rng=0),
        "19 permutations": partial(fw.permutation_test, frame, "y", permutations=19, rng=0),
        "learning curve": partial(fw.learning_curve, frame, "y", repeats=5, rng=0),
    }


def iter_feature_cases() -> Iterator[SweepCase]:
    """Yield the cases of metrics, leakage options and models, at a typical size and at much larger ones."""
    for row_count in 700, 30_000, 300_000:
        frame = _make_mixed_frame(row_count)
        for name, call in _make_feature_calls(frame).items():
            yield SweepCase(f"{row_count:,} rows: {name}", frame.size, partial(_render_report, call))


def _write_frame(frame: Any, path: str, file_format: str) -> None:
    if file_format == "csv":
        frame.to_csv(path, index=False)
    elif file_format == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")


def iter_command_cases() -> Iterator[SweepCase]:
    """Yield the cases of the commands. They run in this process, so their times exclude start-up."""
    from foldwise._cli import foldwise

    def run_command(command: str) -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            foldwise.main(command.split(), standalone_mode=False)

    for row_count, file_format in product((700, 300_000), ("csv", "parquet", "jsonl")):
        with TemporaryDirectory() as directory:
            frame = _make_mixed_frame(row_count)
            path = f"{directory}/table.{file_format}"
            _write_frame(frame, path, file_format)
            model_path = f"{directory}/model.json"  # "fit" writes it, so that case must run before "predict"
            commands = {
                "evaluate": f"evaluate {path}",
                "fit": f"fit {path} --out {model_path}",
                "predict": f"predict {model_path} {path} --keep user,y --out {directory}/out.csv",
                "reasons": f"predict {model_path} {path} --reasons --out {directory}/out.parquet",
                "score AUC by day": f"score {path} --truth y --scores x1,x2 --metrics roc_auc --by day --groups user",
                "gate": (
                    f"score {path} --truth x1 --predicted x2,x3 --regression --by day --against x2 --fail-if-worse 0"
                ),
            }
            for name, command in commands.items():
                yield SweepCase(
                    f"{row_count:,} rows of {file_format}: {name}", frame.size, partial(run_command, command)
                )


_CASE_GROUPS = {
    "shapes": iter_shape_cases,
    "containers": iter_container_cases,
    "counts": iter_count_cases,
    "plans": iter_splitter_cases,
    "intervals": iter_interval_cases,
    "features": iter_feature_cases,
    "files": iter_command_cases,
}


def _print_row(name: str, milliseconds: str, nanoseconds_per_value: str, speedup: str) -> None:
    print(f"{name:58}{milliseconds:>9}{nanoseconds_per_value:>11}{speedup:>19}", flush=True)


def report_case(case: SweepCase) -> None:
    if case.run_sklearn is None:
        (seconds,) = measure_min_times(case.run_foldwise, seconds_per_call=_SECONDS_PER_CALL)
        sklearn_seconds = np.nan
    else:
        seconds, sklearn_seconds = measure_min_times(
            case.run_foldwise, case.run_sklearn, seconds_per_call=_SECONDS_PER_CALL
        )
    _print_row(
        case.name,
        milliseconds=format_number(seconds * 1e3),
        nanoseconds_per_value=format_number(seconds / case.value_count * 1e9),
        speedup=format_number(sklearn_seconds / seconds, "x"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "pattern", nargs="?", default="", help=f"a regular expression that selects groups: {', '.join(_CASE_GROUPS)}"
    )
    arguments = parser.parse_args()
    os.environ["NUMBA_NUM_THREADS"] = "1"
    _print_row("", "ms", "ns a cell", "over scikit-learn")
    with threadpool_limits(1):
        for group_name, iter_cases in _CASE_GROUPS.items():
            if re.search(arguments.pattern, group_name):
                for case in iter_cases():
                    report_case(case)


if __name__ == "__main__":
    main()
