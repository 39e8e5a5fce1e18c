import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

matplotlib = pytest.importorskip("matplotlib")

ROOT = Path(__file__).parents[1]
EXPECTED = {
    "margins_and_kernels": r"C = 0.1: margin width 2\.\d+.*\n.*C = 100: margin width 1\.",
    "adaboost_step_by_step": r"test accuracy 0\.9",
    "haar_features": r"test accuracy (0\.9|1\.0)",
    "own_detector": r"found (5[5-9]|60) of 60 signs, with \d false",
}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_prints_its_result_and_draws_the_picture_in_the_docs(script, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")["pyplot"].close("all")
    assert re.search(EXPECTED[script.stem], capsys.readouterr().out)
    with Image.open(f"{script.stem}.png") as drawn, Image.open(ROOT / "docs/pictures" / f"{script.stem}.png") as shown:
        assert drawn.size == shown.size
