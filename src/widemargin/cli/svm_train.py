"""``widemargin svm-train``: LIBSVM's flags and files."""

import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import typer

from widemargin.cli.libsvm_flags import ANY_NUMBER, QUIET, SETTINGS, Flag, parse_flags
from widemargin.cli.outputs import check_outputs

__all__ = ["SETTINGS", "command"]

_POSITIVE, _NOT_NEGATIVE = (1e-300, 1e300), (0, 1e300)
FLAGS = {
    "s": Flag(0, "the machine: 0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR", 0, 4),
    "t": Flag(2, "the kernel: 0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed", 0, 4),
    "d": Flag(3, "the degree of the polynomial kernel", 0, 2**31 - 1),
    "g": Flag(0.0, "the kernel's gamma; 0 stands for 1 / the largest index", *_NOT_NEGATIVE),
    "r": Flag(0.0, "the kernel's coef0", *ANY_NUMBER),
    "c": Flag(1.0, "the cost C of C-SVC, epsilon-SVR and nu-SVR", *_POSITIVE),
    "n": Flag(0.5, "nu, of nu-SVC, one-class and nu-SVR", 1e-300, 1),
    "p": Flag(0.1, "the half-width of epsilon-SVR's tube", *_NOT_NEGATIVE),
    "m": Flag(200.0, "megabytes for stored kernel rows", 1e-3, 1e9),
    "e": Flag(0.001, "the tolerance at which to stop", *_POSITIVE),
    "h": Flag(1, "whether to shrink: 0 or 1", 0, 1),
    "b": Flag(0, "whether to fit probabilities: 0 or 1", 0, 1),
    "wi": Flag(1.0, "multiplies C for the class with the label i, as in -w-1 5", *_NOT_NEGATIVE),
    "v": Flag(0, "cross-validate with this many folds, and write no model", 2, 10**9),
    "q": QUIET,
}
_PARAMETERS = {"d": "degree", "r": "coef0", "c": "C", "n": "nu", "p": "epsilon", "m": "cache_size", "e": "tol"}


def command(context: typer.Context) -> None:
    """Train a kernel SVM on a LIBSVM data file, and write a LIBSVM model file."""
    given, files = parse_flags("svm-train [options] DATA [MODEL]", context.args, FLAGS, range(1, 3))
    flags: dict[str, Any] = {name: flag.default for name, flag in FLAGS.items()} | {"wi": {}} | given
    model_path = Path(files[1] if len(files) > 1 else Path(files[0]).name + ".model")
    if not flags["v"]:
        check_outputs([model_path], files[:1])

    from widemargin.io.libsvm_data import read_libsvm
    from widemargin.io.libsvm_model import write_libsvm_model
    from widemargin.svm.libsvm.model import KERNEL_TYPES, SVM_TYPES
    from widemargin.svm.libsvm.quality import regression_quality
    from widemargin.svm.libsvm.training import Settings, cross_validate, train

    data = read_libsvm(files[0])
    parameters = {name: flags[letter] for letter, name in _PARAMETERS.items()} | {
        "gamma": flags["g"] or 1 / max(data.X.shape[1] - 1, 1),
        "shrinking": bool(flags["h"]),
        "verbose": not (flags["q"] or flags["v"]) and sys.stderr.isatty(),
    }
    settings = Settings(SVM_TYPES[flags["s"]], KERNEL_TYPES[flags["t"]], parameters, flags["wi"], bool(flags["b"]))
    for label in flags["wi"]:
        if label not in data.y:
            warnings.warn(f"-w{label:g} has no effect: {files[0]} has no such label", stacklevel=1)
    if settings.is_classifier and data.y.min() == data.y.max():
        warnings.warn(f"{files[0]} has only one class. For a one-class SVM, use -s 2.", stacklevel=1)

    if not flags["v"]:
        model = train(data, settings)
        write_libsvm_model(model, model_path)
        if not flags["q"]:
            logging.getLogger(__name__).info("Total nSV = %d", model.vectors.shape[0])
    elif settings.svm_type.endswith("svr"):
        for name, value in regression_quality(data.y, cross_validate(data, settings, flags["v"])).items():
            print(f"Cross Validation {name} = {value:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * (cross_validate(data, settings, flags['v']) == data.y).mean():g}%")
