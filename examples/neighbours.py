"""Classify digits by their neighbours, and show the precedents behind the mistakes."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastml.neighbors import KNeighborsClassifierCV

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = KNeighborsClassifierCV(weights="distance").fit(X, y)
print(f"k = {model.n_neighbors_} by cross-validation; accuracy {model.score(X_test, y_test):.1%}")

wrong = model.predict(X_test) != y_test
distances, rows = model.kneighbors(X_test[wrong], n_neighbors=5)
for truth, nearest, distance in zip(y_test[wrong], y[rows], distances[:, 0], strict=True):
    print(f"A {truth} was missed: its neighbours are {nearest}, from {distance:.0f} away")
