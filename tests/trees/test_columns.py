import copy

import numpy as np
import pytest
import scipy.sparse

from widemargin.trees.columns import map_sorted_columns


def awkward_table(n_rows):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(4, n_rows))
    return np.column_stack(
        [
            normal[0],
            1.7e9 + normal[1] * 1e-5,
            rng.choice([0.3, 0.1 + 0.2, -1e300, 1e300], n_rows),  # Equal in all but the last bit.
            rng.choice([-np.inf, np.inf, np.nan, -0.0, 0.0, 5e-324], n_rows),
            normal[2] * (normal[3] > 1),
            np.full(n_rows, np.nan),
            np.ones(n_rows),
        ]
    )


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 50, 40_000])
def test_columns_come_sorted_without_their_common_value(form, n_rows):
    X = awkward_table(n_rows)
    rows = np.flatnonzero(np.arange(n_rows) % 7 != 3).astype(np.int32)
    seen = 0
    for block in map_sorted_columns(copy.deepcopy, form(X), rows, 2):
        assert block.first == seen
        for index, common in enumerate(block.common):
            column, entries = X[rows, seen], slice(*block.starts[index : index + 2])
            np.testing.assert_array_equal(block.values[entries], np.sort(column[column != common]))
            np.testing.assert_array_equal(column[block.rows[entries]], block.values[entries])
            np.testing.assert_array_equal(np.sort(block.rows[entries]), np.flatnonzero(column != common))
            seen += 1
    assert seen == X.shape[1]


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_values_alone_are_sorted_alike_and_leave_the_table_as_it_was(form):
    X, rows = awkward_table(9000), np.arange(9000, dtype=np.int32)
    table = form(X)
    alone, followed = (map_sorted_columns(copy.deepcopy, table, rows, 2, with_rows) for with_rows in (False, True))
    for ours, theirs in zip(alone, followed, strict=True):
        np.testing.assert_array_equal(ours.starts, theirs.starts)
        np.testing.assert_array_equal(ours.values, theirs.values)
    np.testing.assert_array_equal(table if form is np.array else table.toarray(), X)
