"""Measure the time and peak memory of `foldwise evaluate` on Parquet tables with 0.4 and 4 GB of numbers.

    python -m benchmarks.large_table

A child process's peak memory starts from its parent's. So this process imports no large library, and each table is
written by another process.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

_ROW_COUNTS = (1_000_000, 10_000_000)
_COLUMN_COUNT = 50
_CLASS_NAMES = ["a", "b", "c", "d"]
_ROW_GROUP_SIZE = 250_000
_RUN_COUNT = 2


class ResourceUsage(NamedTuple):
    seconds: float
    peak_resident_megabytes: float


def write_table(path: str, row_count: int) -> None:
    """Write normal columns and a text label. `row_count` is rounded down to a multiple of `_ROW_GROUP_SIZE`."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    class_means = rng.normal(size=(_COLUMN_COUNT, len(_CLASS_NAMES))) / 4
    feature_fields = [(f"x{j}", pa.float64()) for j in range(_COLUMN_COUNT)]
    schema = pa.schema([*feature_fields, ("label", pa.string())])
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(row_count // _ROW_GROUP_SIZE):
            y = rng.integers(len(_CLASS_NAMES), size=_ROW_GROUP_SIZE)
            columns = rng.normal(size=(_COLUMN_COUNT, _ROW_GROUP_SIZE)) + class_means[:, y]
            labels = pa.array(_CLASS_NAMES).take(y)
            writer.write_table(pa.table([*columns, labels], schema=schema))


def measure_evaluation(path: Path) -> ResourceUsage:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "foldwise", "evaluate", path], stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        raise SystemExit(f"`foldwise evaluate {path}` failed with exit code {os.waitstatus_to_exitcode(wait_status)}.")
    peak_bytes = usage.ru_maxrss * 1024  # Linux reports kibibytes
    return ResourceUsage(time.perf_counter() - start, peak_bytes / 1e6)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.parquet")
        for row_count in _ROW_COUNTS:
            code = f"from benchmarks.large_table import write_table; write_table({str(path)!r}, {row_count})"
            subprocess.run([sys.executable, "-c", code], check=True)
            fastest = min((measure_evaluation(path) for _ in range(_RUN_COUNT)), key=lambda usage: usage.seconds)
            print(
                f"{row_count:,} rows, {path.stat().st_size / 1e9:.1f} GB: "
                f"{fastest.seconds:.1f} s, {fastest.peak_resident_megabytes:.0f} MB resident"
            )


if __name__ == "__main__":
    main()
