"""The compile cache: upgrades, corrupt entries and failed writes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hullrl

CALLEE_SOURCE = """
from hullrl._jit import helper

@helper
def get_constant():
    return {constant}
"""
CALLER_SOURCE = """
from hullrl._jit import kernel
from hullrl.callee import get_constant

@kernel
def read_constant():
    return get_constant()
"""
SCRIPT = """
from hullrl.caller import read_constant
print(read_constant(), len(read_constant.stats.cache_hits))
"""
# Large enough for a cache index, too small for machine code.
FILE_SIZE_LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with a kernel that calls a kernel in another file."""
    directory = tmp_path / "hullrl"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hullrl.__file__).parent, directory, ignore=ignored)
    (directory / "callee.py").write_text(CALLEE_SOURCE.format(constant=1))
    (directory / "caller.py").write_text(CALLER_SOURCE)
    return directory


def run_kernel(package, preamble=""):
    """Return the kernel's result and its number of cache hits, from a new process."""
    environment = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", preamble + SCRIPT], cwd=package.parent, env=environment
    )
    return tuple(map(int, output.split()))


def test_editing_a_callee_recompiles_its_caller(package):
    assert run_kernel(package) == (1, 0)
    assert run_kernel(package) == (1, 1)
    (package / "callee.py").write_text(CALLEE_SOURCE.format(constant=2))
    assert run_kernel(package) == (2, 0)
    assert len(list(package.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_empty_cache_file_is_replaced(package, pattern):
    run_kernel(package)
    (path,) = package.rglob(pattern)
    path.write_bytes(b"")
    assert run_kernel(package) == (1, 0)
    assert run_kernel(package) == (1, 1)


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_failed_cache_write_leaves_no_stale_code(package):
    run_kernel(package)
    (package / "callee.py").write_text(CALLEE_SOURCE.format(constant=2))
    assert run_kernel(package, FILE_SIZE_LIMIT) == (2, 0)
    assert run_kernel(package) == (2, 0)
