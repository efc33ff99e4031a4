"""Counter-based random numbers, samples and permutations.

A stream is identified by a 64-bit key, and its values are indexed by a counter. There is no generator state, so a
result does not depend on the thread that computes it or on the order of the calls.
"""

from typing import Any

import numpy as np

from .._simd.jit import get_python_function, inline_kernel, kernel
from .._simd.lanes import HAS_AVX512

_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


@inline_kernel
def draw_uint64(key: np.uint64, counter: int) -> np.uint64:
    """Return value number `counter` of the SplitMix64 stream seeded with `key`. It can be the key of a substream."""
    state = key + (np.uint64(counter) + np.uint64(1)) * _SPLITMIX_INCREMENT
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def make_substream_key(key: Any, counter: int) -> Any:
    """Call `draw_uint64` from Python. `key` is a uint64 or an array of them."""
    with np.errstate(over="ignore"):
        return get_python_function(draw_uint64)(key, counter)


@inline_kernel
def draw_uniform(key: np.uint64, counter: int) -> float:
    """Return a uniform float in [0, 1), from the top 53 bits of `draw_uint64`."""
    return np.int64(draw_uint64(key, counter) >> np.uint64(11)) * 2.0**-53


@inline_kernel
def draw_integer(key: np.uint64, counter: int, stop: int) -> int:
    """Return a uniform integer in [0, stop)."""
    return int(draw_uniform(key, counter) * stop)


@kernel
def draw_sample(
    key: np.uint64, trial: int, population_size: int, cumulative_weights: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (sample_size,) with indices below `population_size`, drawn with replacement.

    `cumulative_weights` (population_size,) rises to 1, or is empty for equal probabilities. Each `trial` has its own
    substream of `key`.
    """
    trial_key = draw_uint64(key, trial)
    for i in range(len(out)):
        if len(cumulative_weights):
            # Binary search for the first cumulative weight above a uniform value.
            threshold = draw_uniform(trial_key, i)
            low = 0
            high = population_size - 1
            while low < high:
                middle = (low + high) // 2
                if cumulative_weights[middle] > threshold:
                    high = middle
                else:
                    low = middle + 1
            out[i] = low
        else:
            out[i] = draw_integer(trial_key, i, population_size)


@inline_kernel
def shuffle_prefix(values: np.ndarray, count: int, key: np.uint64, swap_indices: np.ndarray) -> None:
    """Move a random `count` of `values` to its front in random order, in place (a partial Fisher-Yates shuffle).

    `swap_indices` is uint32 workspace with at least `count` items.
    """
    if HAS_AVX512:  # a separate loop of draws vectorizes; on other processors it is slower
        for i in range(count):
            swap_indices[i] = i + draw_integer(key, i, len(values) - i)
    for i in range(count):
        j = swap_indices[i] if HAS_AVX512 else i + draw_integer(key, i, len(values) - i)
        values[i], values[j] = values[j], values[i]


@inline_kernel
def draw_permutation(key: np.uint64, trial: int, swap_indices: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (n,) with a random permutation of 0 to n - 1. `swap_indices` (n,) is workspace."""
    for i in range(len(out)):
        out[i] = i
    shuffle_prefix(out, len(out), draw_uint64(key, trial), swap_indices)
