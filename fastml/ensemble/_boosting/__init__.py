"""Gradient boosting: one `engine` under two interfaces, `hist` and `xgb`, which share `base`."""
