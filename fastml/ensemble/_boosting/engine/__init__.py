"""The histogram boosting engine, which knows nothing of estimators."""
