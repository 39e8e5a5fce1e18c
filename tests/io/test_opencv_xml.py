import gzip
import re

import numpy as np
import pytest
from cascade_samples import random_cascade, random_picture

from widemargin.cascade.scan import Scanner
from widemargin.io import opencv_xml
from widemargin.io.opencv_storage import Storage
from widemargin.io.opencv_xml import parse_cascade, read_cascade, write_cascade

PICTURE = random_picture(np.random.default_rng(3), 60, 40)
TEXT = """<?xml version="1.0"?>
<opencv_storage>
<cascade><stageType>BOOST</stageType><featureType>HAAR</featureType><height>8</height><width>10</width>
<featureParams><maxCatCount>0</maxCatCount></featureParams>
<stages><_><stageThreshold>-0.5</stageThreshold><weakClassifiers>
<_><internalNodes>1 0 0 0.25 -1 -2 1 -0.125</internalNodes><leafValues>1. -1. 0.5</leafValues></_>
</weakClassifiers></_></stages>
<features>
<_><rects><_>0 0 10 8 -1.</_><_>5 0 5 8 2.</_></rects></_>
<_><rects><_>4 0 4 2 -1.</_><_>4 0 2 2 2.</_></rects><tilted>1</tilted></_>
</features></cascade>
</opencv_storage>
"""


def arrays(cascade):
    state = cascade.to_state()
    return {name: np.asarray(value).tolist() for name, value in (state.pop("features") | state).items()}


def test_a_small_file_by_hand():
    cascade = parse_cascade(TEXT.encode())
    ((tree,), threshold), pool = cascade.stages()[0], cascade.features
    assert (cascade.window, threshold) == ((10, 8), -0.5)
    assert [part.tolist() for part in tree] == [[0, 1], [[1, 0], [-1, -2]], [0.25, -0.125], [1, -1, 0.5]]
    assert pool.rectangles(1) == [(4, 0, 4, 2, -1, True), (4, 0, 2, 2, 2, True)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", ""),
        ("<?xml", "\ufeff\n<!-- \u00e9 --><?xml"),
        ('<?xml version="1.0"?>', ""),
        ("0.25 ", "0.25 <!-- a -- b <_> --> "),
        (">HAAR<", '> "haar" <'),
        ("cascade>", "my_model>"),
        ("<cascade>", "<cascade type_id='opencv-cascade-classifier'><note/><extra>1.2.3</extra>"),
        ("featureParams", "featuhreParams"),
        ("<height>8</height><width>10", "<height>010</height><width>0xA"),
        ("<height>8", "<height>8."),
        *[("0.25", spelling) for spelling in (".25", "+0.25", "25e-2", "2.5e-001", "2.5E-1", "0.25" + "0" * 60)],
    ],
)
def test_other_spellings_give_the_same_cascade(old, new):
    assert arrays(parse_cascade(TEXT.replace(old, new).encode())) == arrays(parse_cascade(TEXT.encode()))


