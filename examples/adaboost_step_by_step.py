"""AdaBoost builds a circle out of straight cuts, by giving more weight to the rows that it gets wrong."""

from matplotlib import pyplot
from sklearn.datasets import make_circles

from widemargin import plot
from widemargin.boosting import AdaBoostClassifier

X, y = make_circles(150, noise=0.15, factor=0.4, random_state=0)
X_test, y_test = make_circles(1000, noise=0.15, factor=0.4, random_state=1)
model = AdaBoostClassifier(n_estimators=40).fit(X, y)

for number in range(3):
    error, say = model.estimator_errors_[number], model.estimator_weights_[number]
    print(f"round {number + 1}: weighted error {error:.3f}, say in the vote {say:.3f}")
print(f"test accuracy {model.score(X_test, y_test):.3f}")

figure, axes = pyplot.subplots(1, 5, figsize=(15, 3.2), layout="constrained")
plot.boosting_rounds(model, X, y, rounds=(1, 3, 8, 40), axes=axes[:4])
plot.learning_curves(model, {"training": (X, y), "test": (X_test, y_test)}, ax=axes[4])
figure.savefig("adaboost_step_by_step.png", dpi=80)
