"""The tree engine under AdaBoost and gradient boosting: binning, growing and prediction."""
