"""Every writer, stopped in the middle of its file by a full disk or by a kill.

A limit on the size of files does both at a known byte: the write fails if SIGXFSZ is ignored, as Python leaves it, and
otherwise the signal ends the process on the spot.
"""

import faulthandler
import os
import shutil
import signal
import subprocess
import sys
import traceback
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import toy_scenes
from PIL import Image

from widemargin.cli.main import main
from widemargin.io.vec import write_vec
from widemargin.io.video import Frame, write_video

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

TRAIN = "train-detector scenes/boxes.csv --window 12x12 --n-positives 100 --n-negatives 100 --n-stages 1"
TRAINCASCADE = "traincascade -data out -vec crops.vec -bg scenes -w 12 -h 12 -numPos 100 -numNeg 100 -numStages 1"
DETECT = "detect --detector emblem.xml --min-neighbors 0"
HANG_SECONDS = 300
REPORTS = ("matplotlib", "jinja2")


class Writer(NamedTuple):
    command: str
    file: str  # In the folder `out`.
    needs: tuple[str, ...] = ()
    later: str = ""  # Options that make a later run write the file again.


WRITERS = {
    "model": Writer("fit sample:iris --out out/model.wm", "model.wm"),
    "fit report": Writer("fit sample:diabetes --model linear --report out/fit.html", "fit.html", REPORTS),
    "predictions": Writer("predict iris.wm sample:iris --probabilities --out out/labels.csv", "labels.csv"),
    "ONNX": Writer("export iris.wm --out out/model.onnx", "model.onnx", ("onnx",)),
    "LIBSVM model": Writer("svm-train rows out/model", "model"),
    "LIBSVM predictions": Writer("svm-predict rows rows.model out/labels", "labels"),
    "LIBSVM ranges": Writer("svm-scale -s out/ranges rows", "ranges"),
    "detections as CSV": Writer(f"{DETECT} scene.png --out out/found.csv", "found.csv"),
    "detections as JSON lines": Writer(f"{DETECT} scene.png --out out/found.jsonl", "found.jsonl"),
    "detections as COCO": Writer(f"{DETECT} scene.png --out out/found.json", "found.json"),
    "drawn picture": Writer(f"{DETECT} scene.png --draw out", "scene.png"),
    "blurred picture": Writer(f"{DETECT} scene.jpg --blur out", "scene.jpg"),
    "blurred video": Writer(f"{DETECT} clip.mp4 --blur out", "clip.mp4", ("av",)),
    "evaluation report": Writer(
        "evaluate scenes/boxes.csv --detector emblem.xml --report out/test.html", "test.html", REPORTS
    ),
    "checkpoint": Writer(f"{TRAIN} --out out/cascade.wm", "cascade.wm.progress.json", later="--n-stages 2"),
    "OpenCV XML": Writer(TRAINCASCADE, "cascade.xml"),
    "old OpenCV XML": Writer(f"{TRAINCASCADE} -baseFormatSave", "cascade.xml"),
    "training report": Writer(f"{TRAIN} --report out/training.html", "training.html", REPORTS),
    "vec": Writer("createsamples -img emblem.png -vec out/samples.vec -num 20", "samples.vec"),
    "sheet of samples": Writer("createsamples -vec out/crops.vec -w 12 -h 12", "crops.vec.png"),
    "scenes": Writer("createsamples -img emblem.png -bg scenes -info out/scenes.txt -num 1", "*.jpg"),
    "list of scenes": Writer("createsamples -img emblem.png -bg tiny.txt -info out/scenes.txt -w 8 -h 8", "scenes.txt"),
}


def run_here(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    return ended.value.code or 0


def run_limited(command, most_bytes, is_killed):
    """The exit status and standard error of a forked process, which has this one's imports and compiled code."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        status = 99
        try:
            os.dup2(writing, 2)
            sys.stdout, sys.stderr = open(os.devnull, "w"), open(2, "w", buffering=1)  # noqa: SIM115
            sys.unraisablehook = sys.__unraisablehook__
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
            faulthandler.register(signal.SIGALRM, chain=True)  # A hang ends, and shows where it was.
            signal.alarm(HANG_SECONDS)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
            status = run_here(command)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading) as messages:
        return messages.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, scenes = tmp_path_factory.mktemp("writers"), toy_scenes.scenes(12)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        paths = toy_scenes.save_all(Path("scenes"), [picture for picture, _ in scenes])
        boxes = (",".join(map(str, [path.name, *box])) for path, (_, [box]) in zip(paths, scenes, strict=True))
        Path("scenes/boxes.csv").write_text("\n".join(["image,x,y,w,h", *boxes]))
        for name in ("scene.png", "scene.jpg"):
            Image.fromarray(scenes[0][0]).save(name)
        Image.fromarray(toy_scenes.emblem(48)).save("emblem.png")
        Image.new("L", (9, 9)).save("tiny.png")
        Path("tiny.txt").write_text("tiny.png\n" * 24)  # So that the list of scenes is longer than any scene.
        write_vec("crops.vec", toy_scenes.crops(100))
        Path("rows").write_text("".join(f"{row % 2} 1:{row % 7 / 7} 2:{row % 2 + row / 50}\n" for row in range(50)))
        for command in ("fit sample:iris", "svm-train rows", f"{TRAIN} --out emblem.xml"):
            assert run_here(command) == 0
    return folder


@pytest.fixture
def folder(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    Path("out").mkdir()
    shutil.copy("crops.vec", "out")
    return Path("out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def has_unnamed_files(folder):
    """Where a file cannot be written without a name, a kill leaves a hidden, partial one."""
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except AttributeError, OSError:
        return False
    return True


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_earlier_files_survive_a_full_disk_and_a_kill(writer, folder):
    for module in writer.needs:
        pytest.importorskip(module)
    if "av" in writer.needs:
        with write_video("clip.mp4", Fraction(10)) as append:
            for number, picture in enumerate(toy_scenes.backgrounds(3)):
                append(Frame(np.dstack([picture] * 3), number / 10))
    assert run_here(writer.command) == 0
    (file,) = folder.glob(writer.file)
    earlier = contents(folder)
    command, most_bytes = f"{writer.command} {writer.later}", file.stat().st_size * 3 // 4

    messages, status = run_limited(command, most_bytes, is_killed=False)
    errors = [line for line in messages.splitlines() if "rror" in line]
    assert status == 1 and len(errors) == 1, messages
    assert errors[0].startswith("Error: ") and str(file) in errors[0] and "File too large" in errors[0]
    assert contents(folder) == earlier

    assert run_limited(command, most_bytes, is_killed=True)[1] == -signal.SIGXFSZ
    left = contents(folder)
    assert earlier.items() <= left.items()
    assert all(name.startswith(".") and not has_unnamed_files(folder) for name in left.keys() - earlier.keys())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("command", ["svm-scale -l 0 rows", "svm-predict rows rows.model /dev/null", "--version"])
def test_results_that_do_not_fit_on_standard_output_are_one_error(command, folder):
    """In a process of its own, because Python flushes standard output once more as it ends."""
    with open("/dev/full", "w") as results:
        ended = subprocess.run(
            [sys.executable, "-m", "widemargin", *command.split()],
            stdout=results,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONUNBUFFERED": ""},
        )
    messages = [line for line in ended.stderr.splitlines() if not line.startswith("Compiling")]
    assert (ended.returncode, messages) == (1, ["Error: standard output: No space left on device"])
