"""The gradient boosters, bagging and AdaBoost, at their default settings."""

from fastml import ensemble

from .forest import _Growth


class HistGradientBoostingClassifier(_Growth):
    estimator = ensemble.HistGradientBoostingClassifier


class HistGradientBoostingRegressor(_Growth):
    estimator = ensemble.HistGradientBoostingRegressor


class XGBClassifier(_Growth):
    estimator = ensemble.XGBClassifier


class XGBRegressor(_Growth):
    estimator = ensemble.XGBRegressor


class BaggingClassifier(_Growth):
    estimator = ensemble.BaggingClassifier


class BaggingRegressor(_Growth):
    estimator = ensemble.BaggingRegressor


class AdaBoostClassifier(_Growth):
    estimator = ensemble.AdaBoostClassifier


class AdaBoostRegressor(_Growth):
    estimator = ensemble.AdaBoostRegressor
