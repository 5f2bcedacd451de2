"""Tune a support vector machine on handwritten digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

from fastml.svm import SVC, LinearSVC

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.data / 16, digits.target, random_state=0)

search = GridSearchCV(SVC(), {"C": [0.3, 3, 30], "gamma": [0.02, 0.1, 0.5]}).fit(X, y)
print(f"Best of the grid: {search.best_params_}")
print(f"Support vectors: {len(search.best_estimator_.support_)} of {len(X)} rows")
print(f"Test accuracy: {search.score(X_test, y_test):.1%}")
print(f"With no kernel: {LinearSVC().fit(X, y).score(X_test, y_test):.1%}")
