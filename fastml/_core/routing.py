"""scikit-learn's metadata routing, which since 1.10 reaches callbacks and has default requests."""

from typing import Any

from sklearn import get_config
from sklearn.utils import metadata_routing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from fastml._core.inputs.arrays import Data

SINCE_1_10 = hasattr(metadata_routing, "AutoRequestMixin")
# A base class that asks routers for sample_weight wherever scikit-learn's own estimators do.
AsksForWeights: Any = metadata_routing.AutoRequestMixin if SINCE_1_10 else type("Unasking", (), {})
_HOOKS = "on_fit_task_begin", "on_fit_task_end"


def metadata_of_hooks(estimator: Any, weights: Data, keywords: dict[str, Any]) -> tuple[Any, Any]:
    """What the callbacks get as a task begins, and as it ends. `keywords` are for them alone."""
    given = keywords if weights is None else keywords | {"sample_weight": weights}
    callbacks = getattr(estimator, "_skl_callbacks", None)
    begin: Any
    end: Any
    begin = end = given or None
    unused = set(keywords)
    if callbacks and SINCE_1_10 and get_config()["enable_metadata_routing"]:
        mapping = MethodMapping()
        for hook in _HOOKS:
            mapping.add(caller="fit", callee=hook)
        router = MetadataRouter(owner=estimator).add(callbacks=callbacks, method_mapping=mapping)
        begin, end = map(router.route_params(caller="fit", params=given).callbacks.get, _HOOKS)
        unused -= {*begin, *end}
    if unused:
        raise TypeError(
            f"{type(estimator).__name__} got unexpected keywords {sorted(unused)}. Further "
            "keywords are for callbacks that request them, which needs scikit-learn 1.10 and "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return begin, end
