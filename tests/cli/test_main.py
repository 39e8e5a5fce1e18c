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


def run_alone(arguments, folder):
    """In a process of its own, as from a shell: its standard output, and the modules that it imported."""
    script = (
        "import atexit, sys; from widemargin.cli.main import main\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True, cwd=folder
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout, set(ended.stderr.splitlines()[-1].split())


def test_a_command_that_spares_its_imports_gives_the_same_result(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in ("fit sample:iris --tune", "predict iris.wm sample:iris --probabilities"):
        expected = run_command(*arguments.split()).out
        out, modules = run_alone(arguments, tmp_path)
        assert out == expected and not modules & {"pandas", "scipy.stats", "scipy.optimize"}


def test_postponed_imports_work_when_they_are_used():
    script = (
        "import sys; from widemargin.cli.startup import prepare_process; prepare_process([])\n"
        "from sklearn import metrics, preprocessing\n"
        "assert 'scipy.stats' not in sys.modules\n"
        "print(metrics.auc([0, 1], [0, 1]), metrics.pairwise_distances([[0, 0], [3, 4]], metric='chebyshev')[0, 1])\n"
        "print(preprocessing.SplineTransformer().fit_transform([[0], [1], [2]]).sum().round(6))\n"
        "print(preprocessing.PowerTransformer('box-cox').fit_transform([[1], [2], [4]]).std().round(6))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert out.split() == [b"0.5", b"4.0", b"3.0", b"1.0"]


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
