import base64
import csv
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import toy_scenes

pytest.importorskip("matplotlib").use("agg")
pytest.importorskip("jinja2")

TARGET = "<script>document.title='run'</script>"
LABELS = ["<b>é</b> & 猫", "$x^$ \"'"]


class Page(HTMLParser):
    """A page's tags, its text, and the text within each of its figures by title."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.figures = set(), "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            kind, content = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.figures[attributes["alt"]] = " ".join(ElementTree.fromstring(base64.b64decode(content)).itertext())

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = np.random.default_rng(0).normal(size=(100, 2))
    with open("a&b.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["<i>x", "$y$", TARGET], *([x, y, LABELS[int(x * y > 0)]] for x, y in points)])

    def report(*arguments):
        result = run_command(*arguments, "--report", "report.html")
        assert result.status == 0, result.err
        return Page(Path("report.html").read_text(encoding="utf-8"))

    return report


def test_an_svm_s_page_keeps_the_user_s_text_as_text(report):
    page = report("fit", "a&b.csv", "--tune")
    assert not page.tags & {"script", "b", "i"}
    assert all(text in page.text for text in [TARGET, "a&b.csv", "<i>x", LABELS[0]])
    assert set(page.figures) >= {"ROC", "Precision and recall", "Calibration", "The search for C and gamma"}
    for title in ["Confusion matrix", "Boundary and margins"]:
        assert all(label in page.figures[title] for label in LABELS)
    assert "$y$" in page.figures["Importance of each column"]


@pytest.mark.parametrize(
    ("arguments", "titles"),
    [
        ("a&b.csv --model adaboost --holdout 0", {"Learning curves", "Round by round", "Importance of each feature"}),
        (
            "sample:diabetes --model gbdt",
            {"Learning curves", "True against predicted values", "Importance of each column"},
        ),
        ("sample:breast_cancer --model linear", {"Confusion matrix", "Margins", "Importance of each column"}),
    ],
)
def test_each_kind_of_model_gets_its_own_figures(report, arguments, titles):
    assert set(report("fit", *arguments.split()).figures) == titles


def test_the_pages_of_a_detector(report):
    scenes = toy_scenes.scenes(30)
    paths = toy_scenes.save_all(Path("$a$ & b"), [picture for picture, _ in scenes])
    with open("boxes.csv", "w", newline="") as file:
        rows = [[path, *boxes[0]] for path, (_, boxes) in zip(paths, scenes, strict=True)]
        csv.writer(file).writerows([["image", "x", "y", "width", "height"], *rows])
    quick = ["--window", "12x12", "--n-positives", "200", "--n-negatives", "200", "--n-stages", "2"]
    page = report("train-detector", "boxes.csv", "--out", "toy.xml", *quick)
    assert set(page.figures) == {"Windows that survive each stage", "The first features"}
    assert "stage 2" in page.figures["The first features"]
    page = report("evaluate", "boxes.csv", "--detector", "toy.xml", "--overlap", "0.9")
    assert set(page.figures) == {"Detections against false alarms", "The worst misses", "The worst false alarms"}
    assert "picture 0" in page.figures["The worst misses"]


def test_a_browser_draws_every_figure_and_runs_nothing(report, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    n_figures = len(report("fit", "a&b.csv", "--model", "linear").figures)
    # A second page may look into the first, since both are local files.
    Path("probe.html").write_text(
        '<iframe src="report.html" onload="const page = this.contentDocument; document.body.textContent = '
        '`drawn ${[...page.images].filter(image => image.naturalWidth > 300).length}: ${page.title}`"></iframe>'
    )
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "allow-file-access-from-files", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags), "--dump-dom", (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    assert Page(shown).text.strip() == f"drawn {n_figures}: Classification of {TARGET}"
