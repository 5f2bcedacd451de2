"""XGBoost's scikit-learn interface, over the boosting engine."""
