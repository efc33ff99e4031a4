"""The parsed pieces of a large text file, kept on disk so that it is parsed only once."""

import pickle
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from ..columns import DictionaryColumn, Frame
from .storage import AnonymousFile

_SHARE_OF_FREE_SPACE = 0.25


class Spill:
    """Only this process can reach its file, which has no name."""

    def __init__(self) -> None:
        self._scratch = AnonymousFile(lambda _: None)
        self._room = _SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free
        self._pieces: list[dict[Hashable, tuple[int, int]]] = []  # where each column starts, and its bytes

    def append(self, piece: Frame) -> None:
        """Raises OSError when it runs out of room."""
        self._pieces.append(places := {})
        for name, column in piece.items():
            if isinstance(column, DictionaryColumn):
                column = DictionaryColumn(
                    column.values, column.codes.astype(np.min_scalar_type(-1 - len(column.values)))
                )
            places[name] = self._scratch.size, len(data := pickle.dumps(column, pickle.HIGHEST_PROTOCOL))
            self._scratch.append(data)
        if self._scratch.size > self._room:
            raise OSError("The parsed rows would take too much of the disk.")

    def pieces(self, names: Iterable[Hashable]) -> Iterator[Frame]:
        wanted = list(dict.fromkeys(names))
        for places in self._pieces:
            own = [name for name in wanted if name in places] or list(places)[:1]
            yield Frame(tuple(own), tuple(self._column(*places[name]) for name in own))

    def _column(self, start: int, size: int) -> DictionaryColumn | np.ndarray:
        self._scratch.read_at(start, data := bytearray(size))
        column = pickle.loads(data)
        return (
            DictionaryColumn(column.values, column.codes.astype(np.int32))
            if isinstance(column, DictionaryColumn)
            else column
        )
