"""``widemargin traincascade``: opencv_traincascade's flags and files."""

from pathlib import Path

import typer

from widemargin.cli.opencv_flags import SETTINGS, Flag, parse_flags

__all__ = ["SETTINGS", "command"]

BOOSTING = {"DAB": "discrete", "RAB": "real", "LB": "logit", "GAB": "gentle"}
# OpenCV's buffers are caches, which may be tiny. Ours is a budget for everything.
MIN_MEMORY_MB = 2048

FLAGS = {
    "data": Flag(None, "the folder for cascade.xml; created if missing"),
    "vec": Flag(None, "the .vec file of positives"),
    "bg": Flag(None, "the list, or a folder, of backgrounds"),
    "numPos": Flag(2000, "the most positives for each stage", 1, 10**6),
    "numNeg": Flag(1000, "the most negatives for each stage", 1, 10**6),
    "numStages": Flag(20, "the most stages", 1, 1000),
    "precalcValBufSize": Flag(1024, "megabytes; the two sizes add up to the memory budget", 0, 10**7),
    "precalcIdxBufSize": Flag(1024, "megabytes", 0, 10**7),
    "baseFormatSave": Flag(False, "write the old XML format (HAAR only)"),
    "numThreads": Flag(0, "threads; 0 is every core", 0, 10**4),
    "acceptanceRatioBreakValue": Flag(-1.0, "stop once this share of background windows passes; -1 is off", -1, 1),
    "stageType": Flag("BOOST", "the kind of stage", choices=("BOOST",)),
    "featureType": Flag("HAAR", "the kind of feature", choices=("HAAR", "LBP")),
    "w": Flag(24, "the samples' width", 3, 1024),
    "h": Flag(24, "the samples' height", 3, 1024),
    "bt": Flag("GAB", "the kind of boosting", choices=tuple(BOOSTING)),
    "minHitRate": Flag(0.995, "the least share of positives that a stage keeps", 0.5, 1),
    "maxFalseAlarmRate": Flag(0.5, "the largest share of negatives that a stage keeps", 1e-6, 0.999),
    "weightTrimRate": Flag(0.95, "the share of the weight that chooses each tree", 0.5, 1),
    "maxDepth": Flag(1, "the depth of a tree; 1 is a stump", 1, 6),
    "maxWeakCount": Flag(100, "the most trees in a stage", 1, 10**4),
    "mode": Flag("BASIC", "the set of Haar features", choices=("BASIC", "CORE", "ALL")),
    "rngseed": Flag(0, "the seed (not in OpenCV)", 0, 2**31),
}


def command(context: typer.Context) -> None:
    """Train a cascade with opencv_traincascade's flags."""
    flags = parse_flags("traincascade", context.args, FLAGS)
    if missing := [f"-{name}" for name in ("data", "vec", "bg") if flags[name] is None]:
        raise ValueError(f"traincascade needs {' and '.join(missing)}")
    is_lbp = flags["featureType"] == "LBP"
    if is_lbp and flags["baseFormatSave"]:
        raise ValueError("-baseFormatSave works with HAAR features only")

    from widemargin.cascade.training.api import run_training
    from widemargin.cascade.training.inputs import gather
    from widemargin.cascade.training.opencv_run import read_opencv_stages
    from widemargin.cascade.training.options import TrainingOptions
    from widemargin.cascade.training.output import Output
    from widemargin.io.vec import read_vec

    goal = flags["maxFalseAlarmRate"] ** flags["numStages"] / flags["maxDepth"]
    options = TrainingOptions(
        window=(flags["w"], flags["h"]),
        features="lbp" if is_lbp else flags["mode"],
        balanced=False,
        max_features=10**8,
        boosting=BOOSTING[flags["bt"]],
        max_depth=flags["maxDepth"],
        max_trees=flags["maxWeakCount"],
        weight_trim=flags["weightTrimRate"],
        hit_rate=flags["minHitRate"],
        false_alarm_rate=flags["maxFalseAlarmRate"],
        target=max(goal, flags["acceptanceRatioBreakValue"]),
        n_stages=flags["numStages"],
        n_positives=flags["numPos"],
        n_negatives=flags["numNeg"],
        jitter=False,
        vary_backgrounds=False,
        memory_mb=max(MIN_MEMORY_MB, flags["precalcValBufSize"] + flags["precalcIdxBufSize"]),
        seed=flags["rngseed"],
        n_jobs=flags["numThreads"] or None,
    )
    folder = Path(flags["data"])
    inherited = read_opencv_stages(folder, options)
    data = gather(read_vec(flags["vec"], (flags["w"], flags["h"])), flags["bg"], options, ready=True)
    output = Output(folder / "cascade.xml", old_format=flags["baseFormatSave"])
    run_training(data, options, output, verbose=True, inherited=inherited)
    print(output.path)
