"""Models made of many: forests, bagging and boosting."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.ensemble._boosting.hist.classifier import HistGradientBoostingClassifier
from fastml.ensemble._boosting.hist.regressor import HistGradientBoostingRegressor
from fastml.ensemble._boosting.xgb.estimators import XGBClassifier, XGBRegressor
from fastml.ensemble._forest.estimators import RandomForestClassifier, RandomForestRegressor
from fastml.ensemble._meta.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._meta.bagging import BaggingClassifier, BaggingRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "XGBClassifier",
    "XGBRegressor",
]
__getattr__ = partial(refuse_missing, __name__)
