import numpy as np
import pytest
from scipy import sparse

from widemargin.io.libsvm_data import LibsvmData
from widemargin.io.libsvm_range import Interval, Ranges, read_ranges
from widemargin.io.libsvm_writer import format_rows

RANGES = "y\n0 1\n5 9\nx\n-1 1\n1 0 4\n3 -2 2\n"


def test_values_are_spelt_as_printf_spells_them():
    rng = np.random.default_rng(0)
    edges = [1, 0.1, 1e5, 1e6, 999999.5, 999999.4, 1e-4, 9.999995e-5, 1 / 128, 1234565, 5e-324, 1.7e308, 100, 1e22]
    spread = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 30, 20_000)
    values = np.concatenate([edges, spread, rng.integers(1, 10**7, 20_000) / 1000])
    labels = rng.permutation(values)
    text = bytes(format_rows(sparse.csr_array(values[:, None]), labels)).decode()
    assert text.splitlines() == [f"{label:.17g} 0:{value:g} " for label, value in zip(labels, values, strict=True)]


def test_blocks_add_up_to_min_max_scaling():
    X = sparse.random_array((3000, 200), density=0.05, format="csr", rng=0)
    data, dense = LibsvmData(X, np.zeros(3000)), X.toarray()
    blocks = [block.X.toarray() for block in Ranges.of(data, Interval(-1, 1)).scaled(data)]
    assert len(blocks) > 1
    np.testing.assert_allclose(np.vstack(blocks), 2 * dense / dense.max(axis=0) - 1, atol=1e-15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("x", "z", "line 4"), ("5 9", "9 5", "line 3"), ("0 4", "0 nan", "line 6"), ("3 -2", "1 -2", "line 7")],
)
def test_damaged_range_files_name_the_line(tmp_path, old, new, message):
    (tmp_path / "range").write_text(RANGES.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_ranges(tmp_path / "range")


def test_mutated_range_files_are_refused_or_ordered(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(500):
        text = np.frombuffer(RANGES.encode(), np.uint8).copy()
        text[rng.integers(len(text))] = rng.choice(list(b"019 \n.-exy#\0\xff"))
        (tmp_path / "range").write_bytes(text.tobytes()[: rng.integers(20, 40)])
        try:
            ranges = read_ranges(tmp_path / "range")
        except ValueError as error:
            assert "range" in str(error)
        else:
            assert (ranges.least < ranges.most).all()
            assert (np.diff(ranges.columns) > 0).all()
