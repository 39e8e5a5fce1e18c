"""The peer of `widemargin fit` and `predict`: the short script that one would write instead.

python table_script.py fit KIND DATA TARGET MODEL
python table_script.py predict MODEL DATA OUTPUT
"""

import pickle
import sys
from importlib import import_module

import pandas


def _estimator(kind, is_regression):
    """KIND is lightgbm, linear, adaboost, or the package of an SVM: sklearn or sklearnex."""
    if kind == "lightgbm":
        import lightgbm

        return (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(verbose=-1)
    if kind == "adaboost":
        from sklearn import ensemble

        return ensemble.AdaBoostRegressor() if is_regression else ensemble.AdaBoostClassifier()
    if kind == "linear":
        from sklearn import svm

        return svm.LinearSVR() if is_regression else svm.LinearSVC()
    svm = import_module(f"{kind}.svm")
    return svm.SVR() if is_regression else svm.SVC(probability=True)


def _with_preprocessing(model, text, is_regression):
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    indicators = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model = make_pipeline(make_column_transformer((indicators, text), remainder=numbers), model)
    return TransformedTargetRegressor(model, transformer=StandardScaler()) if is_regression else model


def fit(kind, data, target, out, wrap=lambda model: model, test=None):
    from sklearn.model_selection import train_test_split

    X = pandas.read_csv(data, engine="pyarrow")
    y = X.pop(target)
    text, is_regression = list(X.select_dtypes(exclude="number")), y.dtype.kind in "if"
    model = wrap(_estimator(kind, is_regression))
    if kind != "lightgbm":
        model = _with_preprocessing(model, text, is_regression)
    X = X.astype(dict.fromkeys(text, "category"))
    if test is None:
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    else:
        X_test = pandas.read_csv(test, engine="pyarrow").astype(dict.fromkeys(text, "category"))
        y_test = X_test.pop(target)
    print("R2" if is_regression else "accuracy", model.fit(X, y).score(X_test, y_test))
    with open(out, "wb") as file:
        pickle.dump((model, list(X), text), file)


def predict(saved, data, out):
    with open(saved, "rb") as file:
        model, names, text = pickle.load(file)
    X = pandas.read_csv(data, engine="pyarrow")[names].astype(dict.fromkeys(text, "category"))
    pandas.DataFrame({"prediction": model.predict(X)}).to_csv(out, index=False)


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1]](*sys.argv[2:])
