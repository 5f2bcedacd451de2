"""Objects without a `Saved` state: those of NumPy, SciPy, pandas and scikit-learn, and our records.

A file holds only what their public interface shows, and they are built again through it. So a
file does not depend on the release of the library that wrote it.
"""

import importlib
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.checks import Check, is_sound_sparse
from fastml._saving import pipelines
from fastml._saving.labels import pandas

State = dict[str, Any]
_TWISTER_WORDS = 624


def _objects_state(array: Any) -> State | None:
    if array.dtype.kind not in "OT":
        return None
    return {"shape": array.shape, "items": array.ravel().tolist(), "text": array.dtype.kind == "T"}


def _build_objects(_: type, state: State) -> Any:
    array = np.fromiter(state["items"], object, len(state["items"])).reshape(state["shape"])
    return array.astype("T") if state["text"] else array


def _sparse_state(X: Any) -> State:
    size = X.indptr[-1]
    return {"shape": X.shape, "parts": (X.data[:size], X.indices[:size], X.indptr)}


def _build_sparse(cls: type, state: State) -> Any:
    data, indices, starts = state["parts"]
    X = cls((data, indices, starts), shape=state["shape"])
    Check(X).that(is_sound_sparse(X), "it has indices outside its shape")
    return X


def _twister_state(source: np.random.RandomState) -> State | None:
    state: Any = source.get_state(legacy=False)
    return state if state["bit_generator"] == "MT19937" else None


def _build_twister(cls: type, state: State) -> Any:
    # NumPy follows the position unchecked, and draws for ever from a key of zeros.
    source, words = cls(0), state["state"]
    check = Check(source)
    check.count(0, _TWISTER_WORDS, position=words["pos"])
    check.array(np.uint32, (_TWISTER_WORDS,), key=words["key"])
    check.that(words["key"][1:].any(), "its key is zeros")
    source.set_state(state)
    return source


def _generator_state(source: np.random.Generator) -> State | None:
    return (
        dict(source.bit_generator.state) if type(source.bit_generator) is np.random.PCG64 else None
    )


def _build_generator(cls: type, state: State) -> Any:
    source = cls(np.random.PCG64(0))
    Check(source).that(state["state"]["inc"] % 2 == 1, "its increment is even")
    source.bit_generator.state = state
    return source


def _series_state(series: Any) -> State:
    return {"data": series.array, "index": series.index, "name": series.name}


def _frame_state(frame: Any) -> State:
    values = [column.array for _, column in frame.items()]
    return {"values": values, "index": frame.index, "columns": frame.columns}


def _build_frame(cls: type, state: State) -> Any:
    for column in state["values"]:
        Check(cls()).instance((np.ndarray, pandas().Categorical), column=column)
    frame = cls(dict(enumerate(state["values"])), state["index"], copy=False)
    frame.columns = state["columns"]
    return frame


def _arguments(value: Any) -> State:
    return {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}


def _repeats_state(splitter: Any) -> State:
    state = {"n_repeats": splitter.n_repeats, "random_state": splitter.random_state}
    return state | {"n_splits": splitter.get_n_splits() // splitter.n_repeats}


class _Kind(NamedTuple):
    state_of: Callable[[Any], State | None] = _arguments
    build: Callable[[Any, State], Any] = lambda cls, state: cls(**state)


_INITIALIZERS = (
    *("Constant", "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform"),
    *("Ones", "RandomNormal", "RandomUniform", "Zeros"),
)
_SPLITTERS = (
    *("GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut"),
    *("PredefinedSplit", "ShuffleSplit", "StratifiedGroupKFold", "StratifiedKFold"),
    *("StratifiedShuffleSplit", "TimeSeriesSplit"),
)
NAMES = {
    "numpy.ndarray": _Kind(_objects_state, _build_objects),
    "numpy.random.Generator": _Kind(_generator_state, _build_generator),
    "numpy.random.RandomState": _Kind(_twister_state, _build_twister),
    **{
        f"scipy.sparse.{name}": _Kind(_sparse_state, _build_sparse)
        for name in ("csr_array", "csr_matrix", "csc_array", "csc_matrix")
    },
    "pandas.Categorical": _Kind(
        lambda x: {"codes": x.codes, "categories": x.categories, "ordered": x.ordered},
        lambda cls, state: cls.from_codes(state["codes"], state["categories"], state["ordered"]),
    ),
    "pandas.Index": _Kind(
        lambda index: {"data": index.to_numpy(), "name": index.name},
        lambda cls, state: cls(state["data"], name=state["name"]),
    ),
    "pandas.Series": _Kind(
        _series_state, lambda cls, state: cls(state["data"], state["index"], name=state["name"])
    ),
    "pandas.DataFrame": _Kind(_frame_state, _build_frame),
    "sklearn.pipeline.Pipeline": _Kind(pipelines.estimator_state, pipelines.build_pipeline),
    "sklearn.preprocessing.FunctionTransformer": _Kind(
        pipelines.estimator_state, pipelines.build_estimator
    ),
    "sklearn.compose.ColumnTransformer": _Kind(pipelines.columns_state, pipelines.build_columns),
    "sklearn.impute.SimpleImputer": _Kind(pipelines.imputer_state, pipelines.build_imputer),
    "sklearn.compose.make_column_selector": _Kind(),
    **{f"sklearn.model_selection.{name}": _Kind() for name in _SPLITTERS},
    "sklearn.model_selection.RepeatedKFold": _Kind(_repeats_state),
    "sklearn.model_selection.RepeatedStratifiedKFold": _Kind(_repeats_state),
    "fastml.nn.regularizers.L2": _Kind(),
    **{f"fastml.nn.initializers.{name}": _Kind() for name in _INITIALIZERS},
}


def _class_named(name: str) -> type:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _is_pandas(value: Any, name: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, operator.attrgetter(name)(pandas()))


def plainer(value: Any) -> Any:
    """What is saved in the place of a value whose own layout is not."""
    if sparse.issparse(value) and value.format not in ("csr", "csc"):
        return value.tocsr()
    if _is_pandas(value, "api.extensions.ExtensionArray") and not _is_pandas(value, "Categorical"):
        return np.asarray(value)
    return value


def take_apart(value: Any) -> tuple[str, State] | None:
    """An object's name and state, unless it cannot be saved."""
    cls = pandas().Index if _is_pandas(value, "Index") else type(value)
    for name, kind in NAMES.items():
        named = name.endswith(f".{cls.__name__}") and name.partition(".")[0] in sys.modules
        if named and _class_named(name) is cls:
            return None if (state := kind.state_of(value)) is None else (name, state)
    return None


def build(name: str, state: State) -> Any:
    kind = NAMES[name]
    return kind.build(_class_named(name), state)
