"""The decorators that compile kernels, with a disk cache that cannot go stale.

docs/architecture.md gives the rules that a kernel must follow.
"""

import gc
import hashlib
import logging
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numba
from numba.core import caching, event, registry

from .compiler import AUTOVECTORIZE_ATTRIBUTE, KernelCompiler

P = ParamSpec("P")
R = TypeVar("R")

_TARGET_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "forceinline": True,
    "error_model": "numpy",
    "_nrt": False,  # kernels allocate nothing, so reference counting would only cost time
    "no_cfunc_wrapper": True,
}
_HAS_BOUNDS_CHECKS = bool(vars(numba.config)["BOUNDSCHECK"])
_ROOT_PACKAGE = __name__.partition(".")[0]
_NOTICE_DELAY_SECONDS = 3.0


def _compute_source_digest() -> str:
    """Return a digest of the bounds-check setting, of this package, and of every source file that mentions it.

    Numba invalidates a cached function when its own file changes, but not when a callee's file or that setting does.
    So the names of the cache files contain this digest. A constant that kernels read must be in one of these files.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"_simd" in source or path.parent.name == "_simd":
            digest.update(source)
    digest.update(repr(_HAS_BOUNDS_CHECKS).encode())
    return digest.hexdigest()[:12]


_SOURCE_DIGEST = _compute_source_digest()


def _is_kernel_event(compile_event: event.Event) -> bool:
    """Return whether the function being compiled belongs to this library, and not to another user of numba."""
    return compile_event.data["dispatcher"].__module__.startswith(_ROOT_PACKAGE)


class _SlowCompilationListener(event.Listener):
    """A listener that logs one notice, once kernels have been compiling for `_NOTICE_DELAY_SECONDS` in total."""

    def __init__(self) -> None:
        self._remaining_seconds = _NOTICE_DELAY_SECONDS
        self._start_time = 0.0

    def on_start(self, compile_event: event.Event) -> None:
        self._start_time = time.monotonic()

    def on_end(self, compile_event: event.Event) -> None:
        if self._remaining_seconds > 0 and _is_kernel_event(compile_event):
            self._remaining_seconds -= time.monotonic() - self._start_time
            self._start_time = time.monotonic()  # the compilation of a caller may continue
            if self._remaining_seconds <= 0:
                logging.getLogger("foldwise").warning("foldwise is compiling its kernels; later runs reuse them.")


class _GarbageCollectionListener(event.Listener):
    """A listener that disables garbage collection while a kernel compiles.

    Compilation creates millions of objects that all live until it ends, so a collection would only cost time.
    """

    def __init__(self) -> None:
        self._outermost_dispatcher: Any = None

    def on_start(self, compile_event: event.Event) -> None:
        if gc.isenabled() and _is_kernel_event(compile_event):
            self._outermost_dispatcher = compile_event.data["dispatcher"]
            gc.disable()

    def on_end(self, compile_event: event.Event) -> None:
        if compile_event.data["dispatcher"] is self._outermost_dispatcher:
            self._outermost_dispatcher = None
            gc.enable()


event.register("numba:compile", _SlowCompilationListener())
event.register("numba:compile", _GarbageCollectionListener())


class _KernelCache(caching.FunctionCache):
    """Numba's disk cache, made safe for concurrent processes and for a full disk."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Numba numbers its data files consecutively, so two processes that compile different signatures at the same
        # time could overwrite each other's code. A random suffix keeps their files apart.
        cache_file: Any = self._cache_file
        cache_file._data_name_pattern = cache_file._data_name_pattern.replace(".nbc", f".{os.urandom(6).hex()}.nbc")

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):  # after a failed write, the next process compiles again
            super().save_overload(signature, compile_result)


class _InlineKernelDispatcher(registry.CPUDispatcher):
    """The dispatcher of a function that only kernels call."""

    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Type a constant argument as a variable. Numba would compile the function again for each constant."""
        return super().get_call_template(tuple(map(numba.types.unliteral, argument_types)), keyword_types)


class _KernelDispatcher(registry.CPUDispatcher):
    """The dispatcher of a function that Python calls. Other kernels call an inline copy, which compiles much faster."""

    @cached_property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._inline_dispatcher)

    @cached_property
    def _inline_dispatcher(self) -> Any:
        # The numba type refers to its dispatcher only weakly, so this attribute keeps it alive.
        return inline_kernel(self.py_func)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that Python calls. It is compiled on first use, cached on disk, and releases the GIL."""
    function.__qualname__ += f"_{_SOURCE_DIGEST}"  # numba names the cache files after it
    dispatcher: Any = _KernelDispatcher(function, targetoptions=dict(_TARGET_OPTIONS), pipeline_class=KernelCompiler)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def autovectorized_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a `kernel` with long, simple loops, which LLVM may unroll and vectorise."""
    setattr(function, AUTOVECTORIZE_ATTRIBUTE, True)
    return kernel(function)


def inline_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that only kernels call. It is compiled into each caller, and Python must not call it."""
    options = _TARGET_OPTIONS | {"no_cpython_wrapper": True}
    return _InlineKernelDispatcher(function, targetoptions=options, pipeline_class=KernelCompiler)


def get_cache_directory() -> Path | None:
    """Return the directory under which compiled kernels are cached, or None if none is writable."""
    try:
        cache_path = Path(_KernelCache(get_cache_directory).cache_path)
    except RuntimeError:
        return None
    if vars(numba.config)["CACHE_DIR"]:
        return cache_path.parent  # NUMBA_CACHE_DIR has one subdirectory for each source directory
    return cache_path.parents[1]  # by default, `cache_path` is the __pycache__ of this subpackage


def is_compiled(function: Any) -> bool:
    """Return whether this process has compiled the kernel `function`, or loaded it from the cache."""
    return bool(function.overloads)


def get_python_function(function: Callable[P, R]) -> Callable[P, R]:
    """Return the undecorated function of a kernel."""
    return function.py_func  # type: ignore[attr-defined]


class _CompiledVariant(NamedTuple):
    entry_point: Callable[..., Any]
    argument_types: tuple[Any, ...]


_compiled_variants: dict[tuple[Any, Hashable], _CompiledVariant] = {}  # by kernel and variant


def call_with_cached_signature(function: Any, variant: Hashable, *arguments: Any) -> Any:
    """Call the kernel `function`, assuming that `arguments` have the same types as in the first call with `variant`.

    Numba takes ten times as long to infer the types of nested tuples as a kernel takes to predict one row. The
    assumption is checked only if bounds checks are enabled, and then a mismatch raises `TypeError`.
    """
    compiled = _compiled_variants.get((function, variant))
    if compiled is None:
        argument_types = tuple(map(numba.typeof, arguments))
        compiled = _CompiledVariant(function.compile(argument_types), argument_types)
        _compiled_variants[function, variant] = compiled
    if _HAS_BOUNDS_CHECKS:
        argument_types = tuple(map(numba.typeof, arguments))
        if argument_types != compiled.argument_types:
            raise TypeError(
                f"{function.__name__} was called with the types {argument_types}, but its variant {variant!r} was "
                f"compiled for {compiled.argument_types}; pass a different `variant` for each signature."
            )
    return compiled.entry_point(*arguments)
