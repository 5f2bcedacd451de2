"""A frame with text and gaps, a pipeline and a grid search."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

rng = np.random.default_rng(0)
frame = pd.DataFrame(
    {
        "months": rng.integers(1, 72, 900),
        "bill": rng.normal(60, 20, 900),
        "plan": rng.choice(["basic", "family", "business"], 900),
    }
)
risk = frame.bill / 20 - frame.months / 15 + (frame.plan == "basic") + rng.logistic(size=900)
churn = np.where(risk > 1, "left", "stayed")
frame = frame.mask(rng.random(frame.shape) < 0.05)
X_train, X_test, y_train, y_test = train_test_split(frame, churn, stratify=churn, random_state=0)

numbers = Pipeline([("fill", SimpleImputer(strategy="median")), ("scale", StandardScaler())])
columns = ColumnTransformer(
    [
        ("numbers", numbers, ["months", "bill"]),
        ("text", OneHotEncoder(handle_unknown="ignore"), ["plan"]),
    ]
)
pipeline = Pipeline([("columns", columns), ("model", LogisticRegression(max_iter=1000))])
search = GridSearchCV(pipeline, {"model__C": [0.001, 0.03, 1]}, scoring="neg_log_loss", cv=5)
search.fit(X_train, y_train)

print(classification_report(y_test, search.predict(X_test)))
results = {
    "C": search.best_params_["model__C"],
    "auc": roc_auc_score(y_test, search.predict_proba(X_test)[:, 1]),
    "columns": len(search.best_estimator_[:-1].get_feature_names_out()),
}
