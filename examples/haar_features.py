"""A handful of Haar features, picked by AdaBoost from thousands, tell a written 3 from an 8."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from widemargin import plot
from widemargin.boosting import AdaBoostClassifier
from widemargin.features import HaarFeatures

digits = load_digits()
chosen = np.isin(digits.target, [3, 8])
patches, test_patches, y, y_test = train_test_split(digits.images[chosen], digits.target[chosen], random_state=0)

haar = HaarFeatures(balanced=True).fit(patches)
values = haar.transform(patches)
model = AdaBoostClassifier(n_estimators=6).fit(values, y)
print(f"6 of {values.shape[1]:,} features: test accuracy {model.score(haar.transform(test_patches), y_test):.3f}")

figure, axes = pyplot.subplots(2, 6, figsize=(9, 3.3), layout="constrained")
for number, stump in enumerate(model.estimators_):
    for row, digit in enumerate([3, 8]):
        plot.feature(haar.rectangles(stump.feature), patches[y == digit].mean(axis=0), ax=axes[row, number])
    axes[0, number].set_title(f"round {number + 1}")
figure.savefig("haar_features.png", dpi=80)