def test_numbers_round_to_float32_as_python_rounds_them():
    rng = np.random.default_rng(0)
    singles = (rng.normal(size=3000) * 10.0 ** rng.integers(-42, 30, 3000)).astype(np.float32)
    midpoints = (singles.astype(float) + np.nextafter(singles, np.float32(np.inf))) / 2
    numbers = np.concatenate([singles, midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf)]).tolist()
    words = [form % number for form in ("%r", "%.16e", "%.25e", "%.12f") for number in numbers]
    values, _ = Storage(f"<a>{' '.join(words)}</a>".encode()).lists(np.array([1]))
    assert np.array_equal(values.astype(np.float32), np.array([float(word) for word in words], np.float32))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (TEXT, "", "it is empty"),
        (TEXT, "<!DOCTYPE html><html>", "web page"),
        (TEXT, "x,y\n1,2", "no <opencv_storage>"),
        (TEXT, "<opencv_storage><cascade></cascade></opencv_storage>", "no stages"),
        (TEXT, TEXT[:400], "cut short"),
        (TEXT, "<opencv_storage>" + "<a>" * 100_000, "nested more than 32"),
        ("<opencv_storage>", '<!DOCTYPE a [<!ENTITY b "&b;&b;">]><opencv_storage>', "line 2: DOCTYPE"),
        ("</rects><tilted>", "</rect><tilted>", "line 10: this closing tag"),
        ("HAAR", "HOG", "'HOG'"),
        ("<height>8", "<height>100000", "3 to 512"),
        ("<height>8</height>", "", "no <height>"),
        ("0.25", "0,25", "line 6: expected a number, found '0,25'"),
        ("0.25", ".Nan", "expected a number"),
        ("0.25", "nan", "node thresholds"),
        ("1. -1. 0.5", "1. -1.", "line 6: a tree of n nodes"),
        ("-1 -2 1", "1 -2 1", "node 1 links backwards"),
        ("-1 -2 1", "2 -2 1", "node 1 links to a missing"),
        ("-1 -2 1", "-1 -3 1", "node 1 links to a missing"),
        ("-1 -2 1", "-1 -2 2", "node 1 uses a feature"),
        ("-1 -2 1", "-1 -2 0.5", "not a 32-bit integer"),
        ("5 0 5 8", "6 0 5 8", "feature 0 has a rectangle outside the 10x8"),
        ("5 0 5 8", "5 0 -1 8", "feature 0 has a rectangle outside"),
        ("4 0 4 2", "1 0 4 2", "feature 1 has a rectangle outside"),
        ("4 0 4 2", "4 3 4 2", "feature 1 has a rectangle outside"),
        ("5 0 5 8 2.", "5 0 5 8", "line 9: expected 5 numbers"),
        ("<_>5 0 5 8 2.</_>", "<_>5 0 5 8 2.</_>" * 3, "1 to 3 rectangles"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_file_and_cause(old, new, cause, tmp_path):
    (tmp_path / "bad.xml").write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=rf"bad\.xml.*{cause}"):
        read_cascade(tmp_path / "bad.xml")


def test_compressed_files_are_bounded(tmp_path, monkeypatch):
    path = tmp_path / "a.xml.gz"
    path.write_bytes(gzip.compress(TEXT.encode())[:-20])
    with pytest.raises(ValueError, match="not a usable cascade"):
        read_cascade(path)
    monkeypatch.setattr(opencv_xml, "MAX_FILE_BYTES", 1 << 20)
    path.write_bytes(gzip.compress(b" " * (2 << 20)))
    with pytest.raises(ValueError, match="limit of 1 MiB"):
        read_cascade(path)


@pytest.mark.parametrize(("name", "cause"), [("abhi_cars/cas2", "HOG"), ("frc900_bins/cascade_empty", "no stages")])
def test_users_unusable_files(shared_data, name, cause):
    with pytest.raises(ValueError, match=cause):
        read_cascade(shared_data / f"vision/user_files/{name}.xml")


def test_written_text_cannot_become_markup(tmp_path):
    with pytest.raises(ValueError, match="single words"):
        write_cascade(parse_cascade(TEXT.encode()), tmp_path / "a.xml", {"boostType": "</stageParams>"})


@pytest.mark.parametrize(("kind", "old_format"), [("haar", False), ("haar", True), ("lbp", False)])
def test_round_trip_and_fuzzing(kind, old_format, tmp_path):
    rng = np.random.default_rng(0)
    cascade = random_cascade(rng, PICTURE, (12, 9), kind, 3, 2)
    write_cascade(cascade, tmp_path / "a.xml", old_format=old_format)
    hits, expected = (Scanner(each).scan(PICTURE) for each in (read_cascade(tmp_path / "a.xml"), cascade))
    assert len(hits.scores) and np.array_equal(hits.scores, expected.scores)

    pieces = re.findall(rb"<[^>]*>|[^<\s]+|\s+", (tmp_path / "a.xml").read_bytes())
    odd = b"-1 0 1 2 3 11 -7 512 2147483647 -2147483648 4294967296 1e38 1e999 .Inf nan 08 0x < > <!-- <_> </_> <_/> \0"
    n_loaded = 0
    for _ in range(500):
        mutant = list(pieces)
        for at in rng.integers(len(pieces), size=rng.integers(1, 3)):
            choices = [b"", pieces[rng.integers(len(pieces))], rng.bytes(2), *[rng.choice(odd.split()) + b" "] * 4]
            mutant[at] = choices[rng.integers(len(choices))]
        text = b"".join(mutant)
        try:
            loaded = parse_cascade(text[: rng.integers(len(text))] if rng.random() < 0.1 else text)
        except ValueError:
            continue
        Scanner(loaded).scan(PICTURE)
        n_loaded += 1
    assert 20 < n_loaded < 480
