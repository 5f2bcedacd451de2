"""Decision trees."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.tree._decision import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._graphviz import export_graphviz
from fastml.tree._plot import plot_tree
from fastml.tree._text import export_text

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
__getattr__ = partial(refuse_missing, __name__)
