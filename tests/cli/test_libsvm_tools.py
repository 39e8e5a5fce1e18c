import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification

from widemargin.io.libsvm_model import read_libsvm_model

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


def write(name, X, y):
    lines = (
        " ".join([f"{b:g}", *(f"{j}:{v:.6g}" for j, v in enumerate(a, 1) if v)]) for a, b in zip(X, y, strict=True)
    )
    Path(name).write_text("\n".join(lines) + "\n")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_classification(240, 6, n_informative=4, n_classes=4, random_state=0)
    X[np.abs(X) < 0.3] = 0
    X[:120, 5] = 0  # a feature that only the test rows have
    for name, labels in {"two": 2 * (y % 2) - 1, "four": np.array([7, -2, 30, 0])[y], "real": X[:, 0] + y / 3}.items():
        write(name, X[:120], labels[:120])
        write(f"{name}.t", X[120:], labels[120:])


@pytest.fixture
def ours(run_command):
    def run(line):
        result = run_command(*line.split())
        assert result.status == 0, result.err
        return result.out

    return run


def theirs(line):
    return subprocess.run(line.split(), capture_output=True, text=True, check=True).stdout


def table(name):
    return np.loadtxt(name, comments="labels")


@needs_libsvm
@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("two", ""),
        ("two", "-t 0 -w1 3 -w-1 0.5"),
        ("two", "-s 1 -n 0.4 -b 1"),
        ("four", "-c 4 -g 0.3 -b 1 -h 0 -m 10"),
        ("four", "-t 1 -d 2 -r 1 -w30 2"),
        ("four", "-s 1 -b 1"),
        ("two", "-t 3 -g 0.01 -r -0.5"),
        ("two", "-s 2 -n 0.2"),
        ("real", "-s 3 -p 0.2 -c 3 -b 1"),
        ("real", "-s 4 -n 0.3 -t 1"),
    ],
)
def test_each_side_predicts_the_same_from_either_model(ours, data, flags):
    ours(f"svm-train -e 1e-7 {flags} {data} ours")
    theirs(f"svm-train -e 1e-7 {flags} {data} theirs")
    for model in ("ours", "theirs"):
        for b in range(1 + ("-b 1" in flags)):
            report = ours(f"svm-predict -b {b} {data}.t {model} a")
            assert report in theirs(f"svm-predict -b {b} {data}.t {model} b")
            np.testing.assert_allclose(table("a"), table("b"), rtol=2e-5, atol=1e-12)
            if data != "real":
                assert Path("a").read_text().splitlines()[0] == Path("b").read_text().splitlines()[0]

    rows = np.random.default_rng(0).normal(size=(50, 6))
    first, second = read_libsvm_model("ours"), read_libsvm_model("theirs")
    np.testing.assert_array_equal(first.label, second.label)
    np.testing.assert_allclose(first.decision_function(rows), second.decision_function(rows), atol=2e-3)
    assert (
        np.median(first.probA / second.probA) == pytest.approx(1, abs=0.3) if "-b 1" in flags else not len(first.probA)
    )


@needs_libsvm
def test_precomputed_kernels(ours):
    X, y = make_classification(90, 5, n_informative=3, n_classes=3, random_state=0)
    serials = np.random.default_rng(0).permutation(60)
    for name, rows in {"kernel": serials[:50], "kernel.t": range(60, 90)}.items():
        pairs = [" ".join(f"{j}:{v:.17g}" for j, v in enumerate([i + 1, *(X[:60] @ X[i])])) for i in rows]
        Path(name).write_text("".join(f"{y[i]} {text}\n" for i, text in zip(rows, pairs, strict=True)))
    ours("svm-train -t 4 kernel ours")
    theirs("svm-train -t 4 kernel theirs")
    reports = {run(f"svm-predict kernel.t {model} out") for run in (ours, theirs) for model in ("ours", "theirs")}
    assert len(reports) == 1


def test_the_practical_guide(ours, shared_data):
    for suffix in ("", ".t"):
        shutil.copy(shared_data / "tabular" / f"svmguide1{suffix}", f"raw{suffix}")
    Path("scaled").write_text(ours("svm-scale -l -1 -u 1 -s range raw"))
    Path("scaled.t").write_text(ours("svm-scale -r range raw.t"))

    def accuracy(arguments, run=ours):
        run(f"svm-train {arguments} model")
        return re.search(r"= (\S+)%", ours(f"svm-predict {arguments.split()[-1]}.t model out"))[1]

    assert accuracy("raw") == "66.925"
    assert accuracy("-c 2 -g 2 scaled") == "96.875"
    # The guide has 96.15. One row's value is -0.0002 at the optimum, so the default tolerance leaves its sign open.
    assert accuracy("scaled") in ("96.15", "96.125")
    assert accuracy("-e 1e-7 scaled") == "96.125"
    if shutil.which("svm-train"):
        assert (accuracy("scaled", theirs), accuracy("-e 1e-7 scaled", theirs)) == ("96.15", "96.125")


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3.5 -u 1e7 -y -1 1", f"-l 0 -u {2**-17}"])
def test_scaling_gives_the_same_bytes(ours, flags):
    assert ours(f"svm-scale {flags} -s ours real") == theirs(f"svm-scale {flags} -s theirs real")
    assert Path("ours").read_text() == Path("theirs").read_text()
    assert ours("svm-scale -r theirs real.t") == theirs("svm-scale -r ours real.t")


