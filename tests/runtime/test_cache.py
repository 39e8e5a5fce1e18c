"""The compile cache, tried on a small copy of the package in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import widemargin

CALLEE = "from widemargin._runtime.jit import inlined\n@inlined\ndef factor(): return {}\n"
CALLER = (
    "from widemargin._runtime.jit import compiled\nfrom widemargin.callee import factor\n"
    "@compiled\ndef scaled(x): return factor() * x\n"
)
SCRIPT = "import logging; logging.basicConfig(level='INFO'); from widemargin.caller import scaled; print(scaled({}))"


@pytest.fixture
def package(tmp_path):
    source, copy = Path(widemargin.__file__).parent, tmp_path / "widemargin"
    shutil.copytree(source / "_runtime", copy / "_runtime", ignore=shutil.ignore_patterns("*.code"))
    (copy / "__init__.py").touch()
    (copy / "callee.py").write_text(CALLEE.format(2))
    (copy / "caller.py").write_text(CALLER)
    return copy


def start(package, argument, **variables):
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", "PYTHONPATH": str(package.parent), **variables}
    command = [sys.executable, "-B", "-c", SCRIPT.format(argument)]
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def outcome(process):
    out, err = process.communicate()
    return out.strip(), "Compiling" in err


def test_concurrent_first_runs_then_reuse_then_an_upgrade(package):
    first_runs = [start(package, argument) for argument in (5, 0.5)]
    assert [outcome(run) for run in first_runs] == [("10", True), ("1.0", True)]
    assert outcome(start(package, 0.25)) == ("0.5", False)
    (package / "callee.py").write_text(CALLEE.format(3))
    assert outcome(start(package, 5)) == ("15", True)
    assert len(list(package.glob("__pycache__/*.code"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="sets the user's cache folder as Linux does")
def test_a_read_only_installation(package, tmp_path):
    (package / "__pycache__").touch()  # A file in its place stops even root from writing there.
    assert outcome(start(package, 5, XDG_CACHE_HOME=str(package / "__pycache__"))) == ("10", True)
    for compiles in (True, False):
        assert outcome(start(package, 5, XDG_CACHE_HOME=str(tmp_path / "cache"))) == ("10", compiles)
