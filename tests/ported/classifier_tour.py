"""A first course's classifiers on one data set, with a transformer of the user's own."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, export_text


class Roots(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.sqrt(X)


cancer = load_breast_cancer()
results = {}
for model in [
    KNeighborsClassifier(7),
    SVC(C=2, class_weight="balanced"),
    GaussianNB(),
    DecisionTreeClassifier(max_depth=3, random_state=0),
    RandomForestClassifier(30, random_state=0),
    AdaBoostClassifier(n_estimators=20, random_state=0),
    MLPClassifier((16,), learning_rate_init=0.01, tol=1e-2, random_state=0),
]:
    pipeline = make_pipeline(Roots(), StandardScaler(), model)
    scores = cross_validate(pipeline, cancer.data, cancer.target, cv=3, scoring=["accuracy", "f1"])
    results[type(model).__name__] = scores["test_f1"].mean()

tree = DecisionTreeClassifier(max_depth=2).fit(cancer.data, cancer.target)
print(export_text(tree, feature_names=cancer.feature_names))
