"""The disk cache depends on how numba names its files, so it is tested on a minimal package with a copy of `_simd`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import foldwise

CALLEE_TEMPLATE = """
from ._simd.jit import inline_kernel

@inline_kernel
def add_increment(x):
    return x + {increment}
"""
CALLER_SOURCE = """
from ._simd.jit import kernel
from .callee import add_increment

@kernel
def compute_value(x):
    return 2 * add_increment(x)
"""
CALL_SCRIPT = """
from tiny.caller import compute_value
print(compute_value(10), sum(compute_value.stats.cache_hits.values()))
"""
# It compiles another signature without reading or writing the index, like a process that read it while it was empty.
RACING_SCRIPT = """
from numba.core.caching import IndexDataCacheFile
IndexDataCacheFile._load_index = IndexDataCacheFile._save_index = lambda *_: {}

from tiny.caller import compute_value
compute_value(1j)
print(0, 0)
"""
LIMIT_FILE_SIZE_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""


class CallResult(NamedTuple):
    value: int
    cache_hit_count: int


@pytest.fixture
def package(tmp_path):
    """The directory of the package `tiny`, in which a kernel calls an inline kernel from another file."""
    directory = tmp_path / "tiny"
    directory.mkdir()
    (directory / "__init__.py").touch()
    simd_directory = Path(foldwise.__file__).with_name("_simd")
    shutil.copytree(simd_directory, directory / "_simd", ignore=shutil.ignore_patterns("__py*"))
    (directory / "callee.py").write_text(CALLEE_TEMPLATE.format(increment=1))
    (directory / "caller.py").write_text(CALLER_SOURCE)
    return directory


def start_script(package, script=CALL_SCRIPT, **environment_variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= environment_variables
    command = [sys.executable, "-B", "-c", script]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def wait_for_result(process):
    stdout, _ = process.communicate()
    assert process.returncode == 0
    return CallResult(*map(int, stdout.split()))


def run_script(package, script=CALL_SCRIPT, **environment_variables):
    return wait_for_result(start_script(package, script, **environment_variables))


def test_processes_share_cache_until_callee_changes(package):
    concurrent_processes = [start_script(package), start_script(package)]
    assert [wait_for_result(process).value for process in concurrent_processes] == [22, 22]
    assert run_script(package) == CallResult(22, cache_hit_count=1)
    (package / "callee.py").write_text(CALLEE_TEMPLATE.format(increment=2))
    assert run_script(package) == CallResult(24, cache_hit_count=0)


def test_racing_process_does_not_overwrite_cached_code(package):
    assert run_script(package) == CallResult(22, cache_hit_count=0)
    assert run_script(package, RACING_SCRIPT) == CallResult(0, cache_hit_count=0)
    assert run_script(package) == CallResult(22, cache_hit_count=1)


def test_kernel_runs_without_writable_cache_directory(package):
    blocking_file = package / "__pycache__"
    blocking_file.touch()  # unlike permissions, a file at the directory's path also stops root
    actual = run_script(package, HOME=str(blocking_file), XDG_CACHE_HOME=str(blocking_file))
    assert actual == CallResult(22, cache_hit_count=0)
    assert not list(package.parent.rglob("*.nbi"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_FSIZE")
def test_kernel_runs_when_cache_write_fails(package):
    assert run_script(package, LIMIT_FILE_SIZE_SCRIPT + CALL_SCRIPT) == CallResult(22, cache_hit_count=0)
