import csv
import io
import json
import os
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cascade_samples import astronaut, stock_path
from PIL import Image

from widemargin.io.video import Frame, read_video, write_video

FACE = [77, 66, 95, 95]


@pytest.fixture
def detect(run_command, tmp_path, monkeypatch):
    """Runs in a folder that has photos/face.png and photos/more/blank.png."""
    monkeypatch.chdir(tmp_path)
    Path("photos/more").mkdir(parents=True)
    portrait().save("photos/face.png", compress_level=0)
    Image.new("L", (50, 40)).save("photos/more/blank.png")
    return partial(run_command, "detect", "--detector", stock_path("haarcascade_frontalface_default"))


def portrait():
    return Image.fromarray(astronaut()[:221, 100:351])


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def is_face(box):
    return np.abs(np.array(box, int) - FACE).max() <= 6


def box_of(row):
    return [row[key] for key in "xywh"]


def test_the_three_formats_agree(detect):
    result = detect("photos", "photos/face.png")
    (row,) = rows(result.out)
    assert result.status == 0 and "Detecting" in result.err
    assert row["image"] == "photos/face.png" and is_face(box_of(row))
    box, score = list(map(int, box_of(row))), float(row["score"])

    face, blank = map(json.loads, detect("photos", "--format", "JSONL").out.splitlines())
    assert face["detections"] == [{"box": box, "score": score, "neighbors": int(row["neighbors"])}]
    assert blank == {"image": "photos/more/blank.png", "width": 50, "height": 40, "detections": []}

    assert detect("photos", "--out", "found.json").out == ""
    coco = json.loads(Path("found.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == [face["image"], blank["image"]]
    assert [(each["image_id"], each["bbox"], each["score"]) for each in coco["annotations"]] == [(1, box, score)]


def test_a_batch_goes_on_past_bad_files(detect):
    Path("photos/cut.png").write_bytes(Path("photos/face.png").read_bytes()[:5000])
    for name in ("empty.jpg", "phone.HEIC", "film.mp4"):
        Path("photos", name).touch()
    result = detect("photos", "absent.jpg")
    assert result.status == 1 and len(rows(result.out)) == 1
    for text in ("cut.png", "empty.jpg", "phone.HEIC", "film.mp4", "absent.jpg", "5 of 7 files failed"):
        assert text in result.err


def test_options_reach_the_detector(detect):
    assert len(rows(detect("photos", "--min-neighbors", 0).out)) > 20
    for option in (("--min-score", 1e6), ("--min-size", "180x180"), ("--max-size", 30)):
        assert rows(detect("photos", *option).out) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["photos", "--scale-factor", "0.9"], "scale_factor"),
        (["photos", "--min-size", "big"], "--min-size"),
        (["photos", "--detector", "photos/face.png"], "not a usable cascade"),
        (["photos", "--blur", "photos"], "would replace"),
        (["photos", "--blur", "out", "--draw", "out"], "different folders"),
        (["photos", "--out", "photos/face.png"], "is an input"),
        (["none"], "no pictures"),
    ],
)
def test_mistakes_stop_before_any_work(detect, arguments, cause):
    Path("none").mkdir()
    before = Path("photos/face.png").read_bytes()
    result = detect(*arguments)
    assert (result.status, result.out) == (1, "") and cause in result.err
    assert Path("photos/face.png").read_bytes() == before


def test_a_name_is_never_a_spreadsheet_formula(detect):
    Path("photos/face.png").rename('=1+1,"a".png')
    assert rows(detect('=1+1,"a".png').out)[0]["image"] == './=1+1,"a".png'


def test_a_name_that_is_not_utf_8(detect):
    Path("photos/face.png").rename(os.fsdecode(b"photos/caf\xe9.png"))
    assert detect("photos", "--out", "found.csv").status == 0
    assert b"photos/caf\xe9.png," in Path("found.csv").read_bytes()


def test_a_cluster_gives_the_same_results(detect):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        result = detect("photos", "--scheduler", cluster.scheduler_address, "--draw", "out")
    assert result.out == detect("photos").out and len(rows(result.out)) == 1
    assert Path("out/face.png").exists()


def test_drawn_copies_keep_their_folders_and_are_not_searched_again(detect):
    for _ in range(2):
        (row,) = rows(detect("photos", "--draw", "photos/drawn").out)
    assert sorted(map(str, Path("photos/drawn").rglob("*.png"))) == [
        "photos/drawn/face.png",
        "photos/drawn/more/blank.png",
    ]
    changed = np.argwhere((np.asarray(Image.open("photos/drawn/face.png")) != np.asarray(portrait())).any(axis=2))
    assert [*changed.min(axis=0)[::-1], *np.ptp(changed, axis=0)[::-1] + 1] == list(map(int, box_of(row)))


@pytest.mark.parametrize("name", ["phone.jpg", "phone.png", "phone.tif", "phone.webp"])
def test_blurred_copies_hide_the_face_and_carry_no_metadata(detect, name):
    exif = Image.Exif()
    exif[274], exif[270] = 6, "SECRET"
    exif.get_ifd(0x8825)[18] = "SECRET"
    portrait().rotate(90, expand=True).save(name, exif=exif, comment=b"SECRET", xmp=b"SECRET", quality=95)
    assert b"SECRET" in Path(name).read_bytes()
    assert is_face(box_of(rows(detect(name, "--blur", "out").out)[0]))
    assert b"SECRET" not in Path("out", name).read_bytes()
    with Image.open(Path("out", name)) as copy:
        assert copy.size == portrait().size and not copy.getexif().get_ifd(0x8825)
        pixels = np.asarray(copy, int)
    assert np.abs(np.diff(pixels[70:160, 80:170], axis=1)).max() < 16
    assert np.abs(pixels - np.asarray(portrait()))[:, :40].mean() < 4


def test_video(detect):
    pytest.importorskip("av")
    with write_video("clip.mov", Fraction(10)) as append:
        for number, seconds in enumerate([0, 0.1, 0.5]):
            append(Frame(np.asarray(portrait()) * np.uint8(number != 1), seconds))
    result = detect("clip.mov", "photos/face.png", "--blur", "out")
    found = rows(result.out)
    assert result.status == 0 and all(is_face(box_of(row)) for row in found)
    assert [(row["frame"], row["seconds"]) for row in found] == [("", ""), ("0", "0.0"), ("2", "0.5")]
    with read_video("out/clip.mov.mp4") as copy:
        frames = list(copy.frames)
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 0.5])
    assert np.abs(np.diff(frames[2].pixels[70:160, 80:170].astype(int), axis=1)).max() < 16


def test_a_video_from_a_turned_phone_is_searched_upright(detect):
    av = pytest.importorskip("av")
    with av.open("phone.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=220, height=250, bit_rate=10**7)
        stream.set_display_rotation(-90)
        pixels = np.ascontiguousarray(np.rot90(np.asarray(portrait())[:220, :250]))
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")), *stream.encode(None)])
    Path("phone.mp4").write_bytes(Path("phone.mp4").read_bytes().replace(b"Lavf", b"L\xe9vf"))  # A Latin-1 tag.
    assert is_face(box_of(rows(detect("phone.mp4").out)[0]))


def test_a_playlist_posing_as_a_video_is_not_followed(detect):
    pytest.importorskip("av")
    with write_video("clip.mp4", Fraction(10)) as append:
        append(Frame(np.asarray(portrait()), 0))
    Path("list.avi").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    result = detect("list.avi")
    assert result.status == 1 and rows(result.out) == [] and "list.avi" in result.err
