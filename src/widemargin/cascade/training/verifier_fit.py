"""Fitting the verifier: an RBF SVM on the windows that the cascade lets through, true and false."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import rbf_kernel

from widemargin._runtime.threads import single_threaded_blas
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.stage import Samples
from widemargin.cascade.training.trainer import Trainer
from widemargin.cascade.verifier import Verifier, gradient_features
from widemargin.svm import SVC

C = 4.0
#: The kernel's gamma, times the mean squared distance of a sample from the centre of all.
WIDTH = 0.5
#: Bounds the time that a window takes, and the model's size.
MAX_SUPPORT_VECTORS = 1500
#: What a standard deviation of the cascade's score adds to the SVM's.
CASCADE_SHARE = 0.4
THRESHOLD = -0.5
#: The SVM takes this many times the samples of a stage.
SAMPLE_FACTOR = 2
RIDGE = 1e-3


def fit_verifier(trainer: Trainer, scanner: Scanner, deadline: float) -> Verifier:
    rng = np.random.default_rng([trainer.options.seed, 2**32])
    positives, _ = trainer.positives.draw(scanner, SAMPLE_FACTOR * trainer.options.n_positives, rng)
    negatives = _false_alarms(trainer, deadline, rng)
    features = gradient_features(np.concatenate([positives.patches, negatives]))
    labels = np.arange(len(features)) < len(positives.patches)
    gamma = WIDTH / max(float(features.var(axis=0).sum()), 1e-6)
    svm = SVC(C=C, gamma=gamma, tol=1e-2, n_jobs=trainer.options.n_jobs).fit(features, labels)
    verifier = Verifier(svm.support_vectors_, svm.dual_coef_[0], svm.intercept_[0], gamma, threshold=THRESHOLD)
    if len(verifier.coefficients) > MAX_SUPPORT_VECTORS:
        verifier = _reduced(verifier, features, svm.decision_function(features), rng)
    if not trainer.options.soft:  # A classical cascade's score is its last stage's alone, and says little.
        return verifier
    weight = CASCADE_SHARE / max(float(positives.scores.std()), 1e-6)
    low = float(np.quantile(positives.scores, 0.1))
    return replace(verifier, cascade_weight=weight, intercept=verifier.intercept - weight * low)


def _false_alarms(trainer: Trainer, deadline: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Those of the whole cascade, and where they are too few, those of ever shorter parts of it."""
    missing, n_stages = SAMPLE_FACTOR * trainer.options.n_negatives, len(trainer.finished)
    parts: list[Samples] = []
    while True:
        density = trainer.finished[n_stages - 1].density if n_stages else 0.5
        mined = trainer.miner.mine(Scanner(trainer.cascade(n_stages)), missing, density, rng, lambda _: None)
        parts.append(mined.samples)
        missing -= len(mined.samples.scores)
        has_some = any(len(part.scores) for part in parts)
        if not missing or not n_stages or (has_some and time.monotonic() > deadline):
            return Samples.join(parts).patches
        n_stages = max(0, n_stages - 2)


def _reduced(
    verifier: Verifier, features: NDArray[np.float32], decisions: NDArray[np.float64], rng: np.random.Generator
) -> Verifier:
    """Keep a weighted sample of the support vectors, and refit their coefficients to the full SVM's decisions."""
    sizes = np.abs(verifier.coefficients).astype(np.float64)
    kept = verifier.support_vectors[np.sort(rng.choice(len(sizes), MAX_SUPPORT_VECTORS, False, sizes / sizes.sum()))]
    centres = kept.astype(np.float32)
    normal, moments = RIDGE * np.eye(len(kept) + 1), np.zeros(len(kept) + 1)
    with single_threaded_blas():
        for start in range(0, len(features), 4096):
            kernel = rbf_kernel(features[start : start + 4096], centres, gamma=verifier.gamma)
            design = np.column_stack([kernel, np.ones(len(kernel))])
            normal += design.T @ design
            moments += decisions[start : start + 4096] @ design
        solution = np.linalg.solve(normal, moments)
    return replace(verifier, support_vectors=kept, coefficients=solution[:-1], intercept=solution[-1])
