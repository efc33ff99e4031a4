import os
import random
import sys
from pathlib import Path

import pytest

from foldwise._runtime import seeds

os.environ["SCIPY_ARRAY_API"] = "1"  # without it, scikit-learn skips one of its estimator checks

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
SIGKILL = 9  # the signal module does not define it on Windows


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Seed foldwise's entropy source with the test's ID, so that calls without `rng` differ but are reproducible."""
    seeds.urandom = random.Random(item.nodeid).randbytes


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets. They belong to third parties, so they are not in the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the directory of public data sets, {PUBLIC_DATA}, does not exist")
    return PUBLIC_DATA


@pytest.fixture(autouse=True)
def close_plots():
    """Close all matplotlib figures after each test, without importing matplotlib if the test did not."""
    yield
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None:
        pyplot.close("all")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A Dask client of a local cluster with two single-threaded worker processes."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("dask"),
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def kill_a_worker(monkeypatch):
    """A function that patches a Dask client to kill one worker at the first `submit` after a task has finished.

    The function returns a list that holds the worker's process ID, and that becomes empty when the worker is killed.
    """

    def patch_executor(client):
        executor_class = type(client.get_executor())
        original_submit = executor_class.submit
        pids_to_kill = list(client.run(os.getpid).values())[:1]
        futures = []

        def submit_and_kill(*arguments):
            if pids_to_kill and any(future.done() for future in futures):
                os.kill(pids_to_kill.pop(), SIGKILL)
            futures.append(original_submit(*arguments))
            return futures[-1]

        monkeypatch.setattr(executor_class, "submit", submit_and_kill)
        return pids_to_kill

    return patch_executor
