"""Take a frame with text and missing values through a search, a diagnosis and its mistakes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from fastml.compose import make_column_transformer
from fastml.impute import SimpleImputer
from fastml.pipeline import make_pipeline
from sklearn.datasets import load_diabetes

from fastml import plot
from fastml.linear_model import LogisticRegression
from fastml.model_selection import GridSearchCV, diagnose, error_analysis, train_val_test_split
from fastml.preprocessing import OneHotEncoder, StandardScaler

X, progress = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
y = pd.Series(np.where(progress > progress.median(), "fast", "slow"))
# The data is tidy, so give it a column of text and lose a tenth of the blood pressures.
X["sex"] = X["sex"].map({1: "first", 2: "second"})
X.loc[::10, "bp"] = np.nan
X_train, X_val, X_test, y_train, y_val, y_test = train_val_test_split(
    X, y, stratify=y, random_state=0
)

columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["sex"]),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
grid = {"logisticregression__C": [0.001, 0.01, 0.1, 1, 10]}
search = GridSearchCV(make_pipeline(columns, LogisticRegression()), grid).fit(X_train, y_train)

diagnosis = diagnose(search, (X_train, y_train), (X_val, y_val))
print(diagnosis, error_analysis(search, X_val, y_val), sep="\n\n")
print(f"\nTest accuracy {search.score(X_test, y_test):.1%}")

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plot.validation_curve(search, ax=axes[0, 0])
plot.learning_curve(diagnosis, ax=axes[0, 1])
plot.confusion_matrix(search, X_val, y_val, ax=axes[1, 0])
plot.importances(search, ax=axes[1, 1])
figure.savefig("diagnosis.png")
print("The plots are in diagnosis.png")
