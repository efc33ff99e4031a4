"""Saving and loading models as versioned JSON. docs/limits.md specifies the format, whose keys must not change.

The unsmoothed statistics are saved, so a loaded model can still be updated and merged.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .._data.dates import DateFormat
from .._data.grids import BINS
from .._data.reading import NO_GUESSES, ColumnConversions
from .._data.schema import CATEGORICAL, KERNEL, KINDS, TEXT, Layout, Schema
from .._errors import InputError
from .._formatting import to_json_value
from .._runtime.atomic import PathLike, replace_atomically
from .model import BayesModel
from .settings import BayesSettings
from .spec import ModelSpec, SufficientStatistics

JsonObject = dict[str, Any]

_FORMAT_NAME = "foldwise naive Bayes"
_FORMAT_VERSION = 3
_MAX_SAVED_MODEL_SIZE = 500_000_000  # values; the largest model that any release could fit


def save_model(model: BayesModel, path: PathLike) -> None:
    """Write `model` to `path` atomically."""
    content = _serialize_model(model)
    document = {"format": _FORMAT_NAME, "version": _FORMAT_VERSION, "sha256": _hash_content(content), "model": content}
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, allow_nan=False) + "\n", encoding="utf-8")


def load_model(path: PathLike) -> BayesModel:
    """Read a model of any format version up to the current one. Raise `InputError` for any other file."""
    corrupt_message = f"{path} is corrupt or is not a foldwise model; restore it, or fit the model again."
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(corrupt_message) from error
    if not isinstance(document, dict) or document.get("format") != _FORMAT_NAME:
        raise InputError(corrupt_message)
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(corrupt_message)
    if version > _FORMAT_VERSION:
        raise InputError(
            f"The model {path} has format version {version}, and this foldwise reads versions up to "
            f"{_FORMAT_VERSION}; upgrade foldwise."
        )
    if document.get("sha256") != _hash_content(document.get("model")):
        raise InputError(corrupt_message)
    try:
        return _deserialize_model(document["model"], version)
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError) as error:
        raise InputError(corrupt_message) from error


def _hash_content(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _get_statistics_views(statistics: SufficientStatistics, spec: ModelSpec) -> dict[str, np.ndarray]:
    """Return writable views of `statistics` by stored key, without the padding that depends on the SIMD width."""
    views = {"rows": statistics.class_sizes[: spec.class_count]}
    for index, kind in spec.active_kinds.items():
        views[kind.storage_key] = kind.strip_padding(statistics.per_kind[index])
    return views


# Serializing


def _serialize_model(model: BayesModel) -> JsonObject:
    schema = model.schema
    settings = model.settings
    statistics_views = _get_statistics_views(model.statistics, model.spec)
    return {
        "settings": {
            "alpha": _serialize_setting(settings.alpha),
            "variance_prior": _serialize_setting(settings.variance_prior),
            "priors": _serialize_setting(settings.priors),
            "kinds": _serialize_setting(settings.kinds),
        },
        "classes": _serialize_classes(model.classes),
        "class_type": model.classes.dtype.str,
        "names": to_json_value(schema.names),
        "kinds": [KINDS[kind] for kind in schema.kinds.tolist()],
        "levels": to_json_value(schema.levels),
        "grids": [edges.tolist() for edges in schema.grids.values()],
        "vocabularies": to_json_value(list(schema.vocabularies.values())),
        "file_layout": None if model.file_layout is None else _serialize_layout(model.file_layout),
        "reading": _serialize_conversions(model.conversions, schema),
        "statistics": {key: view.ravel().tolist() for key, view in statistics_views.items()},
    }


def _serialize_setting(value: Any) -> Any:
    """Convert a setting to JSON. A dict is stored as a list of items, since its keys may not be strings."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {"items": to_json_value(list(value.items()))}
    return to_json_value(np.asarray(value))


def _serialize_classes(classes: np.ndarray) -> Any:
    if classes.dtype.kind in "MS":  # NumPy can parse datetimes and bytes from their strings
        return to_json_value(classes.astype(str))
    if classes.dtype.kind in "mO" and not all(map(_is_json_scalar, classes)):
        raise InputError(f"Labels such as {classes[0]!r} cannot be saved as JSON; fit with strings or numbers in `y`.")
    return to_json_value(classes)


def _is_json_scalar(value: object) -> bool:
    return type(value) in (bool, int, float) or isinstance(value, str)


def _serialize_layout(layout: Layout) -> JsonObject:
    return to_json_value(
        {
            "names": layout.names,
            "target": layout.target,
            "has_header": layout.has_header,
            "unused": layout.unused,
            "missing": layout.missing,
            "keep": layout.keep,
        }
    )


def _serialize_conversions(conversions: ColumnConversions, schema: Schema) -> JsonObject:
    """Convert `conversions` to JSON. Columns are identified by position, since a name may not be a string."""
    has_columns = conversions.converts or conversions.unsigned  # otherwise, skip what may be millions of columns
    columns = [(j, schema.name(j)) for j in range(len(schema.kinds))] if has_columns else []
    return {
        "guess": conversions.guess,
        "numbers": [[j, conversions.numbers[name]] for j, name in columns if name in conversions.numbers],
        "dates": [[j, conversions.dates[name]] for j, name in columns if name in conversions.dates],
        "marked": [j for j, name in columns if name in conversions.marked],
        "unsigned": [j for j, name in columns if name in conversions.unsigned],
    }


