"""A kernel SVM that rescores the few windows that a cascade lets through."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from widemargin._runtime.threads import run_tasks, single_threaded_blas, thread_count
from widemargin.features.gradients import gradient_features

__all__ = ["Verifier", "gradient_features"]

# The kernel values of this many windows stay in the second-level cache.
_WINDOWS_PER_TASK = 96


@dataclass(frozen=True, eq=False)
class Verifier:
    """A window scores ``sum(coefficients * exp(-gamma * |support_vectors - f|^2)) + intercept``, where f is its
    ``gradient_features``, plus ``cascade_weight`` times its score in the cascade. Under ``threshold`` it is dropped.

    The first four are ``support_vectors_``, ``dual_coef_[0]``, ``intercept_[0]`` and ``gamma`` of a fitted ``SVC``.
    Support vectors are rounded to float16, which halves a model file.
    """

    support_vectors: np.ndarray
    coefficients: np.ndarray
    intercept: float
    gamma: float
    cascade_weight: float = 0.0
    threshold: float = -1.0

    def __post_init__(self) -> None:
        vectors, coefficients = np.array(self.support_vectors, np.float16), np.array(self.coefficients, np.float32)
        if vectors.ndim != 2 or coefficients.shape != vectors.shape[:1] or not len(vectors):
            raise ValueError("a verifier needs support vectors, and one coefficient for each")
        vectors.flags.writeable = coefficients.flags.writeable = False
        numbers = {name: float(getattr(self, name)) for name in ("intercept", "gamma", "cascade_weight", "threshold")}
        for name, value in {"support_vectors": vectors, "coefficients": coefficients, **numbers}.items():
            if not np.isfinite(value).all() or (name == "gamma" and self.gamma <= 0):  # type: ignore[call-overload]
                raise ValueError(f"the verifier has an unusable value for {name}")
            object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.to_state().values())

    def to_state(self) -> dict[str, Any]:
        """The constructor's arguments, for a model file."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _expansion(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A centre, and the factors and terms that make the exponent from features less that centre."""
        vectors = self.support_vectors.astype(np.float32)
        centre = vectors.mean(axis=0)
        vectors -= centre
        return centre, (2 * self.gamma * vectors).T, -self.gamma * np.einsum("ij,ij->i", vectors, vectors)

    def decision_function(self, features: np.ndarray) -> np.ndarray:
        """The SVM's own score for (n, d) features."""
        centre, factors, terms = self._expansion
        features = features.astype(np.float32) - centre
        exponents = features @ factors
        exponents += terms
        exponents -= self.gamma * np.einsum("ij,ij->i", features, features)[:, None]
        return (np.exp(exponents, out=exponents) @ self.coefficients).astype(np.float64) + self.intercept

    def scores(self, patches: np.ndarray, cascade_scores: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """The scores of windows, given their uint8 (n, height, width) pixels."""
        parts = [patches[start : start + _WINDOWS_PER_TASK] for start in range(0, len(patches), _WINDOWS_PER_TASK)]
        with single_threaded_blas():
            found = run_tasks(lambda part: self.decision_function(gradient_features(part)), parts, thread_count(n_jobs))
        return np.concatenate([np.zeros(0), *found]) + self.cascade_weight * cascade_scores
