"""All 60,000 fashion rows: the time to fit and predict, and the memory that the fit adds, at the default cache size."""

import re
import time
from pathlib import Path

import datasets
from harness import print_table

from widemargin.svm import SVC


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def main():
    X, y, X_test, y_test = datasets.fashion()
    SVC(C=10).fit(X[:8000], y[:8000]).predict(X_test[:2000])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = megabytes("VmRSS"), time.perf_counter()
    model = SVC(C=10).fit(X, y)
    fitted, added = time.perf_counter(), megabytes("VmHWM") - before
    score = model.score(X_test, y_test)
    header = ["Fit, s", "Predict, s", "Test score", "Input, MB", "Peak added by the fit, MB", "Of which model, MB"]
    times = fitted - start, time.perf_counter() - fitted
    print_table(header, [[*times, f"{score:.4f}", X.nbytes >> 20, added, model.support_vectors_.nbytes >> 20]])


if __name__ == "__main__":
    main()
