"""Train a detector from pictures with boxes, and score it on others. Here the pictures are drawn on the spot."""

import numpy as np
from matplotlib import pyplot
from PIL import Image, ImageDraw

from widemargin import plot
from widemargin.cascade import evaluate, train_detector

random = np.random.default_rng(0)


def scene():
    """A noisy picture of discs with a no-entry sign among them, and the sign's box."""
    picture = Image.fromarray(random.integers(60, 200, (12, 16), np.uint8)).resize((160, 120))
    draw = ImageDraw.Draw(picture)
    for x, y, side, shade in random.integers([0, 0, 8, 0], [150, 110, 36, 256], (14, 4)).tolist():
        draw.ellipse((x, y, x + side, y + side), shade)
    x, y, side = random.integers([0, 0, 24], [115, 75, 44]).tolist()
    draw.ellipse((x, y, x + side, y + side), int(random.integers(20, 110)))
    draw.rectangle((x + 0.15 * side, y + 0.4 * side, x + 0.85 * side, y + 0.6 * side), int(random.integers(170, 256)))
    noisy = np.asarray(picture) + random.normal(0, 20, (120, 160))
    return noisy.clip(0, 255).astype(np.uint8), [[x, y, side, side]]


training, test = [scene() for _ in range(150)], [scene() for _ in range(60)]
detector = train_detector(training, window=(14, 14), n_positives=600, n_negatives=600, out="sign.xml")
result = evaluate(detector, test)
print(f"found {result.n_found} of {result.n_objects} signs, with {result.n_false_alarms} false alarms")

figure, axes = pyplot.subplots(2, 6, figsize=(10, 3.9), layout="constrained")
plot.cascade_features(detector, detector.training.mean_positive, count=6, axes=axes[0])
finds = [(picture, detector.detect(picture)) for picture, _ in test[:6]]
best = [(picture, found.boxes[0], f"score {found.scores[0]:.1f}") for picture, found in finds if len(found.boxes)]
plot.gallery(best, axes=axes[1])
figure.savefig("own_detector.png", dpi=80)
