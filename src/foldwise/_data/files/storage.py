"""A file's bytes, which can be read many times: from disk, from a pipe, or out of a compressed file."""

import io
import lzma
import re
import shutil
import sys
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from ..._errors import InputError, format_list
from ..._formatting import escape_control_characters

STANDARD_INPUT = "-"

_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zip": b"PK\3\4",
}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}
_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz|zip)$")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PAPERWORK = re.compile(r"^(readme|licen[cs]e|notice|changelog|index$)|\.(md|rst|pdf|html?|names|crc)$", re.I)


def is_paperwork(name: str) -> bool:
    """Whether a file in a folder or an archive only describes the data. Spark and its like hide theirs."""
    return name.startswith((".", "_", "~$")) or _PAPERWORK.search(name) is not None


class AnonymousFile:
    """A temporary file with no name, so that even a kill leaves no copy of the user's data."""

    def __init__(self, write: Callable[[IO[bytes]], object]) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        write(self._file)
        self.size = self._file.tell()

    @classmethod
    def of_text(cls, write: Callable[[IO[str]], object]) -> Self:
        def encoded(stream: Any) -> None:
            text = io.TextIOWrapper(stream, "utf-8", newline="")
            try:
                write(text)
            finally:
                text.detach()

        return cls(encoded)

    def open(self) -> IO[bytes]:
        """A reader with a place of its own."""
        return io.BufferedReader(_Cursor(self), 2**16)

    def append(self, data: bytes) -> None:
        with self._lock:
            self._file.seek(self.size)
            self.size += self._file.write(data)
            self._file.flush()

    def read_at(self, place: int, buffer: Any) -> int:
        with self._lock:
            self._file.seek(place)
            return self._file.readinto(buffer)


class _Cursor(io.RawIOBase):
    def __init__(self, scratch: AnonymousFile) -> None:
        self._scratch, self._place = scratch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._scratch.size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        self._place += (count := self._scratch.read_at(self._place, buffer))
        return count


class Storage:
    """`suffix` is that of what it holds, and `top` its first bytes, both after any decompression."""

    def __init__(self, source: Path | AnonymousFile, name: str) -> None:
        self._source, self.name, self._stamp = source, escape_control_characters(name), _stamp(source)
        self.path = source if isinstance(source, Path) else None
        self.size = source.stat().st_size if isinstance(source, Path) else source.size
        with self._stored() as stream:
            magic = stream.read(8)
        self.compression = next((kind for kind, start in _MAGIC.items() if re.match(start, magic)), None)
        self._member = self._only_member() if self.compression == "zip" else None
        self.is_workbook = magic.startswith(b"\xd0\xcf\x11\xe0") or (self.compression == "zip" and not self._member)
        if self.is_workbook:
            self.compression = None
        self.suffix = PurePosixPath(_COMPRESSED.sub("", (self._member or name).lower())).suffix
        with self.open() as stream:
            self.top = stream.read(2**16)

    @classmethod
    def at(cls, location: str) -> Self:
        path, shown = Path(location), repr(location)
        if location == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
            return cls(AnonymousFile(lambda out: shutil.copyfileobj(sys.stdin.buffer, out)), "standard input")
        if path.is_fifo():
            with path.open("rb") as pipe:
                return cls(AnonymousFile(lambda out: shutil.copyfileobj(pipe, out)), path.name)
        if not path.exists():
            if re.match(r"\w\w+:/", location):
                raise InputError(f"{shown} is an address, and only local files are read. Download it first.")
            raise InputError(f"There is no file {shown}. Check the path.")
        if not path.is_file():
            raise InputError(f"{shown} is a device. Save the table to a file.")
        return cls(path.resolve(), path.name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"top": b""}  # a worker needs it only for a shortcut

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._naming_damage(), self._stored() as stream, ExitStack() as layers:
            yield stream if self.compression is None else self._decompressed(stream, layers)

    def unpacked(self) -> "Storage":
        """The same bytes where they can be read in any order."""
        if self.compression is None:
            return self
        with self.open() as stream:
            return Storage(AnonymousFile(lambda out: shutil.copyfileobj(stream, out)), self.name)

    def check_unchanged(self) -> None:
        """What was learnt in one pass sizes the arrays of the next, so no bytes of another version may be used."""
        if _stamp(self._source) != self._stamp:
            raise InputError(f"{self.name} changed while it was being read. Use a copy that nothing writes to.")

    def _stored(self) -> IO[bytes]:
        return self._source.open("rb") if isinstance(self._source, Path) else self._source.open()

    def _decompressed(self, stream: IO[bytes], layers: ExitStack) -> IO[bytes]:
        if self._member:
            return layers.enter_context(layers.enter_context(zipfile.ZipFile(stream)).open(self._member))
        if self.compression == "zstd":
            import pyarrow as pa

            return layers.enter_context(io.BufferedReader(pa.CompressedInputStream(stream, "zstd")))
        return layers.enter_context(import_module(_MODULES[str(self.compression)]).open(stream))

    def _only_member(self) -> str | None:
        """None if the archive is a workbook."""
        with self._naming_damage(), self._stored() as stream, zipfile.ZipFile(stream) as archive:
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        if not _WORKBOOK_PARTS.isdisjoint(members):
            return None
        tables = [name for name in members if not any(map(is_paperwork, name.split("/")))]
        if len(tables) != 1:
            raise InputError(
                f"{self.name} holds {format_list(tables) or 'no table'}. Unpack it, and name a file or folder."
            )
        if members[tables[0]].flag_bits & 1:
            raise InputError(f"{self.name} needs a password. Unpack it first.")
        return tables[0]

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            self.check_unchanged()
            if getattr(error, "errno", None) or not getattr(self, "compression", None):
                raise
            raise InputError(
                f"{self.name} is a damaged or unfinished {self.compression} file. Copy it again."
            ) from error


def _stamp(source: Path | AnonymousFile) -> tuple[int, ...]:
    try:
        status = source.stat() if isinstance(source, Path) else None
    except FileNotFoundError:
        status = None
    return () if status is None else (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
