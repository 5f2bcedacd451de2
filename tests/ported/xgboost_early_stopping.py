"""Tune a booster, and stop it early on held-out rows."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from xgboost import XGBClassifier

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_val, y_train, y_val = train_test_split(X, y, stratify=y, random_state=0)
choices = {"max_depth": [2, 4], "subsample": [0.8, 1.0], "colsample_bytree": [0.5, 1.0]}
search = RandomizedSearchCV(XGBClassifier(n_estimators=20), choices, n_iter=3, random_state=0)
search.fit(X_train, y_train)

model = XGBClassifier(
    n_estimators=2000,
    learning_rate=0.1,
    objective="binary:logistic",
    eval_metric="logloss",
    early_stopping_rounds=10,
    tree_method="hist",
    n_jobs=-1,
    random_state=0,
    **search.best_params_,
)
model.fit(X_train, y_train, eval_set=[(X_train, y_train), (X_val, y_val)], verbose=False)
print(model.best_iteration, model.get_booster().get_score(importance_type="gain"))
results = {
    "auc": roc_auc_score(y_val, model.predict_proba(X_val)[:, 1]),
    "accuracy": model.score(X_val, y_val),
    "stopped early": len(model.evals_result()["validation_1"]["logloss"]) < 2000,
}
