"""Time `score` against NumPy in memory, and against DuckDB and polars group-by queries on files.

python -m benchmarks.large_score [--rows 100000000] [--runs 3]
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import foldwise as fw

from .baseline import compute_confusion_matrix
from .timing import measure_min_times

_CLASS_COUNT = 10
_CLASS_NAMES = np.array([f"class {i}" for i in range(_CLASS_COUNT)])
_COUNTRY_COUNT = 50
_PERSON_COUNT = 1_000_000
_IN_MEMORY_ROW_COUNT = 10_000_000
_ROW_GROUP_SIZE = 2**20


def draw_labels(row_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the true classes as "y", and as "old" and "new" the predictions of two models with 15% errors."""
    y_true = rng.integers(_CLASS_COUNT, size=row_count)
    labels = {"y": y_true}
    for model_name in "old", "new":
        is_random = rng.random(row_count) < 1 / 6
        labels[model_name] = np.where(is_random, rng.integers(_CLASS_COUNT, size=row_count), y_true)
    return labels


def write_log(path: Path, row_count: int) -> None:
    """Write a Parquet log: the labels as integers and as text ("y_text", ...), a "country" and a "person"."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    class_names = pa.array(_CLASS_NAMES)
    country_names = pa.array([f"country {i}" for i in range(_COUNTRY_COUNT)])

    def make_row_group(start: int) -> pa.Table:
        rng = np.random.default_rng(start)
        size = min(_ROW_GROUP_SIZE, row_count - start)
        integer_labels = draw_labels(size, rng)
        text_labels = {f"{name}_text": class_names.take(codes) for name, codes in integer_labels.items()}
        countries = country_names.take(rng.integers(_COUNTRY_COUNT, size=size))
        persons = rng.integers(_PERSON_COUNT, size=size)
        return pa.table({**integer_labels, **text_labels, "country": countries, "person": persons})

    with pq.ParquetWriter(path, make_row_group(0).schema) as writer:
        for start in range(0, row_count, _ROW_GROUP_SIZE):
            writer.write_table(make_row_group(start))


def report_times(
    title: str, run_count: int, run_foldwise: Callable[[], object], alternatives: dict[str, Callable[[], object]]
) -> None:
    """Print each call's minimum time, and the ratio of foldwise's to that of the fastest alternative."""
    calls = {"foldwise": run_foldwise, **alternatives}
    times = measure_min_times(*calls.values(), seconds_per_call=math.inf, max_round_count=run_count)
    foldwise_seconds, *alternative_times = times
    ratio = foldwise_seconds / min(alternative_times)
    formatted_times = "  ".join(f"{name} {1000 * seconds:,.0f} ms" for name, seconds in zip(calls, times, strict=True))
    print(f"{title:42}{formatted_times}  ({ratio:.2f} of the best other's time)", flush=True)


def compare_in_memory(run_count: int) -> None:
    """Time the confusion matrix of several containers, against NumPy on integer arrays."""
    import pandas as pd
    import polars as pl

    labels = draw_labels(_IN_MEMORY_ROW_COUNT, np.random.default_rng(0))
    arrays = {"y": labels["y"], "old": labels["old"]}
    run_numpy = partial(compute_confusion_matrix, arrays["y"], arrays["old"], _CLASS_COUNT)
    assert (fw.score(arrays["y"], arrays["old"]).confusion == run_numpy()).all()

    def run_foldwise(data: Any) -> np.ndarray:
        return fw.score("y", "old", data=data, n_jobs=1).confusion

    categorical_frame = pd.DataFrame(arrays).apply(pd.Categorical.from_codes, categories=_CLASS_NAMES)
    containers = {
        "integer arrays": arrays,
        "pandas categories": categorical_frame,
        "polars enums": pl.from_pandas(categorical_frame).cast(pl.Enum(_CLASS_NAMES)),
        "pandas text": categorical_frame.astype(str),
        "polars text": pl.from_pandas(categorical_frame).cast(pl.String),
    }
    for name, data in containers.items():
        report_times(f"Confusion matrix, {name}", run_count, partial(run_foldwise, data), {"numpy_integers": run_numpy})


def compare_on_file(
    title: str,
    path: Path,
    true_column: str,
    predicted_columns: list[str],
    run_count: int,
    group_column: str | None = None,
) -> None:
    """Time the error rates by country, against queries that only count the rows and the errors."""
    import duckdb
    import polars as pl

    keys = ["country", group_column] if group_column else ["country"]

    duckdb.execute("SET enable_progress_bar = false")
    sql_error_counts = ", ".join(f'count_if("{true_column}" != "{column}")' for column in predicted_columns)
    query = f"SELECT {', '.join(keys)}, count(*), {sql_error_counts} FROM '{path}' GROUP BY ALL"

    scan = pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet
    polars_counts = [pl.len(), *((pl.col(column) != pl.col(true_column)).sum() for column in predicted_columns)]

    report_times(
        title,
        run_count,
        lambda: fw.score(true_column, predicted_columns, data=path, by="country", groups=group_column).segments,
        {
            "duckdb": lambda: duckdb.sql(query).to_arrow_table(),
            "polars": lambda: scan(path).group_by(keys).agg(polars_counts).collect(engine="streaming"),
        },
    )


def compare_on_large_log(directory: Path, row_count: int, run_count: int) -> None:
    path = directory / "large.parquet"
    write_log(path, row_count)
    print(f"{row_count:,} rows by segment, on every core")
    compare_on_file("Parquet, text labels", path, "y_text", ["old_text"], run_count)
    compare_on_file("Parquet, text labels, two models", path, "y_text", ["old_text", "new_text"], run_count)
    compare_on_file("Parquet, integer labels", path, "y", ["old"], run_count)


def compare_on_small_log(directory: Path, row_count: int, run_count: int) -> None:
    """Time the cases that are slower per row: many groups, and CSV."""
    import polars as pl

    parquet_path = directory / "small.parquet"
    csv_path = directory / "small.csv"
    write_log(parquet_path, row_count)
    pl.scan_parquet(parquet_path).select("y_text", "old_text", "country").sink_csv(csv_path)
    print(f"{row_count:,} rows by segment, on every core")
    compare_on_file("Parquet, a million groups", parquet_path, "y", ["old"], run_count, group_column="person")
    compare_on_file("CSV, text labels", csv_path, "y_text", ["old_text"], run_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000_000, help="the number of rows in the large Parquet log")
    parser.add_argument("--runs", type=int, default=3, help="the number of runs per file; doubled in memory")
    arguments = parser.parse_args()
    print(f"{_IN_MEMORY_ROW_COUNT:,} labels in memory, on one thread")
    compare_in_memory(2 * arguments.runs)
    with TemporaryDirectory() as directory:
        compare_on_large_log(Path(directory), arguments.rows, arguments.runs)
        compare_on_small_log(Path(directory), arguments.rows // 10, arguments.runs)


if __name__ == "__main__":
    main()
