"""Digests of a job's data, models and splitters, by which a checkpoint recognises its job.

A value is serialized to JSON, which is then hashed. Unlike a pickle, the JSON does not depend on shared references,
hash seeds or private module paths. A private class of foldwise that can be part of a job's settings defines
`_serialize_settings`, which lists its content under fixed keys, so that the class and its fields can be renamed.

Only the bytecode of a function, and the pickled state of a third-party object, can differ between versions of Python
or scikit-learn. `Checkpoint.verify` handles that case.
"""

import dis
import hashlib
import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .._errors import InputError

DIGEST_PATTERN = re.compile("[0-9a-f]{32}")


def hash_bytes(content: Any) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 of a bytes-like object."""
    return hashlib.sha256(content).hexdigest()[:32]


def compute_digest(*values: Any) -> str:
    """Hash data, estimators, splitters or functions by content. An estimator's fitted state is ignored."""
    return hash_bytes(json.dumps(serialize_value(values)).encode())


def compute_function_digest(function: Any) -> str:
    """Hash `function` together with the constants and same-module functions that it reads, recursively."""
    dependencies: dict[str, Any] = {}
    pending = [getattr(function, "func", function)]  # unwraps a partial
    while pending:
        current = pending.pop(0)
        if not isinstance(current, FunctionType):
            continue
        names = _find_global_reads(current.__code__) & current.__globals__.keys()
        for name in sorted(names - dependencies.keys()):
            value = current.__globals__[name]
            is_same_module_function = isinstance(value, FunctionType) and value.__module__ == current.__module__
            if is_same_module_function or isinstance(value, str | int | float | tuple | np.ndarray):
                dependencies[name] = value
                pending.append(value)
    return compute_digest(function, dependencies)


def _find_global_reads(code: CodeType) -> set[str]:
    """Return the globals that `code` reads but never assigns. An assigned one, such as a counter, is no setting."""
    instructions = list(dis.get_instructions(code))
    names = {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}
    names -= {instruction.argval for instruction in instructions if instruction.opname == "STORE_GLOBAL"}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _find_global_reads(constant)
    return names


def serialize_value(value: Any, ancestor_ids: tuple[int, ...] = (), is_cloned: bool = False) -> Any:
    """Convert `value` to JSON's types. Sequences become lists, and other types a dict whose key names the type.

    `ancestor_ids` identifies the enclosing objects, to detect cycles. `is_cloned` is True inside a cloned estimator.
    """
    if isinstance(value, np.number | np.bool_) and value.dtype.kind in "biuf":
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | complex | range | re.Pattern):
        return {"literal": repr(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufcmM":
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return {"array": [value.dtype.str, value.shape, hash_bytes(content)]}
    if isinstance(value, type | BuiltinFunctionType | ModuleType | np.ufunc):
        return {"import": _get_import_path(value)}
    if id(value) in ancestor_ids:
        return {"cycle": ancestor_ids.index(id(value))}

    ancestor_ids = (*ancestor_ids, id(value))
    if isinstance(value, list | tuple):
        return [serialize_value(item, ancestor_ids, is_cloned) for item in value]
    if isinstance(value, set | frozenset | Mapping):
        items = value.items() if isinstance(value, Mapping) else value
        return {"unordered": sorted((serialize_value(item, ancestor_ids, is_cloned) for item in items), key=json.dumps)}
    if hasattr(value, "__sklearn_clone__") and not is_cloned:
        value = value.__sklearn_clone__()
        is_cloned = True
    type_name, components = _decompose_object(value)
    return {type_name: serialize_value(components, ancestor_ids, is_cloned)}


def _decompose_object(value: Any) -> tuple[str, Any]:
    """Return a name for the type of `value`, and the components that determine its behaviour."""
    if hasattr(type(value), "_serialize_settings"):
        return "foldwise", value._serialize_settings()
    if isinstance(value, np.ndarray):
        return "object array", [value.shape, value.ravel().tolist()]
    if hasattr(value, "tocsr"):
        matrix = value.tocsr().sorted_indices()
        indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        return "sparse matrix", [matrix.shape, indices, matrix.data]
    if isinstance(value, CodeType):
        return "code", [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        captured_values = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # raised for a variable that is not yet assigned
                captured_values.append(cell.cell_contents)
        defaults = value.__defaults__, value.__kwdefaults__
        return "function", [value.__qualname__, value.__code__, defaults, captured_values]
    return _get_import_path(type(value)), _get_pickled_state(value)


def _get_pickled_state(value: Any) -> list[Any]:
    """Return what pickle would store of `value`, without the function that reconstructs it."""
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError as error:
        raise InputError(
            f"`checkpoint` cannot detect changes to an object of type {type(value).__name__}, which cannot be pickled. "
            "Remove it from the model, or run without `checkpoint`."
        ) from error
    if isinstance(reduced, str):
        return [reduced]
    # The pickle protocol: a reconstructor, its arguments, the state, and iterators of list items and dict items.
    arguments_and_state = reduced[1:3]
    items = [list(iterator or ()) for iterator in reduced[3:5]]
    return [*arguments_and_state, *items]


def _get_import_path(definition: Any) -> str:
    """Return the shortest path that imports `definition`, such as "foldwise.KFold" or "sklearn.linear_model.Ridge"."""
    name = getattr(definition, "__qualname__", definition.__name__)
    module_name = getattr(definition, "__module__", None) or ""
    components = module_name.split(".")
    for length in range(1, len(components)):
        package_name = ".".join(components[:length])
        if getattr(sys.modules.get(package_name), name, None) is definition:
            return f"{package_name}.{name}"
    return f"{module_name}.{name}"
