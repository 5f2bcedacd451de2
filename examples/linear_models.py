"""Predict the progress of diabetes with four linear models, and see which columns matter."""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score

from fastml.linear_model import GDRegressor, Lasso, LinearRegression, RidgeCV

X, y = load_diabetes(return_X_y=True, as_frame=True)
for model in LinearRegression(), GDRegressor(), RidgeCV(), Lasso(alpha=0.1):
    print(f"{model!r:22}R² {cross_val_score(model, X, y).mean():.3f}")

print("\nThe columns that a stronger L1 penalty keeps:")
for name, weight in zip(X.columns, Lasso(alpha=0.5).fit(X, y).coef_, strict=True):
    if weight:
        print(f"  {name:4}{weight:8.1f}")
