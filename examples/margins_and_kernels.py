"""How C sets the width of the margin, and how a kernel bends the boundary."""

from matplotlib import pyplot
from sklearn.datasets import make_blobs, make_moons

from widemargin import plot
from widemargin.svm import SVC

blobs = make_blobs(60, centers=[(0, 0), (3, 2)], cluster_std=0.9, random_state=3)
moons = make_moons(120, noise=0.22, random_state=0)
cases = [
    ("linear, C = 0.1", SVC(kernel="linear", C=0.1), blobs),
    ("linear, C = 100", SVC(kernel="linear", C=100), blobs),
    ("RBF, C = 10", SVC(C=10, gamma=1), moons),
]

figure, axes = pyplot.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
for ax, (title, model, (X, y)) in zip(axes, cases, strict=True):
    model.fit(X, y)
    plot.svm_boundary(model, X, y, ax=ax).set_title(title)
    print(f"{title}: margin width {model.margin_width_:.2f}, {len(model.support_)} support vectors")
figure.savefig("margins_and_kernels.png", dpi=80)
