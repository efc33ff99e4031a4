"""`read`: a file as foldwise understands it."""

from typing import TYPE_CHECKING, Any

from .._errors import InputError
from .files.file import as_file, is_file

if TYPE_CHECKING:
    import pyarrow as pa


def read(path: Any, *, guess: bool = True) -> "pa.Table":
    """What foldwise reads from a file, a folder or a pattern, as an Arrow table.

    Numbers are float64, dates are timestamps, levels are text, and a missing cell is null. `guess=False` turns off
    the guesses about cells and rows.
    """
    from .arrow import arrow_table
    from .file_inputs import read_whole

    if not is_file(path):
        raise InputError(f"read takes a path or a File, not a {type(path).__name__}.")
    return arrow_table(read_whole(as_file(path, guess)))
