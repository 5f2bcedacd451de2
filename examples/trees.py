"""Tell benign tumours from malignant with a readable tree, a forest and boosters."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from fastml.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, XGBClassifier
from fastml.tree import DecisionTreeClassifier, export_text

cancer = load_breast_cancer(as_frame=True)
X, X_test, y, y_test = train_test_split(
    cancer.data, cancer.target_names[cancer.target], random_state=0
)

tree = DecisionTreeClassifier(max_depth=2, random_state=0)
forest = RandomForestClassifier(random_state=0)
for model in tree, forest, HistGradientBoostingClassifier(), XGBClassifier():
    print(f"{type(model).__name__:32}accuracy {model.fit(X, y).score(X_test, y_test):.1%}")

print("\n" + export_text(tree, feature_names=X.columns))
print(
    "The forest relies most on:",
    *X.columns[forest.feature_importances_.argsort()[:-4:-1]],
    sep="\n  ",
)
