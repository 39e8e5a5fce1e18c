import json

import numpy as np
import pytest
from PIL import Image
from toy_scenes import damaged

from widemargin.io.annotations import background_images, read_annotations
from widemargin.io.annotations.opencv_lists import read_background_list, read_info_list

EXPECTED = {"a b.png": [[10, 20, 30, 40], [50, 0, 20, 10]], "c.png": []}
OBJECT = (
    "<object><name>{}</name><difficult>{}</difficult>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
COCO = {
    "images": [{"id": 7, "file_name": "a b.png"}, {"id": 8, "file_name": "c.png"}],
    "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "bus"}],
    "annotations": [{"image_id": 7, "category_id": 1, "bbox": box} for box in EXPECTED["a b.png"]],
}
FILES = {
    "boxes.csv": "image,x,y,w,h\nimages/a b.png,10,20,30,40\nimages/a b.png,50,0,20,10\nimages/c.png,,,,\n",
    "corners.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a b.png,100,80,car,10,20,40,60\na b.png,100,80,Car,50,0,70,10\nc.png,100,80,car,,,,\n",
    "excel.csv": "\ufeffMy boxes;;;;\r\n\r\nImage;X;Y;Width;Height\r\nimages\\a b.png;10,0;20;30;40\r\n;;;;\r\n"
    "images\\a b.png; 50 ;0;20;10\r\nimages\\c.png;;;;\r\n",
    "coco.json": json.dumps(COCO),
    "info.dat": "# mine\r\nimages/a b.png 2  10 20 30 40\r\n   50 0 20 10\r\n\r\nimages/c.png 0",
    "one-line.txt": '"images/a b.png" 1 10 20 30 40 images/c.png 0 images/a b.png 1 50 0 20 10',
    "voc/a b.xml": "<annotation><filename>old name.png</filename>"
    + OBJECT.format("car", 0, 11, 21, 40, 60)
    + OBJECT.format("car", 0, 51, 1, 70, 10)
    + "</annotation>",
    "voc/other.xml": "<annotation><filename>c.png</filename></annotation>",
    "labels/a b.txt": "0 0.25 0.5 0.3 0.5\n\n0 0.5 0 0.7 0 0.6 0.125\n",
    "labels/classes.txt": "car\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in EXPECTED:
        Image.new("L", (100, 80)).save(tmp_path / "images" / name)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


@pytest.mark.parametrize("name", sorted({name.split("/")[0] for name in FILES}))
def test_every_format_gives_the_same_boxes(folder, name):
    assert {item.image.name: item.boxes.round(6).tolist() for item in read_annotations(folder / name)} == EXPECTED


def test_yolo_boxes_refer_to_the_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (80, 100)).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.txt").write_text("3 0.25 0.5 0.3 0.5")
    np.testing.assert_allclose(read_annotations(tmp_path, label="3")[0].boxes, [[10, 20, 30, 40]])


def test_labels_must_be_chosen_and_crowds_are_ignored(folder):
    extra = [
        {"image_id": 8, "category_id": 2, "bbox": [1, 2, 3, 4]},
        {"image_id": 8, "category_id": 1, "bbox": [5, 6, 7, 8], "iscrowd": 1},
    ]
    path = folder / "coco.json"
    path.write_text(json.dumps(COCO | {"annotations": COCO["annotations"] + extra}))
    with pytest.raises(ValueError, match=r"several labels .'bus', 'car'"):
        read_annotations(path)
    with pytest.raises(ValueError, match="no object labelled 'van'"):
        read_annotations(path, label="van")
    second = read_annotations(path, label="CAR")[1]
    assert (second.boxes.tolist(), second.ignored.tolist()) == ([], [[5, 6, 7, 8]])
    assert read_annotations(path, label=["car", "bus"])[1].boxes.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.dat", "images/c.png 0\n\ngone.png 1 0 0 5 5", r"line 3: cannot find the picture 'gone.png'"),
        ("x.dat", "images/c.png 2 0 0 5 5\nimages/c.png 0", "line 1: 2 boxes need 8 numbers; found fewer"),
        ("x.dat", "images/c.png 1 0 0 5 5 1 1 5 5", "line 1: .* found more"),
        ("x.dat", "images/c.png\nimages/a b.png\n", "line 1: expected a picture's name, then its number"),
        ("x.dat", "images/c.png 1 0 0 0 5", "line 1: a box is 0 wide"),
        ("x.dat", "", "lists no pictures"),
        ("x.csv", "image,x,y,w,h\nc.png,1,2,3,4\nc.png,1,2,,4\n", "line 3: a coordinate is missing"),
        ("x.csv", "image,x,y\nc.png,1,2\n", "no column for width, height"),
        ("x.json", "[]", "not in COCO's format"),
        ("x.json", "[" * 100_000, "not valid JSON"),
        ("x.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "entities"),
        ("labels/c.txt", "0 10 20 30 40", r"c.txt, line 1: expected .* from 0 to 1"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_annotations(folder / name.split("/")[0])


def test_background_lists_work_from_either_folder(folder, monkeypatch):
    (folder / "voc/bg.txt").write_bytes(b"# comment\r\nimages/a b.png\r\n\r\n../images/c.png\r\n")
    monkeypatch.chdir(folder / "images")
    with pytest.raises(ValueError, match=r"bg.txt, line 2: cannot find"):
        background_images(folder / "voc/bg.txt")
    monkeypatch.chdir(folder)
    assert [path.name for path in background_images("voc/bg.txt")] == list(EXPECTED)


def test_a_labelled_picture_is_never_a_bare_background(folder):
    labelled = read_annotations(folder / "boxes.csv")[:1]
    assert [path.name for path in background_images(folder / "images", labelled)] == ["c.png"]


def test_users_lists(shared_data):
    files = shared_data / "vision/user_files"
    for name in ("abhi_cars/cars.info", "magro_faces/info.txt", "stop_sign/info.dat", "sonots/cmu_tests.dat"):
        lines = [line.split() for line in (files / name).read_text().splitlines()]
        read = [
            [entry.name, *(f"{n:g}" for box in entry.boxes for n in box[:4])] for entry in read_info_list(files / name)
        ]
        assert read == [[line[0], *line[2:]] for line in lines]
    counts = [len(read_background_list(files / name / "bg.txt")) for name in ("abhi_cars", "magro_faces", "stop_sign")]
    assert counts == [500, 70, 1158]


@pytest.mark.parametrize("name", ["info.dat", "coco.json", "voc/a b.xml", "labels/a b.txt", "boxes.csv", "bg.txt"])
def test_damaged_files_are_read_or_refused_by_name(folder, name):
    original, rng = FILES.get(name, "images/a b.png\nimages/c.png\n").encode(), np.random.default_rng(0)
    for _ in range(30 if name.endswith("csv") else 200):
        (folder / name).write_bytes(damaged(original, rng))
        try:
            if name == "bg.txt":
                assert all(path.is_file() for path in background_images(folder / name))
            else:
                assert all((item.boxes[:, 2:] > 0).all() for item in read_annotations(folder / name.split("/")[0]))
        except ValueError as error:
            assert name.split("/")[0] in str(error)
