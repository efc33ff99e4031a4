"""`foldwise compile`: fill numba's cache by running small jobs that together call every kernel.

Each variant of a kernel, such as one for another dtype, is compiled separately and needs a call here.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError
from ..output import print_diagnostic

if TYPE_CHECKING:
    import numpy as np

_ROW_COUNT = 2000  # enough to select the code paths for long inputs


@click.command("compile")
def run_compile() -> None:
    """Compile and cache the kernels ahead of time.

    Run it while building a container image, or once on each machine of a cluster. The cache is specific to the CPU
    type. Set NUMBA_CACHE_DIR to change its location.
    """
    from ..._simd.jit import get_cache_directory

    cache_directory = get_cache_directory()
    if cache_directory is None:
        raise InputError("There is no writable directory for the kernel cache; set NUMBA_CACHE_DIR to one.")
    for title, job in _iter_jobs():
        start_time = time.perf_counter()
        job()
        print_diagnostic(f"{title}: {time.perf_counter() - start_time:.1f} s")
    print_diagnostic(f"The kernels are in {cache_directory}.")


def _iter_jobs() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield the title and the function of each job."""
    import numpy as np
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=_ROW_COUNT)
    counts = rng.poisson(1, (_ROW_COUNT, 4))
    table = {
        "number": rng.normal(y),
        "incomplete": np.where(counts[:, 0], rng.normal(y), np.nan),
        "category": np.array(["a", "b", "c"])[counts[:, 1] % 3],
    }
    texts = [f"some words about item{i} and item{j}" for i, j in rng.integers(99, size=(_ROW_COUNT, 2))]

    yield "Numbers and levels", partial(_compile_naive_bayes, table, y)
    yield "Studies and other splitters", partial(_compile_leave_one_out_and_studies, table, y)
    yield "Many repeats and large tables", partial(_compile_shortcuts, table["number"], y)
    yield "Free text", partial(_compile_naive_bayes, table | {"text": texts}, y)
    yield "Kernel columns", partial(_compile_naive_bayes, table, y, kinds="kernel")
    yield "Sparse counts", partial(_compile_naive_bayes, csr_array(counts), y)
    yield "Linear models", partial(_compile_linear_models, table, y)
    yield "Logs", partial(_compile_scoring, y, scores=table["number"], groups=counts[:, 0])


def _compile_naive_bayes(X: Any, y: "np.ndarray", kinds: str | None = None) -> None:
    import foldwise as fw

    model = fw.NaiveBayes(kinds=kinds)
    fw.evaluate(X, y, model=model, metrics=["roc_auc", "average_precision", "recall"], cv=fw.KFold(2, 2))
    fw.evaluate(X, y, model=model, groups=range(len(y)), cv=fw.KFold(2, 1))
    model.fit(X, y, sample_weight=y + 1.0).predict_proba(X)


def _compile_leave_one_out_and_studies(table: dict[str, Any], y: "np.ndarray") -> None:
    import foldwise as fw

    binary_features = y[::-1, None].repeat(4, axis=1)  # valid for each of these kinds
    for kind in "gaussian", "categorical", "multinomial":
        fw.evaluate(binary_features, y, model=fw.NaiveBayes(kinds=kind), cv=fw.LeaveOneOut())
    for model in "bayes", "majority":
        fw.coverage(fw.Population(table, y), 50, model=model, cv=fw.KFold(2, 1), trials=2)


def _compile_shortcuts(feature: "np.ndarray", y: "np.ndarray") -> None:
    """Run the shortcuts of naive Bayes for many splits of a small table, for a large table, and for many trials."""
    import numpy as np

    import foldwise as fw

    small_table = feature[:100, None]
    large_table = np.random.default_rng(0).random((len(y), 2000))
    for X, cv in (small_table, fw.KFold(10, 100)), (large_table, fw.KFold(2, 1)):
        fw.evaluate(X, y[: len(X)], cv=cv, metrics="f1")
        fw.evaluate(X, y[: len(X)], cv=cv, groups=range(len(X)))
    fw.coverage(fw.Population(feature[:, None], y), 20, trials=10_000, methods="wilson")


def _compile_linear_models(table: dict[str, Any], y: "np.ndarray") -> None:
    import foldwise as fw

    numeric_target = table["number"] + y
    multiclass_target = table["category"]
    X = table | {"category": y[::-1].astype(str)}  # a target must not also be a feature
    for model, target in ("linear", numeric_target), ("lda", y), ("logistic", y), ("logistic", multiclass_target):
        fw.evaluate(X, target, model=model, cv=fw.KFold(5, 2))


def _compile_scoring(y: "np.ndarray", scores: "np.ndarray", groups: "np.ndarray") -> None:
    import foldwise as fw

    for dtype in "int8", "int32", "int64", "float64":
        for model_count in 1, 2, 3:
            predictions = {str(model_index): y.astype(dtype) for model_index in range(model_count)}
            fw.score(y.astype(dtype), predictions)

    score_ranking = partial(fw.score, y, scores=scores, metrics=["roc_auc", "average_precision"])
    for result in score_ranking(), score_ranking(groups=groups), score_ranking(sample_weight=y + 1.0):
        result.to_dict()  # metrics are computed on first access
