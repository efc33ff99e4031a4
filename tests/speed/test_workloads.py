"""The workloads under pytest-benchmark. The default run ignores them: use `pytest tests/speed/test_workloads.py`."""

import pytest

from benchmarks.workloads import WORKLOADS, compute_result_difference


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(benchmark, name):
    workload = WORKLOADS[name].prepare()
    actual = benchmark.pedantic(workload.foldwise.run, rounds=5, warmup_rounds=1)
    expected = (workload.baseline or workload.sklearn).run()
    assert compute_result_difference(actual, expected) <= workload.tolerance
