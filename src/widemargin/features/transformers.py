"""Haar and LBP features as scikit-learn transformers of image patches."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_array

from widemargin._estimator.base import Estimator
from widemargin.features.haar import HaarPool, Rectangle, haar_pool
from widemargin.features.lbp import LBPPool, lbp_pool
from widemargin.features.patch_table import PatchTable, patch_table
from widemargin.features.patches import haar_values, lbp_codes
from widemargin.features.placement import Size, checked_window


class _PatchTransformer(TransformerMixin, Estimator):
    """Fitting only reads the patches' size, and lays out the features."""

    _POOL: type[HaarPool] | type[LBPPool]
    window: Size | None
    max_features: int | None
    random_state: Any

    def _build_pool(self, window: Size, seed: int) -> HaarPool | LBPPool:
        raise NotImplementedError

    def _feature_names(self) -> list[str]:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """``X`` is (n, height, width) grey patches, or those flattened to rows."""
        height, width = self._patches(X, self.window).shape[1:]
        return self._adopt(self._build_pool((width, height), 0 if self.max_features is None else self._seed()))

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pool_")

    def _adopt(self, pool: Any) -> Self:
        self.pool_, self.window_, self.n_features_in_ = pool, pool.window, math.prod(pool.window)
        return self

    def rectangles(self, index: int) -> list[Rectangle]:
        """The rectangles that make up one output column."""
        self._require_fit()
        return self.pool_.rectangles(index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each output column, with the x, y, width and height of what it covers."""
        self._require_fit()
        return np.array(self._feature_names(), object)

    def _table(self, X: ArrayLike) -> PatchTable:
        self._require_fit()
        tilted = isinstance(self.pool_, HaarPool) and bool(self.pool_.tilted.any())
        return patch_table(self._patches(X, self.window_), tilted)

    def _patches(self, X: ArrayLike, window: Size | None) -> np.ndarray:
        # Bytes cannot be wrong, and checking them takes longer than a small patch's features.
        is_plain = type(X) is np.ndarray and X.dtype == np.uint8 and X.ndim > 1 and X.size
        patches = np.asarray(X) if is_plain else check_array(X, allow_nd=True, estimator=self)
        if patches.ndim > 3:
            raise ValueError(f"Patches must be grey, shaped (n, height, width), not {patches.shape}.")
        if window is None and patches.ndim == 2 and math.isqrt(patches.shape[1]) ** 2 != patches.shape[1]:
            raise ValueError(f"Rows of {patches.shape[1]} pixels are not square patches: set window=(width, height).")
        if window is None:
            window = patches.shape[:0:-1] if patches.ndim == 3 else (math.isqrt(patches.shape[1]),) * 2
        width, height = checked_window(window)
        if patches.shape[1:] not in ((height, width), (height * width,)):
            raise ValueError(f"Expected patches {width} wide and {height} high, but X has shape {patches.shape}.")
        return patches.reshape(-1, height, width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def describe(self) -> dict[str, object]:
        """Short facts, as ``widemargin inspect`` prints them."""
        self._require_fit()
        return {"model": type(self).__name__, "window": "{}x{}".format(*self.window_), "features": len(self.pool_)}

    def _to_state(self) -> dict[str, Any]:
        return {"params": self._saved_parameters(), "pool": dict(vars(self.pool_))}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state["params"])._adopt(cls._POOL(**state["pool"]).checked())


class HaarFeatures(_PatchTransformer):
    """Every Haar-like feature of grey patches, as float32 (patches, features).

    Parameters
    ----------
    mode : ``"basic"`` has edges, lines and diagonals; ``"core"`` adds wide lines and centre-surround; ``"all"`` adds
        the 45-degree set. A 24 x 24 patch has 162,336, 210,400 and 261,600 of them, in OpenCV's order.
    normalize : divide by the patch's area and standard deviation, as a cascade does. False gives plain sums.
    balanced : count a line's middle band twice, so that no feature responds to brightness.
    window : (width, height), needed only for flattened patches that are not square.
    max_features : keep a random sample of this many, drawn by ``random_state``.
    n_jobs : threads, by default all usable cores.
    """

    _POOL = HaarPool

    def __init__(
        self,
        mode: str = "basic",
        *,
        normalize: bool = True,
        balanced: bool = False,
        window: Size | None = None,
        max_features: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.normalize = normalize
        self.balanced = balanced
        self.window = window
        self.max_features = max_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _build_pool(self, window: Size, seed: int) -> HaarPool:
        return haar_pool(window, self.mode, balanced=self.balanced, max_features=self.max_features, seed=seed)

    def _feature_names(self) -> list[str]:
        boxes, tilts = self.pool_.rects[:, :2].reshape(-1, 8).tolist(), self.pool_.tilted.tolist()
        return [
            "{}_{}_{}_{}_{}_part_{}_{}_{}_{}".format("tilted" if tilted else "haar", *box)
            for box, tilted in zip(boxes, tilts, strict=True)
        ]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The features of patches of the fitted size. The result is in Fortran order."""
        table = self._table(X)
        if not self.normalize:
            table.inverse_norms.fill(1)
        return haar_values(self.pool_, table, self.n_jobs).T


class LBPFeatures(_PatchTransformer):
    """Every multi-block local binary pattern of grey patches, as uint8 (patches, features) codes.

    The codes are categories, not magnitudes. A 24 x 24 patch has 8,464. The parameters are those of ``HaarFeatures``.
    """

    _POOL = LBPPool

    def __init__(
        self,
        *,
        window: Size | None = None,
        max_features: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.window = window
        self.max_features = max_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _build_pool(self, window: Size, seed: int) -> LBPPool:
        return lbp_pool(window, max_features=self.max_features, seed=seed)

    def _feature_names(self) -> list[str]:
        return [f"lbp_{x}_{y}_{3 * width}_{3 * height}" for x, y, width, height in self.pool_.cells.tolist()]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The codes of patches of the fitted size. The result is in Fortran order."""
        table = self._table(X)
        return lbp_codes(self.pool_, table, self.n_jobs).T
