import json
from pathlib import Path

import pytest
from cascade_samples import stock_path

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_stock_cascade(run_command):
    facts = json.loads(run_command("inspect", stock_path("haarcascade_eye_tree_eyeglasses"), "--json").out)
    labels = ("window", "stages", "weak classifiers", "most splits in a tree", "features")
    assert [facts[label] for label in labels] == ["20x20", 30, 851, 3, "2553 (577 tilted)"]


@pytest.mark.parametrize(("name", "fact"), [("detector", "5 support vectors"), ("haar_features", "HaarFeatures")])
def test_files_of_ours(run_command, name, fact):
    result = run_command("inspect", FIXTURES / f"{name}.wm")
    assert result.status == 0 and fact in result.out


def test_other_files_are_refused(run_command, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for name in ("table.csv", "absent.wm"):
        result = run_command("inspect", tmp_path / name)
        assert result.status == 1 and name in result.err
