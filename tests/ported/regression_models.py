"""Regressors compared by cross-validation, and the columns that matter."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Lasso, LinearRegression, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVR

X, y = load_diabetes(return_X_y=True, as_frame=True)
models = {
    "line": LinearRegression(),
    "lasso": Lasso(alpha=0.1),
    "quadratic": make_pipeline(PolynomialFeatures(2), RidgeCV(alphas=[0.01, 0.1, 1])),
    "svr": SVR(C=100),
    "forest": RandomForestRegressor(50, min_samples_leaf=5, random_state=0),
    "boosting": HistGradientBoostingRegressor(max_iter=30, max_depth=3),
}
folds = KFold(3, shuffle=True, random_state=0)
results = {name: cross_val_score(model, X, y, cv=folds).mean() for name, model in models.items()}
importance = permutation_importance(models["lasso"].fit(X, y), X, y, random_state=0)
results["top column"] = importance.importances_mean.argmax()
