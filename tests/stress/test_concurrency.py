"""Results are the same in concurrent threads, in a forked child and in joblib's workers."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed

import foldwise as fw


@pytest.fixture(scope="module")
def table_paths(tmp_path_factory):
    """The paths of one table, by file format."""
    directory = tmp_path_factory.mktemp("tables")
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    table = pd.DataFrame({"x": rng.normal(y), "colour": rng.choice(["red", "blue"], 3000), "y": y})
    paths = {"csv": directory / "table.csv", "parquet": directory / "table.parquet"}
    table.to_csv(paths["csv"], index=False)
    table.to_parquet(paths["parquet"])
    return paths


@pytest.fixture(scope="module")
def run_task():
    # The function is local so that joblib pickles it by value, since its workers cannot import this module.
    def run_task(path, seed):
        evaluation = fw.evaluate(path, "y", cv=fw.KFold(10, 2000), rng=seed, n_jobs=2)
        study = fw.coverage(fw.Population(path, "y"), 40, trials=100, rng=seed, n_jobs=2)
        return evaluation.to_dict(), study.rows

    return run_task


@pytest.fixture(scope="module")
def tasks(table_paths):
    return [(path, seed) for path in table_paths.values() for seed in range(2)]


@pytest.fixture(scope="module")
def expected_results(run_task, tasks):
    return [run_task(*task) for task in tasks]


def test_threads(run_task, tasks, expected_results):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda task: run_task(*task), 2 * tasks)) == 2 * expected_results


def test_threads_share_model_before_first_prediction(table_paths):
    table = pd.read_parquet(table_paths["parquet"])
    expected = fw.NaiveBayes().fit(table, "y").predict_proba(table)
    model = fw.NaiveBayes().fit(table, "y")
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(actual, expected) for actual in pool.map(model.predict_proba, [table] * 32))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_parent_used_threads(run_task, tasks, expected_results):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send([run_task(*task) for task in tasks]))
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the child process timed out"
        assert receiver.recv() == expected_results
    finally:
        child.kill()
        child.join()


def test_joblib_workers(run_task, tasks, expected_results):
    assert Parallel(2)(delayed(run_task)(*task) for task in tasks) == expected_results
