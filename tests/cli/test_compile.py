import subprocess
import sys

LIST_UNCOMPILED_KERNELS_SCRIPT = """
import gc, importlib, pkgutil, foldwise
from foldwise._cli import foldwise as command
from foldwise._simd.jit import _KernelDispatcher, is_compiled

command.main(["compile"], standalone_mode=False)
for module in pkgutil.walk_packages(foldwise.__path__, "foldwise."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
kernels = [instance for instance in gc.get_objects() if isinstance(instance, _KernelDispatcher)]
print([kernel.__name__ for kernel in kernels if not is_compiled(kernel)])
"""


def test_every_kernel_is_compiled():
    arguments = [sys.executable, "-c", LIST_UNCOMPILED_KERNELS_SCRIPT]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert process.stdout == "[]\n"
    assert "The kernels are in" in process.stderr
