"""A directory of finished chunks, from which a long job resumes. docs/clusters.md specifies the format."""

import io
import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._formatting import to_json_value
from .atomic import TEMPORARY_NAME_PATTERN, PathLike, replace_atomically
from .digests import DIGEST_PATTERN, hash_bytes
from .seeds import Rng, resolve_seed

NamedArrays = dict[str, np.ndarray]
Manifest = dict[str, Any]

_FORMAT_NAME = "foldwise-checkpoint"
_FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)
_MANIFEST_NAME = "foldwise-checkpoint.json"
_PART_NAME_PATTERN = re.compile(rf"part-{DIGEST_PATTERN.pattern}\.npz")
_SAVE_INTERVAL_SECONDS = 1.0
_RECOMPUTATION_TOLERANCE = 1e-6  # relative; rounding differs between processors


class Checkpoint:
    """The checkpoint of one job. It is created if `directory` is absent or empty.

    `settings` maps names to JSON values that identify the job, with a digest in place of each table or model. If a
    stored setting differs, `InputError` names it and nothing is written. The job must use `seed`, which is the stored
    seed if `rng` is None. If `needs_verification`, it must call `verify` before it adds chunks.
    """

    def __init__(self, directory: PathLike, settings: Mapping[str, Any], rng: Rng) -> None:
        self._directory = Path(directory).expanduser()
        self._unsaved_chunks: dict[str, NamedArrays] = {}
        self._last_save_time = time.monotonic()
        self.needs_verification = False
        try:
            stored = _find_manifest(self._directory)
            self.seed: int = stored["seed"] if stored and rng is None else resolve_seed(rng)
            self._manifest: Manifest = {
                "format": _FORMAT_NAME,
                "version": _FORMAT_VERSION,
                "environment": _describe_environment(),
                "seed": self.seed,
                "settings": to_json_value(settings),
                "previous_settings": [],
            }
            if stored:
                self._match_stored_manifest(stored)
            if not self.needs_verification and _read_manifest(self._directory) != self._manifest:
                self._directory.mkdir(parents=True, exist_ok=True)
                self._write_manifest()
        except OSError as error:
            raise InputError(
                f"Cannot use {self._directory} as a checkpoint: {error.strerror}. "
                "Set `checkpoint` to a writable directory."
            ) from error

    def _match_stored_manifest(self, stored: Manifest) -> None:
        """Raise `InputError` if `stored` is another job's manifest. Set `needs_verification` if that is undecidable."""
        has_comparable_digests = stored.get("environment") == self._manifest["environment"]  # version 1 has none
        if changed_names := _find_changed_settings(stored, self._manifest, ignore_digests=not has_comparable_digests):
            raise self._make_mismatch_error(f"differs in {', '.join(changed_names)}")
        if _find_changed_settings(stored, self._manifest, ignore_digests=False):
            self.needs_verification = True
            self._manifest["previous_settings"] = _list_equivalent_settings(stored)
        else:
            self._manifest = stored

    def verify(self, expected: NamedArrays, recompute: Callable[[], NamedArrays]) -> None:
        """Check by recomputation that the stored results are this job's, then migrate the manifest.

        This replaces the comparison of digests that come from format version 1 or from another environment. `expected`
        maps descriptions to some stored results, and `recompute` returns this job's results under the same keys.
        """
        actual = recompute()
        mismatched_keys = [key for key in expected if not _is_close(actual[key], expected[key])]
        if mismatched_keys:
            # A model or interval with unseeded randomness never reproduces a result, so its mismatch proves nothing.
            repeated = recompute()
            for key in mismatched_keys:
                if _is_close(repeated[key], actual[key]):
                    raise self._make_mismatch_error(f"differs in its data, model, splitter or metric for {key}")
        with suppress(OSError):  # a read-only checkpoint still resumes, and is verified again next time
            self._write_manifest()
        self.needs_verification = False

    def read_chunks(self) -> dict[str, NamedArrays]:
        """Return every intact stored chunk, by key."""
        return _read_chunks(self._directory, self._manifest)

    def add(self, key: str, arrays: NamedArrays) -> None:
        """Buffer a finished chunk. Each file costs an fsync, so chunks that finish within a second share one."""
        assert not self.needs_verification
        self._unsaved_chunks[key] = arrays
        if time.monotonic() - self._last_save_time >= _SAVE_INTERVAL_SECONDS:
            self.save()

    def save(self) -> None:
        """Write the buffered chunks to a new part file."""
        if not self._unsaved_chunks:
            return
        array_names = {key: list(arrays) for key, arrays in self._unsaved_chunks.items()}
        index = to_json_array({"manifest": self._manifest, "chunks": array_names})
        members = {
            f"{chunk_index}.{array_index}": array
            for chunk_index, arrays in enumerate(self._unsaved_chunks.values())
            for array_index, array in enumerate(arrays.values())
        }
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, index=index, **members)
        content = buffer.getvalue()
        self._write_file(_make_part_name(content), content)
        self._unsaved_chunks = {}
        self._last_save_time = time.monotonic()

    def _write_manifest(self) -> None:
        self._write_file(_MANIFEST_NAME, json.dumps(self._manifest, indent=2).encode() + b"\n")

    def _write_file(self, name: str, content: bytes) -> None:
        with replace_atomically(self._directory / name) as temporary_path:
            temporary_path.write_bytes(content)

    def _make_mismatch_error(self, difference: str) -> InputError:
        return InputError(
            f"The checkpoint {self._directory} belongs to a run that {difference}; "
            "repeat that run's call, or set `checkpoint` to another directory."
        )


