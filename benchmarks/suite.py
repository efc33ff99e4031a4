"""The asv suite: each workload's time and peak memory, and the command's start-up time.

asv selects methods by the prefixes `time_`, `peakmem_` and `track_`, and stores results under their names.
"""

from . import startup
from .workloads import WORKLOADS


class Workloads:
    """`setup` runs the workload once, so that no measurement includes the compilation of its kernels."""

    params = (list(WORKLOADS),)
    param_names = ("workload",)
    timeout = 300

    def setup(self, name: str) -> None:
        self.run = WORKLOADS[name].prepare().foldwise.run
        self.run()

    def time_run(self, name: str) -> None:
        self.run()

    def peakmem_run(self, name: str) -> None:
        self.run()


class StartUp:
    unit = "seconds"
    timeout = 300

    def track_warm_cache(self) -> float:
        return startup.measure_warm_cache()

    def track_empty_cache(self) -> float:
        return startup.measure_cold_cache()