# Deserializing
#
# Kernels check no bounds, so every size is validated even if the hash matches. Invalid content raises any of the
# exceptions that `load_model` catches.


def _deserialize_model(content: JsonObject, version: int) -> BayesModel:
    schema = _deserialize_schema(content)
    classes = np.array(content["classes"], np.dtype(content["class_type"]))
    if classes.ndim != 1:
        raise ValueError(f"The classes must be a list, got shape {classes.shape}.")
    spec = ModelSpec(schema, len(classes), _MAX_SAVED_MODEL_SIZE)
    statistics = _deserialize_statistics(content["statistics"], spec)
    settings = _deserialize_settings(content["settings"])
    layout = None if content["file_layout"] is None else _deserialize_layout(content["file_layout"])
    conversions = NO_GUESSES if version == 1 else _deserialize_conversions(content["reading"], schema)
    return BayesModel(spec, classes, statistics, settings, layout, conversions)


def _convert_lists_to_tuples(value: Any) -> Any:
    """Restore the tuples that JSON stored as lists, at any depth. A column's name can be a tuple."""
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value


def _deserialize_schema(content: JsonObject) -> Schema:
    names = _convert_lists_to_tuples(content["names"])
    kinds = np.array([KINDS.index(kind) for kind in content["kinds"]], np.int8)
    if not len(kinds) or (names is not None and len(set(names or ())) != len(kinds)):
        raise ValueError(f"The model must have columns with distinct names, got {len(kinds)} kinds.")

    categories = tuple(tuple(map(str, column)) for column in content.get("levels", ()))
    if len(categories) != np.count_nonzero(kinds == CATEGORICAL):
        raise ValueError(f"Each categorical column must have one list of categories, got {len(categories)} lists.")

    density_positions = np.flatnonzero(kinds == KERNEL).tolist()
    edges = np.array(content.get("grids", ()), np.float64).reshape(len(density_positions), BINS - 1)
    if not (np.isfinite(edges).all() and (np.diff(edges) >= 0).all()):
        raise ValueError("The bin edges must be finite and sorted.")

    text_positions = np.flatnonzero(kinds == TEXT).tolist()
    vocabularies = [tuple(map(str, tokens)) for tokens in content.get("vocabularies", ())]
    if any(len(set(tokens)) != len(tokens) for tokens in vocabularies):
        raise ValueError("The tokens of a vocabulary must be distinct.")

    edges_by_position = dict(zip(density_positions, edges, strict=True))
    vocabularies_by_position = dict(zip(text_positions, vocabularies, strict=True))
    return Schema(names, kinds, categories, edges_by_position, vocabularies_by_position)


def _deserialize_statistics(stored: JsonObject, spec: ModelSpec) -> SufficientStatistics:
    statistics = spec.allocate_statistics()
    for key, view in _get_statistics_views(statistics, spec).items():
        view[...] = np.array(stored[key], np.float64).reshape(view.shape)
        if not np.isfinite(view).all():
            raise ValueError(f"The statistics {key!r} must be finite.")
    if statistics.class_sizes.min() < 0 or not statistics.class_sizes.any():
        raise ValueError("The class sizes must be non-negative, and not all 0.")
    for index, kind in spec.active_kinds.items():
        if not kind.has_valid_statistics(statistics.per_kind[index]):
            raise ValueError(f"The statistics {kind.storage_key!r} have a negative count or sum of squares.")
    return statistics


def _deserialize_settings(stored: JsonObject) -> BayesSettings:
    values = {key: _deserialize_setting(value) for key, value in stored.items()}
    return BayesSettings(values["alpha"], values["variance_prior"], values["priors"], values["kinds"])


def _deserialize_setting(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {_convert_lists_to_tuples(key): value for key, value in stored["items"]}
    return stored


def _deserialize_layout(stored: JsonObject) -> Layout:
    return Layout(
        names=_convert_lists_to_tuples(list(stored["names"])),
        target=_convert_lists_to_tuples(stored["target"]),
        has_header=bool(stored["has_header"]),
        unused=_convert_lists_to_tuples(stored.get("unused")),
        missing=tuple(map(str, stored.get("missing", ()))),
        keep=tuple(map(str, stored.get("keep", ()))),
    )


def _deserialize_conversions(stored: JsonObject, schema: Schema) -> ColumnConversions:
    decimal_marks = {schema.name(j): mark for j, mark in stored["numbers"]}
    date_formats = {schema.name(j): date_format for j, date_format in stored["dates"]}
    if not set(decimal_marks.values()) <= {".", ","} or not set(date_formats.values()) <= set(get_args(DateFormat)):
        raise ValueError("A column has an unknown decimal mark or date format.")
    return ColumnConversions(
        guess=bool(stored["guess"]),
        numbers=decimal_marks,
        dates=date_formats,
        marked=frozenset(map(schema.name, stored["marked"])),
        unsigned=frozenset(map(schema.name, stored["unsigned"])),
        texts=frozenset(map(schema.name, schema.vocabularies)),
    )
