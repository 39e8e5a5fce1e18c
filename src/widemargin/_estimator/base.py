"""The base of every estimator: its record of the columns, and the part of its saved state that all kinds have."""

from collections.abc import Iterable, Mapping
from functools import cache
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin._estimator.tables import numeric_table, plain_frame_names, require_finite
from widemargin._runtime.csr import MOST_COLUMNS


class Estimator(BaseEstimator):
    """A subclass says whether it is fitted through scikit-learn's ``__sklearn_is_fitted__``."""

    n_features_in_: int

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Reading the constructor's signature would be a tenth of a small fit.
        return list(super()._get_param_names())

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = signature(cls.__init__).parameters
        return {name: parameters[name].default for name in cls._get_param_names()}

    def _validate_params(self) -> None:
        # Checking the defaults as well would be a fifth of a small fit.
        values = ((name, getattr(self, name), default) for name, default in self._defaults().items())
        changed = {name: value for name, value, default in values if value is not default}
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)

    def _require_fit(self) -> None:
        # scikit-learn's check takes as long as predicting a row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _check_columns(self, X: Any, reset: bool = False) -> None:
        """Record the number and names of the columns, or compare them with those recorded."""
        is_bare = (type(X) is np.ndarray or sparse.issparse(X)) and X.ndim == 2
        if is_bare and not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_):
            self.n_features_in_ = X.shape[1]
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_table(self, X: Any, reset: bool = False) -> Any:
        """``X`` as a ``numeric_table``, with its columns recorded or compared."""
        if not hasattr(X, "columns"):
            X = numeric_table(X, self)
            self._check_columns(X, reset)
            return X
        names = plain_frame_names(X)
        if names and reset:
            self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        elif not (names and names == list(getattr(self, "feature_names_in_", ()))):
            self._check_columns(X, reset)  # Wrong names explain more than whatever the values then get wrong.
        return numeric_table(X.to_numpy() if names else X, self)

    def _check_finite_table(self, X: Any, reset: bool = False) -> Any:
        X = self._check_table(X, reset)
        require_finite(X, self)
        return X

    def _saved_parameters(self, omitted: tuple[str, ...] = ()) -> dict[str, Any]:
        """The parameters as data. One that is code, such as a scorer or a random generator, becomes None."""
        self._require_fit()
        return {name: None if name in omitted else _plain(value) for name, value in self.get_params(deep=False).items()}

    @classmethod
    def _restored(cls, parameters: dict[str, Any], n_features: Any, feature_names: Any) -> Self:
        """An estimator with saved parameters and columns, which are checked. ``feature_names`` may be None."""
        model = cls(**parameters)
        model._validate_params()
        model.n_features_in_ = int(n_features)
        if not 0 < model.n_features_in_ <= MOST_COLUMNS:
            raise ValueError("the number of features is out of range")
        if feature_names is not None:
            model.feature_names_in_ = np.array(feature_names, object)
            if model.feature_names_in_.shape != (model.n_features_in_,):
                raise ValueError("there is not one name for each feature")
        return model


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    return [_plain(item) for item in value] if isinstance(value, Iterable) else None
