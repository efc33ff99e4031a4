"""The integer seed that reproduces a run, and the independent random streams that derive from it."""

from numbers import Integral
from os import urandom

import numpy as np

from .._errors import InputError, check_count

Rng = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None

_SEED_LIMIT = 2**53  # a smaller integer is exact as a float64, so every JSON parser preserves it

# The first item of a `make_stream_key` path. A splitter draws its splits from the stream with the empty path.
FIT_STREAM = 1
SAMPLE_STREAM = 2
SAMPLE_SPLIT_STREAM = 3
CORRUPTION_STREAM = 2  # only benchmarks use it, and they do not use SAMPLE_STREAM


def resolve_seed(rng: Rng) -> int:
    """Return `rng` if it is an integer, or else draw a seed from it. Passing the seed as `rng` reproduces the run."""
    if isinstance(rng, Integral):
        return check_count("rng", rng, minimum=0)
    if rng is None:
        return int.from_bytes(urandom(8)) % _SEED_LIMIT
    try:
        return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
    except (TypeError, ValueError) as error:
        raise InputError(f"`rng` must be None, an integer or a NumPy Generator, got {rng!r}.") from error


def make_stream_key(seed: int, *path: int) -> np.uint64:
    """Return the 64-bit key from which kernels draw a random stream. Each `path` gives an independent stream."""
    return np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0]
