"""Connect to the Dask cluster that --scheduler names."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from .._errors import InputError

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def open_executor(scheduler_address: str | None) -> Iterator[Executor | None]:
    """Yield an executor for the scheduler's cluster, or None, which means local execution, if there is no address."""
    if scheduler_address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler requires the dask extra: pip install ".[dask]" in a clone, or pip install distributed.'
        ) from error
    try:
        client = Client(scheduler_address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {scheduler_address!r}; start one with `dask scheduler`, and set "
            "--scheduler to its tcp:// address."
        ) from error
    with client:
        yield client.get_executor()
