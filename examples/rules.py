"""Learn a short list of rules that tells three cultivars of wine apart."""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from fastml.rules import FOIL

wine = load_wine(as_frame=True)
X, y = wine.data, wine.target_names[wine.target]

model = FOIL(min_coverage=5)
print(model.fit(X, y).export_text())
print(f"\nCross-validated accuracy: {cross_val_score(model, X, y).mean():.1%}")
