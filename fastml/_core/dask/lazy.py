"""Making the methods that answer row by row, such as ``predict``, map lazily over Dask blocks."""

import copy
import functools
import inspect
import operator
import uuid
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastml._core.dask.block_inputs import row_runs
from fastml._core.dask.blocks import Blocks, is_dask, refuse_dask
from fastml._core.inputs.arrays import Data
from fastml._core.runtime.config import config_context

_Method = TypeVar("_Method", bound=Callable[..., Any])

ROW_METHODS = (
    "apply",
    "decision_function",
    "explain",
    "inverse_transform",
    "is_anomaly",
    "is_undecided",
    "kneighbors",
    "kneighbors_graph",
    "predict",
    "predict_joint_log_proba",
    "predict_log_proba",
    "predict_proba",
    "q_values",
    "score_samples",
)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("fastml.")


class _Answers:
    """One method of a model as it stands now, under the settings of now, for one block."""

    def __init__(self, model: Any, name: str, arguments: Any, options: Any) -> None:
        self.model, self.name = copy.deepcopy(model), name
        # A user's override has called ours, and will go on with the result, so must not run again.
        self.owner = next(
            cls for cls in type(model).__mro__ if _is_ours(cls) and hasattr(cls, name)
        )
        self.arguments, self.options, self.settings = arguments, options, get_config()
        self.empty: Any = None
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, block: Data) -> Any:
        if not block.shape[0]:
            return self.empty
        # With ``copy=False``, a scaler would write over a block that other tasks read.
        if isinstance(block, np.ndarray):
            block = block.view()
            block.flags.writeable = False
        elif sparse.issparse(block):
            block = block.copy()
        with config_context(threads=1, progress=False, **self.settings):
            method = getattr(self.owner, self.name)
            return method(self.model, block, *self.arguments, **self.options)

    def example(self, X: Data, runs: Blocks) -> Any:
        """The answer for a made-up row; or for a real one, if the model refuses that."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self(_made_up_row(X))
        except NotFittedError:
            raise
        except (TypeError, ValueError, KeyError):
            for i in range(len(runs.parts)):
                if (row := runs.only([i]).map(_head, 1).collect()[0]).shape[0]:
                    break
            else:
                raise
        return self(row)


def _head(rows: Any, count: int) -> Any:
    if isinstance(rows, (list, tuple)):
        return [_head(each, count) for each in rows]
    return getattr(rows, "iloc", rows)[:count]


def _made_up_row(X: Data) -> Data:
    if not hasattr(X, "chunks"):
        return _head(X._meta_nonempty, 1)
    row = np.ones((1, *X.shape[1:]), X.dtype)
    return type(X._meta)(row) if sparse.issparse(X._meta) else row


def _answer(block: Data, answers: _Answers) -> Any:
    return answers(block)


def _map_lazily(model: Any, name: str, X: Data, *arguments: Any, **options: Any) -> Any:
    if name == "fit_transform":
        return model.fit(X, *arguments, **options).transform(X)
    if options.get("base_margin") is not None:  # it has a value for each row
        refuse_dask(X, "A prediction with base_margin")
    answers, runs = _Answers(model, name, arguments, options), row_runs(X)
    example = answers.example(X, runs)
    answers.empty = _head(example, 0)
    if hasattr(example, "iloc") and not hasattr(X, "chunks"):
        return X.map_partitions(answers, meta=answers.empty, enforce_metadata=False)
    # Under a key of its own, the model goes to each worker once.
    key = f"model-{uuid.uuid4().hex}"
    (whole,) = runs.given([answers]).parts
    results = runs.map(_answer, replace(runs, graph={key: whole}, parts=[key] * len(runs.parts)))
    if isinstance(example, (list, tuple)):
        return type(example)(
            results.map(operator.itemgetter(i)).to_dask(each) for i, each in enumerate(example)
        )
    if not hasattr(example, "columns"):
        return results.to_dask(example)
    if not hasattr(example, "iloc"):
        raise ValueError("Dask frames hold pandas frames. Use set_output(transform='pandas').")
    return results.map(np.asarray).to_dask(np.asarray(example)).to_dask_dataframe(example.columns)


def lazy(method: _Method) -> _Method:
    """Given Dask rows, the method returns a Dask array or frame of each block's answers."""
    name, ndarray = method.__name__, np.ndarray

    @functools.wraps(method)
    def in_memory_or_lazily(self: Any, *args: Any, **kwargs: Any) -> Any:
        if args:
            if type(args[0]) is not ndarray and is_dask(args[0]):
                return _map_lazily(self, name, *args, **kwargs)
        elif any(map(is_dask, kwargs.values())):
            first = list(inspect.signature(method).parameters)[1]
            if first in kwargs:
                return in_memory_or_lazily(self, kwargs.pop(first), **kwargs)
        return method(self, *args, **kwargs)

    return cast(_Method, in_memory_or_lazily)


def _check_of(method: Any) -> Callable[[Any], Any]:
    return lambda model: method.__get__(model, type(model))


def answer_lazily(cls: type, names: Iterable[str]) -> None:
    """Wrap a class's methods of these names. A user's own need not work row by row, so are left."""
    if not _is_ours(cls):
        return
    for name in names:
        method = vars(cls).get(name)
        if inspect.isfunction(method):
            setattr(cls, name, lazy(method))
        elif method is not None and hasattr(method, "__wrapped__"):  # from `available_if`
            setattr(cls, name, available_if(_check_of(method))(lazy(method.__wrapped__)))


class Transforming(TransformerMixin):
    """Its lazy methods wrap those of ``set_output``, which would gather a Dask result."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        answer_lazily(cls, ("transform", "fit_transform"))


# Set afterwards, so that ``set_output`` does not wrap it again.
Transforming.fit_transform = lazy(TransformerMixin.fit_transform)
