"""From raw features to the matrix that an estimator wants. All of it is learnt from training rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.tables.inputs import Feature

MAX_INDICATORS = 100  # For one column. Its rarer categories are all zeros, as unseen ones are.

_SPARSE_FROM_INDICATORS = 300


@dataclass
class Preprocessor:
    """Its output is, side by side:

    1. `(raw[:, kept] - shift) / scale`, where a missing value is first replaced by `fill` (which may be NaN);
    2. for each feature in `flagged`, 1 where it is missing;
    3. for each feature in `expanded`, one indicator for each of its first `n_levels` categories.
    """

    kept: np.ndarray
    fill: np.ndarray
    shift: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray
    expanded: np.ndarray
    n_levels: np.ndarray

    @classmethod
    def learn(cls, raw: Any, n_categories: np.ndarray, *, standardise: bool, expand: bool) -> Preprocessor:
        """`n_categories` is 0 for a feature that is a number. Trees need neither scaling nor filling."""
        is_expanded = (n_categories > 0) & expand
        kept, expanded = np.flatnonzero(~is_expanded), np.flatnonzero(is_expanded)
        fill, shift, scale = np.full(len(kept), np.nan), np.zeros(len(kept)), np.ones(len(kept))
        flagged = kept[:0]
        if standardise and sparse.issparse(raw):
            # A shift would fill the matrix in. Values within 1 are left alone: they are often normalised by row.
            np.maximum.at(scale, raw.indices, np.abs(raw.data))
        elif standardise:
            values = raw[:, kept]
            is_missing = np.isnan(values)
            flagged = kept[is_missing.any(axis=0)]
            fill = _medians(values)
            np.copyto(values, fill, where=is_missing)
            # Standardising a rare 0/1 flag would let it outweigh every other feature.
            is_flag = ((values == 0) | (values == 1)).all(axis=0)
            shift = np.where(is_flag, 0, values.mean(axis=0))
            scale = np.where(is_flag | (np.ptp(values, axis=0) == 0), 1, _deviations(values - shift))
        return cls(kept, fill, shift, scale, flagged, expanded, n_categories[expanded].clip(max=MAX_INDICATORS))

    @property
    def n_outputs(self) -> int:
        return len(self.kept) + len(self.flagged) + int(self.n_levels.sum())

    @property
    def _changes_nothing(self) -> bool:
        return not (len(self.expanded) or len(self.flagged)) and bool(np.isnan(self.fill).all())

    def output_names(self, features: list[Feature]) -> list[str]:
        names = [features[at].name for at in self.kept] + [f"{features[at].name} is missing" for at in self.flagged]
        for at, n_levels in zip(self.expanded, self.n_levels, strict=True):
            names += [f"{features[at].name} = {value}" for value in (features[at].categories or [])[:n_levels]]
        return names

    def transform(self, raw: Any) -> Any:
        if sparse.issparse(raw):
            return sparse.csr_array((raw.data / self.scale[raw.indices], raw.indices, raw.indptr), shape=raw.shape)
        if self._changes_nothing:
            return raw
        n_plain, n_indicators = len(self.kept) + len(self.flagged), int(self.n_levels.sum())
        is_sparse = n_indicators > max(_SPARSE_FROM_INDICATORS, 4 * n_plain)
        matrix = np.zeros((len(raw), n_plain if is_sparse else self.n_outputs))
        values = matrix[:, : len(self.kept)]
        values[:] = raw if len(self.kept) == raw.shape[1] else raw[:, self.kept]
        np.copyto(values, self.fill, where=np.isnan(values))
        values -= self.shift
        values /= self.scale
        matrix[:, len(self.kept) : n_plain] = np.isnan(raw[:, self.flagged])
        codes = raw[:, self.expanded]
        rows, features = np.nonzero(codes < self.n_levels)
        places = (np.cumsum(self.n_levels) - self.n_levels)[features] + codes[rows, features].astype(np.intp)
        if is_sparse:
            indicators = sparse.csr_array((np.ones(len(rows)), (rows, places)), shape=(len(raw), n_indicators))
            return sparse.hstack([sparse.csr_array(matrix), indicators], format="csr")
        matrix[rows, n_plain + places] = 1
        return matrix

    @classmethod
    def from_state(cls, state: dict[str, Any], n_features: int) -> Preprocessor:
        loaded = cls(**state)
        numbers = (loaded.fill, loaded.shift, loaded.scale)
        indices = (loaded.kept, loaded.flagged, loaded.expanded)
        is_valid = (
            all(array.dtype == np.float64 and array.shape == loaded.kept.shape for array in numbers)
            and all(array.dtype.kind == "i" and array.ndim == 1 for array in (*indices, loaded.n_levels))
            and all(((array >= 0) & (array < n_features)).all() for array in indices)
            and len(loaded.kept) + len(loaded.expanded) == n_features
            and loaded.n_levels.shape == loaded.expanded.shape
            and ((loaded.n_levels > 0) & (loaded.n_levels <= MAX_INDICATORS)).all()
            and (loaded.scale > 0).all()
        )
        if not is_valid:
            raise ValueError("the preprocessing does not fit the columns")
        return loaded


def _medians(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A fold may leave a column empty.
        return np.nan_to_num(np.nanmedian(values, axis=0))


def _deviations(centred: np.ndarray) -> np.ndarray:
    """Root mean squares by column, of values whose squares may not be representable."""
    largest = np.abs(centred).max(axis=0).clip(min=np.finfo(np.float64).tiny)
    centred /= largest
    return largest * np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
