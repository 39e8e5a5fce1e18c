"""The quick way through a frame must give what scikit-learn's own checks give."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from widemargin._estimator.base import Estimator

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize(
    "dtypes",
    [("f8", "f8"), ("f4", "f4"), ("f4", "i1"), ("i8", "u8"), ("f8", "bool"), ("Int64", "f4"), ("category", "f8")],
)
def test_values_and_names_are_scikit_learns(dtypes):
    frame = pd.DataFrame({name: pd.Series([3, 0, 1]).astype(dtype) for name, dtype in zip("ab", dtypes, strict=True)})
    ours, theirs = Estimator(), BaseEstimator()
    X, expected = ours._check_table(frame, reset=True), validate_data(theirs, frame, dtype=[np.float64, np.float32])
    np.testing.assert_array_equal(X, expected, strict=True)
    np.testing.assert_array_equal(ours.feature_names_in_, theirs.feature_names_in_, strict=True)


def test_other_names_are_noticed():
    estimator, frame = Estimator(), pd.DataFrame({"a": [1.0], "b": [2.0]})
    estimator._check_table(frame, reset=True)
    with pytest.raises(ValueError, match="same order"):
        estimator._check_table(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        estimator._check_table(frame.to_numpy())
    estimator._check_table(frame.to_numpy(), reset=True)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        estimator._check_table(frame)
