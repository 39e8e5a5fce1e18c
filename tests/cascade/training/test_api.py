import json
import tracemalloc

import numpy as np
import pytest
import toy_scenes
from PIL import Image
from toy_scenes import QUICK

from widemargin.cascade import Detector, evaluate, train_detector
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training import trainer
from widemargin.cascade.training.inputs import choose_window
from widemargin.cascade.training.output import Output

SCENES, UNSEEN = toy_scenes.scenes(40), toy_scenes.scenes(20, seed=5)
CROPS, BACKGROUNDS = toy_scenes.crops(), toy_scenes.backgrounds()


def train(positives=CROPS, backgrounds=BACKGROUNDS, **options):
    return train_detector(positives, backgrounds, **QUICK | options)


def same_model(first, second):
    np.testing.assert_equal(first.cascade.to_state(), second.cascade.to_state())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": "all", "boosting": "real", "max_depth": 2},
        {"features": "core", "boosting": "discrete", "weight_trim": 0.95},
        {"features": "LBP", "boosting": "logit"},
        {"features": "lbp", "max_depth": 2},
        {"holdout": 0.2},
    ],
    ids=str,
)
def test_boxes_alone_give_a_detector_that_opencv_runs_alike(options, tmp_path):
    detector = train(SCENES, None, out=tmp_path / "cascade.xml", n_stages=7, **options)
    # So small a window meets each object only a few times.
    assert evaluate(detector, UNSEEN, min_neighbors=1, n_jobs=1).average_precision > 0.85
    for stage in detector.training.stages:
        assert min(stage.hit_rate, stage.held_out_hit_rate or 1) >= 0.998 and stage.false_alarm_rate <= 0.4
    theirs = pytest.importorskip("cv2").CascadeClassifier(str(tmp_path / "cascade.xml"))
    for picture, _ in UNSEEN[:5]:
        expected = np.reshape(theirs.detectMultiScale(picture, minNeighbors=0), (-1, 4))
        assert sorted(detector.detect(picture, min_neighbors=0).boxes.tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize("options", [{"features": "all", "max_depth": 2}, {"features": "lbp"}, {"soft": True}], ids=str)
def test_training_and_detection_give_the_same_verdicts(options, monkeypatch):
    seen, boost_stage = [], trainer.boost_stage

    def spy(search, positives, held_out, negatives, *rest):
        seen.append((positives.patches, negatives.patches))
        return boost_stage(search, positives, held_out, negatives, *rest)

    monkeypatch.setattr(trainer, "boost_stage", spy)
    detector = train(n_stages=2, hit_rate=0.97, false_alarm_rate=0.02, max_features=40, **options)
    last, scanner = detector.training.stages[-1], Scanner(detector.cascade)
    assert [scanner.classify(patches)[0].mean() for patches in seen[-1]] == [last.hit_rate, last.false_alarm_rate]


def test_seed_fixes_the_model_whatever_the_threads():
    first = train(augment=True, mirror=True)
    same_model(first, train(augment=True, mirror=True, n_jobs=2))
    with pytest.raises(AssertionError):
        same_model(first, train(augment=True, mirror=True, seed=1))


@pytest.mark.parametrize(("name", "options"), [("a.xml", {}), ("a.xml", {"features": "lbp"}), ("a.wm", {"soft": True})])
def test_interrupted_run_leaves_a_model_and_resumes_exactly(name, options, tmp_path, monkeypatch):
    options = options | {"max_features": 60, "n_stages": 3}
    boost_stage, calls = trainer.boost_stage, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return boost_stage(*arguments)

    monkeypatch.setattr(trainer, "boost_stage", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "new" / name, **options)
    assert len(Detector.load(tmp_path / "new" / name).detect(UNSEEN[0][0], min_neighbors=0).boxes)
    resumed = train(out=tmp_path / "new" / name, **options)
    assert len(calls) == len(resumed.training.stages) + 1
    same_model(resumed, train(out=tmp_path / name, **options))
    same_model(resumed, Detector.load(tmp_path / "new" / name))


def test_a_different_run_is_not_resumed(tmp_path):
    out = tmp_path / "a.xml"
    train(out=out, n_stages=1)
    before = out.read_bytes()
    with pytest.raises(ValueError, match=r"hit_rate was 0\.998 and is now 0\.99\."):
        train(out=out, hit_rate=0.99)
    with pytest.raises(ValueError, match="the backgrounds differ"):
        train(backgrounds=BACKGROUNDS[1:], out=out)
    assert out.read_bytes() == before


def test_damaged_progress_file_is_refused(tmp_path):
    train(out=tmp_path / "a.xml", n_stages=1)
    path = tmp_path / "a.xml.progress.json"
    saved = json.loads(path.read_text())
    saved["stages"][0][0][0][0][0][0] = [10**7]  # the first tree's feature
    for text in (json.dumps(saved), "{"):
        path.write_text(text)
        with pytest.raises(ValueError, match="damaged"):
            train(out=tmp_path / "a.xml")


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("stages", {"n_stages": 1}),
        ("target", {"target": 0.3}),
        ("time", {"time_budget": 0}),
        ("backgrounds", {"n_stages": 50, "target": 0, "backgrounds": BACKGROUNDS[:2]}),
        ("inseparable", {"n_stages": 50, "max_trees": 1, "hit_rate": 0.95, "false_alarm_rate": 0.01, "target": 0}),
    ],
)
def test_says_why_it_stopped(reason, options):
    training = train(**options).training
    assert training.stop_reason == reason
    assert training.stages


