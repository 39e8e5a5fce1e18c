import bz2
import gzip
import lzma

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from widemargin.io import libsvm_data
from widemargin.io.libsvm_data import iter_libsvm, read_libsvm, select_columns, used_columns

CLEAN = b"1 1:0.5 3:-2\n-1.5 2:1e3\n+2\n"
ROWS = [[0, 0.5, 0, -2], [0, 0, 1000, 0], [0, 0, 0, 0]]


def read(tmp_path, text, name="data"):
    (tmp_path / name).write_bytes(text)
    return read_libsvm(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN[:-1],
        CLEAN + b"\n \n",
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b" ", b" \t "),
        b"\xef\xbb\xbf" + CLEAN,
        "# café 1:2\n\n".encode() + CLEAN.replace(b"\n", b"# note: 9:9\n"),
        b"1. qid:7 1:.5 3:-2.\n-15E-1 2:+1E+3\n2\n",
    ],
)
def test_spellings_of_one_file_agree(tmp_path, text):
    X, y = read(tmp_path, text)
    assert X.toarray().tolist() == ROWS
    assert y.tolist() == [1, -1.5, 2]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_files(tmp_path, suffix, module):
    packed = module.compress(CLEAN)
    assert read(tmp_path, packed, "data" + suffix).X.toarray().tolist() == ROWS
    for damaged in (packed[:-9], CLEAN):
        with pytest.raises(ValueError, match=r"data\..* cannot be read"):
            read(tmp_path, damaged, "data" + suffix)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 1:nan", "'1:nan' is not a finite"),
        (b"1 1:inf", "not a finite"),
        (b"1 1:1 2:? 3:1", r"'2:\?' is not a finite"),
        (b"1 1:", "not a finite"),
        (b"1 1:1e", "not a finite"),
        (b"1 1:1,5", "not a finite"),
        (b"1 1:1e999", "too large"),
        (b"1e999 1:1", "too large"),
        (b"nan 1:1", "label"),
        (b"1:1 2:1", "label"),
        (b"1,2 1:1", "label"),
        (b"1 0.5 0.7", "index:value"),
        (b"1 -1:2", "index:value"),
        (b"1 qid:", "index:value"),
        (b"1 2:1 2:1", "ascend"),
        (b"1 99999999999999999999999999:1", "limit"),
    ],
)
def test_malformed_lines_are_named(tmp_path, line, cause):
    (tmp_path / "data").write_bytes(CLEAN + b"\n" + line + b"\n" + CLEAN)
    for chunk_bytes in (1, 1000):
        with pytest.raises(ValueError, match=f"data, line 5: .*{cause}"):
            list(iter_libsvm(tmp_path / "data", chunk_bytes))


def test_empty_file_and_long_line(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="has no rows"):
        read(tmp_path, b"# nothing\n")
    monkeypatch.setattr(libsvm_data, "MAX_LINE_BYTES", 100)
    with pytest.raises(ValueError, match="line 4: the line is longer"):
        read(tmp_path, CLEAN + b"1" * 200)


def test_numbers_round_as_python_rounds_them(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-30, 30, 3000)
    words = [f"{value:.{rng.integers(22)}{rng.choice(list('efg'))}}" for value in values]
    words += ["9007199254740993", "4.9e-324", "1e-999", "0." + "0" * 400 + "1e401"]
    X, y = read(tmp_path, "".join(f"{word} 0:{word}\n" for word in words).encode())
    assert y.tolist() == X.data.tolist() == [float(word) for word in words]


def test_chunks_join_into_the_file(tmp_path):
    whole = read(tmp_path, CLEAN * 50)
    chunks = list(iter_libsvm(tmp_path / "data", chunk_bytes=10))
    joined = libsvm_data.concatenate(chunks)
    assert len(chunks) > 50
    np.testing.assert_array_equal(joined.X.toarray(), whole.X.toarray())
    np.testing.assert_array_equal(joined.y, whole.y)


def test_a_huge_index_costs_nothing(tmp_path):
    X, _ = read(tmp_path, b"1 5:1 2000000000:2\n2 7:3\n")
    assert used_columns(X).tolist() == [5, 7, 2000000000]
    assert select_columns(X, np.array([5, 6, 2000000000])).toarray().tolist() == [[1, 0, 2], [0, 0, 0]]


@pytest.mark.parametrize("density", [0.01, 0.5])
def test_select_columns_is_indexing(density):
    X = sparse.random_array((20, 30), density=density, format="csr", rng=0)
    padded = np.pad(X.toarray(), [(0, 0), (0, 10)])
    for columns in (np.arange(0, 40, 3), used_columns(X), np.arange(0)):
        np.testing.assert_array_equal(select_columns(X, columns).toarray(), padded[:, columns])


@pytest.mark.parametrize("name", ["heart_scale", "abalone.bz2", "adult.t.bz2"])
def test_real_files_match_scikit_learn(shared_data, name):
    path = shared_data / "tabular" / name
    X, y = read_libsvm(path)
    expected_X, expected_y = load_svmlight_file(str(path), zero_based=True)
    assert (expected_X != X).nnz == 0
    np.testing.assert_array_equal(y, expected_y)


def test_mutated_files_are_read_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    n_read = 0
    for _ in range(1500):
        text = np.frombuffer(CLEAN, np.uint8).copy()
        text[rng.integers(len(text), size=2)] = rng.choice(list(b"0189 \n:.-+e#q\0\xff"), 2)
        try:
            X, y = read(tmp_path, text.tobytes())
        except ValueError:
            continue
        rows = [words for line in text.tobytes().split(b"\n") if (words := line.partition(b"#")[0].split())]
        assert y.tolist() == [float(words[0]) for words in rows]
        assert X.data.tolist() == [float(word.split(b":")[1]) for words in rows for word in words[1:]]
        n_read += 1
    assert n_read > 50


def test_lines_may_end_in_a_carriage_return_alone(tmp_path):
    (tmp_path / "data").write_bytes(b"1 1:2 # first\r-1 2:3\r")
    X, y = read_libsvm(tmp_path / "data")
    assert (X.toarray().tolist(), y.tolist()) == ([[0, 2, 0], [0, 0, 3]], [1, -1])
