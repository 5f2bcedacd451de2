"""Ensembles of copies of any estimator: bagging and AdaBoost."""
