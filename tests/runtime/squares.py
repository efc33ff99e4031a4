"""A minimal job for the tests of checkpoints and executors."""

import json

import numpy as np

from foldwise._runtime.jobs import Chunk, run_job


def compute_square(computed_numbers, number):
    computed_numbers.append(number)
    return {"square": np.array([number**2]), "text": np.array(json.dumps({"number": number}))}


def run_numbered_chunks(count, function=compute_square, payload=None, **options):
    """Return `function(payload, number)` for each number below `count`, through `run_job`."""
    chunks = [Chunk(f"number/{number}", number) for number in range(count)]
    payload = [] if payload is None else payload
    return list(run_job(function, payload, chunks, title="Test", progress=False, **{"n_jobs": 1, **options}))
