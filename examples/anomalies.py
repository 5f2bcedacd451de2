"""Flag malignant tumours with a density that has seen only benign ones, and explain the flags."""

from sklearn.datasets import load_breast_cancer

from fastml.anomaly import GaussianAnomalyDetector
from fastml.metrics import precision_score, recall_score
from fastml.model_selection import train_val_test_split

X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_val, X_test, y_train, y_val, y_test = train_val_test_split(
    X, benign == 0, stratify=benign, random_state=0
)

detector = GaussianAnomalyDetector().fit(X_train[~y_train]).select_epsilon(X_val, y_val)
flagged = detector.is_anomaly(X_test)
print(
    f"Precision {precision_score(y_test, flagged):.0%}, recall {recall_score(y_test, flagged):.0%}"
)

blamed = X.columns[detector.explain(X_test[flagged], relative=True).argmin(axis=1)]
print("\nThe most unusual column of each flagged row:")
print(blamed.value_counts().to_string())
