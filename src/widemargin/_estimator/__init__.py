"""What every estimator shares: checks on its input, and the saving of its parameters."""
