"""The models of LIBSVM's programs, and training as `svm-train` does it."""
