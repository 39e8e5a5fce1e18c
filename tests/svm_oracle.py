"""Plain float64 statements of the kernels and of the optimality conditions, from a model's public attributes."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist


def blobs(n, k, gap):
    X = np.random.default_rng(0).normal(size=(n, 2))
    y = np.arange(n) % k
    X[:, 0] += gap * y
    return X, y


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix, float)


def kernel_values(name, A, B, gamma=1.0, coef0=0.0, degree=3):
    A, B = dense(A), dense(B)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return inner**degree if name == "poly" else np.tanh(inner)


def binary_problems(model, X, y):
    """For each function: its rows, their targets, their coefficients, and its values there."""
    if model.kernel == "precomputed":
        K = X[:, model.support_]
    else:
        K = kernel_values(model.kernel, X, model.support_vectors_, model._gamma, model.coef0, model.degree)
    stored = np.zeros((model.dual_coef_.shape[0], X.shape[0]))
    stored[:, model.support_] = dense(model.dual_coef_)
    classes = getattr(model, "classes_", None)
    if classes is None or len(classes) == 2:
        targets = y if classes is None else np.where(y == classes[1], 1.0, -1.0)
        yield np.arange(X.shape[0]), targets, stored[0], K @ stored[0, model.support_] + model.intercept_[0]
        return
    for pair, (i, j) in enumerate(combinations(range(len(classes)), 2)):
        beta = stored[j - 1] * (y == classes[i]) + stored[i] * (y == classes[j])
        rows = np.flatnonzero(np.isin(y, classes[[i, j]]))
        values = K[rows] @ beta[model.support_] + model.intercept_[pair]
        yield rows, np.where(y[rows] == classes[i], 1.0, -1.0), beta[rows], values


def worst_violation(model, X, y, weights=None):
    """Assert that the coefficients are feasible, and return the largest breach of complementary slackness."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    kind, worst = type(model).__name__, 0.0
    for rows, targets, beta, values in binary_problems(model, X, y):
        size, total = np.abs(beta), np.abs(beta).sum()
        if kind == "OneClassSVM":
            caps, excess = weights, -values
            assert beta.min() >= 0 and np.isclose(total, model.nu * weights.sum(), rtol=1e-9, atol=0)
        else:
            assert abs(beta.sum()) <= 1e-9 * total + (1e-12 * model.C if kind == "NuSVR" else 0)
            if kind.endswith("SVC"):
                assert (beta * targets).min() >= 0
                C = model.C if kind == "SVC" else total / (model.nu * weights[rows].sum())
                caps, excess = C * weights[rows], 1 - targets * values
            else:
                error = targets - values
                caps, excess = (
                    model.C * weights,
                    np.where(beta != 0, np.sign(beta) * error, abs(error)) - model.epsilon_,
                )
                if kind == "NuSVR":
                    assert total <= model.nu * caps.sum() * (1 + 1e-9)
                    assert total >= model.nu * caps.sum() * (1 - 1e-6) or model.epsilon_ < model.tol
        assert (size <= caps * (1 + 1e-9)).all()
        worst = max(worst, excess[size < caps * (1 - 1e-9)].max(initial=0), -excess[size > 0].min(initial=0))
    return worst


def widest_nu_margin(model, X, y, weights=None):
    """The least spread of f that feasible coefficients allow, per unit of kernel, for the pair that overlaps most."""
    weights, spreads = np.ones(len(y)) if weights is None else weights, []
    for first, second in combinations(model.classes_, 2):
        rows = np.flatnonzero(np.isin(y, [first, second]))
        K = kernel_values(model.kernel, X[rows], X[rows], model._gamma, model.coef0, model.degree)
        is_first, ones = y[rows] == first, np.ones((len(rows), 1))
        f = K / np.abs(K).max() * np.where(is_first, 1, -1)
        result = linprog(  # The variables are alpha, and the least and greatest f.
            np.append(np.zeros(len(rows)), [-1, 1]),
            np.block([[-f, ones, 0 * ones], [f, 0 * ones, -ones]]),
            np.zeros(2 * len(rows)),
            np.pad([is_first, ~is_first], [(0, 0), (0, 2)]),
            [model.nu * weights[rows].sum() / 2] * 2,
            [*((0, cap) for cap in weights[rows]), (None, None), (None, None)],
        )
        spreads.append(result.fun)
    return min(spreads)