def read_checkpoint(directory: PathLike) -> tuple[Manifest, dict[str, NamedArrays]]:
    """Return the manifest and the intact chunks of a checkpoint, without writing to it."""
    path = Path(directory).expanduser()
    remedy = "pass the directory that was given as `checkpoint`"
    try:
        if path.is_dir() and (manifest := _find_manifest(path, remedy)):
            return manifest, _read_chunks(path, manifest)
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    raise InputError(f"There is no checkpoint at {path}; {remedy}.")


def is_setting_absent(directory: PathLike | None, name: str) -> bool:
    """Return whether `directory` is a checkpoint that was created by a release without the setting `name`."""
    with suppress(OSError):  # `Checkpoint` reports it
        if directory is not None and (manifest := _find_manifest(Path(directory).expanduser())):
            return name not in manifest["settings"]
    return False


def to_json_array(content: Any) -> np.ndarray:
    """Encode `content` as a uint8 array of JSON text, which a checkpoint can store without pickle."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def from_json_array(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def _describe_environment() -> dict[str, str]:
    """Return the versions on which a digest can depend, through a function's bytecode or an estimator's state."""
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"python": python_version, "scikit-learn": metadata.version("scikit-learn")}


def _find_changed_settings(stored: Manifest, current: Manifest, ignore_digests: bool) -> list[str]:
    """Return the names of the settings, the seed among them, that differ between two manifests."""

    def get_values(manifest: Manifest) -> dict[str, Any]:
        text = json.dumps(manifest["settings"] | {"seed": manifest["seed"]})
        return json.loads(re.sub(f'"{DIGEST_PATTERN.pattern}"(?!:)', '""', text) if ignore_digests else text)

    stored_values = get_values(stored)
    current_values = get_values(current)
    return [name for name in current_values | stored_values if stored_values.get(name) != current_values.get(name)]


def _list_equivalent_settings(manifest: Manifest) -> list[dict[str, Any]]:
    """Return every form in which the job's settings have been stored, oldest first."""
    return [*manifest.get("previous_settings", []), manifest["settings"]]


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    return np.allclose(actual, expected, rtol=_RECOMPUTATION_TOLERANCE, atol=0, equal_nan=True)


def _read_chunks(directory: Path, manifest: Manifest) -> dict[str, NamedArrays]:
    """Return the chunks of the job of `manifest`. Parts that another job wrote are ignored."""
    equivalent_settings = _list_equivalent_settings(manifest)
    chunks: dict[str, NamedArrays] = {}
    for index, members in _iter_parts(directory):
        part_manifest = index["manifest"]
        if part_manifest.get("seed") != manifest["seed"] or part_manifest.get("settings") not in equivalent_settings:
            continue
        for chunk_index, (key, names) in enumerate(index["chunks"].items()):
            chunks[key] = {name: members[f"{chunk_index}.{array_index}"] for array_index, name in enumerate(names)}
    return chunks


def _iter_parts(directory: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """Yield the index and the arrays of each part file whose content matches the hash in its name."""
    for path in sorted(directory.iterdir()):
        if not _PART_NAME_PATTERN.fullmatch(path.name):
            continue
        content = path.read_bytes()
        if _make_part_name(content) == path.name:
            with np.load(io.BytesIO(content), allow_pickle=False) as members:
                yield from_json_array(members["index"]), members


def _make_part_name(content: bytes) -> str:
    return f"part-{hash_bytes(content)}.npz"


def _find_manifest(directory: Path, remedy: str = "set `checkpoint` to a new or empty directory") -> Manifest | None:
    """Return the manifest, or None for a new checkpoint. A corrupt one is recovered from the copies in the parts."""
    if not directory.exists():
        return None
    names = [path.name for path in directory.iterdir() if not TEMPORARY_NAME_PATTERN.fullmatch(path.name)]
    if _MANIFEST_NAME not in names and not all(map(_PART_NAME_PATTERN.fullmatch, names)):
        raise InputError(f"{directory} contains other files and is not a checkpoint; {remedy}.")
    manifest = _read_manifest(directory)
    if manifest is None:
        candidates = (index["manifest"] for index, _ in _iter_parts(directory))
        manifest = max(candidates, key=lambda candidate: len(candidate.get("previous_settings", [])), default=None)
    if manifest and manifest["version"] not in _READABLE_VERSIONS:
        raise InputError(
            f"The checkpoint {directory} has format version {manifest['version']}, and this foldwise reads versions "
            f"up to {_FORMAT_VERSION}; upgrade foldwise, or use another directory."
        )
    return manifest


def _read_manifest(directory: Path) -> Manifest | None:
    """Return the content of the manifest file, or None if it is missing or corrupt."""
    try:
        manifest = json.loads((directory / _MANIFEST_NAME).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    match manifest:
        case {"version": int(version)} if version not in _READABLE_VERSIONS:  # it may have other keys
            return manifest
        case {"version": int(), "seed": int(), "settings": dict()}:
            return manifest
    return None
