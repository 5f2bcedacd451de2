"""Models made of many: forests, bagging and boosting."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.ensemble._forest.estimators import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
__getattr__ = partial(refuse_missing, __name__)
