"""An approximate kernel SVM: the linear solver on kernel values against a few landmarks."""
