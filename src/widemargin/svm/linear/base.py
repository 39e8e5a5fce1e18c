"""What the estimators built on the linear solver share: its options, one-against-the-rest, and saving."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from widemargin._estimator.base import Estimator
from widemargin.svm.classes import Classes
from widemargin.svm.linear.budget import Budget
from widemargin.svm.linear.loss import Loss, margin_loss

POSITIVE = Interval(Real, 0, None, closed="neither")
SOLVER_CONSTRAINTS: dict[str, list[Any]] = {
    "C": [POSITIVE],
    "tol": [POSITIVE],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "verbose": ["verbose"],
    "random_state": ["random_state"],
    "n_jobs": [None, Integral],
}
CLASSIFIER_CONSTRAINTS: dict[str, list[Any]] = {
    "loss": [StrOptions({"hinge", "squared_hinge"})],
    "class_weight": [None, dict, StrOptions({"balanced"})],
}


class LinearSolverEstimator(Estimator):
    """Subclasses name their fitted attributes in `_fitted`, and give the shapes of the float arrays among them."""

    _fitted: ClassVar[tuple[str, ...]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _budget(self) -> Budget:
        seed = 0 if self.random_state is None else self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return Budget(self.tol, self.max_iter, int(seed))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def _array_shapes(self) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    def _to_state(self) -> dict[str, Any]:
        names = [*self._fitted, "n_features_in_", "n_iter_", "feature_names_in_"]
        return {"parameters": self._saved_parameters()} | {
            name: getattr(self, name) for name in names if hasattr(self, name)
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls._restored(state["parameters"], state["n_features_in_"], state.get("feature_names_in_"))
        for name in cls._fitted:
            setattr(model, name, state[name])
        model.n_iter_ = int(state["n_iter_"])
        for name, shape in model._array_shapes().items():
            array = state[name]
            if array.shape != shape or array.dtype != np.float64 or 0 in shape or not np.isfinite(abs(array).max()):
                raise ValueError(f"{name} must hold finite numbers in the shape {shape}")
        return model


class OneAgainstRest(ClassifierMixin):
    """Two classes have one score, positive for the second. More have a score each."""

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def _n_scores(self) -> int:
        if self.classes_.ndim != 1 or len(self.classes_) < 2:
            raise ValueError("classes_ must list at least two classes")
        return len(self.classes_) if len(self.classes_) > 2 else 1


def scored_classes(classes: Classes) -> range:
    """The classes that need a score of their own."""
    return range(1, 2) if len(classes.names) == 2 else range(len(classes.names))


def loss_against_rest(classes: Classes, positive: int, C: float, squared: bool) -> Loss:
    """As in scikit-learn, a class's weight counts in its own problem only, unless there are just two classes."""
    is_positive = classes.labels == positive
    rest_weight = classes.class_weight[0] if len(classes.names) == 2 else 1.0
    class_costs = C * np.array([rest_weight, classes.class_weight[positive]])
    return margin_loss(is_positive, class_costs.take(is_positive.view(np.uint8)) * classes.row_weight, squared)
