"""AdaBoost.R2: regressors fitted to resampled rows, and combined by a weighted median."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks, split_range, thread_count
from widemargin.boosting.adaboost_base import AdaBooster, Round
from widemargin.boosting.base import Floats
from widemargin.boosting.outputs import MEDIAN_ROWS, median_ranks
from widemargin.boosting.resampling import DRAW_LANES, count_draws
from widemargin.boosting.reweighting import R2_LOSSES, R2_PADDING, Labels, r2_update
from widemargin.boosting.twister import uniforms_by_round
from widemargin.trees.exact_grower import ExactGrower
from widemargin.trees.exact_state import NUMBERS
from widemargin.trees.matrix import as_matrix
from widemargin.trees.prediction import TILE_ROWS
from widemargin.trees.presorted import presort

#: A learner, which predicts ``values[leaves]`` for the training rows; its values; and its leaves.
Fitted = tuple[Any, Floats, Labels]

# A block of every round's ranks should stay in the second-level cache.
_RANKS_PER_BLOCK = 1 << 16


class AdaBoostRegressor(RegressorMixin, AdaBooster):
    """AdaBoost.R2, in place of scikit-learn's estimator of this name. The same seed draws the same rows.

    Parameters
    ----------
    estimator : regressor, optional
        By default a tree of depth 3. A `DecisionTreeRegressor` that sets only its depth and its least node sizes is
        grown by our engine. Anything else is boosted as given.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
    loss : {"linear", "square", "exponential"}, default="linear"
    random_state : int or RandomState, optional
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int, optional
        Threads; by default every usable core. The model does not depend on it.

    Attributes
    ----------
    estimators_ : list of `WeakTree`, or of copies of `estimator`
    estimator_errors_, estimator_weights_ : arrays of shape (n_estimators,)
    feature_importances_ : array of shape (n_features,)
    forest_ : widemargin.trees.forest.Forest, or None for a given estimator
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AdaBooster._parameter_constraints,
        "loss": [StrOptions(set(R2_LOSSES))],
    }
    _default_depth = 3

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _n_outputs(self, n_trees: int) -> int:
        return 1

    def _answers(self, nodes: NDArray[Any]) -> NDArray[Any]:
        return nodes["value"]

    def _rounds(self, X: Any, y: Floats, rows: NDArray[np.int32], weights: Floats) -> Iterator[Round]:
        y = np.require(y, requirements=["C", "A", "W"])  # Numba would compile again for other kinds of array.
        fit_one = (self._tree_fitter if self._grows_own_trees() else self._given_fitter)(X, y, rows, weights)
        options = R2_LOSSES.index(self.loss), float(self.learning_rate), aligned_empty(len(y) + R2_PADDING, np.float64)
        is_first, error = True, 1.0
        while error:
            learner, values, leaves = fit_one()
            error, coefficient = r2_update(values, leaves, y, *options, weights)
            if coefficient or is_first:  # A weak first round is still the best that there is.
                yield Round(learner, error, coefficient or 1.0)
            if not coefficient:
                return
            is_first = False

    def _tree_fitter(self, X: Any, y: Floats, rows: Any, weights: Floats) -> Callable[[], Fitted]:
        uniforms, n_threads = uniforms_by_round(self.random_state, len(y)), thread_count(self.n_jobs)
        # Sums of squares need targets near 0 and of a size near 1.
        centre = np.partition(y, len(y) // 2)[len(y) // 2]
        scale = np.ldexp(0.5, np.frexp(np.abs(y - centre).max())[1])
        settings = self._tree_settings(len(y), resampled=True)
        grower = ExactGrower(presort(X, rows, n_threads), NUMBERS, (y - centre) / scale, settings, n_threads)
        cumulative, guide = np.empty(len(y) + DRAW_LANES), np.empty((1 << len(y).bit_length()) + 2, np.int32)

        def fit_one() -> Fitted:
            count_draws(weights, next(uniforms), cumulative, guide, grower.weights)
            grower.grow()
            grower.nodes["value"] = values = grower.nodes["value"] * scale + centre
            return grower.tree(), values, grower.leaves

        return fit_one

    def _given_fitter(self, X: Any, y: Floats, rows: Any, weights: Floats) -> Callable[[], Fitted]:
        random, X = self._random(), X if len(rows) == X.shape[0] else X[rows]

        def fit_one() -> Fitted:
            estimator = self._new_estimator(random)
            drawn = random.choice(len(y), len(y), p=weights / weights.sum())
            estimator.fit(X[drawn], y[drawn])
            return (
                estimator,
                np.array(estimator.predict(X), np.float64).reshape(len(y)),
                np.arange(len(y), dtype=np.int32),
            )

        return fit_one

    def _median(self, X: Any, n_rounds: int, given: Floats | None) -> Floats:
        """The weighted median of the first rounds. `given` holds the predictions of estimators that are not ours."""
        coefficients, medians = np.array(self.estimator_weights_[:n_rounds]), np.empty(X.shape[0])
        half, matrix = coefficients.sum() * (0.5 - 1e-13), as_matrix(X) if given is None else None

        def predict_block(rows: tuple[int, int]) -> None:
            count = rows[1] - rows[0]
            width = -(-count // MEDIAN_ROWS) * MEDIAN_ROWS
            ranks, found = aligned_empty(n_rounds * width, np.float64).reshape(n_rounds, width), np.empty(width)
            ranks.fill(0)
            if given is None:
                values, forest = self.forest_.ranked
                forest.add_range(matrix, rows, (0, n_rounds), ranks, rows[0])
            else:
                values, ranks[:, :count] = np.unique(given[:n_rounds, slice(*rows)], return_inverse=True)
            median_ranks(ranks, coefficients, half, len(values).bit_length(), found)
            medians[slice(*rows)] = values[found[:count].astype(np.intp)]

        blocks = split_range(len(medians), 1 + len(medians) * n_rounds // _RANKS_PER_BLOCK, TILE_ROWS)
        run_tasks(predict_block, blocks, thread_count(self.n_jobs) if len(blocks) > 4 else 1)
        return medians

    def _given_predictions(self, X: Any) -> Floats | None:
        if self.forest_ is not None:
            return None
        return np.array([np.reshape(estimator.predict(X), X.shape[0]) for estimator in self.estimators_], np.float64)

    def predict(self, X: Any) -> Floats:
        """The predicted targets, of shape (n_samples,)."""
        X = self._prepare(X)
        return self._median(X, len(self), self._given_predictions(X))

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        X = self._prepare(X)
        given = self._given_predictions(X)
        for n_rounds in range(1, len(self) + 1):
            yield self._median(X, n_rounds, given)
