"""Fitting a run into its memory budget."""

from typing import NamedTuple

from widemargin.cascade.training.inputs import TrainingData
from widemargin.cascade.training.options import TrainingOptions
from widemargin.features.haar import HaarPool, haar_pool, haar_pool_size
from widemargin.features.lbp import LBPPool, lbp_pool, lbp_pool_size

# A Haar feature's rectangles and corners, with the temporary arrays that build them.
HAAR_FEATURE_BYTES = 400
LBP_FEATURE_BYTES = 100
# Each corner of each sample: as an integer, normalised in two layouts, and one copy in passing.
CORNER_BYTES = 16
# The SVM's cache and libraries; and for each sample of a stage, two descriptions in the several forms that it takes.
VERIFIER_BYTES = 250 * 2**20
VERIFIER_SAMPLE_BYTES = 10_000
MIN_FEATURES = 2000


class Plan(NamedTuple):
    pool: HaarPool | LBPPool
    #: The size of the whole pool, of which `pool` may be a sample.
    n_possible: int
    #: The estimated peak for data, on top of what Python and its libraries take.
    megabytes: float


def plan_run(data: TrainingData, options: TrainingOptions) -> Plan:
    """Take as many features as the budget has room for, or refuse."""
    width, height = data.window
    is_lbp = options.features == "lbp"
    n_samples = round(options.n_positives * (1 + 2 * options.holdout)) + options.n_negatives
    n_corners = (width + 1) * (height + 1) * (2 if options.features == "all" else 1)
    held = 2 * data.examples.nbytes + sum(picture.grey.size for picture in data.pictures)
    fixed = held + n_samples * n_corners * (CORNER_BYTES // 2 if is_lbp else CORNER_BYTES)
    if options.verifier:
        fixed += VERIFIER_BYTES + n_samples * VERIFIER_SAMPLE_BYTES
    each = LBP_FEATURE_BYTES if is_lbp else HAAR_FEATURE_BYTES
    n_possible = lbp_pool_size(data.window) if is_lbp else haar_pool_size(data.window, options.features)
    n_wanted = min(n_possible, options.max_features)
    n_features = int(min(n_wanted, (options.memory_mb * 2**20 - fixed) / each))
    if n_features < min(n_wanted, MIN_FEATURES):
        raise ValueError(
            f"{n_samples:,} samples of {width}x{height} and the pictures need "
            f"{(fixed + MIN_FEATURES * each) / 2**20:,.0f} MB, "
            f"over the memory budget of {options.memory_mb:,.0f} MB: raise it, or use fewer samples or a smaller window"
        )
    pool = (
        lbp_pool(data.window, max_features=n_features, seed=options.seed)
        if is_lbp
        else haar_pool(
            data.window, options.features, balanced=options.balanced, max_features=n_features, seed=options.seed
        )
    )
    return Plan(pool, n_possible, (fixed + n_features * each) / 2**20)