def test_one_picture_of_a_rigid_object(tmp_path):
    Image.fromarray(toy_scenes.emblem(64)).save(tmp_path / "emblem.png")
    assert evaluate(train(tmp_path / "emblem.png", n_stages=12), UNSEEN, n_jobs=1).average_precision > 0.7


def test_folders_train_like_arrays(tmp_path):
    toy_scenes.save_all(tmp_path / "crops", CROPS[:50])
    toy_scenes.save_all(tmp_path / "empty", BACKGROUNDS)
    same_model(train(tmp_path / "crops", tmp_path / "empty"), train(CROPS[:50]))


def test_mirroring_finds_the_mirror_image():
    flipped = np.ascontiguousarray(toy_scenes.crops(seed=9)[:, :, ::-1])
    rates = [Scanner(train(mirror=mirror, n_stages=8).cascade).classify(flipped)[0].mean() for mirror in (False, True)]
    assert rates[1] > max(0.85, rates[0] + 0.2)


def test_soft_cascade_with_verifier_saves_and_detects(tmp_path):
    detector = train(SCENES, out=tmp_path / "a.wm", soft=True, verifier=True, augment=True, target=1e-3)
    loaded = Detector.load(tmp_path / "a.wm")
    result = evaluate(loaded, UNSEEN, n_jobs=1)
    assert loaded.verifier is not None and loaded.min_score == detector.min_score
    assert result.recall >= 0.85 and result.precision >= 0.85


def test_window_follows_the_boxes():
    assert choose_window(np.array([[100.0, 40], [200, 80], [90, 90]])) == (38, 15)
    assert choose_window(np.array([[16.0, 16]])) == (16, 16)
    assert choose_window(np.array([[10.0, 100]])) == (8, 80)


def test_large_window_samples_the_pool_within_the_budget(capsys):
    train(n_stages=1)  # The compiler's memory is not the run's.
    tracemalloc.start()
    train(window=(64, 64), memory_mb=128, n_stages=1, verbose=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128 * 2**20
    assert " of 8,103,936 features" in capsys.readouterr().err


def test_box_over_the_edge_is_clipped_and_counted(caplog):
    train([*SCENES, (SCENES[0][0], [[-1, 0, 30, 30]])], n_stages=1)
    assert "1 boxes reach past the edge" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hit_rate": 99.5}, "hit_rate must be a number from 0.5 to 1"),
        ({"features": "hog"}, "features must be one of"),
        ({"backgrounds": None}, "there are no backgrounds"),
        ({"positives": []}, "no object to learn from"),
        ({"positives": [(SCENES[0][0], [[500, 0, 9, 9]])]}, "lies outside its picture"),
        ({"positives": np.full((9, 12, 12), 7, np.uint8)}, "no positive varies by over 10 grey levels"),
        ({"n_negatives": 10**6, "memory_mb": 100}, "over the memory budget of 100 MB"),
        ({"soft": True, "out": "a.xml"}, "OpenCV cannot run a soft cascade"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        train(**options)


@pytest.mark.parametrize("n_stages", [1, 3])
def test_a_failed_write_behind_the_next_stage_ends_the_run(n_stages, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("no room")

    monkeypatch.setattr(Output, "write", fail)
    with pytest.raises(OSError, match="no room"):
        train(out=tmp_path / "cascade.xml", n_stages=n_stages, n_jobs=2)
