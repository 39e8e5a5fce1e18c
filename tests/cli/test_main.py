import subprocess
import sys

import skimage.data
from PIL import Image

from widemargin import __version__
from widemargin.cli.main import COMMANDS


def test_help_lists_every_command_without_loading_numba_or_scikit_learn():
    script = (
        "import atexit, sys; from widemargin.cli.main import main\n"
        "atexit.register(lambda: print(sorted({'numba', 'sklearn'} & set(sys.modules)))); main(['--help'])"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.decode()
    assert all(name in out for names in COMMANDS.values() for name in names)
    assert out.split()[-1] == "[]"


def test_version(run_command):
    assert run_command("--version").out.split() == ["widemargin", __version__]


def test_a_mistake_gives_one_line_and_a_failing_status(run_command, tmp_path):
    result = run_command("inspect", tmp_path / "absent.wm")
    assert (result.status, result.out) == (1, "")
    assert result.err.count("\n") == 1 and "absent.wm" in result.err


def test_warm_up_leaves_nothing_for_a_first_detection_to_compile(run_command, tmp_path):
    assert run_command("warm-up", "Detection").status == 0
    Image.fromarray(skimage.data.astronaut()).save(tmp_path / "photo.jpg")
    command = [sys.executable, "-m", "widemargin", "detect", tmp_path / "photo.jpg"]
    result = subprocess.run(command, capture_output=True, check=True)
    assert b"photo.jpg" in result.stdout and b"Compiling" not in result.stderr
    assert "no part 'faces'" in run_command("warm-up", "faces").err
