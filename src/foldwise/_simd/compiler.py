"""Numba's compiler, with changes for which numba has no options. docs/architecture.md lists them.

- Loops are not unrolled. Kernels are vectorised by hand and many loops are short, so unrolling would make them slower
  to run and to compile.
- A computed index is unsigned, which removes the test for a negative index from each array access. Only a negative
  constant, as in `a[-1]`, counts from the end.
- Compilation steps that kernels do not need are skipped.

Methods without a docstring override numba's, whose names they must keep.
"""

from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, compiler_machinery, datamodel, ir, ir_utils, lowering, typed_passes

AUTOVECTORIZE_ATTRIBUTE = "foldwise_autovectorize"  # set on a function whose loops LLVM may unroll and vectorise

_LOWERED_METADATA_KEY = "foldwise_lowered"  # shows that `_KernelLower` has run
_PYTHON_WRAPPER_PREFIX = "_ZN7cpython"  # the mangled namespace of the wrappers that Python calls
# Passes for closures, with-blocks, literal unrolling and array expressions, none of which kernels use.
_SKIPPED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


def _to_unsigned_type(index_type: Any) -> Any:
    """Return the numba type of an index, with uintp in place of each integer type in it."""
    if isinstance(index_type, types.Tuple | types.UniTuple):
        return types.Tuple([_to_unsigned_type(item_type) for item_type in index_type.types])
    return types.uintp if isinstance(index_type, types.Integer) else index_type


class _KernelLower(lowering.Lower):
    """The translation of numba's IR to LLVM's, with unsigned indices and without loop unrolling."""

    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        if not hasattr(self.func_ir.func_id.func, AUTOVECTORIZE_ATTRIBUTE):
            self.function.attributes.add("optsize")  # optimising for size disables unrolling
        self.metadata[_LOWERED_METADATA_KEY] = True

    def lower_getitem(self, result_type: Any, expression: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result_type, expression, value, index, self._with_unsigned_index(signature, index))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, self._with_unsigned_index(signature, index))

    def _with_unsigned_index(self, signature: Any, index: Any) -> Any:
        """Return the signature of a getitem or setitem, with an unsigned index if it is a computed array index."""
        container_type, index_type, *value_types = signature.args
        if not isinstance(container_type, types.Array) or self._has_negative_constant(index):
            return signature
        return signature.replace(args=(container_type, _to_unsigned_type(index_type), *value_types))

    def _has_negative_constant(self, index: Any) -> bool:
        """Return whether the variable `index` is a negative constant, or a tuple that contains one."""
        definition = ir_utils.guard(ir_utils.get_definition, self.func_ir, index)
        if isinstance(definition, ir.Expr) and definition.op == "build_tuple":
            return any(map(self._has_negative_constant, definition.items))
        if not isinstance(definition, ir.Const | ir.Global | ir.FreeVar):
            return False
        constants = definition.value if isinstance(definition.value, tuple) else [definition.value]
        return any(isinstance(constant, int) and constant < 0 for constant in constants)


def _simplify_module(module: Any, code_generator: Any) -> None:
    """Run three cheap LLVM passes on `module`, in place of numba's optimisation of each function."""
    module.data_layout = code_generator._data_layout
    pass_manager = binding.create_new_module_pass_manager()
    pass_manager.add_sroa_pass()
    pass_manager.add_simplify_cfg_pass()
    pass_manager.add_instruction_combine_pass()
    pass_manager.run(module, code_generator._pass_builder())


class _InlineKernelLibrary(codegen.JITCodeLibrary):
    """The code of an inline kernel. It only runs inlined, so it is simplified but not linked or made machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # without machine code there is no global to set

    def _optimize_functions(self, module: Any) -> None:
        _simplify_module(module, self._codegen)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module

    def get_pointer_to_function(self, name: str) -> int:
        self._finalized = True
        return 0


class _KernelLibrary(codegen.JITCodeLibrary):
    """The code of a kernel that Python calls, optimised by one round of LLVM's passes.

    Numba would first run two more rounds to prune reference counts, which kernels do not have.
    """

    def _optimize_functions(self, module: Any) -> None:
        _simplify_module(module, self._codegen)

    def finalize(self) -> None:
        # Inline kernels have not linked their callees, so this library must. The list grows while it is traversed.
        libraries = self._linking_libraries
        for library in libraries:
            if isinstance(library, _InlineKernelLibrary):
                libraries += [callee for callee in dict.fromkeys(library._linking_libraries) if callee not in libraries]
        # The linker drops a function that nothing calls yet, so inline kernels precede the numba functions they call.
        libraries.sort(key=lambda library: not isinstance(library, _InlineKernelLibrary))
        super().finalize()

    def _optimize_final_module(self) -> None:
        # Only the wrapper is exported. Otherwise the kernel would be compiled twice: inlined in it, and on its own.
        for function in self._final_module.functions:
            if not (function.is_declaration or function.name.startswith(_PYTHON_WRAPPER_PREFIX)):
                function.linkage = "internal"
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLoweringPass(typed_passes.NativeLowering):
    """Numba's lowering pass, with the lowering class and the code libraries of this module."""

    _name = "foldwise_lowering"
    lowering_class = _KernelLower

    def run_pass(self, state: Any) -> bool:
        library_class = _InlineKernelLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


class _ArgumentModelManager:
    """A data model manager by which a named tuple is one argument. Numba's would pass each field separately."""

    def __init__(self, default_manager: Any) -> None:
        self._default_manager = default_manager

    def lookup(self, numba_type: Any) -> Any:
        model = self._default_manager.lookup(numba_type)
        if not isinstance(numba_type, types.BaseNamedTuple):
            return model
        return datamodel.models.PrimitiveModel(self._default_manager, numba_type, model.get_value_type())


class KernelCompiler(compiler.CompilerBase):
    """The `pipeline_class` of every kernel. Compiling raises `RuntimeError` if numba bypasses its lowering."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = copy(self.state.targetctx)  # functions that other packages compile share the original
        context.get_arg_packer = partial(datamodel.ArgPacker, _ArgumentModelManager(context.data_model_manager))
        self.state.targetctx = context

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_KernelLoweringPass if pass_class is typed_passes.NativeLowering else pass_class, description)
            for pass_class, description in pipeline.passes
            if pass_class.__name__ not in _SKIPPED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        result = super().compile_extra(function)
        if not result.metadata.get(_LOWERED_METADATA_KEY):
            raise RuntimeError(
                f"foldwise cannot hook into the compiler of numba {numba.__version__}; "
                "install a version of numba that foldwise's requirements allow, or upgrade foldwise."
            )
        return result
