"""The assumptions that foldwise makes about numba's compiler."""

import numba
import numpy as np
import pytest
from numba.core import lowering

from foldwise._simd import compiler, jit


def compile_function(function):
    return numba.njit(pipeline_class=compiler.KernelCompiler)(function)


def get_first_function_ir(dispatcher):
    """Return the LLVM IR of a compiled function, without the wrappers that follow it."""
    module_ir = dispatcher.inspect_llvm(dispatcher.signatures[0])
    return module_ir[: module_ir.index("\n}")]


def test_negative_constant_index_counts_from_end():
    def copy_and_add_items(vector, matrix, row):
        vector[-1] = matrix[-1, -1]
        matrix[row, -2] = vector[-3]
        return vector[-1] + matrix[row, -2]

    assert compile_function(copy_and_add_items)(np.arange(5.0), np.arange(6.0).reshape(2, 3), 0) == 7


def test_computed_index_has_no_sign_check():
    def get_item(array, index):
        return array[index]

    with_kernel_compiler = compile_function(get_item)
    with_default_compiler = numba.njit(get_item)
    assert with_kernel_compiler(np.ones(2), 1) == with_default_compiler(np.ones(2), 1) == 1
    assert "select" in get_first_function_ir(with_default_compiler)
    assert "select" not in get_first_function_ir(with_kernel_compiler)


def test_bypassed_lowering_hook_raises(monkeypatch):
    monkeypatch.setattr(compiler._KernelLoweringPass, "lowering_class", lowering.Lower)
    with pytest.raises(RuntimeError, match="cannot hook into the compiler of numba"):
        compile_function(lambda x: x)(1)


def test_bounds_checks_detect_changed_signature(monkeypatch):
    monkeypatch.setattr(jit, "_HAS_BOUNDS_CHECKS", True)
    get_second_item = compile_function(lambda array: array[1])
    assert jit.call_with_cached_signature(get_second_item, "variant", np.arange(4.0)) == 1
    with pytest.raises(TypeError, match="was called with"):
        jit.call_with_cached_signature(get_second_item, "variant", np.arange(4.0)[::2])
