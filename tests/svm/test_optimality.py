"""Every formulation and kernel meets the optimality conditions, recomputed in plain float64."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from svm_oracle import kernel_values, widest_nu_margin, worst_violation

from widemargin import svm

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

MACHINES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = ["linear", "poly", "rbf", "sigmoid"]
AWKWARD = {
    "plain": lambda X, rng: X,
    "duplicates": lambda X, rng: X[rng.integers(0, len(X) // 3, len(X))],
    "constant column": lambda X, rng: np.column_stack([X, np.full(len(X), 7.0)]),
    "unscaled": lambda X, rng: X * 10.0 ** rng.uniform(-2, 3, X.shape[1]),
    "float32": lambda X, rng: X.astype(np.float32),
    "sparse": lambda X, rng: sparse.csr_array(np.tile(X, 12) * (rng.random((len(X), 12 * X.shape[1])) < 0.1)),
}


def problem(machine, rng, n_rows, n_columns, n_classes=2):
    X = rng.normal(size=(n_rows, n_columns))
    y = X @ rng.normal(size=n_columns) / n_columns**0.5 + np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if machine.endswith("SVC") else y


def float64_limit(model, X):
    """How far rounding alone can move a decision value. No solver can be held to less."""
    diagonal = kernel_values(model.kernel, X, X, model.gamma_, model.coef0, model.degree).diagonal()
    return 1e-15 * abs(diagonal).max() * abs(model.dual_coef_).sum()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES)
def test_awkward_data_and_extreme_parameters(machine, kernel):
    n_judged = 0
    for seed, spoil in enumerate([*AWKWARD.values()] * 4):
        rng = np.random.default_rng([seed, MACHINES.index(machine), KERNELS.index(kernel)])
        X, y = problem(machine, rng, rng.choice([12, 60, 180]), rng.choice([4, 9, 30]), rng.choice([2, 3]))
        X, weights = spoil(X, rng), rng.uniform(0.5, 2, len(y)) if seed % 2 else None
        model = getattr(svm, machine)(kernel=kernel, coef0=rng.choice([0.0, 1.0]))
        extremes = {"C": 10 ** rng.uniform(-6, 6), "nu": rng.choice([0.05, 0.4, 0.6])}
        if seed >= 6:
            extremes["gamma"] = 10 ** rng.uniform(-8, -2 if kernel == "poly" else 6)
        model.set_params(**{name: value for name, value in extremes.items() if hasattr(model, name)})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(X, y, weights)
        if caught and "it was raised" in str(caught[0].message):
            # An indefinite kernel can make the margin negative.
            assert kernel == "sigmoid" or widest_nu_margin(model, X, y, weights) < 1e-6
            continue
        if float64_limit(model, X) > model.tol:
            continue
        assert not caught, (seed, caught[0].message)
        assert worst_violation(model, X, y, weights) <= model.tol, seed
        n_judged += 1
    assert n_judged >= (8 if machine == "NuSVC" else 20)


@pytest.mark.parametrize(
    ("machine", "shape", "spoil", "parameters"),
    [
        ("SVC", (5000, 6), "plain", {"C": 30}),
        ("SVC", (5000, 6), "duplicates", {"C": 100, "shrinking": False}),
        ("SVC", (2500, 3), "plain", {"C": 1e5, "gamma": 0.1}),
        ("SVC", (3000, 6), "plain", {"tol": 1e-8}),
        ("SVC", (3000, 8), "unscaled", {"kernel": "linear"}),
        ("SVC", (3000, 8), "sparse", {"C": 10}),
        ("SVC", (3000, 8), "sparse", {"kernel": "linear"}),
        ("SVC", (3000, 8), "plain", {"kernel": "poly", "coef0": 1}),
        ("SVC", (3000, 8), "plain", {"kernel": "sigmoid"}),
        ("SVC", (1500, 320), "float32", {"C": 10}),
        ("SVC", (1500, 320), "plain", {"cache_size": 1}),
        ("SVC", (2400, 10, 8), "plain", {"C": 10}),
        ("SVC", (2400, 10, 8), "plain", {"C": 1e4, "gamma": 0.001}),
        ("SVC", (4500, 10, 3), "plain", {}),
        ("NuSVC", (3000, 8), "plain", {"nu": 0.4}),
        ("SVR", (4000, 5), "plain", {"C": 50}),
        ("SVR", (3000, 8), "sparse", {"kernel": "linear"}),
        ("SVR", (2500, 5), "unscaled", {"gamma": 1, "epsilon": 0}),
        ("NuSVR", (2500, 5), "plain", {"C": 5}),
        ("OneClassSVM", (5000, 5), "duplicates", {"nu": 0.3}),
    ],
)
def test_large_problems_on_each_route(machine, shape, spoil, parameters):
    rng = np.random.default_rng(1)
    X, y = problem(machine, rng, *shape)
    X = AWKWARD[spoil](X, rng)
    model = getattr(svm, machine)(**parameters).fit(X, y)
    assert worst_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("n_rows", [100, 1800])
def test_precomputed_kernels(machine, n_rows):
    X, y = problem(machine, np.random.default_rng(2), n_rows, 5, 3)
    K = kernel_values("rbf", X, X, 0.5)
    model = getattr(svm, machine)(kernel="precomputed").fit(K, y)
    assert worst_violation(model, K, y) <= model.tol


@pytest.mark.parametrize("machine", MACHINES)
def test_a_large_precomputed_kernel(machine):
    X, y = problem(machine, np.random.default_rng(5), 900, 6, 3)
    K = kernel_values("rbf", X, X, 0.2)
    model = getattr(svm, machine)(kernel="precomputed").fit(K, y)
    assert worst_violation(model, K, y) < model.tol
