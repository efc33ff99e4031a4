from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw


def test_dask_equals_local_run(default_population, client, run_command):
    arguments = {"population": default_population, "n": [30, 60], "trials": 600, "rng": 0}
    assert fw.coverage(**arguments, executor=client.get_executor()).rows == fw.coverage(**arguments).rows
    arguments |= {"model": DecisionTreeClassifier(max_features=2), "cv": fw.HoldOut(), "trials": 5}
    assert fw.coverage(**arguments, executor=client.get_executor()).rows == fw.coverage(**arguments).rows

    remote = run_command("--trials", 200, "--json", "--scheduler", client.scheduler.address)
    local = run_command("--trials", 200, "--json")
    assert remote.returncode == local.returncode
    assert remote.stdout == local.stdout

    with pytest.raises(fw.InputError, match="get_executor"):
        fw.coverage(**arguments, executor=client)


def test_population_is_sent_to_dask_once(default_population, client, monkeypatch):
    payload_sizes = []
    submit = client.submit

    def record_and_submit(function, *arguments, **options):
        payload_sizes.append(sum(len(argument) for argument in arguments if isinstance(argument, bytes)))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", record_and_submit)
    fw.coverage(default_population, 50, trials=3000, executor=client.get_executor())
    assert len(payload_sizes) > 5
    assert np.count_nonzero(payload_sizes) == 1


def test_killed_dask_worker_changes_no_result(default_population, client, kill_a_worker):
    arguments = {"population": default_population, "n": 50, "trials": 10_000, "rng": 0}
    pending_kills = kill_a_worker(client)
    assert fw.coverage(**arguments, executor=client.get_executor()).rows == fw.coverage(**arguments).rows
    assert not pending_kills


def test_thread_pool_equals_serial_run(default_population):
    with ThreadPoolExecutor(3) as pool:
        actual = fw.coverage(default_population, 40, trials=900, rng=0, executor=pool)
    expected = fw.coverage(default_population, 40, trials=900, rng=0, n_jobs=1)
    assert actual.rows == expected.rows
