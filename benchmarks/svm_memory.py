"""All 60,000 fashion rows: the time to fit and predict, and the memory that the fit adds, at the default cache size."""

import datasets
from harness import best_time, print_table, with_added_memory

from widemargin.svm import SVC


def main():
    X, y, X_test, y_test = datasets.fashion()
    SVC(C=10).fit(X[:8000], y[:8000]).predict(X_test[:2000])
    (fit_time, model), added = with_added_memory(lambda: best_time(lambda: SVC(C=10).fit(X, y), most_runs=1))
    predict_time, score = best_time(lambda: model.score(X_test, y_test), most_runs=1)
    header = ["Fit, s", "Predict, s", "Test score", "Input, MB", "Peak added by the fit, MB", "Of which model, MB"]
    sizes = X.nbytes >> 20, round(added), model.support_vectors_.nbytes >> 20
    print_table(header, [[fit_time, predict_time, f"{score:.4f}", *sizes]])


if __name__ == "__main__":
    main()
