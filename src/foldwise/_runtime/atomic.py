"""Atomic file writes: a file is either replaced completely or left unchanged."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._errors import InputError

PathLike = str | os.PathLike[str]

# The temporary file of `replace_atomically`, which remains if the process is killed.
TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{16}\.partial\.\w+")


def check_output_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Return the resolved `path`. Raise `InputError` if it cannot be a file, or is one of the `inputs`."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its directory does not exist. Create it, or choose another path.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose the path of a file.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"Writing {path} would replace an input. Choose another output path.")
    return target


@contextmanager
def replace_atomically(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`. If the block succeeds, sync that file and rename it to `path`.

    `inputs` are as in `check_output_path`. An existing file keeps its permissions.
    """
    target = check_output_path(path, inputs)
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.partial{target.suffix}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as stream:
            os.fsync(stream.fileno())
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, temporary_path, str(temporary_path)):
            error.filename = os.fspath(path)  # report the path that the user gave
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
