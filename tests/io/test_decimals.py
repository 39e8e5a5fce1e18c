import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from widemargin.io.decimals import HAS_COMMA, HAS_POINT, SURE_COMMA, SURE_POINT
from widemargin.io.libsvm_data import read_libsvm
from widemargin.io.libsvm_writer import ALL_DIGITS, format_rows
from widemargin.io.tables.cells import is_missing, read_number
from widemargin.io.tables.column import Column


def plain(texts):
    return Column.of(pa.array(texts, pa.large_string())).plain


@pytest.mark.parametrize("form", ["%r", "%.4f", "%.15g", "%.18e"])
def test_values_are_python_s_to_the_last_bit(form):
    random = np.random.default_rng(0)
    sizes = 10.0 ** random.integers(-100, 14, 20_000)
    texts = [form % value for value in (random.normal(size=len(sizes)) * sizes).tolist()]
    values = plain(texts).values
    settled = np.isfinite(values)
    assert settled.mean() > 0.999
    assert values[settled].tobytes() == np.array(list(map(float, texts)))[settled].tobytes()


def test_ties_and_extremes_are_right_or_left_to_python(tmp_path):
    near_ties = [f"{2**53 + 1}", *(f"{((2**53 + 1) << 9) + step}" for step in (-1, 0, 1)), f"{2**52}.5", f"{2**52}.501"]
    texts = [
        *near_ties,
        "1e23",
        "9" * 19,
        "9" * 20,
        "18446744073709551617",
        "0." + "0" * 30 + "12",
        "4.9e-324",
        "1e308",
    ]
    expected = list(map(float, texts))
    assert all(value in (right, np.inf) for value, right in zip(plain(texts).values, expected, strict=True))
    (tmp_path / "rows").write_text("".join(f"-{text} 1:{text} 2:1\n" for text in texts))
    X, y = read_libsvm(tmp_path / "rows")
    assert X.toarray()[:, 1].tolist() == (-y).tolist() == expected


def test_the_compiled_reading_agrees_with_the_careful_one():
    random = np.random.default_rng(0)
    pieces = ["0", "1", "23", "456", ".", ",", "-", "+", "e", "E2", " ", "NA", "%"]
    for text in {"".join(random.choice(pieces, random.integers(6))) for _ in range(4000)}:
        ((value,), bits), readings = plain([text]), read_number(text)
        if np.isnan(value):
            assert is_missing(text), text
        elif np.isfinite(value):
            own = int(bool(bits & HAS_COMMA))
            assert readings[own] == value, text
            assert (readings[1 - own] is None) == bool(bits & (SURE_POINT | SURE_COMMA)), text
            assert bits & (HAS_POINT | HAS_COMMA) or readings[0] == readings[1], text


def test_written_values_are_c_s_or_come_back_whole():
    random = np.random.default_rng(0)
    sizes = np.concatenate([10.0 ** random.integers(-8, 20, 5000), 10.0 ** random.integers(-300, 300, 500)])
    short = [float(f"{value:.7g}") for value in random.normal(size=5000)]
    tens = 10.0 ** np.arange(-25, 25)
    edges = [*tens, *np.nextafter(tens, 0), *np.nextafter(tens, np.inf), *(tens * 0.9999996), 5e-324, 0.1234375]
    values = np.concatenate([short, random.normal(size=len(sizes)) * sizes, edges])

    def written(n_digits):
        line = bytes(format_rows(sparse.csr_array(values[None]), np.ones(1), n_digits)).decode()
        return [pair.partition(":")[2] for pair in line.split()[1:]]

    assert written(6) == [f"{value:g}" for value in values]
    assert list(map(float, written(ALL_DIGITS))) == values.tolist()
    assert written(ALL_DIGITS)[: len(short)] == list(map(repr, short))
