"""The time of a whole process on a small CSV file: `foldwise evaluate`, and an equivalent scikit-learn script."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .datasets import make_gaussian_dataset

_RUN_COUNT = 6
_FOLDWISE_ARGUMENTS = ["-m", "foldwise", "evaluate"]
_SKLEARN_SCRIPT = """
import sys, pandas
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
table = pandas.read_csv(sys.argv[1])
print(cross_val_score(GaussianNB(), table.iloc[:, :-1], table.iloc[:, -1], cv=10).mean())
"""


def measure_warm_cache() -> float:
    """Return the seconds that the command takes when its kernels are already compiled."""
    return _measure_process(_FOLDWISE_ARGUMENTS, _RUN_COUNT)


def measure_cold_cache() -> float:
    """Return the seconds that the command takes when it must compile its kernels."""
    return _measure_process(_FOLDWISE_ARGUMENTS, run_count=1, use_empty_cache=True)


def measure_sklearn_script() -> float:
    """Return the seconds that the script takes."""
    return _measure_process(["-c", _SKLEARN_SCRIPT], _RUN_COUNT)


def _measure_process(python_arguments: list[str], run_count: int, use_empty_cache: bool = False) -> float:
    """Return the minimum time of `python *python_arguments small.csv`, in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "small.csv")
        X, y = make_gaussian_dataset(150, 4, 3)
        np.savetxt(path, np.column_stack([X, y]), fmt="%g", delimiter=",", header="a,b,c,d,y", comments="")
        environment = os.environ.copy()
        if use_empty_cache:
            environment["NUMBA_CACHE_DIR"] = directory
        times = []
        for _ in range(run_count):
            start = time.perf_counter()
            subprocess.run([sys.executable, *python_arguments, path], check=True, capture_output=True, env=environment)
            times.append(time.perf_counter() - start)
    return min(times)
