"""``widemargin svm-predict``: LIBSVM's flags and files."""

import logging

import typer

from widemargin.cli.libsvm_flags import QUIET, SETTINGS, Flag, parse_flags
from widemargin.cli.outputs import check_outputs

__all__ = ["SETTINGS", "command"]

FLAGS = {"b": Flag(0, "whether to write probabilities too: 0 or 1", 0, 1), "q": QUIET}


def command(context: typer.Context) -> None:
    """Predict the rows of a LIBSVM data file with a LIBSVM model file."""
    usage = "svm-predict [options] DATA MODEL OUTPUT"
    flags, (data_path, model_path, output) = parse_flags(usage, context.args, FLAGS, range(3, 4))
    check_outputs([output], [data_path, model_path])

    import numpy as np

    from widemargin._runtime.files import atomic_write
    from widemargin.io.libsvm_data import iter_libsvm
    from widemargin.io.libsvm_model import read_libsvm_model
    from widemargin.svm.libsvm.quality import regression_quality

    model = read_libsvm_model(model_path, first_index=0)
    if flags.get("b") and not model.has_probabilities:
        raise ValueError(f"{model_path} has no probabilities: train it with -b 1")
    with_probabilities = flags.get("b") and not model.is_regressor
    results = []
    with atomic_write(output) as file:
        if with_probabilities:
            file.write(b"labels" + b"".join(b" %.17g" % label for label in model.classes_) + b"\n")
        for X, y in iter_libsvm(data_path):
            if with_probabilities:
                probabilities = model.predict_proba(X)
                labels = model.label[probabilities.argmax(axis=1)] if model.is_classifier else model.predict(X)
                table = np.column_stack([labels, probabilities])
            else:
                table = model.predict(X)[:, None]
            line = b"%.17g" + b" %g" * (table.shape[1] - 1) + b"\n"
            file.write(line * len(table) % tuple(table.ravel().tolist()))
            results.append([y, table[:, 0].copy()])

    if flags.get("q"):
        return
    targets, predictions = np.hstack(results)
    if model.is_regressor:
        if flags.get("b"):
            logging.getLogger(__name__).info("Errors follow a Laplace distribution with sigma=%g", model.probA[0])
        for name, value in regression_quality(targets, predictions).items():
            print(f"{name} = {value:g} (regression)")
    else:
        n_right = np.count_nonzero(targets == predictions)
        print(f"Accuracy = {n_right / len(targets) * 100:g}% ({n_right}/{len(targets)}) (classification)")
