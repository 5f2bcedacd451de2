"""XGBoost's ``save_model`` and ``load_model``: fastml's file, of a model with no parameters."""

from typing import Any

import fastml

_FITTED = (
    *("_trees", "_baseline", "_schema", "_n_rounds", "_best", "_objective", "_missing"),
    *("n_features_in_", "feature_names_in_", "classes_", "n_classes_"),
)


def _class_for(task: str) -> Any:
    return getattr(fastml.ensemble, f"XGB{task.title()}")


def _fitted(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name in _FITTED}


def save(model: Any, path: Any) -> None:
    bare = _class_for(model.__sklearn_tags__().estimator_type)()
    vars(bare).update(_fitted(model))
    bare._learned = tuple(name for name in _FITTED if name.endswith("_"))
    fastml.save(bare, path)


def load(path: Any, task: str) -> dict[str, Any]:
    """The fitted attributes in a file that `save` or ``fastml.save`` wrote."""
    model = fastml.load(path)
    if not isinstance(model, _class_for(task)) or not model.__sklearn_is_fitted__():
        raise ValueError(f"{path} is not a {task} that fastml's save_model wrote.")
    return _fitted(model)
