"""With default settings, the boosters lose at most 1% to their namesakes on public tables."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error

from fastml import ensemble

# The mean log loss or squared error of scikit-learn 1.9.1 or XGBoost 3.2 on the same folds.
NAMESAKES = [
    ("adult", "income", "HistGradientBoostingClassifier", 0.275822),
    ("adult", "income", "XGBClassifier", 0.279759),
    ("diamonds", "price", "HistGradientBoostingRegressor", 295291),
    ("diamonds", "price", "XGBRegressor", 296012),
    ("california_housing", "median_house_value", "HistGradientBoostingRegressor", 2.2716e09),
    ("california_housing", "median_house_value", "XGBRegressor", 2.24678e09),
]


@pytest.mark.parametrize(("table", "target", "name", "expected"), NAMESAKES)
def test_the_held_out_loss_is_within_a_hundredth(data_file, table, target, name, expected):
    X = pd.read_parquet(data_file(f"{table}.parquet")).drop(columns="split", errors="ignore")
    y, losses = X.pop(target), []
    # Each seed holds out every row once. With one split a seed, the ratio's noise exceeds 1%.
    for seed, fold in product(range(5), range(5)):
        folds = np.array_split(np.random.default_rng(seed).permutation(len(y)), 5)
        held, kept = folds.pop(fold), np.concatenate(folds)
        model = getattr(ensemble, name)(random_state=seed).fit(X.iloc[kept], y.iloc[kept])
        if is_classifier(model):
            losses.append(log_loss(y.iloc[held], model.predict_proba(X.iloc[held])))
        else:
            losses.append(mean_squared_error(y.iloc[held], model.predict(X.iloc[held])))
    assert np.mean(losses) <= 1.01 * expected
