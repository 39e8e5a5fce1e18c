"""Seeded, stratified splits that cope with classes of a single row."""

import numpy as np


def stratified_order(y: np.ndarray, task: str, seed: int) -> np.ndarray:
    """A random order of the rows in which every leading part has each class, and in about its share."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    if task == "regression":
        return shuffled
    grouped = shuffled[np.argsort(y[shuffled], kind="stable")]
    counts = np.bincount(y)
    rank_in_class = np.arange(len(y)) - (np.cumsum(counts) - counts)[y[grouped]]
    return grouped[np.argsort(rank_in_class / counts[y[grouped]], kind="stable")]


def hold_out(y: np.ndarray, task: str, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the held-out rows, each ascending. Every class keeps a row for training."""
    if not 0 <= share < 1:
        raise ValueError(f"--holdout takes a share from 0 up to but not including 1, such as 0.2, not {share:g}.")
    order = stratified_order(y, task, seed)
    n_training = max(len(y) - round(share * len(y)), 2 if task == "regression" else len(np.unique(y)))
    return np.sort(order[:n_training]), np.sort(order[n_training:])


def folds(y: np.ndarray, task: str, n_folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each fold's training and validation rows, both in stratified order. A class's only row always trains."""
    order = stratified_order(y, task, seed)
    dealt = order
    if task == "classification":
        dealt = order[np.argsort(y[order], kind="stable")]
        dealt = dealt[np.bincount(y)[y[dealt]] > 1]
    if len(dealt) < n_folds:
        raise ValueError(f"{len(y)} training rows are too few to compare models by {n_folds}-fold cross-validation.")
    fold_of = np.full(len(y), -1)
    fold_of[dealt] = np.arange(len(dealt)) % n_folds
    return [(order[fold_of[order] != fold], order[fold_of[order] == fold]) for fold in range(n_folds)]
