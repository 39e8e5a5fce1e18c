"""traincascade and createsamples."""

import re
import shutil

import numpy as np
import pytest
import toy_scenes
from PIL import Image

from widemargin.io.annotations import read_annotations
from widemargin.io.opencv_xml import read_cascade
from widemargin.io.vec import read_vec, write_vec

TRAIN = (
    "traincascade -data out/run -vec a.vec -bg bg.txt -w 12 -h 12 -numPos 200 -numNeg 200 -numStages 2 -numThreads 1"
)


@pytest.fixture
def run(tmp_path, monkeypatch, run_command):
    monkeypatch.chdir(tmp_path)
    write_vec("a.vec", toy_scenes.crops())
    paths = toy_scenes.save_all(tmp_path / "my backgrounds", toy_scenes.backgrounds(8))
    (tmp_path / "bg.txt").write_text("".join(f"{path.relative_to(tmp_path)}\n\n" for path in paths))
    Image.fromarray(toy_scenes.emblem(48)).save("emblem.png")
    return lambda line: run_command(*line.split())


def test_numpos_equal_to_the_supply_trains_on_survivors(run):
    write_vec("a.vec", np.concatenate([toy_scenes.crops(195), 255 - toy_scenes.crops(5)]))
    result = run(f"{TRAIN} -minHitRate 0.9 -maxFalseAlarmRate 0.01 -maxWeakCount 1")
    counts = [int(count) for count in re.findall(r"(\d+) positives", result.err)]
    assert result.status == 0 and counts[0] == 200 > counts[1] >= 180
    assert len(read_cascade("out/run/cascade.xml").stage_ends) == 2


def test_lower_case_lbp_trains_lbp(run):
    assert run(f"{TRAIN} -featureType lbp -bt rab").status == 0
    assert read_cascade("out/run/cascade.xml").is_lbp


def test_old_format(run, tmp_path):
    assert run(f"{TRAIN} -baseFormatSave -mode ALL").status == 0
    assert "opencv-haar-classifier" in (tmp_path / "out/run/cascade.xml").read_text()


def test_spent_backgrounds_stop_save_and_advise(run):
    result = run(f"{TRAIN} -numStages 40")
    assert result.status == 0 and "backgrounds are spent" in result.err and "add pictures" in result.err
    assert len(read_cascade("out/run/cascade.xml").stage_ends) < 40


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-numPoss 5", "Did you mean -numPos?"),
        ("-minHitRate 99.5", "-minHitRate must be a number from 0.5 to 1"),
        ("-minHitRate nan", "-minHitRate must be"),
        ("-w 24 -h 24", "holds samples of 144 pixels"),
        ("-featureType HOG", "must be one of HAAR, LBP"),
        ("-numNeg -w 12", "-numNeg needs a value"),
        ("-bg emblem.txt", "emblem.txt"),
    ],
)
def test_mistakes_are_refused_before_any_work(run, tmp_path, flags, message):
    result = run(f"{TRAIN} {flags}")
    assert result.status == 1 and message in result.err
    assert not (tmp_path / "out").exists()


def test_folder_of_another_run_is_refused_but_fewer_stages_are_not(run):
    run(f"{TRAIN} -maxWeakCount 1 -minHitRate 0.9 -numStages 3")
    assert "boosting was gentle and is now discrete" in run(f"{TRAIN} -bt DAB").err
    assert run(f"{TRAIN} -maxWeakCount 1 -minHitRate 0.9 -numStages 1").status == 0
    assert len(read_cascade("out/run/cascade.xml").stage_ends) == 1


def test_takes_over_an_opencv_folder(run, shared_data, tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("params", "stage0", "stage1", "stage2"):
        shutil.copyfile(shared_data / f"vision/user_files/stop_sign/{name}.xml", tmp_path / f"old/{name}.xml")
    write_vec("a.vec", toy_scenes.crops(side=20))
    line = "traincascade -data old -vec a.vec -bg bg.txt -w 20 -h 20 -numStages 3"
    assert "minHitRate was 0.998 and is now 0.995" in run(line).err
    assert run(f"{line} -minHitRate 0.998").status == 0
    stages = read_cascade("old/cascade.xml").stages()
    assert len(stages) == 3 and len(stages[0].trees) == 6
    assert stages[0].threshold == pytest.approx(-1.1638636589)


def test_crops_match_opencv_and_overhanging_boxes_are_counted(run, tmp_path):
    cv2 = pytest.importorskip("cv2")
    (tmp_path / "info.txt").write_text("my backgrounds/picture 000.png 3 5 6 37 29 40 40 9 20 91 0 30 30\n")
    result = run("createsamples -info info.txt -vec b.vec -w 12 -h 12")
    assert "1 boxes reach past" in result.err and "3 samples" in result.err
    picture, samples = toy_scenes.backgrounds(1)[0], read_vec("b.vec", (12, 12)).astype(int)
    assert np.abs(samples[0] - cv2.resize(picture[6:35, 5:42], (12, 12), interpolation=cv2.INTER_AREA)).max() <= 1
    assert (samples[1] == cv2.resize(picture[40:60, 40:49], (12, 12), interpolation=cv2.INTER_LINEAR_EXACT)).all()


def test_undistorted_copies_equal_the_object_and_the_key_colour_is_transparent(run):
    still = "createsamples -img emblem.png -vec b.vec -num 3 -maxxangle 0 -maxyangle 0 -maxzangle 0 -maxidev 0"
    emblem = np.array(Image.open("emblem.png").reduce(2)).astype(int)
    run(f"{still} -bgthresh 0 -inv")
    assert np.abs(read_vec("b.vec", (24, 24)) - (255 - emblem)).max() <= 1
    run(f"{still} -bgcolor 200 -bgthresh 5 -bg bg.txt")
    spread = read_vec("b.vec", (24, 24)).std(axis=0)
    assert spread[:2].mean() > 5 and spread[5:19, 4:6].max() == 0


def test_distorted_copies_vary_and_follow_the_seed(run):
    for name, seed in (("b", 1), ("c", 1), ("d", 2)):
        run(f"createsamples -img emblem.png -bg bg.txt -vec {name}.vec -num 10 -bgthresh 0 -rngseed {seed}")
    first, again, other = (read_vec(f"{name}.vec", (24, 24)) for name in "bcd")
    assert (first == again).all() and (first != other).any() and len(np.unique(first, axis=0)) == 10


def test_scenes_hold_the_object_where_their_list_says(run):
    run(
        "createsamples -img emblem.png -bg bg.txt -info new/list.dat -bgthresh 0 -maxxangle 0 -maxyangle 0 -maxzangle 0"
    )
    items = read_annotations("new/list.dat")
    assert len(items) == 8
    for item in items:
        x, y, side, _ = item.boxes[0].astype(int)
        crop = np.array(Image.open(item.image))[y : y + side, x : x + side]
        assert np.corrcoef(crop.ravel(), toy_scenes.emblem(side).ravel())[0, 1] > 0.9


def test_viewing_writes_a_sheet(run):
    assert run("createsamples -vec a.vec -w 12 -h 12").out == "a.vec.png\n"
    np.testing.assert_array_equal(np.array(Image.open("a.vec.png"))[1:13, 15:27], toy_scenes.crops()[1])
