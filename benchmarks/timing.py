"""Wall-clock timing of calls that are to be compared with each other."""

import math
import time
from collections.abc import Callable

_MIN_ROUND_COUNT = 3


def measure_min_times(
    *calls: Callable[[], object], seconds_per_call: float = 1.0, max_round_count: int = 200
) -> list[float]:
    """Return each call's minimum time, in seconds.

    Each round runs every call once, so that a temporary slowdown of the machine affects them all equally. Rounds stop
    at `max_round_count`, or once there have been three and they have taken `seconds_per_call` for each call.
    """
    min_times = [math.inf] * len(calls)
    deadline = time.perf_counter() + seconds_per_call * len(calls)
    for round_count in range(1, max_round_count + 1):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            min_times[index] = min(min_times[index], time.perf_counter() - start)
        if round_count >= _MIN_ROUND_COUNT and time.perf_counter() > deadline:
            break
    return min_times