def test_scaling_a_small_file(run_command):
    Path("data").write_text("1 0:4 2:5 2000000000:2\n2.5 2:5 7:-1\n")
    assert run_command("svm-scale", "-l", "0", "-s", "range", "data").out == "1 0:1 7:1 2000000000:1 \n2.5 \n"
    result = run_command("svm-scale", "-r", "range", "two")
    assert "5 features of two are not in range" in result.err


@needs_libsvm
@pytest.mark.parametrize("arguments", ["four", "-s 3 real", "-s 2 two"])
def test_leave_one_out_is_libsvms(ours, arguments):
    *flags, name = arguments.split()
    Path("few").write_text("".join(Path(name).read_text().splitlines(keepends=True)[:30]))
    line = f"svm-train -q -e 1e-8 -v 30 {' '.join(flags)} few"
    (words, numbers), (their_words, their_numbers) = (
        (re.sub(r"[\d.]+", "", text), [float(word) for word in re.findall(r"[\d.]+", text)])
        for text in (ours(line), theirs(line))
    )
    assert words == their_words
    assert numbers == pytest.approx(their_numbers, rel=1e-3)
    assert not Path("few.model").exists()


def test_fractional_labels_huge_indices_and_untidy_lines(ours, run_command):
    Path("data").write_bytes(
        b"# title\r\n0.25 1:1\r\n0.75 2000000000:1 # note\r\n0.25 1:2\r\n0.75 2000000000:2\r\n\r\n"
    )
    assert "LIBSVM itself cannot read" in run_command("svm-train", "-g", "1", "data").err
    assert "100%" in ours("svm-predict data data.model out")
    assert Path("out").read_text() == "0.25\n0.75\n0.25\n0.75\n"


@pytest.mark.parametrize("trainer", ["ours", pytest.param("theirs", marks=needs_libsvm)])
def test_a_single_class(ours, trainer):
    Path("data").write_text("3 1:1\n3 1:2\n")
    (ours if trainer == "ours" else theirs)("svm-train data")
    assert "100%" in ours("svm-predict data data.model out")


def test_one_class_probabilities_rise_in_tenths(ours):
    ours("svm-train -s 2 -b 1 two")
    ours("svm-predict -b 1 two two.model out")
    labels, inside, outside = table("out").T
    np.testing.assert_allclose(inside + outside, 1)
    assert set(inside) == {0.001, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.999}
    assert inside[labels < 0].max() <= 0.5 <= inside[labels > 0].min()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("svm-train bad", "bad, line 2: the value in '2:?'"),
        ("svm-scale bad", "bad, line 2"),
        ("svm-predict bad model kept", "bad, line 2"),
        ("svm-train missing", "missing"),
        ("svm-train -c 0 two", "-c must be"),
        ("svm-train -s 5 two", "-s must be"),
        ("svm-train -x 1 two", "unknown option -x"),
        ("svm-train two -c", "-c needs a value"),
        ("svm-train -wa 1 two", "label"),
        ("svm-train -t 4 two", "0:SERIAL"),
        ("svm-train -s 1 -n 1 four", "infeasible"),
        ("svm-train two two", "also uses it"),
        ("svm-train two nowhere/model", "does not exist"),
        ("svm-predict two model", "usage"),
        ("svm-predict two two kept", "two, line 1"),
        ("svm-predict -b 1 two model kept", "no probabilities"),
        ("svm-scale -l 1 -u 0 two", "below"),
        ("svm-scale -s a -r b two", "together"),
        ("svm-scale -r model two", "model, line 1"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(ours, run_command, line, message):
    Path("bad").write_text("1 1:1\n-1 1:1 2:? 3:1\n")
    Path("kept").write_text("earlier")
    ours("svm-train two model")
    result = run_command(*line.split())
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert Path("kept").read_text() == "earlier"


def test_predicting_and_scaling_do_not_import_scikit_learn(ours):
    ours("svm-train two model")
    script = "import sys; sys.modules['sklearn'] = None; from widemargin.cli.main import main; main()"
    for line in ("svm-predict two model out", "svm-scale two"):
        assert subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True).returncode == 0
