"""train-detector and evaluate."""

import json

import pytest
import toy_scenes

QUICK = "--window 12x12 --n-positives 300 --n-negatives 300 --n-stages 10 --jobs 1"


def write_set(folder, scenes):
    paths = toy_scenes.save_all(folder, [picture for picture, _ in scenes])
    rows = [",".join(map(str, [path.name, *boxes[0]])) for path, (_, boxes) in zip(paths, scenes, strict=True)]
    (folder / "boxes.csv").write_text("\n".join(["image,x,y,w,h", *rows]))


@pytest.fixture
def run(tmp_path, monkeypatch, run_command):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "train", toy_scenes.scenes(40))
    write_set(tmp_path / "test", toy_scenes.scenes(10, seed=5))
    toy_scenes.save_all(tmp_path / "empty", toy_scenes.backgrounds(3))
    return lambda line: run_command(*line.split())


def test_train_then_evaluate(run):
    trained = run(f"train-detector train/boxes.csv {QUICK}")
    assert (trained.status, trained.out) == (0, "cascade.xml\n")
    assert "Stage  1:" in trained.err and "Stopped after stage" in trained.err
    figures = json.loads(run("evaluate test/boxes.csv --detector cascade.xml --backgrounds empty --json").out)
    assert (figures["images"], figures["objects"]) == (13, 10) and figures["recall"] >= 0.9
    assert f"found              {figures['found']}\n" in run("evaluate test/boxes.csv --detector cascade.xml").out


def test_reports(run, tmp_path):
    pytest.importorskip("matplotlib")
    pytest.importorskip("jinja2")
    assert run(f"train-detector train/boxes.csv {QUICK} --n-stages 2 --report training.html").status == 0
    assert run("evaluate test/boxes.csv --detector cascade.xml --report test.html").status == 0
    assert "hit rate" in (tmp_path / "training.html").read_text()
    assert "average precision" in (tmp_path / "test.html").read_text()


def test_unreadable_picture_is_named_with_its_line(run, tmp_path):
    (tmp_path / "train/picture 002.png").write_text("not a picture")
    result = run(f"train-detector train/boxes.csv {QUICK}")
    assert result.status == 1 and "boxes.csv, line 4" in result.err and "picture 002.png" in result.err
