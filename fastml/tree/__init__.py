"""Decision trees."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.tree._decision import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]
__getattr__ = partial(refuse_missing, __name__)
