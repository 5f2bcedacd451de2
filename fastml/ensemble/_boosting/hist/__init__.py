"""scikit-learn's histogram boosters, over the boosting engine."""
