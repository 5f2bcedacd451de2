"""Logistic and softmax regression: the objective, its two solvers, and the estimators."""
